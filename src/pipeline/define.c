/*
 * Defining and redefining datasets.
 *
 * A definition says how things should be, and we make the least change that gets there.  Nothing
 * is loaded, and nothing that a refresh could not bring back is lost unless reset says so.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/comment.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "capture/readers.h"
#include "catalog/definition.h"
#include "catalog/event.h"
#include "cdc/events.h"
#include "cdc/sequences.h"
#include "ivm/indexes.h"
#include "ivm/output.h"
#include "pipeline/access.h"
#include "pipeline/columns.h"
#include "pipeline/define.h"
#include "pipeline/drop.h"
#include "pipeline/expect.h"
#include "pipeline/graph.h"
#include "pipeline/guard.h"
#include "pipeline/plan.h"
#include "pipeline/reshape.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/sorter.h"
#include "util/walk.h"
#include "write/checker.h"
#include "write/terms.h"

typedef struct Definer
{
	const Request *request;
	Dataset *dataset;
	bool is_new;
	bool has_changed;
	bool changes_kind;
	Flow *old_flow; /* the one being replaced, or NULL */
	List *other_flows;
	Flow *flow; /* NULL if there is no query */
	List *keys;
	List *terms;
} Definer;

static Dataset *
create_table(const Request *request, RangeVar *name)
{
	Oid schema;
	Oid relid;

	if (name->schemaname != NULL && strcmp(name->schemaname, "pg_temp") != 0 &&
		!OidIsValid(get_namespace_oid(name->schemaname, true)))
		ddl_run_sql("CREATE SCHEMA %s", quote_identifier(name->schemaname));
	schema = RangeVarGetCreationNamespace(name);
	if (isAnyTempNamespace(schema) || schema == internal_schema())
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("cannot create dataset \"%s\" in a temporary or internal schema",
					   name->relname));
	if (OidIsValid(relid = get_relname_relid(name->relname, schema)))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation %s already exists, and is not a dataset", relation_name(relid)),
				errhint("Choose another name, or drop it first."));
	ddl_run_sql("CREATE TABLE %s ()",
				quote_qualified_identifier(get_namespace_name(schema), name->relname));
	return dataset_new(get_relname_relid(name->relname, schema), request->kind);
}

static void
open_dataset(Definer *self)
{
	const Request *request = self->request;
	RangeVar *name = name_to_range_var(request->name);
	Oid relid = RangeVarGetRelid(name, NoLock, true);
	Dataset *found = OidIsValid(relid) ? dataset_by_relid(relid) : NULL;

	if (found == NULL && request->must_exist)
		found = access_find(request->name);
	self->is_new = self->has_changed = found == NULL;
	self->dataset = found ? access_lock(found) : create_table(request, name);

	/* A streaming table that is declared without a query may be of either sort. */
	self->changes_kind = self->dataset->kind != request->kind &&
						 (request->query != NULL || self->dataset->kind == DATASET_VIEW);
	if (self->changes_kind && request->must_exist)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot append to %s, which is a %s", self->dataset->name,
				   dataset_kind_name(self->dataset->kind)),
			errhint("Only a streaming table that is not kept by apply_changes takes such flows."));

	foreach_ptr(Flow, flow, flow_list(self->dataset->id))
	{
		if (self->changes_kind)
			continue;
		if (request->query != NULL &&
			(request->flow_name ? strcmp(flow->name, request->flow_name) == 0 : flow->is_default))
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

	if (request->pipeline != NULL)
		dataset->pipeline = request->pipeline;
	if (request->allow_reset != CHOICE_UNSET)
		dataset->allow_reset = request->allow_reset == CHOICE_TRUE;
	if (request->policy != 0)
		dataset->policy = request->policy;
	if (self->changes_kind)
		dataset->cluster_by = NIL;
	if (request->sets_cluster_by)
	{
		dataset->cluster_by = request->cluster_by;
		dataset->clusters_for_readers = request->clusters_for_readers;
	}
	if (dataset->cluster_by != NIL)
		dataset->cluster_by = columns_resolve_sortable(
			dataset->cluster_by, query_result_desc(request->query), "cluster_by");
	self->has_changed |= !string_equal(before.pipeline, dataset->pipeline) ||
						 before.allow_reset != dataset->allow_reset ||
						 before.policy != dataset->policy ||
						 !strings_equal(before.cluster_by, dataset->cluster_by) ||
						 before.clusters_for_readers != dataset->clusters_for_readers;

	if (request->comment != NULL &&
		!string_equal(request->comment, GetComment(dataset->relid, RelationRelationId, 0)))
		CreateComments(dataset->relid, RelationRelationId, 0, request->comment);
}

static FlowKind
flow_kind(const Definer *self)
{
	const Request *request = self->request;
	bool is_once = request->once == CHOICE_TRUE ||
				   (request->once == CHOICE_UNSET && request->must_exist &&
					self->old_flow != NULL && self->old_flow->kind == FLOW_ONCE);
	bool reads_stream = stream_find(request->query, NULL) != NIL;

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
	return request->kind == DATASET_VIEW  ? FLOW_VIEW :
		   request->kind == DATASET_KEYED ? FLOW_APPLY_CHANGES :
		   is_once						  ? FLOW_ONCE :
											FLOW_APPEND;
}

