/*
 * Parting a subquery from the conditions that tie it to the row.
 *
 * What is left of it refers to nothing outside, and is compiled like any other.  The conditions
 * then join the level's rows to its outputs.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "ivm/compile/compile.h"
#include "ivm/compile/semijoin.h"
#include "ivm/compile/untie.h"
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
add_output(Untied *untied, Node *value)
{
	(void) query_add_target(untied->query, copyObject(value), false);
	untied->columns = lappend(untied->columns, level_new_var(untied->level, value));
	untied->inner = lappend(untied->inner, copyObject(value));
	return llast(untied->columns);
}

/* Turn a Var of a condition in the subquery into one for the level. */
static void
move_out(Var *var, int outward, void *arg)
{
	Untied *untied = arg;

	if (outward > 0)
	{
		var->varlevelsup--;
		return;
	}
	foreach_ptr(Node, known, untied->inner)
	{
		if (equal(known, var))
		{
			*var = *list_nth_node(Var, untied->columns, foreach_current_index(known));
			return;
		}
	}
	*var = *add_output(untied, (Node *) var);
}

/* An expression of the subquery as one of the level.  The columns that it reads become outputs. */
Node *
untie_expression(Untied *untied, Node *expression)
{
	expression = copyObject(expression);
	expr_visit_vars(expression, move_out, untied);
	return expression;
}

/* Move the conditions that read the row out of a subquery that only filters. */
bool
untie_conditions(Untied *untied, bool with_outputs)
{
	Query *query = untied->query;
	List *outputs = with_outputs ? query_output_expressions(query) : NIL;
	List *own = NIL;

	query_drop_outputs(query);
	foreach_ptr(Node, output, outputs)
		(void) add_output(untied, output);
	foreach_ptr(Node, condition, expr_conjuncts(query->jointree->quals))
	{
		if (!expr_is_correlated(condition))
			own = lappend(own, condition);
		else if (!condition_is_plain(condition))
			return false;
		else
			untied->conditions = lappend(untied->conditions, untie_expression(untied, condition));
	}
	query->jointree->quals = own != NIL ? (Node *) make_ands_explicit(own) : NULL;
	return !query_refers_outward(query, false);
}

Rows *
untied_compile(const Untied *untied)
{
	Level *level = untied->level;

	return rows_create(level,
					   compile_subquery(level, lcons(untied->query, list_copy(level->queries))),
					   untied->columns);
}
