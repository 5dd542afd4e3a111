/*
 * Refusing a sequence of _offset where it would drop a newer message.
 */
#ifndef DLT_CDC_OFFSET_CHECK_H
#define DLT_CDC_OFFSET_CHECK_H

#include "catalog/dataset.h"
#include "executor/tuptable.h"

typedef struct OffsetCheck OffsetCheck;

extern OffsetCheck *offset_check_begin(const Dataset *dataset, TupleDesc source, int offset_column,
									   bool has_seq);
extern void offset_check_put(OffsetCheck *self, TupleTableSlot *row, int64 seq);
extern void offset_check_end(OffsetCheck *self, bool has_late_events);

#endif
