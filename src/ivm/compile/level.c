/*
 * One level of a query, while it is being compiled.
 *
 * A level's expressions keep the query's own Vars until they are bound to a step.  What a step
 * computes, such as an aggregate or a subquery's value, gets a new Var, which takes its place in
 * the expressions still to come.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/compile/level.h"
#include "ivm/compile/times.h"
#include "ivm/step/inspect.h"
#include "util/compat.h"
#include "util/fieldnames.h"

#define CAST_JSON_AGGREGATE "it has a JSON aggregate with RETURNING"

/*
 * Mark the level to be recomputed, unless why is NULL.  The first reason is kept.  Compiling goes
 * on to the end of the level, so that no caller has to check.
 */
void
level_fail(Level *level, const char *why)
{
	if (level->why == NULL)
		level->why = why;
}

void
level_require_stable(Level *level, Node *node)
{
	char *why = inspect_why_unstable(node);

	if (why != NULL && inspect_follows_clock(node))
		why = psprintf("%s, and is not just compared with a column", why);
	level_fail(level, why);
}

/* Is the entry on a side of an outer join that may be padded? */
static bool
may_be_padded(Node *tree, int rtindex, bool is_padded)
{
	JoinExpr *join = (JoinExpr *) tree;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
		return is_padded && ((RangeTblRef *) tree)->rtindex == rtindex;
	if (IsA(tree, JoinExpr))
		return (is_padded && join->rtindex == rtindex) ||
			   may_be_padded(join->larg, rtindex,
							 is_padded || join->jointype == JOIN_RIGHT ||
								 join->jointype == JOIN_FULL) ||
			   may_be_padded(join->rarg, rtindex,
							 is_padded || join->jointype == JOIN_LEFT ||
								 join->jointype == JOIN_FULL);
	foreach_ptr(Node, item, ((FromExpr *) tree)->fromlist)
	{
		if (may_be_padded(item, rtindex, false))
			return true;
	}
	return false;
}

/* The whole row of a subquery, view or join, made from its columns. */
static Node *
spell_out_row(Level *level, const Var *var)
{
	RowExpr *row = makeNode(RowExpr);
	List *columns;

	expandRTE(rt_fetch(var->varno, level->query->rtable), var->varno, 0, VAR_RETURNING_DEFAULT, -1,
			  false, &columns, &row->args);
	row->row_typeid = var->vartype;
	row->row_format = COERCE_EXPLICIT_CAST;
	return var->vartype == RECORDOID ? fieldnames_attach(row, columns) : (Node *) row;
}

/* Make an entry's whole row null where an outer join pads it.  A row of nulls would not be null. */
static Node *
unless_padded(Level *level, int rtindex, Node *row)
{
	bool is_plain_item = rt_fetch(rtindex, level->query->rtable)->rtekind != RTE_JOIN;

	if (!may_be_padded((Node *) level->query->jointree, rtindex, false))
		return row;
	foreach_node(RangeTblEntry, rte, level->query->rtable)
		is_plain_item &= !rte->lateral && rte->rtekind != RTE_FUNCTION;
	if (!is_plain_item)
	{
		level_fail(level, "it refers to a whole row that an outer join may pad");
		return row;
	}
	return make_case((Node *) makeVar(rtindex, PRESENCE_COLUMN, BOOLOID, -1, InvalidOid, 0), row,
					 NULL);
}

static Node *
spell_out_rows(Level *level, Node *node)
{
	foreach_node(Var, var, expr_vars(node))
	{
		RangeTblEntry *rte = rt_fetch(var->varno, level->query->rtable);

		if (var->varattno == 0 && (var->vartype == RECORDOID || rte->relkind == RELKIND_VIEW))
			node = expr_replace(
				node, list_make1(var),
				list_make1(unless_padded(level, var->varno, spell_out_row(level, var))));
	}
	return node;
}

static void
forget_nulling(Var *var, int outward, void *arg)
{
	var_forget_outer_joins(var);
}

