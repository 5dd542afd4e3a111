/*
 * Compiling outer joins.
 */
#ifndef DLT_OUTER_H
#define DLT_OUTER_H

#include "ivm/compile/join.h"

extern void outer_join_left(InnerJoin *join, InnerJoin *side, List *on, List *later);
extern Rows *outer_join_full(InnerJoin *left_side, InnerJoin *right_side, List *on, List *later);

#endif
