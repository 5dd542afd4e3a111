/*
 * Passing a change of columns down through the views and datasets that read them.
 *
 * The server refuses to retype or drop a column that a view depends on.  So just before a column
 * changes, each of its readers is "detached": we keep its query in memory, and store one that reads
 * nothing.  Afterwards the readers are bound again, each after all that it reads.  A reader whose
 * own columns then change detaches its readers in turn.  It all happens in the transaction of the
 * change, and rolls back with it.
 *
 * An application's migration must not fail for the sake of a dataset.  So each dataset follows in a
 * subtransaction, and is left stalled if that fails.  A plain view cannot be left so, and if one
 * fails we start again and stall the dataset above it.  When a dataset itself is being changed, the
 * change is refused instead.
 *
 * Nothing is parsed or run except as the owner of the reader that it is for.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "capture/member.h"
#include "catalog/copies.h"
#include "catalog/definition.h"
#include "catalog/failure.h"
#include "catalog/source.h"
#include "define/adapt.h"
#include "define/drain.h"
#include "define/follower.h"
#include "define/give_way.h"
#include "define/migrate.h"
#include "define/rebind.h"
#include "define/stall.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

typedef struct Depth
{
	Oid relid;
	int depth;
} Depth;

/* A dataset that must not follow, since a plain view below it could not. */
typedef struct Veto
{
	int32 dataset_id;
	char *reason;
} Veto;

/* One attempt at binding all readers again. */
typedef struct Round
{
	Migration migration;
	List *vetoes;
	List *group;   /* the Detached that are being bound: a dataset's flows, or one plain view */
	List *stalled; /* the Detached that could not be */
} Round;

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

	/* One that waits for a swap must not take whatever has its tables' names. */
	if (follower_entries(flow, MOVED_AWAITED) != NIL)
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

/* A copy that the failure of a subtransaction can go back to. */
static Migration
copy_state(const Migration *self)
{
	Migration copy = *self;

	copy.new_types = list_copy(self->new_types);
	copy.unfilled_views = list_copy(self->unfilled_views);
	copy.pending = NIL;
	foreach_ptr(Detached, reader, self->pending)
	{
		Detached *twin = palloc(sizeof(Detached));

		*twin = *reader;
		twin->unfilled = list_copy(reader->unfilled);
		copy.pending = lappend(copy.pending, twin);
	}
	return copy;
}

/* Remove and return the shallowest readers that belong to one dataset or plain view. */
static List *
take_next_group(Migration *self)
{
	const Detached *first = linitial(self->pending);
	List *group = NIL;

	foreach_ptr(Detached, reader, self->pending)
	{
		/* A stalled view's depth is not known, so it goes last. */
		if (!reader->is_retry && (first->is_retry || reader->depth < first->depth))
			first = reader;
	}
	foreach_ptr(Detached, reader, self->pending)
	{
		if (reader->relid == first->relid)
			group = lappend(group, reader);
	}
	self->pending = list_difference_ptr(self->pending, group);
	return group;
}

static void
bind_view(Migration *self, const Detached *view)
{
	TupleDesc columns = relation_columns(view->relid);
	TupleDesc given;
	SavedRole saved;
	Query *query;

	self->current = view->origin;
	role_enter(relation_owner(view->relid), NIL, &saved);
	foreach_oid(type, self->new_types)
		rebind_check_type(type);
	query = rebind_parse(view->query, NULL, view->impact != IMPACT_RELABELED);
	role_leave(&saved);

	given = query_result_desc(query);
	for (int i = 0; i < columns->natts; i++)
	{
		if (!column_has_type(column_from_attribute(TupleDescAttr(given, i)),
							 TupleDescAttr(columns, i)))
			(void) migration_detach_readers(
				self, view->relid, NameStr(TupleDescAttr(columns, i)->attname), view->impact);
	}
	rebind_replace(view->relid, query);
}

static void
bind_flows(void *arg)
{
	Round *round = arg;
	int32 dataset_id = ((Detached *) linitial(round->group))->dataset_id;
	Dataset *dataset = dataset_by_id(dataset_id);

	foreach_ptr(Veto, veto, round->vetoes)
	{
		if (veto->dataset_id == dataset_id)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg_internal("%s", veto->reason));
	}

	/* The command that began the migration may have cascaded to the dataset. */
	if (dataset != NULL)
		adapt_dataset(&round->migration, dataset, round->group);
}

