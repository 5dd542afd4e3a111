/*
 * Detaching the readers of a column that is about to change.
 *
 * The server refuses to retype or drop a column that a view depends on.  So just before a column
 * changes, each of its readers is "detached": we keep its query in memory, and store one that reads
 * nothing.  migrate.c binds them again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "capture/member.h"
#include "catalog/copies.h"
#include "catalog/definition.h"
#include "catalog/moved.h"
#include "catalog/source.h"
#include "define/detach.h"
#include "define/give_way.h"
#include "define/rebind.h"
#include "define/stall.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/names.h"
#include "util/role.h"
#include "util/walk.h"

typedef struct Depth
{
	Oid relid;
	int depth;
} Depth;

/* The caller is in the session's own settings, or at least has its time zone. */
Migration *
migration_begin(const char *cause)
{
	Migration *self = palloc0(sizeof(Migration));
	HASHCTL control = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(Depth),
					   .hcxt = CurrentMemoryContext};

	self->cause = cause;
	self->time_zone = pstrdup(GetConfigOption("TimeZone", false, false));
	self->date_style = pstrdup(GetConfigOption("DateStyle", false, false));
	self->depths = hash_create("dlt depths", 32, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return self;
}

/* Begin a migration that starts with a widening of a locked dataset. */
Migration *
migration_begin_at(const Dataset *dataset, const char *column)
{
	Migration *self =
		migration_begin(psprintf("column \"%s\" of %s was widened", column, dataset->name));

	self->column = column;
	self->relid = dataset->relid;
	return self;
}

/* The length of the longest path from a relation to a source.  Ask before it is detached. */
static int
depth_of(Migration *self, Oid relid)
{
	bool is_known;
	Depth *entry = hash_search(self->depths, &relid, HASH_ENTER, &is_known);
	const Dataset *dataset;
	List *inputs;

	check_stack_depth();
	if (is_known)
		return entry->depth;
	entry->depth = 0;
	inputs = definition_relations(relid);
	if ((dataset = dataset_by_relid(relid)) != NULL)
	{
		foreach_ptr(Flow, flow, flow_list(dataset->id))
			inputs = list_concat(inputs, definition_relations(internal_relation(flow->definition)));
	}
	foreach_oid(input, inputs)
	{
		int below = depth_of(self, input) + 1;

		entry->depth = Max(entry->depth, below);
	}
	return entry->depth;
}

static Detached *
find_pending(const Migration *self, Oid relid, int32 flow_id)
{
	foreach_ptr(Detached, reader, self->pending)
	{
		if (reader->relid == relid && reader->flow_id == flow_id)
			return reader;
	}
	return NULL;
}

static Detached *
add_pending(Migration *self, Oid relid, Query *query)
{
	Detached *reader = palloc0(sizeof(Detached));

	reader->relid = relid;
	reader->depth = depth_of(self, relid);
	reader->query = query;
	self->pending = lappend(self->pending, reader);
	return reader;
}

/* Lock a flow's dataset and detach the flow, unless it is already.  NULL if either has gone. */
Detached *
migration_detach_flow(Migration *self, const Flow *flow)
{
	const Dataset *dataset = dataset_by_id(flow->dataset_id);
	Detached *reader;
	Flow *locked;

	if (dataset == NULL || !OidIsValid(dataset->owner) || (dataset = dataset_lock(dataset)) == NULL)
		return NULL;
	if ((reader = find_pending(self, dataset->relid, flow->id)) != NULL)
		return reader;
	if ((locked = flow_by_name(dataset->id, flow->name)) == NULL)
		return NULL;

	reader = add_pending(self, dataset->relid, definition_load(locked->definition));
	reader->dataset_id = dataset->id;
	reader->flow_id = locked->id;
	reader->terms = locked->terms ? definition_load(locked->terms) : NULL;
	reader->stalled = locked->stalled;
	if (reader->stalled == NULL && !self->adds_columns &&
		rebind_text_is_current(dataset, locked, reader->query))
		reader->text = locked->query;
	stall_briefly(locked);
	return reader;
}

