/*
 * Proving that a join finds at most one row.
 */
#ifndef DLT_UNIQUE_H
#define DLT_UNIQUE_H

#include "ivm/compile/level.h"

extern bool rows_are_unique_for(const Rows *rows, List *conditions);

#endif
