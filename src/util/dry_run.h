/*
 * Trying definitions out without holding anybody up.
 */
#ifndef DLT_DRY_RUN_H
#define DLT_DRY_RUN_H

#include "storage/lockdefs.h"
#include "utils/snapshot.h"

extern void dry_run_begin(void);
extern bool dry_run_is_on(void);
extern MemoryContext dry_run_context(void);
extern Snapshot dry_run_snapshot(void);

extern bool dry_run_spares(Oid relid);
extern void dry_run_note_emptied(Oid relid);
extern bool dry_run_has_emptied(Oid relid);
extern LOCKMODE dry_run_lock_mode(LOCKMODE mode);

#endif
