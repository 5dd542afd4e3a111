/*
 * Taking expressions apart, and making small ones.
 *
 * Unless it says otherwise, a function here also looks into subqueries, and there sees only what
 * belongs to the expression's own query.  Two Vars are the same if their numbers are.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "parser/parse_coerce.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/step/arithmetic.h"
#include "ivm/step/expr.h"
#include "util/clock_text.h"
#include "util/compat.h"
#include "util/walk.h"

typedef struct Visit
{
	VarVisitor visitor;
	void *arg;
	int depth;
} Visit;

typedef struct Search
{
	NodeTag tag;
	List *found;
	int depth;
} Search;

typedef struct Replacement
{
	List *from;
	List *to;
	int depth;
} Replacement;

static bool
visit_vars(Node *node, Visit *visit)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) && (int) ((Var *) node)->varlevelsup >= visit->depth)
		visit->visitor((Var *) node, (int) ((Var *) node)->varlevelsup - visit->depth, visit->arg);
	if (!IsA(node, Query))
		return expression_tree_walker(node, visit_vars, visit);
	visit->depth++;
	(void) query_tree_walker((Query *) node, visit_vars, visit, 0);
	visit->depth--;
	return false;
}

/* Call the visitor for each Var of the expression's query or one around it.  It may change them. */
void
expr_visit_vars(Node *node, VarVisitor visitor, void *arg)
{
	(void) visit_vars(node, &(Visit){visitor, arg, 0});
}

/* Return the position of a Var in the list, counted from 0, or -1. */
int
vars_position(List *vars, const Var *var)
{
	foreach_node(Var, member, vars)
	{
		if (member->varno == var->varno && member->varattno == var->varattno)
			return foreach_current_index(member);
	}
	return -1;
}

static void
collect_var(Var *var, int outward, void *arg)
{
	List **vars = arg;

	if (outward == 0 && vars_position(*vars, var) < 0)
		*vars = lappend(*vars, makeVar(var->varno, var->varattno, var->vartype, var->vartypmod,
									   var->varcollid, 0));
}

/* List the Vars of the expression's own query, each once. */
List *
expr_vars(Node *node)
{
	List *vars = NIL;

	expr_visit_vars(node, collect_var, &vars);
	return vars;
}

/* Those of the Vars that the expression reads, in their order. */
List *
vars_read(List *vars, Node *node)
{
	List *read = expr_vars(node);
	List *result = NIL;

	foreach_node(Var, var, vars)
	{
		if (vars_position(read, var) >= 0)
			result = lappend(result, var);
	}
	return result;
}

bool
expr_reads_only(Node *node, List *vars)
{
	foreach_node(Var, var, expr_vars(node))
	{
		if (vars_position(vars, var) < 0)
			return false;
	}
	return true;
}

static void
bind_var(Var *var, int outward, void *vars)
{
	int position = vars_position(vars, var);

	if (outward > 0 || position < 0)
		elog(ERROR, "could not find column %d.%d in a step's inputs", var->varno, var->varattno);
	var->varno = var->varnosyn = 1;
	var->varattno = var->varattnosyn = position + 1;
}

/*
 * Copy an expression for a step whose operands have these columns.  Each Var of the copy is
 * numbered by its position in the list; such an expression is called bound.
 */
Node *
expr_bind(Node *node, List *vars)
{
	node = copyObject(node);
	expr_visit_vars(node, bind_var, vars);
	return node;
}

/* Put values in place of the Vars of a bound expression, which has no subquery. */
Node *
expr_substitute(Node *node, List *values)
{
	if (node != NULL && IsA(node, Var))
		return copyObjectImpl(list_nth(values, ((Var *) node)->varattno - 1));
	return expression_tree_mutator(node, expr_substitute, values);
}

static void
shift_var(Var *var, int outward, void *offset)
{
	var->varattno = var->varattnosyn = (AttrNumber) (var->varattno + *(int *) offset);
}

/* A copy of a bound expression in which each Var reads the column that is so much further on. */
Node *
expr_shifted(Node *node, int offset)
{
	node = copyObject(node);
	expr_visit_vars(node, shift_var, &offset);
	return node;
}

/* Relabel each Var that is of a domain where the row has the base type, or the other way round. */
static Node *
fit_vars(Node *node, TupleDesc row)
{
	Var *var = (Var *) node;
	Oid type;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, fit_vars, row);
	type = TupleDescAttr(row, var->varattno - 1)->atttypid;
	if (type == var->vartype)
		return node;
	if (getBaseType(type) != getBaseType(var->vartype))
		elog(ERROR, "a step takes a column of type %u for one of type %u", type, var->vartype);
	return (Node *) makeRelabelType((Expr *) column_var(row, var->varattno - 1), var->vartype,
									var->vartypmod, var->varcollid, COERCE_IMPLICIT_CAST);
}

