/*
 * What a target without history remembers of one key's events.
 */
#ifndef DLT_ENTRIES_H
#define DLT_ENTRIES_H

#include "cdc/layout.h"

/* An event that still affects its key's row, without its values. */
typedef struct Entry
{
	EventKind kind;
	const Bitmapset *given; /* all of the values, unless it is a partial upsert */
	const Datum *sequence;
	ItemPointerData tid; /* valid if the ledger has this entry, unchanged */
} Entry;

typedef struct EntryTable EntryTable;

extern Entry *entry_create(const Layout *layout, EventKind kind, const Bitmapset *given,
						   const Datum *sequence);

extern EntryTable *entries_open(const Layout *layout, int64 sorted_keys);
extern List *entries_read(EntryTable *self, TupleTableSlot *key, TupleTableSlot *row);
extern bool entries_are_implied(const EntryTable *self, List *entries, TupleTableSlot *row);
extern void entries_write(EntryTable *self, TupleTableSlot *key, List *entries);
extern void entries_close(EntryTable *self);

#endif
