/*
 * Bringing one dataset into line with what its flows read.
 *
 * Its detached flows are bound again, and its table's columns follow their results.  A materialized
 * view simply takes the new types, since it can be rebuilt.  A streaming table may hold the only
 * copy of its rows, so it takes a type only if no stored value is the worse for it.
 *
 * Any error means that the dataset cannot follow; migrate.c rolls back, and puts the message in the
 * reason.  The caller holds the dataset's lock.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "capture/follow.h"
#include "catalog/definition.h"
#include "catalog/event.h"
#include "catalog/expectation.h"
#include "catalog/record_key.h"
#include "cdc/options.h"
#include "define/adapt.h"
#include "define/alter.h"
#include "define/columns.h"
#include "define/common.h"
#include "define/expect.h"
#include "define/keyed_draft.h"
#include "define/keyed_types.h"
#include "define/rebind.h"
#include "define/retype.h"
#include "define/totals.h"
#include "define/widen.h"
#include "define/zone.h"
#include "ivm/step/state.h"
#include "pipeline/loss.h"
#include "pipeline/plan.h"
#include "source/syntax.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/dry_run.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"
#include "write/expressions.h"
#include "write/partition.h"

typedef struct Adaptation
{
	Migration *migration;
	Dataset *dataset;
	Impact impact;
	bool is_copy;	/* it is an exact mirror without a history */
	bool is_abroad; /* the flow being bound has another time zone than the migration */
	List *retyped;	/* the Columns of the table that are to change */
	List *nulled;	/* the names of those whose values cannot be kept */
	List *unfilled;
} Adaptation;

/* What the owner of a stalled flow can do, as a clause. */
const char *
adapt_way_on(const Flow *flow)
{
	switch (flow->kind)
	{
		case FLOW_ROUTE:
		case FLOW_PUBLISH:
			return "repeat dlt.add_route or dlt.create_kafka_sink";
		case FLOW_VIEW:
		case FLOW_STORES:
			return "define it again";
		case FLOW_APPEND:
		case FLOW_ONCE:
		case FLOW_APPLY_CHANGES:
		case FLOW_SNAPSHOT:
			break;
	}
	return "define it again with a query that fits its table, casting any column of another type, "
		   "and it goes on where it was";
}

/* Parse a flow's terms again from their text, over its stored query.  The caller saves the flow. */
void
adapt_terms(const Dataset *dataset, Flow *flow, Query *old_terms)
{
	Query *query = definition_load(flow->definition);
	TupleDesc source = query_result_desc(query);
	Query *terms;

	/* Without sequence_by, the first column that the terms read is the stream's own order. */
	if (flow->kind == FLOW_SNAPSHOT)
		terms = expressions_parse_over(flow->sequence_by, query, keyed_source_alias(query));
	else
		terms = options_expressions_to_query(
			options_parse_expressions(flow, source, keyed_source_alias(query),
									  flow->sequence_by ? NULL :
														  linitial(expressions_columns(old_terms))),
			source);
	rebind_check_trust(old_terms, terms);
	definition_drop(flow->terms);
	flow->terms = definition_store(dataset, psprintf("terms_%d", flow->id), terms);
}

static void
refuse_type(const Column *stored, const Column *given, const char *why)
{
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" cannot change from %s to %s, since %s", stored->name,
				   format_type_with_typemod(stored->type, stored->typmod),
				   format_type_with_typemod(given->type, given->typmod), why));
}

static Column *
choose_for_view(Adaptation *self, Column *stored, Column *given)
{
	if (self->impact == IMPACT_RELABELED && column_widens(given, stored))
		return stored;
	if (!column_widens(stored, given) && !retype_can_cast(self->dataset->relid, given))
		self->nulled = lappend(self->nulled, stored->name);
	return given;
}

