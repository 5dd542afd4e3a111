/*
 * Writing the rows of a target of apply_changes, and checking their domains.
 */
#ifndef DLT_CDC_KEYED_WRITER_H
#define DLT_CDC_KEYED_WRITER_H

#include "cdc/layout.h"
#include "write/writer.h"

typedef struct KeyedWriter KeyedWriter;

extern KeyedWriter *keyed_writer_open(const Layout *layout, Tally *tally);
extern bool keyed_writer_may_alter_rows(const KeyedWriter *self);
extern void keyed_writer_put(KeyedWriter *self, ItemPointer tid, TupleTableSlot *row);
extern void keyed_writer_delete(KeyedWriter *self, ItemPointer tid);
extern void keyed_writer_close(KeyedWriter *self);

#endif
