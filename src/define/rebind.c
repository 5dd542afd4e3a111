/*
 * Binding a stored query again, to what its tables have become.
 *
 * A bound query has chosen its operators, and has casts and typed constants that suit the old
 * columns.  It has to go through the parser again.  The user's own text is best for that, but
 * renames and new columns may have changed its meaning.  The query is then deparsed, less what the
 * parser had added: (c)::bigint would go on rounding after c has become a numeric.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "catalog/definition.h"
#include "define/rebind.h"
#include "define/retype.h"
#include "define/widen.h"
#include "source/source.h"
#include "source/syntax.h"
#include "util/compat.h"
#include "util/deparse.h"
#include "util/errors.h"
#include "util/fieldnames.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/system.h"
#include "util/trust.h"
#include "util/value.h"
#include "util/walk.h"

typedef struct TextCheck
{
	const Flow *flow;
	const Query *stored;
	bool is_same;
} TextCheck;

static bool
is_label_type(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type_is_enum(type);
}

/*
 * If a column of strings or labels is compared with a constant, or with a list of them, make that a
 * literal again.  It then takes whatever type the column has.
 */
static void
untype_operand(List *operands, int side)
{
	const Node *other = list_nth(operands, 1 - side);
	Node *value = list_nth(operands, side);
	Oid type = exprType(value);

	if (IsA(value, ArrayExpr))
	{
		type = ((ArrayExpr *) value)->element_typeid;
		foreach_ptr(Node, element, ((ArrayExpr *) value)->elements)
		{
			if (!IsA(element, Const))
				return;
		}
		value = eval_const_expressions(NULL, value);
	}
	if (!IsA(value, Const) || ((Const *) value)->constisnull || !is_label_type(type) ||
		!(IsA(other, Var) || IsA(other, CaseTestExpr)) || !is_label_type(exprType(other)))
		return;
	lfirst(list_nth_cell(operands, side)) =
		makeConst(UNKNOWNOID, -1, InvalidOid, -2,
				  CStringGetDatum(value_to_text(((Const *) value)->constvalue, exprType(value))),
				  false, false);
}

static Node *
unbind(Node *node, bool *untypes)
{
	List *operands = NIL;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, unbind, untypes, QTW_IGNORE_JOINALIASES);
	node = expression_tree_mutator(strip_implicit_coercions(node), unbind, untypes);
	if (!*untypes)
		return node;
	if (IsA(node, ScalarArrayOpExpr))
		operands = ((ScalarArrayOpExpr *) node)->args;
	else if ((IsA(node, OpExpr) || IsA(node, DistinctExpr)) && exprType(node) == BOOLOID)
		operands = ((OpExpr *) node)->args;
	for (int side = 0; side < 2 && list_length(operands) == 2; side++)
		untype_operand(operands, side);
	return node;
}

/* A query as SQL that is fit to be bound to other types.  Its names are qualified as they are now.
 */
static char *
unbound_sql(Query *query, bool untypes)
{
	int guc_level = NewGUCNestLevel();
	char *sql;

	guc_override("search_path", "pg_catalog, pg_temp");
	sql = query_to_sql((Query *) unbind((Node *) copyObject(query), &untypes));
	AtEOXact_GUC(false, guc_level);
	return sql;
}

char *
rebind_sql_of(Query *query)
{
	return unbound_sql(query, true);
}

char *
rebind_sql(Oid view)
{
	return rebind_sql_of(view_query(view));
}

/* Give a query's outputs the names of another's.  Returns false if they are not as many. */
static bool
take_names(Query *query, const Query *model)
{
	List *outputs = query_outputs(model);

	if (list_length(outputs) != list_length(query_outputs(query)))
		return false;
	foreach_node(TargetEntry, target, query_outputs(query))
		target->resname =
			list_nth_node(TargetEntry, outputs, foreach_current_index(target))->resname;
	return true;
}

static void
compare_text(void *arg)
{
	TextCheck *check = arg;
	Query *query = syntax_analyze(check->flow->query, NULL);

	check->is_same = take_names(query, check->stored) && definition_same(query, check->stored);
}

/* Does the flow's text, as its user wrote it, still mean its stored query? */
bool
rebind_text_is_current(const Dataset *dataset, const Flow *flow, const Query *stored)
{
	TextCheck check = {flow, stored};
	SavedRole saved;

	/* To parse such a call, its source would look at files or ask a server. */
	foreach_node(Query, level, query_levels(unconstify(Query *, stored)))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			if (sources_find_by_entry(rte) != NULL)
				return false;
		}
	}
	role_enter(dataset->owner, flow->settings, &saved);
	(void) attempt_unless_interrupted(compare_text, &check);
	role_leave(&saved);
	return check.is_same;
}

