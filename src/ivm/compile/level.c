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
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/compile/level.h"
#include "ivm/inspect.h"
#include "util/compat.h"

/* Compiling goes on to the end of the level, so that no caller has to check. */
void
level_fail(Level *level, const char *why)
{
	if (level->why == NULL)
		level->why = why;
}

void
level_require_stable(Level *level, Node *node)
{
	level_fail(level, inspect_why_unstable(node));
}

/* SQL has no way to write a row with the field names that it has here. */
static void
refuse_named_row(Var *var, int outward, void *level)
{
	if (var->varattno == 0 && var->vartype == RECORDOID)
		level_fail(level, "it refers to the whole row of a subquery or join");
}

static void
forget_nulling(Var *var, int outward, void *arg)
{
	var_forget_outer_joins(var);
}

static Node *
spell_out_aggregates(Node *node, Level *level)
{
	bool is_cast = false;
	Node *call = node ? json_constructor_aggregate(node, &is_cast) : NULL;

	if (is_cast)
		level_fail(level, "it has a JSON aggregate with RETURNING");
	return expression_tree_mutator(call ? call : node, spell_out_aggregates, level);
}

/* A copy of an expression of the query, in which every Var is one of a FROM item. */
Node *
level_expression(Level *level, Node *node)
{
	node = flatten_group_exprs(NULL, level->query, copyObject(node));
	expr_visit_vars(node, refuse_named_row, level);
	expr_visit_vars(node, forget_nulling, NULL);
	node = flatten_join_alias_vars(NULL, level->query, node);
	expr_visit_vars(node, forget_nulling, NULL);
	return spell_out_aggregates(node, level);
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

/* targets has what now stands for each entry of the query's target list. */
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

/* Any step's rows may have to be stored, or taken apart again by name. */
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
rows_kept(Level *level, const Rows *rows)
{
	return rows_create(level, step_keep(rows->step), rows->columns);
}
