/*
 * Helping the planner with deltas.
 *
 * By itself the planner assumes 200 distinct values in any column of a tuplestore.  Two deltas of
 * 10,000 rows would then join to 500,000, for which it would rather scan the next table whole.  So
 * when it asks, we count.
 *
 * It is also quick to believe that a few filtered rows of one table lead to just a few of a large
 * one, and to join the delta last.  When it is wrong, the refresh costs what a rebuild would.  So a
 * join that no delta drives is charged at least a few scans of its largest table.  And one that a
 * delta does drive is never taken to give just a row or two, or the next delta would be read for
 * each.
 *
 * A rebuild has a like trouble.  The keys of a state go together, so a join on several is taken to
 * give one row, and a table is then scanned for each of the thousands that it does give.
 *
 * The hooks for all this are in place only while one of our queries is being planned.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "lib/hyperloglog.h"
#include "optimizer/cost.h"
#include "optimizer/paths.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"

#include "ivm/step/planning.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/role.h"
#include "util/row.h"

/* A sample tells little about distinct values, so this is large. */
#define COUNTED_ROWS 300000

#define UNDRIVEN_SCANS 4
#define FEWEST_JOINED_ROWS 20

typedef struct NamedRows
{
	EphemeralNamedRelationData relation;
	HeapTuple statistics[FLEXIBLE_ARRAY_MEMBER]; /* by column; NULL until asked for */
} NamedRows;

typedef struct Provider
{
	QueryEnvironment *environment;
	bool is_small;
	get_relation_stats_hook_type next_statistics_hook;
	set_join_pathlist_hook_type next_join_hook;
} Provider;

static Provider *provider = NULL;

/* As query_name_rows(), with room for statistics.  Call it again when the rows have changed. */
void
planning_name_rows(QueryEnvironment *environment, const char *name, Tuplestorestate *rows,
				   TupleDesc desc)
{
	NamedRows *named = palloc0(offsetof(NamedRows, statistics) + sizeof(HeapTuple) * desc->natts);

	query_name_rows(environment, name, rows, desc);
	named->relation = *get_ENR(environment, name);
	unregister_ENR(environment, name);
	register_ENR(environment, &named->relation);
}

/*
 * Estimate a column's distinct values by HyperLogLog.  As in pg_statistic, a negative result is a
 * share of the rows.
 */
static float4
count_distinct(EphemeralNamedRelation rows, int column)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(rows->md.tupdesc, &TTSOpsMinimalTuple);
	hyperLogLogState counter;
	double distinct;
	int count = 0;

	initHyperLogLog(&counter, 8);
	tuplestore_select_read_pointer(rows->reldata, 0);
	tuplestore_rescan(rows->reldata);
	for (; count < COUNTED_ROWS && tuplestore_gettupleslot(rows->reldata, true, false, slot);
		 count++)
		addHyperLogLog(&counter, row_rough_hash(slot, column, column + 1));
	ExecDropSingleTupleTableSlot(slot);
	distinct = Min(estimateHyperLogLog(&counter), count);
	return (float4) (distinct * 10 > count ? -distinct / count : distinct);
}

static HeapTuple
form_statistics(float4 distinct)
{
	Relation catalog = table_open(StatisticRelationId, AccessShareLock);
	Datum values[Natts_pg_statistic] = {0};
	bool nulls[Natts_pg_statistic] = {0};
	HeapTuple tuple;

	values[Anum_pg_statistic_stadistinct - 1] = Float4GetDatum(distinct);
	for (int i = Anum_pg_statistic_stanumbers1 - 1; i < Natts_pg_statistic; i++)
		nulls[i] = true;
	tuple = heap_form_tuple(RelationGetDescr(catalog), values, nulls);
	table_close(catalog, AccessShareLock);
	return tuple;
}

static HeapTuple
statistics_of(NamedRows *rows, int column)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(rows));

	if (rows->statistics[column] == NULL)
		rows->statistics[column] = form_statistics(count_distinct(&rows->relation, column));
	MemoryContextSwitchTo(previous);
	return rows->statistics[column];
}

static void
leave_tuple(HeapTuple tuple)
{
}

