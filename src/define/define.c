/*
 * Defining and redefining streaming tables and materialized views.
 *
 * A definition says how things should be, and we make the least change that gets there.  Nothing
 * is loaded here, and nothing that a refresh could not bring back is lost unless reset says so.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "cdc/layout.h"
#include "define/columns.h"
#include "define/common.h"
#include "define/define.h"
#include "define/drop.h"
#include "define/expect.h"
#include "define/gaps.h"
#include "define/guard.h"
#include "define/keyed.h"
#include "define/keyed_types.h"
#include "define/migrate.h"
#include "define/old_rows.h"
#include "define/partitioned.h"
#include "define/reset.h"
#include "define/reshape.h"
#include "define/succession.h"
#include "define/swap.h"
#include "define/totals.h"
#include "ivm/plan/indexes.h"
#include "pipeline/loss.h"
#include "pipeline/membership.h"
#include "source/deletes.h"
#include "source/stars.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"
#include "write/checker.h"
#include "write/target.h"

typedef struct Definer
{
	const Request *request;
	Dataset *dataset;
	bool is_new;
	bool has_changed;
	bool changes_kind;
	bool has_swapped; /* it reads something in place of what its rows came from */
	Flow *old_flow;	  /* the one being replaced, or NULL */
	List *other_flows;
	Flow *flow;			   /* NULL if there is no query */
	KeyedDraft *keyed;	   /* NULL unless that flow is one of apply_changes */
	const char *other_way; /* a hint at an alternative to a reset, or NULL */
} Definer;

/* Lock the dataset or create its table, and tell the flow that is replaced from the others. */
static void
open_dataset(Definer *self)
{
	const Request *request = self->request;
	RangeVar *name = name_to_range_var(request->name);
	Dataset *found = define_find(name);

	if (found == NULL && request->must_exist)
		found = access_find(request->name);
	self->is_new = self->has_changed = found == NULL;
	self->dataset = found ? access_lock(found) : define_create_table(name, request->kind, "()");
	access_refuse_delivering(self->dataset, "redefine");

	/* A streaming table that is declared without a query may be of either sort. */
	self->changes_kind = self->dataset->kind != request->kind &&
						 (request->query != NULL || self->dataset->kind == DATASET_VIEW);
	if (self->changes_kind && request->must_exist &&
		(self->dataset->kind != DATASET_APPEND || flow_list(self->dataset->id) != NIL))
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot append to %s, which is a %s", self->dataset->name,
				   dataset_kind_name(self->dataset->kind)),
			errhint("Only a streaming table that is not kept by apply_changes takes such flows.  "
					"One whose query aggregates has just that flow."));

	/* A change of kind drops all flows. */
	if (self->changes_kind)
		return;
	foreach_ptr(Flow, flow, flow_list(self->dataset->id))
	{
		if (request->query != NULL && request_replaces(request, flow))
			self->old_flow = flow;
		else
			self->other_flows = lappend(self->other_flows, flow);
	}
}

static void
set_options(Definer *self)
{
	const Request *request = self->request;
	Dataset *dataset = self->dataset;
	Dataset before = *dataset;

	if (request->allow_reset != CHOICE_UNSET)
		dataset->allow_reset = request->allow_reset == CHOICE_TRUE;
	if (request->adds_columns != CHOICE_UNSET)
		dataset->adds_columns = request->adds_columns == CHOICE_TRUE;
	if (request->kind == DATASET_VIEW && request->adds_columns == CHOICE_TRUE)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("cannot use new_columns with materialized view %s", dataset->name),
				errhint("Define the view again when its * should give more columns."));
	dataset->adds_columns &= request->kind != DATASET_VIEW && request->kind != DATASET_TOTALS;
	if (request->policy != 0)
		dataset->policy = request->policy;
	if (self->changes_kind)
		dataset->cluster_by = NIL;
	if (request->sets_cluster_by)
	{
		dataset->cluster_by = request->cluster_by;
		dataset->clusters_for_readers = request->clusters_for_readers;
	}
	if (dataset->cluster_by != NIL && request->query != NULL &&
		(request->sets_cluster_by || request->kind == DATASET_VIEW))
		dataset->cluster_by = columns_resolve_sortable(
			dataset->cluster_by,
			request->shape ? request->shape : query_result_desc(request->query), "cluster_by");
	self->has_changed |= define_label(dataset, request->comment, request->pipeline) ||
						 before.allow_reset != dataset->allow_reset ||
						 before.adds_columns != dataset->adds_columns ||
						 before.policy != dataset->policy ||
						 !strings_equal(before.cluster_by, dataset->cluster_by) ||
						 before.clusters_for_readers != dataset->clusters_for_readers;
}