/* is_its_own says that the column had just the type that this flow gave it. */
static Column *
choose_for_streaming_table(Adaptation *self, Column *stored, Column *given, bool is_its_own)
{
	Column *widest = column_widest(stored, given);

	if (column_widens(stored, given) && is_its_own)
		return given;

	/* The flow would turn local times back into instants, but not into those that they were. */
	if (column_widens(given, stored) &&
		!(is_its_own && self->is_abroad && zone_decides_cast(stored->type, given->type)))
		return stored;
	if ((is_its_own || widest == stored) && retype_keeps_values(self->dataset->relid, given))
		return given;

	/* An exact mirror reads its table again, and so has no use for the old values. */
	if (self->is_copy && !strings_contain(self->dataset->keys, stored->name))
		return choose_for_view(self, stored, given);

	/* Text holds both the labels that have been retired and the new ones. */
	if (type_is_enum(stored->type) && type_is_enum(given->type))
		return column_make(stored->name, TEXTOID, -1, DEFAULT_COLLATION_OID);
	if (widest == stored)
		refuse_type(stored, given, "not all of its stored values would be kept");
	return widest;
}

/* Decide what becomes of the table's column, now that a flow gives it another type. */
static void
plan_column(Adaptation *self, const Column *old, Column *given)
{
	const Dataset *dataset = self->dataset;
	Column *planned = column_find(self->retyped, given->name);
	Column *stored = column_of_relation(dataset->relid, given->name);
	Column *chosen;
	bool is_its_own;

	/* A declared type that is not the flow's is a cast, which its owner has asked for. */
	if (stored == NULL)
		return;
	is_its_own = column_same_type(stored, old);
	if (!is_its_own && declared_parse(dataset->columns, false)->columns != NIL &&
		!column_widens(old, stored))
		return;
	if (!is_its_own && column_widens(given, stored))
		return;

	/* A table of totals only shows its state, which totals_settle() fits to the query. */
	if (dataset->kind == DATASET_VIEW || dataset->kind == DATASET_TOTALS)
		chosen = choose_for_view(self, stored, given);
	else
		chosen = choose_for_streaming_table(self, stored, given, is_its_own);
	if (planned != NULL)
		chosen = column_widest(planned, chosen);
	if (column_same_type(chosen, stored))
		return;
	if (string_equal(partition_column(dataset->relid), chosen->name) &&
		!retype_is_in_place(dataset->relid, chosen))
	{
		if (!column_never_rounds(chosen, stored))
			refuse_type(stored, chosen, "the table is partitioned by it");
		return;
	}
	self->retyped = lappend(list_delete_ptr(self->retyped, planned), chosen);
}

static void
plan_columns(Adaptation *self, const Flow *flow, TupleDesc old, TupleDesc new)
{
	old = columns_filled_by(flow, old);
	new = columns_filled_by(flow, new);
	foreach_ptr(char, name, column_names(new))
	{
		Column *given = column_of_desc(new, name);
		const Column *before = column_of_desc(old, name);

		if (before != NULL && !column_same_type(before, given))
			plan_column(self, before, given);
	}
}

/* A store finds its rows by the route's keys, and would not know them in another form. */
static void
follow_route_keys(const Flow *route, TupleDesc old, TupleDesc new)
{
	foreach_ptr(char, name, route->keys)
	{
		const Column *before = column_of_desc(old, name);
		const Column *after = column_of_desc(new, name);
		bool are_labels = type_is_enum(before->type) && after && type_is_enum(after->type);

		if (after == NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("key column \"%s\" does not exist", name));
		if (!are_labels && !type_widens(before->type, before->typmod, after->type, after->typmod))
			refuse_type(before, after, "stores know their rows by it");
	}
	record_key_save(route->dataset_id, route->name, route->keys, new);
}

