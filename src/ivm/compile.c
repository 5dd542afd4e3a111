/*
 * Compiling a view's query to steps.
 *
 * Each level of the query becomes steps that work from deltas if it can, and otherwise one step
 * that recomputes it.  A level that cannot even be run by itself, because it refers to the query
 * around it, passes the trouble outward.  So every query compiles.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/member.h"
#include "catalog/definition.h"
#include "ivm/aggregate.h"
#include "ivm/compile.h"
#include "ivm/inspect.h"
#include "ivm/recompute.h"
#include "ivm/sql.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/row.h"
#include "util/walk.h"

typedef struct Compiler
{
	Oid owner;
	List *ctes;		 /* those compiled so far */
	List *cte_steps; /* and what they became */
	const char *why; /* the last thing that could not be compiled */
} Compiler;

/* The FROM clause of one level, as it is being flattened. */
typedef struct Scope
{
	Compiler *compiler;
	List *levels; /* this query, and then those around it */
	Query *query;
	List *inputs;
	List *functions;
	List *quals;
	int width;
	List **columns; /* for each range table entry, the numbers of the columns that it gives */
	int *offsets;	/* and where the first of them is */
	bool has_failed;
} Scope;

static Step *compile_query(Compiler *compiler, List *levels);

static Step *
give_up(Compiler *compiler, const char *why)
{
	compiler->why = why;
	return NULL;
}

static List *
member_numbers(const Bitmapset *set)
{
	List *numbers = NIL;
	int member = -1;

	while ((member = bms_next_member(set, member)) >= 0)
		numbers = lappend_int(numbers, member);
	return numbers;
}

static Step *
table_step(Oid relid, List *columns)
{
	Relation table = table_open(relid, AccessShareLock);
	List *key = member_primary_key(relid);
	List *vars = NIL;
	Step *step;

	foreach_int(number, columns)
		vars = lappend(vars, number > 0 ? column_var(RelationGetDescr(table), number - 1) :
										  makeVar(1, 0, table->rd_rel->reltype, -1, InvalidOid, 0));
	table_close(table, NoLock);
	step = step_create(STEP_TABLE, NIL, vars);
	step->relid = relid;
	step->columns = columns;
	foreach_int(number, columns)
	{
		if (list_member_int(key, number))
			step->key = lappend_int(step->key, foreach_current_index(number));
	}
	step->has_key = key != NIL && list_length(step->key) == list_length(key);
	return step;
}

/* Have a subquery give nulls for the outputs that nobody reads, so that fewer are captured. */
static void
prune_outputs(Query *query, const Bitmapset *read)
{
	if (query->setOperations || query->distinctClause || query->hasTargetSRFs)
		return;
	foreach_node(TargetEntry, target, query_outputs(query))
	{
		if (!bms_is_member(target->resno, read) && !bms_is_member(0, read) &&
			target->ressortgroupref == 0)
			target->expr = (Expr *) makeBoolConst(false, true);
	}
}

static Step *
compile_cte(Compiler *compiler, List *levels, const RangeTblEntry *rte)
{
	List *cte_levels;
	CommonTableExpr *cte = query_find_cte(levels, rte, &cte_levels);
	Step *step;

	if (cte->cterecursive)
		return give_up(compiler, "it is recursive");
	foreach_ptr(CommonTableExpr, known, compiler->ctes)
	{
		if (known == cte)
			return list_nth(compiler->cte_steps, foreach_current_index(known));
	}
	step = compile_query(compiler, lcons(cte->ctequery, cte_levels));
	compiler->ctes = lappend(compiler->ctes, cte);
	compiler->cte_steps = lappend(compiler->cte_steps, step);
	return step;
}

