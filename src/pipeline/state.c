/*
 * The state of a dataset in dlt.datasets: can its rows be trusted now?
 *
 * A dataset is only as good as all that is above it, so this is a depth-first search upstream.  It
 * goes through datasets that the caller cannot see, and tells of them only names and times, which
 * the server's catalogs and dlt_events tell as well.  Each dataset is judged once in a query.
 *
 * Nothing is locked, so changes can move downstream meanwhile.  Judging a dataset after those above
 * it means that such a change is seen in one place or the other.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "capture/buffer.h"
#include "capture/member.h"
#include "catalog/failure.h"
#include "pipeline/graph.h"
#include "pipeline/pending.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"

/* A table that the search has reached. */
typedef struct StateNode
{
	Oid relid;
	Dataset *dataset; /* NULL for any other table */
	bool is_judged;
	bool is_on_path; /* of the search */
	bool has_overlaps;
	List *overlaps; /* of StateNode: the datasets that hold some of the table's rows */

	char *failure;
	List *blockers;	 /* of StateNode: the failed datasets above it */
	Pending pending; /* its rows are its own, and the rest covers all above it too */
} StateNode;

/* What one call site has found out, for as long as this transaction changes nothing. */
typedef struct Search
{
	MemoryContext context;
	CommandId command;
	HTAB *nodes;
	SourceMemos memos;
} Search;

enum
{
	OUT_STATE,
	OUT_LAST_ERROR,
	OUT_PENDING_ROWS,
	OUT_STALENESS,
	OUT_BLOCKED_BY,
	OUT_COLUMNS
};

CHECKED_FUNCTION_INFO_V1(dlt_backlog);

static StateNode *
find_node(Search *search, Oid relid)
{
	bool is_known;
	StateNode *node = hash_search(search->nodes, &relid, HASH_ENTER, &is_known);

	if (is_known)
		return node;
	*node = (StateNode){relid, dataset_by_relid(relid)};

	/* It may have been dropped a moment ago. */
	if (node->dataset != NULL && !OidIsValid(node->dataset->owner))
		node->dataset = NULL;
	return node;
}

/* The datasets behind a table: itself, or those among its parents, partitions and children. */
static List *
find_overlaps(Search *search, Oid relid)
{
	StateNode *table = find_node(search, relid);

	if (table->has_overlaps)
		return table->overlaps;
	table->has_overlaps = true;
	if (table->dataset != NULL)
		return table->overlaps = list_make1(table);
	foreach_oid(relative, list_concat(member_ancestors(relid), member_list(relid)))
	{
		StateNode *node = find_node(search, relative);

		if (node->dataset != NULL)
			table->overlaps = lappend(table->overlaps, node);
	}
	return table->overlaps;
}

static List *
find_parents(Search *search, const Dataset *dataset)
{
	List *parents = NIL;

	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		foreach_oid(input, graph_flow_inputs(flow))
			parents = list_concat_unique_ptr(parents, find_overlaps(search, input));
	}
	return parents;
}

static void
judge_alone(Search *search, StateNode *node)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "dlt dataset state", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	const Dataset *dataset = node->dataset;
	const char *failure = dataset->lost ? dataset->lost : failure_find(dataset);

	node->pending = pending_find(dataset, &search->memos);
	if (dataset->last_refresh == 0)
	{
		/* Only a sink knows beforehand how many rows its first refresh will read. */
		node->pending.has_work = true;
		node->pending.is_uncounted |= dataset->kind != DATASET_SINK;
	}
	if (failure == NULL)
		failure = node->pending.obstacle;
	MemoryContextSwitchTo(previous);
	if (failure != NULL)
		node->failure = pstrdup(failure);
	node->pending.obstacle = NULL;
	MemoryContextDelete(scratch);
}

static void
inherit(StateNode *node, StateNode *parent)
{
	node->pending.has_work |= parent->pending.has_work;
	node->pending.is_uncertain |= parent->pending.is_uncertain;
	pending_note_time(&node->pending, parent->pending.oldest);
	if (node->blockers == NIL)
		node->blockers = list_copy(parent->blockers);
	else
		node->blockers = list_concat_unique_ptr(node->blockers, parent->blockers);
	if (parent->failure != NULL)
		node->blockers = list_append_unique_ptr(node->blockers, parent);
}

