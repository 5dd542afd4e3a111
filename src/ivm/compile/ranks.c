/*
 * Finding the bounds that a view's steps put on ranks.
 *
 * A row that comes first changes the rank of all others, yet "n <= 10" or "CASE WHEN n = 1" reads
 * nothing into that beyond the first few.  Each rank is followed through all of its readers.  If
 * they only compare it with constants, it gets a cap.  If they also drop every row above the cap,
 * the step need compute nothing else for those rows.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "ivm/compile/level.h"
#include "ivm/compile/merge.h"
#include "ivm/compile/ranks.h"
#include "ivm/step/expr.h"
#include "ivm/step/lookups.h"
#include "ivm/step/window.h"
#include "util/compat.h"

/* Larger caps save nothing, and this one survives a cast to integer. */
#define MAX_CAP 1000000000

/* What some readers make of a column. */
typedef struct Use
{
	int64 cap;	/* they treat all values above it alike; or NO_CAP */
	bool drops; /* and rows with such values count for nothing */
} Use;

static const Use exact = {NO_CAP, false};

typedef struct Search
{
	int column; /* counted from 0 */
	int64 cap;
} Search;

static Use use_of(List *steps, const Step *step, int column);
static bool reads_exactly(Node *node, Search *search);

static bool
is_column(Node *node, int column)
{
	if (IsA(node, FuncExpr) &&
		(((FuncExpr *) node)->funcid == F_INT4_INT8 || ((FuncExpr *) node)->funcid == F_INT8_INT4))
		node = linitial(((FuncExpr *) node)->args);
	return IsA(node, Var) && ((Var *) node)->varattno == column + 1;
}

static bool
is_null_test(Node *node, int column)
{
	return IsA(node, NullTest) && is_column((Node *) ((NullTest *) node)->arg, column);
}

/* A whole number as a cap; NO_CAP for anything else. */
static int64
cap_of_value(Datum value, Oid type)
{
	int64 number = NO_CAP;

	if (type == INT2OID)
		number = DatumGetInt16(value);
	else if (type == INT4OID)
		number = DatumGetInt32(value);
	else if (type == INT8OID)
		number = DatumGetInt64(value);
	return number > MAX_CAP ? NO_CAP : Max(number, 0);
}

/* The largest value of a constant, or of a constant array, as a cap. */
static int64
cap_of_constant(Node *node)
{
	Const *constant;
	ArrayIterator elements;
	Datum value;
	bool is_null;
	int64 cap = 0;

	if (contain_var_clause(node) || expr_find(node, T_SubLink) != NIL)
		return NO_CAP;
	constant = (Const *) eval_const_expressions(NULL, node);
	if (!IsA(constant, Const) || constant->constisnull)
		return NO_CAP;
	if (!type_is_array(constant->consttype))
		return cap_of_value(constant->constvalue, constant->consttype);

	elements = array_create_iterator(DatumGetArrayTypeP(constant->constvalue), 0, NULL);
	while (array_iterate(elements, &value, &is_null))
	{
		if (!is_null)
			cap = Max(cap, cap_of_value(value, get_element_type(constant->consttype)));
	}
	return cap;
}

/* The use that one comparison of the column with a constant makes of it, if the node is one. */
static Use
use_in_comparison(Node *node, int column)
{
	OpExpr operation = {.xpr.type = T_OpExpr};
	Comparison comparison;

	if (IsA(node, OpExpr))
		operation = *(OpExpr *) node;
	else if (IsA(node, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *) node)->useOr)
	{
		operation.opno = ((ScalarArrayOpExpr *) node)->opno;
		operation.args = ((ScalarArrayOpExpr *) node)->args;
	}
	if (list_length(operation.args) != 2)
		return exact;
	for (int side = 0; side < 2; side++)
	{
		bool is_unequal = false;
		int64 cap;

		if (!is_column(list_nth(operation.args, side), column))
			continue;
		if (!expr_is_comparison((Node *) &operation, side, &comparison))
		{
			operation.opno = get_negator(operation.opno);
			is_unequal = true;
			if (!expr_is_comparison((Node *) &operation, side, &comparison))
				return exact;
		}
		cap = cap_of_constant(comparison.other);
		if (cap == NO_CAP)
			return exact;
		if (comparison.strategy == BTLessStrategyNumber ||
			comparison.strategy == BTGreaterEqualStrategyNumber)
			cap = Max(cap - 1, 0);
		return (Use){cap, !is_unequal && !comparison_is_greater(&comparison)};
	}
	return exact;
}

