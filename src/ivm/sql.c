/*
 * The SQL of steps.
 *
 * Expressions are deparsed by the server, under the search_path that they will be parsed under.
 * What we write by hand is qualified.  Within a SELECT step, the columns of all inputs are called
 * a1, a2 and so on, so the user's own names appear only where a table is read.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/plannodes.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "ivm/sql.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

/* Names made of a letter and each of count numbers, from first + 1 on. */
static List *
numbered_names(char letter, int first, int count)
{
	List *names = NIL;

	for (int i = 0; i < count; i++)
		names = lappend(names, psprintf("%c%d", letter, first + i + 1));
	return names;
}

static char *
alias_sql(char letter, int number, List *columns)
{
	if (columns == NIL)
		return psprintf("%c%d", letter, number);
	return psprintf("%c%d(%s)", letter, number, strings_join(columns, ", "));
}

/* Column number 0 is the whole row. */
char *
sql_for_table(Oid relid, List *columns, bool only)
{
	List *targets = NIL;

	foreach_int(number, columns)
		targets = lappend(
			targets, number == 0 ?
						 psprintf("t.*::%s", format_type_be_qualified(get_rel_type_id(relid))) :
						 psprintf("t.%s", quote_identifier(get_attname(relid, number, false))));
	return psprintf("SELECT %s FROM %s%s t", strings_join(targets, ", "), only ? "ONLY " : "",
					relation_name(relid));
}

static List *
deparse_context(int width)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	PlannedStmt *statement = makeNode(PlannedStmt);
	List *names = NIL;

	foreach_ptr(char, name, numbered_names('a', 0, width))
		names = lappend(names, makeString(name));
	rte->rtekind = RTE_VALUES;
	rte->eref = makeAlias("i", names);
	statement->rtable = list_make1(rte);
	return deparse_context_for_plan_tree(statement, list_make1("i"));
}

static char *
expressions_sql(List *expressions, List *context, const char *separator)
{
	List *parts = NIL;

	foreach_ptr(Node, expression, expressions)
		parts =
			lappend(parts, psprintf("(%s)", deparse_expression(expression, context, false, true)));
	return strings_join(parts, separator);
}

static char *
function_sql(const FromFunction *function, int number, List *context)
{
	List *calls = NIL;

	foreach_node(RangeTblFunction, call, function->calls)
	{
		List *columns = NIL;

		foreach_node(String, name, call->funccolnames)
		{
			int i = foreach_current_index(name);

			columns = lappend(columns,
							  psprintf("%s %s", quote_identifier(strVal(name)),
									   column_type_sql(list_nth_oid(call->funccoltypes, i),
													   list_nth_int(call->funccoltypmods, i),
													   list_nth_oid(call->funccolcollations, i))));
		}
		calls = lappend(calls,
						psprintf("%s%s", deparse_expression(call->funcexpr, context, false, true),
								 columns ? psprintf(" AS (%s)", strings_join(columns, ", ")) : ""));
	}
	return psprintf(
		"ROWS FROM (%s)%s %s", strings_join(calls, ", "),
		function->ordinality ? " WITH ORDINALITY" : "",
		alias_sql('f', number, numbered_names('a', function->first_column, function->width)));
}

static void
write_select(Step *step)
{
	List *context = deparse_context(step->width);
	StringInfoData rest;

	initStringInfo(&rest);
	foreach_ptr(FromFunction, function, step->functions)
		appendStringInfo(&rest, "%s %s", step->inputs != NIL || rest.len > 0 ? "," : " FROM",
						 function_sql(function, foreach_current_index(function), context));
	if (step->quals != NIL)
		appendStringInfo(&rest, " WHERE %s", expressions_sql(step->quals, context, " AND "));
	step->rest_sql = rest.data;
	step->targets_sql = expressions_sql(step->targets, context, ", ");
	step->sql = sql_for_term(step, NULL);
}

