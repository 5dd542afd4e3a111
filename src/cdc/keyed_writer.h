/*
 * Writing the rows of a target of apply_changes.
 */
#ifndef DLT_STORE_H
#define DLT_STORE_H

#include "cdc/layout.h"
#include "write/writer.h"

typedef struct Store Store;

extern Store *store_open(const Layout *layout, Tally *tally);
extern bool store_may_alter_rows(const Store *store);
extern void store_put(Store *store, ItemPointer tid, TupleTableSlot *row);
extern void store_delete(Store *store, ItemPointer tid);
extern void store_close(Store *store);

#endif
