/*
 * Pipelines that have been declared.  One that has not, but has datasets, has the default options.
 *
 * A pipeline belongs to the owner of an empty composite type that is made for it.  The server thus
 * treats it as any owned object in DROP ROLE, REASSIGN OWNED, DROP OWNED and a dump, none of which
 * could see a role in a row of ours.
 *
 * A pipeline's lock covers its row here and those of its background updates.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/pipeline.h"
#include "catalog/table.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"

/* dlt.pipelines repeats these. */
#define DEFAULT_MAX_WORKERS 2
#define DEFAULT_RETRIES 3

static const CatalogColumn pipeline_columns[] = {
	{"name", COLUMN_TEXT, MEMBER(Pipeline, name)},
	{"owner_type", COLUMN_NAMED_OID, MEMBER(Pipeline, owner_type)},
	{"is_continuous", COLUMN_BOOL, MEMBER(Pipeline, is_continuous)},
	{"schedule", COLUMN_TEXT, MEMBER(Pipeline, schedule), NULLABLE},
	{"time_zone", COLUMN_TEXT, MEMBER(Pipeline, time_zone), NULLABLE},
	{"next_run_at", COLUMN_TIME, MEMBER(Pipeline, next_run_at), NULLABLE},
	{"is_development", COLUMN_BOOL, MEMBER(Pipeline, is_development)},
	{"max_workers", COLUMN_INT32, MEMBER(Pipeline, max_workers)},
	{"retries", COLUMN_INT32, MEMBER(Pipeline, retries)},
	{"notify", COLUMN_STRINGS, MEMBER(Pipeline, notify), NULLABLE},
	{"had_schema", COLUMN_BOOL, MEMBER(Pipeline, had_schema)},
};

static CatalogTable pipeline_table = {"pipeline", "pipeline_pkey",
									  ROWS_OF(Pipeline, pipeline_columns)};

static Oid
lock_number(const char *name)
{
	return hash_bytes((const unsigned char *) name, (int) strlen(name));
}

/* Lock a pipeline, declared or not, until the transaction ends. */
void
pipeline_lock(const char *name)
{
	if (!dry_run_is_on())
		LockDatabaseObject(internal_relation("pipeline"), lock_number(name), 0, ExclusiveLock);
}

bool
pipeline_try_lock(const char *name)
{
	return ConditionalLockDatabaseObject(internal_relation("pipeline"), lock_number(name), 0,
										 ExclusiveLock);
}

static void
mark_declared(Pipeline *pipeline)
{
	pipeline->is_declared = true;
	pipeline->owner = relation_owner(pipeline->owner_type);
}

/* The pipeline of that name.  If it is not declared, it has the default options. */
Pipeline *
pipeline_get(const char *name)
{
	Pipeline *pipeline;
	CatalogScan scan;

	catalog_open(&scan, &pipeline_table, NULL);
	catalog_where(&scan, CStringGetTextDatum(name));
	pipeline = catalog_fetch_one(&scan);
	if (pipeline != NULL)
		mark_declared(pipeline);
	else
	{
		pipeline = palloc(sizeof(Pipeline));
		*pipeline = (Pipeline){pstrdup(name), .max_workers = DEFAULT_MAX_WORKERS,
							   .retries = DEFAULT_RETRIES};
	}
	return pipeline;
}

/* The pipelines that are declared. */
List *
pipeline_all(void)
{
	CatalogScan scan;
	List *pipelines;

	catalog_open(&scan, &pipeline_table, NULL);
	pipelines = catalog_fetch_all(&scan);
	foreach_ptr(Pipeline, pipeline, pipelines)
		mark_declared(pipeline);
	return pipelines;
}

/* Give an ownerless pipeline to the current role.  The caller has locked it, and saves it. */
void
pipeline_take(Pipeline *pipeline)
{
	char *name = ChooseRelationName("pipeline", pipeline->name, "owner", internal_schema(), false);
	char *qualified = quote_qualified_identifier(INTERNAL_SCHEMA, name);
	ObjectAddress type;
	ObjectAddress catalog;
	SavedRole saved;

	pipeline->is_declared = true;
	pipeline->owner = GetUserId();
	pipeline->had_schema = OidIsValid(get_namespace_oid(pipeline->name, true));

	role_enter_internal(&saved);
	ddl_run_sql("CREATE TYPE %s AS ()", qualified);
	ddl_run_sql("REVOKE ALL ON TYPE %s FROM PUBLIC", qualified);
	ddl_run_sql("ALTER TYPE %s OWNER TO %s", qualified,
				quote_identifier(GetUserNameFromId(pipeline->owner, false)));
	role_leave(&saved);
	pipeline->owner_type = internal_relation(name);

	/* The type is no reason for DROP EXTENSION to need CASCADE. */
	ObjectAddressSet(type, TypeRelationId, get_rel_type_id(pipeline->owner_type));
	ObjectAddressSet(catalog, RelationRelationId, internal_relation("pipeline"));
	recordDependencyOn(&type, &catalog, DEPENDENCY_AUTO);
}

void
pipeline_save(const Pipeline *pipeline)
{
	catalog_save(&pipeline_table, pipeline);
}

void
pipeline_delete(const Pipeline *pipeline)
{
	catalog_remove(&pipeline_table, pipeline);
	if (get_rel_relkind(pipeline->owner_type) == RELKIND_COMPOSITE_TYPE)
		object_drop(TypeRelationId, get_rel_type_id(pipeline->owner_type));
}