static void
draft_apply_changes(Definer *self)
{
	const Request *request = self->request;
	TupleDesc event = query_result_desc(request->query);
	const Stream *first_stream = linitial(stream_find(request->query, NULL));
	Flow *flow = self->flow;

	flow->sequence_by = request->sequence_by;
	if (request->apply_as_deletes != NULL)
		flow->apply_as_deletes = request->apply_as_deletes;
	if (request->sets_column_lists)
	{
		flow->column_list = request->column_list;
		flow->except_column_list = request->except_column_list;
	}
	flow->column_list = columns_resolve(flow->column_list, event, "column_list");
	flow->except_column_list =
		columns_resolve(flow->except_column_list, event, "except_column_list");
	self->keys = columns_resolve_sortable(request->keys, event, "keys");
	foreach_ptr(char, key, self->keys)
	{
		if (column_index(events_kept_desc(flow, event), key) < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("key column \"%s\" must be among the columns that are kept", key),
					errhint("Change column_list or except_column_list."));
	}
	self->terms = events_parse_terms(flow, event, get_rel_name(first_stream->relid));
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
	if (flow->kind == FLOW_APPLY_CHANGES)
		draft_apply_changes(self);
}

static bool
sequence_fits(const Definer *self)
{
	TupleDesc side = sequences_desc(self->dataset);
	List *sequence = events_sequence_terms(self->terms);
	bool fits = list_length(self->keys) + list_length(sequence) + 1 == side->natts;

	for (int i = 0; fits && i < list_length(sequence); i++)
	{
		Oid given = exprType(list_nth(sequence, i));
		Oid stored = TupleDescAttr(side, list_length(self->keys) + i)->atttypid;

		fits = can_coerce_type(1, &given, &stored, COERCION_IMPLICIT);
	}
	return fits;
}

/* Stored sequences mean nothing to events that are ordered by something else. */
static bool
keeps_sequence(const Definer *self)
{
	List *old;

	if (self->old_flow == NULL || self->dataset->last_refresh == 0)
		return true;
	old = terms_bind(definition_load(self->old_flow->terms),
					 query_result_desc(self->request->query), InvalidOid);
	return equal(events_sequence_terms(old), events_sequence_terms(self->terms));
}

/* The same keys in another order are the same keys. */
static bool
keeps_keys(const Definer *self)
{
	bool is_same = list_length(self->keys) == list_length(self->dataset->keys);

	foreach_ptr(char, key, self->keys)
		is_same &= strings_contain(self->dataset->keys, key);
	return is_same;
}

/* What the change would do that loses stored rows or columns, as a phrase; or NULL. */
static char *
describe_loss(const Definer *self, const Reshape *reshape)
{
	const Dataset *dataset = self->dataset;

	if (self->changes_kind && (dataset->kind == DATASET_VIEW || flow_list(dataset->id) != NIL ||
							   !relation_is_empty(dataset->relid)))
		return psprintf("turn it from a %s into a %s", dataset_kind_name(dataset->kind),
						dataset_kind_name(self->request->kind));
	if (!self->changes_kind && self->keys != NIL && dataset->keys != NIL)
	{
		if (!keeps_keys(self))
			return "change its keys";
		if (!sequence_fits(self))
			return "change the type of its sequence";
		if (!keeps_sequence(self))
			return "change what its events are ordered by";
	}
	return self->request->kind == DATASET_VIEW ? NULL : reshape_describe_loss(reshape);
}

static void
reset(Definer *self, const char *loss)
{
	Dataset *dataset = self->dataset;

	if (!self->request->reset || !dataset->allow_reset)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot redefine %s: that would %s", dataset->name, loss),
				dataset->allow_reset ?
					errhint("To empty it and load it again from its sources, add reset => true.") :
					errhint("It has allow_reset => false, which reset => true does not override."));
	if (dataset->kind == DATASET_KEYED && !self->changes_kind && self->other_flows != NIL &&
		self->keys != NIL && (!keeps_keys(self) || !sequence_fits(self)))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("all flows of %s must have the same keys and type of sequence", dataset->name),
			errhint("Drop the other flows first."));

	reshape_empty(dataset);
	expectations_restart(dataset);
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		readers_set(dataset->id, flow->id, InvalidOid, NIL);
		flow->done = false;
		flow_save(flow);
		if (self->changes_kind)
			drop_flow(flow);
	}
	if (self->flow != NULL)
		self->flow->done = false;
	dataset->last_refresh = 0;
	dataset->last_method = dataset->signature = dataset->rebuild_reason = NULL;
	event_add(NULL, dataset, "warning", "reset", psprintf("emptied in order to %s", loss), NULL);
}

