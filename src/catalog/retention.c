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
#include "utils/timestamp.h"

#include "catalog/failure.h"
#include "catalog/retention.h"
#include "catalog/table.h"
#include "catalog/update.h"
#include "util/settings.h"

/* Bounds the time that one caller spends on each table. */
#define MOST_ROWS_AT_ONCE 10000
#define MOST_ROWS_PER_TRIM 100

/* Is this the error for which its dataset counts as failed? */
static bool
is_standing_error(const EventRow *event)
{
	return event->dataset_id != 0 && event_is_error(event) &&
		   failure_find_event(event->dataset_id).event_id == event->id;
}

static void
delete_expired_updates(TimestampTz cutoff)
{
	CatalogScan scan;
	Update update;

	catalog_open(&scan, &update_table, NULL);
	for (int i = 0; i < MOST_ROWS_AT_ONCE && catalog_next(&scan, &update); i++)
	{
		/* An update that is still active has no such time, and stays. */
		if (update.finished_at == 0)
			continue;
		if (update.finished_at >= cutoff || !catalog_try_delete(&scan))
			break;
	}
	catalog_close(&scan);
}

static void
delete_expired_events(TimestampTz cutoff)
{
	CatalogScan scan;
	EventRow event;

	catalog_open(&scan, &event_table, NULL);
	for (int i = 0; i < MOST_ROWS_AT_ONCE && catalog_next(&scan, &event); i++)
	{
		if (event.at >= cutoff)
			break;
		if (!is_standing_error(&event) && !catalog_try_delete(&scan))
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
	Update update;

	catalog_open(&scan, &update_table, NULL);
	catalog_where(&scan, Int64GetDatum(update_id));
	if (catalog_next(&scan, &update) && update.finished_at != 0 && update.state != UPDATE_COMPLETED)
		(void) catalog_try_delete(&scan);
	catalog_close(&scan);
}

/* Delete a class's events beyond dlt.max_events.  Call with each serial number that is taken. */
void
retention_trim_events(EventClass class, int64 serial)
{
	CatalogScan scan;
	EventRow event;

	if (!is_time_to_trim(serial))
		return;
	catalog_open(&scan, &event_table, "event_class_idx");
	catalog_where(&scan, CharGetDatum(class));
	for (int i = 0; i < MOST_ROWS_AT_ONCE && catalog_next(&scan, &event); i++)
	{
		if (event.serial > serial - dlt_max_events)
			break;
		if (is_standing_error(&event))
			continue;
		if (!catalog_try_delete(&scan))
			break;
		if (class != CLASS_ROUTINE && event.update_id != 0)
			delete_if_unsuccessful(event.update_id);
	}
	catalog_close(&scan);
}

/* Delete the completed updates beyond dlt.max_events.  Call when another has completed. */
void
retention_trim_updates(int64 update_id)
{
	CatalogScan scan;
	Update update;

	if (update_id <= dlt_max_events)
		return;
	catalog_open(&scan, &update_table, "update_state_idx");
	catalog_where(&scan, CStringGetTextDatum(update_state_name(UPDATE_COMPLETED)));
	for (int i = 0; i < MOST_ROWS_AT_ONCE && catalog_next(&scan, &update); i++)
	{
		if (update.id > update_id - dlt_max_events || !catalog_try_delete(&scan))
			break;
	}
	catalog_close(&scan);
}
