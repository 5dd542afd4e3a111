/*
 * Compiling LIMIT and OFFSET.
 *
 * The input is kept in a state table with an index in the order, so reading the first rows again
 * after a change costs no more than there are of them.
 */
#include "postgres.h"

#include "ivm/compile/top.h"
#include "util/compat.h"
#include "util/walk.h"

/* Compile the level's LIMIT and OFFSET over the rows.  The order's values are columns of those. */
Rows *
top_compile(Level *level, Rows *rows, List *order)
{
	bool is_stored = step_stored_in(rows->step) != NULL;
	List *bound = sort_keys_bind(order, rows->columns);
	Step *step;

	foreach_ptr(SortKey, key, bound)
		is_stored &= step_stored_column(rows->step, key->value) != NULL;
	step = step_copying(STEP_TOP, list_make1(is_stored ? rows->step : step_materialize(rows->step)),
						NIL);
	step->order = bound;
	step->with_ties = level->query->limitOption == LIMIT_OPTION_WITH_TIES;
	if (!query_limits(level->query, &step->limit, &step->offset))
		level_fail(level, "its LIMIT or OFFSET is not a constant");
	return rows_create(level, step, rows->columns);
}
