/*
 * Which datasets read which.
 *
 * No edges are stored.  They are read from the server's record of what each definition depends
 * on, and through any views between, which their owners may replace at any time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "pipeline/graph.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/role.h"

typedef struct Visit
{
	Oid relid;
	Dataset *dataset;
	int depth; /* how many datasets deep its inputs go; -1 while it is being visited */
} Visit;

typedef struct Traversal
{
	HTAB *visits;
	List *path;	 /* from the dataset being visited back to where we started */
	List *order; /* of Visit */
} Traversal;

/* The tables that a flow reads. */
List *
graph_flow_inputs(const Flow *flow)
{
	List *relations = list_make1_oid(internal_relation(flow->definition));
	List *tables = NIL;

	if (flow->kind == FLOW_SNAPSHOT && flow->terms != NULL)
		relations = lappend_oid(relations, internal_relation(flow->terms));
	for (int i = 0; i < list_length(relations); i++)
	{
		Oid relid = list_nth_oid(relations, i);
		char relkind = get_rel_relkind(relid);

		if (relkind == RELKIND_VIEW)
			relations = list_concat_unique_oid(relations, definition_relations(relid));
		else if (relkind == RELKIND_RELATION || relkind == RELKIND_PARTITIONED_TABLE ||
				 relkind == RELKIND_FOREIGN_TABLE || relkind == RELKIND_MATVIEW)
			tables = lappend_oid(tables, relid);
	}
	return tables;
}

static List *
graph_inputs(const Dataset *dataset)
{
	List *tables = NIL;

	foreach_ptr(Flow, flow, flow_list(dataset->id))
		tables = list_concat_unique_oid(tables, graph_flow_inputs(flow));
	return tables;
}

static void
report_cycle(const Traversal *traversal, Oid relid)
{
	List *names = NIL;

	foreach_ptr(Dataset, dataset, traversal->path)
	{
		names = lappend(names, dataset->name);
		if (dataset->relid == relid)
			break;
	}
	names = lcons(llast(names), names);
	ereport(
		ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
		errmsg("datasets form a cycle: %s", strings_join(names, " -> ")),
		errhint(
			"Change one of them, or a view between two, so that it no longer reads the one before it."));
}

/* Search depth-first from the dataset through its inputs, and return its depth. */
static int
visit(Traversal *traversal, Dataset *dataset)
{
	bool is_known;
	Visit *entry = hash_search(traversal->visits, &dataset->relid, HASH_ENTER, &is_known);
	int depth = 0;

	check_stack_depth();
	if (is_known && entry->depth < 0)
		report_cycle(traversal, dataset->relid);
	if (is_known)
		return entry->depth;
	entry->dataset = dataset;
	entry->depth = -1;
	traversal->path = lcons(dataset, traversal->path);
	foreach_oid(relid, graph_inputs(dataset))
	{
		Visit *known = hash_search(traversal->visits, &relid, HASH_FIND, NULL);
		Dataset *input = known ? known->dataset : dataset_by_relid(relid);
		int below = input ? visit(traversal, input) + 1 : 0;

		depth = Max(depth, below);
	}
	traversal->path = list_delete_first(traversal->path);
	traversal->order = lappend(traversal->order, entry);
	return entry->depth = depth;
}

static int
compare_visits(const ListCell *a, const ListCell *b)
{
	const Visit *first = lfirst(a);
	const Visit *second = lfirst(b);

	return first->depth != second->depth ? first->depth - second->depth :
										   first->dataset->id - second->dataset->id;
}

/* Return the datasets and all that they read, sorted topologically.  A cycle is an error. */
List *
graph_with_upstream(List *datasets)
{
	HASHCTL control = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(Visit),
					   .hcxt = CurrentMemoryContext};
	Traversal traversal = {
		hash_create("dlt graph", 32, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	List *ordered = NIL;

	foreach_ptr(Dataset, dataset, datasets)
		(void) visit(&traversal, dataset);
	list_sort(traversal.order, compare_visits);
	foreach_ptr(Visit, entry, traversal.order)
		ordered = lappend(ordered, entry->dataset);
	hash_destroy(traversal.visits);
	return ordered;
}

/* The datasets that read a table directly. */
List *
graph_readers(Oid relid)
{
	List *readers = NIL;

	foreach_ptr(Dataset, dataset, dataset_all())
	{
		if (list_member_oid(graph_inputs(dataset), relid))
			readers = lappend(readers, dataset);
	}
	return readers;
}

/* The other datasets that read any of the tables, nearest first.  A cycle does no harm here. */
List *
graph_downstream(List *relids)
{
	List *reached = list_copy(relids);
	List *datasets = dataset_all();
	List *inputs = NIL;
	List *downstream = NIL;

	foreach_ptr(Dataset, dataset, datasets)
		inputs = lappend(inputs, graph_inputs(dataset));
	for (int i = 0; i < list_length(reached); i++)
	{
		foreach_ptr(Dataset, dataset, datasets)
		{
			if (!list_member_oid(list_nth(inputs, foreach_current_index(dataset)),
								 list_nth_oid(reached, i)) ||
				list_member_oid(reached, dataset->relid))
				continue;
			reached = lappend_oid(reached, dataset->relid);
			downstream = lappend(downstream, dataset);
		}
	}
	return downstream;
}
