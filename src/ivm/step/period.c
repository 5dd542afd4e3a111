/*
 * Group keys that name a period of time.
 *
 * A key such as date_trunc('hour', at) or at::date tells a range in which the column lies, so a
 * plain index on the column finds the group's rows.  The range only has to include them, since the
 * key itself is still compared.  Where a time zone comes in, it is widened by as much as that
 * zone's clocks have ever differed.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "ivm/step/expr.h"
#include "ivm/step/period.h"
#include "util/compat.h"

#define DAYS(count) ((count) * (int64) SECS_PER_DAY)

/* No zone changed its offset before 1800, or takes a new one after 2100. */
#define FIRST_ZONE_CHANGE INT64CONST(-5364662400)
#define LAST_ZONE_CHANGE INT64CONST(4102444800)

/* The SQL for the least and the greatest value that an expression can have. */
typedef struct Range
{
	const char *low;
	const char *high;
} Range;

static const struct
{
	const char *name;
	int64 seconds; /* at most */
} units[] = {
	{"second", 1},	   {"minute", SECS_PER_MINUTE}, {"hour", SECS_PER_HOUR}, {"day", DAYS(1)},
	{"week", DAYS(7)}, {"month", DAYS(31)},			{"quarter", DAYS(92)},	 {"year", DAYS(366)},
};

static Const *
as_constant(Node *node)
{
	return IsA(node, Const) && !((Const *) node)->constisnull ? (Const *) node : NULL;
}

/* The longest that the first argument of date_trunc() or date_bin() lasts, in seconds; or 0. */
static int64
length_of(Node *argument)
{
	Const *constant = as_constant(argument);
	const char *name;

	if (constant == NULL)
		return 0;
	if (constant->consttype == INTERVALOID)
	{
		Interval *stride = DatumGetIntervalP(constant->constvalue);

		if (stride->month != 0 || stride->day < 0 || stride->time < 0)
			return 0;
		return DAYS(stride->day) + (stride->time / USECS_PER_SEC) + 1;
	}
	name = TextDatumGetCString(constant->constvalue);
	for (size_t i = 0; i < lengthof(units); i++)
	{
		if (pg_strcasecmp(name, units[i].name) == 0 ||
			pg_strcasecmp(name, psprintf("%ss", units[i].name)) == 0)
			return units[i].seconds;
	}
	return 0;
}

/* The zone that a constant names; or NULL, also if the name could be an abbreviation. */
static pg_tz *
named_zone(Node *argument)
{
	char *name = TextDatumGetCString(as_constant(argument)->constvalue);

	return strchr(name, '/') != NULL || pg_strcasecmp(name, "UTC") == 0 ? pg_tzset(name) : NULL;
}

/* The most that two of the zone's offsets differ by, in seconds.  The zone may be NULL. */
static int64
zone_spread(const pg_tz *zone)
{
	pg_time_t time = FIRST_ZONE_CHANGE;
	int64 least = PG_INT64_MAX;
	int64 most = PG_INT64_MIN;

	while (zone != NULL)
	{
		long offset;
		long next_offset;
		int is_summer;
		pg_time_t change;
		int found = pg_next_dst_boundary(&time, &offset, &is_summer, &change, &next_offset,
										 &is_summer, zone);

		if (found < 0)
			break;
		least = Min(least, offset);
		most = Max(most, offset);
		if (found == 0 || time > LAST_ZONE_CHANGE)
			return most - least;
		time = change;
	}
	return DAYS(2);
}

/* The time that a call coarsens or converts, if it is one that we know; else NULL. */
static Node *
time_argument(Node *node)
{
	FuncExpr *call = (FuncExpr *) node;

	if (!IsA(node, FuncExpr))
		return NULL;
	switch (call->funcid)
	{
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_TIMESTAMP_DATE:
		case F_TIMESTAMPTZ_DATE:
			return linitial(call->args);
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			return as_constant(linitial(call->args)) ? lsecond(call->args) : NULL;
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			if (as_constant(lthird(call->args)) == NULL)
				return NULL;
			return length_of(linitial(call->args)) > 0 ? lsecond(call->args) : NULL;
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
		case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
			return length_of(linitial(call->args)) > 0 ? lsecond(call->args) : NULL;
		default:
			return NULL;
	}
}

