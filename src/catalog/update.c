/*
 * Updates: calls of refresh, and runs of pipelines in the background.
 *
 * A refresh writes its row once, when it ends.  A background update's row is also its place in the
 * queue, and changes under its pipeline's lock.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "catalog/pipeline.h"
#include "catalog/table.h"
#include "catalog/update.h"
#include "util/compat.h"

enum
{
	COL_ID,
	COL_FINISHED_AT,
	COL_STARTED_AT,
	COL_ROLE,
	COL_PIPELINE,
	COL_SELECTOR,
	COL_FULL_REFRESH,
	COL_STATE,
	COL_ERROR,
	COL_IS_CONTINUOUS,
	COL_ALLOW_LOSS,
	COL_SELECTED_IDS,
	COL_FULL_IDS
};

PG_FUNCTION_INFO_V1(dlt_role_in);
PG_FUNCTION_INFO_V1(dlt_role_out);

static const char *const state_names[] = {"queued", "running", "completed", "failed", "cancelled"};

const char *
update_state_name(UpdateState state)
{
	return state_names[state];
}

/* For the current role.  The selector may be NULL.  Nothing is saved. */
Update *
update_begin(const char *selector, bool full_refresh)
{
	Update *update = palloc0(sizeof(Update));

	update->id = catalog_next_id("update_id");
	update->started_at = GetCurrentTimestamp();
	update->role = GetUserId();
	update->selector = selector ? pstrdup(selector) : NULL;
	update->full_refresh = full_refresh;
	return update;
}

/* This saves it. */
void
update_end(Update *update, UpdateState state, const char *error)
{
	update->finished_at = GetCurrentTimestamp();
	update->state = state;
	update->error = error ? pstrdup(error) : NULL;
	update_save(update);
}

static List *
get_ids(const CatalogRow *row, int column)
{
	int count;
	const int64 *values = catalog_get_counts(row, column, &count);
	List *ids = NIL;

	for (int i = 0; i < count; i++)
		ids = lappend_int(ids, (int) values[i]);
	return ids;
}

static void
set_ids(CatalogRow *row, int column, List *ids)
{
	int64 *values = palloc(sizeof(int64) * list_length(ids));

	foreach_int(id, ids)
		values[foreach_current_index(id)] = id;
	catalog_set_counts(row, column, values, list_length(ids));
}

static bool
open_one(CatalogScan *scan, int64 id)
{
	catalog_open(scan, "update", "update_pkey");
	catalog_where(scan, COL_ID, Int64GetDatum(id));
	return catalog_next(scan);
}

void
update_save(const Update *update)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_ID] = Int64GetDatum(update->id);
	catalog_set_nonzero(&row, COL_FINISHED_AT, update->finished_at);
	catalog_set_nonzero(&row, COL_STARTED_AT, update->started_at);
	row.values[COL_ROLE] = ObjectIdGetDatum(update->role);
	catalog_set_text(&row, COL_PIPELINE, update->pipeline);
	catalog_set_text(&row, COL_SELECTOR, update->selector);
	row.values[COL_FULL_REFRESH] = BoolGetDatum(update->full_refresh);
	catalog_set_text(&row, COL_STATE, state_names[update->state]);
	catalog_set_text(&row, COL_ERROR, update->error);
	row.values[COL_IS_CONTINUOUS] = BoolGetDatum(update->is_continuous);
	row.values[COL_ALLOW_LOSS] = BoolGetDatum(update->allow_loss);
	set_ids(&row, COL_SELECTED_IDS, update->selected_ids);
	set_ids(&row, COL_FULL_IDS, update->full_ids);

	(void) open_one(&scan, update->id);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

/* This does nothing unless the update has ended with another error. */
void
update_replace_error(int64 id, const char *error)
{
	CatalogScan scan;

	if (open_one(&scan, id) && !scan.row.nulls[COL_ERROR] &&
		strcmp(catalog_get_text(&scan.row, COL_ERROR), error) != 0)
	{
		catalog_set_text(&scan.row, COL_ERROR, error);
		catalog_replace_unless_gone(&scan, &scan.row);
	}
	catalog_close(&scan);
}

