/*
 * Compiling the subqueries in expressions.
 *
 * Each is given the cheapest rule that fits it:
 *
 * - EXISTS and IN that are tied to the row by equalities are semijoins.  Where a null result
 *   matters, IN also needs to know whether the subquery is empty and whether it has a null.
 * - ANY and ALL with another comparison need only those two facts, and one extreme value.
 * - One that does not depend on the row stays where it is, until singles_hoist() joins it.
 * - Any other is run for each row, and its result stored.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "ivm/compile/accumulator.h"
#include "ivm/compile/compile.h"
#include "ivm/compile/correlated.h"
#include "ivm/compile/semijoin.h"
#include "ivm/compile/single.h"
#include "ivm/compile/sublink.h"
#include "ivm/step/inspect.h"
#include "util/compat.h"
#include "util/walk.h"

/* A subquery, apart from the conditions that tie it to the row. */
typedef struct Untied
{
	Level *level;
	Query *query;
	List *columns; /* the level's Vars for the query's outputs */
	List *inner;   /* those outputs, where they are plain columns that were added */
	List *conditions;
} Untied;

static bool
depends_on_row(Node *node)
{
	foreach_node(SubLink, link, expr_find(node, T_SubLink))
	{
		if (!sublink_is_single(link))
			return true;
	}
	return false;
}

static void
count_outer_var(Var *var, int outward, void *count)
{
	*(int *) count += outward > 0;
}

static bool
is_correlated(Node *node)
{
	int count = 0;

	expr_visit_vars(node, count_outer_var, &count);
	return count > 0;
}

static Var *
add_output(Untied *untied, Node *value)
{
	(void) query_add_target(untied->query, copyObject(value), false);
	untied->columns = lappend(untied->columns, level_new_var(untied->level, value));
	untied->inner = lappend(untied->inner, copyObject(value));
	return llast(untied->columns);
}

/* Turn a Var of a condition in the subquery into one for the level. */
static void
move_out(Var *var, int outward, void *arg)
{
	Untied *untied = arg;

	if (outward > 0)
	{
		var->varlevelsup--;
		return;
	}
	foreach_ptr(Node, known, untied->inner)
	{
		if (equal(known, var))
		{
			*var = *list_nth_node(Var, untied->columns, foreach_current_index(known));
			return;
		}
	}
	*var = *add_output(untied, (Node *) var);
}

/* Move the conditions that read the row out of a subquery that only filters. */
static bool
move_conditions_out(Untied *untied, bool with_outputs)
{
	Query *query = untied->query;
	List *outputs = with_outputs ? query_output_expressions(query) : NIL;
	List *own = NIL;

	query_drop_outputs(query);
	foreach_ptr(Node, output, outputs)
		(void) add_output(untied, output);
	foreach_ptr(Node, condition, expr_conjuncts(query->jointree->quals))
	{
		if (!is_correlated(condition))
			own = lappend(own, condition);
		else if (!condition_is_plain(condition))
			return false;
		else
		{
			condition = copyObject(condition);
			expr_visit_vars(condition, move_out, untied);
			untied->conditions = lappend(untied->conditions, condition);
		}
	}
	query->jointree->quals = own != NIL ? (Node *) make_ands_explicit(own) : NULL;
	return !query_refers_outward(query, false);
}

/* Can EXISTS or IN be had as a semijoin on keys, if null counts as false? */
static bool
untie(Level *level, const SubLink *link, Untied *untied)
{
	Query *query = (Query *) copyObject(link->subselect);
	bool is_exists = link->subLinkType == EXISTS_SUBLINK;

	*untied = (Untied){level, query};
	if (!is_exists && link->subLinkType != ANY_SUBLINK)
		return false;
	if (is_exists)
		query_drop_needless_limit(query);
	if (!query_refers_outward(query, false))
		untied->columns = level_new_vars(level, query_output_expressions(query));
	else if (!query_only_filters(query) || !move_conditions_out(untied, !is_exists))
		return false;
	untied->conditions =
		list_concat(untied->conditions, expr_conjuncts(expr_sublink_test(link, untied->columns)));
	return semijoin_is_keyed(untied->columns, untied->conditions);
}

static Rows *
compile_untied(const Untied *untied)
{
	Level *level = untied->level;

	return rows_create(level,
					   compile_subquery(level, lcons(untied->query, list_copy(level->queries))),
					   untied->columns);
}

