/*
 * Working out how far window functions look from their row.
 *
 * A WINDOW step takes a call that looks a constant distance to either side, or one that looks back
 * to its partition's start and can go on from its own value at an earlier row.  A reach may be
 * larger than it need be, but never smaller.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "ivm/compile/frames.h"
#include "ivm/compile/level.h"
#include "ivm/step/sizes.h"
#include "util/compat.h"
#include "util/role.h"
#include "util/row.h"

/* An index entry has room for this many keys of the order, and this many of varying length. */
#define MAX_ORDER_KEYS 16
#define MAX_VARYING_KEYS 4

#define LONGEST_MONTH_DAYS 31
#define MAX_OFFSET_DAYS 1000000

#define RUNNING_ROWS                                                                               \
	(FRAMEOPTION_NONDEFAULT | FRAMEOPTION_ROWS | FRAMEOPTION_START_UNBOUNDED_PRECEDING |           \
	 FRAMEOPTION_END_CURRENT_ROW)

static WindowClause *
clause_of(List *clauses, const WindowFunc *function)
{
	foreach_node(WindowClause, clause, clauses)
	{
		if (clause->winref == function->winref)
			return clause;
	}
	elog(ERROR, "a window function lacks its window");
	return NULL;
}

/* Does the frame go from the partition's start to somewhere near the row? */
static bool
is_running(const WindowClause *clause)
{
	int options = clause->frameOptions;

	return (options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
		   !(options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING) &&
		   ((options & FRAMEOPTION_ROWS) || clause->orderClause != NIL);
}

static Node *
other_aggregate(const WindowFunc *like, Oid aggregate, Node *argument)
{
	WindowFunc *function = copyObjectImpl(like);

	function->winfnoid = aggregate;
	function->wintype = get_func_rettype(aggregate);
	function->args = list_make1(argument);
	return (Node *) function;
}

/* An average as its sum over its count, with the server's own arithmetic; or NULL. */
static Node *
split_average(const WindowFunc *function)
{
	Node *value = function->args != NIL ? linitial(function->args) : NULL;
	Node *sum;
	Node *count;
	Oid summing;

	switch (function->winfnoid)
	{
		case F_AVG_INT2:
			summing = F_SUM_INT2;
			break;
		case F_AVG_INT4:
			summing = F_SUM_INT4;
			break;
		case F_AVG_INT8:
			summing = F_SUM_INT8;
			break;
		case F_AVG_NUMERIC:
			summing = F_SUM_NUMERIC;
			break;
		case F_AVG_INTERVAL:
			summing = F_SUM_INTERVAL;
			break;
		case F_AVG_FLOAT4:
		case F_AVG_FLOAT8:
			summing = F_SUM_FLOAT8;
			value = make_cast(value, FLOAT8OID);
			break;
		default:
			return NULL;
	}
	sum = other_aggregate(function, summing, value);
	count = other_aggregate(function, F_COUNT_ANY, value);
	if (function->wintype == NUMERICOID)
		return make_call(F_NUMERIC_DIV,
						 list_make2(make_cast(sum, NUMERICOID), make_cast(count, NUMERICOID)));
	if (function->wintype == INTERVALOID)
		return make_call(F_INTERVAL_DIV, list_make2(sum, make_cast(count, FLOAT8OID)));

	/* The server's average starts from 0, which turns a sum of -0 into 0. */
	sum = make_call(F_FLOAT8PL, list_make2(sum, make_cast(make_int8(0), FLOAT8OID)));
	return make_call(F_FLOAT8DIV, list_make2(sum, make_cast(count, FLOAT8OID)));
}

/* A variance of integers or numerics, from the exact sums that the server too keeps; or NULL. */
static Node *
split_variance(const WindowFunc *function)
{
	char *name = get_func_name(function->winfnoid);
	bool is_deviation = strncmp(name, "stddev", strlen("stddev")) == 0;
	Node *value;

	if (function->winfnoid >= FirstGenbkiObjectId || function->wintype != NUMERICOID ||
		(!is_deviation && strncmp(name, "var", strlen("var")) != 0))
		return NULL;
	value = make_cast(linitial(function->args), NUMERICOID);
	return make_call(internal_function("variance"),
					 list_make5(other_aggregate(function, F_COUNT_ANY, value),
								other_aggregate(function, F_SUM_NUMERIC, value),
								other_aggregate(function, F_SUM_NUMERIC,
												make_call(F_NUMERIC_MUL, list_make2(value, value))),
								makeBoolConst(strstr(name, "pop") == NULL, false),
								makeBoolConst(is_deviation, false)));
}

/*
 * Rewrite running averages and variances in terms of sums and counts, which can go on from a stored
 * value as the former cannot.
 */
Node *
frames_split_aggregates(Node *targets, List *clauses)
{
	foreach_node(WindowFunc, function, expr_find(targets, T_WindowFunc))
	{
		Node *split;

		if (!is_running(clause_of(clauses, function)))
			continue;
		split = split_average(function);
		if (split == NULL)
			split = split_variance(function);
		if (split != NULL)
			targets = expr_replace(targets, list_make1(function), list_make1(split));
	}
	return targets;
}

/* Fold an expression to a constant.  Returns NULL if it is no constant, or a null. */
static Const *
constant_of(Node *node)
{
	node = eval_const_expressions(NULL, node);
	return IsA(node, Const) && !((Const *) node)->constisnull ? (Const *) node : NULL;
}

static void
reach_rows(Reach *reach, int64 rows)
{
	reach->rows = Max(reach->rows, rows);
}

static void
reach_groups(Reach *reach, int64 groups)
{
	reach->groups = Max(reach->groups, groups);
}

static void
reach_range(Reach *reach, Const *offset, Oid in_range)
{
	RangeOffset *range = palloc(sizeof(RangeOffset));

	*range = (RangeOffset){offset, in_range};
	reach->ranges = lappend(reach->ranges, range);
}

static Const *
interval_of(int64 days, int64 microseconds)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = (days * USECS_PER_DAY) + microseconds;
	return makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval), IntervalPGetDatum(interval),
					 false, false);
}

