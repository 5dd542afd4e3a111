/*
 * The ledger of a target without history: what it remembers of each key's events.
 *
 * A key's "entries" are its last event, and any earlier ones that gave a column its present value.
 * A row that came whole from one event, and has that event's sequence among its columns, implies
 * its entry, so none is stored.  The ledger thus mostly holds only deletes, as tombstones.
 */
#include "postgres.h"

#include "cdc/entries.h"
#include "cdc/ledger.h"
#include "util/compat.h"
#include "util/names.h"
#include "write/writer.h"

struct EntryTable
{
	const Layout *layout;
	Target *target;
	Finder *finder; /* NULL if the ledger is empty */
	Writer *writer;
	TupleTableSlot *row;
	int kind_column;
	List *sequence_columns; /* their positions in a row of the table */
	Datum *sequence;

	/* The ledger's rows for the key that was last read. */
	ItemPointerData *tids;
	int tid_count;
	int tid_room;
};

/* Make an entry that is not stored yet.  The arguments are copied. */
Entry *
entry_create(const Layout *layout, EventKind kind, const Bitmapset *given, const Datum *sequence)
{
	Entry *entry = palloc(sizeof(Entry));

	entry->kind = kind;
	entry->given = given == layout->all_values ? given : bms_copy(given);
	entry->sequence = layout_copy_sequence(layout, sequence);
	ItemPointerSetInvalid(&entry->tid);
	return entry;
}

/*
 * Open the ledger.  Each key may be read, and then written, once.  If the keys will come in
 * ascending order, sorted_keys is about how many there are; otherwise it is 0.
 */
EntryTable *
entries_open(const Layout *layout, int64 sorted_keys)
{
	EntryTable *self = palloc0(sizeof(EntryTable));
	List *names = list_concat_copy(layout->dataset->keys, layout->dataset->value_columns);

	self->layout = layout;
	self->target = ledger_target(layout);
	self->finder = finder_open_for_keys(self->target, sorted_keys);
	self->writer = writer_open(self->target->relid, self->target->columns, NULL);
	self->row = MakeSingleTupleTableSlot(self->target->desc, &TTSOpsVirtual);
	self->kind_column = layout->key_count + layout->sequence_count;
	foreach_ptr(char, name, layout->dataset->sequence_columns)
		self->sequence_columns = lappend_int(self->sequence_columns, strings_position(names, name));
	self->sequence = palloc(sizeof(Datum) * layout->sequence_count);
	self->tids = palloc(sizeof(ItemPointerData) * (self->tid_room = 1));
	return self;
}

/* Return the sequence that a row's own columns give, or NULL.  It lasts until the next call. */
static const Datum *
sequence_in_row(const EntryTable *self, TupleTableSlot *row)
{
	foreach_int(position, self->sequence_columns)
	{
		if (row->tts_isnull[position])
			return NULL;
		self->sequence[foreach_current_index(position)] = row->tts_values[position];
	}
	return self->sequence_columns != NIL ? self->sequence : NULL;
}

/* Insert the finder's current row into a list of entries, in order of sequence. */
static List *
add_found_entry(EntryTable *self, List *entries)
{
	const Layout *layout = self->layout;
	const TupleTableSlot *row = self->finder->row;
	int given = self->kind_column + 1;
	Entry *entry =
		entry_create(layout, DatumGetChar(row->tts_values[self->kind_column]),
					 given_from_datum(layout, row->tts_values[given], row->tts_isnull[given]),
					 row->tts_values + layout->key_count);
	int place = 0;

	if (self->tid_count == self->tid_room)
		self->tids = repalloc(self->tids, sizeof(ItemPointerData) * (self->tid_room *= 2));
	self->tids[self->tid_count++] = entry->tid = self->finder->stored->tts_tid;
	foreach_ptr(Entry, other, entries)
		place += layout_compare(layout, other->sequence, entry->sequence) < 0;
	return list_insert_nth(entries, place, entry);
}

/* Return a key's entries, oldest first.  The row is the key's row in the target, or NULL. */
List *
entries_read(EntryTable *self, TupleTableSlot *key, TupleTableSlot *row)
{
	const Datum *sequence;
	List *entries = NIL;

	self->tid_count = 0;
	if (self->finder != NULL)
	{
		finder_seek_onward(self->finder, key);
		while (finder_next_of_key(self->finder, key))
			entries = add_found_entry(self, entries);
	}
	if (entries != NIL || row == NULL)
		return entries;
	sequence = sequence_in_row(self, row);
	if (sequence == NULL)
		return NIL;
	return list_make1(entry_create(self->layout, EVENT_UPSERT, self->layout->all_values, sequence));
}

/* Would entries_read() derive exactly these entries from the row, so that none need be stored? */
bool
entries_are_implied(const EntryTable *self, List *entries, TupleTableSlot *row)
{
	const Entry *entry = list_length(entries) == 1 ? linitial(entries) : NULL;
	const Datum *sequence;

	if (entry == NULL || entry->kind != EVENT_UPSERT ||
		!bms_equal(entry->given, self->layout->all_values))
		return false;
	sequence = sequence_in_row(self, row);
	return sequence != NULL && layout_compare(self->layout, sequence, entry->sequence) == 0;
}

static TupleTableSlot *
entry_row(EntryTable *self, TupleTableSlot *key, const Entry *entry)
{
	const Layout *layout = self->layout;
	TupleTableSlot *row = self->row;

	row_store(row, key, layout->key_count);
	memcpy(row->tts_values + layout->key_count, entry->sequence,
		   sizeof(Datum) * layout->sequence_count);
	row->tts_values[self->kind_column] = CharGetDatum(entry->kind);
	memset(row->tts_isnull + layout->key_count, false, sizeof(bool) * (layout->sequence_count + 1));
	row->tts_values[self->kind_column + 1] =
		given_to_datum(layout, entry->given, &row->tts_isnull[self->kind_column + 1]);
	return row;
}

static void
forget_tid(EntryTable *self, ItemPointer tid)
{
	for (int i = 0; i < self->tid_count; i++)
	{
		if (ItemPointerEquals(&self->tids[i], tid))
			self->tids[i] = self->tids[--self->tid_count];
	}
}

/* Replace the entries of the key that was last read. */
void
entries_write(EntryTable *self, TupleTableSlot *key, List *entries)
{
	/* Unchanged entries keep their rows.  New ones reuse the others, and the rest are deleted. */
	foreach_ptr(Entry, entry, entries)
	{
		if (tid_is_valid(&entry->tid))
			forget_tid(self, &entry->tid);
	}
	foreach_ptr(Entry, entry, entries)
	{
		if (tid_is_valid(&entry->tid))
			continue;
		if (self->tid_count > 0)
			writer_update(self->writer, &self->tids[--self->tid_count],
						  entry_row(self, key, entry));
		else
			writer_insert(self->writer, entry_row(self, key, entry));
	}
	while (self->tid_count > 0)
		writer_delete(self->writer, &self->tids[--self->tid_count]);
}

void
entries_close(EntryTable *self)
{
	finder_close(self->finder);
	writer_close(self->writer);
}