static char *
moved(const char *time, int64 seconds)
{
	return psprintf("(%s OPERATOR(pg_catalog.+) pg_catalog.make_interval(secs => " INT64_FORMAT
					"))",
					time, seconds);
}

static Range
widened(Range range, int64 before, int64 after)
{
	return (Range){moved(range.low, -before), moved(range.high, after)};
}

static Range
converted(Range range, const char *function, const char *first_arguments)
{
	return (Range){psprintf("pg_catalog.%s(%s%s)", function, first_arguments, range.low),
				   psprintf("pg_catalog.%s(%s%s)", function, first_arguments, range.high)};
}

/*
 * From the range of a date_trunc() in a time zone, get that of its argument.  Truncating to less
 * than a day keeps the time's offset, whereas a longer period may start under another.
 */
static Range
untruncated(Range range, const FuncExpr *call, const pg_tz *zone)
{
	int64 length = length_of(linitial(call->args));
	int64 spread = length < DAYS(1) ? 0 : zone_spread(zone);

	return widened(range, spread, length + spread);
}

/* From the range of a call's result, that of its time_argument(). */
static Range
argument_range(const FuncExpr *call, Range range)
{
	Node *first = linitial(call->args);
	int64 spread;
	char *zone;

	switch (call->funcid)
	{
		case F_DATE_TIMESTAMP:
			return widened(converted(range, "timestamp", ""), 0, DAYS(1));
		case F_DATE_TIMESTAMPTZ:
			spread = zone_spread(session_timezone);
			return widened(converted(range, "timestamptz", ""), spread, DAYS(1) + spread);
		case F_TIMESTAMP_DATE:
			return converted(range, "date", "");
		case F_TIMESTAMPTZ_DATE:
			spread = zone_spread(session_timezone);
			return converted(widened(range, 2 * spread, 2 * spread), "date", "");
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			spread = zone_spread(named_zone(first));
			zone = quote_literal_cstr(TextDatumGetCString(as_constant(first)->constvalue));
			return widened(converted(range, "timezone", psprintf("%s::pg_catalog.text, ", zone)),
						   spread, spread);
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
			return widened(range, 0, length_of(first));
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
			return untruncated(range, call, session_timezone);
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			return untruncated(range, call, named_zone(lthird(call->args)));
		default:
			/* This is date_bin(). */
			return widened(range, 0, length_of(first));
	}
}

/* The column that a value is a period of; or NULL. */
Var *
period_column(Node *value)
{
	Node *time = value;

	while (time_argument(time) != NULL)
		time = time_argument(time);
	return time != value && IsA(expr_unlabeled(time), Var) ? (Var *) expr_unlabeled(time) : NULL;
}

/* Find the first key of an aggregate step that is a period, if there is one. */
bool
period_key_find(const Step *step, PeriodKey *period)
{
	const Step *input = linitial(step->inputs);

	if (input->kind != STEP_SELECT || expression_returns_set((Node *) input->targets))
		return false;
	for (int i = 0; i < step->key_count; i++)
	{
		Node *value = list_nth(input->targets, i);

		*period = (PeriodKey){i, value, period_column(value)};
		if (period->column != NULL)
			return true;
	}
	return false;
}

/*
 * A condition on the column, in the SQL of the SELECT step, that all rows meet whose key has the
 * value.  That is given as SQL, or as NULL for a null.
 */
char *
period_condition(const PeriodKey *period, const char *value)
{
	Range range = {value, value};
	int column = period->column->varattno;

	if (value == NULL)
		return psprintf("a%d IS NULL", column);
	for (Node *node = period->value; time_argument(node) != NULL; node = time_argument(node))
		range = argument_range((FuncExpr *) node, range);
	return psprintf("a%d OPERATOR(pg_catalog.>=) %s AND a%d OPERATOR(pg_catalog.<=) %s", column,
					range.low, column, range.high);
}
