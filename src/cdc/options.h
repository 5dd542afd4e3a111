/*
 * What the options of apply_changes make of a flow's rows.
 */
#ifndef DLT_OPTIONS_H
#define DLT_OPTIONS_H

#include "nodes/parsenodes.h"

#include "catalog/flow.h"
#include "cdc/effect.h"
#include "cdc/layout.h"

#define TIME_COLUMN "_stream_time"

/* The options sequence_by, apply_as_deletes and apply_as_truncates, over a row of the query. */
typedef struct EventExpressions
{
	List *sequence;
	Node *is_delete;
	Node *is_truncate;
} EventExpressions;

extern TupleDesc options_source_desc(const Flow *flow, TupleDesc result);
extern TupleDesc options_message_desc(TupleDesc result);
extern EventExpressions options_parse_expressions(const Flow *flow, TupleDesc source,
												  const char *alias, const char *order_column);
extern Query *options_expressions_to_query(EventExpressions exprs, TupleDesc source);
extern EventExpressions options_bind_expressions(const Query *stored, TupleDesc source);
extern EventExpressions options_load_expressions(const Flow *flow, TupleDesc source);
extern void options_require_order(const char *argument, const char *text, Node *expr);

extern TupleDesc options_kept_desc(const Flow *flow, TupleDesc source);
extern List *options_sequence_reads(List *sequence, TupleDesc source);
extern List *options_kept_sequence(const Dataset *dataset, const Flow *flow, TupleDesc source,
								   List *sequence);
extern bool options_is_origin_column(const char *name);

extern List *options_row_expressions(const Layout *layout, const Flow *flow, TupleDesc source,
									 bool with_values);
extern bool options_casts_keys(const Layout *layout, TupleDesc source);
extern int options_shown_width(TupleDesc source);
extern void options_require_key(const Layout *layout, TupleTableSlot *row, TupleTableSlot *source);

#endif
