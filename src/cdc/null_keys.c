/*
 * Making room for a key that has a null in some of its columns.
 *
 * A target has a primary key, which users and their tools rely on, until the first such key comes.
 * The constraint then becomes UNIQUE NULLS NOT DISTINCT.  While no key has a null the two have the
 * same index, entry for entry, so only the catalog changes.  Dropping the one and adding the other
 * would build the index again, and take along the foreign keys that reference it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_index.h"
#include "catalog/pg_rewrite.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/event.h"
#include "catalog/flow.h"
#include "cdc/ledger.h"
#include "cdc/null_keys.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/retry.h"
#include "util/role.h"
#include "util/system.h"

/* A primary key that is to give way. */
typedef struct Conversion
{
	Oid relid;
	const FormData_pg_constraint *constraint;
	List *columns; /* the names of those that are to take nulls */
} Conversion;

static List *
constraints_of(Oid relid)
{
	return system_rows(ConstraintRelationId, ConstraintRelidTypidNameIndexId,
					   Anum_pg_constraint_conrelid, relid);
}

static const FormData_pg_constraint *
find_primary_key(Oid relid)
{
	foreach_ptr(FormData_pg_constraint, constraint, constraints_of(relid))
	{
		if (constraint->contype == CONSTRAINT_PRIMARY)
			return constraint;
	}
	return NULL;
}

