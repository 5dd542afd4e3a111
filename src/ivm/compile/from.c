/*
 * Compiling a FROM clause, with its WHERE.
 *
 * Inner joins are flattened into one, and left joins come after all of it that they can.  Each
 * condition goes as far down as it may.  A part of the clause that refers to the parts before it,
 * or that is a function or a VALUES list, is made into a subquery and run for each row it refers
 * to.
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
#include "ivm/compile/jointree.h"
#include "ivm/compile/outer.h"
#include "ivm/compile/pushdown.h"
#include "ivm/compile/semijoin.h"
#include "ivm/compile/sublink.h"
#include "ivm/compile/unique.h"
#include "util/compat.h"
#include "util/walk.h"

static InnerJoin *compile_tree(Level *level, Node *tree, List *above, List *own, List *later);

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
	Bitmapset *members = jointree_members(tree);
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
	Bitmapset *members = jointree_members(tree);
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

static List *
conditions_within(List *conditions, const Bitmapset *members)
{
	List *within = NIL;

	foreach_ptr(Node, condition, conditions)
	{
		bool is_within = true;

		foreach_node(Var, var, expr_vars(condition))
			is_within &= bms_is_member(var->varno, members);
		if (is_within)
			within = lappend(within, condition);
	}
	return within;
}

static List *
conditions_outside(List *conditions, Node *tree)
{
	Bitmapset *members = jointree_members(tree);
	List *outside = NIL;

	foreach_ptr(Node, condition, conditions)
	{
		bool is_outside = true;

		foreach_node(Var, var, expr_vars(condition))
			is_outside &= !bms_is_member(var->varno, members);
		if (is_outside)
			outside = lappend(outside, condition);
	}
	return outside;
}

/* Compile an item with those of the join's conditions that it can take, which then leave the join.
 */
static FromItem
compile_filtered_item(InnerJoin *join, int rtindex, List *known)
{
	Level *level = join->level;
	List *own = conditions_within(join->quals, bms_make_singleton(rtindex));
	RangeTblEntry *rte = rt_fetch(rtindex, level->query->rtable);
	List *left = list_copy(own);
	FromItem item;

	if (rte->rtekind != RTE_RELATION || rte->relkind == RELKIND_VIEW)
		left = list_concat_unique(left, pushdown_implied(known, rtindex));
	item = item_compile_filtered(level, level->queries, rtindex, may_depend_on_order(level), &left);
	join->quals = list_difference_ptr(join->quals, list_difference_ptr(own, left));
	return item;
}

/*
 * Compile an item of FROM.  The known conditions hold for all rows that matter, and may imply some
 * for it.
 */
static Rows *
compile_item(InnerJoin *join, int rtindex, List *known, List *later)
{
	Level *level = join->level;
	FromItem item = compile_filtered_item(join, rtindex, known);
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
compile_full_join(Level *level, const Part *part, List *later)
{
	List *all = list_make2(part->on, later);
	InnerJoin *left = compile_tree(level, part->join->larg, NIL, NIL, all);

	return outer_join_full(left, compile_tree(level, part->join->rarg, NIL, NIL, all), part->on,
						   later);
}

/* What the parts from this one on read of those before them. */
static List *
read_by_parts(List *parts, int first)
{
	List *read = NIL;

	foreach_ptr(Part, part, list_copy_tail(parts, first))
	{
		if (part->kind != PART_FULL)
			read = lappend(lappend(read, part->on), part->lateral);
	}
	return read;
}

/* Can a left join be removed?  It can if it finds at most one partner, of which nothing is read. */
static bool
is_needless(const Part *part, List *later)
{
	return list_length(part->side->inputs) == 1 &&
		   vars_read(join_columns(part->side), (Node *) later) == NIL &&
		   condition_is_plain((Node *) part->on) &&
		   rows_are_unique_for(linitial(part->side->inputs), part->on);
}

/*
 * Compile the nullable sides of the left joins, each with those of its conditions that read nothing
 * else.  Returns the parts without the needless ones.  The last goes first, since it may be all
 * that reads another.
 */
static List *
compile_nullable_sides(const InnerJoin *join, List *parts, List *later)
{
	for (int i = list_length(parts) - 1; i >= 0; i--)
	{
		Part *part = list_nth(parts, i);
		List *after;
		List *own;

		if (part->kind != PART_LEFT)
			continue;
		after = list_make3(join->quals, read_by_parts(parts, i + 1), later);
		own = conditions_within(part->on, jointree_members(part->tree));
		part->on = list_difference_ptr(part->on, own);
		part->side =
			compile_tree(join->level, part->tree,
						 list_concat_copy(part->on, conditions_outside(join->quals, part->tree)),
						 own, list_make2(part->on, after));
		if (is_needless(part, after))
			parts = list_delete_nth_cell(parts, i);
	}
	return parts;
}

/* Add the parts that need nothing from the others.  Returns the rest. */
static List *
add_independent_parts(InnerJoin *join, List *parts, List *above, List *later)
{
	List *all = list_make3(join->quals, read_by_parts(parts, 0), later);
	List *rest = NIL;

	/* A condition that one item takes still holds for the next. */
	above = list_concat_copy(join->quals, above);
	foreach_ptr(Part, part, parts)
	{
		Rows *rows = NULL;

		if (part->kind == PART_ITEM)
			rows = compile_item(join, castNode(RangeTblRef, part->tree)->rtindex, above, all);
		else if (part->kind == PART_FULL)
			rows = compile_full_join(join->level, part, all);

		if (rows != NULL)
			join->inputs = lappend(join->inputs, rows);
		else
			rest = lappend(rest, part);
	}
	return rest;
}

static void
add_dependent_part(InnerJoin *join, const Part *part, List *later)
{
	if (part->kind == PART_LEFT)
		outer_join_left(join, part->side, part->on, later);
	else if (part->kind == PART_LEFT_LATERAL)
		add_lateral(join, part->tree, JOIN_LEFT, part->join->quals, later);
	else
		add_lateral(join, part->tree, JOIN_INNER, NULL, later);
}

/*
 * Compile a join tree that refers to nothing outside itself.  Its own conditions are applied. Those
 * above are not, but it may leave out any row that cannot meet them.
 */
static InnerJoin *
compile_tree(Level *level, Node *tree, List *above, List *own, List *later)
{
	InnerJoin *join = join_create(level, NIL, NIL);
	FlatTree flat = jointree_flatten(level, tree, list_concat_copy(own, above));
	List *with_sublinks = sublinks_set_aside(join, list_concat(flat.conditions, own));
	List *parts = compile_nullable_sides(join, flat.parts, list_make2(with_sublinks, later));

	parts = add_independent_parts(join, parts, above, list_make2(with_sublinks, later));
	foreach_ptr(Part, part, parts)
	{
		int i = foreach_current_index(part);

		if (part->kind == PART_LEFT)
			with_sublinks = sublinks_apply_semijoins(join, with_sublinks,
													 list_make2(read_by_parts(parts, i), later));
		add_dependent_part(join, part,
						   list_make3(with_sublinks, read_by_parts(parts, i + 1), later));
	}
	sublinks_filter(join, with_sublinks, list_make2(later, sort_key_values(level->arrival)));
	return join;
}

InnerJoin *
from_compile(Level *level, List *later)
{
	return compile_tree(level, (Node *) level->query->jointree, NIL, NIL, later);
}
