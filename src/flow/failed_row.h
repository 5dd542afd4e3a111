/*
 * Rows of a source on which a flow failed, on their way into quarantine and out again.
 */
#ifndef DLT_FLOW_FAILED_ROW_H
#define DLT_FLOW_FAILED_ROW_H

#include "source/read.h"

extern void failed_row_quarantine(const Flow *flow, const SourceRoutine *source, char *key,
								  char *origin, TupleTableSlot *row, char *reason);
extern char *failed_row_key(const Quarantined *entry, const SourceRoutine *source);
extern char *failed_row_key_of_table(Oid relid);
extern bool failed_row_is_from_table(const Quarantined *entry, Oid relid);
extern Bitmapset *failed_row_columns(const QueryInput *input);
extern bool failed_row_equals(const Quarantined *entry, TupleTableSlot *row);
extern TupleTableSlot *failed_row_read(const Quarantined *entry, const QueryInput *input);

#endif