/*
 * Extend a reach by the interval of a RANGE frame.  Returns false if it is negative or too long.
 *
 * Months, and days in a time zone, differ in length, so a later row's frame may start or end before
 * an earlier row's. The server never moves a frame back, and a row's frame thus depends on the rows
 * of the day before it. Reach for the longest that the interval can be, with days to spare on both
 * sides.
 */
static bool
reach_interval(Windowing *window, Reach *reach, const Interval *offset, Oid in_range)
{
	Oid type = getBaseType(exprType(((SortKey *) linitial(window->order))->value));
	int64 days = (int64) offset->month * LONGEST_MONTH_DAYS + offset->day;
	int64 spare_days = 0;

	if (offset->month < 0 || offset->day < 0 || offset->time < 0 || days > MAX_OFFSET_DAYS ||
		offset->time / USECS_PER_DAY > MAX_OFFSET_DAYS)
		return false;
	if (offset->month > 0 || (offset->day > 0 && type == TIMESTAMPTZOID))
	{
		spare_days = 2;
		reach_range(&window->behind, interval_of(spare_days, 0), in_range);
		reach_range(&window->ahead, interval_of(spare_days, 0), in_range);
	}
	reach_range(reach, interval_of(days + spare_days, offset->time), in_range);
	return true;
}

/*
 * Extend a reach to a frame's "offset PRECEDING" or "offset FOLLOWING".  False if that cannot be
 * done.
 */
static bool
reach_offset(Windowing *window, Reach *reach, int options, Node *offset, Oid in_range)
{
	Const *value = constant_of(offset);

	if (value == NULL)
		return false;
	if (options & FRAMEOPTION_ROWS)
		reach_rows(reach, DatumGetInt64(value->constvalue));
	else if (options & FRAMEOPTION_GROUPS)
		reach_groups(reach, DatumGetInt64(value->constvalue));
	else if (value->consttype == INTERVALOID)
		return reach_interval(window, reach, DatumGetIntervalP(value->constvalue), in_range);
	else
		reach_range(reach, value, in_range);
	return true;
}

