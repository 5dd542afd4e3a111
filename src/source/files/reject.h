/*
 * Records that do not fit their columns, on their way into quarantine and out again.
 */
#ifndef DLT_REJECT_H
#define DLT_REJECT_H

#include "utils/tuplestore.h"

#include "catalog/flow.h"
#include "catalog/quarantine.h"
#include "format/file/decoder.h"
#include "source/files/call.h"

/* Those of one reading of files. */
typedef struct Rejects
{
	char *key;
	TupleDesc desc;
	Tuplestorestate *rows;
} Rejects;

extern Rejects *rejects_create(const char *key);
extern void rejects_put(Rejects *rejects, Decoder *decoder, const Record *record);
extern void rejects_quarantine(Rejects *rejects, const Flow *flow);
extern void rejects_forget_whole_readings(const Flow *flow);

extern bool reject_key_is_whole(const char *key);
extern const char *reject_stream_key(const Quarantined *entry);
extern int reject_find_stream(const Quarantined *entry, const char *key, List *calls);
extern TupleTableSlot *reject_decode(Quarantined *entry, const FileCall *call, bool keeps_rescued);

#endif