/* The value of the column above which a condition cannot hold; or NO_CAP. */
static int64
bound_in(Node *condition, int column)
{
	Use use;

	check_stack_depth();
	if (IsA(condition, List) || is_andclause(condition))
	{
		List *parts = IsA(condition, List) ? (List *) condition : ((BoolExpr *) condition)->args;
		int64 least = NO_CAP;

		foreach_ptr(Node, part, parts)
		{
			int64 bound = bound_in(part, column);

			least = Min(least, bound);
		}
		return least;
	}
	if (is_orclause(condition))
	{
		int64 most = 0;

		foreach_ptr(Node, part, ((BoolExpr *) condition)->args)
		{
			int64 bound = bound_in(part, column);

			most = Max(most, bound);
		}
		return most;
	}
	if (is_null_test(condition, column))
		return ((NullTest *) condition)->nulltesttype == IS_NULL ? 0 : NO_CAP;
	use = use_in_comparison(condition, column);
	return use.drops ? use.cap : NO_CAP;
}

/* As reads_exactly(), for "CASE column WHEN ...". */
static bool
case_reads_exactly(CaseExpr *choice, Search *search)
{
	foreach_node(CaseWhen, when, choice->args)
	{
		OpExpr *test = copyObjectImpl(when->expr);

		if (!IsA(test, OpExpr) || !IsA(linitial(test->args), CaseTestExpr))
			return true;
		linitial(test->args) = choice->arg;
		if (reads_exactly((Node *) list_make2(test, when->result), search))
			return true;
	}
	return reads_exactly((Node *) choice->defresult, search);
}

/* Raise the cap for each comparison of the column.  True if it is read in any other way. */
static bool
reads_exactly(Node *node, Search *search)
{
	Use use;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return is_column(node, search->column);
	if (IsA(node, SubLink))
		return true;
	if (is_null_test(node, search->column))
		return false;
	if (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg != NULL &&
		is_column((Node *) ((CaseExpr *) node)->arg, search->column))
		return case_reads_exactly((CaseExpr *) node, search);
	use = use_in_comparison(node, search->column);
	if (use.cap == NO_CAP)
		return expression_tree_walker(node, reads_exactly, search);
	search->cap = Max(search->cap, use.cap);
	return false;
}

/*
 * Return the use that a SELECT step and its readers make of a column, counted across its operands.
 */
static Use
use_in_select(List *steps, const Step *select, int column)
{
	int64 bound = select->quals != NIL ? bound_in((Node *) select->quals, column) : NO_CAP;
	Search search = {column, 0};
	bool is_exact = reads_exactly((Node *) select->quals, &search);

	foreach_ptr(Node, target, select->targets)
	{
		Use use;

		if (!is_column(target, column))
		{
			is_exact |= reads_exactly(target, &search);
			continue;
		}
		use = use_of(steps, select, foreach_current_index(target));
		search.cap = Max(search.cap, use.cap);
		if (use.drops)
			bound = Min(bound, use.cap);
	}
	if (bound != NO_CAP)
		return (Use){bound, true};
	return is_exact ? exact : (Use){search.cap, false};
}

/* The keys and the calls of a step that computes window functions. */
static List *
window_expressions(const Step *step)
{
	List *expressions;

	if (step->kind == STEP_PARTITION_RECOMPUTE)
		return list_copy_tail(step->windows->targetList, step_width(step));
	expressions = sort_key_values(list_concat_copy(step->window->partition, step->window->order));
	foreach_ptr(WindowCall, call, step->window->calls)
		expressions = lappend(expressions, call->function);
	return expressions;
}

/*
 * Return the use by a step with window functions.  It never drops a row, since others depend on it.
 */
