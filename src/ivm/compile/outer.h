/*
 * Compiling outer joins.
 */
#ifndef DLT_OUTER_H
#define DLT_OUTER_H

#include "ivm/compile/join.h"

extern Rows *outer_join_compile(InnerJoin *left, InnerJoin *right, JoinType type, List *on,
								List *later);

#endif
