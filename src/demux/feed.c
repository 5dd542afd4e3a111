/*
 * Refreshing a feed, or the outbox of a sink.
 *
 * A route reads its table's log as a view does: old rows go and new ones come, so a row that moves
 * between stores needs no rule of its own.  Where the log falls short, all of the route's entries
 * go and all of the table's rows come, and only the difference is written.
 *
 * Entries are kept for every store that has rows, open or not.  The list of stores only decides who
 * is served, so a store opens at no cost.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"

#include "capture/cursor.h"
#include "catalog/store_list.h"
#include "demux/feed.h"
#include "demux/feed_writer.h"
#include "demux/numbering.h"
#include "format/value/assembler.h"
#include "ivm/view.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"
#include "write/expressions.h"
#include "write/finder.h"

typedef struct Routing
{
	FeedWriter *feed_writer;
	const Flow *flow;
	Projection *to_entry;
	Assembler *to_key; /* these two may be NULL, and leave it to the projection */
	Assembler *to_value;
	bool counts_changes; /* else it reads them only to restate their keys */
	bool restates;		 /* a changed key gets a new seq, even if it ends as it began */
	int64 storeless;	 /* rows that came with a null store */
} Routing;

typedef struct StoreList
{
	Projection *to_text;
	MemoryContext context;
	List *stores;
} StoreList;

static Node *
as_text(Node *value)
{
	return coerce_to_target_type(NULL, value, exprType(value), TEXTOID, -1, COERCION_EXPLICIT,
								 COERCE_IMPLICIT_CAST, -1);
}

static Node *
object_term(const Assembler *assembler, List *values, List *names)
{
	return assembler ? (Node *) makeNullConst(JSONBOID, -1, InvalidOid) :
					   expression_to_jsonb(values, names);
}

/* values has a Var for each of the route's columns. */
static void
prepare_entries(Routing *self, const FeedInput *route, List *values)
{
	const Flow *flow = route->flow;
	List *names = column_names(query_result_desc(route->plan->query));
	List *keys = NIL;
	List *terms;

	foreach_ptr(char, name, flow->keys)
		keys = lappend(keys, list_nth(values, strings_position(names, name)));
	self->to_key = assembler_create(flow->keys, keys);
	self->to_value = assembler_create(names, values);
	terms = list_make4(
		flow->store_column ?
			as_text(list_nth(values, strings_position(names, flow->store_column))) :
			(Node *) makeNullConst(TEXTOID, -1, InvalidOid),
		makeConst(TEXTOID, -1, InvalidOid, -1, CStringGetTextDatum(flow->name), false, false),
		object_term(self->to_key, keys, flow->keys), object_term(self->to_value, values, names));
	self->to_entry = projection_create(terms, ExecTypeFromExprList(terms));
}

static TupleTableSlot *
make_entry(const Routing *self, TupleTableSlot *row)
{
	TupleTableSlot *entry = projection_apply(self->to_entry, row);

	if (self->to_key != NULL)
		entry->tts_values[ENTRY_KEY] = assembler_apply(self->to_key, row);
	if (self->to_value != NULL)
		entry->tts_values[ENTRY_VALUE] = assembler_apply(self->to_value, row);
	entry->tts_isnull[ENTRY_KEY] = entry->tts_isnull[ENTRY_VALUE] = false;
	return entry;
}

static void
put_present_row(TupleTableSlot *row, void *arg)
{
	Routing *self = arg;
	TupleTableSlot *entry = make_entry(self, row);

	if (self->flow->store_column == NULL || !entry->tts_isnull[ENTRY_STORE])
		feed_writer_put(self->feed_writer, entry, 1);
	else
		self->storeless++;
}

static void
put_change(const Change *change, void *arg)
{
	Routing *self = arg;
	bool comes = change->op == OP_INSERT || change->op == OP_UPDATE_NEW;
	TupleTableSlot *entry;

	if (change->row == NULL)
		return;
	entry = make_entry(self, change->row);
	if (self->flow->store_column != NULL && entry->tts_isnull[ENTRY_STORE])
		self->storeless += comes;
	else if (self->counts_changes)
		feed_writer_put(self->feed_writer, entry, comes ? 1 : -1);
	if (self->restates)
		feed_writer_put(self->feed_writer, entry, 0);
}

static bool
has_key_of(const TupleTableSlot *entry, const Flow *route)
{
	Jsonb *key = DatumGetJsonbP(entry->tts_values[ENTRY_KEY]);
	bool is_same = JB_ROOT_COUNT(key) == (uint32) list_length(route->keys);

	foreach_ptr(char, name, route->keys)
		is_same &= getKeyJsonValueFromContainer(&key->root, name, (int) strlen(name), NULL) != NULL;
	return is_same;
}

