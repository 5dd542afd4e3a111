/*
 * Running the queries of a view's steps, and keeping their plans.
 *
 * Planning a wide join takes longer than running it for a small change.  Plans are kept in the
 * server's plan cache, which follows DDL and ANALYZE, and are made again when a delta or a table is
 * no longer near the size that it was planned for.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "storage/bufmgr.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/rel.h"

#include "ivm/step/planning.h"
#include "ivm/step/statement.h"
#include "ivm/step/step.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/role.h"

#define MAX_CACHED 256

/* A plan serves for sizes within this factor, where sizes up to about the slack are all alike. */
#define SIZE_FACTOR 4
#define SIZE_SLACK 4

typedef struct CachedStatement
{
	CachedPlanSource *source;
	int generation; /* of the plan that the sizes are for */
	double *sizes;	/* by range table entry */
} CachedStatement;

struct StatementCache
{
	MemoryContext context;
	List *cached;
	MemoryContextCallback callback;
};

typedef struct Planning
{
	StatementCache *cache;
	QueryEnvironment *environment;
	const Statement *statement;
	bool is_cached;
	CachedPlan *plan;
} Planning;

typedef struct ScanSearch
{
	double rows;	   /* the most that were read of one source, in any way */
	double whole_rows; /* in one pass of each scan of a whole table */
	double most;
	Oid table;
} ScanSearch;

static void
drop_plans(void *cache)
{
	foreach_ptr(CachedStatement, cached, ((StatementCache *) cache)->cached)
		DropCachedPlan(cached->source);
}

/* Make a cache of plans, which lasts as long as the current memory context. */
StatementCache *
statement_cache_create(void)
{
	StatementCache *cache = palloc0(sizeof(StatementCache));

	cache->context = CurrentMemoryContext;
	cache->callback = (MemoryContextCallback){drop_plans, cache};
	MemoryContextRegisterResetCallback(cache->context, &cache->callback);
	return cache;
}

/* The bytes of the statements and their plans, which lie outside the cache's own context. */
Size
statement_cache_size(const StatementCache *cache)
{
	Size size = 0;

	foreach_ptr(CachedStatement, cached, cache->cached)
	{
		size += MemoryContextMemAllocated(cached->source->context, true);
		if (cached->source->gplan != NULL)
			size += MemoryContextMemAllocated(cached->source->gplan->context, true);
	}
	return size;
}

/* Return the rows of a tuplestore, or the pages of a table.  The plan has locked its tables. */
static double
present_size(const RangeTblEntry *rte, QueryEnvironment *environment)
{
	Relation table;
	double pages;

	if (rte->rtekind == RTE_NAMEDTUPLESTORE)
		return get_ENR(environment, rte->enrname)->md.enrtuples;
	if (rte->rtekind != RTE_RELATION || rte->relkind != RELKIND_RELATION)
		return 0;
	table = table_open(rte->relid, AccessShareLock);
	pages = RelationGetNumberOfBlocks(table);
	table_close(table, NoLock);
	return pages;
}

/*
 * Are the plan's tables and deltas still near the sizes that it was made for?  For a plan that has
 * just been made, note their sizes and return true.
 */
static bool
sizes_fit(const Planning *planning, CachedStatement *cached)
{
	List *rtable = linitial_node(PlannedStmt, planning->plan->stmt_list)->rtable;
	bool is_new = cached->generation != planning->plan->generation;

	if (is_new)
	{
		cached->generation = planning->plan->generation;
		cached->sizes = repalloc(cached->sizes, sizeof(double) * (list_length(rtable) + 1));
	}
	foreach_node(RangeTblEntry, rte, rtable)
	{
		double *planned = &cached->sizes[foreach_current_index(rte)];
		double size = present_size(rte, planning->environment) + SIZE_SLACK;

		if (is_new)
			*planned = size;
		else if (size > *planned * SIZE_FACTOR || size * SIZE_FACTOR < *planned)
			return false;
	}
	return true;
}

static CachedPlanSource *
prepare(const Planning *planning)
{
	const char *sql = planning->statement->sql;
	RawStmt *raw = linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT));
	CachedPlanSource *source = CreateCachedPlan(raw, sql, CMDTAG_SELECT);
	bool is_parallel = !planning->is_cached && planning->statement->sink.only_collects;

	CompleteCachedPlan(source,
					   pg_analyze_and_rewrite_fixedparams(raw, sql, NULL, 0, planning->environment),
					   NULL, NULL, 0, NULL, NULL, is_parallel ? CURSOR_OPT_PARALLEL_OK : 0, false);
	SaveCachedPlan(source);
	return source;
}

