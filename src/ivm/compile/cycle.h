/*
 * The CYCLE clause of a recursive item.
 */
#ifndef DLT_CYCLE_H
#define DLT_CYCLE_H

#include "nodes/parsenodes.h"

extern const char *cycle_why_not(const CommonTableExpr *cte);
extern List *cycle_first_values(const CommonTableExpr *cte, List *row);
extern List *cycle_next_values(const CommonTableExpr *cte, List *row, List *paths);
extern List *cycle_quals(const CommonTableExpr *cte, List *columns);

#endif
