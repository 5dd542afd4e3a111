/*
 * Finding the time windows in an expression.
 *
 * A time window compares something of the row with a time, which is an expression that depends on
 * the clock and on no row.  An index can find the rows that cross it if that something is a column.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_oper.h"
#include "pgtime.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "ivm/compile/times.h"
#include "ivm/step/expr.h"
#include "ivm/step/inspect.h"
#include "util/compat.h"

/*
 * Moving a longer interval to the other side of a comparison might leave the range of timestamps.
 */
#define MAX_LENGTH (USECS_PER_DAY * 366 * 1000)

bool
expr_is_time(Node *node)
{
	return expr_vars(node) == NIL && expr_find(node, T_SubLink) == NIL &&
		   expr_find(node, T_CaseTestExpr) == NIL && !expression_returns_set(node) &&
		   inspect_follows_clock(node);
}

static bool
find_times(Node *node, List **times)
{
	Comparison comparison;

	if (node == NULL || IsA(node, SubLink))
		return false;
	for (int side = 0; side < 2; side++)
	{
		if (expr_is_comparison(node, side, &comparison) && expr_is_time(comparison.other))
		{
			*times = list_append_unique(*times, comparison.other);
			return find_times(comparison.value, times);
		}
	}
	return expression_tree_walker(node, find_times, times);
}

/* The times of the expression's windows, outside its subqueries. */
List *
times_find(Node *node)
{
	List *times = NIL;

	(void) find_times(node, &times);
	return times;
}

static Node *
make_operation(const char *name, Node *left, Node *right)
{
	return (Node *) make_op(make_parsestate(NULL),
							list_make2(makeString("pg_catalog"), makeString(pstrdup(name))), left,
							right, NULL, -1);
}

/*
 * A constant number of days, or a constant interval as hours alone; or NULL.  Intervals compare as
 * if a month had 30 days and a day 24 hours.  In a sum that holds only for days, and only in a time
 * zone that never shifts.
 */
static Node *
fixed_length(Node *node, bool is_added)
{
	Const *constant = expr_vars(node) == NIL ? (Const *) eval_const_expressions(NULL, node) : NULL;
	Interval *interval;
	long offset;
	int64 days;

	if (constant == NULL || !IsA(constant, Const) || constant->constisnull)
		return NULL;
	if (constant->consttype != INTERVALOID)
		return constant->consttype == INT4OID ? (Node *) constant : NULL;
	constant = copyObject(constant);
	interval = DatumGetIntervalP(constant->constvalue);
	if (is_added && (interval->month != 0 ||
					 (interval->day != 0 && !pg_get_timezone_offset(session_timezone, &offset))))
		return NULL;
	if (pg_mul_s64_overflow((int64) interval->month * DAYS_PER_MONTH + interval->day, USECS_PER_DAY,
							&days) ||
		pg_add_s64_overflow(interval->time, days, &interval->time))
		return NULL;
	if (interval->time > MAX_LENGTH || interval->time < -MAX_LENGTH)
		return NULL;
	interval->month = interval->day = 0;
	return (Node *) constant;
}

/* "value strategy other", with the column alone on its side; or NULL. */
static Node *
solve_for_column(const Comparison *comparison)
{
	static const char *const operators[] = {NULL, "<", "<=", "=", ">=", ">"};
	const char *name = operators[comparison->strategy];
	OpExpr *sum = (OpExpr *) comparison->value;
	Oid function = IsA(sum, OpExpr) ? get_opcode(sum->opno) : InvalidOid;
	bool adds = function == F_TIMESTAMPTZ_PL_INTERVAL || function == F_DATE_PLI;
	Node *length;

	/* now() - at < length */
	if ((function == F_TIMESTAMPTZ_MI || function == F_TIMESTAMP_MI || function == F_DATE_MI) &&
		(expr_is_time(linitial(sum->args)) || expr_is_time(lsecond(sum->args))) &&
		(length = fixed_length(comparison->other, false)) != NULL)
	{
		if (expr_is_time(linitial(sum->args)))
			return make_operation(name, make_operation("-", linitial(sum->args), length),
								  lsecond(sum->args));
		return make_operation(name, linitial(sum->args),
							  make_operation("+", lsecond(sum->args), length));
	}

	/* at + length > now() */
	if ((adds || function == F_TIMESTAMPTZ_MI_INTERVAL || function == F_DATE_MII) &&
		exprType(comparison->other) == sum->opresulttype && expr_is_time(comparison->other) &&
		(length = fixed_length(lsecond(sum->args), true)) != NULL)
		return make_operation(name, linitial(sum->args),
							  make_operation(adds ? "-" : "+", comparison->other, length));
	return NULL;
}

/* "at IN (current_date, ...)" as an OR of comparisons; or NULL. */
static Node *
spell_out_list(const ScalarArrayOpExpr *test)
{
	ArrayExpr *list = lsecond(test->args);
	List *arms = NIL;

	if (!test->useOr || !IsA(list, ArrayExpr) || list->multidims || !expr_is_time((Node *) list) ||
		contain_volatile_functions(linitial(test->args)))
		return NULL;
	foreach_ptr(Expr, element, list->elements)
		arms = lappend(arms, make_opclause(test->opno, BOOLOID, false,
										   copyObjectImpl(linitial(test->args)), element,
										   InvalidOid, test->inputcollid));
	return list_length(arms) > 1 ? (Node *) make_orclause(arms) : linitial(arms);
}

static Node *
isolate(Node *node, void *arg)
{
	Comparison comparison;
	Node *solved;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, isolate, arg, 0);
	node = expression_tree_mutator(node, isolate, arg);
	if (IsA(node, ScalarArrayOpExpr) && !expression_returns_set(node))
	{
		solved = spell_out_list((ScalarArrayOpExpr *) node);
		if (solved != NULL)
			return solved;
	}
	for (int side = 0; side < 2; side++)
	{
		if (!expr_is_comparison(node, side, &comparison) ||
			expr_find(node, T_CaseTestExpr) != NIL || expr_find(node, T_Param) != NIL ||
			expression_returns_set(node))
			continue;
		solved = solve_for_column(&comparison);
		if (solved != NULL)
			return solved;
	}
	return node;
}

/* An equal expression in which comparisons of ages and sums are windows on a column. */
Node *
times_isolate(Node *node)
{
	return inspect_why_unstable(node) != NULL ? isolate(node, NULL) : node;
}
