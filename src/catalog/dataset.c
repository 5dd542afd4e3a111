/*
 * Datasets: the tables that flows fill.
 *
 * A dataset's lock covers its row here and its flows, expectations, readers, quarantine and
 * state.  Whoever changes any of those also saves the dataset's row, which is how a transaction
 * with an older snapshot finds out.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "catalog/dataset.h"
#include "catalog/table.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/relation.h"

static const CatalogColumn dataset_columns[] = {
	{"id", COLUMN_INT32, MEMBER(Dataset, id)},
	{"relation", COLUMN_NAMED_OID, MEMBER(Dataset, relid)},
	{"kind", COLUMN_ENUM, MEMBER(Dataset, kind)},
	{"pipeline", COLUMN_TEXT, MEMBER(Dataset, pipeline), NULLABLE},
	{"allow_reset", COLUMN_BOOL, MEMBER(Dataset, allow_reset)},
	{"refresh_policy", COLUMN_ENUM, MEMBER(Dataset, policy)},
	{"cluster_by", COLUMN_STRINGS, MEMBER(Dataset, cluster_by), NULLABLE},
	{"clusters_for_readers", COLUMN_BOOL, MEMBER(Dataset, clusters_for_readers)},
	{"columns", COLUMN_TEXT, MEMBER(Dataset, columns), NULLABLE},
	{"constraint_names", COLUMN_STRINGS, MEMBER(Dataset, constraint_names), NULLABLE},
	{"keys", COLUMN_STRINGS, MEMBER(Dataset, keys), NULLABLE},
	{"has_history", COLUMN_BOOL, MEMBER(Dataset, has_history)},
	{"track_list", COLUMN_STRINGS, MEMBER(Dataset, track_list), NULLABLE},
	{"track_except_list", COLUMN_STRINGS, MEMBER(Dataset, track_except_list), NULLABLE},
	{"value_columns", COLUMN_STRINGS, MEMBER(Dataset, value_columns), NULLABLE},
	{"tracked_columns", COLUMN_STRINGS, MEMBER(Dataset, tracked_columns), NULLABLE},
	{"sequence_columns", COLUMN_STRINGS, MEMBER(Dataset, sequence_columns), NULLABLE},
	{"script_digest", COLUMN_INT64, MEMBER(Dataset, script_digest), NULLABLE},
	{"signature", COLUMN_TEXT, MEMBER(Dataset, signature), NULLABLE},
	{"rebuild_reason", COLUMN_TEXT, MEMBER(Dataset, rebuild_reason), NULLABLE},
	{"last_refresh", COLUMN_TIME, MEMBER(Dataset, last_refresh), NULLABLE},
	{"last_method", COLUMN_TEXT, MEMBER(Dataset, last_method), NULLABLE},
	{"last_full_id", COLUMN_INT64, MEMBER(Dataset, last_full_id), NULLABLE},
	{"extracts", COLUMN_INTEGERS, MEMBER(Dataset, extracts), NULLABLE},
	{"state_rows", COLUMN_INT64S, MEMBER(Dataset, state_rows), NULLABLE,
	 .length_offset = offsetof(Dataset, state_count)},
	{"rebuild_row_ms", COLUMN_FLOAT8, MEMBER(Dataset, rebuild_row_ms)},
	{"rebuild_ms", COLUMN_FLOAT8, MEMBER(Dataset, rebuild_ms)},
	{"lost", COLUMN_TEXT, MEMBER(Dataset, lost), NULLABLE},
	{"column_order", COLUMN_STRINGS, MEMBER(Dataset, column_order), NULLABLE},
	{"filled_oid", COLUMN_OID, MEMBER(Dataset, filled_oid)},
	{"overruns", COLUMN_INT32, MEMBER(Dataset, overruns)},
	{"overrun_changes", COLUMN_INT64, MEMBER(Dataset, overrun_changes)},
	{"overrun_sources", COLUMN_INT64, MEMBER(Dataset, overrun_sources)},
	{"adds_columns", COLUMN_BOOL, MEMBER(Dataset, adds_columns)},
	{"retention_column", COLUMN_TEXT, MEMBER(Dataset, retention_column), NULLABLE},
	{"retention_keep", COLUMN_TEXT, MEMBER(Dataset, retention_keep), NULLABLE},
	{"retention_zone", COLUMN_TEXT, MEMBER(Dataset, retention_zone), NULLABLE},
	{"retention_is_declared", COLUMN_BOOL, MEMBER(Dataset, retention_is_declared)},
	{"totals_names", COLUMN_STRINGS, MEMBER(Dataset, totals_names), NULLABLE},
	{"totals_terms", COLUMN_STRINGS, MEMBER(Dataset, totals_terms), NULLABLE},
	{"totals_unfilled", COLUMN_STRINGS, MEMBER(Dataset, totals_unfilled), NULLABLE},
};

static CatalogTable dataset_table = {"dataset", "dataset_pkey", ROWS_OF(Dataset, dataset_columns)};

int32
object_next_id(void)
{
	return (int32) catalog_next_id("object_id");
}

Dataset *
dataset_new(Oid relid, DatasetKind kind)
{
	Dataset *dataset = palloc0(sizeof(Dataset));

	dataset->id = object_next_id();
	dataset->relid = relid;
	dataset->name = relation_name(relid);
	dataset->owner = relation_owner(relid);
	dataset->kind = kind;
	dataset->allow_reset = true;
	dataset->policy = POLICY_AUTO;
	return dataset;
}

/* Fill in what the server's catalog says of the dataset's table.  NULL is passed through. */
static Dataset *
with_name_and_owner(Dataset *dataset)
{
	if (dataset != NULL)
	{
		dataset->name = relation_name(dataset->relid);
		dataset->owner = relation_owner(dataset->relid);
	}
	return dataset;
}

