/*
 * Adding and removing readers.
 *
 * A "demand" is what a flow needs logged of one table.  A "reader" is the catalog row that serves a
 * demand, and has the flow's position in that table's log.
 *
 * Each change here first flushes, then locks out the table's writers until commit, and only then
 * touches the log; a writer takes its locks in that same order.  So a row is either committed
 * before a reader exists, or captured in the form that the reader needs.
 *
 * A refresh lasts too long to hold such a lock.  It only checks its readers, and leaves changes to
 * a short transaction of their own.  So does a definition that ends in one; see placeholder.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/buffer.h"
#include "capture/hypertable.h"
#include "capture/logged.h"
#include "capture/member.h"
#include "capture/placeholder.h"
#include "capture/readers.h"
#include "capture/trigger.h"
#include "catalog/copies.h"
#include "catalog/dataset.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/retry.h"

/* What a flow's readers are to be. */
typedef struct ReaderSet
{
	int32 dataset_id;
	int32 flow_id;
	Oid owner;
	List *demands;
	bool is_repair; /* no definition has asked for it */
	bool is_streaming;
	bool is_definition;
} ReaderSet;

static int
compare_demands(const ListCell *a, const ListCell *b)
{
	Oid a_relid = ((Demand *) lfirst(a))->relid;
	Oid b_relid = ((Demand *) lfirst(b))->relid;

	return (a_relid > b_relid) - (a_relid < b_relid);
}

/* Merge a demand into a flow's list, which has one for each table, in the order of locking. */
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

/* Flush, and lock all members of a table against writers.  Call within retry_run(). */
static void
lock_out_writers(const Dataset *reader, Oid relid)
{
	List *members = list_make1_oid(relid);
	int locked;

	buffer_flush_all();
	if (get_rel_relkind(relid) == '\0' || dry_run_is_on())
		return;

	if (reader != NULL && copy_gives_way(reader->relid, relid))
		retry_keep_brief();

	/* A member can gain children until it is locked. */
	do
	{
		locked = list_length(members);
		foreach_oid(member, members)
			retry_lock(member, ShareRowExclusiveLock);
		members = member_list(relid);
	} while (list_length(members) != locked);
}

static bool
writers_are_locked_out(Oid relid)
{
	foreach_oid(member, member_list(relid))
	{
		if (!CheckRelationOidLockedByMe(member, ShareRowExclusiveLock, true))
			return false;
	}
	return true;
}

/* Remove a source with its readers, triggers and log.  Its table is gone, or closed to writers. */
void
readers_forget_source(const Source *source)
{
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
		reader_delete(reader);
	foreach_oid(member, member_list(source->relid))
		member_drop_last_triggers(source->id, member);
	hypertable_forget_all_chunks(source->id);
	log_drop(source->id);
	source_delete(source->id);
}

/* Find or create a table's source and log.  The caller has locked writers out. */
static Source *
source_ensure(const Demand *demand, Log *log)
{
	Oid relid = demand->relid;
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
	log_create(source->id, logged_first_attributes(relid, demand->needs, demand->columns));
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
has_all_columns(List *columns, const Demand *demand)
{
	foreach_ptr(char, name, demand->columns)
	{
		if (!strings_contain(columns, name))
			return false;
	}
	return true;
}

/* Refuse to have a stream start reading a column whose value its backlog does not have. */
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

/* A definition does not make up for the backlog that a stream has given up. */
static int
needs_to_keep(const ReaderSet *set, const Reader *reader)
{
	return set->is_definition && reader->started ? reader->needs & NEED_FULL_REFRESH : 0;
}

/*
 * Make the flow's reader fit a demand, if what is captured already covers that.  Returns whether it
 * does.  This holds up no writer.
 */
static bool
serve_as_captured(const ReaderSet *set, const Demand *demand)
{
	Source *source = source_by_relid(demand->relid);
	Reader *reader = source ? reader_get(set->flow_id, source->id) : NULL;
	bool is_stream = (demand->needs & NEED_WHOLE_ROWS) != 0;
	bool is_wider;
	bool is_narrower;
	Log log;

	if (reader == NULL || (reader->needs & ~NEED_FULL_REFRESH) != demand->needs ||
		!has_all_columns(is_stream ? source->columns : reader->columns, demand) ||
		!log_find(source->id, &log) || !triggers_are_in_place(source))
		return false;
	is_wider = !has_all_columns(reader->columns, demand);
	is_narrower = !is_stream && reader->started &&
				  list_length(reader->columns) > list_length(demand->columns);
	if (set->is_repair || (!is_wider && !is_narrower && reader->needs == demand->needs))
		return true;

	/* Saving the reader would hide its age from cursor_is_newer_than_snapshot(). */
	if (!reader->started && reader->is_newer_than_snapshot)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access to table %s", relation_name(demand->relid)),
				errdetail("Its capture began after this transaction took its snapshot."),
				errhint("Run the transaction again."));
	if (is_wider && reader->started)
		refuse_unknown_columns(source, &log, reader, demand);
	reader->needs = demand->needs | needs_to_keep(set, reader);
	reader->columns = demand->columns;
	reader_save(reader);
	if (is_narrower)
		CacheInvalidateRelcacheByRelid(log.table);
	return true;
}

