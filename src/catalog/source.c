/*
 * Sources, which are tables with a change log, and the readers of those logs.
 *
 * Whoever writes a source's row, or adds or removes a reader, has locked out the table's
 * writers.  Whoever moves a reader holds its dataset's lock.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/multirangetypes.h"
#include "utils/rangetypes.h"

#include "catalog/source.h"
#include "catalog/table.h"
#include "util/compat.h"
#include "util/names.h"

/* Each LateColumn is stored as three strings. */
static void
load_late_columns(Datum array, void *member)
{
	List *triples = strings_from_array(array);
	List **columns = member;

	for (int i = 0; i < list_length(triples); i += 3)
	{
		LateColumn *late = palloc(sizeof(LateColumn));

		*late = (LateColumn){list_nth(triples, i), pg_strtoint64(list_nth(triples, i + 1)),
							 list_nth(triples, i + 2)};
		*columns = lappend(*columns, late);
	}
}

static Datum
store_late_columns(const void *member)
{
	List *triples = NIL;

	foreach_ptr(LateColumn, late, *(List *const *) member)
		triples = list_concat(
			triples, list_make3(late->name, psprintf(INT64_FORMAT, late->last_batch), late->value));
	return triples != NIL ? strings_to_array(triples) : (Datum) 0;
}

static void
add_range(List **ranges, int64 first, int64 last)
{
	IdRange *range = palloc(sizeof(IdRange));

	*range = (IdRange){first, last};
	*ranges = lappend(*ranges, range);
}

/* A set of ids is stored as a multirange, whose upper bounds are exclusive. */
static void
load_id_set(Datum multirange, void *member)
{
	TypeCacheEntry *type = lookup_type_cache(INT8RANGEOID, TYPECACHE_RANGE_INFO);
	MultirangeType *set = DatumGetMultirangeTypeP(multirange);

	for (uint32 i = 0; i < set->rangeCount; i++)
	{
		RangeBound lower;
		RangeBound upper;

		multirange_get_bounds(type, set, i, &lower, &upper);
		add_range(member, DatumGetInt64(lower.val), DatumGetInt64(upper.val) - 1);
	}
}

static Datum
store_id_set(const void *member)
{
	TypeCacheEntry *type = lookup_type_cache(INT8RANGEOID, TYPECACHE_RANGE_INFO);
	List *ranges = *(List *const *) member;
	RangeType **parts = palloc(sizeof(RangeType *) * list_length(ranges));

	foreach_ptr(IdRange, range, ranges)
	{
		RangeBound lower = {Int64GetDatum(range->first), false, true, true};
		RangeBound upper = {Int64GetDatum(range->last + 1), false, false, false};

		parts[foreach_current_index(range)] = range_serialize(type, &lower, &upper, false, NULL);
	}
	return PointerGetDatum(make_multirange(INT8MULTIRANGEOID, type, list_length(ranges), parts));
}

/* Ranges that may overlap are stored as pairs in an array. */
static void
load_id_pairs(Datum array, void *member)
{
	int count;
	const int64 *bounds = int64s_from_array(array, &count);

	for (int i = 0; i + 1 < count; i += 2)
		add_range(member, bounds[i], bounds[i + 1]);
}

static Datum
store_id_pairs(const void *member)
{
	List *ranges = *(List *const *) member;
	int64 *bounds = palloc(sizeof(IdRange) * list_length(ranges));
	int count = 0;

	foreach_ptr(IdRange, range, ranges)
	{
		bounds[count++] = range->first;
		bounds[count++] = range->last;
	}
	return int64s_to_array(bounds, count);
}

static const ColumnCodec late_columns = {TEXTARRAYOID, sizeof(List *), load_late_columns,
										 store_late_columns};
static const ColumnCodec id_set = {INT8MULTIRANGEOID, sizeof(List *), load_id_set, store_id_set};
static const ColumnCodec id_pairs = {INT8ARRAYOID, sizeof(List *), load_id_pairs, store_id_pairs};

static const CatalogColumn source_columns[] = {
	{"id", COLUMN_INT32, MEMBER(Source, id)},
	{"relation", COLUMN_NAMED_OID, MEMBER(Source, relid)},
	{"needs", COLUMN_INT32, MEMBER(Source, needs)},
	{"columns", COLUMN_STRINGS, MEMBER(Source, columns), NULLABLE},
	{"late_columns", COLUMN_CUSTOM, MEMBER(Source, late_columns), NULLABLE, .codec = &late_columns},
};