/* A subquery keeps its own aggregates, but may have one of the level's. */
static Node *
spell_out_outer_aggregates(Node *node, Level *level)
{
	bool is_cast = false;
	Node *call = node ? json_constructor_aggregate(node, &is_cast) : NULL;

	if (call != NULL && IsA(call, Aggref) && ((Aggref *) call)->agglevelsup > 0)
	{
		level_fail(level, is_cast ? CAST_JSON_AGGREGATE : NULL);
		node = call;
	}
	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, spell_out_outer_aggregates, level, 0);
	return expression_tree_mutator(node, spell_out_outer_aggregates, level);
}

static Node *
spell_out_aggregates(Node *node, Level *level)
{
	bool is_cast = false;
	Node *call = node ? json_constructor_aggregate(node, &is_cast) : NULL;

	if (is_cast)
		level_fail(level, CAST_JSON_AGGREGATE);
	if (node != NULL && IsA(node, Query))
		return spell_out_outer_aggregates(node, level);
	return expression_tree_mutator(call ? call : node, spell_out_aggregates, level);
}

/* A copy of an expression of the query, in which every Var is one of a FROM item. */
Node *
level_expression(Level *level, Node *node)
{
	node = flatten_group_exprs(NULL, level->query, copyObject(node));
	expr_visit_vars(node, forget_nulling, NULL);
	node = flatten_join_alias_vars(NULL, level->query, spell_out_rows(level, node));
	expr_visit_vars(node, forget_nulling, NULL);
	return times_isolate(spell_out_aggregates(fieldnames_spell_out(node), level));
}

Var *
level_new_var(Level *level, Node *like)
{
	int number = level->new_vars++;

	return makeVar(list_length(level->query->rtable) + 1 + number / PG_INT16_MAX,
				   (AttrNumber) (number % PG_INT16_MAX + 1), exprType(like), exprTypmod(like),
				   exprCollation(like), 0);
}

List *
level_new_vars(Level *level, List *like)
{
	List *vars = NIL;

	foreach_ptr(Node, node, like)
		vars = lappend(vars, level_new_var(level, node));
	return vars;
}

/*
 * Make SortKeys of clauses.  targets has what now stands for each entry of the query's target list.
 */
List *
level_sort_keys(Level *level, List *clauses, List *targets)
{
	List *keys = NIL;

	foreach_node(SortGroupClause, clause, clauses)
	{
		SortKey *key = palloc(sizeof(SortKey));

		key->clause = clause;
		key->value =
			list_nth(targets, get_sortgroupclause_tle(clause, level->query->targetList)->resno - 1);
		keys = lappend(keys, key);
	}
	return keys;
}

List *
sort_key_values(List *keys)
{
	List *values = NIL;

	foreach_ptr(SortKey, key, keys)
		values = lappend(values, key->value);
	return values;
}

bool
sort_key_has_default_equality(const SortKey *key)
{
	return key->clause->eqop == lookup_type_cache(exprType(key->value), TYPECACHE_EQ_OPR)->eq_opr;
}

/*
 * Pair a step with the Vars that the level knows its columns by.  Any step's rows may have to be
 * stored, so the level fails if no table could hold them.
 */
Rows *
rows_create(Level *level, Step *step, List *columns)
{
	Rows *rows = palloc(sizeof(Rows));

	for (int i = 0; i < step->desc->natts; i++)
	{
		if (get_typtype(TupleDescAttr(step->desc, i)->atttypid) == TYPTYPE_PSEUDO)
			level_fail(level, "it passes on an anonymous record");
	}
	if (step->desc->natts > MaxHeapAttributeNumber)
		level_fail(level, "it passes on more columns than a table can have");
	rows->step = step;
	rows->columns = columns;
	return rows;
}

Rows *
rows_of(Level *level, Step *step)
{
	return rows_create(level, step, level_new_vars(level, step_vars(step, 0)));
}

Rows *
rows_materialized(Level *level, const Rows *rows)
{
	return rows_create(level, step_materialize(rows->step), rows->columns);
}
