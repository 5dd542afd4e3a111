/*
 * The internal tables of a streaming table of totals.
 */
#ifndef DLT_TOTALS_TABLES_H
#define DLT_TOTALS_TABLES_H

#include "totals/totals.h"
#include "write/target.h"

/* The names of the state's columns are stored, so these never change. */
#define KEY_PREFIX "key_"
#define MEASURE_PREFIX "m"
#define SETS_NAME "grouping_set"
#define ROWS_NAME "row_count"
#define VALUE_NAME "value"

extern char *tables_name(const Dataset *dataset, const char *measure);
extern List *tables_list(const Dataset *dataset);
extern TupleDesc tables_columns(const Totals *totals, const Measure *measure);
extern Target *tables_target(const Dataset *dataset, const Totals *totals, const Measure *measure);
extern void tables_empty(Dataset *dataset);
extern void tables_drop(Dataset *dataset);
extern void tables_refuse(const Dataset *dataset, const char *why);

#endif
