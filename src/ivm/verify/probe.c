/*
 * Finding the parts of a query that meet rows in no stated order.
 *
 * Whether an ORDER BY is total depends on the data.  So the query is run with a hidden output for
 * each call that could show an order, which notes whether that call meets any peers.  A call that
 * meets none has one right result, and gets no leeway.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "ivm/compile/accumulator.h"
#include "ivm/step/expr.h"
#include "ivm/verify/order.h"
#include "ivm/verify/probe.h"
#include "ivm/verify/tie_breaker.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/query.h"
#include "util/sorter.h"
#include "util/walk.h"

typedef struct Probe
{
	Node *call;			 /* NULL for DISTINCT ON */
	TieBreaker *breaker; /* NULL if ties have to be assumed */
} Probe;

static Probe *
probe_create(Node *call)
{
	Probe *probe = palloc0(sizeof(Probe));

	probe->call = copyObject(call);
	return probe;
}

/* Have the level note whether there are ever more rows than places in the order. */
static Probe *
watch(Query *level, Probe *probe, Node *rows, Node *places)
{
	probe->breaker = tie_breaker_create_watcher();
	(void) query_add_target(level, tie_breaker_watch(probe->breaker, rows, places), true);
	return probe;
}

/*
 * Have a window count each row's peers.  None can be sorted by another's result, so ties are then
 * assumed.
 */
static Probe *
watch_peers(Query *level, Probe *probe, List *partition, List *order)
{
	WindowClause *peers = makeNode(WindowClause);
	WindowFunc *count = makeNode(WindowFunc);

	if (contain_windowfuncs((Node *) get_sortgrouplist_exprs(order, level->targetList)))
		return probe;
	peers->partitionClause = copyObject(partition);
	peers->orderClause = copyObject(order);
	peers->frameOptions = FRAMEOPTION_NONDEFAULT | FRAMEOPTION_RANGE |
						  FRAMEOPTION_START_CURRENT_ROW | FRAMEOPTION_END_CURRENT_ROW;
	peers->winref = count->winref = list_length(level->windowClause) + 1;
	level->windowClause = lappend(level->windowClause, peers);
	level->hasWindowFuncs = true;
	count->winfnoid = F_COUNT_;
	count->wintype = INT8OID;
	count->winstar = count->winagg = true;
	return watch(level, probe, (Node *) count, make_int8(1));
}

/* count(DISTINCT ROW(keys)), or NULL if one of the keys cannot be compared in that way. */
static Aggref *
count_places(List *keys)
{
	RowExpr *row = makeNode(RowExpr);
	SortGroupClause *clause = makeNode(SortGroupClause);
	TypeCacheEntry *type = lookup_type_cache(RECORDOID, TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);
	Aggref *count;

	foreach_ptr(Node, key, keys)
	{
		if (!type_is_sortable(exprType(key)))
			return NULL;
		row->colnames = lappend(row->colnames, makeString("key"));
	}
	row->args = copyObject(keys);
	row->row_typeid = RECORDOID;
	count = make_aggregate(F_COUNT_ANY, (Node *) row);
	clause->tleSortGroupRef = linitial_node(TargetEntry, count->args)->ressortgroupref = 1;
	clause->eqop = type->eq_opr;
	clause->sortop = type->lt_opr;
	count->aggdistinct = list_make1(clause);
	return count;
}

static Probe *
watch_aggregate(Query *level, Probe *probe, const Aggref *call)
{
	Aggref *rows = make_aggregate(F_COUNT_, NULL);
	Aggref *places;

	rows->aggstar = true;
	rows->aggfilter = copyObject(call->aggfilter);
	if (call->aggorder == NIL)
		return watch(level, probe, (Node *) rows, make_int8(1));
	places = count_places(get_sortgrouplist_exprs(call->aggorder, call->args));
	if (places == NULL)
		return probe;
	places->aggfilter = copyObject(call->aggfilter);
	return watch(level, probe, (Node *) rows, (Node *) places);
}

/*
 * Watch the rows of an ARRAY sublink, if a window can: it comes before DISTINCT, and not on a set
 * operation.
 */
static Probe *
watch_array(Query *subquery, Probe *probe)
{
	if (subquery->setOperations != NULL || subquery->distinctClause != NIL ||
		subquery->hasTargetSRFs)
		return probe;
	return watch_peers(subquery, probe, NIL, subquery->sortClause);
}

static bool
find_calls(Node *node, List **calls)
{
	if (node == NULL)
		return false;
	if (IsA(node, WindowFunc) || (IsA(node, Aggref) && ((Aggref *) node)->agglevelsup == 0) ||
		(IsA(node, SubLink) && ((SubLink *) node)->subLinkType == ARRAY_SUBLINK))
		*calls = lappend(*calls, node);
	return expression_tree_walker(node, find_calls, (void *) calls);
}

/* The calls of a level that could show an order, each with a probe that is yet to watch it. */
static void
list_calls(Query *level, List **calls, List **probes)
{
	List *all = NIL;

	(void) find_calls((Node *) list_make3(level->targetList, level->havingQual, level->jointree),
					  &all);
	foreach_ptr(Node, call, all)
	{
		if (order_leeway(level, call) == 0)
			continue;
		*calls = lappend(*calls, list_make2(level, call));
		*probes = lappend(*probes, probe_create(flatten_group_exprs(NULL, level, call)));
	}
}

static List *
add_probes(Query *query)
{
	List *levels = query_levels(query);
	List *calls = NIL;
	List *probes = NIL;

	/* A probe copies its call, so all are made before the query changes. */
	foreach_node(Query, level, levels)
		list_calls(level, &calls, &probes);
	foreach_ptr(List, pair, calls)
	{
		Probe *probe = list_nth(probes, foreach_current_index(pair));
		Query *level = linitial(pair);
		Node *call = lsecond(pair);

		if (IsA(call, WindowFunc))
		{
			const WindowClause *window = order_window_of(level, (WindowFunc *) call);

			(void) watch_peers(level, probe, window->partitionClause, window->orderClause);
		}
		else if (IsA(call, Aggref))
			(void) watch_aggregate(level, probe, (Aggref *) call);
		else
			(void) watch_array((Query *) ((SubLink *) call)->subselect, probe);
	}
	foreach_node(Query, level, levels)
	{
		if (level->hasDistinctOn && !level->hasTargetSRFs)
			probes = lappend(probes, watch_peers(level, probe_create(NULL), NIL,
												 list_concat_unique(list_copy(level->sortClause),
																	level->distinctClause)));
	}
	return probes;
}

static void
run_query(void *query)
{
	/* The tie-breakers are this process's, and this sink allows no parallel workers. */
	(void) query_run(query, NULL, sink_to_nowhere());
}

/*
 * Run a query whose views are expanded, and return the ties that it met.  If its data causes an
 * error, the ties so far count.
 */
Ties
probe_ties(const Query *query)
{
	Query *watched = copyObjectImpl(query);
	Ties ties = {0};
	List *volatile probes = NIL;

	PG_TRY();
	{
		probes = add_probes(watched);
		if (probes != NIL)
			(void) attempt(run_query, watched);
	}
	PG_FINALLY();
	{
		tie_breakers_forget();
	}
	PG_END_TRY();

	foreach_ptr(Probe, probe, probes)
	{
		if (probe->breaker != NULL && !tie_breaker_saw_ties(probe->breaker))
			continue;
		if (probe->call == NULL)
			ties.picks_rows = true;
		else
			ties.calls = lappend(ties.calls, probe->call);
	}
	return ties;
}