/* Reach as far as the frame's ends, but for one at the partition's start. */
static bool
reach_frame(Windowing *window, const WindowClause *clause)
{
	int options = clause->frameOptions;
	Reach *start = options & FRAMEOPTION_START_OFFSET_PRECEDING ? &window->behind : &window->ahead;
	Reach *end = options & FRAMEOPTION_END_OFFSET_PRECEDING ? &window->behind : &window->ahead;

	if (options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING)
		return false;
	if (!(options & FRAMEOPTION_ROWS))
	{
		if (window->order == NIL)
			return false;
		reach_groups(&window->behind, 0);
		reach_groups(&window->ahead, 0);
	}
	if ((options & FRAMEOPTION_START_OFFSET) &&
		!reach_offset(window, start, options, clause->startOffset, clause->startInRangeFunc))
		return false;
	return !(options & FRAMEOPTION_END_OFFSET) ||
		   reach_offset(window, end, options, clause->endOffset, clause->endInRangeFunc);
}

/*
 * Extend the reach for lag(), with a sign of 1, or lead(), with -1.  False unless the distance is
 * constant.
 */
static bool
reach_neighbour(Windowing *window, const WindowFunc *function, int sign)
{
	int64 back = sign;

	if (list_length(function->args) > 1)
	{
		Const *distance = constant_of(lsecond(function->args));

		if (distance == NULL)
			return false;
		back *= DatumGetInt32(distance->constvalue);
	}
	reach_rows(&window->behind, back);
	reach_rows(&window->ahead, -back);
	return true;
}

/* Is the aggregate's state its result, and at first just its first value?  So it is with max. */
static bool
folds_its_values(const WindowFunc *function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function->winfnoid));
	Form_pg_aggregate form;
	bool folds;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function->winfnoid);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	folds = list_length(function->args) == 1 &&
			exprType(linitial(function->args)) == function->wintype &&
			!OidIsValid(form->aggfinalfn) && func_strict(form->aggtransfn) &&
			heap_attisnull(tuple, Anum_pg_aggregate_agginitval, NULL);
	ReleaseSysCache(tuple);
	return folds;
}

static Carry
carry_of(const WindowFunc *function)
{
	switch (function->winfnoid)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
		case F_SUM_INT2:
		case F_SUM_INT4:
			return CARRY_TOTAL;
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
		case F_SUM_INTERVAL:
		case F_STRING_AGG_TEXT_TEXT:
		case F_FIRST_VALUE:
			return CARRY_SEED;
		default:
			return function->winagg && folds_its_values(function) ? CARRY_SEED : CARRY_NONE;
	}
}

static WindowCall *
add_call(Windowing *window, WindowFunc *function)
{
	WindowCall *call = palloc(sizeof(WindowCall));

	*call = (WindowCall){function, CARRY_NONE, list_length(window->calls), NO_CAP};
	window->calls = lappend(window->calls, call);
	return call;
}

static void
set_carry(Windowing *window, WindowCall *call, Carry carry)
{
	call->carry = carry;
	window->has_carries = true;
}

/* Have a call go on from a further one, which is stored but which nobody else reads. */
static void
carry_by_other(Windowing *window, WindowCall *call, WindowFunc *function, Carry carry)
{
	WindowCall *other = add_call(window, function);

	set_carry(window, other, carry);
	call->carried = other->carried;
}

/* A copy of the function, over all rows up to its own. */
static WindowFunc *
up_to_own_row(Windowing *window, const WindowFunc *like)
{
	WindowFunc *function = copyObjectImpl(like);
	WindowClause *clause = makeNode(WindowClause);

	clause->frameOptions = RUNNING_ROWS;
	foreach_node(WindowClause, other, window->frames)
		clause->winref = Max(clause->winref, other->winref + 1);
	window->frames = lappend(window->frames, clause);
	function->winref = clause->winref;
	return function;
}

