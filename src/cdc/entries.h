/*
 * What a target without history remembers of one key's events.
 */
#ifndef DLT_ENTRIES_H
#define DLT_ENTRIES_H

#include "cdc/layout.h"

/* An event that still bears on its key's row, less its values. */
typedef struct Entry
{
	EventKind kind;
	const Bitmapset *given; /* all of the values, unless it is a partial upsert */
	const Datum *sequence;
	ItemPointerData tid; /* valid if the ledger holds it just so */
} Entry;

typedef struct EntryFile EntryFile;

extern Entry *entry_create(const Layout *layout, EventKind kind, const Bitmapset *given,
						   const Datum *sequence);

extern EntryFile *entries_open(const Layout *layout, int64 sorted_keys);
extern List *entries_read(EntryFile *file, TupleTableSlot *key, TupleTableSlot *row);
extern bool entries_are_implied(const EntryFile *file, List *entries, TupleTableSlot *row);
extern void entries_write(EntryFile *file, TupleTableSlot *key, List *entries);
extern void entries_close(EntryFile *file);

#endif
