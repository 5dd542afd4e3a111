/*
 * Auxiliary views: storing the few rows of a large dimension that pass a view's filter.
 *
 * A join would otherwise look each changed row up in that table, mostly to drop it, at a cost that
 * grows with the table; and without an index it would read the table whole. The choice rests on the
 * data, so it is made when the view is built anew, and stored as the numbers that the filtering
 * steps have in the plan without auxiliary views.  The catalog has that list in its column
 * "extracts".  Only speed depends on it: any list of numbers gives a plan with the same rows.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "ivm/plan/auxiliary.h"
#include "ivm/plan/indexes.h"
#include "ivm/step/expr.h"
#include "ivm/step/lookups.h"
#include "ivm/step/sql.h"
#include "ivm/step/state.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/query.h"

/* An auxiliary view has at most one row in so many of its table. */
#define LEAST_REDUCTION 8

typedef struct Census
{
	const Step *step;
	bool keeps_few_of_many;
} Census;

/* Is the step made of tables alone, by filters and semijoins? */
static bool
only_filters_tables(const Step *step)
{
	check_stack_depth();
	if (step->kind == STEP_TABLE)
		return true;
	if (step->kind != STEP_MATCH && (step->kind != STEP_SELECT || list_length(step->inputs) != 1))
		return false;
	foreach_ptr(Step, input, step->inputs)
	{
		if (!only_filters_tables(input->is_auxiliary ? linitial(input->inputs) : input))
			return false;
	}
	return true;
}

/*
 * Are the step's columns fit to store?  A row type would stand in the way of DDL, and a domain that
 * refuses nulls would change its type.
 */
static bool
has_plain_columns(const Step *step)
{
	for (int i = 0; i < step->desc->natts; i++)
	{
		if (type_is_rowtype(TupleDescAttr(step->desc, i)->atttypid))
			return false;
	}
	return state_stripped_domains(step_materialize(unconstify(Step *, step))) == NIL;
}

static bool
can_be_auxiliary(const Step *join, const Step *input)
{
	bool filters = input->kind == STEP_TABLE ? input->quals != NIL : input->kind == STEP_MATCH;

	return (join->kind == STEP_SELECT || join->kind == STEP_MATCH) && join->loop == NULL &&
		   list_length(join->inputs) > 1 && filters && only_filters_tables(input) &&
		   has_plain_columns(input);
}

/*
 * Is the table filtered by inequalities alone?  Such filters are mostly on the time of facts, which
 * change too often to be worth a copy.
 */
static bool
has_only_bounds(const Step *table)
{
	foreach_ptr(Node, qual, table->quals)
	{
		Comparison comparison;

		if (!expr_is_comparison(qual, 0, &comparison) ||
			comparison.strategy == BTEqualStrategyNumber)
			return false;
	}
	return true;
}

static int64
count_rows(const char *sql)
{
	return (int64) query_run_sql(sql, NULL, sink_to_nowhere());
}

static bool
has_rows(const Step *table, int64 least)
{
	return count_rows(psprintf("%s LIMIT " INT64_FORMAT,
							   sql_for_table(table->relid, NIL, table->is_only), least)) == least;
}

/* The table whose rows a step filters. */
static const Step *
filtered_table(const Step *step)
{
	while (step->kind != STEP_TABLE)
		step = linitial(step->inputs);
	return step;
}

/*
 * Count the rows that pass.  Estimates would not do: a dataset that the same refresh has filled has
 * no statistics.
 */
static void
take_census(void *arg)
{
	Census *census = arg;
	const Step *table = filtered_table(census->step);

	census->keeps_few_of_many =
		has_rows(table, MANY_ROWS + 1) &&
		has_rows(table, count_rows(sql_for_step(census->step)) * LEAST_REDUCTION);
}

/*
 * Does the step keep few rows of a large table?  They are counted in a subtransaction, since the
 * filter may fail for a row that the join never reaches.  A partitioned table is not counted: that
 * would lock every partition, also those that the query prunes.
 */
static bool
keeps_few_of_many(const Step *step)
{
	Census census = {step};

	return get_rel_relkind(filtered_table(step)->relid) == RELKIND_RELATION &&
		   attempt(take_census, &census) == NULL && census.keeps_few_of_many;
}

/* Would looking rows up in the step read a table whole, for lack of an index in one of its parts?
 */
static bool
lacks_inner_index(const Step *step)
{
	if (step->kind == STEP_MATCH && !indexes_serve_operand(step, 1))
		return true;
	foreach_ptr(Step, input, step->inputs)
	{
		if (lacks_inner_index(input))
			return true;
	}
	return false;
}

/* Would an auxiliary view of a join's operand spare it work, provided that it has few rows? */
static bool
would_gain(const Step *join, int operand)
{
	const Step *input = list_nth(join->inputs, operand);

	if (lookups_of_operand(join, operand) != NIL &&
		(!indexes_serve_operand(join, operand) || lacks_inner_index(input)))
		return true;
	if (input->kind != STEP_TABLE || has_only_bounds(input))
		return false;
	return join->kind == STEP_SELECT ? step_joins_by_key(join, operand) :
									   operand == 1 && input->has_key;
}

/*
 * Of a plan without auxiliary views, return the numbers of the steps that are worth one.  This
 * reads tables.
 */
List *
auxiliary_views_choose(List *steps)
{
	List *numbers = NIL;

	foreach_ptr(Step, join, steps)
	{
		foreach_ptr(Step, input, join->inputs)
		{
			if (can_be_auxiliary(join, input) && !list_member_int(numbers, input->number) &&
				would_gain(join, foreach_current_index(input)) && keeps_few_of_many(input))
				numbers = lappend_int(numbers, input->number);
		}
	}
	return numbers;
}

/* Have joins read auxiliary views of these steps.  The steps must then be put in order again. */
void
auxiliary_views_insert(List *steps, List *numbers)
{
	Step **views = palloc0(sizeof(Step *) * list_length(steps));

	foreach_ptr(Step, join, steps)
	{
		List *inputs = NIL;

		foreach_ptr(Step, input, join->inputs)
		{
			bool is_chosen =
				list_member_int(numbers, input->number) && can_be_auxiliary(join, input);

			if (is_chosen && views[input->number] == NULL)
			{
				views[input->number] = step_materialize(input);
				views[input->number]->is_auxiliary = true;
			}
			inputs = lappend(inputs, is_chosen ? views[input->number] : input);
		}
		join->inputs = inputs;
	}
}
