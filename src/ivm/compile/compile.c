/*
 * Compiling a view's query to steps.
 *
 * Each level of the query becomes steps that work from deltas if it can, and otherwise one step
 * that recomputes it.  A level that cannot even be run by itself, because it reads a WITH item of
 * the query around it, passes the trouble outward.  So every query compiles.
 *
 * Levels never refer to the columns of one another: correlated subqueries are not levels, but are
 * taken care of by the level that has them.  No query is changed in place.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "ivm/compile/aggregate.h"
#include "ivm/compile/compile.h"
#include "ivm/compile/constant.h"
#include "ivm/compile/endless.h"
#include "ivm/compile/from.h"
#include "ivm/compile/grouping.h"
#include "ivm/compile/known.h"
#include "ivm/compile/recompute.h"
#include "ivm/compile/setop.h"
#include "ivm/compile/sublink.h"
#include "ivm/compile/top.h"
#include "ivm/compile/window.h"
#include "util/compat.h"
#include "util/walk.h"

/* The ORDER BY that decides which rows there are, if it does. */
static List *
deciding_order(const Query *query)
{
	return query_has_limit(query) || query->hasDistinctOn ? query->sortClause : NIL;
}

/* Does the query keep some rows and drop others that its order does not tell apart? */
static bool
breaks_ties(const Query *query)
{
	return query->hasDistinctOn ||
		   (query_has_limit(query) &&
			(query->limitOffset != NULL || query->limitOption != LIMIT_OPTION_WITH_TIES));
}

/* Is the entry an output, or does it decide which rows there are? */
static bool
is_needed(Level *level, const TargetEntry *target, Node *value)
{
	const Query *query = level->query;
	List *clauses = list_concat_copy(deciding_order(query), query->distinctClause);
	bool is_key = target->ressortgroupref != 0 &&
				  get_sortgroupref_clause_noerr(target->ressortgroupref, clauses) != NULL;

	/* The server expands those after it has sorted, and in the order of the function. */
	if (expression_returns_set(value) && !is_key && breaks_ties(query))
		level_fail(level, "it picks among the rows of a set-returning function by no order");
	return is_key || !target->resjunk || expression_returns_set(value);
}

/*
 * Compile a level from its FROM clause up to its select list.  *columns gets the Var for each entry
 * of the target list, or NULL for one that is not needed.
 */
static Rows *
compile_select(Level *level, List **columns)
{
	Query *query = level->query;
	List *targets = NIL;
	List *having = expr_conjuncts(level_expression(level, query->havingQual));
	List *needed = NIL;
	List *vars = NIL;
	InnerJoin *join;

	foreach_node(TargetEntry, target, query->targetList)
		targets = lappend(targets, level_expression(level, (Node *) target->expr));
	join = from_compile(level, list_make2(targets, having));
	if (query->hasAggs || query->groupClause || query->groupingSets || query->havingQual)
		join = grouping_compile(join, &targets, having);
	join = windows_compile(join, &targets);

	foreach_node(TargetEntry, target, query->targetList)
	{
		Node *value = list_nth(targets, foreach_current_index(target));
		Var *var = is_needed(level, target, value) ? level_new_var(level, value) : NULL;

		*columns = lappend(*columns, var);
		if (var == NULL)
			continue;
		needed = lappend(needed, value);
		vars = lappend(vars, var);
	}
	if (query->distinctClause != NIL && !query->hasDistinctOn)
		level->arrival = NIL;
	needed = list_concat(needed, sort_key_values(level->arrival));
	vars = list_concat(vars, sort_key_values(level->arrival));
	needed = sublinks_lift(join, needed, NIL);
	return join_project(join, needed, vars);
}

/*
 * Compile one level: its set operation or select list, then DISTINCT, then LIMIT.  If that sets
 * level->why, the step has the right columns but is of no other use.
 */