static Update *
from_row(const CatalogRow *row)
{
	Update *update = palloc0(sizeof(Update));
	const char *state = catalog_get_text(row, COL_STATE);

	update->id = DatumGetInt64(row->values[COL_ID]);
	update->finished_at = DatumGetTimestampTz(row->values[COL_FINISHED_AT]);
	update->started_at = DatumGetTimestampTz(row->values[COL_STARTED_AT]);
	update->role = DatumGetObjectId(row->values[COL_ROLE]);
	update->pipeline = catalog_get_text(row, COL_PIPELINE);
	update->selector = catalog_get_text(row, COL_SELECTOR);
	update->full_refresh = DatumGetBool(row->values[COL_FULL_REFRESH]);
	while (update->state < UPDATE_CANCELLED && strcmp(state, state_names[update->state]) != 0)
		update->state++;
	update->error = catalog_get_text(row, COL_ERROR);
	update->is_continuous = DatumGetBool(row->values[COL_IS_CONTINUOUS]);
	update->allow_loss = DatumGetBool(row->values[COL_ALLOW_LOSS]);
	update->selected_ids = get_ids(row, COL_SELECTED_IDS);
	update->full_ids = get_ids(row, COL_FULL_IDS);
	return update;
}

/* NULL if there is none.  Unless it is NULL, is_uncommitted tells whether we wrote it ourselves. */
Update *
update_get(int64 id, bool *is_uncommitted)
{
	Update *update = NULL;
	CatalogScan scan;

	if (open_one(&scan, id))
		update = from_row(&scan.row);
	if (update != NULL && is_uncommitted != NULL)
		*is_uncommitted =
			TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(scan.tuple->t_data));
	catalog_close(&scan);
	return update;
}

/* Those that run, and then those that are queued; each in the order they were started. */
List *
update_list_active(void)
{
	List *updates = NIL;

	for (int state = UPDATE_RUNNING; state >= UPDATE_QUEUED; state--)
	{
		CatalogScan scan;

		catalog_open(&scan, "update", "update_state_idx");
		catalog_where(&scan, COL_STATE, CStringGetTextDatum(state_names[state]));
		while (catalog_next(&scan))
			updates = lappend(updates, from_row(&scan.row));
		catalog_close(&scan);
	}
	return updates;
}

/* Is the dataset one that a background update was started for, rather than just upstream of one? */
bool
update_selects(const Update *update, const Dataset *dataset)
{
	return (update->selected_ids == NIL || list_member_int(update->selected_ids, dataset->id)) &&
		   strcmp(dataset_pipeline(dataset), update->pipeline) == 0 &&
		   has_privs_of_role(update->role, dataset->owner);
}

/*
 * Fail a background update whose role is gone, or has no say in its pipeline any more.  It would
 * otherwise find nothing to refresh, and seem to be doing well.
 */
void
update_check_role(const Update *update)
{
	const char *role = GetUserNameFromId(update->role, true);
	Oid owner = pipeline_get(update->pipeline)->owner;
	bool has_datasets = false;

	if (role == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("the role that was to run pipeline \"%s\" does not exist", update->pipeline),
				errhint("Declare or start the pipeline again."));
	if (OidIsValid(owner) && !has_privs_of_role(update->role, owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" does not own pipeline \"%s\"", role, update->pipeline),
				errhint("Start it again as its owner."));
	foreach_ptr(Dataset, dataset, dataset_all())
	{
		if (strcmp(dataset_pipeline(dataset), update->pipeline) != 0)
			continue;
		if (has_privs_of_role(update->role, dataset->owner))
			return;
		has_datasets = true;
	}
	if (has_datasets)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("role \"%s\" owns no dataset of pipeline \"%s\"", role, update->pipeline),
			errhint("Drop the pipeline, and declare or start it as the owner of its datasets."));
}

/* Input of dlt_internal.role.  The text is an identifier, or "-" for a role that was dropped. */
Datum
dlt_role_in(PG_FUNCTION_ARGS)
{
	char *text = pstrdup(PG_GETARG_CSTRING(0));
	List *names;

	if (strcmp(text, "-") == 0 || !SplitIdentifierString(text, '.', &names) ||
		list_length(names) != 1)
		PG_RETURN_OID(InvalidOid);
	PG_RETURN_OID(get_role_oid(linitial(names), true));
}

Datum
dlt_role_out(PG_FUNCTION_ARGS)
{
	const char *name = GetUserNameFromId(PG_GETARG_OID(0), true);

	PG_RETURN_CSTRING(pstrdup(name ? quote_identifier(name) : "-"));
}