/* For ANY and ALL over one column of a subquery that refers to nothing outside: the comparison. */
static bool
compares_with_set(Level *level, const SubLink *link, Untied *untied, Comparison *comparison)
{
	Query *query = castNode(Query, link->subselect);
	Node *test;

	if ((link->subLinkType != ANY_SUBLINK && link->subLinkType != ALL_SUBLINK) ||
		query_refers_outward(query, false))
		return false;
	*untied = (Untied){level, query, level_new_vars(level, query_output_expressions(query))};
	test = expr_sublink_test(link, untied->columns);
	untied->conditions = list_make1(test);
	return condition_is_plain(test) && expr_is_comparison(test, 1, comparison) &&
		   expr_vars(comparison->value) != NIL &&
		   expr_reads_only(comparison->value, untied->columns);
}

/* Is "x operator ANY (subquery)" null, given that it is not true? */
static Node *
is_unknown(InnerJoin *join, Rows *set, const Comparison *comparison)
{
	Rows *facts = single_existence(join->level, set, comparison->value);

	join->inputs = lappend(join->inputs, facts);
	return (Node *) make_andclause(
		list_make2(linitial(facts->columns),
				   make_orclause(list_make2(lsecond(facts->columns),
											make_null_test(comparison->other, IS_NULL)))));
}

static Node *
true_or_unknown(Node *is_true, Node *unknown)
{
	return make_case(is_true, makeBoolConst(true, false),
					 make_case(unknown, makeBoolConst(false, true), makeBoolConst(false, false)));
}

/* "x operator ALL (...)" is NOT "x negator ANY (...)".  Other expressions stay as they are. */
static Node *
without_all(Node *node)
{
	SubLink *link = (SubLink *) node;
	OpExpr *test;

	if (!IsA(node, SubLink) || link->subLinkType != ALL_SUBLINK || !IsA(link->testexpr, OpExpr) ||
		!OidIsValid(get_negator(((OpExpr *) link->testexpr)->opno)))
		return node;
	link = copyObject(link);
	link->subLinkType = ANY_SUBLINK;
	test = (OpExpr *) link->testexpr;
	test->opno = get_negator(test->opno);
	test->opfuncid = get_opcode(test->opno);
	return (Node *) make_notclause((Expr *) link);
}

/* The aggregate for the one value that decides "x operator ANY (...)"; or InvalidOid. */
static Oid
deciding_aggregate(const Comparison *comparison)
{
	return aggregate_for_type(comparison->strategy < BTEqualStrategyNumber ? "min" : "max",
							  exprType(comparison->value));
}

/* The value of a subquery as an expression over new inputs of the join; or NULL. */
static Node *
lift_without_state(InnerJoin *join, const SubLink *link, List *later)
{
	Comparison comparison;
	Untied untied;
	Node *is_true;
	Rows *set;

	if (link->subLinkType == EXISTS_SUBLINK && untie(join->level, link, &untied))
		return semijoin_flag(join, compile_untied(&untied), untied.conditions, later);
	if (link->subLinkType != ANY_SUBLINK ||
		!compares_with_set(join->level, link, &untied, &comparison) ||
		(comparison.strategy != BTEqualStrategyNumber &&
		 !OidIsValid(deciding_aggregate(&comparison))))
		return NULL;

	set = compile_untied(&untied);
	if (comparison.strategy == BTEqualStrategyNumber)
		is_true = semijoin_flag(join, set, untied.conditions, later);
	else
	{
		OpExpr *test = (OpExpr *) copyObjectImpl(linitial(untied.conditions));
		Rows *extreme = single_aggregates(
			join->level, set,
			list_make1(make_aggregate(deciding_aggregate(&comparison), comparison.value)));

		join->inputs = lappend(join->inputs, extreme);
		lsecond(test->args) = expr_collated_like(linitial(extreme->columns), comparison.value);
		is_true = (Node *) test;
	}
	return true_or_unknown(is_true, is_unknown(join, set, &comparison));
}