/*
 * Retract an entry if it is of one of the routes.  A retired one, left by an earlier route of that
 * name, is stated anew: as a delete, unless its row comes.
 */
static void
withdraw_entry(FeedWriter *feed_writer, TupleTableSlot *entry, List *routes)
{
	const char *record = TextDatumGetCString(entry->tts_values[ENTRY_RECORD]);

	foreach_ptr(Flow, route, routes)
	{
		if (strcmp(route->name, record) != 0)
			continue;
		if (!entry->tts_isnull[ENTRY_VALUE])
			feed_writer_put(feed_writer, entry, -1);
		else if (feed_entry_is_retired(entry) && has_key_of(entry, route))
			feed_writer_put(feed_writer, entry, 0);
	}
}

/*
 * Retract all present entries of the routes that were read whole, so that netting leaves the
 * difference.
 */
static void
withdraw(FeedWriter *feed_writer, Oid relid, List *routes)
{
	MemoryContext row_context;

	if (routes == NIL)
		return;
	row_context = AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	foreach_oid(leaf, feed_table_leaves(relid))
	{
		Finder *finder = finder_open(feed_table_target(leaf), true);
		MemoryContext previous = MemoryContextSwitchTo(row_context);

		for (; finder_next(finder); MemoryContextReset(row_context))
			withdraw_entry(feed_writer, finder->row, routes);
		MemoryContextSwitchTo(previous);
		finder_close(finder);
	}
}

/* Return why a route must always read its source whole, or NULL if it can read the changes. */
const char *
route_why_whole(const ViewPlan *plan)
{
	const RangeTblEntry *source = rt_fetch(query_sole_item(plan->query), plan->query->rtable);

	return source->relkind == RELKIND_VIEW ?
			   psprintf("%s is a view", relation_name(source->relid)) :
			   plan->why_not_incremental;
}

/* Return why an input must be read whole this time, or NULL if its change logs are complete. */
static const char *
why_start_afresh(const Dataset *dataset, const FeedInput *input, bool full_refresh)
{
	if (input->flow->signature == NULL)
		return "it is new or has been changed";
	if (!view_plan_fits(input->plan, input->flow->signature))
		return "a view, function, type or table that it uses changed";
	foreach_ptr(Cursor, cursor, input->cursors)
	{
		if (!cursor->reader->started)
			return cursor_why_not_started(cursor);
	}
	return full_refresh ? "full_refresh was asked for" :
						  view_why_logs_are_incomplete(dataset, input->cursors);
}

static bool
may_have_changed(const FeedInput *input)
{
	foreach_ptr(Cursor, cursor, input->cursors)
	{
		if (backlog_rows(&cursor->backlog) > 0)
			return true;
	}
	return view_changes_by_itself(input->plan);
}

/* Act as the dataset's owner, with output styles that read back the same in any store. */
static void
enter_flow(const Dataset *dataset, const Flow *flow, SavedRole *saved)
{
	role_enter(dataset->owner, flow->settings, saved);
	guc_use_portable_styles();
}

/* Give the feed writer a route's changes, or all its present rows. */
static void
read_route(Routing *self, const FeedInput *route, bool is_whole, Tally *tally)
{
	Query *query = route->plan->query;
	TupleDesc desc = query_result_desc(query);
	List *columns = NIL;

	self->flow = route->flow;
	Assert(desc->natts > 0);
	for (int i = 0; i < desc->natts; i++)
		columns = lappend(columns, column_var(desc, i));
	if (is_whole)
	{
		prepare_entries(self, route, columns);
		tally->rows_in += (int64) query_run(query, NULL, (RowSink){put_present_row, self});
	}
	if (is_whole && !self->restates)
		return;
	self->counts_changes = !is_whole;
	prepare_entries(self, route, query_output_expressions(query));
	foreach_ptr(Cursor, cursor, route->cursors)
	{
		cursor_read(cursor, put_change, self);
		tally->rows_in += is_whole ? 0 : backlog_rows(&cursor->backlog);
	}
}

static void
add_store(TupleTableSlot *row, void *arg)
{
	StoreList *listing = arg;
	const TupleTableSlot *name = projection_apply(listing->to_text, row);
	MemoryContext previous = MemoryContextSwitchTo(listing->context);

	if (!name->tts_isnull[0])
		listing->stores = lappend(listing->stores, TextDatumGetCString(name->tts_values[0]));
	MemoryContextSwitchTo(previous);
}

