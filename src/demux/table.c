/*
 * The tables that hold entries: a feed, and the outbox of a sink that has keys.
 *
 * There is one entry for each store, record and key that there has ever been, with its latest value
 * and the seq of its last change.  A feed is partitioned by a hash of the store rather than by a
 * list, so that a store opens without DDL, and a refresh or a dump takes few locks.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "demux/table.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/role.h"
#include "write/finder.h"
#include "write/writer.h"

#define FEED_PARTITIONS 16

/* Below any seq that is ever read. */
#define RETIRED_SEQ 0

/* The member of a key that makes its delete a reset. */
#define RESET_MEMBER "*"

#define COLUMNS "store, record, key, value, seq"

/* The partitions of a feed, or an outbox itself. */
List *
feed_table_leaves(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ?
			   find_inheritance_children(relid, AccessShareLock) :
			   list_make1_oid(relid);
}

/* Finish a table that has been created as FEED_TABLE. */
void
feed_table_prepare(const Dataset *dataset)
{
	Oid schema = get_rel_namespace(dataset->relid);

	if (dataset->kind == DATASET_FEED)
	{
		for (int i = 0; i < FEED_PARTITIONS; i++)
			ddl_run_sql(
				"CREATE TABLE %s PARTITION OF %s FOR VALUES WITH (MODULUS %d, REMAINDER %d)",
				quote_qualified_identifier(get_namespace_name(schema),
										   ChooseRelationName(get_rel_name(dataset->relid), NULL,
															  psprintf("part%d", i), schema,
															  false)),
				dataset->name, FEED_PARTITIONS, i);
		ddl_run_sql("CREATE INDEX ON %s (store, seq)", dataset->name);
	}
	ddl_run_sql("CREATE INDEX ON %s (seq)", dataset->name);
	ddl_run_sql("CREATE INDEX ON %s (" INTERNAL_SCHEMA ".image_hash(store, record, key))",
				dataset->name);
	foreach_oid(relid, list_append_unique_oid(feed_table_leaves(dataset->relid), dataset->relid))
		ddl_run_sql("ALTER TABLE %s REPLICA IDENTITY FULL", relation_name(relid));
}

Target *
feed_table_target(Oid relid)
{
	return target_create(relid, list_make5("store", "record", "key", "value", "seq"),
						 row_first_columns(ENTRY_VALUE), MATCH_IMAGE);
}

/*
 * The SQL for a range of entries under a condition on the store, which may be NULL.  The index
 * gives the order only if that starts with the store, even where it is null.
 */
static char *
select_where(Oid relid, const char *condition, EntryRange range)
{
	return psprintf("(SELECT " COLUMNS
					" FROM %s WHERE %s AND seq OPERATOR(pg_catalog.>) " INT64_FORMAT
					"%s ORDER BY %sseq LIMIT " INT64_FORMAT ")",
					relation_name(relid), condition ? condition : "true", Max(range.after, 0),
					range.up_to == PG_INT64_MAX ?
						"" :
						psprintf(" AND seq OPERATOR(pg_catalog.<=) " INT64_FORMAT, range.up_to),
					condition ? "store, " : "", range.most);
}

/* Read entries as the current role, so that row security applies.  Returns how many there were. */
int64
feed_table_read(Oid relid, EntryRange range, Snapshot snapshot, RowSink sink)
{
	const char *shared = range.with_shared ? "store IS NULL" : NULL;
	const char *own = NULL;
	const char *sql;

	if (range.store != NULL)
		own = psprintf("store OPERATOR(pg_catalog.=) %s", quote_literal_cstr(range.store));
	if (own != NULL && shared != NULL)
		sql = psprintf("%s UNION ALL %s ORDER BY seq LIMIT " INT64_FORMAT,
					   select_where(relid, own, range), select_where(relid, shared, range),
					   range.most);
	else
		sql = select_where(relid, own ? own : shared, range);
	return (int64) query_run_as_of(sql, snapshot, sink);
}

static void
take_seq(TupleTableSlot *row, void *seq)
{
	bool is_null;

	*(int64 *) seq = DatumGetInt64(slot_getattr(row, 1, &is_null));
}

/* The highest seq that the snapshot sees, or 0 if there is no entry. */
int64
feed_table_last_seq(Oid relid, Snapshot snapshot)
{
	int64 seq = 0;

	(void) query_run_as_of(
		psprintf("SELECT seq FROM %s ORDER BY seq DESC LIMIT 1", relation_name(relid)), snapshot,
		(RowSink){take_seq, &seq});
	return seq;
}

