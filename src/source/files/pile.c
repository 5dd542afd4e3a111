/*
 * Files, and the catalog's entries for them, sorted within work_mem.
 *
 * A pile is filled and then read once.  The order is by a key of the caller's choice, then by name,
 * and among entries of one name from the newest to the oldest.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "source/files/pile.h"
#include "util/compat.h"
#include "util/sorter.h"

enum
{
	COL_KEY,
	COL_NAME, /* the listed file's, or else the entry's */
	COL_AGE,
	COL_LISTED,		 /* a ListedFile's bytes; its volume outlasts the pile */
	COL_LISTED_PATH, /* null if the name tells it */
	COL_LOADED,		 /* a LoadedFile's bytes */
	COL_LOADED_PATH,
	COL_LOADED_AS,
	COLUMNS
};

struct Pile
{
	MemoryContext context;
	MemoryContext row_context;
	Tuplesortstate *sort;
	TupleTableSlot *input;
	TupleTableSlot *output;
	int64 count;
	bool is_sorted;
};

static Pile *
create_sorted(List *columns)
{
	const Oid types[COLUMNS] = {INT8OID,  TEXTOID,	INT8OID,  BYTEAOID,
								BYTEAOID, BYTEAOID, BYTEAOID, BYTEAOID};
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt files", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	TupleDesc desc = CreateTemplateTupleDesc(COLUMNS);
	Pile *pile = palloc0(sizeof(Pile));

	for (int i = 0; i < COLUMNS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL, types[i], -1, 0);
	TupleDescInitEntryCollation(desc, COL_NAME + 1, C_COLLATION_OID);
	pile->context = context;
	pile->row_context = AllocSetContextCreate(context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	pile->sort = sorter_begin(desc, columns);
	pile->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	pile->output = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	MemoryContextSwitchTo(previous);
	return pile;
}

Pile *
pile_create(void)
{
	return create_sorted(list_make3_int(COL_KEY, COL_NAME, COL_AGE));
}

/* This one pays no heed to keys. */
Pile *
pile_create_by_name(void)
{
	return create_sorted(list_make1_int(COL_NAME));
}

static void
set_bytes(TupleTableSlot *row, int column, const void *bytes, size_t size)
{
	row->tts_isnull[column] = false;
	row->tts_values[column] = PointerGetDatum(cstring_to_text_with_len(bytes, (int) size));
}

static void
set_string(TupleTableSlot *row, int column, const char *string)
{
	if (string != NULL)
		set_bytes(row, column, string, strlen(string));
}

static char *
path_in_name(const ListedFile *listed)
{
	return listed->name + strlen(listed->volume->name) + 1;
}

/* The pair is copied. */
void
pile_put(Pile *pile, int64 key, FilePair pair)
{
	MemoryContext previous = MemoryContextSwitchTo(pile->row_context);
	TupleTableSlot *row = ExecClearTuple(pile->input);

	Assert(!pile->is_sorted);
	memset(row->tts_isnull, true, sizeof(bool) * COLUMNS);
	row->tts_isnull[COL_KEY] = false;
	row->tts_values[COL_KEY] = Int64GetDatum(key);
	if (pair.listed != NULL)
	{
		set_string(row, COL_NAME, pair.listed->name);
		set_bytes(row, COL_LISTED, pair.listed, sizeof(ListedFile));
		if (strcmp(pair.listed->path, path_in_name(pair.listed)) != 0)
			set_string(row, COL_LISTED_PATH, pair.listed->path);
	}
	if (pair.loaded != NULL)
	{
		if (pair.listed == NULL)
			set_string(row, COL_NAME, pair.loaded->path);
		row->tts_isnull[COL_AGE] = false;
		row->tts_values[COL_AGE] = Int64GetDatum(-pair.loaded->gone_at);
		set_bytes(row, COL_LOADED, pair.loaded, sizeof(LoadedFile));
		set_string(row, COL_LOADED_PATH, pair.loaded->path);
		set_string(row, COL_LOADED_AS, pair.loaded->loaded_as);
	}
	tuplesort_puttupleslot(pile->sort, ExecStoreVirtualTuple(row));
	pile->count++;
	MemoryContextSwitchTo(previous);
	MemoryContextReset(pile->row_context);
}

/* For a pile whose order does not matter.  Input that is in order already costs no sorting. */
void
pile_append(Pile *pile, FilePair pair)
{
	pile_put(pile, pile->count, pair);
}

bool
pile_is_empty(const Pile *pile)
{
	return pile->count == 0;
}

/* An aligned copy that a zero byte follows, or NULL. */
static void *
get_bytes(const TupleTableSlot *row, int column)
{
	return row->tts_isnull[column] ? NULL : TextDatumGetCString(row->tts_values[column]);
}

static FilePair
take_output(TupleTableSlot *row)
{
	ListedFile *listed;
	LoadedFile *loaded;

	slot_getallattrs(row);
	if ((listed = get_bytes(row, COL_LISTED)) != NULL)
	{
		listed->name = get_bytes(row, COL_NAME);
		if ((listed->path = get_bytes(row, COL_LISTED_PATH)) == NULL)
			listed->path = path_in_name(listed);
	}
	if ((loaded = get_bytes(row, COL_LOADED)) != NULL)
	{
		loaded->path = get_bytes(row, COL_LOADED_PATH);
		loaded->loaded_as = get_bytes(row, COL_LOADED_AS);
	}
	return (FilePair){listed, loaded};
}

/* False at the end.  The pair lasts until the next call.  The key may be NULL. */
bool
pile_next(Pile *pile, FilePair *pair, int64 *key)
{
	MemoryContext previous = MemoryContextSwitchTo(pile->row_context);
	bool found;

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(pile->row_context);
	if (!pile->is_sorted)
		tuplesort_performsort(pile->sort);
	pile->is_sorted = true;
	found = tuplesort_gettupleslot(pile->sort, true, false, pile->output, NULL);
	if (found)
		*pair = take_output(pile->output);
	if (found && key != NULL)
		*key = DatumGetInt64(pile->output->tts_values[COL_KEY]);
	MemoryContextSwitchTo(previous);
	return found;
}

void
pile_free(Pile *pile)
{
	tuplesort_end(pile->sort);
	MemoryContextDelete(pile->context);
}
