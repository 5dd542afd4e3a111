/*
 * The tables, views, subqueries and WITH items in FROM.
 *
 * "queries" lists the query that has the item and then those around it.  That query may be a
 * correlated subquery of the level, but the item itself refers to no column outside.
 */
#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "catalog/definition.h"
#include "ivm/compile/compile.h"
#include "ivm/compile/item.h"
#include "ivm/compile/prune.h"
#include "ivm/compile/pushdown.h"
#include "ivm/compile/recompute.h"
#include "ivm/compile/recursive.h"
#include "ivm/compile/table.h"
#include "ivm/step/inspect.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/row.h"
#include "util/walk.h"

#define MAX_REPEATED_STEPS 24

/* What a query wants of one of its items. */
typedef struct Request
{
	const Bitmapset *read;
	List **conditions; /* see item_compile_filtered() */
	bool with_order;
} Request;

static List *
first_numbers(int count)
{
	return list_delete_first(row_first_columns(count + 1));
}

/* A copy of the query whose outputs go on with whatever else it is sorted by. */
static Query *
show_sort_keys(Query *query)
{
	List *junk = NIL;

	query = copyObject(query);
	foreach_node(SortGroupClause, clause, query->sortClause)
		get_sortgroupclause_tle(clause, query->targetList)->resjunk = false;
	foreach_node(TargetEntry, target, query->targetList)
	{
		if (target->resjunk)
			junk = lappend(junk, target);
	}
	query->targetList = list_concat(query_outputs(query), junk);
	foreach_node(TargetEntry, target, query->targetList)
		target->resno = foreach_current_index(target) + 1;
	return query;
}

/* Does the first of the queries sort its rows, or hand on those of one that does? */
static bool
is_sorted(const Level *level, List *queries)
{
	Query *query = linitial(queries);
	int rtindex = query_sole_item(query);
	RangeTblEntry *rte = rtindex > 0 ? rt_fetch(rtindex, query->rtable) : NULL;
	CommonTableExpr *cte;

	check_stack_depth();
	if (query->sortClause != NIL)
		return true;
	if (rte == NULL || cte_substitute_of(level, rte) || query->hasAggs || query->hasWindowFuncs ||
		query->groupClause || query->groupingSets || query->havingQual || query->distinctClause)
		return false;
	if (rte->rtekind == RTE_SUBQUERY)
		return is_sorted(level, lcons(rte->subquery, list_copy(queries)));
	if (rte->rtekind != RTE_CTE)
		return rte->relkind == RELKIND_VIEW && is_sorted(level, list_make1(view_query(rte->relid)));
	cte = query_find_cte(queries, rte, &queries);
	if (cte->cterecursive)
		return !rte->self_reference;
	return is_sorted(level, lcons(cte->ctequery, queries));
}

/* An item that has just the step's columns. */
FromItem
item_of_step(Step *step)
{
	return (FromItem){step, first_numbers(step->desc->natts)};
}

/* Compile an item that is a query: the first of the list.  with_order asks for its order too. */
FromItem
item_of_query(Level *level, List *queries, bool with_order)
{
	Query *query = linitial(queries);
	FromItem item = {.numbers = first_numbers(list_length(query_outputs(query)))};

	if (with_order && query->sortClause == NIL && is_sorted(level, queries))
	{
		item.step = compile_passing_order(level, queries, &item.order);
		return item;
	}
	with_order &= query->sortClause != NIL;
	if (with_order)
		query = show_sort_keys(query);
	item.step = compile_subquery(level, lcons(query, list_copy_tail(queries, 1)));
	if (with_order)
		item.order =
			level_sort_keys(&(Level){.query = query}, query->sortClause, step_vars(item.step, 0));
	return item;
}

