/*
 * Compiling semijoins, antijoins and mark joins, which tell rows by whether other rows match them.
 *
 * If the two are tied by equalities alone, a MATCH step does that with no state. With one
 * inequality besides, only the greatest or the least value of each key matters, so the step matches
 * the rows with those. Conditions that come apart into a few such arms get a step for each. Any
 * others make a correlated EXISTS.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/compile/accumulator.h"
#include "ivm/compile/aggregate.h"
#include "ivm/compile/arms.h"
#include "ivm/compile/correlated.h"
#include "ivm/compile/failure.h"
#include "ivm/compile/item.h"
#include "ivm/compile/semijoin.h"
#include "ivm/compile/single.h"
#include "ivm/compile/window.h"
#include "ivm/step/inspect.h"
#include "ivm/step/lookups.h"
#include "util/compat.h"
#include "util/row.h"
#include "util/sorter.h"

/* Does the condition depend on nothing but the row: no subquery, and nothing unstable? */
bool
condition_is_plain(Node *condition)
{
	return expr_find(condition, T_SubLink) == NIL && inspect_why_unstable(condition) == NULL;
}

/*
 * Can only one key equal a given value?  Around a change of the clocks, two local times equal the
 * same timestamptz.
 */
static bool
tells_keys_apart(const Comparison *comparison)
{
	return comparison->other_type != TIMESTAMPTZOID || comparison->value_type == TIMESTAMPTZOID;
}

/*
 * Does one of the conditions compare a timestamp with a timestamptz?  The two disagree on the order
 * around a change of the clocks, so a merge join or an index may miss what a subquery finds.
 */
bool
conditions_mix_times(List *conditions)
{
	foreach_ptr(Node, condition, conditions)
	{
		Comparison comparison;

		if (expr_is_comparison(condition, 0, &comparison) &&
			((comparison.value_type == TIMESTAMPOID && comparison.other_type == TIMESTAMPTZOID) ||
			 (comparison.value_type == TIMESTAMPTZOID && comparison.other_type == TIMESTAMPOID)))
			return true;
	}
	return false;
}

/* Which side of a comparison reads the other rows alone, while its partner does not; or -1. */
static int
other_side(Node *condition, List *other_columns, Comparison *comparison)
{
	for (int side = 0; side < 2; side++)
	{
		if (expr_is_comparison(condition, side, comparison) && tells_keys_apart(comparison) &&
			expr_reads_only(comparison->value, other_columns) &&
			vars_read(other_columns, comparison->other) == NIL)
			return side;
	}
	return -1;
}

/* As other_side(), but only for an equality. */
static int
key_side(Node *condition, List *other_columns)
{
	Comparison comparison;
	int side = other_side(condition, other_columns, &comparison);

	return side >= 0 && comparison.strategy == BTEqualStrategyNumber ? side : -1;
}

static bool
reads_both_sides(Node *condition, List *other_columns)
{
	return vars_read(other_columns, condition) != NIL && !expr_reads_only(condition, other_columns);
}

/* Do only equalities tie the rows to the others? */
bool
semijoin_is_keyed(List *other_columns, List *conditions)
{
	foreach_ptr(Node, condition, conditions)
	{
		if (!condition_is_plain(condition) ||
			(reads_both_sides(condition, other_columns) && key_side(condition, other_columns) < 0))
			return false;
	}
	return true;
}

bool
exprs_can_be_grouped(List *values)
{
	foreach_ptr(Node, value, values)
	{
		if (get_typtype(exprType(value)) == TYPTYPE_PSEUDO ||
			!type_can_match_by_value(exprType(value)))
			return false;
	}
	return true;
}

/* The aggregate for the one value of the other rows that decides a comparison; or NULL. */
static Aggref *
deciding_extreme(const Comparison *comparison)
{
	Oid function =
		aggregate_for_type(comparison_is_less(comparison) ? "min" : "max", comparison->value_type);
	Aggref *call = OidIsValid(function) ? make_aggregate(function, comparison->value) : NULL;

	return call != NULL && aggregate_rule(call) == RULE_EXTREME ? call : NULL;
}

/* For a type with no min() and max(), such as uuid: can a sort find the value that decides? */
static bool
sort_finds_extreme(const Comparison *comparison, List *keys)
{
	Oid type = exprType(comparison->value);

	foreach_ptr(Node, key, keys)
	{
		if (!type_is_sortable(exprType(key)))
			return false;
	}
	return exprs_can_be_grouped(list_make1(comparison->value)) && type_is_sortable(type) &&
		   OidIsValid(get_array_type(type)) && !type_is_rowtype(type) &&
		   !type_is_array_domain(type) &&
		   lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf == comparison->family;
}

