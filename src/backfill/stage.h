/*
 * One table's part in a backfill.
 *
 * These words are used throughout the folder:
 *
 * - A "range" is a condition over a table's columns, whose Vars are those of a search of that
 * table. The first table's is the caller's condition, and descent.c finds those of the tables
 * below.
 * - A "parent" of a table is one that it streams, and that has been backfilled before it.
 */
#ifndef DLT_BACKFILL_STAGE_H
#define DLT_BACKFILL_STAGE_H

#include "pipeline/plan.h"
#include "write/writer.h"

/* A stored row has the table's columns, dropped ones included, and then these. */
enum
{
	STORED_TID,
	STORED_MEMBER,
	STORED_COLUMNS
};

typedef struct Stage
{
	const Update *update;
	Dataset *dataset;
	List *flows;				   /* of FlowPlan */
	List *parents;				   /* of Stage */
	QueryEnvironment *environment; /* has the sets of keys that any range reads */
	bool allows_loss;

	Node *range;
	bool is_wider;	  /* the range may have rows that came from outside those of the parents */
	int64 from_above; /* how many rows the flows make of the parents' former ones */

	/* The stored rows of the range, before and after the backfill. */
	TupleDesc desc;
	Tuplestorestate *before;
	Tuplestorestate *after;

	List *spools; /* every tuplestore that lasts until stage_release() */
	Tally tally;
	List *written; /* the OIDs of the partitions in which rows were deleted or updated */
} Stage;

extern void stage_prepare(Stage *stage);
extern Tuplestorestate *stage_spool(Stage *stage);
extern void stage_release(Stage *stage);
extern Query *stage_search(const Stage *stage, Node *range);
extern Tuplestorestate *stage_read(Stage *stage, Node *range);
extern int64 stage_release_quarantined(const Stage *stage);
extern const Stage *stage_parent(const Stage *stage, Oid relid);
extern bool stage_has_changed(const Stage *stage);
extern List *stage_given_columns(const Stage *stage);
extern List *stage_steady_columns(const Stage *stage);
extern bool stage_column_is_stamped(const Stage *stage, const char *name);
extern List *stage_given_key(const Stage *stage);
extern const char *stage_find_loss(const Stage *stage);
extern void stage_refuse_loss(const Stage *stage, const char *loss);

#endif
