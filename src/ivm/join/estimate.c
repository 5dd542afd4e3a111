/*
 * Estimating the rows of steps, and the distinct values in them.
 *
 * These estimates only put a join's hops in order, so they are rough and quick.  The planner is
 * asked about a table's filter, once for each plan.  All else follows from the sizes of the tables
 * and their counts of distinct values, by the textbook rule for an equality.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"

#include "ivm/join/estimate.h"
#include "ivm/step/expr.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

/* How many rows a set-returning function or a lateral subquery is taken to give. */
#define EXPANSION 10

static StepSize *
size_of(Pass *pass, const Step *step)
{
	if (pass->sizes == NULL)
		pass->sizes = MemoryContextAllocZero(GetMemoryChunkContext(pass->deltas),
											 sizeof(StepSize) * list_length(pass->plan->steps));
	return &pass->sizes[step->number];
}

/*
 * Estimate the rows of a table with children by its last ANALYZE.  Counting would open every
 * partition.
 */
static double
analyzed_rows(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	double rows = table->rd_rel->reltuples;

	table_close(table, NoLock);
	return rows > 0 ? rows : MANY_ROWS + 1;
}

/* The rows in the table of a TABLE step or of a step with state; at least 1. */
double
estimate_stored_rows(Pass *pass, const Step *step)
{
	StepSize *size = size_of(pass, step);

	if (size->stored > 0)
		return size->stored;
	if (step->state != NULL)
		size->stored = (double) pass->dataset->state_rows[step->state_number];
	else if (!step->is_only && has_subclass(step->relid))
		size->stored = analyzed_rows(step->relid);
	else
		size->stored = relation_estimate_rows(step->relid);
	size->stored = Max(size->stored, 1);
	return size->stored;
}

static double
planned_rows(const Step *table)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt estimate", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	char *sql = sql_for_step(table);
	Query *query = linitial_node(Query, QueryRewrite(query_parse(sql, NULL)));
	double rows = pg_plan_query(query, sql, 0, NULL)->planTree->plan_rows;

	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return Max(rows, 1);
}

static void
size_table(Pass *pass, const Step *table, StepSize *size)
{
	size->rows = estimate_stored_rows(pass, table);
	if (table->quals != NIL || (!table->is_only && has_subclass(table->relid)))
	{
		/* The answer is kept with the plan, which a new ANALYZE makes obsolete. */
		if (table->planned_rows == 0)
		{
			unconstify(Step *, table)->planned_rows = planned_rows(table);
			unconstify(Step *, table)->planned_size = size->stored;
		}
		size->rows *= table->planned_rows / table->planned_size;
	}
	size->scanned = size->largest_source = Max(size->stored, size->rows);
}

/* The share of the combinations of the operands' rows that meet the step's conditions. */
static double
share_that_joins(Pass *pass, const Step *step)
{
	double share = 1;

	foreach_ptr(Node, qual, step->quals)
	{
		Comparison comparison;

		if (expr_is_comparison(qual, 0, &comparison) &&
			comparison.strategy == BTEqualStrategyNumber)
			share /= fmax(estimate_distinct(pass, step, comparison.value),
						  estimate_distinct(pass, step, comparison.other));
		else
			share *= UNKNOWN_SHARE;
	}
	return share;
}

static void
size_from_operands(Pass *pass, const Step *step, StepSize *size)
{
	double first = 1;
	double sum = 0;
	double product = 1;

	foreach_ptr(Step, operand, step_operands(step))
	{
		const StepSize *part = estimate_size(pass, operand);

		if (foreach_current_index(operand) == 0)
			first = part->rows;
		sum += part->rows;
		product *= part->rows;
		size->scanned += part->scanned;
		size->largest_source = Max(size->largest_source, part->largest_source);
	}

	if (step->kind == STEP_UNION)
		size->rows = sum;
	else if (step->kind == STEP_EXPAND)
		size->rows = first * EXPANSION;
	else if (step->kind == STEP_MATCH)
		size->rows = step->mode == FLAG_MATCHED ? first : first / 2;
	else if (step->kind == STEP_OUTER_JOIN)
		size->rows = fmax(first, product * share_that_joins(pass, step));
	else
		size->rows = product * share_that_joins(pass, step);
	size->rows = Max(size->rows, 1);
}

/* Estimate a step's size, once for each pass.  Its state, if it has any, must be up to date. */
const StepSize *
estimate_size(Pass *pass, const Step *step)
{
	StepSize *size = size_of(pass, step);

	check_stack_depth();
	if (size->rows > 0)
		return size;
	if (step->kind == STEP_TABLE)
		size_table(pass, step, size);
	else if (step->state != NULL)
		size->rows = size->scanned = estimate_stored_rows(pass, step);
	else
		size_from_operands(pass, step, size);
	return size;
}

/* Estimate the distinct values in a step's column, counted from 0.  Filters are ignored. */
static double
distinct_in_column(Pass *pass, const Step *step, int column)
{
	double most = 1;

	check_stack_depth();
	if (step->kind == STEP_TABLE || step->state != NULL)
	{
		double rows = estimate_stored_rows(pass, step);

		if (step->has_key && list_length(step->key) == 1 && linitial_int(step->key) == column)
			return rows;
		if (step->state != NULL)
			return relation_estimate_distinct(internal_relation(step->state),
											  (AttrNumber) (column + 1), rows);
		return relation_estimate_distinct(step->relid,
										  (AttrNumber) list_nth_int(step->columns, column), rows);
	}
	if (step->kind == STEP_SELECT)
		return estimate_distinct(pass, step, list_nth(step->targets, column));
	if (step->kind == STEP_UNION)
	{
		foreach_ptr(Step, branch, step->inputs)
			most = fmax(most, distinct_in_column(pass, branch, column));
		return most;
	}
	if (step->kind != STEP_OUTER_JOIN && column >= step_operand_offset(step, 1))
		return step->kind == STEP_MATCH ? 2 : DEFAULT_NUM_DISTINCT;
	return estimate_distinct(pass, step, (Node *) column_var(step->desc, column));
}

/* The distinct values of an expression over the columns of a step's operands. */
double
estimate_distinct(Pass *pass, const Step *join, Node *value)
{
	double most = 1;

	foreach_node(Var, var, expr_vars(value))
	{
		int operand = step_operand_of(join, var->varattno - 1);
		double distinct =
			distinct_in_column(pass, list_nth(step_operands(join), operand),
							   var->varattno - 1 - step_operand_offset(join, operand));

		most = Max(most, distinct);
	}
	return most;
}
