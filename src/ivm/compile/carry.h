/*
 * Carrying columns of our own through a recursive term.
 */
#ifndef DLT_CARRY_H
#define DLT_CARRY_H

#include "ivm/compile/level.h"

extern void carry_through_term(Level *level, const CommonTableExpr *cte, List *columns);

#endif
