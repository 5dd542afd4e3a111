/*
 * The SQL that computes the state of an aggregate step from its input.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/rules/group_sql.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/role.h"
#include "util/walk.h"

static char *
accumulator_sql(const Step *step, const Accumulator *accumulator, const char *keys)
{
	int column = accumulator->input + 1;
	Oid function = accumulator->function;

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
	return psprintf("pg_catalog.bit_and(%s.image_hash(%s)) OPERATOR(pg_catalog.<>) "
					"pg_catalog.bit_or(%s.image_hash(%s))",
					INTERNAL_SCHEMA, keys, INTERNAL_SCHEMA, keys);
}

/* The state of the groups that meet a condition. */
char *
groups_sql(const Step *step, const char *condition)
{
	List *targets = sql_names('a', 0, step->key_count);
	char *keys = sql_select_list(targets);

	foreach_ptr(Accumulator, accumulator, step->accumulators)
		targets = lappend(targets, accumulator_sql(step, accumulator, keys));
	return psprintf("SELECT %s FROM %s WHERE %s%s%s", sql_select_list(targets),
					sql_operand(step, 0, INPUT_NEW), condition,
					step->key_count > 0 ? " GROUP BY " : "", keys);
}

/*
 * That a row belongs to a group in the step's tuplestore "groups" that has one pattern of nulls.
 * Null keys are spelled out, since IS NOT DISTINCT FROM can use neither an index nor a hash.
 */
char *
rescan_condition(const Step *step, List *null_patterns, int pattern)
{
	Bitmapset *nulls = list_nth(null_patterns, pattern);
	StringInfoData outer;
	StringInfoData inner;

	initStringInfo(&outer);
	initStringInfo(&inner);
	if (list_length(null_patterns) > 1)
		appendStringInfo(&inner, " AND g.w OPERATOR(pg_catalog.=) %d", pattern);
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
	return psprintf("%sEXISTS (SELECT FROM %s g WHERE true%s)", outer.data,
					sql_rows_name("groups", step), inner.data);
}

/* For a step without keys.  Asked for nothing else, the server can read them off an index. */
char *
extremes_sql(const Step *step, TupleDesc *desc)
{
	List *calls = NIL;
	List *vars = NIL;

	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		if (accumulator->kind != ACCUMULATE_EXTREME)
			continue;
		calls = lappend(calls, accumulator_sql(step, accumulator, ""));
		vars = lappend(vars, column_var(step->desc, foreach_current_index(accumulator)));
	}
	*desc = ExecTypeFromExprList(vars);
	return psprintf("SELECT %s FROM %s", sql_select_list(calls), sql_operand(step, 0, INPUT_NEW));
}
