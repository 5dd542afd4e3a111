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

enum
{
	SOURCE_ID,
	SOURCE_RELATION,
	SOURCE_NEEDS,
	SOURCE_COLUMNS,
	SOURCE_LATE_COLUMNS
};

enum
{
	READER_FLOW_ID,
	READER_SOURCE_ID,
	READER_DATASET_ID,
	READER_NEEDS,
	READER_COLUMNS,
	READER_STARTED,
	READER_HAS_LOSS,
	READER_NEXT_CHANGE_ID,
	READER_LAST_CHANGED_AT,
	READER_CONSUMED,
	READER_CLEANED,
	READER_UNCOMMITTED
};

static void
open_source(CatalogScan *scan, int32 id)
{
	catalog_open(scan, "source", "source_pkey");
	catalog_where(scan, SOURCE_ID, Int32GetDatum(id));
}

static List *
late_columns_from(List *triples)
{
	List *columns = NIL;

	for (int i = 0; i < list_length(triples); i += 3)
	{
		LateColumn *late = palloc(sizeof(LateColumn));

		*late = (LateColumn){list_nth(triples, i), pg_strtoint64(list_nth(triples, i + 1)),
							 list_nth(triples, i + 2)};
		columns = lappend(columns, late);
	}
	return columns;
}

static List *
fetch_sources(CatalogScan *scan)
{
	const CatalogRow *row = &scan->row;
	List *sources = NIL;

	/* Writers of a source come here, and must not have to wait for ALTER EXTENSION. */
	scan->reads_any_version = true;
	while (catalog_next(scan))
	{
		Source *source = palloc(sizeof(Source));

		source->id = DatumGetInt32(row->values[SOURCE_ID]);
		source->relid = DatumGetObjectId(row->values[SOURCE_RELATION]);
		source->needs = DatumGetInt32(row->values[SOURCE_NEEDS]);
		source->columns = catalog_get_strings(row, SOURCE_COLUMNS);
		source->late_columns = late_columns_from(catalog_get_strings(row, SOURCE_LATE_COLUMNS));
		sources = lappend(sources, source);
	}
	catalog_close(scan);
	return sources;
}

static Source *
fetch_source(CatalogScan *scan)
{
	List *sources = fetch_sources(scan);

	return sources == NIL ? NULL : linitial(sources);
}

List *
source_all(void)
{
	CatalogScan scan;

	catalog_open(&scan, "source", "source_pkey");
	return fetch_sources(&scan);
}

/* These two return NULL if there is no such source. */
Source *
source_by_id(int32 id)
{
	CatalogScan scan;

	open_source(&scan, id);
	return fetch_source(&scan);
}

Source *
source_by_relid(Oid relid)
{
	CatalogScan scan;

	catalog_open(&scan, "source", "source_relation_idx");
	catalog_where(&scan, SOURCE_RELATION, ObjectIdGetDatum(relid));
	return fetch_source(&scan);
}

