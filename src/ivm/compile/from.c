/*
 * Compiling a FROM clause, with its WHERE.
 *
 * Inner joins are flattened into one.  A part of the clause that refers to the parts before it, or
 * that is a function or a VALUES list, is made into a subquery and run for each row it refers to.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "ivm/compile/correlated.h"
#include "ivm/compile/from.h"
#include "ivm/compile/item.h"
#include "ivm/compile/outer.h"
#include "ivm/compile/sublink.h"
#include "util/compat.h"
#include "util/walk.h"

static InnerJoin *compile_tree(Level *level, Node *tree, List *later);

/* The range table entries of a part of the join tree, its joins included. */
static Bitmapset *
members_of(Node *tree)
{
	JoinExpr *join = (JoinExpr *) tree;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
		return bms_make_singleton(((RangeTblRef *) tree)->rtindex);
	return bms_add_member(bms_join(members_of(join->larg), members_of(join->rarg)), join->rtindex);
}

/* The Vars by which a part of the join tree refers to other parts. */
static List *
outside_vars(Level *level, Node *tree)
{
	Bitmapset *members = members_of(tree);
	List *vars = NIL;

	for (int rtindex = -1; (rtindex = bms_next_member(members, rtindex)) >= 0;)
	{
		RangeTblEntry *rte = rt_fetch(rtindex, level->query->rtable);
		Node *content =
			(Node *) list_make4(rte->subquery, rte->functions, rte->values_lists, rte->tablefunc);

		foreach_node(Var, var, expr_vars(level_expression(level, (Node *) expr_vars(content))))
		{
			if (!bms_is_member(var->varno, members))
				vars = lappend(vars, var);
		}
	}
	return vars;
}

static bool
is_run_for_each_row(Level *level, Node *tree)
{
	RTEKind kind = IsA(tree, RangeTblRef) ?
					   rt_fetch(((RangeTblRef *) tree)->rtindex, level->query->rtable)->rtekind :
					   RTE_JOIN;

	return kind == RTE_FUNCTION || kind == RTE_VALUES || kind == RTE_TABLEFUNC ||
		   outside_vars(level, tree) != NIL;
}

static void
bring_members_back(Var *var, int outward, void *members)
{
	if (bms_is_member(var->varno, members))
		var->varlevelsup--;
}

/*
 * A part of the join tree as a subquery of the level, with a condition and these outputs.  It has
 * the level's range table, so that no Var needs a new number.
 */
static Query *
subquery_of(Level *level, Node *tree, Node *condition, List *outputs)
{
	Bitmapset *members = members_of(tree);
	Query *query = query_of_name(NULL, 0);

	foreach_node(RangeTblEntry, rte, level->query->rtable)
	{
		RangeTblEntry *unused = makeNode(RangeTblEntry);

		unused->rtekind = RTE_RESULT;
		unused->eref = makeAlias("dlt_unused", NIL);
		query->rtable = lappend(
			query->rtable,
			bms_is_member(foreach_current_index(rte) + 1, members) ? copyObject(rte) : unused);
	}
	query->jointree = makeFromExpr(list_make1(copyObject(tree)), copyObject(condition));
	foreach_node(Var, var, outputs)
		(void) query_add_target(query, (Node *) copyObject(var), false);
	query->hasSubLinks = true;

	IncrementVarSublevelsUp_rtable(query->rtable, 1, 0);
	IncrementVarSublevelsUp((Node *) list_make2(query->jointree, query->targetList), 1, 0);
	expr_visit_vars((Node *) query, bring_members_back, members);
	return linitial((List *) level_expression(level, (Node *) list_make1(query)));
}

/* The columns of a part of the join tree that are read later. */
static List *
outputs_of(Node *tree, List *later)
{
	Bitmapset *members = members_of(tree);
	List *outputs = NIL;

	foreach_node(Var, var, expr_vars((Node *) later))
	{
		if (bms_is_member(var->varno, members))
			outputs = lappend(outputs, var);
	}
	return outputs;
}

static void
add_lateral(InnerJoin *join, Node *tree, JoinType type, Node *condition, List *later)
{
	List *outputs = outputs_of(tree, list_make2(join->quals, later));

	correlated_lateral(join, subquery_of(join->level, tree, condition, outputs), type, outputs,
					   later);
}

/* Does the level pass its one item's rows to something that their order shows in? */
static bool
may_depend_on_order(const Level *level)
{
	const Query *query = level->query;

	return query_sole_item(query) > 0 &&
		   (level->passes_order || query->hasAggs || query->hasWindowFuncs ||
			query->hasDistinctOn ||
			(query->sortClause == NIL && (query->limitCount || query->limitOffset)));
}

