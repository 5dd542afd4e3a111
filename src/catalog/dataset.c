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
#include "utils/timestamp.h"

#include "catalog/dataset.h"
#include "catalog/table.h"
#include "util/relation.h"

enum
{
	COL_ID,
	COL_RELATION,
	COL_KIND,
	COL_PIPELINE,
	COL_ALLOW_RESET,
	COL_POLICY,
	COL_CLUSTER_BY,
	COL_CLUSTERS_FOR_READERS,
	COL_COLUMNS,
	COL_CONSTRAINT_NAMES,
	COL_KEYS,
	COL_HAS_HISTORY,
	COL_TRACK_LIST,
	COL_TRACK_EXCEPT_LIST,
	COL_VALUE_COLUMNS,
	COL_TRACKED_COLUMNS,
	COL_SEQUENCE_COLUMNS,
	COL_SCRIPT_DIGEST,
	COL_SIGNATURE,
	COL_REBUILD_REASON,
	COL_LAST_REFRESH,
	COL_LAST_METHOD,
	COL_LAST_FULL_ID,
	COL_EXTRACTS,
	COL_STATE_ROWS,
	COL_REBUILD_ROW_MS,
	COL_REBUILD_MS,
	COL_LOST,
	COL_COLUMN_ORDER,
	COL_FILLED_OID,
	COL_OVERRUNS,
	COL_OVERRUN_CHANGES,
	COL_OVERRUN_SOURCES
};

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

static Dataset *
from_row(const CatalogRow *row)
{
	Dataset *dataset = palloc0(sizeof(Dataset));

	dataset->id = DatumGetInt32(row->values[COL_ID]);
	dataset->relid = DatumGetObjectId(row->values[COL_RELATION]);
	dataset->name = relation_name(dataset->relid);
	dataset->owner = relation_owner(dataset->relid);
	dataset->kind = DatumGetChar(row->values[COL_KIND]);
	dataset->pipeline = catalog_get_text(row, COL_PIPELINE);
	dataset->allow_reset = DatumGetBool(row->values[COL_ALLOW_RESET]);
	dataset->policy = DatumGetChar(row->values[COL_POLICY]);
	dataset->cluster_by = catalog_get_strings(row, COL_CLUSTER_BY);
	dataset->clusters_for_readers = DatumGetBool(row->values[COL_CLUSTERS_FOR_READERS]);
	dataset->columns = catalog_get_text(row, COL_COLUMNS);
	dataset->constraint_names = catalog_get_strings(row, COL_CONSTRAINT_NAMES);
	dataset->keys = catalog_get_strings(row, COL_KEYS);
	dataset->has_history = DatumGetBool(row->values[COL_HAS_HISTORY]);
	dataset->track_list = catalog_get_strings(row, COL_TRACK_LIST);
	dataset->track_except_list = catalog_get_strings(row, COL_TRACK_EXCEPT_LIST);
	dataset->value_columns = catalog_get_strings(row, COL_VALUE_COLUMNS);
	dataset->tracked_columns = catalog_get_strings(row, COL_TRACKED_COLUMNS);
	dataset->sequence_columns = catalog_get_strings(row, COL_SEQUENCE_COLUMNS);
	dataset->script_digest = DatumGetInt64(row->values[COL_SCRIPT_DIGEST]);
	dataset->signature = catalog_get_text(row, COL_SIGNATURE);
	dataset->rebuild_reason = catalog_get_text(row, COL_REBUILD_REASON);
	dataset->last_refresh = DatumGetTimestampTz(row->values[COL_LAST_REFRESH]);
	dataset->last_method = catalog_get_text(row, COL_LAST_METHOD);
	dataset->last_full_id = DatumGetInt64(row->values[COL_LAST_FULL_ID]);
	dataset->extracts = catalog_get_integers(row, COL_EXTRACTS);
	dataset->state_rows = catalog_get_counts(row, COL_STATE_ROWS, &dataset->state_count);
	dataset->rebuild_row_ms = DatumGetFloat8(row->values[COL_REBUILD_ROW_MS]);
	dataset->rebuild_ms = DatumGetFloat8(row->values[COL_REBUILD_MS]);
	dataset->lost = catalog_get_text(row, COL_LOST);
	dataset->column_order = catalog_get_strings(row, COL_COLUMN_ORDER);
	dataset->filled_oid = DatumGetObjectId(row->values[COL_FILLED_OID]);
	dataset->overruns = DatumGetInt32(row->values[COL_OVERRUNS]);
	dataset->overrun_changes = DatumGetInt64(row->values[COL_OVERRUN_CHANGES]);
	dataset->overrun_sources = DatumGetInt64(row->values[COL_OVERRUN_SOURCES]);
	return dataset;
}

static void
open_by_id(CatalogScan *scan, int32 id)
{
	catalog_open(scan, "dataset", "dataset_pkey");
	catalog_where(scan, COL_ID, Int32GetDatum(id));
	scan->finds_one = true;
}

static Dataset *
fetch_one(CatalogScan *scan)
{
	Dataset *dataset = catalog_next(scan) ? from_row(&scan->row) : NULL;

	catalog_close(scan);
	return dataset;
}

/* These two take no lock, and return NULL if there is no such dataset. */
Dataset *
dataset_by_id(int32 id)
{
	CatalogScan scan;

	open_by_id(&scan, id);
	return fetch_one(&scan);
}

Dataset *
dataset_by_relid(Oid relid)
{
	CatalogScan scan;

	catalog_open(&scan, "dataset", "dataset_relation_idx");
	catalog_where(&scan, COL_RELATION, ObjectIdGetDatum(relid));
	scan.finds_one = true;
	return fetch_one(&scan);
}