/* Create or change the flow's reader.  Without a placeholder, the caller has locked writers out. */
static void
fit_reader(const ReaderSet *set, const Demand *demand, const Source *source, const Log *log,
		   const Reader *placeholder)
{
	Reader *reader = reader_get(set->flow_id, source->id);
	int needs = demand->needs;

	if (set->is_repair && set->is_streaming &&
		(reader == NULL || (reader->needs & NEED_FULL_REFRESH)))
		needs |= NEED_FULL_REFRESH;
	if (reader == NULL)
	{
		reader = palloc0(sizeof(Reader));
		reader->flow_id = set->flow_id;
		reader->source_id = source->id;
		reader->dataset_id = set->dataset_id;
		if (placeholder != NULL)
			reader->consumed = placeholder->consumed;
		else
			position_skip_to_end(log, reader);
	}
	else if (demand->needs == NEED_DELTAS)
		reader->started &= has_all_columns(reader->columns, demand);
	else if (reader->started)
		refuse_unknown_columns(source, log, reader, demand);
	reader->needs = needs | needs_to_keep(set, reader);
	reader->columns = demand->columns;
	reader_save(reader);
}

/*
 * Serve a demand of a definition that must not lock writers out.  If no placeholder has had it
 * captured, a view is left pending, as in a refresh.
 */
static void
serve_from_placeholder(const ReaderSet *set, const Demand *demand)
{
	Source *source = source_by_relid(demand->relid);
	const Reader *placeholder = source ? placeholder_find(source) : NULL;
	Log log;

	if (placeholder != NULL && (demand->needs & ~placeholder->needs) == 0 &&
		has_all_columns(placeholder->columns, demand) && has_all_columns(source->columns, demand) &&
		log_find(source->id, &log) && triggers_are_in_place(source))
		fit_reader(set, demand, source, &log, placeholder);
	else if (demand->needs & NEED_WHOLE_ROWS)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not start to capture the changes of %s ahead of the definition",
					   relation_name(demand->relid)),
				errdetail("The definition loads rows, and the table's writers must not wait for "
						  "that.  It takes a free background worker, READ COMMITTED, and a "
						  "transaction that has not written the table."),
				errhint("Try again in a transaction of its own, or SET dlt.fill_on_define = off "
						"and refresh afterwards."));
}

/* Create or change the flow's reader, triggers and log for a demand.  This locks writers out. */
static void
serve(const ReaderSet *set, const Demand *demand)
{
	bool is_locked = writers_are_locked_out(demand->relid);
	Source *source;
	Log log;

	relation_require_rights(demand->relid, set->owner, ACL_SELECT | ACL_TRIGGER);
	if (placeholders_are_in_use() && !is_locked)
	{
		serve_from_placeholder(set, demand);
		return;
	}
	placeholders_note(demand, is_locked);
	lock_out_writers(dataset_by_id(set->dataset_id), demand->relid);
	source = source_ensure(demand, &log);
	hypertable_allow_new_chunks();

	/* Triggers can only have gone while our event triggers were off. */
	if (source->needs != 0 && !triggers_are_in_place(source) && !dry_run_is_on())
		capture_mark(source->id, MARK_LOST);
	foreach_oid(member, member_list(source->relid))
	{
		relation_refuse_if_being_written(member);
		member_add_triggers(source->id, source->relid, member);
	}

	fit_reader(set, demand, source, &log, NULL);
	logged_sync_columns(source);
}

