/*
 * The SQL that computes the state of an aggregate step from its input.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/rules/group_sql.h"
#include "ivm/step/packing.h"
#include "ivm/step/period.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/role.h"

/* Write the aggregate that adds up an accumulator of a finer grouping.  Not for extremes. */
static char *
merging_sql(const Accumulator *accumulator)
{
	int column = accumulator->input + 1;

	if (accumulator->kind == ACCUMULATE_ROWS || accumulator->kind == ACCUMULATE_COUNT)
		return psprintf("COALESCE(pg_catalog.sum(a%d)::pg_catalog.int8, 0)", column);
	if (accumulator->kind == ACCUMULATE_SUM)
		return psprintf("pg_catalog.sum(a%d)::%s", column,
						format_type_be_qualified(accumulator->type));
	if (accumulator->kind == ACCUMULATE_SCALES)
		return psprintf("%s.scale_tally_merge(a%d)", INTERNAL_SCHEMA, column);
	return psprintf("%s.exact_sum_merge(a%d)", INTERNAL_SCHEMA, column);
}

static char *
accumulator_sql(const Step *step, const Accumulator *accumulator, const char *keys)
{
	int column = accumulator->input + 1;
	Oid function = accumulator->function;

	if (accumulator->merges && accumulator->kind != ACCUMULATE_EXTREME)
		return merging_sql(accumulator);
	switch (accumulator->kind)
	{
		case ACCUMULATE_ROWS:
			return "pg_catalog.count(*)";
		case ACCUMULATE_COUNT:
			return psprintf("pg_catalog.count(a%d)", column);
		case ACCUMULATE_SUM:
			return psprintf("pg_catalog.sum(a%d)", column);
		case ACCUMULATE_SCALES:
			return psprintf("%s.scale_tally(a%d)", INTERNAL_SCHEMA, column);
		case ACCUMULATE_FLOATS:
			return psprintf("%s.exact_sum(a%d)", INTERNAL_SCHEMA, column);
		case ACCUMULATE_SQUARES:
			return psprintf("%s.exact_squares(a%d)", INTERNAL_SCHEMA, column);
		case ACCUMULATE_EXTREME:
			return psprintf(
				"%s(a%d)",
				quote_qualified_identifier(get_namespace_name(get_func_namespace(function)),
										   get_func_name(function)),
				column);
		case ACCUMULATE_OPAQUE:
			return sql_expression(accumulator->call, step_width(step));
		case ACCUMULATE_MIXED:
			break;
	}

	/* The bitwise AND and OR of the keys' hashes differ unless all are the same. */
	return psprintf("pg_catalog.bit_and(%s.image_hash(%s)) OPERATOR(pg_catalog.<>) "
					"pg_catalog.bit_or(%s.image_hash(%s))",
					INTERNAL_SCHEMA, keys, INTERNAL_SCHEMA, keys);
}

/* The state of the groups that the rows of a FROM item, which meet a condition, belong to. */
static char *
state_sql(const Step *step, const char *rows, const char *condition)
{
	List *keys = sql_names('a', 0, step->key_count);
	char *key_list = sql_select_list(keys);
	List *values = NIL;

	foreach_ptr(Accumulator, accumulator, step->accumulators)
		values = lappend(values, accumulator_sql(step, accumulator, key_list));
	return psprintf("SELECT %s FROM %s WHERE %s%s%s",
					sql_select_list(list_concat(keys, packing_sql(step, values))), rows, condition,
					step->key_count > 0 ? " GROUP BY " : "", key_list);
}

/* The state of all groups. */
char *
groups_sql(const Step *step)
{
	return state_sql(step, sql_operand(step, 0, INPUT_NEW), "true");
}

/*
 * The conditions that a row belongs to the group g, which has these null keys: *on_nulls gets those
 * that do not read g.  Null keys are spelled out, since IS NOT DISTINCT FROM can use neither an
 * index nor a hash.
 */
static char *
key_conditions(const Step *step, const Bitmapset *nulls, char **on_nulls)
{
	StringInfoData outer;
	StringInfoData inner;

	initStringInfo(&outer);
	initStringInfo(&inner);
	for (int i = 0; i < step->key_count; i++)
	{
		Oid type = TupleDescAttr(step->desc, i)->atttypid;

		if (bms_is_member(i, nulls))
		{
			appendStringInfo(&outer, "a%d IS NOT DISTINCT FROM NULL AND ", i + 1);
			continue;
		}
		appendStringInfoString(&inner, " AND ");
		generate_operator_clause(&inner, psprintf("a%d", i + 1), type,
								 lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr,
								 psprintf("g.c%d", i + 1), type);
	}
	*on_nulls = outer.data;
	return inner.data;
}

/*
 * The state of the groups in the step's tuplestore "groups" that have one pattern of nulls.  With
 * by_period each is looked up by itself, within the range of times that its key gives.
 */
char *
rescan_sql(const Step *step, List *null_patterns, int pattern, bool by_period)
{
	const Step *input = linitial(step->inputs);
	const Bitmapset *nulls = list_nth(null_patterns, pattern);
	char *groups = psprintf("%s g", sql_rows_name("groups", step));
	char *of_pattern = "true";
	char *on_nulls;
	char *on_values = key_conditions(step, nulls, &on_nulls);
	PeriodKey period;
	char *range;
	char *rows;

	if (step->key_count == 0)
		return groups_sql(step);
	if (list_length(null_patterns) > 1)
		of_pattern = psprintf("g.w OPERATOR(pg_catalog.=) %d", pattern);
	if (!by_period || !period_key_find(step, &period))
		return state_sql(step, sql_operand(step, 0, INPUT_NEW),
						 psprintf("%sEXISTS (SELECT FROM %s WHERE %s%s)", on_nulls, groups,
								  of_pattern, on_values));

	range = period_condition(
		&period, bms_is_member(period.key, nulls) ? NULL : psprintf("g.c%d", period.key + 1));
	rows = psprintf("(%s) %s", sql_for_join_term(input, NULL, range),
					sql_alias("i", sql_operand_columns(step, 0)));
	return psprintf("SELECT x.* FROM %s, LATERAL (%s) x WHERE %s", groups,
					state_sql(step, rows, psprintf("%strue%s", on_nulls, on_values)), of_pattern);
}

/*
 * The extremes of the group in the step's tuplestore "group", which has no null key; or of a step
 * without keys.  Asked for nothing else, the server can read them off an index.
 */
char *
extremes_sql(const Step *step, TupleDesc *desc)
{
	List *calls = NIL;
	List *vars = NIL;
	StringInfoData condition;

	initStringInfo(&condition);
	for (int i = 0; i < step->key_count; i++)
	{
		Oid type = TupleDescAttr(step->desc, i)->atttypid;

		appendStringInfoString(&condition, i == 0 ? " WHERE " : " AND ");
		generate_operator_clause(
			&condition, psprintf("a%d", i + 1), type,
			lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr,
			psprintf("(SELECT c%d FROM %s)", i + 1, sql_rows_name("group", step)), type);
	}
	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		if (accumulator->kind != ACCUMULATE_EXTREME)
			continue;
		calls = lappend(calls, accumulator_sql(step, accumulator, ""));
		vars = lappend(vars, makeVar(1, 1, accumulator->type, -1, accumulator->collation, 0));
	}
	*desc = ExecTypeFromExprList(vars);
	return psprintf("SELECT %s FROM %s%s", sql_select_list(calls), sql_operand(step, 0, INPUT_NEW),
					condition.data);
}
