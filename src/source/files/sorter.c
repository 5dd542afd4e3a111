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

/* How many files are fetched at once, with the one that is being read. */
#define PREFETCHED_FILES 16

typedef struct ReadPair
{
	MemoryContext context; /* NULL until it is first needed */
	FilePair pair;
} ReadPair;

struct FileSorter
{
	MemoryContext context;
	Tuplesortstate *sort;
	StringInfoData item;
	int64 count;
	bool is_sorted;

	/* A ring of the pair that was returned last, and those that have been read ahead of it. */
	ReadPair ring[PREFETCHED_FILES];
	int64 read_count;
	int64 returned_count;
	bool prefetches;
};

FileSorter *
file_sorter_create(void)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt files", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	FileSorter *sorter = palloc0(sizeof(FileSorter));

	sorter->context = context;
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
		send_string(item, listed->version);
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

bool
file_sorter_has_more(const FileSorter *sorter)
{
	return sorter->returned_count < sorter->count;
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
get_pair(StringInfo item, bool prefetches)
{
	uint64 key = pq_getmsgint64(item);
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
		listed->version = get_string(item);
		listed->prefetched = NULL;
		if (prefetches && listed->volume->store->prefetch != NULL)
			listed->prefetched = listed->volume->store->prefetch(listed);
	}
	return (FilePair){listed, loaded, key};
}

/* Say that the files will be opened as they come, so that their store may fetch some ahead. */
void
file_sorter_prefetch(FileSorter *sorter)
{
	Assert(sorter->read_count == 0);
	sorter->prefetches = true;
}

/* Take the next pair from the sort into the ring. */
static void
read_pair(FileSorter *sorter, ReadPair *read)
{
	MemoryContext previous;
	const bytea *bytes;
	Datum value;
	bool is_null;

	if (read->context == NULL)
		read->context = AllocSetContextCreate(sorter->context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	previous = MemoryContextSwitchTo(read->context);
	if (!sorter->is_sorted)
		tuplesort_performsort(sorter->sort);
	sorter->is_sorted = true;
	if (!tuplesort_getdatum(sorter->sort, true, true, &value, &is_null, NULL))
		elog(ERROR, "a sort has lost a file");
	bytes = DatumGetByteaP(value);
	read->pair = get_pair(&(StringInfoData){VARDATA(bytes), (int) (VARSIZE(bytes) - VARHDRSZ)},
						  sorter->prefetches);
	MemoryContextSwitchTo(previous);
}

/* False at the end.  The pair lasts until the next call. */
bool
file_sorter_next(FileSorter *sorter, FilePair *pair)
{
	int size = sorter->prefetches ? PREFETCHED_FILES : 1;

	CHECK_FOR_INTERRUPTS();
	if (sorter->returned_count > 0)
		MemoryContextReset(sorter->ring[(sorter->returned_count - 1) % size].context);
	while (sorter->read_count < Min(sorter->returned_count + size, sorter->count))
		read_pair(sorter, &sorter->ring[sorter->read_count++ % size]);
	if (sorter->returned_count == sorter->count)
		return false;
	*pair = sorter->ring[sorter->returned_count++ % size].pair;
	return true;
}

void
file_sorter_free(FileSorter *sorter)
{
	tuplesort_end(sorter->sort);
	MemoryContextDelete(sorter->context);
}
