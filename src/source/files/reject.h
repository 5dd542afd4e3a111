/*
 * Records that do not fit their columns, on their way into quarantine and out again.
 */
#ifndef DLT_REJECT_H
#define DLT_REJECT_H

#include "utils/tuplestore.h"

#include "catalog/flow.h"
#include "catalog/quarantine.h"
#include "format/decoder.h"
#include "source/files/call.h"

extern void rejects_put(Tuplestorestate *rejects, Decoder *decoder, const Record *record);
extern void rejects_quarantine(Tuplestorestate *rejects, const Flow *flow);

extern bool reject_is_from(const Quarantined *entry, const FileCall *call);
extern TupleTableSlot *reject_decode(Quarantined *entry, const FileCall *call, bool keeps_rescued);

#endif
