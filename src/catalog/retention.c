/*
 * Deleting old events and updates, past dlt.event_retention or dlt.max_events.
 *
 * Each class of event is numbered by itself, so its oldest are at the start of an index range and
 * nothing has to be counted.  The error that makes a dataset "failed" stays for as long as it does.
 *
 * Nobody waits here: whoever meets a row that another transaction is deleting leaves the rest to
 * that one.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "catalog/failure.h"
#include "catalog/retention.h"
#include "catalog/table.h"
#include "catalog/update.h"
#include "util/settings.h"

/* Bounds the time that one caller spends on each table. */
#define MOST_ROWS_AT_ONCE 10000
#define MOST_ROWS_PER_TRIM 100

/* Those of dlt_internal.update's columns that retention goes by. */
enum
{
	UPDATE_COL_ID = 0,
	UPDATE_COL_FINISHED_AT = 1,
	UPDATE_COL_STATE = 7
};

static bool
is_standing_error(const CatalogRow *event)
{
	return !event->nulls[EVENT_DATASET_ID] &&
		   strcmp(catalog_get_text(event, EVENT_LEVEL), "error") == 0 &&
		   failure_find_event(DatumGetInt32(event->values[EVENT_DATASET_ID])).event_id ==
			   DatumGetInt64(event->values[EVENT_ID]);
}

static void
delete_expired_updates(TimestampTz cutoff)
{
	CatalogScan scan;

	catalog_open(&scan, "update", "update_pkey");
	for (int i = 0; i < MOST_ROWS_AT_ONCE && catalog_next(&scan); i++)
	{
		/* An update that is still active has no such time, and stays. */
		if (scan.row.nulls[UPDATE_COL_FINISHED_AT])
			continue;
		if (DatumGetTimestampTz(scan.row.values[UPDATE_COL_FINISHED_AT]) >= cutoff ||
			!catalog_try_delete(&scan))
			break;
	}
	catalog_close(&scan);
}

static void
delete_expired_events(TimestampTz cutoff)
{
	CatalogScan scan;

	catalog_open(&scan, "event", "event_pkey");
	for (int i = 0; i < MOST_ROWS_AT_ONCE && catalog_next(&scan); i++)
	{
		if (DatumGetTimestampTz(scan.row.values[EVENT_AT]) >= cutoff)
			break;
		if (!is_standing_error(&scan.row) && !catalog_try_delete(&scan))
			break;
	}
	catalog_close(&scan);
}

void
retention_delete_expired(void)
{
	TimestampTz cutoff = GetCurrentTimestamp() - (dlt_event_retention * USECS_PER_SEC);

	if (dlt_event_retention < 0)
		return;
	delete_expired_updates(cutoff);
	delete_expired_events(cutoff);
}

/* Trim only now and then, but so often that the limit is passed by no more than a tenth. */
static bool
is_time_to_trim(int64 serial)
{
	return serial > dlt_max_events &&
		   serial % Max(Min(dlt_max_events / 10, MOST_ROWS_PER_TRIM), 1) == 0;
}

/* An update that failed or was cancelled lasts as long as the events that tell why. */
static void
delete_if_unsuccessful(int64 update_id)
{
	CatalogScan scan;

	catalog_open(&scan, "update", "update_pkey");
	catalog_where(&scan, UPDATE_COL_ID, Int64GetDatum(update_id));
	if (catalog_next(&scan) && !scan.row.nulls[UPDATE_COL_FINISHED_AT] &&
		strcmp(catalog_get_text(&scan.row, UPDATE_COL_STATE),
			   update_state_name(UPDATE_COMPLETED)) != 0)
		(void) catalog_try_delete(&scan);
	catalog_close(&scan);
}

/* Call on taking a serial number of the class. */
void
retention_trim_events(EventClass class, int64 serial)
{
	CatalogScan scan;

	if (!is_time_to_trim(serial))
		return;
	catalog_open(&scan, "event", "event_class_idx");
	ScanKeyInit(&scan.keys[scan.key_count++], EVENT_CLASS + 1, BTEqualStrategyNumber, F_CHAREQ,
				CharGetDatum(class));
	for (int i = 0; i < MOST_ROWS_AT_ONCE && catalog_next(&scan); i++)
	{
		if (DatumGetInt64(scan.row.values[EVENT_SERIAL]) > serial - dlt_max_events)
			break;
		if (is_standing_error(&scan.row))
			continue;
		if (!catalog_try_delete(&scan))
			break;
		if (class != CLASS_ROUTINE && !scan.row.nulls[EVENT_UPDATE_ID])
			delete_if_unsuccessful(DatumGetInt64(scan.row.values[EVENT_UPDATE_ID]));
	}
	catalog_close(&scan);
}

/* Call when an update has completed.  Only others that completed make way for it. */
void
retention_trim_updates(int64 update_id)
{
	CatalogScan scan;

	if (update_id <= dlt_max_events)
		return;
	catalog_open(&scan, "update", "update_state_idx");
	catalog_where(&scan, UPDATE_COL_STATE,
				  CStringGetTextDatum(update_state_name(UPDATE_COMPLETED)));
	for (int i = 0; i < MOST_ROWS_AT_ONCE && catalog_next(&scan); i++)
	{
		if (DatumGetInt64(scan.row.values[UPDATE_COL_ID]) > update_id - dlt_max_events ||
			!catalog_try_delete(&scan))
			break;
	}
	catalog_close(&scan);
}