/* A bound expression with no subquery, or a list of them, ready for the executor to run on a row.
 */
Node *
expr_plan(Node *node, TupleDesc row)
{
	Expr *planned = expression_planner(clock_text_instrument((Expr *) fit_vars(node, row)));

	return arithmetic_speed_up((Node *) planned);
}

/*
 * Return a node that is so many subqueries deep as the expression's own query would write it, or
 * NULL if the node belongs to a subquery.
 */
static Node *
at_own_level(Node *node, int depth)
{
	int levels_up = 0;

	if (IsA(node, Var))
		levels_up = (int) ((Var *) node)->varlevelsup;
	else if (IsA(node, Aggref))
		levels_up = (int) ((Aggref *) node)->agglevelsup;
	else if (IsA(node, GroupingFunc))
		levels_up = (int) ((GroupingFunc *) node)->agglevelsup;
	if (levels_up != depth)
		return NULL;
	if (depth > 0)
	{
		node = copyObject(node);
		IncrementVarSublevelsUp(node, -depth, depth);
	}
	return node;
}

/*
 * Give a column that replaces an expression the expression's COLLATE clause, if it has one.  Such a
 * clause outranks the other side of a comparison, which a column's collation does not.
 */
Node *
expr_collated_like(Node *column, Node *original)
{
	foreach_node(CollateExpr, clause, expr_find(original, T_CollateExpr))
	{
		if (clause->collOid == exprCollation(original))
			return make_collate(column, clause->collOid);
	}
	return column;
}

static Node *
replace(Node *node, Replacement *replacement)
{
	Node *own = node ? at_own_level(node, replacement->depth) : NULL;

	if (own && !IsA(own, Const))
	{
		foreach_ptr(Node, from, replacement->from)
		{
			if (!equal(from, own))
				continue;
			node = expr_collated_like(
				copyObjectImpl(list_nth(replacement->to, foreach_current_index(from))), from);
			if (replacement->depth > 0)
				IncrementVarSublevelsUp(node, replacement->depth, 0);
			return node;
		}
	}
	if (node == NULL || !IsA(node, Query))
		return expression_tree_mutator(node, replace, replacement);
	replacement->depth++;
	node = (Node *) query_tree_mutator((Query *) node, replace, replacement, 0);
	replacement->depth--;
	return node;
}

/*
 * Copy an expression, replacing each subexpression that equals a member of "from" by the member of
 * "to" at the same position.  The largest match wins, and constants are never replaced.
 */
Node *
expr_replace(Node *node, List *from, List *to)
{
	return replace(node, &(Replacement){from, to, 0});
}

static bool
find(Node *node, Search *search)
{
	Node *own = node && nodeTag(node) == search->tag ? at_own_level(node, search->depth) : NULL;

	if (own != NULL)
		search->found = list_append_unique(search->found, own);
	if (node == NULL || own != NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find, search);
	search->depth++;
	(void) query_tree_walker((Query *) node, find, search, 0);
	search->depth--;
	return false;
}

/* The outermost nodes of one kind, each once. */
List *
expr_find(Node *node, NodeTag tag)
{
	Search search = {tag, NIL, 0};

	(void) find(node, &search);
	return search.found;
}

static Node *
fill_params(Node *node, List *values)
{
	if (node == NULL || IsA(node, SubLink))
		return node;
	if (IsA(node, Param))
		return copyObjectImpl(list_nth(values, ((Param *) node)->paramid - 1));
	return expression_tree_mutator(node, fill_params, values);
}

/* The test of IN, ANY or ALL against one row of its subquery. */
Node *
expr_sublink_test(const SubLink *link, List *values)
{
	return fill_params(link->testexpr, values);
}

/* Return the position of the first member that equals the node, counted from 0, or -1. */
int
exprs_position(List *nodes, Node *node)
{
	foreach_ptr(Node, member, nodes)
	{
		if (equal(member, node))
			return foreach_current_index(member);
	}
	return -1;
}

Node *
expr_unlabeled(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return node;
}

static List *
split_and(Node *qual)
{
	List *parts = NIL;

	if (!is_andclause(qual))
		return list_make1(qual);
	foreach_ptr(Node, arg, ((BoolExpr *) qual)->args)
		parts = list_concat(parts, split_and(arg));
	return parts;
}

