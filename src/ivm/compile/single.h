/*
 * Values that are the same for all rows, as inputs of one row.
 */
#ifndef DLT_SINGLE_H
#define DLT_SINGLE_H

#include "ivm/compile/join.h"

extern bool sublink_is_single(const SubLink *link);
extern List *singles_hoist(InnerJoin *join, List *targets);
extern Rows *single_aggregates(Level *level, Rows *rows, List *calls);
extern Rows *single_existence(Level *level, Rows *rows, Node *value);
extern Step *step_if_any(Level *level, Rows *rows);

#endif
