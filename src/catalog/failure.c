/*
 * Whether a dataset's last refresh has failed.
 *
 * A failure rolls its transaction back, so it cannot be written to the dataset's row.  It is the
 * latest error event since the last good refresh or reset, which retention spares.  That event is
 * written by another process, a moment later or, for lack of a slot, never; so shared memory also
 * remembers the latest failures.
 */
#include "postgres.h"

#include "utils/jsonb.h"
#include "utils/timestamp.h"

#include "catalog/event_row.h"
#include "catalog/failure.h"
#include "catalog/table.h"
#include "shmem/activity.h"

static int
sqlstate_of(const CatalogRow *event)
{
	const JsonbValue *value = NULL;
	const char *code;

	if (!event->nulls[EVENT_DETAILS])
		value = getKeyJsonValueFromContainer(&DatumGetJsonbP(event->values[EVENT_DETAILS])->root,
											 "sqlstate", strlen("sqlstate"), NULL);
	if (value == NULL || value->type != jbvString || value->val.string.len != 5)
		return ERRCODE_INTERNAL_ERROR;
	code = value->val.string.val;
	return MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]);
}

static LastError
find_since(int32 dataset_id, TimestampTz last_refresh)
{
	LastError found = {.at = last_refresh};
	CatalogScan scan;

	catalog_open(&scan, "event", "event_dataset_idx");
	catalog_where(&scan, EVENT_DATASET_ID, Int32GetDatum(dataset_id));
	scan.is_backward = true;
	while (catalog_next(&scan) && DatumGetTimestampTz(scan.row.values[EVENT_AT]) > last_refresh)
	{
		if (strcmp(catalog_get_text(&scan.row, EVENT_LEVEL), "error") == 0)
		{
			found.event_id = DatumGetInt64(scan.row.values[EVENT_ID]);
			found.message = catalog_get_text(&scan.row, EVENT_MESSAGE);
			found.sqlstate = sqlstate_of(&scan.row);
		}
		else if (strcmp(catalog_get_text(&scan.row, EVENT_EVENT), "reset") != 0)
			continue;
		found.at = DatumGetTimestampTz(scan.row.values[EVENT_AT]);
		break;
	}
	catalog_close(&scan);
	return found;
}

/* By the event log alone.  The dataset may be gone, and then has no error. */
LastError
failure_find_event(int32 dataset_id)
{
	const Dataset *dataset = dataset_by_id(dataset_id);

	return dataset ? find_since(dataset_id, dataset->last_refresh) : (LastError){0};
}

/* The message of the error that the dataset has not got past, or NULL. */
char *
failure_find(const Dataset *dataset)
{
	LastError recorded = find_since(dataset->id, dataset->last_refresh);
	char *unrecorded = activity_find_failure(dataset->relid, recorded.at);

	return unrecorded ? unrecorded : recorded.message;
}
