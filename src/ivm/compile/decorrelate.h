/*
 * Correlated aggregate subqueries as joins with groups.
 */
#ifndef DLT_DECORRELATE_H
#define DLT_DECORRELATE_H

#include "ivm/compile/join.h"

extern Node *decorrelate(InnerJoin *join, SubLink *link, List *filters, List *later);

#endif
