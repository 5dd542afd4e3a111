/*
 * Adding and removing readers.
 *
 * Each change here first flushes, then locks out the table's writers until commit, and only then
 * touches the log; a writer takes its locks in that same order.  So a row is either committed
 * before a reader exists, or captured in the form that the reader needs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/buffer.h"
#include "capture/logged.h"
#include "capture/member.h"
#include "capture/readers.h"
#include "capture/trigger.h"
#include "catalog/dataset.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"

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
	return demand_merge(demands, &(Demand){relid, needs, logged_column_names(relid, columns)});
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

/* Remove a source with its readers, triggers and log.  Its table may be gone. */
void
readers_forget_source(const Source *source)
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
		readers_forget_source(source);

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
refuse_unknown_columns(const Source *source, const Log *log, const Reader *reader,
					   const Demand *demand)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	Backlog backlog;

	backlog_read(log, reader, latest, &backlog);
	UnregisterSnapshot(latest);
	foreach_ptr(LateColumn, late, source->late_columns)
	{
		if (late->value == NULL && backlog.first_with_rows <= late->last_batch &&
			strings_contain(demand->columns, late->name) &&
			!strings_contain(reader->columns, late->name))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot start to read column \"%s\" of %s", late->name,
					   relation_name(source->relid)),
				errdetail("Rows that were captured before it was added or retyped are waiting."),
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
		refuse_unknown_columns(source, &log, reader, demand);
	reader->needs = demand->needs;
	reader->columns = demand->columns;
	reader_save(reader);
	logged_sync_columns(source);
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
		readers_forget_source(source);
	else if (log_find(source->id, &log))
	{
		logged_sync_columns(source);
		position_clean_log(&log);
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
