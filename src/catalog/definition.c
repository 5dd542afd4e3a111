/*
 * Bound queries, stored as views in the internal schema.
 *
 * That leaves dependencies, renames and pg_dump to the server.  The views belong to the
 * extension's owner and are never selected from: a refresh takes their query and runs it as the
 * dataset's owner.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "commands/view.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteSupport.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "catalog/definition.h"
#include "util/compat.h"
#include "util/deparse.h"
#include "util/dry_run.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/system.h"
#include "util/twin.h"
#include "util/walk.h"

/* Create a view of the extension's owner. */
static Oid
create_view(RangeVar *name, const Query *query)
{
	CreateStmt *create = makeNode(CreateStmt);
	SavedRole saved;
	Oid view;

	create->relation = name;
	create->options = list_make1(makeDefElem("security_invoker", (Node *) makeString("true"), -1));
	foreach_node(TargetEntry, target, query->targetList)
	{
		Node *expr = (Node *) target->expr;

		if (!target->resjunk)
			create->tableElts =
				lappend(create->tableElts, makeColumnDef(target->resname, exprType(expr),
														 exprTypmod(expr), exprCollation(expr)));
	}

	role_enter_internal(&saved);
	view = DefineRelation(create, RELKIND_VIEW, InvalidOid, NULL, NULL).objectId;
	CommandCounterIncrement();
	StoreViewQuery(view, copyObjectImpl(query), false);
	CommandCounterIncrement();
	relation_make_private(view);
	role_leave(&saved);
	return view;
}

/* Store the query and return its view's name, which tells users what depends on their table. */
char *
definition_store(const Dataset *dataset, const char *label, const Query *query)
{
	char *name = ChooseRelationName(get_namespace_name(get_rel_namespace(dataset->relid)),
									get_rel_name(dataset->relid), label, internal_schema(), false);

	relation_attach_to(create_view(makeRangeVar(INTERNAL_SCHEMA, name, -1), query), dataset->relid);
	return name;
}

/* Give any view another query, with the same columns.  The caller has checked whose it is. */
void
definition_replace_query(Oid view, Query *query)
{
	if (dry_run_spares(view))
		twin_take_view(view, create_view(twin_name(), query));
	else
		StoreViewQuery(view, query, true);
	CommandCounterIncrement();
}

/* Copy a view's query, with a lock on the view but on none of its tables. */
static Query *
copy_view_query(Oid view)
{
	Relation relation = relation_open(view, AccessShareLock);
	Query *query = copyObject(get_view_query(relation));

	relation_close(relation, NoLock);
	for (int i = 0; i < VIEW_PLACEHOLDER_ENTRIES; i++)
		rte_change_kind(list_nth(query->rtable, i), RTE_RESULT);
	return query;
}

/* A copy of any view's query, with the view and the relations that it names locked. */
Query *
view_query(Oid view)
{
	Query *query = copy_view_query(view);

	AcquireRewriteLocks(query, true, false);
	return query;
}

static Oid
find_view(const char *name)
{
	Oid view = internal_relation(name);

	if (get_rel_relkind(view) != RELKIND_VIEW)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("stored definition %s.%s does not exist", INTERNAL_SCHEMA, name),
				errhint("Define the dataset again, or drop it."));
	return view;
}

Query *
definition_load(const char *name)
{
	return view_query(find_view(name));
}

/* Like definition_load(), but the relations are not locked, so do not plan or deparse the query. */
Query *
definition_peek(const char *name)
{
	return copy_view_query(find_view(name));
}

/* A query as SQL, for comparing.  A second range table entry has every server qualify columns. */
static char *
canonical_text(const Query *query)
{
	Query *copy = copyObjectImpl(query);
	RangeTblEntry *padding = makeNode(RangeTblEntry);

	/* An alias that is the table's own name says nothing.  A swap leaves such aliases. */
	foreach_node(Query, level, query_levels(copy))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			if (rte->rtekind == RTE_RELATION && rte->alias != NULL && rte->alias->colnames == NIL &&
				string_equal(rte->alias->aliasname, get_rel_name(rte->relid)))
				rte->alias = NULL;
		}
	}
	padding->rtekind = RTE_RESULT;
	padding->eref = makeAlias("*padding*", NIL);
	copy->rtable = lappend(copy->rtable, padding);
	return query_to_sql(copy);
}

bool
definition_same(const Query *a, const Query *b)
{
	return strcmp(canonical_text(a), canonical_text(b)) == 0;
}

bool
definition_equals(const char *name, const Query *query)
{
	return name != NULL && OidIsValid(internal_relation(name)) &&
		   definition_same(definition_load(name), query);
}

/* Drop a stored query.  The name may be NULL, and the view gone. */
void
definition_drop(const char *name)
{
	if (name != NULL)
		relation_drop(internal_relation(name));
}

static List *
dependencies(Oid view, Oid catalog)
{
	Oid rule = GetSysCacheOid2(RULERELNAME, Anum_pg_rewrite_oid, ObjectIdGetDatum(view),
							   CStringGetDatum(ViewSelectRuleName));
	List *objects = NIL;

	foreach_ptr(FormData_pg_depend, form, system_dependencies_of(RewriteRelationId, rule))
	{
		if (form->refclassid == catalog)
			objects = list_append_unique_oid(objects, form->refobjid);
	}
	return objects;
}

/* The relations that any view names, without locking anything. */
List *
definition_relations(Oid view)
{
	return list_delete_oid(dependencies(view, RelationRelationId), view);
}

/* Like definition_relations(), this locks nothing. */
bool
definition_calls(const char *name, Oid function)
{
	return list_member_oid(dependencies(internal_relation(name), ProcedureRelationId), function);
}

/* The views, ours or not, that use a column of a relation, or with InvalidAttrNumber any of it. */
List *
definition_users(Oid relid, AttrNumber column)
{
	List *views = NIL;

	foreach_ptr(FormData_pg_depend, form, system_dependencies_on(RelationRelationId, relid))
	{
		if (form->classid != RewriteRelationId ||
			(column != InvalidAttrNumber && form->refobjsubid != column))
			continue;
		foreach_ptr(
			FormData_pg_rewrite, rule,
			system_rows(RewriteRelationId, RewriteOidIndexId, Anum_pg_rewrite_oid, form->objid))
			views = list_append_unique_oid(views, rule->ev_class);
	}
	list_sort(views, list_oid_cmp);
	return views;
}