/* As analyze_call(), for a call whose frame begins at the partition's start. */
static bool
analyze_running(Windowing *window, WindowCall *call, const WindowClause *clause)
{
	int options = clause->frameOptions;
	bool is_plain = !(options & (FRAMEOPTION_END_OFFSET | FRAMEOPTION_EXCLUSION));
	Carry carry = carry_of(call->function);

	/* With no offset and no exclusion, a frame has the partition's first row wherever it ends. */
	if (call->function->winfnoid == F_FIRST_VALUE && is_plain)
	{
		set_carry(window, call, carry);
		return true;
	}
	if (!is_running(clause) || !reach_frame(window, clause))
		return false;
	if (call->function->winfnoid == F_LAST_VALUE)
		return is_plain || ((options & FRAMEOPTION_ROWS) && !(options & FRAMEOPTION_EXCLUSION));
	if (carry == CARRY_NONE)
		return false;

	set_carry(window, call, carry);
	if (is_plain)
	{
		window->carries_peers |= !(options & FRAMEOPTION_ROWS);
		return true;
	}

	/* A frame without the row's peers goes on from the last row of the group before. */
	if (options & (FRAMEOPTION_EXCLUDE_GROUP | FRAMEOPTION_EXCLUDE_TIES))
	{
		reach_groups(&window->behind, 1);
		reach_groups(&window->ahead, 0);
	}
	carry_by_other(window, call, up_to_own_row(window, call->function), carry);
	return true;
}

/*
 * Extend the window's reach for one call, and choose its carry.  False if it needs its whole
 * partition.
 */
static bool
analyze_call(Windowing *window, WindowCall *call, const WindowClause *clause)
{
	WindowFunc *function = call->function;

	foreach_ptr(Node, argument, function->args)
	{
		if (get_typtype(exprType(argument)) == TYPTYPE_PSEUDO)
			return false;
	}
	switch (function->winfnoid)
	{
		case F_ROW_NUMBER:
		case F_DENSE_RANK_:
			set_carry(window, call, CARRY_NUMBER);
			return true;
		case F_RANK_:
			function = copyObject(function);
			function->winfnoid = F_ROW_NUMBER;
			set_carry(window, call, CARRY_RANK);
			carry_by_other(window, call, function, CARRY_NUMBER);
			return true;
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return reach_neighbour(window, function, 1);
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return reach_neighbour(window, function, -1);
		case F_FIRST_VALUE:
		case F_LAST_VALUE:
		case F_NTH_VALUE:
			break;
		default:
			if (!function->winagg)
				return false;
	}
	if (clause->frameOptions & FRAMEOPTION_START_UNBOUNDED_PRECEDING)
		return analyze_running(window, call, clause);
	return reach_frame(window, clause);
}

/* Can an index hold the rows of each partition in their order? */
static bool
can_index(List *partition, List *order)
{
	int varying = 0;

	foreach_ptr(SortKey, key, partition)
	{
		if (!OidIsValid(key->clause->sortop) || !sort_key_has_default_equality(key) ||
			!type_can_match_by_value(exprType(key->value)))
			return false;
	}
	foreach_ptr(SortKey, key, order)
	{
		if (sort_key_size(key) == VALUE_LONG)
			return false;
		varying += get_typlen(exprType(key->value)) < 0;
	}
	return list_length(order) <= MAX_ORDER_KEYS && varying <= MAX_VARYING_KEYS;
}

/*
 * Describe functions whose windows have the same keys; or return NULL if one of them needs its
 * whole partition.  The first calls of the result are the functions.  It has no tie columns yet.
 */
Windowing *
frames_analyze(List *partition, List *order, List *clauses, List *functions)
{
	Windowing *window = palloc0(sizeof(Windowing));

	if (!can_index(partition, order))
		return NULL;
	window->partition = partition;
	window->order = order;
	window->frames = list_copy(clauses);
	window->behind.groups = window->ahead.groups = -1;
	window->bound = -1;
	foreach_node(WindowFunc, function, functions)
		add_call(window, function)->is_shown = true;
	foreach_ptr(WindowCall, call, list_copy(window->calls))
	{
		if (!analyze_call(window, call, clause_of(clauses, call->function)))
			return NULL;
	}
	return window;
}