/* Delete a reader, and its source if no other reads that.  This locks writers out. */
static void
drop_reader(const Reader *reader)
{
	Source *source = source_by_id(reader->source_id);
	Log log;

	if (source != NULL && get_rel_relkind(source->relid) != '\0' &&
		!writers_are_locked_out(source->relid))
	{
		if (placeholders_are_in_use())
		{
			placeholder_take_over(reader);
			return;
		}
		placeholders_note(&(Demand){source->relid}, false);
	}
	if (source != NULL)
		lock_out_writers(dataset_by_id(reader->dataset_id), source->relid);
	reader_delete(reader);

	/* The source may have changed while we waited for the lock. */
	source = source_by_id(reader->source_id);
	if (source == NULL)
		return;
	if (reader_list_of_source(source->id) == NIL || get_rel_relkind(source->relid) == '\0')
		readers_forget_source(source);
	else if (log_find(source->id, &log))
	{
		logged_sync_columns(source);
		if (!dry_run_is_on())
			position_clean_log(&log);
	}
}

/*
 * Does no demand need this reader?  A refresh keeps one whose table is having a partition detached:
 * a view does without the log meanwhile, but will soon want it again.
 */
static bool
is_surplus(const ReaderSet *set, const Reader *reader, bool is_for_refresh)
{
	Source *source = source_by_id(reader->source_id);

	if (source == NULL)
		return true;
	foreach_ptr(Demand, demand, set->demands)
	{
		if (demand->relid == source->relid)
			return false;
	}
	return !is_for_refresh || !member_is_detaching(source->relid);
}

/* Does the flow have a working reader on each of these tables? */
bool
readers_are_set(int32 flow_id, List *demands)
{
	foreach_ptr(Demand, demand, demands)
	{
		Source *source = source_by_relid(demand->relid);
		Reader *reader = source ? reader_get(flow_id, source->id) : NULL;
		Log log;

		if (reader == NULL || (reader->needs & NEED_FULL_REFRESH) || !log_find(source->id, &log))
			return false;
	}
	return true;
}

static void
serve_all(void *arg)
{
	const ReaderSet *set = arg;

	foreach_ptr(Demand, demand, set->demands)
	{
		if (!serve_as_captured(set, demand))
			serve(set, demand);
	}
}

static void
serve_and_drop_surplus(void *arg)
{
	const ReaderSet *set = arg;

	serve_all(arg);
	foreach_ptr(Reader, reader, reader_list_of_flow(set->flow_id))
	{
		if (is_surplus(set, reader, set->is_repair))
			drop_reader(reader);
	}
}

/*
 * Give a flow readers for these demands and no others.  Those that it has keep their positions,
 * and if they serve already, no writer is held up.  The caller holds the dataset's lock, and is no
 * refresh.
 */
void
readers_set(int32 dataset_id, int32 flow_id, Oid owner, List *demands)
{
	retry_run(serve_and_drop_surplus,
			  &(ReaderSet){dataset_id, flow_id, owner, demands, .is_definition = true});
}

/* Like readers_set(), on behalf of a refresh, in a transaction that is about to commit. */
void
readers_repair(const Dataset *dataset, int32 flow_id, List *demands)
{
	retry_run(serve_and_drop_surplus, &(ReaderSet){dataset->id, flow_id, dataset->owner, demands,
												   true, dataset_is_streaming(dataset)});
}

/*
 * Do as much of readers_set() as a refresh may, which is whatever takes no new lock on a source.
 * Marks the demands that are left pending, and returns false if readers_repair() has work to do.
 */
bool
readers_check(const Dataset *dataset, int32 flow_id, List *demands)
{
	ReaderSet set = {dataset->id, flow_id, dataset->owner, demands};
	bool is_settled = true;

	foreach_ptr(Demand, demand, demands)
	{
		demand->is_pending = !serve_as_captured(&set, demand);
		if (demand->is_pending && writers_are_locked_out(demand->relid))
		{
			retry_run(serve_all,
					  &(ReaderSet){dataset->id, flow_id, dataset->owner, list_make1(demand)});
			demand->is_pending = false;
		}
		if (demand->is_pending)
			relation_require_rights(demand->relid, dataset->owner, ACL_SELECT | ACL_TRIGGER);
		is_settled &= !demand->is_pending;
	}
	foreach_ptr(Reader, reader, reader_list_of_flow(flow_id))
		is_settled &= !is_surplus(&set, reader, true);
	return is_settled;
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
		(void) position_advance(&log, reader, &backlog);
		reader->started = false;
		reader->has_loss = false;
		reader_save(reader);
	}
	UnregisterSnapshot(snapshot);
}
