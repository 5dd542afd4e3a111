/*
 * Keeping refreshes from deadlocking with migrations.
 */
#ifndef DLT_GATE_H
#define DLT_GATE_H

#include "nodes/pg_list.h"
#include "storage/lock.h"

extern bool gate_pass_table(Oid relid, List **held);
extern LOCKTAG gate_tag(Oid relid);
extern bool gate_pass_dataset(Oid relid, List **held);
extern void gate_release(List **held);
extern void gate_close(Oid relid);

#endif