/* Run the query for the list of stores, save the list, and return whether any opened or closed. */
static bool
read_stores(const Dataset *dataset, const FeedInput *input)
{
	List *terms =
		list_make1(as_text((Node *) column_var(query_result_desc(input->plan->query), 0)));
	StoreList listing = {projection_create(terms, ExecTypeFromExprList(terms)),
						 CurrentMemoryContext};

	(void) query_run(input->plan->query, NULL, (RowSink){add_store, &listing});
	return store_list_set(dataset->id, listing.stores) > 0;
}

/*
 * Save the signature of an input that was read whole.  If a log's reader is newer than the
 * snapshot, the log cannot go on from this state, so none is saved and the next refresh reads it
 * whole again.
 */
static void
note_read_whole(const Dataset *dataset, const FeedInput *input)
{
	Flow *flow = flow_by_name(dataset->id, input->flow->name);
	char *signature = input->plan->signature;

	foreach_ptr(Cursor, cursor, input->cursors)
	{
		if (cursor_is_newer_than_snapshot(cursor))
			signature = NULL;
	}
	if (string_equal(flow->signature, signature))
		return;
	flow->signature = signature;
	flow_save(flow);
}

/* What a refresh has read, for its method. */
typedef struct Outcome
{
	List *whole_routes;
	int routes;
	bool has_changes;
	bool has_read_stores;
	const char *reason;
} Outcome;

static void
take_input(Routing *routing, Dataset *dataset, const FeedInput *input, bool full_refresh,
		   Outcome *outcome, Tally *tally)
{
	bool is_route = input->flow->kind == FLOW_ROUTE;
	const char *why = why_start_afresh(dataset, input, full_refresh);
	SavedRole saved;

	outcome->routes += is_route;
	if (why == NULL && !may_have_changed(input))
		return;
	enter_flow(dataset, input->flow, &saved);
	if (is_route)
	{
		why = why ? why : route_why_whole(input->plan);
		if (routing->feed_writer == NULL)
			routing->feed_writer = feed_writer_begin(dataset, tally);

		/* A sink may have sent any state of a changed key in a refresh that then failed. */
		routing->restates = dataset->kind == DATASET_SINK && route_why_whole(input->plan) == NULL;
		read_route(routing, input, why != NULL, tally);
		outcome->has_changes = true;
	}
	else
	{
		outcome->has_changes |= read_stores(dataset, input);
		outcome->has_read_stores = true;
	}
	role_leave(&saved);
	if (why != NULL || !string_equal(input->flow->signature, input->plan->signature))
		note_read_whole(dataset, input);
	if (why != NULL && is_route)
		outcome->whole_routes = lappend(outcome->whole_routes, (Flow *) input->flow);
	if (why != NULL && is_route && outcome->reason == NULL)
		outcome->reason = psprintf("route %s was read whole: %s", input->flow->name, why);
}

/*
 * Bring the entries of a feed or an outbox up to date.  The caller holds the dataset's lock, and
 * then advances the cursors.
 */
void
feed_refresh(const Update *update, Dataset *dataset, List *inputs, bool full_refresh, Tally *tally)
{
	Routing routing = {0};
	Outcome outcome = {0};
	SavedRole saved;

	/* Stores that are ahead of a restored feed are put right even if nothing has changed. */
	if (dataset->kind == DATASET_FEED)
		numbering_prepare(dataset);
	foreach_ptr(FeedInput, input, inputs)
		take_input(&routing, dataset, input, full_refresh, &outcome, tally);
	dataset->rebuild_reason = NULL;
	if (routing.feed_writer != NULL)
	{
		role_enter(dataset->owner, routing.flow->settings, &saved);
		withdraw(routing.feed_writer, dataset->relid, outcome.whole_routes);
		feed_writer_end(routing.feed_writer);
		role_leave(&saved);
	}
	tally->dropped = routing.storeless;
	if (routing.storeless > 0)
		event_warn(update, dataset, "no store",
				   psprintf("rows that go to nobody, since their store is null: " INT64_FORMAT,
							routing.storeless),
				   NULL, "Give them a store, or route them as shared.");
	if (!outcome.has_changes)
		return;
	tally->reason = outcome.reason;
	if (tally->reason == NULL && outcome.has_read_stores)
		tally->reason = "the list of stores was read whole";
	if (tally->reason == NULL)
		tally->method = METHOD_INCREMENTAL;
	else if (list_length(outcome.whole_routes) == outcome.routes)
		tally->method = METHOD_FULL;
	else
		tally->method = METHOD_PARTIAL;
}
