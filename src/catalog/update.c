/*
 * Updates: calls of refresh, and runs of pipelines in the background.
 *
 * A refresh writes its row once, when it ends.  A background update's row is also its place in the
 * queue, and changes under its pipeline's lock.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/event_row.h"
#include "catalog/pipeline.h"
#include "catalog/table.h"
#include "catalog/update.h"
#include "util/compat.h"

static const char *const state_names[] = {"queued", "running", "completed", "failed", "cancelled"};

static void
load_state(Datum value, void *member)
{
	char *name = TextDatumGetCString(value);
	UpdateState *state = member;

	/* An unknown name counts as cancelled, so that nobody runs that update. */
	*state = UPDATE_CANCELLED;
	for (size_t i = 0; i < lengthof(state_names); i++)
	{
		if (strcmp(name, state_names[i]) == 0)
			*state = (UpdateState) i;
	}
}

static Datum
store_state(const void *member)
{
	return CStringGetTextDatum(state_names[*(const UpdateState *) member]);
}

/* Datasets' ids are integers, but are stored as bigint. */
static void
load_ids(Datum array, void *member)
{
	int count;
	const int64 *numbers = int64s_from_array(array, &count);
	List **ids = member;

	for (int i = 0; i < count; i++)
		*ids = lappend_int(*ids, (int) numbers[i]);
}

static Datum
store_ids(const void *member)
{
	List *ids = *(List *const *) member;
	int64 *numbers = palloc(sizeof(int64) * list_length(ids));

	foreach_int(id, ids)
		numbers[foreach_current_index(id)] = id;
	return int64s_to_array(numbers, list_length(ids));
}

static const ColumnCodec state_codec = {TEXTOID, sizeof(UpdateState), load_state, store_state};
static const ColumnCodec ids_codec = {INT8ARRAYOID, sizeof(List *), load_ids, store_ids};

static const CatalogColumn update_columns[] = {
	{"id", COLUMN_INT64, MEMBER(Update, id)},
	{"finished_at", COLUMN_TIME, MEMBER(Update, finished_at), NULLABLE},
	{"started_at", COLUMN_TIME, MEMBER(Update, started_at), NULLABLE},
	{"role", COLUMN_NAMED_OID, MEMBER(Update, role)},
	{"pipeline", COLUMN_TEXT, MEMBER(Update, pipeline), NULLABLE},
	{"selector", COLUMN_TEXT, MEMBER(Update, selector), NULLABLE},
	{"full_refresh", COLUMN_BOOL, MEMBER(Update, full_refresh)},
	{"state", COLUMN_CUSTOM, MEMBER(Update, state), .codec = &state_codec},
	{"error", COLUMN_TEXT, MEMBER(Update, error), NULLABLE},
	{"is_continuous", COLUMN_BOOL, MEMBER(Update, is_continuous)},
	{"allow_loss", COLUMN_BOOL, MEMBER(Update, allow_loss)},
	{"selected_ids", COLUMN_CUSTOM, MEMBER(Update, selected_ids), NULLABLE, .codec = &ids_codec},
	{"full_ids", COLUMN_CUSTOM, MEMBER(Update, full_ids), NULLABLE, .codec = &ids_codec},
};

CatalogTable update_table = {"update", "update_pkey", ROWS_OF(Update, update_columns)};

const char *
update_state_name(UpdateState state)
{
	return state_names[state];
}

/* A new update for the current role, which is not yet saved.  The selector may be NULL. */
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

/* Save an update as finished now.  The error may be NULL. */
void
update_end(Update *update, UpdateState state, const char *error)
{
	update->finished_at = GetCurrentTimestamp();
	update->state = state;
	update->error = error ? pstrdup(error) : NULL;
	update_save(update);
}

static Update *
open_and_read(CatalogScan *scan, int64 id)
{
	catalog_open(scan, &update_table, NULL);
	catalog_where(scan, Int64GetDatum(id));
	return catalog_next(scan, NULL) ? catalog_read(scan) : NULL;
}

void
update_save(const Update *update)
{
	catalog_save(&update_table, update);
}

/* Replace the error of an update that has ended with one. */
void
update_replace_error(int64 id, const char *error)
{
	CatalogScan scan;
	Update *update = open_and_read(&scan, id);

	if (update != NULL && update->error != NULL && strcmp(update->error, error) != 0)
	{
		update->error = pstrdup(error);
		catalog_replace_unless_gone(&scan, update);
	}
	catalog_close(&scan);
}

/* NULL if there is none.  Unless it is NULL, is_uncommitted tells whether we wrote it ourselves. */
Update *
update_get(int64 id, bool *is_uncommitted)
{
	CatalogScan scan;
	Update *update = open_and_read(&scan, id);

	if (update != NULL && is_uncommitted != NULL)
		*is_uncommitted =
			TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(scan.tuple->t_data));
	catalog_close(&scan);
	return update;
}

static List *
list_in_state(UpdateState state)
{
	CatalogScan scan;

	catalog_open(&scan, &update_table, "update_state_idx");
	catalog_where(&scan, CStringGetTextDatum(state_names[state]));
	return catalog_fetch_all(&scan);
}

/* The running updates, and then the queued ones; each in the order they were started. */
List *
update_list_active(void)
{
	List *running = list_in_state(UPDATE_RUNNING);

	return list_concat(running, list_in_state(UPDATE_QUEUED));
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