/*
 * Split a condition, which may be NULL, at its ANDs.  What all arms of an OR share is factored out.
 */
List *
expr_conjuncts(Node *qual)
{
	List *parts = NIL;

	if (qual == NULL)
		return NIL;
	foreach_ptr(Node, part, split_and(qual))
	{
		if (is_orclause(part))
			parts = list_concat(parts, split_and((Node *) canonicalize_qual((Expr *) part, false)));
		else if (!equal(part, makeBoolConst(true, false)))
			parts = lappend(parts, part);
	}
	return parts;
}

static void
mark_var(Var *var, int outward, void *vars)
{
	var->varno = vars_position(vars, var) >= 0 ? 2 : 1;
}

/* Is one of the conditions sure not to hold when all of the Vars are null? */
bool
conditions_reject_nulls(List *conditions, List *vars)
{
	/* The server answers that for the columns of a relation, so make the Vars those of one. */
	conditions = copyObject(conditions);
	expr_visit_vars((Node *) conditions, mark_var, vars);
	return bms_is_member(2, find_nonnullable_rels((Node *) conditions));
}

/*
 * Does the node compare by the default order of its argument on that side, which is 0 or 1, and by
 * that argument's own collation?
 */
bool
expr_is_comparison(Node *node, int side, Comparison *comparison)
{
	OpExpr *op = (OpExpr *) node;
	Oid types[2];

	if (!IsA(node, OpExpr) || list_length(op->args) != 2)
		return false;
	comparison->value = list_nth(op->args, side);
	comparison->other = list_nth(op->args, 1 - side);
	comparison->family =
		lookup_type_cache(getBaseType(exprType(comparison->value)), TYPECACHE_BTREE_OPFAMILY)
			->btree_opf;
	comparison->strategy = get_op_opfamily_strategy(op->opno, comparison->family);
	if (comparison->strategy == InvalidStrategy ||
		op->inputcollid != exprCollation(comparison->value))
		return false;
	if (side == 1)
		comparison->strategy = BTMaxStrategyNumber + 1 - comparison->strategy;
	op_input_types(op->opno, &types[0], &types[1]);
	comparison->value_type = types[side];
	comparison->other_type = types[1 - side];
	return true;
}

/* Find the family's operator for "value strategy other".  Returns InvalidOid if there is none. */
Oid
comparison_operator(const Comparison *comparison, int strategy)
{
	return get_opfamily_member(comparison->family, comparison->value_type, comparison->other_type,
							   (int16) strategy);
}

Node *
make_null_like(Node *value)
{
	return (Node *) makeNullConst(exprType(value), exprTypmod(value), exprCollation(value));
}

List *
make_nulls_like(List *values)
{
	List *nulls = NIL;

	foreach_ptr(Node, value, values)
		nulls = lappend(nulls, make_null_like(value));
	return nulls;
}

/* Test the value as a whole for null, even if it is a row. */
Node *
make_null_test(Node *value, NullTestType test)
{
	NullTest *node = makeNode(NullTest);

	node->arg = (Expr *) value;
	node->nulltesttype = test;
	return (Node *) node;
}

/*
 * Make CASE WHEN condition THEN value ELSE otherwise END.  If otherwise is NULL, ELSE gives a null.
 */
Node *
make_case(Node *condition, Node *value, Node *otherwise)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);
	int32 typmod = exprTypmod(value);

	when->expr = (Expr *) condition;
	when->result = (Expr *) value;
	choice->casetype = getBaseTypeAndTypmod(exprType(value), &typmod);
	choice->casecollid = exprCollation(value);
	choice->args = list_make1(when);
	choice->defresult = otherwise ?
							(Expr *) otherwise :
							(Expr *) makeNullConst(choice->casetype, typmod, choice->casecollid);
	return (Node *) choice;
}

Node *
make_collate(Node *value, Oid collation)
{
	CollateExpr *clause = makeNode(CollateExpr);

	clause->arg = (Expr *) value;
	clause->collOid = collation;
	return (Node *) clause;
}

Node *
make_int4(int32 value)
{
	return (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(value), false,
							  true);
}

Node *
make_int8(int64 value)
{
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
							  FLOAT8PASSBYVAL);
}

/* Make a call of a function that is not polymorphic and uses no collation. */
Node *
make_call(Oid function, List *arguments)
{
	return (Node *) makeFuncExpr(function, get_func_rettype(function), arguments, InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

Node *
make_cast(Node *value, Oid type)
{
	return coerce_to_target_type(NULL, value, exprType(value), type, -1, COERCION_EXPLICIT,
								 COERCE_EXPLICIT_CAST, -1);
}