/* Call for a step's inputs first. */
void
sql_write_step(Step *step)
{
	List *branches = NIL;

	if (step->state != NULL)
		step->sql = psprintf("SELECT %s FROM %s.%s", names_join(column_names(step->desc)),
							 INTERNAL_SCHEMA, step->state);
	else if (step->kind == STEP_TABLE)
		step->sql = sql_for_table(step->relid, step->columns, false);
	else if (step->kind == STEP_SELECT)
		write_select(step);
	else if (step->kind == STEP_UNION)
	{
		foreach_ptr(Step, input, step->inputs)
			branches = lappend(branches, psprintf("(%s)", input->sql));
		step->sql = strings_join(branches, " UNION ALL ");
	}
}

/* The name that queries know a step's delta by. */
char *
sql_delta_name(const Step *step)
{
	return psprintf("dlt_delta_%d", step->number);
}

static char *
input_sql(const Step *input, InputForm form)
{
	List *columns = column_names(input->desc);

	switch (form)
	{
		case INPUT_NEW:
			return psprintf("(%s)", input->sql);
		case INPUT_DELTA:
			return sql_delta_name(input);
		case INPUT_UNDO:
			return psprintf("(SELECT %s FROM %s)",
							strings_join(lappend(columns, "OPERATOR(pg_catalog.-) w"), ", "),
							sql_delta_name(input));
		case INPUT_OLD:
			break;
	}
	return psprintf("(SELECT i.*, 1::pg_catalog.int8 FROM (%s) i UNION ALL %s)", input->sql,
					input_sql(input, INPUT_UNDO));
}

/* A SELECT step over its inputs in these forms, with a weight last; or, without forms, as it is. */
char *
sql_for_term(const Step *step, const InputForm *forms)
{
	List *items = NIL;
	List *weights = NIL;

	foreach_ptr(Step, input, step->inputs)
	{
		int i = foreach_current_index(input);
		InputForm form = forms ? forms[i] : INPUT_NEW;
		List *columns = numbered_names('a', step_input_offset(step, i), input->desc->natts);

		if (form != INPUT_NEW)
		{
			weights = lappend(weights, psprintf("w%d", i));
			columns = lappend(columns, llast(weights));
		}
		items =
			lappend(items, psprintf("%s %s", input_sql(input, form), alias_sql('i', i, columns)));
	}
	return psprintf("SELECT %s%s%s%s%s%s", step->targets_sql,
					step->targets != NIL && weights != NIL ? ", " : "",
					strings_join(weights, " OPERATOR(pg_catalog.*) "), items != NIL ? " FROM " : "",
					strings_join(items, ", "), step->rest_sql);
}

static char *
accumulator_sql(const Accumulator *accumulator, const char *keys)
{
	int column = accumulator->input + 1;
	Oid function = accumulator->function;

	switch (accumulator->kind)
	{
		case ACCUMULATE_ROWS:
			return "pg_catalog.count(*)";
		case ACCUMULATE_COUNT:
			return psprintf("pg_catalog.count(c%d)", column);
		case ACCUMULATE_SUM:
			return psprintf("pg_catalog.sum(c%d)", column);
		case ACCUMULATE_SCALES:
			return psprintf("%s.scale_tally(c%d)", INTERNAL_SCHEMA, column);
		case ACCUMULATE_EXTREME:
			return psprintf(
				"%s(c%d)",
				quote_qualified_identifier(get_namespace_name(get_func_namespace(function)),
										   get_func_name(function)),
				column);
		case ACCUMULATE_MIXED:
			break;
	}
	return psprintf("pg_catalog.bit_and(%s.image_hash(%s)) OPERATOR(pg_catalog.<>) "
					"pg_catalog.bit_or(%s.image_hash(%s))",
					INTERNAL_SCHEMA, keys, INTERNAL_SCHEMA, keys);
}

/* An aggregate step's state, computed from its input, which a condition may call i0. */
char *
sql_for_groups(const Step *step, const char *condition)
{
	const Step *input = linitial(step->inputs);
	List *targets = numbered_names('c', 0, step->key_count);
	char *keys = strings_join(targets, ", ");

	foreach_ptr(Accumulator, accumulator, step->accumulators)
		targets = lappend(targets, accumulator_sql(accumulator, keys));
	return psprintf("SELECT %s FROM (%s) %s%s%s%s%s", strings_join(targets, ", "), input->sql,
					alias_sql('i', 0, column_names(input->desc)), condition ? " WHERE " : "",
					condition ? condition : "", step->key_count > 0 ? " GROUP BY " : "", keys);
}
