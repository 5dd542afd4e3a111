/*
 * Compiling the items of WITH RECURSIVE that read themselves.
 */
#ifndef DLT_RECURSIVE_H
#define DLT_RECURSIVE_H

#include "ivm/compile/item.h"

extern FromItem recursive_item(Level *level, List *queries, int rtindex, bool with_order);

#endif