/* The kind of flow that the request asks for.  It is an error if the query does not suit that. */
static FlowKind
flow_kind(const Definer *self)
{
	const Request *request = self->request;
	bool is_once = request->once == CHOICE_TRUE ||
				   (request->once == CHOICE_UNSET && request->must_exist &&
					self->old_flow != NULL && self->old_flow->kind == FLOW_ONCE);
	bool reads_stream = stream_find(request->query, NULL) != NIL;

	if (request->takes_snapshots && reads_stream)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("the snapshot for %s cannot read a stream", self->dataset->name),
				errhint("Read the table without STREAM or CHANGES, or use dlt.apply_changes."));
	if (request->takes_snapshots)
		return FLOW_SNAPSHOT;
	if (!reads_stream && request->kind == DATASET_KEYED && !is_once)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("the source of %s reads no stream", self->dataset->name),
			errhint(
				"Read a table as STREAM(name), or use dlt.apply_changes_from_snapshot; to load rows once, add once => true."));
	if (reads_stream && (request->kind == DATASET_VIEW || is_once))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				is_once ? errmsg("a flow that runs once cannot read a stream") :
						  errmsg("materialized view %s cannot read a stream", self->dataset->name),
				errhint("Read the table without STREAM or CHANGES, or define a streaming table."));
	if (!reads_stream && request->kind != DATASET_VIEW && !is_once)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("the query of streaming table %s reads no stream", self->dataset->name),
				errhint("Read a table as STREAM(name), or define a materialized view; to load rows "
						"once, use dlt.append_flow(..., once => true)."));
	if (request->kind == DATASET_VIEW)
		return FLOW_VIEW;
	if (is_once)
		return FLOW_ONCE;
	return request->kind == DATASET_KEYED ? FLOW_APPLY_CHANGES : FLOW_APPEND;
}

/* Work out the flow as it is to be, without storing it. */
static void
draft_flow(Definer *self)
{
	const Request *request = self->request;
	Flow *flow = self->flow = palloc0(sizeof(Flow));

	if (self->old_flow != NULL)
		*flow = *self->old_flow;
	else
	{
		flow->dataset_id = self->dataset->id;
		flow->id = object_next_id();
		flow->is_default = request->flow_name == NULL;
		flow->name = flow->is_default ? get_rel_name(self->dataset->relid) : request->flow_name;
	}
	foreach_ptr(Flow, other, self->other_flows)
	{
		if (strcmp(other->name, flow->name) == 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("%s already has a flow named \"%s\"", self->dataset->name, flow->name),
					errhint("Drop that flow first, or change it by its name."));
	}
	flow->kind = flow_kind(self);
	flow->query = request->query_text;
	if (!request->is_growth)
		flow->stars = flow->kind == FLOW_VIEW ? NIL : stars_find(request->query, flow->query);
	foreach_ptr(SourceRoutine, source, sources_all())
	{
		if (source->draft != NULL)
			source->draft(flow, streams_of_source(stream_find(request->query, NULL), source));
	}
	if (self->old_flow != NULL && self->old_flow->kind != flow->kind)
		flow->sequence_by = NULL;
	if (flow->kind == FLOW_APPEND)
		deletes_refuse_hidden(totals_streamed_part(request), self->dataset);
	if (request->kind == DATASET_KEYED)
		self->keyed = keyed_draft(request, self->dataset, flow, self->old_flow, self->other_flows);
}

