/*
 * Leaving out the columns of subqueries that nobody reads.
 */
#ifndef DLT_PRUNE_H
#define DLT_PRUNE_H

#include "nodes/parsenodes.h"

extern Query *prune_outputs(Query *query, const Bitmapset *read);
extern Bitmapset *prune_columns_of_cte(Query *owner, const CommonTableExpr *cte);

#endif