/* Replace a stored query if it differs, and return whether it did. */
static bool
store(const Dataset *dataset, char **name, const char *label, int32 id, const Query *query)
{
	if (definition_equals(*name, query))
		return false;
	definition_drop(*name);
	*name = definition_store(dataset, psprintf("%s_%d", label, id), query);
	return true;
}

static void
store_flow(Definer *self)
{
	const Query *query = self->request->query;
	const Flow *old = self->old_flow;
	Flow *flow = self->flow;
	bool is_changed = store(self->dataset, &flow->definition, "flow", flow->id, query);

	if (flow->kind == FLOW_APPLY_CHANGES)
		is_changed |= store(self->dataset, &flow->terms, "terms", flow->id,
							terms_to_query(self->terms, query_result_desc(query)));
	if (is_changed)
	{
		flow->settings = role_current_settings();
		self->dataset->signature = NULL;
	}
	if (is_changed || flow->kind != old->kind || strcmp(flow->query, old->query) != 0 ||
		!strings_equal(flow->column_list, old->column_list) ||
		!strings_equal(flow->except_column_list, old->except_column_list))
	{
		flow_save(flow);
		self->has_changed = true;
	}
}

/* Call whenever a target of apply_changes is new or has been emptied. */
static void
start_sequences(Definer *self)
{
	Dataset *dataset = self->dataset;
	const Flow *flow = linitial(flow_list(dataset->id));
	TupleDesc event = query_result_desc(definition_load(flow->definition));
	List *terms = terms_bind(definition_load(flow->terms), event, InvalidOid);

	dataset->sequence_columns = events_kept_sequence(dataset, flow, event, terms);
	sequences_create(dataset, events_sequence_terms(terms));
}

/*
 * Finish any change to a locked dataset's definition: check that it can run as it now stands, set
 * its readers, and save it.  The caller acts as its owner.
 */
void
define_settle(Dataset *dataset)
{
	List *flows;

	dataset_save(dataset);
	(void) graph_with_upstream(list_make1(dataset));
	flows = plan_build(dataset);
	foreach_ptr(FlowPlan, plan, flows)
	{
		const char *why = plan->view ? plan->view->why_not_incremental : NULL;

		if (why != NULL &&
			(dataset->policy == POLICY_INCREMENTAL || dataset->policy == POLICY_STRICT))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("materialized view %s cannot be incremental, because %s", dataset->name,
						   why),
					errhint("Change the query, or use refresh_policy => 'auto'."));
		if (plan->view != NULL)
			target_drop_other_indexes(dataset->relid, view_target(dataset, plan->view));
	}
	plan_set_readers(dataset, flows);
	plan_invalidate(dataset);
}

static void
reshape_table(Definer *self, Reshape *reshape, bool starts_afresh)
{
	Dataset *dataset = self->dataset;

	if (starts_afresh)
	{
		drop_internal_tables(dataset);
		target_drop_other_indexes(dataset->relid, NULL);
		reshape->drops_key =
			dataset->keys != NIL && (self->changes_kind || (self->keys && !keeps_keys(self)));
		dataset->kind = self->changes_kind ? self->request->kind : dataset->kind;
		dataset->keys = reshape->drops_key ? NIL : dataset->keys;
		dataset->sequence_columns = NIL;
	}
	if (dataset->keys == NIL)
		dataset->keys = self->keys;
	if (!starts_afresh && !reshape_is_needed(reshape))
		return;
	if (reshape_is_needed(reshape))
		reshape_apply(reshape);
	reshape_set_key(dataset);
	guard_set(dataset);
	dataset->signature = NULL;
	self->has_changed = true;
}

static void
redefine(Definer *self)
{
	Dataset *dataset = self->dataset;
	Reshape *reshape;
	bool starts_afresh;
	char *loss;

	set_options(self);
	if (self->request->query != NULL)
		draft_flow(self);
	reshape = columns_plan(dataset, self->request, self->flow, self->old_flow, self->other_flows,
						   self->changes_kind);
	if ((loss = describe_loss(self, reshape)) != NULL)
		reset(self, loss);
	starts_afresh = self->is_new || self->changes_kind || loss != NULL;
	reshape_table(self, reshape, starts_afresh);
	if (self->flow != NULL)
		store_flow(self);
	if (!self->has_changed)
		return;

	columns_check_flows(dataset);
	if (dataset->kind == DATASET_KEYED && starts_afresh && flow_list(dataset->id) != NIL)
		start_sequences(self);
	indexes_create_clustering(dataset);
	expect_rebind_all(dataset);
	define_settle(dataset);
}

Oid
define_dataset(const Request *request)
{
	Definer self = {.request = request};
	SavedRole saved;

	drop_dangling_datasets();
	open_dataset(&self);

	/* Even parsing what the owner stored can run the owner's code, so never do it as another. */
	role_enter(self.dataset->owner, role_current_settings(), &saved);
	redefine(&self);
	role_leave(&saved);
	if (self.has_changed)
		event_add(NULL, self.dataset, "info", self.is_new ? "created" : "changed",
				  self.is_new ? "the dataset was created" : "its definition was changed", NULL);
	return self.dataset->relid;
}