/* These two take no lock, and return NULL if there is no such dataset. */
Dataset *
dataset_by_id(int32 id)
{
	return with_name_and_owner(catalog_find(&dataset_table, id, NULL));
}

Dataset *
dataset_by_relid(Oid relid)
{
	CatalogScan scan;

	catalog_open(&scan, &dataset_table, "dataset_relation_idx");
	catalog_where(&scan, ObjectIdGetDatum(relid));
	return with_name_and_owner(catalog_fetch_one(&scan));
}

/* All datasets whose tables exist, in the order they were defined. */
List *
dataset_all(void)
{
	List *datasets = NIL;
	CatalogScan scan;

	catalog_open(&scan, &dataset_table, NULL);
	catalog_descend(&scan);
	while (catalog_next(&scan, NULL))
	{
		Dataset *dataset = with_name_and_owner(catalog_read(&scan));

		if (OidIsValid(dataset->owner))
			datasets = lcons(dataset, datasets);
	}
	catalog_close(&scan);
	return datasets;
}

/* Datasets restored from a dump that left their tables out. */
List *
dataset_dangling(void)
{
	CatalogScan scan;
	List *datasets;

	catalog_open(&scan, &dataset_table, "dataset_relation_idx");
	catalog_where(&scan, ObjectIdGetDatum(InvalidOid));
	datasets = catalog_fetch_all(&scan);
	foreach_ptr(Dataset, dataset, datasets)
		(void) with_name_and_owner(dataset);
	return datasets;
}

static Dataset *
reread_locked(int32 id)
{
	Dataset *dataset = NULL;
	CatalogScan scan;

	catalog_open_for(&scan, &dataset_table, id, NULL);
	scan.finds_one = true;
	if (catalog_next(&scan, NULL))
	{
		dataset = with_name_and_owner(catalog_read(&scan));

		/* Before 16, a rule can turn an empty table into a view. */
		if (get_rel_relkind(dataset->relid) == RELKIND_VIEW)
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("dataset %s is no longer a table", dataset->name),
					errhint("Drop it with DROP VIEW."));
		if (catalog_row_is_newer_than_snapshot(&scan))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access to dataset %s", dataset->name),
					errdetail("Another transaction changed it after this one took its snapshot."),
					errhint("Run the transaction again."));
	}
	catalog_close(&scan);
	return dataset;
}

/*
 * Lock the dataset until the transaction ends and return it as it now is, or NULL if it has
 * been dropped.  Lock several in the order of their ids.
 *
 * The lock is not one on the table, since any table lock that excludes itself also excludes
 * autovacuum.  It blocks neither readers nor writers of the table.
 */
Dataset *
dataset_lock(const Dataset *dataset)
{
	if (!dry_run_is_on())
		LockDatabaseObject(RelationRelationId, dataset->relid, 0, ExclusiveLock);
	if (OidIsValid(dataset->relid))
		LockRelationOid(dataset->relid, AccessShareLock);
	return reread_locked(dataset->id);
}

/* Like dataset_lock(), but also returns NULL if the lock is not free. */
Dataset *
dataset_try_lock(const Dataset *dataset)
{
	if (dry_run_is_on())
		return dataset_lock(dataset);
	if (!ConditionalLockDatabaseObject(RelationRelationId, dataset->relid, 0, ExclusiveLock) ||
		(OidIsValid(dataset->relid) &&
		 !ConditionalLockRelationOid(dataset->relid, AccessShareLock)))
		return NULL;
	return reread_locked(dataset->id);
}

void
dataset_save(const Dataset *dataset)
{
	catalog_save(&dataset_table, dataset);
}

void
dataset_delete(int32 id)
{
	catalog_remove(&dataset_table, &(Dataset){.id = id});
}

/* The dataset's pipeline, which by default is named after its schema. */
char *
dataset_pipeline(const Dataset *dataset)
{
	char *schema;

	if (dataset->pipeline != NULL)
		return dataset->pipeline;
	schema = get_namespace_name(get_rel_namespace(dataset->relid));
	return schema ? schema : "";
}

const char *
dataset_kind_name(DatasetKind kind)
{
	switch (kind)
	{
		case DATASET_VIEW:
			return "materialized view";
		case DATASET_FEED:
			return "feed";
		case DATASET_SINK:
			return "sink";
		case DATASET_KEYED:
			return "target of apply_changes";
		case DATASET_TOTALS:
			return "streaming table of totals";
		case DATASET_APPEND:
			break;
	}
	return "streaming table";
}