/* Sets *columns if the step gives only some of the relation's. */
static Step *
compile_relation(Scope *scope, int rtindex, const Bitmapset *read, List **columns)
{
	RangeTblEntry *rte = rt_fetch(rtindex, scope->query->rtable);
	Compiler *compiler = scope->compiler;
	char *why;

	if (rte->tablesample != NULL || bms_is_member(SYSTEM_COLUMN, read))
		return give_up(compiler, "it samples a table, or reads a system column");
	why = rte->relkind == RELKIND_VIEW ? inspect_why_not_inlined(rte->relid, compiler->owner) :
										 inspect_why_no_log(scope->query, rtindex, compiler->owner);
	if (why == NULL)
		relation_require_rights(rte->relid, compiler->owner, ACL_SELECT);
	if (why == NULL && rte->relkind == RELKIND_VIEW)
	{
		Query *query = view_query(rte->relid);

		prune_outputs(query, read);
		return compile_query(compiler, list_make1(query));
	}

	*columns = member_numbers(read);
	if (why == NULL)
		return table_step(rte->relid, *columns);
	return recompute_always(query_parse(sql_for_table(rte->relid, *columns, !rte->inh), NULL), why);
}

static Step *
compile_values(const Compiler *compiler, RangeTblEntry *rte)
{
	Query *query = makeNode(Query);
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = 1;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = list_make1(rte);
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	for (int i = 0; i < list_length(rte->coltypes); i++)
		query->targetList =
			lappend(query->targetList,
					makeTargetEntry((Expr *) makeVar(1, i + 1, list_nth_oid(rte->coltypes, i),
													 list_nth_int(rte->coltypmods, i),
													 list_nth_oid(rte->colcollations, i), 0),
									i + 1, "value", false));
	return recompute_on_change(query, compiler->owner, "it is a VALUES list");
}

static void
add_input(Scope *scope, int rtindex)
{
	RangeTblEntry *rte = rt_fetch(rtindex, scope->query->rtable);
	Bitmapset *read = query_columns_read(scope->query, rtindex);
	List *columns = list_make1_int(-1);
	Step *step;

	if (rte->rtekind == RTE_RELATION)
		step = compile_relation(scope, rtindex, read, &columns);
	else if (rte->rtekind == RTE_SUBQUERY)
	{
		prune_outputs(rte->subquery, read);
		step = compile_query(scope->compiler, lcons(rte->subquery, list_copy(scope->levels)));
	}
	else if (rte->rtekind == RTE_CTE)
		step = compile_cte(scope->compiler, scope->levels, rte);
	else if (rte->rtekind == RTE_VALUES)
		step = compile_values(scope->compiler, rte);
	else
		step = give_up(scope->compiler, "it has a table function");

	if (step != NULL && !step_is_storable(step))
		step = give_up(scope->compiler, "it passes on an anonymous record");
	scope->has_failed |= step == NULL;
	if (step == NULL)
		return;
	if (list_member_int(columns, -1))
		columns = list_delete_first(row_first_columns(step->desc->natts + 1));
	scope->inputs = lappend(scope->inputs, step);
	scope->columns[rtindex] = columns;
	scope->offsets[rtindex] = scope->width;
	scope->width += step->desc->natts;
}

static void
fail_scope(Scope *scope, const char *why)
{
	if (!scope->has_failed)
		scope->compiler->why = why;
	scope->has_failed = true;
}

static Node *
renumber_vars(Node *node, Scope *scope)
{
	Var *var = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, renumber_vars, scope);
	foreach_int(number, scope->columns[var->varno])
	{
		if (number == var->varattno)
			return (Node *) makeVar(1,
									scope->offsets[var->varno] + foreach_current_index(number) + 1,
									var->vartype, var->vartypmod, var->varcollid, 0);
	}
	fail_scope(scope, "it refers to the whole row of a subquery");
	return node;
}

static bool
has_named_row(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) && ((Var *) node)->varattno == 0 && ((Var *) node)->vartype == RECORDOID)
		return true;
	return expression_tree_walker(node, has_named_row, arg);
}

/* An expression of the query, as one over the scope's columns. */
static Node *
to_scope(Scope *scope, Node *node)
{
	char *why;

	node = flatten_group_exprs(NULL, scope->query, node);

	/* SQL has no way to write a row with the field names that it has here. */
	if (has_named_row(node, NULL))
		fail_scope(scope, "it refers to the whole row of a subquery or join");
	node = flatten_join_alias_vars(NULL, scope->query, node);
	if ((why = inspect_why_unstable(node)) != NULL)
		fail_scope(scope, why);
	return renumber_vars(node, scope);
}

