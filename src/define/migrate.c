/*
 * Passing a change of columns down through the views and datasets that read them.
 *
 * The readers that detach.c has detached are bound again, each after all that it reads.  A reader
 * whose own columns then change detaches its readers in turn.  It all happens in the transaction of
 * the change, and rolls back with it.
 *
 * An application's migration must not fail for the sake of a dataset.  So each dataset follows in a
 * subtransaction, and is left stalled if that fails.  A plain view cannot be left so, and if one
 * fails we start again and stall the dataset above it.  When a dataset itself is being changed, the
 * change is refused instead.
 *
 * Nothing is parsed or run except as the owner of the reader that it is for.
 */
#include "postgres.h"

#include "catalog/failure.h"
#include "define/adapt.h"
#include "define/drain.h"
#include "define/migrate.h"
#include "define/rebind.h"
#include "define/stall.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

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