static Query *
parse_query(const Adaptation *self, const Flow *flow, const Detached *reader)
{
	Query *query;

	if (reader->obstacle != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg_internal("%s", reader->obstacle));
	foreach_oid(type, self->migration->new_types)
		rebind_check_type(type);

	/* This one only names a sink's source, and has no columns. */
	if (flow->kind == FLOW_PUBLISH && reader->text != NULL)
		return query_parse(reader->text, NULL);
	if (!reader->is_new_text)
		return rebind_parse(reader->query, reader->text, reader->impact != IMPACT_RELABELED);

	query = syntax_analyze(reader->text, NULL);
	rebind_check_functions(list_concat(rebind_functions(reader->query), reader->functions), query);
	foreach_ptr(char, name, column_names(query_result_desc(query)))
	{
		const Column *old = column_of_desc(query_result_desc(reader->query), name);
		const Column *new = column_of_desc(query_result_desc(query), name);

		if (old == NULL || old->type != new->type)
			rebind_check_type(new->type);
	}
	foreach_ptr(char, name, column_names(query_result_desc(reader->query)))
	{
		if (self->dataset->kind == DATASET_VIEW && column_index(query_result_desc(query), name) < 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("its query no longer gives column \"%s\"", name));
	}
	return query;
}

/* Has a column that the terms read changed its type?  Those of a snapshot were detached anyway. */
static bool
terms_are_stale(const Flow *flow, const Query *terms, TupleDesc old, TupleDesc new)
{
	if (flow->kind == FLOW_SNAPSHOT)
		return true;
	foreach_ptr(char, name, expressions_columns(terms))
	{
		const Column *before = column_of_desc(old, name);
		const Column *after = column_of_desc(new, name);

		if (before != NULL && (after == NULL || !column_same_type(before, after)))
			return true;
	}
	return false;
}

static void
bind_flow(Adaptation *self, Flow *flow, const Detached *reader)
{
	TupleDesc old = query_result_desc(reader->query);
	TupleDesc new;
	SavedRole saved;
	Query *query;

	role_enter(self->dataset->owner, flow->settings, &saved);
	query = parse_query(self, flow, reader);
	new = query_result_desc(query);
	self->is_abroad = !zones_agree(zone_of_flow(flow), self->migration->time_zone);
	if (self->is_abroad && self->dataset->kind == DATASET_TOTALS &&
		zone_changes_computation(reader->query, query) && loss_has_rows(self->dataset))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("it computes with the column in time zone %s, so its totals fit only if a "
					   "subquery reads that AT TIME ZONE %s",
					   zone_of_flow(flow), quote_literal_cstr(self->migration->time_zone)));
	definition_drop(flow->definition);
	flow->definition = definition_store(self->dataset, psprintf("flow_%d", flow->id), query);
	if (reader->terms != NULL && terms_are_stale(flow, reader->terms, old, new))
		adapt_terms(self->dataset, flow, reader->terms);

	/* The same values give the same rows, unless the query looks at their type. */
	self->impact = Max(self->impact, reader->impact);
	if (rebind_calls(query, F_PG_TYPEOF))
		self->impact = Max(self->impact, IMPACT_CAST);
	if (self->impact != IMPACT_RELABELED)
	{
		flow->signature = NULL;
		flow->must_reread |= flow->is_exact;
	}
	self->is_copy = flow->is_exact && !self->dataset->has_history;
	flow->stalled = NULL;
	flow_save(flow);

	guc_override("TimeZone", self->migration->time_zone);
	guc_override("DateStyle", self->migration->date_style);
	if (flow->kind == FLOW_ROUTE)
		follow_route_keys(flow, old, new);
	else if (!dataset_delivers(self->dataset))
		plan_columns(self, flow, old, new);
	self->unfilled = list_concat(self->unfilled, reader->unfilled);
	role_leave(&saved);
}

static void
drop_view_column(const Adaptation *self, const char *name)
{
	Dataset *dataset = self->dataset;

	alter_detach_for_drop(self->migration, dataset->relid, name, true);
	ddl_run_sql("ALTER TABLE %s DROP %s", dataset->name, quote_identifier(name));
	dataset->column_order = strings_remove(dataset->column_order, name);
}