/* What the change would do, columns aside, that loses stored rows, as a phrase; or NULL. */
static char *
describe_loss(const Definer *self)
{
	const Dataset *dataset = self->dataset;

	if (self->changes_kind && (dataset->kind == DATASET_VIEW || flow_list(dataset->id) != NIL ||
							   !relation_is_empty(dataset->relid)))
		return psprintf("turn it from a %s into a %s", dataset_kind_name(dataset->kind),
						dataset_kind_name(self->request->kind));
	if (self->request->reset && self->old_flow != NULL && dataset_is_streaming(dataset) &&
		columns_are_inferred_anew(self->request, self->old_flow))
		return "read its sources with the columns that they have now";
	if (!self->changes_kind && self->keyed != NULL)
		return keyed_describe_loss(self->keyed, dataset, self->old_flow, self->request->query);
	if (dataset->kind == DATASET_TOTALS && !self->changes_kind && self->flow != NULL)
		return totals_describe_loss(dataset, self->old_flow, self->request);
	return NULL;
}

static List *
replaced_flows(const Definer *self)
{
	return self->old_flow ? list_make1(self->old_flow) : NIL;
}

/* Like describe_loss(), for a change of what the flows read. */
static char *
describe_obstacle(Definer *self)
{
	const Obstacle *obstacle = self->request->obstacle;

	if (obstacle == NULL && !self->request->is_growth)
		obstacle = swap_find_obstacle(self->dataset, replaced_flows(self),
									  list_make1(unconstify(Request *, self->request)));
	self->has_swapped = obstacle != NULL && obstacle->is_accepted;
	if (obstacle == NULL || obstacle->is_accepted)
		return NULL;
	self->other_way = obstacle->other_way;
	return obstacle->change;
}

/* What a reset would lose for good, as a sentence; or NULL. */
static const char *
find_loss(const Definer *self)
{
	const char *loss = self->request->loss ? self->request->loss : loss_find(self->dataset, NIL);

	if (loss != NULL)
		return loss;
	return swap_find_loss(self->dataset, replaced_flows(self),
						  list_make1(unconstify(Request *, self->request)));
}

/* How a change of columns can be made with the rows kept, as the start of a hint; or nothing. */
static const char *
hint_at_keeping(const Reshape *reshape)
{
	const Column *added = list_length(reshape->added) == 1 ? linitial(reshape->added) : NULL;
	const char *dropped = list_length(reshape->dropped) == 1 ? linitial(reshape->dropped) : NULL;

	if (reshape->dropped == NIL || reshape->added == NIL)
		return reshape->retyped == NIL ?
				   "" :
				   "To keep its rows, cast the column to its stored type in the query.  ";
	if (added == NULL || dropped == NULL)
		return "If a column was renamed, call dlt.rename_column first, or give it its old name "
			   "with AS in the query.  ";
	if (strcmp(added->name, dropped) == 0)
		return "";
	return psprintf("If the column was renamed, call dlt.rename_column(%s, %s, %s) first, or "
					"write %s AS %s in the query.  ",
					quote_literal_cstr(reshape->dataset->name), quote_literal_cstr(dropped),
					quote_literal_cstr(added->name), quote_identifier(added->name),
					quote_identifier(dropped));
}

/*
 * Empty the table, so that a change can be made which the stored rows do not survive; or refuse,
 * unless the request allows that.  loss says what the change would do, as a phrase.
 */
static void
reset(Definer *self, const Reshape *reshape, const char *loss)
{
	const char *how =
		self->request->how_to_reset ? self->request->how_to_reset : "add reset => true";
	const char *other_way = self->other_way ? psprintf("  %s", self->other_way) : "";
	const char *keep =
		self->changes_kind || self->dataset->kind == DATASET_TOTALS ? "" : hint_at_keeping(reshape);
	Dataset *dataset = self->dataset;
	bool outranks_seeds = self->keyed != NULL && self->old_flow == NULL &&
						  self->flow->kind == FLOW_APPLY_CHANGES && reshape->dropped == NIL &&
						  keyed_outranks_seeds(self->keyed, dataset, self->other_flows);

	/* Seeds that were defined first have fixed the type of the sequence only for want of a better.
	 */
	if (outranks_seeds && dataset->last_refresh == 0)
		return;
	if (self->keyed != NULL && self->other_flows != NIL && !self->request->precedes_all_others &&
		!outranks_seeds && keyed_describe_misfit(self->keyed, dataset) != NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot redefine %s: that would %s", dataset->name, loss),
			errdetail("All flows of a target have the same keys, SCD type and type of sequence."),
			errhint("Make this flow fit; or drop the other flows, and %s.", how));
	if (!self->request->reset || !dataset->allow_reset)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot redefine %s: that would %s", dataset->name, loss),
			dataset->allow_reset ?
				errhint("%sTo empty it and load it again from its sources, %s.%s", keep, how,
						other_way) :
				errhint("%sIt has allow_reset => false, which reset => true does not override.%s",
						keep, other_way));
	if (!self->request->allow_loss)
		loss_refuse(dataset, "reset", find_loss(self));

	reshape_check_readers(reshape);
	reset_rows(dataset, psprintf("emptied in order to %s", loss));
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		if (self->changes_kind ||
			(self->request->precedes_all_others && !request_replaces(self->request, flow)))
			drop_flow(flow);
	}
	if (self->flow != NULL)
		self->flow->done = false;
}

