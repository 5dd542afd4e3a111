/*
 * Compiling a FROM clause, with its WHERE.
 */
#ifndef DLT_FROM_H
#define DLT_FROM_H

#include "ivm/compile/join.h"

extern InnerJoin *from_compile(Level *level, List *later);

#endif