static Rows *
compile_item(Level *level, int rtindex, List *later)
{
	FromItem item = item_compile(level, level->queries, rtindex, may_depend_on_order(level));
	Rows *rows = rows_of(level, item.step);
	List *missing = NIL;

	foreach_int(number, item.numbers)
	{
		Var *var = list_nth(rows->columns, foreach_current_index(number));

		var->varno = rtindex;
		var->varattno = (AttrNumber) number;
	}
	foreach_ptr(SortKey, key, item.order)
		key->value = expr_substitute(key->value, rows->columns);
	level->arrival = list_concat(level->arrival, item.order);

	foreach_node(Var, var, expr_vars((Node *) later))
	{
		if (var->varno == rtindex && vars_position(rows->columns, var) < 0)
			missing = lappend(missing, var);
	}
	if (missing == NIL)
		return rows;
	if (list_length(missing) == 1 && linitial_node(Var, missing)->varattno == PRESENCE_COLUMN)
		return join_project(join_of(level, rows),
							lappend(list_copy(rows->columns), makeBoolConst(true, false)),
							list_concat_copy(rows->columns, missing));
	level_fail(level, "it reads a system column");
	missing = list_concat(missing, rows->columns);
	return rows_create(level, step_create(STEP_SELECT, NIL, missing), missing);
}

static Rows *
compile_outer_join(Level *level, const JoinExpr *join, List *later)
{
	List *on = expr_conjuncts(level_expression(level, join->quals));
	List *lateral_vars = outside_vars(level, join->rarg);
	List *all = list_make3(on, lateral_vars, later);
	InnerJoin *left = compile_tree(level, join->larg, all);

	if (join->jointype == JOIN_LEFT && lateral_vars != NIL)
	{
		add_lateral(left, join->rarg, JOIN_LEFT, join->quals, later);
		return join_collapse(left, later);
	}
	return outer_join_compile(left, compile_tree(level, join->rarg, all), join->jointype, on,
							  later);
}

/* Collect the parts and the conditions of a tree of inner joins. */
static void
flatten(Level *level, Node *tree, List **parts, List **quals)
{
	JoinExpr *join = (JoinExpr *) tree;

	check_stack_depth();
	if (IsA(tree, FromExpr))
	{
		foreach_ptr(Node, item, ((FromExpr *) tree)->fromlist)
			flatten(level, item, parts, quals);
		*quals = lappend(*quals, ((FromExpr *) tree)->quals);
	}
	else if (IsA(tree, JoinExpr) && join->jointype == JOIN_INNER)
	{
		flatten(level, join->larg, parts, quals);
		flatten(level, join->rarg, parts, quals);
		*quals = lappend(*quals, join->quals);
	}
	else
		*parts = lappend(*parts, tree);
}

/* The tree refers to nothing outside itself. */
static InnerJoin *
compile_tree(Level *level, Node *tree, List *later)
{
	InnerJoin *join = join_create(level, NIL, NIL);
	List *parts = NIL;
	List *clauses = NIL;
	List *with_sublinks = NIL;
	List *lateral = NIL;
	List *lateral_vars = NIL;

	flatten(level, tree, &parts, &clauses);
	foreach_ptr(Node, clause, clauses)
		with_sublinks =
			list_concat(with_sublinks,
						sublinks_set_aside(join, expr_conjuncts(level_expression(level, clause))));
	foreach_ptr(Node, part, parts)
	{
		if (!is_run_for_each_row(level, part))
			continue;
		lateral = lappend(lateral, part);
		lateral_vars = lappend(lateral_vars, outside_vars(level, part));
	}

	foreach_ptr(Node, part, list_difference_ptr(parts, lateral))
	{
		List *all = list_make4(join->quals, with_sublinks, lateral_vars, later);

		join->inputs =
			lappend(join->inputs, IsA(part, RangeTblRef) ?
									  compile_item(level, ((RangeTblRef *) part)->rtindex, all) :
									  compile_outer_join(level, castNode(JoinExpr, part), all));
	}
	foreach_ptr(Node, part, lateral)
		add_lateral(join, part, JOIN_INNER, NULL,
					list_make3(with_sublinks,
							   list_copy_tail(lateral_vars, foreach_current_index(part) + 1),
							   later));
	sublinks_filter(join, with_sublinks, list_make2(later, sort_key_values(level->arrival)));
	return join;
}

InnerJoin *
from_compile(Level *level, List *later)
{
	return compile_tree(level, (Node *) level->query->jointree, later);
}
