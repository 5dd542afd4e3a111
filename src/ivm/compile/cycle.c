/*
 * The CYCLE clause of a recursive item.
 *
 * The server keeps a row's path as an array of anonymous records, which no table can hold.  We keep
 * an array for each of the clause's columns instead.  A row has come round if its values stand at
 * the same place in each.  Here, as in records, a null is equal to a null.
 *
 * The clause adds the mark, and then those arrays, to the item's columns.  All functions here give
 * nothing for an item without the clause.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "ivm/compile/cycle.h"
#include "ivm/step/expr.h"
#include "util/compat.h"

/* The server has a function to tell whether two sets of places overlap, and none for three. */
#define MAX_CYCLE_COLUMNS 2

/* The places of the clause's columns among the item's, counted from 0. */
static List *
key_positions(const CommonTableExpr *cte)
{
	List *positions = NIL;

	if (cte->cycle_clause == NULL)
		return NIL;
	foreach_node(String, wanted, cte->cycle_clause->cycle_col_list)
	{
		foreach_node(String, name, cte->ctecolnames)
		{
			if (!equal(name, wanted))
				continue;
			positions = lappend_int(positions, foreach_current_index(name));
			break;
		}
	}
	return positions;
}

/*
 * Return a row's values of the clause's columns, as base types.  An array of a domain in a table
 * would keep that domain from getting constraints.
 */
static List *
key_values(const CommonTableExpr *cte, List *row)
{
	List *values = NIL;

	foreach_int(position, key_positions(cte))
	{
		Node *value = list_nth(row, position);

		if (getBaseType(exprType(value)) != exprType(value))
			value = (Node *) makeRelabelType((Expr *) value, getBaseType(exprType(value)), -1,
											 exprCollation(value), COERCE_EXPLICIT_CAST);
		values = lappend(values, value);
	}
	return values;
}

/* Why the clause cannot be compiled; or NULL. */
const char *
cycle_why_not(const CommonTableExpr *cte)
{
	List *positions = key_positions(cte);

	if (list_length(positions) > MAX_CYCLE_COLUMNS)
		return "its CYCLE clause has more than two columns";
	foreach_int(position, positions)
	{
		Oid type = getBaseType(list_nth_oid(cte->ctecoltypes, position));

		if (!OidIsValid(get_array_type(type)) || type_is_array(type) || type_is_rowtype(type))
			return "its CYCLE clause has an array or a row";
	}
	return NULL;
}

/* The mark and the paths for a row of the base term. */
List *
cycle_first_values(const CommonTableExpr *cte, List *row)
{
	List *values;

	if (cte->cycle_clause == NULL)
		return NIL;
	values = list_make1(cte->cycle_clause->cycle_mark_default);
	foreach_ptr(Node, key, key_values(cte, row))
	{
		ArrayExpr *path = makeNode(ArrayExpr);

		path->array_typeid = get_array_type(exprType(key));
		path->array_collid = exprCollation(key);
		path->element_typeid = exprType(key);
		path->elements = list_make1(key);
		values = lappend(values, path);
	}
	return values;
}

static Node *
call_on_path(Oid function, Oid type, Node *path, Node *key)
{
	return (Node *) makeFuncExpr(function, type, list_make2(path, key),
								 type_is_collatable(type) ? exprCollation(path) : InvalidOid,
								 exprCollation(path), COERCE_EXPLICIT_CALL);
}

static Node *
is_on_path(List *keys, List *paths)
{
	List *places = NIL;

	if (list_length(keys) == 1)
		return make_null_test(call_on_path(F_ARRAY_POSITION_ANYCOMPATIBLEARRAY_ANYCOMPATIBLE,
										   INT4OID, linitial(paths), linitial(keys)),
							  IS_NOT_NULL);
	foreach_ptr(Node, key, keys)
		places = lappend(places, call_on_path(F_ARRAY_POSITIONS, INT4ARRAYOID,
											  list_nth(paths, foreach_current_index(key)), key));
	return make_call(F_ARRAYOVERLAP, places);
}

/* The mark and the paths for a row of the recursive term, from the paths that led to it. */
List *
cycle_next_values(const CommonTableExpr *cte, List *row, List *paths)
{
	const CTECycleClause *clause = cte->cycle_clause;
	List *keys = key_values(cte, row);
	List *values;

	if (clause == NULL)
		return NIL;
	values = list_make1(
		make_case(is_on_path(keys, paths), clause->cycle_mark_value, clause->cycle_mark_default));
	foreach_ptr(Node, key, keys)
	{
		Node *path = list_nth(paths, foreach_current_index(key));

		values = lappend(values, call_on_path(F_ARRAY_APPEND, exprType(path), path, key));
	}
	return values;
}

/* The conditions for going on from a row that has these columns. */
List *
cycle_quals(const CommonTableExpr *cte, List *columns)
{
	const CTECycleClause *clause = cte->cycle_clause;
	OpExpr *test;

	if (clause == NULL)
		return NIL;
	test = (OpExpr *) make_opclause(
		clause->cycle_mark_neop, BOOLOID, false, list_nth(columns, list_length(cte->ctecolnames)),
		(Expr *) clause->cycle_mark_value, InvalidOid, clause->cycle_mark_collation);
	set_opfuncid(test);
	return list_make1(test);
}
