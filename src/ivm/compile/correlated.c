/*
 * Subqueries that are run for each row.
 *
 * The server runs them as the user wrote them.  One that reads no table depends on the row alone,
 * and needs no state.  Otherwise each row is stored with its results, and computed again when a
 * trail leads to it from a change.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "ivm/compile/correlated.h"
#include "ivm/compile/leaves.h"
#include "ivm/compile/trail.h"
#include "util/compat.h"
#include "util/row.h"

/* The step that adds columns like the Vars to the rows. */
static Step *
make_step(const Leaves *leaves, const Rows *rows, List *vars)
{
	Step *step = step_copying(leaves->leaves != NIL ? STEP_PARTITION_RECOMPUTE : STEP_EXPAND,
							  list_make1(rows->step), vars);

	step->substitutes = leaves->substitutes;
	step->partition_key =
		rows->step->has_key ? rows->step->key : row_first_columns(rows->step->desc->natts);
	foreach_ptr(Leaf, leaf, leaves->leaves)
	{
		step->inputs = lappend(step->inputs, leaf->rows->step);
		step->trails = lappend(step->trails, trail_find(leaf, step, rows->columns));
	}
	return step;
}

/* The rows, with the value of each sublink as a column. */
Rows *
correlated_sublinks(Level *level, Rows *rows, List *links, List *vars)
{
	Step *step;

	links = copyObject(links);
	step = make_step(leaves_find(level, (Node *) links), rows, vars);
	step->sublinks = (List *) expr_bind((Node *) links, rows->columns);
	step->is_single = rows->step->is_single;
	return rows_create(level, step, list_concat_copy(rows->columns, vars));
}

/* Join a subquery, whose outputs become the Vars, by JOIN_INNER or JOIN_LEFT. */
void
correlated_lateral(InnerJoin *join, Query *query, JoinType type, List *vars, List *later)
{
	Level *level = join->level;
	Leaves *leaves = leaves_find(level, (Node *) query);
	Rows *rows = join_take(join, (Node *) query, leaves->leaves != NIL, later);
	Step *step;

	if (leaves->leaves != NIL)
		vars = lappend(list_copy(vars), level_new_var(level, makeBoolConst(true, false)));
	step = make_step(leaves, rows, vars);
	step->lateral = (Query *) expr_bind((Node *) query, rows->columns);
	step->join_type = type;
	step->has_key = false;
	join->inputs =
		lappend(join->inputs, rows_create(level, step, list_concat_copy(rows->columns, vars)));
	if (leaves->leaves != NIL && type == JOIN_INNER)
		join->quals = lappend(join->quals, make_null_test(llast(vars), IS_NOT_NULL));
}
