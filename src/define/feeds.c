/*
 * Defining feeds and their routes.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/event.h"
#include "catalog/moved.h"
#include "catalog/record_key.h"
#include "cdc/options.h"
#include "define/columns.h"
#include "define/common.h"
#include "define/drop.h"
#include "define/feeds.h"
#include "define/guard.h"
#include "demux/table.h"
#include "pipeline/membership.h"
#include "pipeline/plan.h"
#include "source/stream.h"
#include "source/syntax.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/retry.h"
#include "util/role.h"
#include "util/walk.h"

/* No record can have this name. */
#define STORES_FLOW "(stores)"

#define MAX_RECORD_BYTES 200

CHECKED_FUNCTION_INFO_V1(dlt_create_demux);
CHECKED_FUNCTION_INFO_V1(dlt_add_route);
CHECKED_FUNCTION_INFO_V1(dlt_drop_route);

/*
 * Store a flow in place of any of its name, and return whether that is a change.  The caller has
 * locked the dataset and acts as its owner.
 */
bool
delivery_set_flow(const Dataset *dataset, Flow *flow, const Query *query)
{
	const Flow *old = flow_by_name(dataset->id, flow->name);

	if (old != NULL)
		moved_forget(old->id);
	if (old != NULL && definition_equals(old->definition, query) &&
		strings_equal(old->keys, flow->keys) && string_equal(old->store_column, flow->store_column))
		return false;
	if (old != NULL)
		definition_drop(old->definition);
	flow->dataset_id = dataset->id;
	flow->id = old ? old->id : object_next_id();
	flow->definition = definition_store(dataset, psprintf("flow_%d", flow->id), query);
	flow->settings = role_current_settings();
	flow_save(flow);
	return true;
}

/* Finish and record a change to a feed or a sink.  The caller acts as its owner. */
void
delivery_settle(Dataset *dataset, bool is_new, const char *change)
{
	define_settle(dataset);
	define_record(dataset, is_new, change);
}

static Query *
analyze_stores(const char *text)
{
	Query *query = syntax_analyze(text, NULL);

	if (list_length(query_outputs(query)) != 1 || stream_find(query, NULL) != NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("the query for stores must give one column, and read no stream"),
				errhint("Give it as in 'SELECT store_id FROM silver.stores WHERE is_open'."));
	return query;
}

Datum
dlt_create_demux(PG_FUNCTION_ARGS)
{
	RangeVar *name = name_to_range_var(arg_required_text(fcinfo, 0, "name"));
	Flow flow = {.name = STORES_FLOW, .kind = FLOW_STORES, .query = arg_text(fcinfo, 1)};
	char *pipeline = arg_label(fcinfo, 3, "pipeline");
	const Query *query;
	Dataset *dataset;
	SavedRole saved;
	bool has_changed;
	bool is_new;

	RETRY_WHEN_LOCKED_OUT(fcinfo);
	access_begin("create_demux");
	drop_dangling_datasets();
	dataset = define_find(name);
	is_new = dataset == NULL;
	if (is_new)
		arg_require(fcinfo, 1, "stores");
	query = flow.query ? analyze_stores(flow.query) : NULL;
	dataset = is_new ? define_create_table(name, DATASET_FEED, FEED_TABLE FEED_PARTITIONING) :
					   access_lock(dataset);
	access_require_kind(dataset, DATASET_FEED);
	membership_check_definition(dataset, is_new, pipeline);

	role_enter(dataset->owner, role_current_settings(), &saved);
	if (is_new)
	{
		feed_table_prepare(dataset);
		guard_set(dataset);
	}
	has_changed = define_label(dataset, arg_text(fcinfo, 2), pipeline);
	if (query != NULL)
		has_changed |= delivery_set_flow(dataset, &flow, query);
	if (has_changed)
		delivery_settle(dataset, is_new, "its definition was changed");
	role_leave(&saved);
	PG_RETURN_OID(dataset->relid);
}

/* Any table or view that the caller can name. */
Oid
delivery_find_source(const char *name)
{
	return RangeVarGetRelid(name_to_range_var(name), AccessShareLock, false);
}

static void
check_record(const char *record)
{
	if (*record == '\0' || *record == '(' || strlen(record) > MAX_RECORD_BYTES)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid record name \"%s\"", record),
				errhint("Give up to %d bytes, starting with a letter.", MAX_RECORD_BYTES));
}

/*
 * Refuse to change the keys of a record that has entries: a store could not tell which of its rows
 * the deletes of the old keys are for.
 */
static void
refuse_other_keys(const Dataset *dataset, Flow *route)
{
	const Flow *old = flow_by_name(dataset->id, route->name);

	if (old != NULL && strings_same_set(old->keys, route->keys))
		route->keys = old->keys;
	else if (old != NULL && feed_table_has(dataset->relid, route->name))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot change the keys of record %s, which has entries in %s", route->name,
					   dataset->name),
				errhint("Send the rows under a new record name, and then drop the old one."));
}

/*
 * Retire the deletes that a dropped route of this name left for other keys.  No store could use
 * them.
 */
static void
retire_other_keys(const Dataset *dataset, const Flow *route)
{
	foreach_ptr(RecordKey, old, record_key_list(dataset->id))
	{
		if (strcmp(old->record, route->name) != 0 || strings_same_set(old->names, route->keys))
			continue;
		PushActiveSnapshot(GetLatestSnapshot());
		feed_table_retire(dataset->relid, route->name, true);
		PopActiveSnapshot();
	}
}