/* In the order they were defined. */
List *
dataset_all(void)
{
	List *datasets = NIL;
	CatalogScan scan;

	catalog_open(&scan, "dataset", "dataset_pkey");
	catalog_descend(&scan, COL_ID);
	while (catalog_next(&scan))
	{
		Dataset *dataset = from_row(&scan.row);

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
	List *datasets = NIL;
	CatalogScan scan;

	catalog_open(&scan, "dataset", "dataset_relation_idx");
	catalog_where(&scan, COL_RELATION, ObjectIdGetDatum(InvalidOid));
	while (catalog_next(&scan))
		datasets = lappend(datasets, from_row(&scan.row));
	catalog_close(&scan);
	return datasets;
}

static Dataset *
reread_locked(int32 id)
{
	Dataset *dataset = NULL;
	CatalogScan scan;

	open_by_id(&scan, id);
	if (catalog_next(&scan))
	{
		dataset = from_row(&scan.row);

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
	LockDatabaseObject(RelationRelationId, dataset->relid, 0, ExclusiveLock);
	if (OidIsValid(dataset->relid))
		LockRelationOid(dataset->relid, AccessShareLock);
	return reread_locked(dataset->id);
}

/* Also NULL if that would mean waiting. */
Dataset *
dataset_try_lock(const Dataset *dataset)
{
	if (!ConditionalLockDatabaseObject(RelationRelationId, dataset->relid, 0, ExclusiveLock) ||
		(OidIsValid(dataset->relid) &&
		 !ConditionalLockRelationOid(dataset->relid, AccessShareLock)))
		return NULL;
	return reread_locked(dataset->id);
}

void
dataset_save(const Dataset *dataset)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_ID] = Int32GetDatum(dataset->id);
	row.values[COL_RELATION] = ObjectIdGetDatum(dataset->relid);
	row.values[COL_KIND] = CharGetDatum(dataset->kind);
	catalog_set_text(&row, COL_PIPELINE, dataset->pipeline);
	row.values[COL_ALLOW_RESET] = BoolGetDatum(dataset->allow_reset);
	row.values[COL_POLICY] = CharGetDatum(dataset->policy);
	catalog_set_strings(&row, COL_CLUSTER_BY, dataset->cluster_by);
	row.values[COL_CLUSTERS_FOR_READERS] = BoolGetDatum(dataset->clusters_for_readers);
	catalog_set_text(&row, COL_COLUMNS, dataset->columns);
	catalog_set_strings(&row, COL_CONSTRAINT_NAMES, dataset->constraint_names);
	catalog_set_strings(&row, COL_KEYS, dataset->keys);
	row.values[COL_HAS_HISTORY] = BoolGetDatum(dataset->has_history);
	catalog_set_strings(&row, COL_TRACK_LIST, dataset->track_list);
	catalog_set_strings(&row, COL_TRACK_EXCEPT_LIST, dataset->track_except_list);
	catalog_set_strings(&row, COL_VALUE_COLUMNS, dataset->value_columns);
	catalog_set_strings(&row, COL_TRACKED_COLUMNS, dataset->tracked_columns);
	catalog_set_strings(&row, COL_SEQUENCE_COLUMNS, dataset->sequence_columns);
	catalog_set_nonzero(&row, COL_SCRIPT_DIGEST, dataset->script_digest);
	catalog_set_text(&row, COL_SIGNATURE, dataset->signature);
	catalog_set_text(&row, COL_REBUILD_REASON, dataset->rebuild_reason);
	catalog_set_nonzero(&row, COL_LAST_REFRESH, dataset->last_refresh);
	catalog_set_text(&row, COL_LAST_METHOD, dataset->last_method);
	catalog_set_nonzero(&row, COL_LAST_FULL_ID, dataset->last_full_id);
	catalog_set_integers(&row, COL_EXTRACTS, dataset->extracts);
	catalog_set_counts(&row, COL_STATE_ROWS, dataset->state_rows, dataset->state_count);
	row.values[COL_REBUILD_ROW_MS] = Float8GetDatum(dataset->rebuild_row_ms);
	row.values[COL_REBUILD_MS] = Float8GetDatum(dataset->rebuild_ms);
	catalog_set_text(&row, COL_LOST, dataset->lost);
	catalog_set_strings(&row, COL_COLUMN_ORDER, dataset->column_order);
	row.values[COL_FILLED_OID] = ObjectIdGetDatum(dataset->filled_oid);
	row.values[COL_OVERRUNS] = Int32GetDatum(dataset->overruns);
	row.values[COL_OVERRUN_CHANGES] = Int64GetDatum(dataset->overrun_changes);
	row.values[COL_OVERRUN_SOURCES] = Int64GetDatum(dataset->overrun_sources);

	open_by_id(&scan, dataset->id);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

void
dataset_delete(int32 id)
{
	CatalogScan scan;

	open_by_id(&scan, id);
	(void) catalog_delete_all(&scan);
}

char *
dataset_pipeline(const Dataset *dataset)
{
	char *schema = get_namespace_name(get_rel_namespace(dataset->relid));

	return dataset->pipeline ? dataset->pipeline : schema ? schema : "";
}

const char *
dataset_kind_name(DatasetKind kind)
{
	return kind == DATASET_VIEW	 ? "materialized view" :
		   kind == DATASET_FEED	 ? "feed" :
		   kind == DATASET_SINK	 ? "sink" :
		   kind == DATASET_KEYED ? "target of apply_changes" :
								   "streaming table";
}
