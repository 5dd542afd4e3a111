/*
 * Adding and removing readers, and keeping a log fit for them.
 *
 * Each change here first flushes, then locks out the table's writers until commit, and only then
 * touches the log; a writer takes its locks in that same order.  So a row is either committed
 * before a reader exists, or captured in the form that the reader needs.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "capture/buffer.h"
#include "capture/member.h"
#include "capture/readers.h"
#include "capture/trigger.h"
#include "catalog/dataset.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"

/* A virtual generated column is not logged, but the columns it is computed from are. */
static List *
add_stored_columns(List *names, Relation table, AttrNumber number)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), number - 1);
	Bitmapset *inputs = NULL;
	int member = -1;

	if (column->attisdropped)
		return names;
	if (column->attgenerated != ATTRIBUTE_GENERATED_VIRTUAL)
		return strings_add(names, NameStr(column->attname));
	pull_varattnos(build_generation_expression(table, number), 1, &inputs);
	while ((member = bms_next_member(inputs, member)) >= 0)
	{
		if (member + FirstLowInvalidHeapAttributeNumber > 0)
			names = add_stored_columns(names, table, member + FirstLowInvalidHeapAttributeNumber);
	}
	return names;
}

/* Column number 0 stands for all of them. */
static List *
add_columns(List *names, Oid relid, const Bitmapset *columns)
{
	Relation table = table_open(relid, AccessShareLock);

	for (int number = 1; number <= RelationGetNumberOfAttributes(table); number++)
	{
		if (bms_is_member(0, columns) || bms_is_member(number, columns))
			names = add_stored_columns(names, table, number);
	}
	table_close(table, NoLock);
	return names;
}

static int
compare_demands(const ListCell *a, const ListCell *b)
{
	Oid a_relid = ((Demand *) lfirst(a))->relid;
	Oid b_relid = ((Demand *) lfirst(b))->relid;

	return (a_relid > b_relid) - (a_relid < b_relid);
}

/* A flow has one demand per table.  They are kept in one order, which is that of locking. */
List *
demand_merge(List *demands, const Demand *addition)
{
	Demand *found = NULL;

	foreach_ptr(Demand, demand, demands)
	{
		if (demand->relid == addition->relid)
			found = demand;
	}
	if (found == NULL)
	{
		found = palloc0(sizeof(Demand));
		found->relid = addition->relid;
		demands = lappend(demands, found);
		list_sort(demands, compare_demands);
	}
	found->needs |= addition->needs;
	foreach_ptr(char, name, addition->columns)
		found->columns = strings_add(found->columns, name);
	return demands;
}

List *
demand_add(List *demands, Oid relid, int needs, const Bitmapset *columns)
{
	return demand_merge(demands, &(Demand){relid, needs, add_columns(NIL, relid, columns)});
}

static void
lock_out_writers(Oid relid)
{
	buffer_flush_all();
	if (get_rel_relkind(relid) == '\0')
		return;
	LockRelationOid(relid, ShareRowExclusiveLock);
	(void) find_all_inheritors(relid, ShareRowExclusiveLock, NULL);
}

/*
 * Give the log's row type an attribute for each column to be logged.  One that is no longer
 * wanted stays, and is left null, because a type can only ever have had 1600.
 *
 * Attributes have base types: a domain's later constraints must not stop old batches loading.
 */
static void
sync_row_type(Source *source, const Log *log, TupleDesc table_desc)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(log->row_type, -1);
	List *logged = column_names(desc);
	List *changes = NIL;
	SavedRole saved;

	foreach_ptr(char, name, column_names(desc))
	{
		int column = column_index(table_desc, name);

		if (column >= 0 && getBaseType(TupleDescAttr(table_desc, column)->atttypid) ==
							   TupleDescAttr(desc, column_index(desc, name))->atttypid)
			continue;
		changes = lappend(changes, psprintf("DROP ATTRIBUTE %s", quote_identifier(name)));
		logged = strings_remove(logged, name);
		if (column >= 0)
		{
			source->retyped_columns = strings_add(source->retyped_columns, name);
			source->retyped_at = log_last_id(log);
		}
	}
	foreach_ptr(char, name, source->columns)
	{
		Oid type = getBaseType(TupleDescAttr(table_desc, column_index(table_desc, name))->atttypid);

		if (!strings_contain(logged, name))
			changes = lappend(changes, psprintf("ADD ATTRIBUTE %s %s", quote_identifier(name),
												column_type_sql(type, -1, InvalidOid)));
	}
	if (changes == NIL)
		return;
	role_enter_internal(&saved);
	ddl_run_sql("ALTER TYPE %s %s", format_type_be_qualified(log->row_type),
				strings_join(changes, ", "));
	role_leave(&saved);
}

