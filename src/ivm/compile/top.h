/*
 * Compiling LIMIT and OFFSET.
 */
#ifndef DLT_COMPILE_TOP_H
#define DLT_COMPILE_TOP_H

#include "ivm/compile/level.h"

extern Rows *top_compile(Level *level, Rows *rows, List *order);

#endif
