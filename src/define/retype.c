/*
 * Changing the type of a table's columns, with their values.
 *
 * Even when ALTER TABLE rewrites no row, it builds again each index that is on an expression or a
 * partitioned table, and it refuses a column that a policy or the partition key uses.  So a
 * relabeling is written straight into the catalog, if all that depends on the column stays right.
 *
 * Callers act as the table's owner, and have detached the views that read the column.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "catalog/toasting.h"
#include "commands/tablecmds.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "capture/member.h"
#include "define/retype.h"
#include "define/widen.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/dry_run.h"
#include "util/errors.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/system.h"
#include "util/trust.h"
#include "util/value.h"
#include "write/partition.h"

CHECKED_FUNCTION_INFO_V1(dlt_recast);

typedef struct Probe
{
	const char *sql;
	uint64 count;
} Probe;

/* Make a column depend on its type and collation, in place of those that it had. */
static void
set_dependencies(Oid relid, AttrNumber number, const Column *column)
{
	Relation catalog = table_open(DependRelationId, RowExclusiveLock);
	ObjectAddress self;
	ObjectAddress referenced;
	ScanKeyData keys[3];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[2], Anum_pg_depend_objsubid, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(number));
	scan = systable_beginscan(catalog, DependDependerIndexId, true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Oid referenced_catalog = ((Form_pg_depend) GETSTRUCT(tuple))->refclassid;

		if (referenced_catalog == TypeRelationId || referenced_catalog == CollationRelationId)
			CatalogTupleDelete(catalog, &tuple->t_self);
	}
	systable_endscan(scan);
	table_close(catalog, RowExclusiveLock);

	ObjectAddressSubSet(self, RelationRelationId, relid, number);
	ObjectAddressSet(referenced, TypeRelationId, column->type);
	recordDependencyOn(&self, &referenced, DEPENDENCY_NORMAL);
	ObjectAddressSet(referenced, CollationRelationId, column->collation);
	if (OidIsValid(column->collation))
		recordDependencyOn(&self, &referenced, DEPENDENCY_NORMAL);
}

