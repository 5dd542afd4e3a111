/*
 * Subquery unnesting: pulling the correlated conditions out of a subquery.
 *
 * What is left of it refers to nothing outside, and is compiled like any other. The conditions then
 * join the level's rows to its outputs.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "ivm/compile/compile.h"
#include "ivm/compile/semijoin.h"
#include "ivm/compile/unnest.h"
#include "util/compat.h"
#include "util/walk.h"

static void
count_outer_var(Var *var, int outward, void *count)
{
	*(int *) count += outward > 0;
}

/* Does an expression of a subquery read the row of a query around it? */
bool
expr_is_correlated(Node *node)
{
	int count = 0;

	expr_visit_vars(node, count_outer_var, &count);
	return count > 0;
}

static Var *
add_output(Unnested *unnested, Node *value)
{
	(void) query_add_target(unnested->query, copyObject(value), false);
	unnested->columns = lappend(unnested->columns, level_new_var(unnested->level, value));
	unnested->inner = lappend(unnested->inner, copyObject(value));
	return llast(unnested->columns);
}

/* Turn a Var of a condition in the subquery into one for the level. */
static void
move_out(Var *var, int outward, void *arg)
{
	Unnested *unnested = arg;

	if (outward > 0)
	{
		var->varlevelsup--;
		return;
	}
	foreach_ptr(Node, known, unnested->inner)
	{
		if (equal(known, var))
		{
			*var = *list_nth_node(Var, unnested->columns, foreach_current_index(known));
			return;
		}
	}
	*var = *add_output(unnested, (Node *) var);
}

/* An expression of the subquery as one of the level.  The columns that it reads become outputs. */
Node *
unnest_expression(Unnested *unnested, Node *expression)
{
	expression = copyObject(expression);
	expr_visit_vars(expression, move_out, unnested);
	return expression;
}

/* Move the conditions that read the row out of a subquery that only filters. */
bool
unnest_conditions(Unnested *unnested, bool with_outputs)
{
	Query *query = unnested->query;
	List *outputs = with_outputs ? query_output_expressions(query) : NIL;
	List *own = NIL;

	query_drop_outputs(query);
	foreach_ptr(Node, output, outputs)
		(void) add_output(unnested, output);
	foreach_ptr(Node, condition, expr_conjuncts(query->jointree->quals))
	{
		if (!expr_is_correlated(condition))
			own = lappend(own, condition);
		else if (!condition_is_plain(condition))
			return false;
		else
			unnested->conditions =
				lappend(unnested->conditions, unnest_expression(unnested, condition));
	}
	query->jointree->quals = own != NIL ? (Node *) make_ands_explicit(own) : NULL;
	return !query_refers_outward(query, false);
}

Rows *
unnested_compile(const Unnested *unnested)
{
	Level *level = unnested->level;

	return rows_create(level,
					   compile_subquery(level, lcons(unnested->query, list_copy(level->queries))),
					   unnested->columns);
}