static Detached *
detach_view(Migration *self, Oid view)
{
	Detached *reader = find_pending(self, view, 0);

	if (reader != NULL)
		return reader;
	LockRelationOid(view, dry_run_lock_mode(AccessExclusiveLock));
	if (get_rel_relkind(view) != RELKIND_VIEW)
		return NULL;
	reader = add_pending(self, view, view_query(view));
	reader->origin = self->current;
	rebind_detach(view);
	return reader;
}

/*
 * Have a stalled materialized view try its text again.  A migration often retypes the two sides of
 * a join one after the other, and in between the query does not bind.
 */
static void
retry_stalled_view(Migration *self, const Flow *flow)
{
	Detached *reader;

	/* A view that waits for a swap must not take whatever has its tables' names. */
	if (moved_list_of_kind(flow->id, MOVED_AWAITED) != NIL)
		return;
	reader = migration_detach_flow(self, flow);
	if (reader == NULL || reader->stalled == NULL)
		return;
	reader->text = flow->query;
	reader->is_new_text = true;
	reader->impact = IMPACT_COMPUTED;
	reader->is_retry = true;
}

/* The flows that have the column logged.  They may read it in a whole row, or through a plain view,
 * and so not depend on it. */
static List *
flows_by_log(Migration *self, Oid relid, const char *column)
{
	const Source *source = source_by_relid(relid);
	List *flows = NIL;

	if (source == NULL)
		return NIL;
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		foreach_ptr(Flow, flow, flow_list(reader->dataset_id))
		{
			if (flow->id != reader->flow_id || !strings_contain(reader->columns, column))
				continue;
			if (flow->stalled != NULL && flow->kind == FLOW_VIEW &&
				!copy_gives_way(dataset_by_id(flow->dataset_id)->relid, relid))
				retry_stalled_view(self, flow);
			else if (flow->stalled == NULL)
				flows = lappend(flows, flow);
		}
	}
	return flows;
}

/* Did a reader's query use a column, or a whole row with it, before it was detached? */
bool
migration_reads(const Detached *reader, Oid relid, AttrNumber column)
{
	foreach_node(Query, level, query_levels(reader->query))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			const Bitmapset *read;

			if (rte->rtekind != RTE_RELATION || rte->relid != relid)
				continue;
			read = query_columns_read(level, foreach_current_index(rte) + 1);
			if (bms_is_member(column, read) || bms_is_member(0, read))
				return true;
		}
	}
	return false;
}

/*
 * Detach what reads a column that is about to be retyped, and return each Detached that reads
 * it.  Plain views of a source are left for the server to refuse, as it would without us.
 */
List *
migration_detach_readers(Migration *self, Oid relid, const char *column, Impact impact)
{
	bool is_ours = get_rel_relkind(relid) == RELKIND_VIEW ||
				   dataset_by_relid(llast_oid(member_ancestors(relid))) != NULL;
	List *dependents = NIL;
	List *readers = NIL;
	List *flows;

	give_way_to_change(relid, get_attnum(relid, column));
	flows = flows_by_log(self, relid, column);
	foreach_oid(view, definition_users(relid, get_attnum(relid, column)))
	{
		Flow *flow = flow_by_view(view);

		if (flow != NULL)
			flows = lappend(flows, flow);
		else if (is_ours && view != relid && get_rel_relkind(view) == RELKIND_VIEW)
			dependents = lappend(dependents, detach_view(self, view));
	}
	foreach_ptr(Flow, flow, flows)
		dependents = lappend(dependents, migration_detach_flow(self, flow));
	foreach_ptr(Detached, reader, self->pending)
	{
		if (!list_member_ptr(dependents, reader) &&
			!migration_reads(reader, relid, get_attnum(relid, column)))
			continue;
		readers = lappend(readers, reader);
		reader->impact = Max(reader->impact, impact);
	}
	return readers;
}
