/*
 * Compiling the subqueries in expressions.
 */
#ifndef DLT_SUBLINK_H
#define DLT_SUBLINK_H

#include "ivm/compile/join.h"

extern List *sublinks_set_aside(InnerJoin *join, List *conditions);
extern List *sublinks_apply_semijoins(InnerJoin *join, List *conditions, List *later);
extern void sublinks_filter(InnerJoin *join, List *conditions, List *later);
extern List *sublinks_lift(InnerJoin *join, List *expressions, List *later);

#endif
