/*
 * Following the chunks of TimescaleDB's hypertables.
 */
#ifndef DLT_HYPERTABLE_H
#define DLT_HYPERTABLE_H

#include "catalog/source.h"

extern void hypertable_allow_new_chunks(void);
extern void hypertable_note_chunk(const Source *source, Oid member);
extern void hypertable_forget_chunks(int32 source_id, List *relids);
extern void hypertable_forget_all_chunks(int32 source_id);
extern bool hypertable_has_lost_chunks(int32 source_id);
extern bool hypertable_follow_chunks(Oid root);

#endif
