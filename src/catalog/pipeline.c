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
#include "utils/timestamp.h"

#include "catalog/pipeline.h"
#include "catalog/table.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"

/* dlt.pipelines repeats these. */
#define DEFAULT_MAX_WORKERS 2
#define DEFAULT_RETRIES 3

enum
{
	COL_NAME,
	COL_OWNER_TYPE,
	COL_IS_CONTINUOUS,
	COL_SCHEDULE,
	COL_TIME_ZONE,
	COL_NEXT_RUN_AT,
	COL_IS_DEVELOPMENT,
	COL_MAX_WORKERS,
	COL_RETRIES,
	COL_NOTIFY,
	COL_HAD_SCHEMA
};

static Oid
lock_number(const char *name)
{
	return hash_bytes((const unsigned char *) name, (int) strlen(name));
}

/* Until the transaction ends. */
void
pipeline_lock(const char *name)
{
	LockDatabaseObject(internal_relation("pipeline"), lock_number(name), 0, ExclusiveLock);
}

bool
pipeline_try_lock(const char *name)
{
	return ConditionalLockDatabaseObject(internal_relation("pipeline"), lock_number(name), 0,
										 ExclusiveLock);
}

static Pipeline *
from_row(const CatalogRow *row)
{
	Pipeline *pipeline = palloc(sizeof(Pipeline));

	pipeline->name = catalog_get_text(row, COL_NAME);
	pipeline->is_declared = true;
	pipeline->owner_type = DatumGetObjectId(row->values[COL_OWNER_TYPE]);
	pipeline->owner = relation_owner(pipeline->owner_type);
	pipeline->is_continuous = DatumGetBool(row->values[COL_IS_CONTINUOUS]);
	pipeline->schedule = catalog_get_text(row, COL_SCHEDULE);
	pipeline->time_zone = catalog_get_text(row, COL_TIME_ZONE);
	pipeline->next_run_at = DatumGetTimestampTz(row->values[COL_NEXT_RUN_AT]);
	pipeline->is_development = DatumGetBool(row->values[COL_IS_DEVELOPMENT]);
	pipeline->max_workers = DatumGetInt32(row->values[COL_MAX_WORKERS]);
	pipeline->retries = DatumGetInt32(row->values[COL_RETRIES]);
	pipeline->notify = catalog_get_strings(row, COL_NOTIFY);
	pipeline->had_schema = DatumGetBool(row->values[COL_HAD_SCHEMA]);
	return pipeline;
}

static void
open_one(CatalogScan *scan, const char *name)
{
	catalog_open(scan, "pipeline", "pipeline_pkey");
	catalog_where(scan, COL_NAME, CStringGetTextDatum(name));
}

/* Never NULL. */
Pipeline *
pipeline_get(const char *name)
{
	Pipeline *pipeline;
	CatalogScan scan;

	open_one(&scan, name);
	if (catalog_next(&scan))
		pipeline = from_row(&scan.row);
	else
	{
		pipeline = palloc(sizeof(Pipeline));
		*pipeline = (Pipeline){pstrdup(name), .max_workers = DEFAULT_MAX_WORKERS,
							   .retries = DEFAULT_RETRIES};
	}
	catalog_close(&scan);
	return pipeline;
}

/* Those that are declared. */
List *
pipeline_all(void)
{
	List *pipelines = NIL;
	CatalogScan scan;

	catalog_open(&scan, "pipeline", "pipeline_pkey");
	while (catalog_next(&scan))
		pipelines = lappend(pipelines, from_row(&scan.row));
	catalog_close(&scan);
	return pipelines;
}

/* Give a pipeline that has no owner to the current role.  The caller has locked it, and saves it.
 */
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
	CatalogRow row = {0};
	CatalogScan scan;

	catalog_set_text(&row, COL_NAME, pipeline->name);
	row.values[COL_OWNER_TYPE] = ObjectIdGetDatum(pipeline->owner_type);
	row.values[COL_IS_CONTINUOUS] = BoolGetDatum(pipeline->is_continuous);
	catalog_set_text(&row, COL_SCHEDULE, pipeline->schedule);
	catalog_set_text(&row, COL_TIME_ZONE, pipeline->time_zone);
	catalog_set_nonzero(&row, COL_NEXT_RUN_AT, pipeline->next_run_at);
	row.values[COL_IS_DEVELOPMENT] = BoolGetDatum(pipeline->is_development);
	row.values[COL_MAX_WORKERS] = Int32GetDatum(pipeline->max_workers);
	row.values[COL_RETRIES] = Int32GetDatum(pipeline->retries);
	catalog_set_strings(&row, COL_NOTIFY, pipeline->notify);
	row.values[COL_HAD_SCHEMA] = BoolGetDatum(pipeline->had_schema);

	open_one(&scan, pipeline->name);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

void
pipeline_delete(const Pipeline *pipeline)
{
	CatalogScan scan;

	open_one(&scan, pipeline->name);
	(void) catalog_delete_all(&scan);
	if (get_rel_relkind(pipeline->owner_type) == RELKIND_COMPOSITE_TYPE)
		object_drop(TypeRelationId, get_rel_type_id(pipeline->owner_type));
}