/* Does one value for each key decide the inequality, and can that be had? */
static bool
has_deciding_value(Node *inequality, List *other_columns, List *keys)
{
	Comparison comparison;

	return other_side(inequality, other_columns, &comparison) >= 0 &&
		   OidIsValid(get_negator(((OpExpr *) inequality)->opno)) &&
		   !expr_may_need_guard(inequality) &&
		   (deciding_extreme(&comparison) != NULL || sort_finds_extreme(&comparison, keys));
}

static bool
one_step_can_match(List *other_columns, List *conditions)
{
	List *keys = NIL;
	List *others = NIL;

	foreach_ptr(Node, condition, conditions)
	{
		int side = key_side(condition, other_columns);

		if (!reads_both_sides(condition, other_columns))
			continue;
		if (side >= 0)
			keys = lappend(keys, list_nth(((OpExpr *) condition)->args, side));
		else
			others = lappend(others, condition);
	}
	return others == NIL || (list_length(others) == 1 && !conditions_mix_times(conditions) &&
							 exprs_can_be_grouped(keys) &&
							 has_deciding_value(linitial(others), other_columns, keys));
}

/* The conditions of each MATCH step that is needed; NIL if none would do. */
static List *
matchable_arms(List *other_columns, List *conditions)
{
	List *arms;

	if (!condition_is_plain((Node *) conditions))
		return NIL;
	arms = arms_find(conditions, other_columns);
	foreach_ptr(List, arm, arms)
	{
		if (!one_step_can_match(other_columns, arm))
			return NIL;
	}
	return arms;
}

/* Can the semijoin do without a subquery that is run for each row? */
bool
semijoin_can_match(List *other_columns, List *conditions)
{
	return matchable_arms(other_columns, conditions) != NIL;
}

/* Put a new Var in place of one side of a comparison. */
static Var *
replace_side(Level *level, Node *comparison, int side)
{
	ListCell *cell = list_nth_cell(((OpExpr *) comparison)->args, side);
	Var *var = level_new_var(level, lfirst(cell));

	lfirst(cell) = expr_collated_like((Node *) var, lfirst(cell));
	return var;
}

/* Split a semijoin's conditions.  Of those that read both sides, at most one may be no equality. */
SemijoinKeys
semijoin_keys(Level *level, List *other_columns, List *conditions)
{
	SemijoinKeys keys = {0};

	foreach_ptr(Node, condition, (List *) copyObject(conditions))
	{
		int side = key_side(condition, other_columns);

		if (expr_reads_only(condition, other_columns))
			keys.filters = lappend(keys.filters, condition);
		else if (vars_read(other_columns, condition) == NIL)
			keys.conditions = lappend(keys.conditions, condition);
		else if (side < 0)
			keys.inequality = condition;
		else
		{
			keys.values = lappend(keys.values, list_nth(((OpExpr *) condition)->args, side));
			keys.vars = lappend(keys.vars, replace_side(level, condition, side));
			keys.conditions = lappend(keys.conditions, condition);
		}
	}
	return keys;
}

/* As compile_extremes(), by DISTINCT ON.  The columns are the keys' Vars and then the extreme's. */
static Rows *
compile_first_values(Level *level, Rows *other, const SemijoinKeys *keys,
					 const Comparison *comparison, List *columns)
{
	List *filters =
		lappend(list_copy(keys->filters), make_null_test(comparison->value, IS_NOT_NULL));
	Rows *rows = join_project(join_create(level, list_make1(other), filters),
							  lappend(list_copy(keys->values), comparison->value), columns);
	SortKey *order = sort_key_create(llast(columns), comparison_is_greater(comparison));
	List *partition = NIL;

	foreach_node(Var, key, keys->vars)
		partition = lappend(partition, sort_key_create(key, false));
	return rows_materialized(level, distinct_on_compile(level, rows, partition, list_make1(order)));
}

/* Each key once, with its extreme last.  The inequality, reading that, ends the conditions. */
static Rows *
compile_extremes(Level *level, Rows *other, SemijoinKeys *keys)
{
	Comparison comparison;
	int side = other_side(keys->inequality, other->columns, &comparison);
	Aggref *call = deciding_extreme(&comparison);
	Var *extreme = replace_side(level, keys->inequality, side);
	List *columns = lappend(list_copy(keys->vars), extreme);
	Rows *groups;

	keys->conditions = lappend(keys->conditions, keys->inequality);
	if (call == NULL)
		return compile_first_values(level, other, keys, &comparison, columns);
	groups = aggregate_compile(join_create(level, list_make1(other), keys->filters), keys->values,
							   list_make1(call), columns);
	return join_project(join_create(level, list_make1(groups),
									list_make1(make_null_test((Node *) extreme, IS_NOT_NULL))),
						columns, columns);
}