/* The error names the dataset's column, so that a script can detach the reader and try again. */
static void
refuse(const Migration *self, const Detached *reader, const ErrorData *error)
{
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot widen column \"%s\" of %s, since %s %s cannot follow", self->column,
				   relation_name(self->relid), reader->dataset_id ? "dataset" : "view",
				   relation_name(reader->relid)),
			relation_is_owned(reader->relid) ? errdetail("Cause: %s.", error->message) : 0,
			errhint("Change or drop that first."),
			err_generic_string(PG_DIAG_COLUMN_NAME, self->column),
			failure_errschema(reader->relid));
}

static void
stall_group(Round *round, const ErrorData *error)
{
	const Migration *self = &round->migration;

	foreach_ptr(Detached, reader, round->group)
	{
		Flow *flow = flow_by_id(reader->dataset_id, reader->flow_id);
		const char *reason = reader->stalled;

		if (flow == NULL)
			continue;
		if (!reader->is_retry && self->column != NULL)
			refuse(self, reader, error);
		if (!reader->is_retry)
		{
			reason = psprintf("flow \"%s\" could not follow when %s: %s; %s", flow->name,
							  self->cause, error->message, adapt_way_on(flow));
			round->stalled = lappend(round->stalled, reader);
		}
		stall_flow(dataset_by_id(reader->dataset_id), flow, reason);
	}
}

/* An error that leaves this function is a plain view's, a refusal or an interruption. */
static void
bind_all(void *arg)
{
	Round *round = arg;
	Migration *self = &round->migration;

	while (self->pending != NIL)
	{
		Migration before;
		const ErrorData *error;

		round->group = take_next_group(self);
		if (((Detached *) linitial(round->group))->dataset_id == 0)
		{
			bind_view(self, linitial(round->group));
			continue;
		}
		before = copy_state(self);
		error = attempt_unless_interrupted(bind_flows, round);
		if (error == NULL)
			continue;
		*self = before;
		stall_group(round, error);
	}
}

/* Bind all that was detached.  Call once the columns have changed, and their logs with them. */
void
migration_finish(Migration *self)
{
	Round round = {0};

	while (self->pending != NIL)
	{
		ErrorData *error;
		const Detached *view;
		Veto *veto;

		round = (Round){copy_state(self), round.vetoes};
		if ((error = attempt_unless_interrupted(bind_all, &round)) == NULL)
			break;
		view = linitial(round.group);
		if (view->dataset_id == 0 && self->column != NULL)
			refuse(self, view, error);
		if (view->dataset_id != 0 || view->origin == 0)
			ReThrowError(error);
		veto = palloc(sizeof(Veto));
		*veto = (Veto){view->origin, psprintf("view %s, which reads it, cannot follow: %s",
											  relation_name(view->relid), error->message)};
		round.vetoes = lappend(round.vetoes, veto);
	}
	self->pending = NIL;
	foreach_ptr(Detached, reader, round.stalled)
		stall_announce(dataset_by_id(reader->dataset_id),
					   flow_by_id(reader->dataset_id, reader->flow_id));

	/* No reader is to see those nulls.  A refresh that fails leaves its own record. */
	foreach_int(id, round.migration.unfilled_views)
		(void) drain_refresh(dataset_by_id(id), false);
}

/*
 * Bind a flow to other SQL, and have its dataset and all below follow.  The cause is a clause for
 * their events, and functions is as in Detached.  Returns false if the flow is left stalled.
 */
bool
migrate_flow(int32 dataset_id, int32 flow_id, const char *sql, List *functions, const char *cause)
{
	Migration *self = migration_begin(cause);
	const Flow *flow = flow_by_id(dataset_id, flow_id);
	Detached *reader;

	self->adds_columns = true;
	if (flow == NULL || (reader = migration_detach_flow(self, flow)) == NULL)
		return false;
	self->adds_columns = false;
	reader->text = sql;
	reader->functions = functions;
	reader->is_new_text = true;
	reader->impact = IMPACT_CAST;
	migration_finish(self);
	return flow_by_id(dataset_id, flow_id)->stalled == NULL;
}
