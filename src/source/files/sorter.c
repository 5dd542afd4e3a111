/*
 * Files, and the catalog's entries for them, sorted within work_mem.
 *
 * A sorter is filled and then read once.  The order is by a key of the caller's choice, then by
 * name, and among entries of one name from the newest to the oldest.  Each pair is sorted as a
 * string of bytes that starts with those three.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "source/files/sorter.h"
#include "util/compat.h"

struct FileSorter
{
	MemoryContext context;
	MemoryContext item_context; /* for the pair that was read last */
	Tuplesortstate *sort;
	StringInfoData item;
	int64 count;
	bool is_sorted;
};

FileSorter *
file_sorter_create(void)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt files", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	FileSorter *sorter = palloc0(sizeof(FileSorter));

	sorter->context = context;
	sorter->item_context = AllocSetContextCreate(context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	sorter->sort =
		tuplesort_begin_datum(BYTEAOID, lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr,
							  InvalidOid, false, work_mem, NULL, TUPLESORT_NONE);
	pq_begintypsend(&sorter->item);
	MemoryContextSwitchTo(previous);
	return sorter;
}

/* NULL is sent as an empty string. */
static void
send_string(StringInfo item, const char *string)
{
	pq_sendbytes(item, string ? string : "", string ? (int) strlen(string) + 1 : 1);
}

static char *
path_in_name(const ListedFile *listed)
{
	return listed->name + strlen(listed->volume->name) + 1;
}

/* The pair is copied.  Its volume must outlast the sorter. */
void
file_sorter_put(FileSorter *sorter, uint64 key, FilePair pair)
{
	StringInfo item = &sorter->item;
	const ListedFile *listed = pair.listed;
	const LoadedFile *loaded = pair.loaded;

	Assert(!sorter->is_sorted);
	item->len = VARHDRSZ;
	pq_sendint64(item, key);
	send_string(item, listed ? listed->name : loaded->path);
	pq_sendbyte(item, loaded != NULL);
	if (loaded != NULL)
	{
		pq_sendint64(item, DT_NOEND - loaded->gone_at);
		pq_sendbytes(item, (const char *) loaded, sizeof(LoadedFile));
		send_string(item, loaded->path);
		send_string(item, loaded->loaded_as);
	}
	if (listed != NULL)
	{
		pq_sendbytes(item, (const char *) listed, sizeof(ListedFile));

		/* The path is usually the end of the name, and is then left out. */
		send_string(item, strcmp(listed->path, path_in_name(listed)) == 0 ? NULL : listed->path);
	}
	tuplesort_putdatum(sorter->sort, PointerGetDatum(pq_endtypsend(item)), false);
	sorter->count++;
}

/* Add a pair that is to come out in the order in which it went in, which costs no sorting. */
void
file_sorter_append(FileSorter *sorter, FilePair pair)
{
	file_sorter_put(sorter, sorter->count, pair);
}

bool
file_sorter_is_empty(const FileSorter *sorter)
{
	return sorter->count == 0;
}

static char *
get_string(StringInfo item)
{
	const char *string = pq_getmsgrawstring(item);

	return *string == '\0' ? NULL : unconstify(char *, string);
}

static void *
get_struct(StringInfo item, int size)
{
	return memcpy(palloc(size), pq_getmsgbytes(item, size), size);
}

static FilePair
get_pair(StringInfo item)
{
	char *name = get_string(item);
	ListedFile *listed = NULL;
	LoadedFile *loaded = NULL;

	if (pq_getmsgbyte(item))
	{
		(void) pq_getmsgint64(item);
		loaded = get_struct(item, sizeof(LoadedFile));
		loaded->path = get_string(item);
		loaded->loaded_as = get_string(item);
	}
	if (item->cursor < item->len)
	{
		listed = get_struct(item, sizeof(ListedFile));
		listed->name = name;
		listed->path = get_string(item);
		if (listed->path == NULL)
			listed->path = path_in_name(listed);
	}
	return (FilePair){listed, loaded};
}

/* False at the end.  The pair lasts until the next call. */
bool
file_sorter_next(FileSorter *sorter, FilePair *pair)
{
	MemoryContext previous = MemoryContextSwitchTo(sorter->item_context);
	Datum value;
	bool is_null;
	bool found;

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(sorter->item_context);
	if (!sorter->is_sorted)
		tuplesort_performsort(sorter->sort);
	sorter->is_sorted = true;
	found = tuplesort_getdatum(sorter->sort, true, true, &value, &is_null, NULL);
	if (found)
	{
		const bytea *bytes = DatumGetByteaP(value);
		StringInfoData item = {VARDATA(bytes), (int) (VARSIZE(bytes) - VARHDRSZ)};
		uint64 key = pq_getmsgint64(&item);

		*pair = get_pair(&item);
		pair->key = key;
	}
	MemoryContextSwitchTo(previous);
	return found;
}

void
file_sorter_free(FileSorter *sorter)
{
	tuplesort_end(sorter->sort);
	MemoryContextDelete(sorter->context);
}