/* Like feed_table_read(), but for the entries that have these seqs. */
void
feed_table_read_some(Oid relid, const int64 *seqs, int count, Snapshot snapshot, RowSink sink)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < count; i++)
		appendStringInfo(&list, "%s" INT64_FORMAT, i > 0 ? "," : "", seqs[i]);
	(void) query_run_as_of(psprintf("SELECT " COLUMNS " FROM %s WHERE seq OPERATOR(pg_catalog.=)"
									" ANY ('{%s}'::pg_catalog.int8[]) ORDER BY seq",
									relation_name(relid), list.data),
						   snapshot, sink);
}

/*
 * Count the entries after a seq.  A sink that has a callback gets the seq and the store of each.
 * This checks no rights, and runs nothing of any user's.
 */
int64
feed_table_count_after(Oid relid, int64 seq, RowSink sink)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	int64 count = 0;

	foreach_oid(leaf, feed_table_leaves(relid))
	{
		Target *target = target_create(leaf, list_make2("seq", "store"), NIL, MATCH_VALUE);
		Datum bound = Int64GetDatum(seq);
		Finder *finder;

		target->order = list_make1_int(0);
		finder = finder_open(target, false);
		finder_seek_range(finder, NULL, BTGreaterStrategyNumber, &bound);
		for (; finder_next(finder); count++)
		{
			if (sink.put != NULL)
				sink_put(sink, row_context, finder->row);
		}
		finder_close(finder);
	}
	MemoryContextDelete(row_context);
	return count;
}

static void
push_member(JsonbParseState **state, char *name, JsonbValue value)
{
	JsonbValue key = {.type = jbvString, .val.string = {.len = (int) strlen(name), .val = name}};

	(void) pushJsonbValue(state, WJB_KEY, &key);
	(void) pushJsonbValue(state, WJB_VALUE, &value);
}

/*
 * Store the delete of all of a route's rows, with no seq yet.  Its key also has the route's
 * columns, as every other key of the record does.
 */
void
feed_entry_make_reset(TupleTableSlot *entry, const Flow *route)
{
	JsonbParseState *state = NULL;

	(void) pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	foreach_ptr(char, name, route->keys)
		push_member(&state, name, (JsonbValue){.type = jbvNull});
	push_member(&state, RESET_MEMBER, (JsonbValue){.type = jbvBool, .val.boolean = true});

	ExecStoreAllNullTuple(entry);
	entry->tts_values[ENTRY_RECORD] = CStringGetTextDatum(route->name);
	entry->tts_values[ENTRY_KEY] =
		JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
	entry->tts_isnull[ENTRY_RECORD] = entry->tts_isnull[ENTRY_KEY] = false;
}

bool
feed_entry_is_retired(const TupleTableSlot *entry)
{
	return DatumGetInt64(entry->tts_values[ENTRY_SEQ]) == RETIRED_SEQ;
}

static bool
find_next_of_record(Finder *finder, const char *record, bool with_deletes)
{
	bool is_found = false;

	while (!is_found && finder_next(finder))
	{
		char *name = TextDatumGetCString(finder->row->tts_values[ENTRY_RECORD]);

		is_found = strcmp(name, record) == 0 && !feed_entry_is_retired(finder->row) &&
				   (with_deletes || !finder->row->tts_isnull[ENTRY_VALUE]);
		pfree(name);
	}
	return is_found;
}

bool
feed_table_has(Oid relid, const char *record)
{
	bool is_found = false;

	foreach_oid(leaf, feed_table_leaves(relid))
	{
		Finder *finder = finder_open(feed_table_target(leaf), true);

		is_found = is_found || find_next_of_record(finder, record, true);
		finder_close(finder);
	}
	return is_found;
}

/*
 * Take a record's entries out of sight, and forget their values.  Their keys stay, since stores
 * hold those rows: should the record be routed again, they must hear of the ones that are gone.
 */
void
feed_table_retire(Oid relid, const char *record, bool with_deletes)
{
	foreach_oid(leaf, feed_table_leaves(relid))
	{
		Target *target = feed_table_target(leaf);
		Finder *finder = finder_open(target, true);
		Writer *writer = writer_open(leaf, target->columns, NULL);
		TupleTableSlot *entry = MakeSingleTupleTableSlot(target->desc, &TTSOpsVirtual);

		while (find_next_of_record(finder, record, with_deletes))
		{
			row_store(entry, finder->row, ENTRY_COLUMNS);
			entry->tts_isnull[ENTRY_VALUE] = true;
			entry->tts_values[ENTRY_SEQ] = Int64GetDatum(RETIRED_SEQ);
			writer_update(writer, &finder->stored->tts_tid, entry);
		}
		ExecDropSingleTupleTableSlot(entry);
		writer_close(writer);
		finder_close(finder);
	}
}