/* Add to count the steps that a step's SQL spells out, but stop once those are many. */
static int
spelled_steps(const Step *step, int count)
{
	if (step_has_state(step))
		return count + 1;
	foreach_ptr(Step, operand, step_operands(step))
	{
		if (count <= MAX_REPEATED_STEPS)
			count = spelled_steps(operand, count);
	}
	return count + 1;
}

/*
 * Compile the first of the queries for its only reader, with outputs pruned and conditions pushed
 * down.
 */
static FromItem
compile_as_requested(Level *level, List *queries, const Request *request, bool is_barrier)
{
	Query *query = prune_outputs(linitial(queries), request->read);

	query = pushdown_into(query, request->conditions, is_barrier);
	return item_of_query(level, lcons(query, list_copy_tail(queries, 1)), request->with_order);
}

/*
 * Compile a plain WITH item: inlined if it has one reader, and otherwise to a step that its readers
 * share.
 */
static FromItem
compile_cte(Level *level, List *queries, const RangeTblEntry *rte, const Request *request)
{
	Compiler *compiler = level->compiler;
	CommonTableExpr *cte = query_find_cte(queries, rte, &queries);
	Query *query = castNode(Query, cte->ctequery);
	FromItem item = {.numbers = first_numbers(list_length(query_outputs(query)))};

	Assert(!cte->cterecursive);
	queries = lcons(query, queries);
	if (cte->cterefcount == 1 && cte->ctematerialized != CTEMaterializeAlways &&
		!contain_volatile_functions((Node *) query))
		return compile_as_requested(level, queries, request, false);
	if (request->with_order && is_sorted(level, queries) &&
		!contain_volatile_functions((Node *) query))
		return compile_as_requested(level, queries, &(Request){request->read, &(List *){NIL}, true},
									false);

	foreach_ptr(CommonTableExpr, known, compiler->ctes)
	{
		if (known == cte)
			item.step = list_nth(compiler->cte_steps, foreach_current_index(known));
	}
	if (item.step != NULL)
		return item;
	linitial(queries) = prune_outputs(query, prune_columns_of_cte(lsecond(queries), cte));
	item.step = compile_subquery(level, queries);

	/* Each reader repeats a step's SQL, which a chain of such items would double every time. */
	if (cte->ctematerialized == CTEMaterializeAlways ||
		(cte->cterefcount > 1 && spelled_steps(item.step, 0) > MAX_REPEATED_STEPS))
		item.step = step_stored(item.step);
	if (level->why == NULL)
	{
		compiler->ctes = lappend(compiler->ctes, cte);
		compiler->cte_steps = lappend(compiler->cte_steps, item.step);
	}
	return item;
}

static bool
is_security_barrier(Oid view)
{
	Relation relation = relation_open(view, AccessShareLock);
	bool is_barrier = RelationIsSecurityView(relation);

	relation_close(relation, NoLock);
	return is_barrier;
}

/*
 * Compile a table to a TABLE step, and a view by inlining it.  Where neither can be done, recompute
 * it.
 */
static FromItem
compile_relation(Level *level, Query *query, int rtindex, const Request *request)
{
	const Bitmapset *read = request->read;
	RangeTblEntry *rte = rt_fetch(rtindex, query->rtable);
	Oid owner = level->compiler->owner;
	bool is_view = rte->relkind == RELKIND_VIEW;
	char *why = is_view ? inspect_why_not_inlined(rte->relid, owner) :
						  inspect_why_no_log(query, rtindex, owner);
	FromItem item = {0};

	if (rte->tablesample != NULL || bms_is_member(SYSTEM_COLUMN, read))
		level_fail(level, "it samples a table, or reads a system column");
	if (why == NULL)
		relation_require_rights(rte->relid, owner, ACL_SELECT);
	if (why == NULL && is_view)
		return compile_as_requested(level, list_make1(view_query(rte->relid)), request,
									is_security_barrier(rte->relid));

	for (int number = -1; (number = bms_next_member(read, number)) >= 0;)
	{
		if (number != SYSTEM_COLUMN)
			item.numbers = lappend_int(item.numbers, number);
	}
	if (why == NULL)
		item.step = table_step(rte->relid, item.numbers, !rte->inh);
	else
		item.step = recompute_always(
			query_parse(sql_for_table(rte->relid, item.numbers, !rte->inh), NULL), why);
	return item;
}

