/*
 * Compiling GROUP BY, with grouping sets, and HAVING.
 */
#ifndef DLT_GROUPING_H
#define DLT_GROUPING_H

#include "ivm/compile/join.h"

extern InnerJoin *grouping_compile(InnerJoin *from, List **targets, List *having);

#endif