static void
alter_table(const Adaptation *self)
{
	int guc_level = NewGUCNestLevel();

	guc_override("TimeZone", self->migration->time_zone);
	guc_override("DateStyle", self->migration->date_style);
	if (self->dataset->kind == DATASET_VIEW)
	{
		foreach_ptr(char, name, self->unfilled)
			drop_view_column(self, name);
	}
	alter_dataset(self->migration, self->dataset, self->retyped, self->nulled);
	if (self->dataset->kind == DATASET_KEYED)
		keyed_types_follow(self->migration, self->dataset);
	AtEOXact_GUC(false, guc_level);
	if (self->nulled != NIL && !dry_run_is_on())
		self->migration->unfilled_views =
			lappend_int(self->migration->unfilled_views, self->dataset->id);
}

static List *
load_conditions(const Dataset *dataset)
{
	List *conditions = NIL;

	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
		conditions = lappend(
			conditions, expectation->definition ? definition_load(expectation->definition) : NULL);
	return conditions;
}

static void
bind_expectations(const Dataset *dataset)
{
	List *before = load_conditions(dataset);
	List *after;
	ListCell *old;
	ListCell *new;

	expect_rebind_all(dataset);
	after = load_conditions(dataset);
	forboth(old, before, new, after)
		rebind_check_trust(lfirst(old), lfirst(new));
}

/*
 * Relabel a view's state, so that its next refresh can go on from there.  That refresh still
 * compares the plan's signature, and rebuilds if anything else differs.
 */
static void
relabel_states(Dataset *dataset)
{
	foreach_ptr(FlowPlan, plan, plan_build(dataset))
	{
		foreach_ptr(Step, step, plan->view->steps)
		{
			Oid relid = step->state ? internal_relation(step->state) : InvalidOid;
			List *columns = NIL;

			if (!OidIsValid(relid))
				continue;
			foreach_ptr(char, name, column_names(step->desc))
			{
				const Column *stored = column_of_relation(relid, name);
				Column *wanted = column_of_desc(step->desc, name);

				if (stored != NULL && !OidIsValid(wanted->collation))
					wanted->collation = stored->collation;
				if (stored != NULL && !column_same_type(stored, wanted) &&
					retype_is_in_place(relid, wanted))
					columns = lappend(columns, wanted);
			}
			if (columns != NIL)
				retype_columns(relid, columns, NIL);
			if (!state_fits(step))
			{
				dataset->signature = NULL;
				dataset_save(dataset);
			}
		}
	}
}

/* Have a dataset follow.  readers has a Detached for each of its flows that is to be bound again.
 */
void
adapt_dataset(Migration *migration, Dataset *dataset, List *readers)
{
	Adaptation self = {migration, dataset};
	List *flows = flow_list(dataset->id);
	int64 script_digest = dataset->script_digest;
	SavedRole saved;

	migration->current = dataset->id;
	foreach_ptr(Detached, reader, readers)
	{
		Flow *flow = flow_by_id(dataset->id, reader->flow_id);

		if (flow != NULL)
			bind_flow(&self, flow, reader);
	}

	role_enter(dataset->owner, flows != NIL ? ((Flow *) linitial(flows))->settings : NIL, &saved);

	/* The state may hold a type that the migration goes on to drop. */
	if (self.impact != IMPACT_RELABELED || readers == NIL)
	{
		if (dataset->kind == DATASET_VIEW)
			states_drop(dataset->id, 0);
		dataset->signature = NULL;
	}
	if (!dataset_delivers(dataset))
	{
		alter_table(&self);
		columns_check_flows(dataset);
		bind_expectations(dataset);
	}
	totals_settle(dataset, migration->time_zone);
	define_settle(dataset);
	if (dataset->kind == DATASET_VIEW && dataset->signature != NULL)
		relabel_states(dataset);
	role_leave(&saved);

	/* The adapted dataset still matches its script. */
	dataset->script_digest = script_digest;
	dataset_save(dataset);
	event_add(NULL, dataset, "info", "changed", migration->cause, NULL);
}
