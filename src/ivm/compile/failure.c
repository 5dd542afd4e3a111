/*
 * Whether an expression may raise an error for some row.
 *
 * A rewrite must not bring such an expression to rows that the plain query keeps from it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "ivm/compile/failure.h"
#include "util/compat.h"

static bool
is_plain_comparison(Oid opno)
{
	const char *name = get_opname(opno);

	return opno < FirstGenbkiObjectId && (strspn(name, "<=>") == strlen(name) ||
										  strcmp(name, "~~") == 0 || strcmp(name, "!~~") == 0);
}

static bool
is_plain_arithmetic(Oid opno)
{
	const char *name = get_opname(opno);

	return opno < FirstGenbkiObjectId && strlen(name) == 1 && strchr("+-*", name[0]) != NULL;
}

static bool
may_fail(Node *node, bool *ignores_overflow)
{
	if (node == NULL || !contain_var_clause(node))
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
			return ((Var *) node)->varattno == 0 || type_is_rowtype(exprType(node));
		case T_OpExpr:
			if (!is_plain_comparison(((OpExpr *) node)->opno) &&
				!(*ignores_overflow && is_plain_arithmetic(((OpExpr *) node)->opno)))
				return true;
			break;
		case T_ScalarArrayOpExpr:
			if (!is_plain_comparison(((ScalarArrayOpExpr *) node)->opno))
				return true;
			break;
		case T_FuncExpr:
			if (!*ignores_overflow || ((FuncExpr *) node)->funcid >= FirstGenbkiObjectId ||
				((FuncExpr *) node)->funcformat != COERCE_IMPLICIT_CAST)
				return true;
			break;
		case T_Aggref:
		case T_CaseExpr:
		case T_CoalesceExpr:
		case T_CollateExpr:
		case T_MinMaxExpr:
		case T_TargetEntry:
			if (!*ignores_overflow)
				return true;
			break;
		case T_List:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_NullTest:
		case T_RelabelType:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, may_fail, ignores_overflow);
}

/*
 * May the expression raise an error?  Anything but comparisons of columns and constants is taken
 * to.
 */
bool
expr_may_fail(Node *node)
{
	return may_fail(node, &(bool){false});
}

/*
 * As expr_may_fail(), but sums, products and implicit casts pass.  They fail only by overflow,
 * which queries seldom guard against, and a view whose step fails is rebuilt from the plain query.
 */
bool
expr_may_need_guard(Node *node)
{
	return may_fail(node, &(bool){true});
}