/* A copy of a cached catalog row, to be changed and given to store_row(). */
static HeapTuple
copy_row(int cache, Oid oid)
{
	HeapTuple tuple = SearchSysCacheCopy1(cache, ObjectIdGetDatum(oid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for object %u", oid);
	return tuple;
}

static void
store_row(Oid catalog, HeapTuple tuple)
{
	Relation table = table_open(catalog, RowExclusiveLock);

	CatalogTupleUpdate(table, &tuple->t_self, tuple);
	table_close(table, RowExclusiveLock);
}

/* An object that depends on a constraint.  A dataset's stored query goes by the dataset's name. */
static char *
describe_dependent(const FormData_pg_depend *dependency)
{
	ObjectAddress object = {dependency->classid, dependency->objid, dependency->objsubid};
	const FormData_pg_rewrite *rule;
	const Flow *flow;

	if (object.classId != RewriteRelationId)
		return getObjectDescription(&object, false);
	rule = linitial(
		system_rows(RewriteRelationId, RewriteOidIndexId, Anum_pg_rewrite_oid, object.objectId));
	flow = flow_by_view(rule->ev_class);
	if (flow != NULL)
		return psprintf("dataset %s", dataset_by_id(flow->dataset_id)->name);
	ObjectAddressSet(object, RelationRelationId, rule->ev_class);
	return getObjectDescription(&object, false);
}

/* A view that groups by a primary key may select the other columns, and so depends on it. */
static void
refuse_dependents(const Conversion *self)
{
	foreach_ptr(FormData_pg_depend, dependency,
				system_dependencies_on(ConstraintRelationId, self->constraint->oid))
	{
		if (dependency->deptype == DEPENDENCY_NORMAL)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot store a key with a null in %s", relation_name(self->relid)),
					errdetail("Its primary key would have to go, and %s depends on that.",
							  describe_dependent(dependency)),
					errhint("List all the selected columns in that query's GROUP BY, or remove "
							"such rows with dlt.expect_or_drop."));
	}
}

/* Call within retry_run().  Plans rest on NOT NULL, so this has to lock out readers too. */
static void
convert(void *arg)
{
	const Conversion *self = arg;
	const char *name = relation_name(self->relid);
	HeapTuple constraint;
	HeapTuple index;
	Relation table;
	bool is_identity;
	SavedRole saved;

	retry_lock(self->relid, AccessExclusiveLock);
	refuse_dependents(self);
	table = table_open(self->relid, NoLock);
	is_identity = RelationGetReplicaIndex(table) == self->constraint->conindid;
	table_close(table, NoLock);

	constraint = copy_row(CONSTROID, self->constraint->oid);
	((Form_pg_constraint) GETSTRUCT(constraint))->contype = CONSTRAINT_UNIQUE;
	store_row(ConstraintRelationId, constraint);
	index = copy_row(INDEXRELID, self->constraint->conindid);
	((Form_pg_index) GETSTRUCT(index))->indisprimary = false;
	((Form_pg_index) GETSTRUCT(index))->indnullsnotdistinct = true;
	store_row(IndexRelationId, index);
	CacheInvalidateRelcacheByRelid(self->relid);
	CommandCounterIncrement();

	role_enter(relation_owner(self->relid), NIL, &saved);
	if (is_identity)
		ddl_run_sql("ALTER TABLE %s REPLICA IDENTITY FULL", name);
	foreach_ptr(char, column, self->columns)
		ddl_run_sql("ALTER TABLE %s ALTER %s DROP NOT NULL", name, quote_identifier(column));
	role_leave(&saved);
}

/* The target's keys, without those that its definition declares NOT NULL. */
static List *
nullable_keys(const Dataset *dataset)
{
	List *keys = dataset->keys;
	const RawStmt *raw = linitial(
		raw_parser(psprintf("CREATE TABLE t (%s\n)", dataset->columns ? dataset->columns : ""),
				   RAW_PARSE_DEFAULT));

	foreach_ptr(ColumnDef, column, castNode(CreateStmt, raw->stmt)->tableElts)
	{
		if (!IsA(column, ColumnDef))
			continue;
		foreach_node(Constraint, constraint, column->constraints)
		{
			if (constraint->contype == CONSTR_NOTNULL || constraint->contype == CONSTR_IDENTITY)
				keys = strings_remove(keys, column->colname);
		}
	}
	return keys;
}

/*
 * Call before writing a row with such a key, while the table is not open.  What the user has
 * declared stands, and the server then refuses the row.
 */
void
null_keys_admit_rows(const Layout *layout)
{
	const Dataset *dataset = layout->dataset;
	Conversion conversion = {dataset->relid, find_primary_key(dataset->relid)};

	if (conversion.constraint == NULL ||
		strings_contain(dataset->constraint_names, NameStr(conversion.constraint->conname)))
		return;
	conversion.columns = nullable_keys(dataset);
	retry_run(convert, &conversion);
	event_add(NULL, dataset, "info", "changed",
			  "a key has a null, so the primary key has become UNIQUE NULLS NOT DISTINCT", NULL);
}

/* Let the ledger's key hold nulls, before any event with such a key. */
void
null_keys_admit_events(const Layout *layout)
{
	const Target *ledger = ledger_target(layout);
	Conversion conversion = {ledger->relid, find_primary_key(ledger->relid)};

	if (conversion.constraint == NULL)
		return;
	for (int i = 0; i < layout->key_count; i++)
		conversion.columns =
			lappend(conversion.columns, NameStr(TupleDescAttr(ledger->desc, i)->attname));
	retry_run(convert, &conversion);
}

/* The name of the constraint that a target has in the place of a primary key, or NULL. */
char *
null_keys_find_constraint(const Dataset *dataset)
{
	foreach_ptr(FormData_pg_constraint, constraint, constraints_of(dataset->relid))
	{
		const FormData_pg_index *index;
		List *columns = NIL;

		if (constraint->contype != CONSTRAINT_UNIQUE)
			continue;
		index = (Form_pg_index) GETSTRUCT(copy_row(INDEXRELID, constraint->conindid));
		for (int i = 0; i < index->indnkeyatts; i++)
			columns = lappend(columns, get_attname(dataset->relid, index->indkey.values[i], false));
		if (index->indnullsnotdistinct && strings_same_set(columns, dataset_row_key(dataset)))
			return NameStr(constraint->conname);
	}
	return NULL;
}