/* Replace a stored query if it differs, and return whether it did.  Either may be NULL. */
static bool
store(const Dataset *dataset, char **name, const char *label, int32 id, const Query *query)
{
	if (query ? definition_equals(*name, query) : *name == NULL)
		return false;
	definition_drop(*name);
	*name = query ? definition_store(dataset, psprintf("%s_%d", label, id), query) : NULL;
	return true;
}

static void
store_flow(Definer *self)
{
	const Query *query = self->request->query;
	const Flow *old = self->old_flow;
	Flow *flow = self->flow;
	bool is_changed = store(self->dataset, &flow->definition, "flow", flow->id, query);

	is_changed |= flow->stalled != NULL;
	flow->stalled = NULL;
	if (self->keyed != NULL)
		is_changed |= store(self->dataset, &flow->terms, "terms", flow->id, self->keyed->terms);
	if (is_changed)
	{
		flow->settings = totals_keep_settings(self->dataset, old, role_current_settings());
		self->dataset->signature = NULL;
	}

	/* A new flow has no stored query yet, and so always counts as changed. */
	Assert(is_changed || old != NULL);
	if (is_changed || !equal(flow->stars, old->stars) ||
		!strings_equal(flow->unfilled, old->unfilled) || flow->kind != old->kind ||
		strcmp(flow->query, old->query) != 0 ||
		!string_equal(flow->apply_as_deletes, old->apply_as_deletes) ||
		!string_equal(flow->apply_as_truncates, old->apply_as_truncates) ||
		flow->ignore_null_updates != old->ignore_null_updates ||
		!strings_equal(flow->column_list, old->column_list) ||
		!strings_equal(flow->except_column_list, old->except_column_list))
	{
		flow_save(flow);
		self->has_changed = true;
	}
}

/*
 * Alter the table as planned.  With starts_afresh it is empty, and its internal state is dropped.
 */
static void
reshape_table(Definer *self, Reshape *reshape, bool starts_afresh)
{
	Dataset *dataset = self->dataset;

	if (starts_afresh)
	{
		drop_internal_tables(dataset);
		target_drop_other_indexes(dataset->relid, NULL);
		reshape->drops_key =
			dataset->keys != NIL &&
			(self->changes_kind || (self->keyed && !keyed_keeps_primary_key(self->keyed, dataset)));
		if (reshape->drops_key)
			reshape_drop_null_key(dataset);
		dataset->kind = self->changes_kind ? self->request->kind : dataset->kind;
		dataset->keys = reshape->drops_key ? NIL : dataset->keys;
		dataset->has_history &= !reshape->drops_key;
		dataset->value_columns = dataset->tracked_columns = dataset->sequence_columns = NIL;
	}
	if (dataset->keys == NIL && self->keyed != NULL)
	{
		dataset->keys = self->keyed->keys;
		dataset->has_history = self->keyed->has_history;
	}
	if (!starts_afresh && !reshape_is_needed(reshape))
		return;
	if (reshape_is_needed(reshape))
		reshape_apply(reshape);
	reshape_set_key(dataset);
	guard_set(dataset);
	dataset->signature = NULL;
	self->has_changed = true;
}

/*
 * Make the least change that turns the dataset into what is requested.  The caller holds the
 * dataset's lock, and acts as its owner.
 */