static Step *
compile_level(Level *level)
{
	Query *query = level->query;
	List *columns = NIL;
	List *outputs = NIL;
	List *distinct;
	List *order;
	Rows *rows;

	level_fail(level, known_why_not(query));
	endless_refuse(level);
	if (level->why != NULL)
		return step_create(STEP_SELECT, NIL, query_output_expressions(query));
	if (query->setOperations != NULL)
	{
		rows = set_operation_compile(level, query->setOperations);
		columns = rows->columns;
	}
	else
		rows = compile_select(level, &columns);

	distinct = level_sort_keys(level, query->distinctClause, columns);
	order = level_sort_keys(level, deciding_order(query), columns);
	foreach_ptr(SortKey, key, distinct)
	{
		if (!query->hasDistinctOn && !sort_key_has_default_equality(key))
			level_fail(level, "it groups by an operator of its own");
	}
	if (query->hasDistinctOn)
		rows = distinct_on_compile(level, rows, distinct, list_concat_copy(order, level->arrival));
	else if (distinct != NIL)
		rows = aggregate_distinct(level, rows);
	if (order == NIL)
		order = query->hasDistinctOn ? distinct : level->arrival;
	if (query_has_limit(query))
		rows = top_compile(level, rows, order);

	foreach_node(TargetEntry, target, query_outputs(query))
		outputs = lappend(outputs, list_nth(columns, target->resno - 1));
	if (level->passes_order)
		outputs = list_concat(outputs, sort_key_values(level->arrival));
	rows = join_project(join_of(level, rows), outputs, outputs);

	/* OFFSET 0 keeps the conditions of the query around it from seeing rows that it rejects. */
	return query->limitOffset != NULL ? step_stored(rows->step) : rows->step;
}

/*
 * Compile the first of the queries to steps, or else to one RECOMPUTE step.  Returns NULL, with
 * *why set, if it can be neither maintained nor run by itself.
 */
static Step *
compile_query(Compiler *compiler, List *queries, const char **why)
{
	List *folded = constants_fold(queries);
	Level level = {.compiler = compiler, .query = linitial(folded), .queries = folded};
	Step *step;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	step = compile_level(&level);
	*why = level.why;
	if (level.why == NULL)
		return step;
	if (query_refers_outward(level.query, true))
		return NULL;
	step = recompute_on_change(level.query, compiler->owner, level.why);
	step->may_be_endless = list_length(queries) > 1 && endless_is_streamed(&level);
	return step;
}

/* Compile the first of the queries, which the others are around, for a level that reads it. */
Step *
compile_subquery(Level *level, List *queries)
{
	const char *why;
	Step *step = compile_query(level->compiler, queries, &why);

	if (step != NULL)
		return step;
	level_fail(level, why);
	return step_create(STEP_SELECT, NIL, query_output_expressions(linitial(queries)));
}

/*
 * As compile_subquery(), for a query that hands on a sorted subquery's rows.  *order gets their
 * order.
 */
Step *
compile_passing_order(Level *level, List *queries, List **order)
{
	Level own = {level->compiler, linitial(queries), queries, .passes_order = true};
	Step *step = compile_level(&own);
	List *keys = list_copy_tail(step_vars(step, 0), list_length(query_outputs(own.query)));

	level_fail(level, own.why);
	foreach_ptr(SortKey, key, own.arrival)
		key->value = list_nth(keys, foreach_current_index(key));
	*order = own.arrival;
	return step;
}

/* As compile_subquery(), for the subquery of EXISTS, whose outputs do not matter. */
Rows *
compile_existence(Level *level, List *queries, Query *query)
{
	query = copyObject(query);
	query_drop_needless_limit(query);
	if (query_only_filters(query))
		query_drop_outputs(query);
	return rows_of(level, compile_subquery(level, lcons(query, list_copy(queries))));
}

/* Compile a view's query, and return its last step.  The caller acts as the owner. */
Step *
steps_compile(Query *query, Oid owner)
{
	Compiler compiler = {.owner = owner};
	const char *why;

	return compile_query(&compiler, list_make1(query), &why);
}