static void
add_function(Scope *scope, int rtindex)
{
	RangeTblEntry *rte = rt_fetch(rtindex, scope->query->rtable);
	FromFunction *function = palloc0(sizeof(FromFunction));

	function->calls = copyObject(rte->functions);
	foreach_node(RangeTblFunction, call, function->calls)
	{
		call->funcexpr = to_scope(scope, call->funcexpr);
		if (!IsA(call->funcexpr, FuncExpr) ||
			((FuncExpr *) call->funcexpr)->funcformat != COERCE_EXPLICIT_CALL)
			fail_scope(scope, "it has an expression in FROM");
	}
	foreach_node(String, name, rte->eref->colnames)
	{
		if (strVal(name)[0] != '\0')
			scope->columns[rtindex] =
				lappend_int(scope->columns[rtindex], foreach_current_index(name) + 1);
	}
	function->ordinality = rte->funcordinality;
	function->first_column = scope->offsets[rtindex] = scope->width;
	function->width = list_length(scope->columns[rtindex]);
	scope->width += function->width;
	scope->functions = lappend(scope->functions, function);
}

/* Collect the range table entries and the conditions of a tree of inner joins. */
static void
flatten_joins(Scope *scope, Node *node, List **entries, List **quals)
{
	check_stack_depth();
	if (IsA(node, RangeTblRef))
		*entries = lappend_int(*entries, ((RangeTblRef *) node)->rtindex);
	else if (IsA(node, FromExpr))
	{
		foreach_ptr(Node, item, ((FromExpr *) node)->fromlist)
			flatten_joins(scope, item, entries, quals);
		*quals = lappend(*quals, ((FromExpr *) node)->quals);
	}
	else
	{
		JoinExpr *join = castNode(JoinExpr, node);

		if (join->jointype != JOIN_INNER)
			fail_scope(scope, "it has an outer join");
		flatten_joins(scope, join->larg, entries, quals);
		flatten_joins(scope, join->rarg, entries, quals);
		*quals = lappend(*quals, join->quals);
	}
}

static List *
conjuncts(Node *qual)
{
	List *parts = NIL;

	if (qual == NULL)
		return NIL;
	if (!is_andclause(qual))
		return list_make1(qual);
	foreach_ptr(Node, arg, ((BoolExpr *) qual)->args)
		parts = list_concat(parts, conjuncts(arg));
	return parts;
}

static void
compile_from(Scope *scope)
{
	List *rtable = scope->query->rtable;
	List *entries = NIL;
	List *quals = NIL;

	scope->columns = palloc0(sizeof(List *) * (list_length(rtable) + 1));
	scope->offsets = palloc0(sizeof(int) * (list_length(rtable) + 1));
	flatten_joins(scope, (Node *) scope->query->jointree, &entries, &quals);
	foreach_int(rtindex, entries)
	{
		if (!scope->has_failed && rt_fetch(rtindex, rtable)->rtekind != RTE_FUNCTION)
			add_input(scope, rtindex);
	}
	foreach_int(rtindex, entries)
	{
		if (rt_fetch(rtindex, rtable)->rtekind == RTE_FUNCTION)
			add_function(scope, rtindex);
	}
	foreach_ptr(Node, qual, quals)
		scope->quals = list_concat(scope->quals, conjuncts(to_scope(scope, qual)));
}

static Step *
compile_distinct(Compiler *compiler, Step *input)
{
	Grouping grouping = {.keys = step_vars(input, 0), .targets = step_vars(input, 0)};

	if (grouping.keys == NIL)
		return give_up(compiler, "it has a UNION of no columns");
	return aggregate_compile(step_select(list_make1(input), NIL, input->desc->natts, NIL, NIL),
							 &grouping, &compiler->why);
}