/*
 * Complete a route that has its name, keys and any store_column, and store it.  The columns that
 * say where a row came from are left out, since a store's read_kafka adds its own.
 */
bool
route_set(const Dataset *dataset, Flow *route, Oid source)
{
	TupleDesc desc = relation_columns(source);
	List *columns = NIL;

	check_record(route->name);
	if (route->keys == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("keys must name at least one column of %s", relation_name(source)),
				errhint("Name those that tell its rows apart, as in keys => '{id}'."));
	route->keys = columns_resolve(route->keys, desc, "keys");
	refuse_other_keys(dataset, route);
	retire_other_keys(dataset, route);
	record_key_save(dataset->id, route->name, route->keys, desc);
	if (route->store_column != NULL)
		route->store_column =
			linitial(columns_resolve(list_make1(route->store_column), desc, "store_column"));
	foreach_ptr(char, name, column_names(desc))
	{
		if (!options_is_origin_column(name) || strings_contain(route->keys, name) ||
			string_equal(name, route->store_column))
			columns = lappend(columns, name);
	}
	route->kind = FLOW_ROUTE;
	route->query = psprintf("SELECT %s FROM %s", names_join(columns), relation_name(source));
	return delivery_set_flow(dataset, route, syntax_analyze(route->query, NULL));
}

static Dataset *
open_feed(FunctionCallInfo fcinfo)
{
	Dataset *feed = access_open(arg_required_text(fcinfo, 0, "feed"));

	access_require_kind(feed, DATASET_FEED);
	return feed;
}

static bool
is_route_of(const Flow *flow, Oid source)
{
	return flow->kind == FLOW_ROUTE &&
		   list_member_oid(definition_relations(internal_relation(flow->definition)), source);
}

/* A route's default record name: the name that its source had when it was first routed. */
static char *
default_record(const Dataset *feed, Oid source)
{
	foreach_ptr(Flow, flow, flow_list(feed->id))
	{
		if (flow->is_default && is_route_of(flow, source))
			return flow->name;
	}
	return relation_name(source);
}

/*
 * Decide between store_column and shared.  A repeated call that gives neither keeps the old choice.
 */
static void
choose_audience(Flow *route, const Flow *old, Choice shared)
{
	if (route->store_column == NULL && old != NULL && shared != CHOICE_TRUE)
		route->store_column = old->store_column;
	if (shared == CHOICE_UNSET && route->store_column == NULL && old != NULL)
		shared = CHOICE_TRUE;
	if ((route->store_column == NULL) != (shared == CHOICE_TRUE))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("route %s needs either store_column or shared => true", route->name),
			errhint(
				"Name the column that tells each row's store, or say that every store gets every row."));
}

Datum
dlt_add_route(PG_FUNCTION_ARGS)
{
	Flow route = {.keys = arg_strings(fcinfo, 2, "keys"), .store_column = arg_text(fcinfo, 3)};
	const Flow *old;
	Dataset *feed;
	SavedRole saved;
	Oid source;

	RETRY_WHEN_LOCKED_OUT(fcinfo);
	access_begin("add_route");
	feed = open_feed(fcinfo);
	source = delivery_find_source(arg_required_text(fcinfo, 1, "source"));
	route.is_default = PG_ARGISNULL(5);
	route.name = route.is_default ? default_record(feed, source) : arg_text(fcinfo, 5);
	old = flow_by_name(feed->id, route.name);
	if (PG_ARGISNULL(2) && old != NULL)
		route.keys = old->keys;
	choose_audience(&route, old, arg_choice(fcinfo, 4));
	role_enter(feed->owner, role_current_settings(), &saved);
	if (route_set(feed, &route, source))
		delivery_settle(feed, false, psprintf("route %s was set", route.name));
	role_leave(&saved);
	PG_RETURN_VOID();
}

/* Find a route by its record, or else by its source. */
static Flow *
find_route(const Dataset *feed, const char *name)
{
	Oid source =
		name_is_plain(name) ? RangeVarGetRelid(name_to_range_var(name), NoLock, true) : InvalidOid;
	List *records = NIL;
	List *found = NIL;

	foreach_ptr(Flow, flow, flow_list(feed->id))
	{
		if (flow->kind != FLOW_ROUTE)
			continue;
		if (strcmp(flow->name, name) == 0)
			return flow;
		records = lappend(records, flow->name);
		if (is_route_of(flow, source))
			found = lappend(found, flow);
	}
	if (list_length(found) != 1)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("feed %s has no route for record \"%s\"", feed->name, name),
				records != NIL ?
					errhint("The nearest names are: %s.", names_nearest(name, records)) :
					0);
	return linitial(found);
}

/* Drop a route.  Stores keep its rows, but for those whose deletes they have yet to read. */
void
route_drop(const Dataset *dataset, const Flow *route)
{
	SavedRole saved;

	drop_flow(route);
	role_enter(dataset->owner, route->settings, &saved);
	PushActiveSnapshot(GetLatestSnapshot());
	feed_table_retire(dataset->relid, route->name, false);
	PopActiveSnapshot();
	role_leave(&saved);
}

Datum
dlt_drop_route(PG_FUNCTION_ARGS)
{
	const Flow *route;
	Dataset *feed;

	RETRY_WHEN_LOCKED_OUT(fcinfo);
	access_begin("drop_route");
	feed = open_feed(fcinfo);
	route = find_route(feed, arg_required_text(fcinfo, 1, "source"));
	route_drop(feed, route);
	plan_redefine(feed);
	event_add(NULL, feed, "info", "changed", psprintf("route %s was dropped", route->name), NULL);
	PG_RETURN_VOID();
}