static Use
use_past_windows(List *steps, const Step *reader, int column)
{
	Search search = {column, use_of(steps, reader, column).cap};

	if (reads_exactly((Node *) window_expressions(reader), &search))
		return exact;
	return (Use){search.cap, false};
}

static Use
use_in_reader(List *steps, const Step *reader, int input, int column)
{
	Search search = {column, 0};
	Use use;

	if (reader->kind == STEP_SELECT)
		return use_in_select(steps, reader, step_operand_offset(reader, input) + column);
	if (reader->kind == STEP_MATERIALIZE || reader->kind == STEP_UNION ||
		reader->kind == STEP_OUTER_JOIN)
		return use_of(steps, reader, column);
	if (reader->kind == STEP_WINDOW || reader->windows != NULL)
		return use_past_windows(steps, reader, column);
	if (reader->kind != STEP_MATCH || input > 0 || reads_exactly((Node *) reader->quals, &search))
		return exact;
	use = use_of(steps, reader, column);
	return use.drops ? use : (Use){Max(use.cap, search.cap), false};
}

/*
 * The use that all readers together make of a step's column.  An outer join's sides are also read
 * by its inputs, which make the same use of them.
 */
static Use
use_of(List *steps, const Step *step, int column)
{
	Use all = {0, true};
	bool has_reader = false;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	foreach_ptr(Step, reader, steps)
	{
		foreach_ptr(Step, input, reader->inputs)
		{
			Use use;

			if (input != step)
				continue;
			use = use_in_reader(steps, reader, foreach_current_index(input), column);
			if (use.cap == NO_CAP)
				return exact;
			all = (Use){Max(all.cap, use.cap), all.drops && use.drops};
			has_reader = true;
		}
	}

	/* The rows of a last step go to the view, or back into a recursion. */
	return has_reader ? all : exact;
}

static void
cap_ranks(List *steps, Step *step)
{
	Windowing *window = step->window;

	foreach_ptr(WindowCall, call, window->calls)
	{
		Use use;

		if (!call->is_shown || !window_call_is_rank(call->function))
			continue;
		use = use_of(steps, step, window_call_column(step, foreach_current_index(call)));
		call->cap = ((WindowCall *) list_nth(window->calls, call->carried))->cap = use.cap;
		if (use.drops && window->bound < 0)
			window->bound = foreach_current_index(call);
	}
}

/* Would a join, a rescan or a LIMIT search the step's state, in which most rows are out of bounds?
 */
static bool
is_searched(List *steps, const Step *step)
{
	foreach_ptr(Lookup, lookup, lookups_of_steps(steps))
	{
		if (lookup->step == step)
			return true;
	}
	foreach_ptr(Step, reader, steps)
	{
		if (reader->kind == STEP_TOP && step_stored_in(linitial(reader->inputs)) == step)
			return true;
	}
	return false;
}

/* Turn the step, for all of its readers, into one that has only the rows within its bound. */
static void
filter_by_bound(List *steps, Step *step)
{
	const WindowCall *call = list_nth(step->window->calls, step->window->bound);
	Node *rank = list_nth(step_vars(step, 0), window_call_column(step, step->window->bound));
	Oid at_most =
		get_opfamily_member(INTEGER_BTREE_FAM_OID, INT8OID, INT8OID, BTLessEqualStrategyNumber);
	Expr *test = make_opclause(at_most, BOOLOID, false, (Expr *) rank,
							   (Expr *) make_int8(call->cap), InvalidOid, InvalidOid);
	Step *window = palloc(sizeof(Step));
	Step *filter;

	*window = *step;
	filter = step_select(list_make1(window), list_make1(test), step_vars(window, 0));
	*step = is_searched(steps, step) ? *step_materialize(filter) : *filter;
}

/*
 * Give each rank its cap, and filter out the rows that nobody reads.  Call before steps are merged.
 */
void
ranks_bound(Step *root)
{
	List *steps = steps_in_order(root);

	foreach_ptr(Step, step, steps)
	{
		if (step->kind == STEP_WINDOW)
			cap_ranks(steps, step);
	}
	foreach_ptr(Step, step, steps)
	{
		if (step->kind == STEP_WINDOW && step->window->bound >= 0)
			filter_by_bound(steps, step);
	}
}
