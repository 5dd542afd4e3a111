/*
 * Compiling UNION, INTERSECT and EXCEPT.
 */
#ifndef DLT_SETOP_H
#define DLT_SETOP_H

#include "ivm/compile/level.h"

extern Rows *set_operation_compile(Level *level, Node *tree);

#endif