void
source_save(const Source *source)
{
	List *triples = NIL;
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[SOURCE_ID] = Int32GetDatum(source->id);
	row.values[SOURCE_RELATION] = ObjectIdGetDatum(source->relid);
	row.values[SOURCE_NEEDS] = Int32GetDatum(source->needs);
	catalog_set_strings(&row, SOURCE_COLUMNS, source->columns);
	foreach_ptr(LateColumn, late, source->late_columns)
		triples = list_concat(
			triples, list_make3(late->name, psprintf(INT64_FORMAT, late->last_batch), late->value));
	catalog_set_strings(&row, SOURCE_LATE_COLUMNS, triples);

	open_source(&scan, source->id);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

void
source_delete(int32 id)
{
	CatalogScan scan;

	open_source(&scan, id);
	(void) catalog_delete_all(&scan);
}

static List *
ranges_from_datum(Datum datum)
{
	TypeCacheEntry *type = lookup_type_cache(INT8RANGEOID, TYPECACHE_RANGE_INFO);
	MultirangeType *set = DatumGetMultirangeTypeP(datum);
	List *ranges = NIL;

	for (uint32 i = 0; i < set->rangeCount; i++)
	{
		IdRange *range = palloc(sizeof(IdRange));
		RangeBound lower;
		RangeBound upper;

		multirange_get_bounds(type, set, i, &lower, &upper);
		range->first = DatumGetInt64(lower.val);
		range->last = DatumGetInt64(upper.val) - 1;
		ranges = lappend(ranges, range);
	}
	return ranges;
}

static Datum
ranges_to_datum(List *ranges)
{
	TypeCacheEntry *type = lookup_type_cache(INT8RANGEOID, TYPECACHE_RANGE_INFO);
	RangeType **members = palloc(sizeof(RangeType *) * list_length(ranges));

	foreach_ptr(IdRange, range, ranges)
	{
		RangeBound lower = {Int64GetDatum(range->first), false, true, true};
		RangeBound upper = {Int64GetDatum(range->last + 1), false, false, false};

		members[foreach_current_index(range)] = range_serialize(type, &lower, &upper, false, NULL);
	}
	return PointerGetDatum(make_multirange(INT8MULTIRANGEOID, type, list_length(ranges), members));
}

/* Ranges that may overlap are stored as pairs in an array. */
static List *
get_spans(const CatalogRow *row, int column)
{
	int count;
	const int64 *bounds = catalog_get_counts(row, column, &count);
	List *spans = NIL;

	for (int i = 0; i < count; i += 2)
	{
		IdRange *span = palloc(sizeof(IdRange));

		*span = (IdRange){bounds[i], bounds[i + 1]};
		spans = lappend(spans, span);
	}
	return spans;
}

static void
set_spans(CatalogRow *row, int column, List *spans)
{
	int64 *bounds = palloc(sizeof(IdRange) * list_length(spans));
	int count = 0;

	foreach_ptr(IdRange, span, spans)
	{
		bounds[count++] = span->first;
		bounds[count++] = span->last;
	}
	catalog_set_counts(row, column, bounds, count);
}

static List *
fetch_readers(CatalogScan *scan)
{
	const CatalogRow *row = &scan->row;
	List *readers = NIL;

	while (catalog_next(scan))
	{
		Reader *reader = palloc(sizeof(Reader));

		reader->flow_id = DatumGetInt32(row->values[READER_FLOW_ID]);
		reader->source_id = DatumGetInt32(row->values[READER_SOURCE_ID]);
		reader->dataset_id = DatumGetInt32(row->values[READER_DATASET_ID]);
		reader->needs = DatumGetInt32(row->values[READER_NEEDS]);
		reader->columns = catalog_get_strings(row, READER_COLUMNS);
		reader->started = DatumGetBool(row->values[READER_STARTED]);
		reader->has_loss = DatumGetBool(row->values[READER_HAS_LOSS]);
		reader->next_change_id = DatumGetInt64(row->values[READER_NEXT_CHANGE_ID]);
		reader->last_changed_at = DatumGetInt64(row->values[READER_LAST_CHANGED_AT]);
		reader->consumed = ranges_from_datum(row->values[READER_CONSUMED]);
		reader->cleaned = ranges_from_datum(row->values[READER_CLEANED]);
		reader->uncommitted = get_spans(row, READER_UNCOMMITTED);
		reader->is_newer_than_snapshot = catalog_row_is_newer_than_snapshot(scan);
		readers = lcons(reader, readers);
	}
	catalog_close(scan);
	return readers;
}

static void
open_reader(CatalogScan *scan, int32 flow_id, int32 source_id)
{
	catalog_open(scan, "reader", "reader_pkey");
	catalog_where(scan, READER_FLOW_ID, Int32GetDatum(flow_id));
	catalog_where(scan, READER_SOURCE_ID, Int32GetDatum(source_id));
	scan->finds_one = true;
}

List *
reader_list_of_flow(int32 flow_id)
{
	CatalogScan scan;

	catalog_open(&scan, "reader", "reader_pkey");
	catalog_where(&scan, READER_FLOW_ID, Int32GetDatum(flow_id));
	catalog_descend(&scan, READER_SOURCE_ID);
	return fetch_readers(&scan);
}

static List *
readers_of_source(int32 source_id, bool only_newest)
{
	CatalogScan scan;

	catalog_open(&scan, "reader", "reader_source_idx");
	catalog_where(&scan, READER_SOURCE_ID, Int32GetDatum(source_id));
	catalog_descend(&scan, READER_FLOW_ID);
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

	open_reader(&scan, flow_id, source_id);
	readers = fetch_readers(&scan);
	return readers == NIL ? NULL : linitial(readers);
}

void
reader_save(const Reader *reader)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[READER_FLOW_ID] = Int32GetDatum(reader->flow_id);
	row.values[READER_SOURCE_ID] = Int32GetDatum(reader->source_id);
	row.values[READER_DATASET_ID] = Int32GetDatum(reader->dataset_id);
	row.values[READER_NEEDS] = Int32GetDatum(reader->needs);
	catalog_set_strings(&row, READER_COLUMNS, reader->columns);
	row.values[READER_STARTED] = BoolGetDatum(reader->started);
	row.values[READER_HAS_LOSS] = BoolGetDatum(reader->has_loss);
	row.values[READER_NEXT_CHANGE_ID] = Int64GetDatum(reader->next_change_id);
	catalog_set_nonzero(&row, READER_LAST_CHANGED_AT, reader->last_changed_at);
	row.values[READER_CONSUMED] = ranges_to_datum(reader->consumed);
	row.values[READER_CLEANED] = ranges_to_datum(reader->cleaned);
	set_spans(&row, READER_UNCOMMITTED, reader->uncommitted);

	open_reader(&scan, reader->flow_id, reader->source_id);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

void
reader_delete(const Reader *reader)
{
	CatalogScan scan;

	open_reader(&scan, reader->flow_id, reader->source_id);
	(void) catalog_delete_all(&scan);
}
