/*
 * What one call of a defining function asks for.
 */
#ifndef DLT_DEFINE_REQUEST_H
#define DLT_DEFINE_REQUEST_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "source/syntax.h"
#include "util/args.h"

/* Why a change cannot be made unless the table is reset. */
typedef struct Obstacle
{
	char *change;		   /* what it would do, as a phrase */
	const char *other_way; /* a sentence for the hint, or NULL */
	bool is_accepted;	   /* keep_rows has taken that other way */
} Obstacle;

/* One call of a defining function.  An option left NULL or 0 keeps its stored value. */
typedef struct Request
{
	const char *name;
	DatasetKind kind;
	bool must_exist;
	const char *columns;
	const char *partition_by;
	const char *how_to_reset; /* for hints; NULL for "add reset => true" */
	const char *how_to_keep;  /* the same for "add keep_rows => true" */
	const char *comment;
	char *pipeline;
	Choice allow_reset;
	bool reset;
	bool allow_loss;
	bool keep_rows;
	Choice adds_columns; /* new_columns */
	RefreshPolicy policy;
	bool sets_cluster_by;
	bool clusters_for_readers;
	List *cluster_by;

	/* From a caller that defines all of the table's flows, one request after another. */
	TupleDesc shape;		  /* the columns that they need, in case none are declared */
	bool precedes_all_others; /* so a reset may drop those as they now stand */
	List *order;			  /* the names of those, as a new table would have them */
	Obstacle *obstacle;		  /* to all of them together, or NULL */
	const char *loss;		  /* what a reset would have lost before the first of them, or NULL */

	/* The flow, if there is a query.  Without a name it is the dataset's default one. */
	char *flow_name;
	char *query_text;
	Query *query;
	Choice once;
	bool is_growth;	  /* the query is the stored one, with columns that its sources have gained */
	List *old_values; /* pairs: such a column, and as text the value that older rows have in it */

	/* apply_changes */
	List *keys;
	char *sequence_by; /* or the snapshots' version */
	char *apply_as_deletes;
	char *apply_as_truncates;
	Choice ignore_null_updates;
	bool takes_snapshots;
	bool sets_tests; /* the two apply_as, even if they are NULL */
	bool sets_column_lists;
	List *column_list;
	List *except_column_list;
	int scd_type;
	bool sets_track_lists;
	List *track_list;
	List *track_except_list;
} Request;

extern bool request_replaces(const Request *request, const Flow *flow);
extern Flow *request_find_flow(const Dataset *dataset, const Request *request);
extern Previous *request_find_previous(const Request *request);
extern Choice request_parse_new_columns(const char *text);

#endif
