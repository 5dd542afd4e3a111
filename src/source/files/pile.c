/*
 * Files, and the catalog's entries for them, sorted within work_mem.
 *
 * A pile is filled and then read once.  The order is by a key of the caller's choice, then by name,
 * and among entries of one name from the newest to the oldest.  Each pair is sorted as a string of
 * bytes that starts with those three.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "source/files/pile.h"
#include "util/compat.h"

struct Pile
{
	MemoryContext context;
	MemoryContext item_context; /* for the pair that was read last */
	Tuplesortstate *sort;
	StringInfoData item;
	int64 count;
	bool is_sorted;
};

Pile *
pile_create(void)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt files", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Pile *pile = palloc0(sizeof(Pile));

	pile->context = context;
	pile->item_context = AllocSetContextCreate(context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	pile->sort =
		tuplesort_begin_datum(BYTEAOID, lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr,
							  InvalidOid, false, work_mem, NULL, TUPLESORT_NONE);
	pq_begintypsend(&pile->item);
	MemoryContextSwitchTo(previous);
	return pile;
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

/* The pair is copied.  Its volume must outlast the pile. */
void
pile_put(Pile *pile, uint64 key, FilePair pair)
{
	StringInfo item = &pile->item;
	const ListedFile *listed = pair.listed;
	const LoadedFile *loaded = pair.loaded;

	Assert(!pile->is_sorted);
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
		send_string(item, strcmp(listed->path, path_in_name(listed)) == 0 ? NULL : listed->path);
	}
	tuplesort_putdatum(pile->sort, PointerGetDatum(pq_endtypsend(item)), false);
	pile->count++;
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
		if ((listed->path = get_string(item)) == NULL)
			listed->path = path_in_name(listed);
	}
	return (FilePair){listed, loaded};
}

/* False at the end.  The pair lasts until the next call. */
bool
pile_next(Pile *pile, FilePair *pair)
{
	MemoryContext previous = MemoryContextSwitchTo(pile->item_context);
	Datum value;
	bool is_null;
	bool found;

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(pile->item_context);
	if (!pile->is_sorted)
		tuplesort_performsort(pile->sort);
	pile->is_sorted = true;
	if ((found = tuplesort_getdatum(pile->sort, true, true, &value, &is_null, NULL)))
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
pile_free(Pile *pile)
{
	tuplesort_end(pile->sort);
	MemoryContextDelete(pile->context);
}
