/*
 * Making an ordinary view what a script says of it.
 *
 * The server lets a view only gain columns.  For any other change to them the view is made anew,
 * and given what a script cannot say: its owner, grants, options and the comments of its columns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite.h"
#include "commands/comment.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/definition.h"
#include "define/declared.h"
#include "define/give_way.h"
#include "define/reshape.h"
#include "script/apply.h"
#include "script/load.h"
#include "script/release.h"
#include "script/render.h"
#include "script/view.h"
#include "source/stream.h"
#include "source/syntax.h"
#include "util/compat.h"
#include "util/deparse.h"
#include "util/desc.h"
#include "util/dry_run.h"
#include "util/fieldnames.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/system.h"
#include "util/walk.h"

/* What a view, or one of its columns, passes on to its successor. */
typedef struct Properties
{
	char *column; /* NULL for the view itself */
	Acl *grants;  /* NULL for the default */
	char *comment;
} Properties;

static Query *
analyze_view(Script *script, const ScriptItem *item)
{
	script_blame(script, item->statement.first);
	script_enter(script, item->section);
	return syntax_analyze(render_flow(script, linitial(item->flows)), NULL);
}

static bool
view_has_query(Oid relid, Query *query)
{
	return get_rel_relkind(relid) == RELKIND_VIEW &&
		   definition_same((Query *) fieldnames_spell_out((Node *) view_query(relid)), query);
}

bool
apply_view_is_current(Script *script, const ScriptItem *item)
{
	Oid relid = apply_find_relation(item);

	return view_has_query(relid, analyze_view(script, item)) &&
		   string_equal(item->options.comment, GetComment(relid, RelationRelationId, 0));
}

/* A copy of the catalog's row for a column, or with InvalidAttrNumber for the view. */
static HeapTuple
catalog_row(Oid view, AttrNumber column)
{
	HeapTuple row = column ?
						SearchSysCacheCopy2(ATTNUM, ObjectIdGetDatum(view), Int16GetDatum(column)) :
						SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(view));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for column %d of relation %u", column, view);
	return row;
}

/*
 * A WITH clause that keeps a view's options.  CREATE OR REPLACE would clear even security_invoker.
 */
static char *
options_clause(Oid view)
{
	bool is_null;
	Datum options = SysCacheGetAttr(RELOID, catalog_row(view, InvalidAttrNumber),
									Anum_pg_class_reloptions, &is_null);
	List *parts = NIL;

	if (is_null)
		return "";
	foreach_node(DefElem, option, untransformRelOptions(options))
		parts = lappend(parts, psprintf("%s = %s", quote_identifier(option->defname),
										quote_literal_cstr(defGetString(option))));
	return parts != NIL ? psprintf("WITH (%s)", strings_join(parts, ", ")) : "";
}

static Acl *
get_grants(Oid view, AttrNumber column)
{
	bool is_null;
	Datum grants =
		SysCacheGetAttr(column ? ATTNUM : RELOID, catalog_row(view, column),
						column ? Anum_pg_attribute_attacl : Anum_pg_class_relacl, &is_null);

	return is_null ? NULL : DatumGetAclPCopy(grants);
}

/*
 * Set an access control list directly.  Unlike GRANT, this keeps who granted what, and does away
 * with the default privileges.
 */
