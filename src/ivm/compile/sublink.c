/*
 * Compiling the subqueries in expressions.
 *
 * Each is given the cheapest rule that fits it:
 *
 * - EXISTS and IN that are tied to the row by equalities, and perhaps an inequality, are semijoins.
 *   Where a null result matters, IN also needs to know whether the subquery is empty and whether it
 *   has a null.
 * - Aggregates that are tied to the row by equalities are a join with groups.
 * - ANY and ALL with another comparison need only those two facts, and one extreme value.
 * - One that does not depend on the row stays where it is, until singles_hoist() joins it.
 * - Any other is run for each row, and its result stored.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "capture/member.h"
#include "ivm/compile/accumulator.h"
#include "ivm/compile/correlated.h"
#include "ivm/compile/decorrelate.h"
#include "ivm/compile/semijoin.h"
#include "ivm/compile/single.h"
#include "ivm/compile/sublink.h"
#include "ivm/compile/unnest.h"
#include "ivm/step/inspect.h"
#include "util/compat.h"
#include "util/walk.h"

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

/* Is the column a part of its table's primary key, but not all of it? */
static bool
is_part_of_key(const Query *query, const Var *var)
{
	RangeTblEntry *rte = rt_fetch(var->varno, query->rtable);
	List *key = rte->relkind == RELKIND_RELATION ? member_primary_key(rte->relid) : NIL;

	return list_length(key) > 1 && list_member_int(key, var->varattno);
}

/*
 * Does it ask, for the rows of a join, whether an order has a line that differs, or the like?  Such
 * groups are small and many, so their least and greatest values would be a large state, of which
 * the join needs little.
 */
static bool
compares_lines(const Unnested *unnested)
{
	bool has_not_equal = false;
	bool has_parent = false;

	foreach_ptr(Node, condition, unnested->conditions)
	{
		List *read = vars_read(unnested->columns, condition);
		int column = read != NIL ? vars_position(unnested->columns, linitial(read)) : -1;
		Node *inner = column >= 0 && unnested->inner ? list_nth(unnested->inner, column) : NULL;

		if (!IsA(condition, OpExpr) || inner == NULL || !IsA(inner, Var))
			continue;
		if (strcmp(get_opname(((OpExpr *) condition)->opno), "<>") == 0)
			has_not_equal = true;
		else
			has_parent |= is_part_of_key(unnested->query, (Var *) inner);
	}
	return has_not_equal && has_parent && query_sole_item(unnested->level->query) == 0;
}

/* Can EXISTS or IN be had as a semijoin on keys, if null counts as false? */
static bool
unnest_semijoin(Level *level, const SubLink *link, Unnested *unnested)
{
	Query *query = (Query *) copyObject(link->subselect);
	bool is_exists = link->subLinkType == EXISTS_SUBLINK;

	*unnested = (Unnested){level, query};
	if (!is_exists && link->subLinkType != ANY_SUBLINK)
		return false;
	if (is_exists)
		query_drop_needless_limit(query);
	if (!query_refers_outward(query, false))
		unnested->columns = level_new_vars(level, query_output_expressions(query));
	else if (!query_only_filters(query) || !unnest_conditions(unnested, !is_exists))
		return false;
	unnested->conditions = list_concat(unnested->conditions,
									   expr_conjuncts(expr_sublink_test(link, unnested->columns)));
	return semijoin_is_keyed(unnested->columns, unnested->conditions) ||
		   (semijoin_can_match(unnested->columns, unnested->conditions) &&
			!compares_lines(unnested));
}

/* For ANY and ALL over one column of a subquery that refers to nothing outside: the comparison. */
static bool
compares_with_set(Level *level, const SubLink *link, Unnested *unnested, Comparison *comparison)
{
	Query *query = castNode(Query, link->subselect);
	Node *test;

	if ((link->subLinkType != ANY_SUBLINK && link->subLinkType != ALL_SUBLINK) ||
		query_refers_outward(query, false))
		return false;
	*unnested = (Unnested){level, query, level_new_vars(level, query_output_expressions(query))};
	test = expr_sublink_test(link, unnested->columns);
	unnested->conditions = list_make1(test);
	return condition_is_plain(test) && expr_is_comparison(test, 1, comparison) &&
		   expr_vars(comparison->value) != NIL &&
		   expr_reads_only(comparison->value, unnested->columns);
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

/*
 * Rewrite "x operator ALL (...)" as NOT "x negator ANY (...)".  Other expressions stay as they are.
 */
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
	return aggregate_for_type(comparison_is_less(comparison) ? "min" : "max",
							  exprType(comparison->value));
}