/* The writers of a source read this, and must not have to wait for ALTER EXTENSION. */
static CatalogTable source_table = {"source", "source_pkey", ROWS_OF(Source, source_columns),
									.is_read_by_any_version = true};

static const CatalogColumn reader_columns[] = {
	{"flow_id", COLUMN_INT32, MEMBER(Reader, flow_id)},
	{"source_id", COLUMN_INT32, MEMBER(Reader, source_id)},
	{"dataset_id", COLUMN_INT32, MEMBER(Reader, dataset_id)},
	{"needs", COLUMN_INT32, MEMBER(Reader, needs)},
	{"columns", COLUMN_STRINGS, MEMBER(Reader, columns), NULLABLE},
	{"started", COLUMN_BOOL, MEMBER(Reader, started)},
	{"has_loss", COLUMN_BOOL, MEMBER(Reader, has_loss)},
	{"next_change_id", COLUMN_INT64, MEMBER(Reader, next_change_id)},
	{"last_changed_at", COLUMN_TIME, MEMBER(Reader, last_changed_at), NULLABLE},
	{"consumed", COLUMN_CUSTOM, MEMBER(Reader, consumed), .codec = &id_set},
	{"cleaned", COLUMN_CUSTOM, MEMBER(Reader, cleaned), .codec = &id_set},
	{"uncommitted", COLUMN_CUSTOM, MEMBER(Reader, uncommitted), NULLABLE, .codec = &id_pairs},
};

static CatalogTable reader_table = {"reader", "reader_pkey", ROWS_OF(Reader, reader_columns)};

List *
source_all(void)
{
	CatalogScan scan;

	catalog_open(&scan, &source_table, NULL);
	return catalog_fetch_all(&scan);
}

/* source_by_id() and source_by_relid() return NULL if there is no such source. */
Source *
source_by_id(int32 id)
{
	return catalog_find(&source_table, id, NULL);
}

Source *
source_by_relid(Oid relid)
{
	CatalogScan scan;
	List *sources;

	/* A restore may leave several sources with InvalidOid. */
	catalog_open(&scan, &source_table, "source_relation_idx");
	catalog_where(&scan, ObjectIdGetDatum(relid));
	sources = catalog_fetch_all(&scan);
	return sources == NIL ? NULL : linitial(sources);
}

void
source_save(const Source *source)
{
	catalog_save(&source_table, source);
}

void
source_delete(int32 id)
{
	(void) catalog_forget(&source_table, id, NULL);
}

/* Return the rows of a backward scan in ascending order, and close it. */
static List *
fetch_readers(CatalogScan *scan)
{
	List *readers = NIL;

	while (catalog_next(scan, NULL))
	{
		Reader *reader = catalog_read(scan);

		reader->is_newer_than_snapshot = catalog_row_is_newer_than_snapshot(scan);
		readers = lcons(reader, readers);
	}
	catalog_close(scan);
	return readers;
}

List *
reader_list_of_flow(int32 flow_id)
{
	CatalogScan scan;

	catalog_open_for(&scan, &reader_table, flow_id, NULL);
	catalog_descend(&scan);
	return fetch_readers(&scan);
}

static List *
readers_of_source(int32 source_id, bool only_newest)
{
	CatalogScan scan;

	catalog_open(&scan, &reader_table, "reader_source_idx");
	catalog_where(&scan, Int32GetDatum(source_id));
	catalog_descend(&scan);
	scan.finds_one = only_newest;
	return fetch_readers(&scan);
}

List *
reader_list_of_source(int32 source_id)
{
	return readers_of_source(source_id, false);
}

/* A list of just the reader whose flow was defined last, if the source has any. */
List *
reader_newest_of_source(int32 source_id)
{
	return readers_of_source(source_id, true);
}

/* NULL if the flow does not read that source. */
Reader *
reader_get(int32 flow_id, int32 source_id)
{
	CatalogScan scan;
	List *readers;

	catalog_open_for(&scan, &reader_table, flow_id, NULL);
	catalog_where(&scan, Int32GetDatum(source_id));
	scan.finds_one = true;
	readers = fetch_readers(&scan);
	return readers == NIL ? NULL : linitial(readers);
}

void
reader_save(const Reader *reader)
{
	catalog_save(&reader_table, reader);
}

void
reader_delete(const Reader *reader)
{
	catalog_remove(&reader_table, reader);
}
