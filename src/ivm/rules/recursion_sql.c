/*
 * The SQL that computes a recursion whole.
 *
 * The server runs it as it would the user's query.  The states in the loop are made from the
 * recursion's rows, and so after them; here their steps are spelled out.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "ivm/rules/partition_sql.h"
#include "ivm/rules/recursion_sql.h"
#include "ivm/step/sql.h"
#include "ivm/step/state.h"
#include "util/compat.h"

/*
 * UNION must not tell rows apart by their iteration.  So iteration n travels as the interval of n
 * days less 24 n hours, which the server takes to be equal to any other such.
 */
#define HIDE_ITERATION                                                                             \
	"a%d::pg_catalog.float8 OPERATOR(pg_catalog.*) '+1 day -24 hours'::pg_catalog.interval"
#define SHOW_ITERATION "pg_catalog.date_part('day', a%d)::pg_catalog.int4"

static Step *spelled_out(Step *step, const Step *recursive);

static List *
each_spelled_out(List *steps, const Step *recursive)
{
	List *copies = NIL;

	foreach_ptr(Step, step, steps)
		copies = lappend(copies, spelled_out(step, recursive));
	return copies;
}

/* A copy of a step, whose SQL reads the WITH item dlt_working in place of the loop's states. */
static Step *
spelled_out(Step *step, const Step *recursive)
{
	Step *copy;

	check_stack_depth();
	if (!step_is_in_loop(step, recursive))
		return step;
	copy = palloc(sizeof(Step));
	*copy = *step;
	if (step == recursive)
	{
		copy->fixed_sql = "TABLE dlt_working";
		return copy;
	}

	copy->state = copy->fixed_sql = NULL;
	copy->sides = each_spelled_out(step->sides, recursive);
	if (step->kind != STEP_OUTER_JOIN)
		copy->inputs = each_spelled_out(step->inputs, recursive);
	if (step->kind == STEP_MATERIALIZE)
		copy->fixed_sql = sql_for_step(linitial(copy->inputs));
	else if (step->kind == STEP_PARTITION_RECOMPUTE)
		copy->fixed_sql =
			psprintf("WITH %s AS (%s) SELECT * FROM (%s) s", sql_rows_name("scope", step),
					 sql_for_step(linitial(copy->inputs)), partition_sql(step, false));
	return copy;
}

/* The two sides of a recursive UNION must agree in their types' modifiers and collations. */
static List *
typed_columns(const Step *step)
{
	List *stripped = state_stripped_domains(step);
	List *columns = NIL;

	for (int i = 0; i < step->iteration; i++)
	{
		Form_pg_attribute column = TupleDescAttr(step->desc, i);
		Oid type = list_member_oid(stripped, column->atttypid) ? getBaseType(column->atttypid) :
																 column->atttypid;
		char *sql = psprintf(
			"a%d::%s", i + 1,
			format_type_extended(type, -1, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));

		if (OidIsValid(column->attcollation))
			sql = psprintf("%s COLLATE %s", sql, generate_collation_name(column->attcollation));
		columns = lappend(columns, sql);
	}
	return columns;
}

/* The values of some rows of the recursion, and then what follows from their iteration. */
static char *
select_from(const Step *step, const char *rows, const char *after_values)
{
	return psprintf("SELECT %s, %s FROM (%s) %s", sql_select_list(typed_columns(step)),
					after_values, rows, sql_alias("s", sql_names('a', 0, step->iteration + 1)));
}

static char *
term_sql(const Step *step, const char *working_rows)
{
	return psprintf("WITH dlt_working AS (%s) SELECT * FROM (%s) s", working_rows,
					sql_for_step(spelled_out(step->term, step)));
}

/* For UNION ALL: the rows of the state. */
char *
recursion_sql_for_rows(const Step *step)
{
	char *iteration = psprintf("a%d", step->iteration + 1);

	return psprintf("WITH RECURSIVE dlt_recursion AS (%s UNION ALL %s) TABLE dlt_recursion",
					select_from(step, sql_for_step(linitial(step->inputs)), iteration),
					select_from(step, term_sql(step, "TABLE dlt_recursion"), iteration));
}

/* For UNION: weighted rows that add up to the candidates.  See CANDIDATE_WEIGHT. */
char *
recursion_sql_for_candidates(const Step *step)
{
	int number = step->iteration + 1;
	char *hidden = psprintf(HIDE_ITERATION, number);
	char *given = psprintf("a%d, %d::pg_catalog.int8", number, CANDIDATE_WEIGHT);
	char *base = sql_for_step(linitial(step->inputs));
	char *members = select_from(step, "TABLE dlt_recursion",
								psprintf(SHOW_ITERATION ", 1::pg_catalog.int8", number));
	char *term = term_sql(step, psprintf("SELECT *, true FROM (%s) s", members));

	return psprintf("WITH RECURSIVE dlt_recursion AS (%s UNION %s) %s UNION ALL %s UNION ALL %s",
					select_from(step, base, hidden), select_from(step, term, hidden), members,
					select_from(step, base, given), select_from(step, term, given));
}
