/*
 * Bound queries, stored as views in the internal schema.
 *
 * That leaves dependencies, renames and pg_dump to the server.  The views belong to the
 * extension's owner and are never selected from: a refresh takes their query and runs it as the
 * dataset's owner.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "commands/view.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteSupport.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "catalog/definition.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/role.h"

/* Store the query and return its view's name, which tells users what depends on their table. */
char *
definition_store(const Dataset *dataset, const char *label, const Query *query)
{
	CreateStmt *create = makeNode(CreateStmt);
	char *name = ChooseRelationName(get_namespace_name(get_rel_namespace(dataset->relid)),
									get_rel_name(dataset->relid), label, internal_schema(), false);
	SavedRole saved;
	Oid view;

	create->relation = makeRangeVar(INTERNAL_SCHEMA, name, -1);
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
	relation_attach_to(view, dataset->relid);
	return name;
}

/* A copy of any view's query, with the view and the relations that it names locked. */
Query *
view_query(Oid view)
{
	Relation relation = relation_open(view, AccessShareLock);
	Query *query = copyObject(get_view_query(relation));

	relation_close(relation, NoLock);
	for (int i = 0; i < VIEW_PLACEHOLDER_ENTRIES; i++)
		rte_change_kind(list_nth(query->rtable, i), RTE_RESULT);
	AcquireRewriteLocks(query, true, false);
	return query;
}

Query *
definition_load(const char *name)
{
	Oid view = internal_relation(name);

	if (get_rel_relkind(view) != RELKIND_VIEW)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("stored definition %s.%s does not exist", INTERNAL_SCHEMA, name),
				errhint("Define the dataset again, or drop it."));
	return view_query(view);
}

/* With a second range table entry, columns are qualified on every server version. */
static char *
canonical_text(const Query *query)
{
	Query *copy = copyObjectImpl(query);
	RangeTblEntry *padding = makeNode(RangeTblEntry);

	padding->rtekind = RTE_RESULT;
	padding->eref = makeAlias("*padding*", NIL);
	copy->rtable = lappend(copy->rtable, padding);
	return pg_get_querydef(copy, false);
}

bool
definition_equals(const char *name, const Query *query)
{
	return name != NULL && OidIsValid(internal_relation(name)) &&
		   strcmp(canonical_text(definition_load(name)), canonical_text(query)) == 0;
}

/* The name may be NULL, and the view gone. */
void
definition_drop(const char *name)
{
	if (name != NULL)
		relation_drop(internal_relation(name));
}

/* The relations that any view names, without locking anything. */
List *
definition_relations(Oid view)
{
	Oid rule = GetSysCacheOid2(RULERELNAME, Anum_pg_rewrite_oid, ObjectIdGetDatum(view),
							   CStringGetDatum(ViewSelectRuleName));
	Relation depend = table_open(DependRelationId, AccessShareLock);
	List *relations = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RewriteRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(rule));
	scan = systable_beginscan(depend, DependDependerIndexId, true, NULL, 2, keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend form = (Form_pg_depend) GETSTRUCT(tuple);

		if (form->refclassid == RelationRelationId && form->refobjid != view)
			relations = list_append_unique_oid(relations, form->refobjid);
	}
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
	return relations;
}

/* Any view, ours or not, that uses a column of a table; or InvalidOid. */
Oid
definition_using_column(Oid relid, AttrNumber column)
{
	Relation depend = table_open(DependRelationId, AccessShareLock);
	Relation rewrite = table_open(RewriteRelationId, AccessShareLock);
	Oid view = InvalidOid;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(depend, DependReferenceIndexId, true, NULL, 2, keys);
	while (!OidIsValid(view) && HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend form = (Form_pg_depend) GETSTRUCT(tuple);

		if (form->classid == RewriteRelationId && form->refobjsubid == column &&
			(tuple = get_catalog_object_by_oid(rewrite, Anum_pg_rewrite_oid, form->objid)) != NULL)
			view = ((Form_pg_rewrite) GETSTRUCT(tuple))->ev_class;
	}
	systable_endscan(scan);
	table_close(rewrite, AccessShareLock);
	table_close(depend, AccessShareLock);
	return view;
}