/* Find the state of a dataset, after those of all the datasets that it reads. */
static void
judge(Search *search, StateNode *node)
{
	List *parents;

	check_stack_depth();
	if (node->is_judged)
		return;
	parents = find_parents(search, node->dataset);
	node->is_on_path = true;
	foreach_ptr(StateNode, parent, parents)
	{
		/* Replacing a plain view can close a cycle, which every refresh then refuses. */
		if (parent->is_on_path)
			parent->failure = psprintf("datasets form a cycle: %s reads %s", node->dataset->name,
									   parent->dataset->name);
		else
			judge(search, parent);
	}
	node->is_on_path = false;
	judge_alone(search, node);
	foreach_ptr(StateNode, parent, parents)
		inherit(node, parent);
	node->blockers = list_delete_ptr(node->blockers, node);
	node->is_judged = true;
}

static const char *
state_name(const StateNode *node)
{
	if (node->failure != NULL)
		return "failed";
	if (node->blockers != NIL)
		return "blocked";
	if (node->dataset->last_refresh == 0)
		return "new";
	if (node->pending.has_work)
		return "stale";
	return node->pending.is_uncertain ? "refreshed" : "fresh";
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

static Datum
blocker_names(const StateNode *node)
{
	List *names = NIL;

	foreach_ptr(StateNode, blocker, node->blockers)
		names = lappend(names, blocker->dataset->name);
	list_sort(names, compare_names);
	return strings_to_array(names);
}

static HeapTuple
make_row(TupleDesc desc, const StateNode *node)
{
	const Pending *pending = &node->pending;
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz since = pending->oldest != 0 ? Min(pending->oldest, now) : now;
	Datum values[OUT_COLUMNS] = {0};
	bool nulls[OUT_COLUMNS] = {0};

	values[OUT_STATE] = CStringGetTextDatum(state_name(node));
	nulls[OUT_LAST_ERROR] = node->failure == NULL || !relation_is_owned(node->relid);
	if (!nulls[OUT_LAST_ERROR])
		values[OUT_LAST_ERROR] = CStringGetTextDatum(node->failure);
	nulls[OUT_PENDING_ROWS] = pending->is_uncounted;
	values[OUT_PENDING_ROWS] = Int64GetDatum(pending->rows);

	/* With no time to go by, only a dataset that is known to wait for nothing has an age of 0. */
	nulls[OUT_STALENESS] = pending->oldest == 0 && (pending->has_work || pending->is_uncertain);
	values[OUT_STALENESS] =
		DirectFunctionCall2(timestamp_mi, TimestampTzGetDatum(now), TimestampTzGetDatum(since));
	nulls[OUT_BLOCKED_BY] = node->blockers == NIL;
	if (!nulls[OUT_BLOCKED_BY])
		values[OUT_BLOCKED_BY] = blocker_names(node);
	return heap_form_tuple(desc, values, nulls);
}

/* The call site's search, begun anew if the query has refreshed or written something since. */
static Search *
get_search(FmgrInfo *call_site)
{
	Search *search = call_site->fn_extra;
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(StateNode)};

	if (search != NULL && search->command == GetCurrentCommandId(false))
		return search;
	if (search != NULL)
		MemoryContextDelete(search->context);
	call_site->fn_extra = NULL;
	control.hcxt = AllocSetContextCreate(call_site->fn_mcxt, "dlt states", ALLOCSET_DEFAULT_SIZES);
	search = MemoryContextAlloc(control.hcxt, sizeof(Search));
	*search =
		(Search){control.hcxt,
				 GetCurrentCommandId(false),
				 hash_create("dlt states", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
				 {control.hcxt}};
	return call_site->fn_extra = search;
}

/* dlt_internal.dataset_state(): null for what is no dataset, or is not the caller's to see. */
Datum
dlt_backlog(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Search *search;
	MemoryContext previous;
	StateNode *node;
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	extension_check_version(ERROR);
	if (!relation_is_visible(relid))
		PG_RETURN_NULL();
	buffer_flush_all();
	CommandCounterIncrement();

	search = get_search(fcinfo->flinfo);
	previous = MemoryContextSwitchTo(search->context);
	node = find_node(search, relid);
	if (node->dataset != NULL)
		judge(search, node);
	MemoryContextSwitchTo(previous);
	if (node->dataset == NULL)
		PG_RETURN_NULL();
	PG_RETURN_DATUM(HeapTupleGetDatum(make_row(BlessTupleDesc(desc), node)));
}
