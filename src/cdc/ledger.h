/*
 * The internal tables of a target of apply_changes.
 */
#ifndef DLT_LEDGER_H
#define DLT_LEDGER_H

#include "cdc/layout.h"

extern char *ledger_undo_name(const Dataset *dataset);
extern char *ledger_held_name(const Dataset *dataset);
extern List *ledger_table_names(const Dataset *dataset);
extern bool ledger_is_started(const Dataset *dataset);
extern bool ledger_takes_events(const Dataset *dataset);

extern void ledger_start(const Dataset *dataset, TupleDesc sequence, bool takes_events);
extern void ledger_fill_values(const Layout *layout, int first);
extern void ledger_add_values(const Dataset *dataset, int old_count);

extern TupleDesc ledger_sequence_desc(const Dataset *dataset);
extern TupleDesc ledger_column_types(const Dataset *dataset, TupleDesc sequence);
extern Oid ledger_ensure_table(const Dataset *dataset, const char *name, TupleDesc desc);
extern Target *ledger_keyed_target(Oid relid, List *names, int key_count);
extern Target *ledger_target(const Layout *layout);
extern Target *ledger_cutoffs_target(const Layout *layout);
extern void ledger_empty(const Dataset *dataset);

#endif
