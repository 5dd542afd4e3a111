/*
 * Anonymous rows whose fields have names.
 *
 * The server deparses such a row as ROW(), whose fields are called f1, f2 and so on.  The names
 * show in JSON, so they must survive both a step's SQL and the dump of a stored query.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "util/compat.h"
#include "util/fieldnames.h"
#include "util/names.h"
#include "util/role.h"

/* An expression for the row with these names, which are String nodes.  It takes over the row. */
Node *
fieldnames_attach(RowExpr *row, List *names)
{
	List *strings = NIL;
	Const *array;

	row->colnames = NIL;
	foreach_node(String, name, names)
	{
		strings = lappend(strings, strVal(name));
		row->colnames = lappend(row->colnames, makeString(psprintf("f%d", list_length(strings))));
	}
	array = makeConst(TEXTARRAYOID, -1, DEFAULT_COLLATION_OID, -1, strings_to_array(strings), false,
					  false);
	return (Node *) makeFuncExpr(internal_function("named_row"), RECORDOID, list_make2(array, row),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

/* The parser makes such a row for the alias in JOIN ... USING (...) AS alias. */
static bool
is_named_row(Node *node)
{
	if (!IsA(node, RowExpr) || ((RowExpr *) node)->row_typeid != RECORDOID)
		return false;
	foreach_node(String, name, ((RowExpr *) node)->colnames)
	{
		if (strcmp(strVal(name), psprintf("f%d", foreach_current_index(name) + 1)) != 0)
			return true;
	}
	return false;
}

static Node *
spell_out(Node *node, void *arg)
{
	FieldSelect *field = (FieldSelect *) node;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, spell_out, arg, 0);
	if (IsA(node, FieldSelect) && is_named_row((Node *) field->arg))
		return spell_out(list_nth(((RowExpr *) field->arg)->args, field->fieldnum - 1), arg);
	node = expression_tree_mutator(node, spell_out, arg);
	if (is_named_row(node))
		return fieldnames_attach((RowExpr *) node, ((RowExpr *) node)->colnames);
	return node;
}

/* A copy of an expression or a query whose SQL keeps the names of all its rows' fields. */
Node *
fieldnames_spell_out(Node *node)
{
	return spell_out(node, NULL);
}
