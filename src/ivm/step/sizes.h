/*
 * Which values are too long for a B-tree.
 */
#ifndef DLT_SIZES_H
#define DLT_SIZES_H

#include "ivm/step/step.h"

/* Whether a B-tree can take every value of a type. */
typedef enum ValueSize
{
	VALUE_SHORT,
	VALUE_LONG_TEXT,
	VALUE_LONG
} ValueSize;

extern ValueSize value_size(Oid type, int32 typmod);
extern ValueSize sort_key_size(const SortKey *key);
extern char *sql_too_long(List *names);

#endif