/* A CASE may keep a subquery from rows that it would fail for, so such a one is run with it. */
static List *
guarded_sublinks(List *expressions)
{
	List *guards = NIL;

	foreach_ptr(Node, choice, expr_find((Node *) expressions, T_CaseExpr))
	{
		List *links = expr_find(choice, T_SubLink);
		bool suits = links != NIL && inspect_why_unstable(choice) == NULL &&
					 get_typtype(exprType(choice)) != TYPTYPE_PSEUDO;

		foreach_node(SubLink, link, links)
			suits &= !sublink_is_single(link) &&
					 (link->subLinkType == EXPR_SUBLINK || link->subLinkType == ARRAY_SUBLINK);
		if (suits)
			guards = lappend(guards, choice);
	}
	return guards;
}

/*
 * Give the join columns for the subqueries that depend on the row.  Returns the expressions,
 * changed to read those.
 */
List *
sublinks_lift(InnerJoin *join, List *expressions, List *later)
{
	List *links = NIL;
	List *values = NIL;
	List *stored = guarded_sublinks(expressions);
	List *vars = level_new_vars(join->level, stored);
	Rows *rows;

	if (stored != NIL)
		expressions = (List *) expr_replace((Node *) expressions, stored, vars);
	foreach_node(SubLink, link, expr_find((Node *) expressions, T_SubLink))
	{
		Node *any = without_all((Node *) link);
		Node *value;

		if (sublink_is_single(link))
			continue;
		value =
			lift_without_state(join, is_notclause(any) ? (SubLink *) get_notclausearg(any) : link,
							   list_make4(expressions, stored, values, later));
		if (value == NULL)
		{
			value = (Node *) level_new_var(join->level, (Node *) link);
			stored = lappend(stored, link);
			vars = lappend(vars, value);
		}
		else if (is_notclause(any))
			value = (Node *) make_notclause((Expr *) value);
		links = lappend(links, link);
		values = lappend(values, value);
	}
	if (links != NIL)
		expressions = (List *) expr_replace((Node *) expressions, links, values);
	if (stored == NIL)
		return expressions;
	rows = join_take(join, (Node *) stored, true, list_make2(expressions, later));
	join->inputs = lappend(join->inputs, correlated_sublinks(join->level, rows, stored, vars));
	return expressions;
}

/* Apply a condition that is all EXISTS or IN, or the negation of one, if a semijoin can. */
static bool
filter_by_semijoin(InnerJoin *join, Node *condition, List *later)
{
	bool is_negated = false;
	Comparison comparison;
	Untied untied;
	SubLink *link;
	Rows *set;

	for (; is_notclause(condition = without_all(condition)); is_negated = !is_negated)
		condition = (Node *) get_notclausearg(condition);
	link = (SubLink *) condition;
	if (!IsA(link, SubLink) || !untie(join->level, link, &untied))
		return false;
	if (is_negated && link->subLinkType == ANY_SUBLINK &&
		!compares_with_set(join->level, link, &untied, &comparison))
		return false;

	set = compile_untied(&untied);
	semijoin_filter(join, set, untied.conditions, is_negated ? KEEP_UNMATCHED : KEEP_MATCHED,
					later);
	if (is_negated && link->subLinkType == ANY_SUBLINK)
	{
		Node *unknown = is_unknown(join, set, &comparison);

		join->quals = lappend(join->quals, make_notclause((Expr *) unknown));
	}
	return true;
}

/* Add conditions to the join, but return those with a subquery that depends on the row. */
List *
sublinks_set_aside(InnerJoin *join, List *conditions)
{
	List *aside = NIL;

	foreach_ptr(Node, condition, conditions)
	{
		if (depends_on_row(condition))
			aside = lappend(aside, condition);
		else
			join->quals = lappend(join->quals, condition);
	}
	return aside;
}

/* Apply those conditions that are semijoins of the columns that the join has.  Returns the rest. */
List *
sublinks_apply_semijoins(InnerJoin *join, List *conditions, List *later)
{
	List *rest = NIL;

	foreach_ptr(Node, condition, conditions)
	{
		if (!expr_reads_only(condition, join_columns(join)) ||
			!filter_by_semijoin(join, condition, list_make2(conditions, later)))
			rest = lappend(rest, condition);
	}
	return rest;
}

/* Add any conditions.  Subqueries that are run for each row see only those that pass the others. */
void
sublinks_filter(InnerJoin *join, List *conditions, List *later)
{
	List *rest = sublinks_apply_semijoins(join, sublinks_set_aside(join, conditions), later);

	rest = sublinks_lift(join, rest, later);
	join->quals = list_concat(join->quals, rest);
}