/*
 * Compile an item of FROM.  with_order asks for the order of a subquery that has ORDER BY. The
 * conditions read the item alone. Those that all of its rows then meet are removed from the list.
 */
FromItem
item_compile_filtered(Level *level, List *queries, int rtindex, bool with_order, List **conditions)
{
	Query *query = linitial(queries);
	RangeTblEntry *rte = rt_fetch(rtindex, query->rtable);
	Request request = {query_columns_read(query, rtindex), conditions, with_order};
	CteSubstitute *substitute = cte_substitute_of(level, rte);
	List *around;

	if (substitute != NULL)
		return item_of_step(substitute->step);
	if (rte->rtekind == RTE_RELATION)
		return compile_relation(level, query, rtindex, &request);
	if (rte->rtekind == RTE_CTE && query_find_cte(queries, rte, &around)->cterecursive)
		return recursive_item(level, queries, rtindex, with_order);
	if (rte->rtekind == RTE_CTE)
		return compile_cte(level, queries, rte, &request);
	return compile_as_requested(level, lcons(rte->subquery, list_copy(queries)), &request, false);
}

FromItem
item_compile(Level *level, List *queries, int rtindex, bool with_order)
{
	return item_compile_filtered(level, queries, rtindex, with_order, &(List *){NIL});
}

/* Make a CTE substitute for an item that has this many columns. */
CteSubstitute *
cte_substitute_create(Level *level, const FromItem *item, int width)
{
	Compiler *compiler = level->compiler;
	CteSubstitute *substitute = palloc0(sizeof(CteSubstitute));

	substitute->name = psprintf("dlt_item_%d", list_length(compiler->substitutes));
	substitute->step = item->step;
	substitute->order = item->order;
	for (int i = 0; i < width; i++)
		substitute->columns = lappend_int(substitute->columns, -1);
	foreach_int(number, item->numbers)
	{
		if (number > 0)
			lfirst_int(list_nth_cell(substitute->columns, number - 1)) =
				foreach_current_index(number);
	}
	compiler->substitutes = lappend(compiler->substitutes, substitute);
	return substitute;
}

/*
 * Turn an entry into a reference to a CTE substitute.  It keeps its name and those of its columns,
 * and is then fit only to be deparsed.
 */
void
cte_substitute_take_place(const CteSubstitute *substitute, RangeTblEntry *rte)
{
	foreach_node(String, name, rte->eref->colnames)
	{
		if (strVal(name)[0] == '\0')
			strVal(name) = "dlt_dropped";
	}
	rte_change_kind(rte, RTE_CTE);
	rte->ctename = substitute->name;
	rte->ctelevelsup = 0;
	rte->subquery = NULL;
	rte->lateral = false;
	rte->alias = rte->eref;
}

/* Make SELECT * FROM a CTE substitute whose columns are the first of its step. */
Query *
cte_substitute_query(const CteSubstitute *substitute)
{
	List *vars = list_truncate(step_vars(substitute->step, 0), list_length(substitute->columns));
	Query *query = query_of_name(substitute->name, list_length(vars));

	foreach_ptr(Node, var, vars)
		(void) query_add_target(query, var, false);
	return query;
}

/* Return the CTE substitute that an entry refers to, or NULL. */
CteSubstitute *
cte_substitute_of(const Level *level, const RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_CTE)
		return NULL;
	foreach_ptr(CteSubstitute, substitute, level->compiler->substitutes)
	{
		if (strcmp(substitute->name, rte->ctename) == 0)
			return substitute;
	}
	return NULL;
}
