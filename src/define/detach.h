/*
 * Detaching the readers of a column that is about to change.
 */
#ifndef DLT_DEFINE_DETACH_H
#define DLT_DEFINE_DETACH_H

#include "nodes/parsenodes.h"
#include "utils/hsearch.h"

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "define/declared.h"

/* What a change does to the values that a query reads, from the least to the most. */
typedef enum Impact
{
	IMPACT_RELABELED, /* they keep their bytes */
	IMPACT_CAST,
	IMPACT_COMPUTED /* by any other expression */
} Impact;

/* A flow or a plain view that has been detached, and waits to be bound again. */
typedef struct Detached
{
	Oid relid;		  /* of the plain view, or of the flow's dataset */
	int32 dataset_id; /* these two are 0 for a plain view */
	int32 flow_id;
	int depth; /* greater than that of all that it reads */

	Query *query;	  /* as it was */
	Query *terms;	  /* the same; NULL if the flow has none */
	const char *text; /* to bind in place of that query, or NULL */
	bool is_new_text; /* which may give other columns */
	List *functions;  /* signatures of those that it called before it was stalled */
	char *stalled;	  /* why the flow was stalled before, or NULL */
	bool is_retry;	  /* so it is no news if it stays stalled */

	Impact impact;
	List *unfilled;		  /* the names of the dataset's columns that it no longer fills */
	const char *obstacle; /* why it cannot follow, if that is known beforehand */
	int32 origin;		  /* the dataset whose change reached a plain view, or 0 */
} Detached;

typedef struct Migration
{
	const char *cause;	/* a clause, such as: column "id" of public.orders was retyped */
	const char *column; /* of a dataset; if set, a reader that cannot follow is an error */
	Oid relid;			/* of that dataset */
	bool adds_columns;	/* so the readers' own texts may expand their * otherwise */
	char *time_zone;	/* these two are the session's, under which the source's values are cast */
	char *date_style;

	List *pending; /* of Detached */
	List *new_types;
	List *unfilled_views; /* the ids of those that are left with a column of nulls */
	int32 current;		  /* the dataset that is following, or 0 */
	HTAB *depths;
} Migration;

extern Migration *migration_begin(const char *cause);
extern Migration *migration_begin_at(const Dataset *dataset, const char *column);
extern Detached *migration_detach_flow(Migration *self, const Flow *flow);
extern List *migration_detach_readers(Migration *self, Oid relid, const char *column,
									  Impact impact);
extern bool migration_reads(const Detached *reader, Oid relid, AttrNumber column);

#endif