/* Find the statement in the cache, or prepare and add it.  A full cache reuses its last entry. */
static CachedStatement *
find_cached(const Planning *planning)
{
	StatementCache *cache = planning->cache;
	CachedPlanSource *source;
	MemoryContext previous;
	CachedStatement *cached;

	foreach_ptr(CachedStatement, known, cache->cached)
	{
		if (strcmp(known->source->query_string, planning->statement->sql) == 0)
			return known;
	}
	source = prepare(planning);
	previous = MemoryContextSwitchTo(cache->context);
	if (list_length(cache->cached) < MAX_CACHED)
	{
		cached = palloc(sizeof(CachedStatement));
		cached->sizes = palloc(sizeof(double));
		cache->cached = lappend(cache->cached, cached);
	}
	else
	{
		cached = llast(cache->cached);
		DropCachedPlan(cached->source);
	}
	MemoryContextSwitchTo(previous);
	cached->source = source;
	cached->generation = -1;
	return cached;
}

static void
get_plan(void *arg)
{
	Planning *planning = arg;
	CachedStatement *cached = find_cached(planning);
	CachedPlanSource *source;

	/*
	 * Disable Memoize for delta joins: the planner overestimates how often their keys repeat.
	 * Lookups, which include correlated subqueries, gain enough from it to be worth that risk.
	 */
	if (!planning->statement->watches_scans && planning->is_cached)
		guc_override("enable_memoize", "off");
	if (planning->statement->avoids_scans)
	{
		guc_override("enable_seqscan", "off");
		guc_override("enable_hashjoin", "off");
	}
	planning->plan =
		GetCachedPlan(cached->source, NULL, CurrentResourceOwner, planning->environment);
	if (sizes_fit(planning, cached))
		return;

	/* The plan was made for other sizes.  Prepare the statement anew to get another. */
	ReleaseCachedPlan(planning->plan, CurrentResourceOwner);
	source = prepare(planning);
	DropCachedPlan(cached->source);
	cached->source = source;
	cached->generation = -1;
	planning->plan = GetCachedPlan(source, NULL, CurrentResourceOwner, planning->environment);
	(void) sizes_fit(planning, cached);
}

/* Raise an error unless the plan gives the expected types, by which its rows are taken apart. */
static void
check_types(const PlannedStmt *plan, TupleDesc desc)
{
	int column = 0;
	bool fits = true;

	foreach_node(TargetEntry, target, plan->planTree->targetlist)
	{
		if (target->resjunk)
			continue;
		fits &= column < desc->natts && getBaseType(exprType((Node *) target->expr)) ==
											getBaseType(TupleDescAttr(desc, column)->atttypid);
		column++;
	}
	if (!fits || column != desc->natts)
		ereport(ERROR, errcode(ERRCODE_MOST_SPECIFIC_TYPE_MISMATCH),
				errmsg("a step of the view gave other types than the query does"),
				errhint("Define the view with refresh_policy => 'full'."));
}

/* Add up, from the instrumentation of a plan that has run, how much of the sources it read. */
static bool
count_scans(PlanState *node, ScanSearch *search)
{
	Instrumentation *counts = node->instrument;
	bool reads_table = IsA(node, SeqScanState) || IsA(node, IndexScanState) ||
					   IsA(node, IndexOnlyScanState) || IsA(node, BitmapHeapScanState);

	if (reads_table && counts != NULL &&
		RelationGetNamespace(((ScanState *) node)->ss_currentRelation) != internal_schema())
	{
		Oid table = RelationGetRelid(((ScanState *) node)->ss_currentRelation);
		double size = relation_estimate_rows(table);
		double rows;

		InstrEndLoop(counts);
		rows = counts->ntuples + counts->nfiltered1;
		search->rows = Max(search->rows, Min(rows, size));
		rows /= Max(counts->nloops, 1);
		if (!IsA(node, SeqScanState) && rows < size * NEARLY_ALL)
			rows = 0;
		search->whole_rows += rows;
		if (rows > search->most)
		{
			search->most = rows;
			search->table = table;
		}
	}
	return planstate_tree_walker(node, count_scans, search);
}

static void
note_scans(QueryDesc *query, void *arg)
{
	Statement *statement = arg;
	ScanSearch search = {0};

	(void) count_scans(query->planstate, &search);
	statement->source_rows = search.rows;
	if (search.whole_rows > MANY_ROWS)
		statement->table_read_whole = search.table;
}

/*
 * Plan and run a statement.  With a cache, it is planned as suits small deltas, and the plan is
 * kept.  Without one, it is planned as usual, and may run in parallel.
 */
void
statement_run(StatementCache *cache, QueryEnvironment *environment, Statement *statement)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt statement", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Planning planning = {cache ? cache : statement_cache_create(), environment, statement};
	PlannedStmt *plan;

	elog(DEBUG2, "dlt runs: %s", statement->sql);
	planning.is_cached = cache != NULL;
	CommandCounterIncrement();
	planning_assist(environment, cache != NULL, get_plan, &planning);
	plan = linitial_node(PlannedStmt, planning.plan->stmt_list);
	check_types(plan, statement->desc);
	statement->rows = query_execute(plan, statement->sql, environment, statement->sink,
									statement->watches_scans ? note_scans : NULL, statement);
	ReleaseCachedPlan(planning.plan, CurrentResourceOwner);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}
