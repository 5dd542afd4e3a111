/*
 * Compiling window functions and DISTINCT ON.
 */
#ifndef DLT_WINDOW_H
#define DLT_WINDOW_H

#include "ivm/compile/join.h"

extern InnerJoin *windows_compile(InnerJoin *from, List **targets);
extern Rows *distinct_on_compile(Level *level, Rows *rows, List *partition, List *order);

#endif
