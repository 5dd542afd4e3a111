/*
 * Values and rows as text.
 */
#ifndef DLT_UTIL_VALUE_H
#define DLT_UTIL_VALUE_H

#include "executor/tuptable.h"

extern char *slot_value_to_text(const TupleTableSlot *row, int column);
extern char *value_to_text(Datum value, Oid type);
extern Datum value_from_text(char *text, Oid type, int32 typmod);
extern char *row_describe(TupleTableSlot *row, int count);

#endif