/* Bind a query again as the current role: from its current text, or else from what it was.  Unless
 * the columns' types are really others, its constants keep their form. */
Query *
rebind_parse(Query *old, const char *text, bool has_other_types)
{
	Query *query;

	if (text != NULL)
		query = syntax_analyze(text, NULL);
	else
		query = (Query *) fieldnames_spell_out(
			(Node *) query_parse(unbound_sql(old, has_other_types), NULL));
	if (!take_names(query, old))
		elog(ERROR, "a query that was bound again has other columns");
	rebind_check_trust(old, query);
	return query;
}

static bool
add_function(Oid function, void *functions)
{
	*(List **) functions = list_append_unique_oid(*(List **) functions, function);
	return false;
}

static bool
find_functions(Node *node, List **functions)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_functions, functions, 0);
	(void) check_functions_in_node(node, add_function, functions);
	return expression_tree_walker(node, find_functions, functions);
}

bool
rebind_calls(Query *query, Oid function)
{
	List *functions = NIL;

	(void) find_functions((Node *) query, &functions);
	return list_member_oid(functions, function);
}

/* The signatures of the functions that a query calls. */
List *
rebind_functions(Query *query)
{
	List *functions = NIL;
	List *signatures = NIL;

	(void) find_functions((Node *) query, &functions);
	foreach_oid(function, functions)
		signatures = lappend(signatures, format_procedure_qualified(function));
	return signatures;
}

static Oid
owner_of(int cache, AttrNumber column, Oid object)
{
	return GetSysCacheOid1(cache, column, ObjectIdGetDatum(object));
}

/*
 * Refuse a query that has come to call a function which the current role never chose, unless its
 * owner could act as that role anyway.  Whoever may alter a table could otherwise have casts and
 * operators of their own run by the owners of its readers.
 */
void
rebind_check_functions(List *chosen, Query *query)
{
	List *functions = NIL;

	(void) find_functions((Node *) query, &functions);
	foreach_oid(function, functions)
	{
		if (!has_privs_of_role(owner_of(PROCOID, Anum_pg_proc_proowner, function), GetUserId()) &&
			!strings_contain(chosen, format_procedure_qualified(function)))
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("it would have to call function %s, which belongs to another role",
						   format_procedure_qualified(function)));
	}
}

/* The same, where the role has chosen the functions of an old query. */
void
rebind_check_trust(Query *old, Query *new)
{
	rebind_check_functions(rebind_functions(old), new);
}

/* Refuse a column's new type if it is untrusted, before the parser can read a constant of it. */
void
rebind_check_type(Oid type)
{
	if (!type_is_trusted(type, GetUserId()))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("it would have to use type %s, which belongs to another role",
					   format_type_be_qualified(type)));
}

static void
store_query(Oid view, Query *query)
{
	SavedRole saved;

	role_enter_internal(&saved);
	definition_replace_query(view, query);
	role_leave(&saved);
}

/* Give any view a query that has its columns and reads nothing, so that it is in nobody's way. */
void
rebind_detach(Oid view)
{
	Query *stub = query_of_name(NULL, 0);
	TupleDesc columns = relation_columns(view);

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		Const *value = makeNullConst(column->atttypid, column->atttypmod, column->attcollation);

		query_add_target(stub, (Node *) value, false)->resname = NameStr(column->attname);
	}
	store_query(view, stub);
}

static void
refuse_if_used(Oid view, AttrNumber number)
{
	foreach_ptr(FormData_pg_depend, form, system_dependencies_on(RelationRelationId, view))
	{
		ObjectAddress user = {form->classid, form->objid, form->objsubid};

		if (form->refobjsubid == number && form->classid != AttrDefaultRelationId)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("%s depends on its column \"%s\"", getObjectDescription(&user, false),
						   get_attname(view, number, false)));
	}
	find_composite_type_dependencies(get_rel_type_id(view), NULL, relation_name(view));
}

/*
 * Replace the query of any view, which keeps its OID, grants and options.  The query has as many
 * columns, of any types.  The caller has detached the readers of those that change.
 */
void
rebind_replace(Oid view, Query *query)
{
	TupleDesc columns = relation_columns(view);
	TupleDesc given = query_result_desc(query);

	Assert(columns->natts == given->natts);
	foreach_node(TargetEntry, target, query_outputs(query))
	{
		int i = foreach_current_index(target);
		Column *column = column_from_attribute(TupleDescAttr(given, i));

		target->resname = column->name = NameStr(TupleDescAttr(columns, i)->attname);
		if (column_has_type(column, TupleDescAttr(columns, i)))
			continue;
		refuse_if_used(view, (AttrNumber) (i + 1));
		retype_attribute(view, column);
	}
	store_query(view, query);
}
