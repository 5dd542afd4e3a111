/*
 * Applying weighted rows to a table.
 */
#ifndef DLT_RECONCILE_H
#define DLT_RECONCILE_H

#include "write/finder.h"
#include "write/net.h"
#include "write/writer.h"

typedef struct Reconciler Reconciler;

extern Reconciler *reconcile_begin(const Target *target, Tally *tally);
extern void reconcile_row(const NetRow *net, void *reconciler);
extern bool reconcile_end(Reconciler *self);

extern int64 reconcile_put_stored(const Target *target, Netter *netter);

#endif