/* The get_relation_stats_hook: give the planner the distinct values in a column of a tuplestore. */
static bool
provide_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber column, VariableStatData *data)
{
	EphemeralNamedRelation rows =
		rte->rtekind == RTE_NAMEDTUPLESTORE ? get_ENR(provider->environment, rte->enrname) : NULL;

	if (rows == NULL || column < 1 || column > rows->md.tupdesc->natts)
		return provider->next_statistics_hook != NULL &&
			   provider->next_statistics_hook(root, rte, column, data);
	data->statsTuple = statistics_of((NamedRows *) rows, column - 1);
	data->freefunc = leave_tuple;
	return true;
}

static bool
has_delta(const PlannerInfo *root)
{
	foreach_node(RangeTblEntry, rte, root->parse->rtable)
	{
		if (rte->rtekind == RTE_NAMEDTUPLESTORE)
			return true;
	}
	return false;
}

/* Return the cost of scanning a join's largest table, or 0 unless the join is of tables alone. */
static Cost
largest_scan(const PlannerInfo *root, const RelOptInfo *join)
{
	Cost largest = 0;

	for (int i = -1; (i = bms_next_member(join->relids, i)) >= 0;)
	{
		const RelOptInfo *member = root->simple_rel_array[i];

		if (member != NULL && member->rtekind != RTE_RELATION)
			return 0;
		if (member != NULL)
			largest = Max(largest, member->pages * seq_page_cost + member->tuples * cpu_tuple_cost);
	}
	return largest;
}

static double
largest_delta(const PlannerInfo *root, const RelOptInfo *join)
{
	double largest = 0;

	for (int i = -1; (i = bms_next_member(join->relids, i)) >= 0;)
	{
		const RelOptInfo *member = root->simple_rel_array[i];

		if (member != NULL && member->rtekind == RTE_NAMEDTUPLESTORE)
			largest = Max(largest, member->tuples);
	}
	return largest;
}

static bool
joins_state(const PlannerInfo *root, const RelOptInfo *join)
{
	for (int i = -1; (i = bms_next_member(join->relids, i)) >= 0;)
	{
		const RangeTblEntry *rte = root->simple_rte_array[i];

		if (rte->rtekind == RTE_RELATION && get_rel_namespace(rte->relid) == internal_schema())
			return true;
	}
	return false;
}

/* The set_join_pathlist_hook: put floors under a join's rows and cost, as described at the top. */
static void
correct_join(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
			 JoinType type, JoinPathExtraData *extra)
{
	double least_rows = 0;
	Cost least_cost = 0;

	if (provider->is_small)
	{
		least_rows = largest_delta(root, join);
		least_cost = has_delta(root) ? UNDRIVEN_SCANS * largest_scan(root, join) : 0;
	}
	else if (joins_state(root, join))
		least_rows = Min(outer->rows, inner->rows);

	join->rows = Max(join->rows, Min(least_rows, FEWEST_JOINED_ROWS));
	if (provider->next_join_hook != NULL)
		provider->next_join_hook(root, join, outer, inner, type, extra);
	foreach_ptr(Path, path, join->pathlist)
	{
		if (path->param_info != NULL)
			continue;
		path->rows = join->rows;
		path->total_cost = Max(path->total_cost, least_cost);
	}
}

/*
 * The server takes each index lookup for a read from disk, and a row for nearly free, and so would
 * scan a table of millions for some thousands of rows.  And a delta within a subquery has to be
 * free to lead the whole join.
 */
static void
favour_lookups(void)
{
	guc_override("random_page_cost", "0.25");
	guc_override("seq_page_cost", "0.25");
	guc_override("cpu_tuple_cost", "0.02");
	guc_override("enable_mergejoin", "off");
	guc_override("from_collapse_limit", "16");
	guc_override("join_collapse_limit", "16");
}

/*
 * Call a function that plans queries on tuplestores that were named here, or on none.  With
 * is_small, they are expected to read a small part of their tables.
 */
void
planning_assist(QueryEnvironment *environment, bool is_small, void (*plan)(void *), void *arg)
{
	Provider own = {environment, is_small, get_relation_stats_hook, set_join_pathlist_hook};
	int guc_level = NewGUCNestLevel();

	/* No refresh can start within another, so this is never nested. */
	provider = &own;
	PG_TRY();
	{
		get_relation_stats_hook = provide_statistics;
		set_join_pathlist_hook = correct_join;
		if (is_small)
			favour_lookups();
		plan(arg);
	}
	PG_FINALLY();
	{
		get_relation_stats_hook = own.next_statistics_hook;
		set_join_pathlist_hook = own.next_join_hook;
		provider = NULL;
	}
	PG_END_TRY();
	AtEOXact_GUC(false, guc_level);
}