/* What a MATCH step needs of the other rows. */
static Rows *
compile_keys(Level *level, Rows *other, SemijoinKeys *keys)
{
	if (keys->inequality != NULL)
		return compile_extremes(level, other, keys);
	other = join_project(join_create(level, list_make1(other), keys->filters), keys->values,
						 keys->vars);
	if (keys->values == NIL)
		return rows_of(level, step_if_any(level, other));
	if (lookups_are_possible(other->step, step_vars(other->step, 0)) ||
		!exprs_can_be_grouped(keys->vars))
		return rows_for_lookups(level, other);

	/* No index can have a key such as at::date, so count its rows. */
	return aggregate_distinct(level, other);
}

/*
 * Add a MATCH step for one arm to the join.  Returns the flag for FLAG_MATCHED, and otherwise NULL.
 */
static Node *
add_match(InnerJoin *join, Rows *other, List *conditions, MatchMode mode, List *later)
{
	Level *level = join->level;
	SemijoinKeys split = semijoin_keys(level, other->columns, conditions);
	Rows *keys = compile_keys(level, other, &split);
	Rows *rows = rows_for_lookups(level, join_take(join, (Node *) split.conditions, false, later));
	List *flag =
		mode == FLAG_MATCHED ? list_make1(level_new_var(level, makeBoolConst(true, false))) : NIL;
	Step *step = step_copying(STEP_MATCH, list_make2(rows->step, keys->step), flag);

	step->mode = mode;
	step->has_extreme = split.inequality != NULL;
	step->quals = (List *) expr_bind((Node *) split.conditions,
									 list_concat_copy(rows->columns, keys->columns));
	join->inputs =
		lappend(join->inputs, rows_create(level, step, list_concat_copy(rows->columns, flag)));
	return flag != NIL ? linitial(flag) : NULL;
}

static void
bring_inside(Var *var, int outward, void *other_columns)
{
	int position = vars_position(other_columns, var);

	if (position < 0)
		return;
	var->varlevelsup--;
	var->varno = var->varnosyn = 1;
	var->varattno = var->varattnosyn = position + 1;
}

static SubLink *
exists_sublink(Level *level, const Rows *other, List *conditions)
{
	int width = list_length(other->columns);
	FromItem item = item_of_step(other->step);
	Query *query = cte_substitute_query(cte_substitute_create(level, &item, width));
	SubLink *link = makeNode(SubLink);

	query->targetList = NIL;
	query->hasSubLinks = true;
	query->jointree->quals = (Node *) copyObject(make_ands_explicit(conditions));
	IncrementVarSublevelsUp(query->jointree->quals, 1, 0);
	expr_visit_vars(query->jointree->quals, bring_inside, other->columns);
	link->subLinkType = EXISTS_SUBLINK;
	link->subselect = (Node *) query;
	return link;
}

/*
 * Give the join columns, and return an expression that tells whether any of the other rows meets
 * the conditions.
 */
Node *
semijoin_flag(InnerJoin *join, Rows *other, List *conditions, List *later)
{
	List *arms = matchable_arms(other->columns, conditions);
	List *links;
	List *flags = NIL;
	Rows *rows;

	foreach_ptr(List, arm, arms)
	{
		List *rest = list_copy_tail(arms, foreach_current_index(arm) + 1);
		Node *flag = add_match(join, other, arm, FLAG_MATCHED, list_make3(rest, flags, later));

		flags = lappend(flags, flag);
	}
	if (flags != NIL)
		return list_length(flags) > 1 ? (Node *) make_orclause(flags) : linitial(flags);

	links = list_make1(exists_sublink(join->level, other, conditions));
	flags = level_new_vars(join->level, links);
	rows = join_take(join, (Node *) links, true, later);
	join->inputs = lappend(join->inputs, correlated_sublinks(join->level, rows, links, flags));
	return linitial(flags);
}

/* Keep the rows of the join that some other row matches or, with KEEP_UNMATCHED, that none does. */
void
semijoin_filter(InnerJoin *join, Rows *other, List *conditions, MatchMode mode, List *later)
{
	List *arms = matchable_arms(other->columns, conditions);
	Node *flag;

	if (list_length(arms) == 1 || (arms != NIL && mode == KEEP_UNMATCHED))
	{
		foreach_ptr(List, arm, arms)
			(void) add_match(
				join, other, arm, mode,
				list_make2(list_copy_tail(arms, foreach_current_index(arm) + 1), later));
		return;
	}
	flag = semijoin_flag(join, other, conditions, later);
	join->quals =
		lappend(join->quals, mode == KEEP_MATCHED ? (Expr *) flag : make_notclause((Expr *) flag));
}