static void
redefine(Definer *self)
{
	Dataset *dataset = self->dataset;
	Declared *declared;
	List *wanted;
	Reshape *reshape;
	List *period = NIL;
	OldRows old_rows = {NIL};
	char *loss;

	if (!self->is_new)
		partitioned_check_request(dataset, self->request, self->changes_kind);
	set_options(self);
	if (self->request->query != NULL)
		draft_flow(self);

	/* Plan the change, and find out whether the stored rows can stay. */
	loss = describe_loss(self);
	if (loss == NULL)
		loss = describe_obstacle(self);
	if (loss == NULL && self->old_flow != NULL && self->old_flow->is_exact)
		old_rows_retype(dataset, self->request, self->flow);
	wanted = columns_plan(dataset, self->request, self->flow, self->old_flow, self->other_flows,
						  self->changes_kind, &declared);
	reshape = reshape_plan(dataset, declared, wanted);
	if (!self->changes_kind || self->keyed != NULL)
		period = keyed_period_columns(self->keyed, dataset, loss != NULL);
	reshape = reshape_with_period(reshape, period);
	reshape->allows_loss = self->request->allow_loss;
	partitioned_check_columns(reshape);
	if (self->is_new && self->request->partition_by != NULL)
		partitioned_create(reshape, self->request);
	else if (self->is_new)
		reshape_create_if_wide(reshape, self->request->comment);
	if (loss == NULL && self->request->kind != DATASET_VIEW &&
		self->request->kind != DATASET_TOTALS)
		loss = reshape_describe_loss(reshape);

	/* Make it. */
	if (loss != NULL)
		reset(self, reshape, loss);
	else if (self->old_flow != NULL && !self->request->is_growth)
		swap_record(dataset, self->old_flow, self->request);
	if (loss == NULL && self->old_flow != NULL && dataset_is_streaming(dataset) &&
		dataset->last_refresh != 0)
		old_rows = old_rows_plan(reshape, self->request, self->flow, self->old_flow,
								 self->other_flows == NIL);
	if (old_rows.are_lacking ||
		((dataset->kind == DATASET_VIEW || dataset->kind == DATASET_TOTALS) &&
		 reshape->added != NIL))
		gaps_note(dataset);
	if (self->old_flow != NULL && !self->request->is_growth)
		self->has_changed |= swap_settle(dataset, self->old_flow);
	reshape_table(self, reshape, self->is_new || self->changes_kind || loss != NULL);
	old_rows_finish(dataset, &old_rows);
	if (self->flow != NULL && dataset->kind == DATASET_TOTALS)
	{
		totals_redefine(dataset, self->old_flow, self->request->query);
		if (dataset->totals_unfilled != NIL)
			gaps_note(dataset);
	}
	if (self->flow != NULL)
		store_flow(self);
	self->has_changed |= columns_set_order(dataset, self->request, self->flow, self->other_flows);
	self->has_changed |= keyed_set_tracking(self->request, dataset);
	if (!self->has_changed)
		return;

	/* Bring up to date what depends on the columns and flows. */
	columns_check_flows(dataset);
	if (dataset->kind == DATASET_KEYED)
	{
		Migration *migration = migration_begin_at(dataset, START_COLUMN);

		keyed_types_follow(migration, dataset);
		migration_finish(migration);
		keyed_settle(dataset);
		if (self->has_swapped)
			keyed_follow_swap(dataset);
	}
	indexes_create_clustering(dataset);
	expect_rebind_all(dataset);
	define_settle(dataset);
}

/* Create or change a dataset, and return its table.  The dataset stays locked until commit. */
Oid
define_dataset(const Request *request)
{
	Definer self = {.request = totals_classify(request)};
	SavedRole saved;

	succession_settle_own();
	drop_dangling_datasets();
	open_dataset(&self);
	membership_check_definition(self.dataset, self.is_new, request->pipeline);

	/* Even parsing what the owner stored can run the owner's code, so never do it as another. */
	role_enter(self.dataset->owner, role_current_settings(), &saved);
	redefine(&self);
	role_leave(&saved);
	if (self.has_changed && !request->is_growth)
		define_record(self.dataset, self.is_new, "its definition was changed");
	return self.dataset->relid;
}