/*
 * Log what the readers need of the table as it now is.  The caller has locked writers out.
 *
 * For a stream that is every column, since its query may change while rows are waiting.
 */
void
source_sync_columns(Source *source)
{
	Relation table;
	Log log;

	if (!log_find(source->id, &log))
		return;
	buffer_flush_all();
	table = table_open(source->relid, AccessShareLock);
	source->needs = 0;
	source->columns = NIL;
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		source->needs |= reader->needs;
		foreach_ptr(char, name, reader->columns)
		{
			if (column_index(RelationGetDescr(table), name) >= 0)
				source->columns = strings_add(source->columns, name);
		}
	}
	if (source->needs & NEED_WHOLE_ROWS)
		source->columns = add_columns(NIL, source->relid, bms_make_singleton(0));
	sync_row_type(source, &log, RelationGetDescr(table));
	table_close(table, NoLock);

	CacheInvalidateRelcacheByRelid(log.table);
	source_save(source);
}

/*
 * The table's column has just been dropped.  The same command may have added another of that name,
 * which must not get the old one's values.
 */
void
source_drop_column(Source *source, const char *name)
{
	SavedRole saved;
	Log log;

	if (!log_find(source->id, &log))
		return;

	/* A view can only have read it as part of a whole row. */
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		if (reader->needs == NEED_DELTAS && strings_contain(reader->columns, name))
			capture_mark(source->id, MARK_REWRITTEN);
	}
	buffer_flush_all();
	if (column_index(lookup_rowtype_tupdesc_copy(log.row_type, -1), name) >= 0)
	{
		role_enter_internal(&saved);
		ddl_run_sql("ALTER TYPE %s DROP ATTRIBUTE %s", format_type_be_qualified(log.row_type),
					quote_identifier(name));
		role_leave(&saved);
	}
	source_sync_columns(source);
}

static List *
rename_in(List *names, const char *from, const char *to)
{
	return strings_contain(names, from) ? strings_add(strings_remove(names, from), to) : names;
}

/* The table's column has just been renamed, under a lock that excludes everyone. */
void
source_rename_column(Source *source, const char *from, const char *to)
{
	SavedRole saved;
	Log log;

	if (!log_find(source->id, &log) ||
		column_index(lookup_rowtype_tupdesc_copy(log.row_type, -1), from) < 0)
		return;
	role_enter_internal(&saved);
	ddl_run_sql("ALTER TYPE %s RENAME ATTRIBUTE %s TO %s", format_type_be_qualified(log.row_type),
				quote_identifier(from), quote_identifier(to));
	role_leave(&saved);

	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		reader->columns = rename_in(reader->columns, from, to);
		reader_save(reader);
	}
	source->retyped_columns = rename_in(source->retyped_columns, from, to);
	source_sync_columns(source);
}

/* Remove a source with its readers, triggers and log.  Its table may be gone. */
void
source_forget(const Source *source)
{
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
		reader_delete(reader);
	foreach_oid(member, member_list(source->relid))
		member_drop_triggers(source->id, member);
	log_drop(source->id);
	source_delete(source->id);
}

/* The caller has locked writers out. */
static Source *
source_ensure(Oid relid, Log *log)
{
	Source *source = source_by_relid(relid);

	if (source != NULL && log_find(source->id, log))
		return source;
	if (source != NULL)
		source_forget(source);

	/* A schema-only copy of a database has logs that its sequence knows nothing of. */
	source = palloc0(sizeof(Source));
	source->relid = relid;
	do
		source->id = object_next_id();
	while (log_find(source->id, log));
	log_create(source->id);
	(void) log_find(source->id, log);
	return source;
}

static bool
triggers_are_in_place(const Source *source)
{
	foreach_oid(member, member_list(source->relid))
	{
		if (!member_has_triggers(source->id, source->relid, member))
			return false;
	}
	return true;
}

static bool
has_all_columns(const Reader *reader, const Demand *demand)
{
	foreach_ptr(char, name, demand->columns)
	{
		if (!strings_contain(reader->columns, name))
			return false;
	}
	return true;
}

static bool
is_served(int32 flow_id, const Demand *demand)
{
	Source *source = source_by_relid(demand->relid);
	Reader *reader = source ? reader_get(flow_id, source->id) : NULL;
	Log log;

	return reader != NULL && reader->needs == demand->needs && has_all_columns(reader, demand) &&
		   log_find(source->id, &log) && triggers_are_in_place(source);
}

