/*
 * What a target without history remembers of one key's events.
 *
 * That is the last event, and any earlier ones that gave a column its present value or null.  A
 * row that came whole from one event, and has that event's sequence among its columns, needs no
 * entry.  So mostly the ledger holds only the deletes, as tombstones.
 */
#include "postgres.h"

#include "cdc/entries.h"
#include "cdc/ledger.h"
#include "util/compat.h"
#include "util/names.h"
#include "write/writer.h"

struct EntryFile
{
	const Layout *layout;
	Target *target;
	Finder *finder; /* NULL if the ledger is empty */
	Writer *writer;
	TupleTableSlot *row;
	int kind_column;
	List *sequence_columns; /* their positions in a row of the table */
	Datum *sequence;

	/* Where the entries that were last read are. */
	ItemPointerData *tids;
	int tid_count;
	int tid_room;
};

/* This copies its arguments. */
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
 * Each key may be read, and then written, once.  If they will come in order, say about how many;
 * else 0.
 */
EntryFile *
entries_open(const Layout *layout, int64 sorted_keys)
{
	EntryFile *file = palloc0(sizeof(EntryFile));
	List *names = list_concat_copy(layout->dataset->keys, layout->dataset->value_columns);

	file->layout = layout;
	file->target = ledger_target(layout);
	file->finder = finder_open_for_keys(file->target, sorted_keys);
	file->writer = writer_open(file->target->relid, file->target->columns, NULL);
	file->row = MakeSingleTupleTableSlot(file->target->desc, &TTSOpsVirtual);
	file->kind_column = layout->key_count + layout->sequence_count;
	foreach_ptr(char, name, layout->dataset->sequence_columns)
		file->sequence_columns = lappend_int(file->sequence_columns, strings_position(names, name));
	file->sequence = palloc(sizeof(Datum) * layout->sequence_count);
	file->tids = palloc(sizeof(ItemPointerData) * (file->tid_room = 1));
	return file;
}

/* The sequence among a row's columns, or NULL.  It lasts until the next call. */
static const Datum *
sequence_in_row(const EntryFile *file, TupleTableSlot *row)
{
	foreach_int(position, file->sequence_columns)
	{
		if (row->tts_isnull[position])
			return NULL;
		file->sequence[foreach_current_index(position)] = row->tts_values[position];
	}
	return file->sequence_columns != NIL ? file->sequence : NULL;
}

static List *
add_found_entry(EntryFile *file, List *entries)
{
	const Layout *layout = file->layout;
	const TupleTableSlot *row = file->finder->row;
	int given = file->kind_column + 1;
	Entry *entry =
		entry_create(layout, DatumGetChar(row->tts_values[file->kind_column]),
					 given_from_datum(layout, row->tts_values[given], row->tts_isnull[given]),
					 row->tts_values + layout->key_count);
	int place = 0;

	if (file->tid_count == file->tid_room)
		file->tids = repalloc(file->tids, sizeof(ItemPointerData) * (file->tid_room *= 2));
	file->tids[file->tid_count++] = entry->tid = file->finder->stored->tts_tid;
	foreach_ptr(Entry, other, entries)
		place += layout_compare(layout, other->sequence, entry->sequence) < 0;
	return list_insert_nth(entries, place, entry);
}

/* A key's entries, oldest first.  The row is the key's in the table, or NULL. */
List *
entries_read(EntryFile *file, TupleTableSlot *key, TupleTableSlot *row)
{
	const Datum *sequence;
	List *entries = NIL;

	file->tid_count = 0;
	if (file->finder != NULL)
	{
		finder_seek_onward(file->finder, key);
		while (finder_next_of_key(file->finder, key))
			entries = add_found_entry(file, entries);
	}
	if (entries != NIL || row == NULL || (sequence = sequence_in_row(file, row)) == NULL)
		return entries;
	return list_make1(entry_create(file->layout, EVENT_UPSERT, file->layout->all_values, sequence));
}

/* Would entries_read() make just these of the row alone? */
bool
entries_are_implied(const EntryFile *file, List *entries, TupleTableSlot *row)
{
	const Entry *entry = list_length(entries) == 1 ? linitial(entries) : NULL;
	const Datum *sequence;

	return entry != NULL && entry->kind == EVENT_UPSERT &&
		   bms_equal(entry->given, file->layout->all_values) &&
		   (sequence = sequence_in_row(file, row)) != NULL &&
		   layout_compare(file->layout, sequence, entry->sequence) == 0;
}

static TupleTableSlot *
entry_row(EntryFile *file, TupleTableSlot *key, const Entry *entry)
{
	const Layout *layout = file->layout;
	TupleTableSlot *row = file->row;

	row_store(row, key, layout->key_count);
	memcpy(row->tts_values + layout->key_count, entry->sequence,
		   sizeof(Datum) * layout->sequence_count);
	row->tts_values[file->kind_column] = CharGetDatum(entry->kind);
	memset(row->tts_isnull + layout->key_count, false, sizeof(bool) * (layout->sequence_count + 1));
	row->tts_values[file->kind_column + 1] =
		given_to_datum(layout, entry->given, &row->tts_isnull[file->kind_column + 1]);
	return row;
}

static void
forget_tid(EntryFile *file, ItemPointer tid)
{
	for (int i = 0; i < file->tid_count; i++)
	{
		if (ItemPointerEquals(&file->tids[i], tid))
			file->tids[i] = file->tids[--file->tid_count];
	}
}

/* Replace the entries that were last read.  New ones take the rows of those that are gone. */
void
entries_write(EntryFile *file, TupleTableSlot *key, List *entries)
{
	foreach_ptr(Entry, entry, entries)
	{
		if (tid_is_valid(&entry->tid))
			forget_tid(file, &entry->tid);
	}
	foreach_ptr(Entry, entry, entries)
	{
		if (tid_is_valid(&entry->tid))
			continue;
		if (file->tid_count > 0)
			writer_update(file->writer, &file->tids[--file->tid_count],
						  entry_row(file, key, entry));
		else
			writer_insert(file->writer, entry_row(file, key, entry));
	}
	while (file->tid_count > 0)
		writer_delete(file->writer, &file->tids[--file->tid_count]);
}

void
entries_close(EntryFile *file)
{
	if (file->finder != NULL)
		finder_close(file->finder);
	writer_close(file->writer);
}
