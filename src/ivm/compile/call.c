/*
 * The arguments of aggregates and window functions that the server computes from stored rows.
 *
 * The step below computes them, so that subqueries and time windows in them are maintained like any
 * others.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "ivm/compile/call.h"
#include "ivm/step/expr.h"
#include "util/compat.h"

/* Is the node mere syntax around an argument's value, which stays with the call? */
static bool
is_wrapping(Node *node)
{
	return IsA(node, List) || IsA(node, TargetEntry) || IsA(node, NamedArgExpr) ||
		   IsA(node, CollateExpr);
}

static Node *
guard(Node *node, Expr *filter)
{
	if (node == NULL || is_wrapping(node))
		return expression_tree_mutator(node, guard, filter);
	if (IsA(node, Var) || IsA(node, Const) || get_typtype(exprType(node)) == TYPTYPE_DOMAIN ||
		get_typtype(exprType(node)) == TYPTYPE_PSEUDO)
		return node;
	return make_case((Node *) filter, node, NULL);
}

/*
 * Wrap arguments in a CASE, since they may fail for rows that FILTER rejects.  filter may be NULL.
 */
List *
call_guard_arguments(List *arguments, Expr *filter)
{
	return filter != NULL ? (List *) guard((Node *) arguments, filter) : arguments;
}

static bool
find_inputs(Node *node, List **inputs)
{
	if (node == NULL || IsA(node, Const))
		return false;
	if (is_wrapping(node))
		return expression_tree_walker(node, find_inputs, inputs);
	if (get_typtype(exprType(node)) != TYPTYPE_PSEUDO)
		*inputs = list_append_unique(*inputs, node);
	else
		*inputs = list_concat_unique(list_concat_unique(*inputs, expr_find(node, T_SubLink)),
									 expr_vars(node));
	return false;
}

/*
 * List what the step below must compute: each argument or, for an anonymous record, which cannot be
 * stored, what it is made from.
 */
List *
call_inputs(Node *arguments)
{
	List *inputs = NIL;

	(void) find_inputs(arguments, &inputs);
	return inputs;
}
