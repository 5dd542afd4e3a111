/*
 * Questions about analyzed queries, and small changes to them.
 */
#ifndef DLT_WALK_H
#define DLT_WALK_H

#include "access/htup_details.h"
#include "nodes/parsenodes.h"

/* In a set of column numbers, 0 is the whole row and this is any system column. */
#define SYSTEM_COLUMN (MaxHeapAttributeNumber + 1)

extern List *query_levels(Query *query);
extern Bitmapset *query_columns_read(Query *query, int rtindex);
extern bool query_refers_outward(Query *query, bool with_ctes);
extern List *query_outputs(const Query *query);
extern List *query_output_expressions(const Query *query);
extern TupleDesc query_result_desc(const Query *query);
extern CommonTableExpr *query_find_cte(List *levels, const RangeTblEntry *rte, List **cte_levels);
extern int query_sole_item(const Query *query);
extern bool query_only_filters(const Query *query);
extern bool query_limits(const Query *query, int64 *limit, int64 *offset);
extern void query_drop_needless_limit(Query *query);
extern void query_limit_to_one(Query *query);
extern void query_drop_outputs(Query *query);
extern Query *query_of_name(const char *name, int width);
extern Query *query_shallow_copy(const Query *query);
extern TargetEntry *query_add_target(Query *query, Node *value, bool is_junk);
extern Var *column_var(TupleDesc desc, int index);
extern bool targets_copy_row(List *targets);
extern bool query_has_limit(const Query *query);

#endif
