/*
 * Giving the current rows of a target the values of columns that it has just gained.
 */
#ifndef DLT_CDC_NEW_VALUES_H
#define DLT_CDC_NEW_VALUES_H

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "write/writer.h"

typedef struct NewValues NewValues;

extern NewValues *new_values_begin(const Dataset *dataset, const Flow *flow, TupleDesc source,
								   bool has_unique_keys, Tally *tally);
extern void new_values_put(TupleTableSlot *row, void *new_values);
extern void new_values_end(NewValues *self);

#endif
