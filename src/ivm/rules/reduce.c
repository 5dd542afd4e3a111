/*
 * Dropping the changed rows that a join's unchanged inputs would filter out.
 *
 * When several inputs have changed, each one's delta takes part in several terms, and every term
 * would look its rows up in the same filtered dimensions.  This does that once.
 */
#include "postgres.h"

#include "access/stratnum.h"

#include "ivm/rules/reduce.h"
#include "ivm/step/expr.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/names.h"

/* The inputs that conditions tie to this one, directly or not, other than by way of another. */
static Bitmapset *
branch_of(const Step *join, int first, int root)
{
	Bitmapset *branch = bms_make_singleton(first);
	int count = 0;

	while (count < bms_num_members(branch))
	{
		count = bms_num_members(branch);
		foreach_ptr(Node, qual, join->quals)
		{
			Bitmapset *read = bms_del_member(step_operands_read(join, qual), root);

			if (bms_overlap(read, branch))
				branch = bms_add_members(branch, read);
		}
	}
	return branch;
}

/* That a row of the root has partners in the branch; NULL unless that is likely to drop rows. */
static char *
partners_sql(const Step *join, const Bitmapset *branch, int root)
{
	List *items = NIL;
	List *quals = NIL;
	bool filters = false;
	int ties = 0;

	for (int i = -1; (i = bms_next_member(branch, i)) >= 0;)
	{
		items = lappend(items, sql_operand(join, i, INPUT_NEW));
		filters |= step_is_filtered(list_nth(join->inputs, i));
	}
	foreach_ptr(Node, qual, join->quals)
	{
		Bitmapset *read = step_operands_read(join, qual);
		Comparison comparison;

		if (!bms_overlap(read, branch))
			continue;
		if (bms_is_member(root, read) && (!expr_is_comparison(qual, 0, &comparison) ||
										  comparison.strategy != BTEqualStrategyNumber))
			return NULL;
		ties += bms_is_member(root, read);
		filters |= bms_num_members(read) == 1;
		quals = lappend(quals, sql_expression(qual, step_width(join)));
	}
	if (!filters || ties == 0)
		return NULL;
	return psprintf("EXISTS (SELECT FROM %s WHERE %s)", sql_select_list(items),
					strings_join(quals, " AND "));
}

static bool
is_read_twice(const Step *join, const Step *input)
{
	return list_member_ptr(list_delete_ptr(list_copy(join->inputs), (void *) input), input);
}

/*
 * The rows of an input's delta that can have a part in the join's, or NULL if there is no gain.
 * Queries then read those in place of the delta, until it is next asked for.
 */
Delta *
delta_reduce(const Pass *pass, const Step *join, const Bitmapset *changed, int input)
{
	const Step *step = list_nth(join->inputs, input);
	Bitmapset *seen = bms_make_singleton(input);
	List *conditions = NIL;
	Delta *reduced;

	if (bms_num_members(changed) < 2 || is_read_twice(join, step) ||
		tuplestore_tuple_count(pass_delta(pass, step)->rows) <= SMALL_DELTA)
		return NULL;
	for (int i = 0; i < list_length(join->inputs); i++)
	{
		Bitmapset *branch = bms_is_member(i, seen) ? NULL : branch_of(join, i, input);
		char *condition =
			branch && !bms_overlap(branch, changed) ? partners_sql(join, branch, input) : NULL;

		seen = bms_add_members(seen, branch);
		if (condition != NULL)
			conditions = lappend(conditions, condition);
	}
	if (conditions == NIL)
		return NULL;

	reduced = delta_create(step->desc);
	(void) pass_query(pass,
					  psprintf("SELECT * FROM %s WHERE %s", sql_operand(join, input, INPUT_DELTA),
							   strings_join(conditions, " AND ")),
					  reduced->desc, sink_to_tuplestore(reduced->rows));
	pass_name_rows(pass, step, "delta", reduced->rows, reduced->desc);
	pass_delta(pass, step)->is_named = false;
	return reduced;
}