static void
set_grants(Oid view, AttrNumber column, const Acl *grants)
{
	Relation catalog =
		table_open(column ? AttributeRelationId : RelationRelationId, RowExclusiveLock);
	int field = column ? Anum_pg_attribute_attacl : Anum_pg_class_relacl;
	HeapTuple row =
		heap_modify_tuple_by_cols(catalog_row(view, column), RelationGetDescr(catalog), 1, &field,
								  (Datum[]){PointerGetDatum(grants)}, (bool[]){grants == NULL});
	Oid *old_roles;
	Oid *new_roles;
	int old_count = aclmembers(get_grants(view, column), &old_roles);
	int new_count = aclmembers(grants, &new_roles);

	CatalogTupleUpdate(catalog, &row->t_self, row);
	updateAclDependencies(RelationRelationId, view, column, relation_owner(view), old_count,
						  old_roles, new_count, new_roles);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

static List *
save_properties(Oid view)
{
	int count = relation_columns(view)->natts;
	List *all_properties = NIL;

	for (int column = 0; column <= count; column++)
	{
		Properties *properties = palloc(sizeof(Properties));

		*properties =
			(Properties){column ? get_attname(view, column, false) : NULL, get_grants(view, column),
						 GetComment(view, RelationRelationId, column)};
		all_properties = lappend(all_properties, properties);
	}
	return all_properties;
}

static void
restore_properties(Oid view, List *all_properties)
{
	foreach_ptr(Properties, properties, all_properties)
	{
		AttrNumber column =
			properties->column ? get_attnum(view, properties->column) : InvalidAttrNumber;

		if (properties->column != NULL && column == InvalidAttrNumber)
			continue;
		set_grants(view, column, properties->grants);
		apply_comment(view, column, properties->comment);
	}
	CommandCounterIncrement();
}

/* Dropping the view would fail for a reader, and silently take along a trigger, rule or default. */
static void
refuse_dependents(const ScriptItem *item, Oid view)
{
	List *readers = list_delete_oid(definition_users(view, InvalidAttrNumber), view);
	char *user = readers != NIL ? reshape_describe_reader(linitial_oid(readers)) : NULL;
	Oid own_rule = get_rewrite_oid(view, ViewSelectRuleName, false);

	foreach_ptr(FormData_pg_depend, form, system_dependencies_on(RelationRelationId, view))
	{
		if (user == NULL && form->deptype != DEPENDENCY_INTERNAL &&
			(form->classid != RewriteRelationId || form->objid != own_rule))
			user = getObjectDescription(
				&(ObjectAddress){form->classid, form->objid, form->objsubid}, false);
	}
	if (user != NULL)
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot change the columns of view %s, because %s depends on it",
					   item->qualified, user),
				errhint("Drop that first or, if it is a dataset or a view, add it to the script."),
				readers != NIL ? reshape_errreader(linitial_oid(readers)) : 0);
}

static bool
only_gains_columns(Oid view, Query *query)
{
	TupleDesc old = relation_columns(view);
	TupleDesc new = query_result_desc(query);

	for (int i = 0; i < old->natts; i++)
	{
		const Column *column = column_from_attribute(TupleDescAttr(old, i));

		if (column_index(new, column->name) != i || !column_has_type(column, TupleDescAttr(new, i)))
			return false;
	}
	return true;
}

static void
replace_view(const Script *script, const ScriptItem *item, Oid view, Query *query, const char *text)
{
	char *create;
	List *all_properties;
	Oid owner;

	LockRelationOid(view, dry_run_lock_mode(AccessExclusiveLock));
	if (apply_find_relation(item) != view)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("view %s was dropped or renamed meanwhile", item->qualified),
				errhint("Deploy the script again."));
	create =
		psprintf("CREATE OR REPLACE VIEW %s %s AS %s", item->qualified, options_clause(view), text);
	if (only_gains_columns(view, query))
	{
		ddl_run_sql("%s", create);
		return;
	}
	(void) release_readers(script, item, InvalidAttrNumber);
	give_way_to_change(view, InvalidAttrNumber);
	refuse_dependents(item, view);
	all_properties = save_properties(view);
	owner = relation_owner(view);
	ddl_run_sql("DROP VIEW %s", item->qualified);
	ddl_run_sql("%s", create);
	ddl_run_sql("ALTER VIEW %s OWNER TO %s", item->qualified,
				quote_identifier(GetUserNameFromId(owner, false)));
	restore_properties(apply_find_relation(item), all_properties);
}

void
apply_view(Script *script, const ScriptItem *item)
{
	Query *query = analyze_view(script, item);
	const char *text = query_to_sql(query); /* with each * spelled out, as we have expanded it */
	Oid relid = apply_find_relation(item);

	if (stream_find(query, NULL) != NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("view %s cannot read a stream", item->qualified),
				errhint("Make it a temporary view, or a streaming table."));
	if (OidIsValid(relid) && get_rel_relkind(relid) != RELKIND_VIEW)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation %s already exists, and is not an ordinary view", item->qualified),
				errhint("Choose another name, or drop it first."));
	if (OidIsValid(relid) && !relation_is_owned(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_VIEW, item->name);
	if (!OidIsValid(get_namespace_oid(item->schema, true)))
		ddl_run_sql("CREATE SCHEMA %s", quote_identifier(item->schema));
	if (!OidIsValid(relid))
		ddl_run_sql("CREATE VIEW %s AS %s", item->qualified, text);
	else if (!view_has_query(relid, query))
		replace_view(script, item, relid, query, text);
	apply_comment(apply_find_relation(item), InvalidAttrNumber, item->options.comment);
}
