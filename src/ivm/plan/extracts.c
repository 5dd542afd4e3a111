/*
 * Keeping the few rows of a large dimension that pass a view's filter.
 *
 * A join would otherwise look each changed row up in that table, mostly to drop it, at a cost that
 * grows with the table.  The choice rests on the data, so it is made when the view is built anew,
 * and stored as the numbers that the tables' steps have in the plan without extracts.  Only speed
 * depends on it: any list of numbers gives a plan with the same rows.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

#include "ivm/plan/extracts.h"
#include "ivm/step/expr.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/query.h"

/* An extract has at most one row in so many of its table. */
#define LEAST_REDUCTION 8

typedef struct Census
{
	const Step *table;
	bool keeps_few_of_many;
} Census;

/* A table's whole row in a state table would stand in the way of ALTER TABLE. */
static bool
can_extract(const Step *join, const Step *input)
{
	return join->kind == STEP_SELECT && join->loop == NULL && list_length(join->inputs) > 1 &&
		   input->kind == STEP_TABLE && input->quals != NIL && !list_member_int(input->columns, 0);
}

/* Such filters are mostly on the time of facts, which change too often to be worth a copy. */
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

/* Estimates would not do: a dataset that the same refresh has filled has no statistics. */
static void
take_census(void *arg)
{
	Census *census = arg;
	const Step *table = census->table;

	census->keeps_few_of_many =
		has_rows(table, MANY_ROWS + 1) && has_rows(table, count_rows(table->sql) * LEAST_REDUCTION);
}

/*
 * The filter may fail for a row that the join never reaches.  Counting a partitioned table would
 * lock every partition, also those that the query prunes.
 */
static bool
keeps_few_of_many(const Step *table)
{
	Census census = {table};

	return get_rel_relkind(table->relid) == RELKIND_RELATION &&
		   attempt(take_census, &census) == NULL && census.keeps_few_of_many;
}

/* Of a plan without extracts, the numbers of the steps that are worth one.  This reads tables. */
List *
extracts_choose(List *steps)
{
	List *numbers = NIL;

	foreach_ptr(Step, join, steps)
	{
		foreach_ptr(Step, input, join->inputs)
		{
			if (can_extract(join, input) && !list_member_int(numbers, input->number) &&
				!has_only_bounds(input) && step_joins_by_key(join, foreach_current_index(input)) &&
				keeps_few_of_many(input))
				numbers = lappend_int(numbers, input->number);
		}
	}
	return numbers;
}

/* Have joins read extracts of these steps.  The steps then need to be put in order again. */
void
extracts_insert(List *steps, List *numbers)
{
	Step **extracts = palloc0(sizeof(Step *) * list_length(steps));

	foreach_ptr(Step, join, steps)
	{
		List *inputs = NIL;

		foreach_ptr(Step, input, join->inputs)
		{
			bool is_extracted = can_extract(join, input) && list_member_int(numbers, input->number);

			if (is_extracted && extracts[input->number] == NULL)
			{
				extracts[input->number] = step_keep(input);
				extracts[input->number]->is_extract = true;
			}
			inputs = lappend(inputs, is_extracted ? extracts[input->number] : input);
		}
		join->inputs = inputs;
	}
}