static Step *
compile_set_operation(Compiler *compiler, List *levels, Node *node)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;
	List *branches = NIL;
	Step *step;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		RangeTblEntry *rte =
			rt_fetch(((RangeTblRef *) node)->rtindex, linitial_node(Query, levels)->rtable);

		return compile_query(compiler, lcons(rte->subquery, list_copy(levels)));
	}
	if (operation->op != SETOP_UNION)
		return give_up(compiler, "it has INTERSECT or EXCEPT");

	foreach_ptr(Node, side, list_make2(operation->larg, operation->rarg))
	{
		Step *branch = compile_set_operation(compiler, levels, side);
		List *targets = NIL;

		if (branch == NULL)
			return NULL;
		if (!step_is_storable(branch))
			return give_up(compiler, "it passes on an anonymous record");
		foreach_ptr(Node, var, step_vars(branch, 0))
			targets = lappend(
				targets,
				coerce_to_common_type(NULL, var,
									  list_nth_oid(operation->colTypes, foreach_current_index(var)),
									  "UNION"));
		if (!equal(targets, step_vars(branch, 0)))
			branch = step_select(list_make1(branch), NIL, branch->desc->natts, NIL, targets);
		branches =
			list_concat(branches, branch->kind == STEP_UNION ? branch->inputs : list_make1(branch));
	}

	step = step_create(STEP_UNION, branches, step_vars(linitial(branches), 0));
	for (int i = 0; i < step->desc->natts; i++)
	{
		TupleDescAttr(step->desc, i)->atttypmod = list_nth_int(operation->colTypmods, i);
		TupleDescAttr(step->desc, i)->attcollation = list_nth_oid(operation->colCollations, i);
	}
	return operation->all ? step : compile_distinct(compiler, step);
}

static Step *
compile_select(Compiler *compiler, List *levels)
{
	Query *query = linitial(levels);
	Scope scope = {.compiler = compiler, .levels = levels, .query = query};
	Grouping grouping = {0};
	Step *step;

	compile_from(&scope);
	grouping.targets = (List *) to_scope(&scope, (Node *) query_output_expressions(query));
	grouping.having = conjuncts(to_scope(&scope, query->havingQual));
	foreach_node(SortGroupClause, clause, query->groupClause)
	{
		Node *key = get_sortgroupclause_expr(clause, query->targetList);

		if (clause->eqop != lookup_type_cache(exprType(key), TYPECACHE_EQ_OPR)->eq_opr)
			fail_scope(&scope, "it groups by an operator of its own");
		grouping.keys = list_append_unique(grouping.keys, to_scope(&scope, key));
	}
	if (scope.has_failed)
		return NULL;

	if (query->hasAggs || query->groupClause != NIL || query->havingQual != NULL)
		step = aggregate_compile(
			step_select(scope.inputs, scope.functions, scope.width, scope.quals, NIL), &grouping,
			&compiler->why);
	else
		step =
			step_select(scope.inputs, scope.functions, scope.width, scope.quals, grouping.targets);
	return step != NULL && query->distinctClause != NIL ? compile_distinct(compiler, step) : step;
}

static const char *
why_level_is_recomputed(const Query *query)
{
	if (query->hasSubLinks)
		return "it has a subquery in an expression";
	if (query->hasWindowFuncs)
		return "it has a window function";
	if (query->hasDistinctOn)
		return "it has DISTINCT ON";
	if (query->groupingSets != NIL)
		return "it has grouping sets";
	if (query->limitCount != NULL || query->limitOffset != NULL)
		return "it has LIMIT or OFFSET";
	foreach_node(TargetEntry, target, query->targetList)
	{
		if (target->resjunk && expression_returns_set((Node *) target->expr))
			return "it orders or groups by a set-returning function";
	}
	return NULL;
}

/* NULL, with compiler->why set, if the query can be neither maintained nor run by itself. */
static Step *
compile_query(Compiler *compiler, List *levels)
{
	Query *query = linitial(levels);
	const char *why = why_level_is_recomputed(query);
	Step *step = NULL;

	check_stack_depth();
	if (query_refers_outward(query, false))
		return give_up(compiler, "it has a LATERAL subquery");
	if (why == NULL)
	{
		step = query->setOperations ?
				   compile_set_operation(compiler, levels, query->setOperations) :
				   compile_select(compiler, levels);
		why = compiler->why;
	}
	if (step != NULL)
		return step;
	return query_refers_outward(query, true) ? give_up(compiler, why) :
											   recompute_on_change(query, compiler->owner, why);
}

/* The last step of a query, which is scribbled on.  The caller acts as the owner. */
Step *
steps_compile(Query *query, Oid owner)
{
	Compiler compiler = {.owner = owner};

	return compile_query(&compiler, list_make1(query));
}