/* A stream that starts to read a column needs it in the rows that are waiting. */
static void
refuse_retyped_columns(const Source *source, const Log *log, const Reader *reader,
					   const Demand *demand)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	Backlog backlog;

	backlog_read(log, reader, latest, &backlog);
	UnregisterSnapshot(latest);
	if (backlog.ids == NIL || ((IdRange *) linitial(backlog.ids))->first > source->retyped_at)
		return;
	foreach_ptr(char, name, demand->columns)
	{
		if (strings_contain(source->retyped_columns, name) &&
			!strings_contain(reader->columns, name))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot start to read column \"%s\" of %s", name,
						   relation_name(source->relid)),
					errdetail("Rows that were captured before its type changed are waiting."),
					errhint("Refresh the dataset, and then change its definition."));
	}
}

static void
serve(int32 dataset_id, int32 flow_id, Oid owner, const Demand *demand)
{
	Source *source;
	Reader *reader;
	Log log;

	relation_require_rights(demand->relid, owner, ACL_SELECT | ACL_TRIGGER);
	lock_out_writers(demand->relid);
	source = source_ensure(demand->relid, &log);

	/* Triggers can only have gone while our event triggers were off. */
	if (source->needs != 0 && !triggers_are_in_place(source))
		capture_mark(source->id, MARK_LOST);
	foreach_oid(member, member_list(source->relid))
	{
		relation_refuse_if_being_written(member);
		member_add_triggers(source->id, source->relid, member);
	}

	reader = reader_get(flow_id, source->id);
	if (reader == NULL)
	{
		reader = palloc0(sizeof(Reader));
		reader->flow_id = flow_id;
		reader->source_id = source->id;
		reader->dataset_id = dataset_id;
		position_skip_to_end(&log, reader);
	}
	else if (demand->needs == NEED_DELTAS)
		reader->started &= has_all_columns(reader, demand);
	else if (reader->started)
		refuse_retyped_columns(source, &log, reader, demand);
	reader->needs = demand->needs;
	reader->columns = demand->columns;
	reader_save(reader);
	source_sync_columns(source);
}

static void
dismiss(const Reader *reader)
{
	Source *source = source_by_id(reader->source_id);
	Log log;

	if (source != NULL)
		lock_out_writers(source->relid);
	reader_delete(reader);
	if ((source = source_by_id(reader->source_id)) == NULL)
		return;
	if (reader_list_of_source(source->id) == NIL || get_rel_relkind(source->relid) == '\0')
		source_forget(source);
	else if (log_find(source->id, &log))
	{
		source_sync_columns(source);
		log_clean(&log);
	}
}

static bool
is_demanded(const Reader *reader, List *demands)
{
	Source *source = source_by_id(reader->source_id);

	foreach_ptr(Demand, demand, demands)
	{
		if (source != NULL && demand->relid == source->relid)
			return true;
	}
	return false;
}

/* Does the flow have a working reader on each of these tables? */
bool
readers_are_set(int32 flow_id, List *demands)
{
	foreach_ptr(Demand, demand, demands)
	{
		Source *source = source_by_relid(demand->relid);
		Log log;

		if (source == NULL || reader_get(flow_id, source->id) == NULL ||
			!log_find(source->id, &log))
			return false;
	}
	return true;
}

/*
 * Give a flow readers for these demands and no others.  Those that it has keep their positions,
 * and if they serve already, no writer is held up.  The caller holds the dataset's lock.
 */
void
readers_set(int32 dataset_id, int32 flow_id, Oid owner, List *demands)
{
	foreach_ptr(Demand, demand, demands)
	{
		if (!is_served(flow_id, demand))
			serve(dataset_id, flow_id, owner, demand);
	}
	foreach_ptr(Reader, reader, reader_list_of_flow(flow_id))
	{
		if (!is_demanded(reader, demands))
			dismiss(reader);
	}
}

/* Have a flow read its tables from the start again, passing over all that the snapshot sees. */
void
readers_restart(int32 flow_id)
{
	Snapshot snapshot;

	buffer_flush_all();
	snapshot = snapshot_register_current();
	foreach_ptr(Reader, reader, reader_list_of_flow(flow_id))
	{
		Backlog backlog;
		Log log;

		if (!log_find(reader->source_id, &log))
			continue;
		backlog_read(&log, reader, snapshot, &backlog);
		position_advance(&log, reader, &backlog);
		reader->started = false;
		reader->has_loss = false;
		reader_save(reader);
	}
	UnregisterSnapshot(snapshot);
}