/* The value of EXISTS, IN or ANY as an expression over new inputs of the join; or NULL. */
static Node *
lift_test(InnerJoin *join, const SubLink *link, List *later)
{
	Comparison comparison;
	Unnested unnested;
	Node *is_true;
	Rows *set;

	if (link->subLinkType == EXISTS_SUBLINK && unnest_semijoin(join->level, link, &unnested))
		return semijoin_flag(join, unnested_compile(&unnested), unnested.conditions, later);
	if (link->subLinkType != ANY_SUBLINK ||
		!compares_with_set(join->level, link, &unnested, &comparison) ||
		(comparison.strategy != BTEqualStrategyNumber &&
		 !OidIsValid(deciding_aggregate(&comparison))))
		return NULL;

	set = unnested_compile(&unnested);
	if (comparison.strategy == BTEqualStrategyNumber)
		is_true = semijoin_flag(join, set, unnested.conditions, later);
	else
	{
		OpExpr *test = (OpExpr *) copyObjectImpl(linitial(unnested.conditions));
		Rows *extreme = single_aggregates(
			join->level, set,
			list_make1(make_aggregate(deciding_aggregate(&comparison), comparison.value)));

		join->inputs = lappend(join->inputs, extreme);
		lsecond(test->args) = expr_collated_like(linitial(extreme->columns), comparison.value);
		is_true = (Node *) test;
	}
	return true_or_unknown(is_true, is_unknown(join, set, &comparison));
}

/*
 * List the CASE expressions to be run together with their subqueries, since a CASE may keep a
 * subquery from rows that it would fail for.
 */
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

/* As sublinks_lift().  If the expressions are filters, rows that cannot pass may be left out. */
static List *
lift(InnerJoin *join, List *expressions, bool are_filters, List *later)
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
		List *needed = list_make4(expressions, stored, values, later);
		Node *value;

		if (sublink_is_single(link))
			continue;
		if (link->subLinkType == EXPR_SUBLINK)
			value = decorrelate(join, link, are_filters ? expressions : NIL, needed);
		else
			value = lift_test(join, is_notclause(any) ? (SubLink *) get_notclausearg(any) : link,
							  needed);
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

/*
 * Give the join columns for the subqueries that depend on the row.  Returns the expressions,
 * changed to read those.
 */
List *
sublinks_lift(InnerJoin *join, List *expressions, List *later)
{
	return lift(join, expressions, false, later);
}

/* Apply a condition that is all EXISTS or IN, or the negation of one, if a semijoin can. */
static bool
filter_by_semijoin(InnerJoin *join, Node *condition, List *later)
{
	bool is_negated = false;
	Comparison comparison;
	Unnested unnested;
	SubLink *link;
	Rows *set;

	condition = without_all(condition);
	while (is_notclause(condition))
	{
		condition = without_all((Node *) get_notclausearg(condition));
		is_negated = !is_negated;
	}
	link = (SubLink *) condition;
	if (!IsA(link, SubLink) || !unnest_semijoin(join->level, link, &unnested))
		return false;
	if (is_negated && link->subLinkType == ANY_SUBLINK &&
		!compares_with_set(join->level, link, &unnested, &comparison))
		return false;

	set = unnested_compile(&unnested);
	semijoin_filter(join, set, unnested.conditions, is_negated ? KEEP_UNMATCHED : KEEP_MATCHED,
					later);

	/* NOT IN also drops the rows for which IN is null. */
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

	rest = lift(join, rest, true, later);
	join->quals = list_concat(join->quals, rest);
}
