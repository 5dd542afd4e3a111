/*
 * Taking the conditions of a semijoin apart into alternatives.
 *
 * A row has a partner under "p OR q" if it has one under p or one under q, and each of those may be
 * simple where the whole is not.  So the conditions are brought into disjunctive normal form, in
 * which "a <> b" is "a < b OR a > b", and "(a, b) > (c, d)" is "a > c OR (a = c AND b > d)".  An
 * arm is a list of conditions.  Null and false count as the same.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "ivm/compile/arms.h"
#include "ivm/compile/failure.h"
#include "ivm/step/expr.h"
#include "util/compat.h"

/* Each arm becomes a step, and may have state. */
#define MAX_ARMS 4

static List *arms_of(Node *condition, List *other_columns);

/* The comparison by another strategy of its operator family; NULL if there is no such operator. */
static Node *
with_strategy(const Comparison *comparison, int strategy)
{
	Oid opno = comparison_operator(comparison, strategy);

	if (!OidIsValid(opno))
		return NULL;
	return (Node *) make_opclause(opno, BOOLOID, false, (Expr *) comparison->value,
								  (Expr *) comparison->other, InvalidOid,
								  exprCollation(comparison->value));
}

static List *
arms_of_not_equal(const OpExpr *op)
{
	OpExpr equality = *op;
	Comparison comparison;
	Node *less;
	Node *greater;

	equality.opno = get_negator(op->opno);
	if (!OidIsValid(equality.opno) || !expr_is_comparison((Node *) &equality, 0, &comparison) ||
		comparison.strategy != BTEqualStrategyNumber)
		return NIL;
	less = with_strategy(&comparison, BTLessStrategyNumber);
	greater = with_strategy(&comparison, BTGreaterStrategyNumber);
	return less && greater ? list_make2(list_make1(less), list_make1(greater)) : NIL;
}

static List *
arms_of_rows(const RowCompareExpr *rows)
{
	List *arms = NIL;
	List *equalities = NIL;

	foreach_oid(opno, rows->opnos)
	{
		int i = foreach_current_index(opno);
		Node *pair = (Node *) make_opclause(opno, BOOLOID, false, list_nth(rows->largs, i),
											list_nth(rows->rargs, i), InvalidOid,
											list_nth_oid(rows->inputcollids, i));
		Comparison comparison;

		if (!expr_is_comparison(pair, 0, &comparison))
			return NIL;
		if (i < list_length(rows->opnos) - 1)
			pair = with_strategy(&comparison, comparison_is_less(&comparison) ?
												  BTLessStrategyNumber :
												  BTGreaterStrategyNumber);
		arms = lappend(arms, lappend(list_copy(equalities), pair));
		equalities = lappend(equalities, with_strategy(&comparison, BTEqualStrategyNumber));
		if (pair == NULL || llast(equalities) == NULL)
			return NIL;
	}
	return arms;
}

/*
 * Return the arms of an OR; or NIL if one may fail, since each is tested without the others' guard.
 */
static List *
arms_of_either(List *alternatives, List *other_columns)
{
	List *arms = NIL;

	if (expr_may_need_guard((Node *) alternatives))
		return NIL;
	foreach_ptr(Node, alternative, alternatives)
		arms = list_concat(arms, arms_of(alternative, other_columns));
	return arms;
}

/*
 * Return the arms of one condition.  If it cannot or need not be taken apart, it is the only arm.
 */
static List *
arms_of(Node *condition, List *other_columns)
{
	List *arms = NIL;

	check_stack_depth();
	if (vars_read(other_columns, condition) == NIL || expr_reads_only(condition, other_columns))
		arms = NIL;
	else if (is_andclause(condition))
		arms = arms_find(((BoolExpr *) condition)->args, other_columns);
	else if (is_orclause(condition))
		arms = arms_of_either(((BoolExpr *) condition)->args, other_columns);
	else if (IsA(condition, RowCompareExpr))
		arms = arms_of_rows((RowCompareExpr *) condition);
	else if (IsA(condition, OpExpr))
		arms = arms_of_not_equal((OpExpr *) condition);
	return arms != NIL ? arms : list_make1(list_make1(condition));
}

/*
 * Bring a list of conditions into disjunctive normal form.  Returns the arms, or NIL if they would
 * be too many.  Only conditions that read both sides are taken apart.
 */
List *
arms_find(List *conditions, List *other_columns)
{
	List *arms = list_make1(NIL);

	foreach_ptr(Node, condition, conditions)
	{
		List *longer = NIL;

		foreach_ptr(List, addition, arms_of(condition, other_columns))
		{
			foreach_ptr(List, arm, arms)
				longer = lappend(longer, list_concat_copy(arm, addition));
		}
		if (list_length(longer) > MAX_ARMS)
			return NIL;
		arms = longer;
	}
	return arms;
}