static void
set_attribute(Oid relid, AttrNumber number, const Column *column)
{
	Relation catalog = table_open(AttributeRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopyAttNum(relid, number);
	Form_pg_attribute attribute;

	if (tuple == NULL)
		elog(ERROR, "cache lookup failed for attribute %d of relation %u", number, relid);
	attribute = (Form_pg_attribute) GETSTRUCT(tuple);
	if (get_typstorage(attribute->atttypid) != get_typstorage(column->type))
		attribute->attstorage = get_typstorage(column->type);
	attribute->atttypid = column->type;
	attribute->atttypmod = column->typmod;
	attribute->attcollation = column->collation;
	get_typlenbyvalalign(column->type, &attribute->attlen, &attribute->attbyval,
						 &attribute->attalign);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/* Change a column's type in the catalog alone.  The relation has no rows, or this relabels them. */
void
retype_attribute(Oid relid, const Column *column)
{
	AttrNumber number = get_attnum(relid, column->name);

	LockRelationOid(relid, dry_run_lock_mode(AccessExclusiveLock));
	set_dependencies(relid, number, column);
	set_attribute(relid, number, column);
}

/* Give the column's new type to the keys of an index, and to its expressions and predicate. */
static void
relabel_index(Oid oid, AttrNumber number, const Column *old, const Column *new)
{
	const AttrNumber trees[] = {Anum_pg_index_indexprs, Anum_pg_index_indpred};
	Relation index = index_open(oid, dry_run_lock_mode(AccessExclusiveLock));
	Relation catalog = table_open(IndexRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(oid));
	const FormData_pg_index *form = (Form_pg_index) GETSTRUCT(tuple);
	Datum values[Natts_pg_index];
	bool nulls[Natts_pg_index];
	bool replaces[Natts_pg_index] = {0};

	index_close(index, NoLock);
	for (AttrNumber key = 1; key <= form->indnatts; key++)
	{
		Column relabeled = *new;
		Oid type;
		int32 typmod;

		get_atttypetypmodcoll(oid, key, &type, &typmod, &relabeled.collation);
		if (form->indkey.values[key - 1] == number && type == old->type)
			set_attribute(oid, key, &relabeled);
	}
	heap_deform_tuple(tuple, RelationGetDescr(catalog), values, nulls);
	for (size_t i = 0; i < lengthof(trees); i++)
	{
		int field = trees[i] - 1;
		Node *tree;

		if (nulls[field])
			continue;
		tree = stringToNode(TextDatumGetCString(values[field]));
		foreach_node(Var, var, pull_var_clause(tree, 0))
		{
			if (var->varattno != number)
				continue;
			var->vartype = new->type;
			var->vartypmod = new->typmod;
		}
		values[field] = CStringGetTextDatum(nodeToString(tree));
		replaces[field] = true;
	}
	CatalogTupleUpdate(
		catalog, &tuple->t_self,
		heap_modify_tuple(tuple, RelationGetDescr(catalog), values, nulls, replaces));
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

static void
relabel(Oid relid, const Column *column)
{
	const Column *old = column_of_relation(relid, column->name);

	foreach_oid(member, member_list(relid))
	{
		Relation table = table_open(member, dry_run_lock_mode(AccessExclusiveLock));
		List *indexes = RelationGetIndexList(table);

		CheckTableNotInUse(table, "ALTER TABLE");
		table_close(table, NoLock);
		retype_attribute(member, column);
		foreach_oid(index, indexes)
			relabel_index(index, get_attnum(member, column->name), old, column);

		/* A table whose rows were all short has no TOAST table yet. */
		if (!dry_run_is_on())
			AlterTableCreateToastTable(member, (Datum) 0, AccessExclusiveLock);
	}
}

static bool
is_check(Oid constraint)
{
	HeapTuple tuple = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint));

	return tuple != NULL && ((Form_pg_constraint) GETSTRUCT(tuple))->contype == CONSTRAINT_CHECK;
}

/*
 * Does an object stay right when the column that it depends on is relabeled?  A stored expression
 * has the column's type in it, but a stale modifier matters only where it types a result.
 */
static bool
survives_relabeling(const FormData_pg_depend *dependency, bool changes_type)
{
	switch (dependency->classid)
	{
		case RelationRelationId:
			return true;
		case AttrDefaultRelationId:
			return dependency->deptype == DEPENDENCY_AUTO;
		case ConstraintRelationId:
			return !changes_type || !is_check(dependency->objid);
		case RewriteRelationId:
		case ProcedureRelationId:
			return false;
		default:
			return !changes_type;
	}
}

/* As far as its type and the partition key go, can the column be retyped in the catalog alone? */
bool
retype_is_in_place(Oid relid, const Column *column)
{
	const Column *old = column_of_relation(relid, column->name);

	if (!column_relabels(old, column))
		return false;
	return old->type == column->type ||
		   (column->type == TEXTOID && !string_equal(partition_column(relid), column->name));
}

static bool
dependents_survive(Oid relid, const Column *column)
{
	bool changes_type = column_of_relation(relid, column->name)->type != column->type;

	foreach_oid(member, member_list(relid))
	{
		AttrNumber number = get_attnum(member, column->name);

		foreach_ptr(FormData_pg_depend, form, system_dependencies_on(RelationRelationId, member))
		{
			if (form->refobjsubid == number && !survives_relabeling(form, changes_type))
				return false;
		}
	}
	return true;
}

Datum
dlt_recast(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	return value_from_text(
		value_to_text(PG_GETARG_DATUM(0), get_fn_expr_argtype(fcinfo->flinfo, 0)),
		get_fn_expr_rettype(fcinfo->flinfo), -1);
}

/*
 * SQL that converts a value.  It goes by way of text, unless the cast is one of the server's own.
 * No cast is looked up for any other type, since its owner can make one at any moment.
 */
static char *
cast_sql(const char *value, const Column *from, const Column *to)
{
	Oid from_type = getBaseType(from->type);
	Oid to_type = getBaseType(to->type);
	const char *target = column_type_sql(to->type, to->typmod, InvalidOid);

	if (from_type == to->type ||
		(from_type < FirstNormalObjectId && to->type < FirstNormalObjectId &&
		 can_coerce_type(1, &from_type, &to->type, COERCION_EXPLICIT)))
		return psprintf("%s::%s", value, target);
	if (from_type < FirstNormalObjectId)
		value = psprintf("%s::pg_catalog.text", value);
	return psprintf(INTERNAL_SCHEMA ".recast(%s, NULL::%s)::%s", value,
					column_type_sql(to_type, -1, InvalidOid), target);
}

char *
retype_cast_sql(Oid relid, const Column *column)
{
	return cast_sql(quote_identifier(column->name), column_of_relation(relid, column->name),
					column);
}

static void
run_probe(void *arg)
{
	Probe *probe = arg;
	int guc_level = NewGUCNestLevel();

	guc_override("row_security", "off");
	PushActiveSnapshot(GetLatestSnapshot());
	probe->count = query_run_sql(probe->sql, NULL, sink_to_nowhere());
	PopActiveSnapshot();
	AtEOXact_GUC(false, guc_level);
}

/* Can the condition be computed for all of the table's rows, and is it true of none? */
static bool
is_never_true(Oid relid, const char *condition)
{
	Probe probe = {psprintf("SELECT FROM %s WHERE %s LIMIT 1", relation_name(relid), condition)};

	LockRelationOid(relid, dry_run_lock_mode(AccessExclusiveLock));
	CommandCounterIncrement();
	return attempt(run_probe, &probe) == NULL && probe.count == 0;
}

/* Can each of the column's values be cast to the new type? */
bool
retype_can_cast(Oid relid, const Column *column)
{
	return is_never_true(relid, psprintf("pg_catalog.num_nulls(%s) OPERATOR(pg_catalog.>) 1",
										 retype_cast_sql(relid, column)));
}

/* Would each of the column's values read the same, if it were cast to the new type and back? */
bool
retype_keeps_values(Oid relid, const Column *column)
{
	const Column *old = column_of_relation(relid, column->name);

	if (type_widens(old->type, old->typmod, column->type, column->typmod))
		return true;
	if (!type_is_inert(old->type) || !type_is_inert(column->type))
		return false;

	/* Only the layout of the text is lost. */
	if (old->type == JSONOID && column->type == JSONBOID)
		return retype_can_cast(relid, column);
	return is_never_true(
		relid, psprintf("pg_catalog.concat(%s) COLLATE pg_catalog.\"C\""
						" OPERATOR(pg_catalog.<>) pg_catalog.concat(%s) COLLATE pg_catalog.\"C\"",
						cast_sql(retype_cast_sql(relid, column), column, old),
						quote_identifier(column->name)));
}

/* The text of a constant default that the server would refuse to cast by itself; or NULL. */
static char *
default_to_restate(Oid relid, const Column *column)
{
	Relation table = table_open(relid, AccessShareLock);
	AttrNumber number = get_attnum(relid, column->name);
	Const *value = (Const *) strip_implicit_coercions(build_column_default(table, number));

	table_close(table, NoLock);
	if (value == NULL || !IsA(value, Const) || value->constisnull ||
		can_coerce_type(1, &value->consttype, &column->type, COERCION_ASSIGNMENT))
		return NULL;
	return value_to_text(value->constvalue, value->consttype);
}

/*
 * Make the table's policies let go of a column, and return the commands that put them back.  They
 * pass no row meanwhile.  A dry run alters a twin, which has none.
 */
static List *
suspend_policies(Oid relid, const char *name)
{
	List *commands = NIL;

	if (dry_run_spares(relid))
		return NIL;
	foreach_ptr(List, policy,
				query_fetch_text(psprintf(
					"SELECT quote_ident(polname), coalesce(pg_get_expr(polqual, polrelid), ''),"
					" coalesce(pg_get_expr(polwithcheck, polrelid), '') FROM pg_policy"
					" WHERE polrelid = %u AND oid IN (SELECT objid FROM pg_depend"
					" WHERE (classid, refclassid, refobjid, refobjsubid) = (%u, %u, %u, %d))",
					relid, PolicyRelationId, RelationRelationId, relid, get_attnum(relid, name))))
	{
		const char *clauses[] = {"USING", "WITH CHECK"};

		for (size_t i = 0; i < lengthof(clauses); i++)
		{
			const char *condition = list_nth(policy, (int) i + 1);
			const char *start = psprintf("ALTER POLICY %s ON %s %s", (char *) linitial(policy),
										 relation_name(relid), clauses[i]);

			if (*condition == '\0')
				continue;
			ddl_run_sql("%s (false)", start);
			commands = lappend(commands, psprintf("%s (%s)", start, condition));
		}
	}
	return commands;
}

/* Give a table's columns the types of these Columns.  Those that nulled names lose their values. */
void
retype_columns(Oid relid, List *columns, List *nulled)
{
	List *commands = NIL;
	List *policies = NIL;

	LockRelationOid(relid, dry_run_lock_mode(AccessExclusiveLock));
	foreach_ptr(Column, column, columns)
	{
		const char *name = quote_identifier(column->name);
		const char *restated;

		if (retype_is_in_place(relid, column) && dependents_survive(relid, column))
		{
			relabel(relid, column);
			continue;
		}
		PushActiveSnapshot(GetLatestSnapshot());
		policies = list_concat(policies, suspend_policies(relid, column->name));
		PopActiveSnapshot();
		restated = default_to_restate(relid, column);
		if (restated != NULL)
			commands = lappend(commands, psprintf("ALTER %s DROP DEFAULT, ALTER %s SET DEFAULT %s",
												  name, name, quote_literal_cstr(restated)));
		commands = lappend(
			commands,
			psprintf("ALTER %s TYPE %s USING %s", name,
					 column_type_sql(column->type, column->typmod, column->collation),
					 strings_contain(nulled, column->name) ? "NULL" :
															 retype_cast_sql(relid, column)));
	}
	if (commands != NIL)
		ddl_run_sql("ALTER TABLE %s %s", relation_name(relid), strings_join(commands, ", "));
	foreach_ptr(char, command, policies)
		ddl_run_sql("%s", command);
}
