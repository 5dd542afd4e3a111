/*
 * The record of events.
 *
 * Nobody waits to add a row here.  Only retention.c deletes them, and redact.c replaces some.  A
 * failure rolls its transaction back, so a background task puts it on record.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/value.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "catalog/event.h"
#include "catalog/failure.h"
#include "catalog/redact.h"
#include "catalog/reporter.h"
#include "catalog/retention.h"
#include "catalog/table.h"
#include "shmem/activity.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/task.h"

/* The fields of a failure, as its task receives them. */
enum
{
	FAILURE_UPDATE_ID,
	FAILURE_STARTED_AT,
	FAILURE_AT,
	FAILURE_ROLE,
	FAILURE_PIPELINE,
	FAILURE_SELECTOR,
	FAILURE_FULL_REFRESH,
	FAILURE_DATASET_ID,
	FAILURE_DATASET,
	FAILURE_STATE,
	FAILURE_MESSAGE,
	FAILURE_DETAILS,
	FAILURE_SQLSTATE,
	FAILURE_FIELDS
};

PGDLLEXPORT void dlt_record_failure(const char *argument);

void
update_record_success(Update *update)
{
	retention_delete_expired();
	retention_trim_updates(update->id);
	update_end(update, UPDATE_COMPLETED, NULL);
}

/* The arguments are those of event_add(). */
static EventClass
classify(const Update *update, const Dataset *dataset, const char *level, const char *event,
		 const char *message)
{
	if (strcmp(event, "refreshed") == 0 || strcmp(event, "update running") == 0 ||
		strcmp(event, "update completed") == 0)
		return CLASS_ROUTINE;

	/* Retries and schedules can give the same error without end, and this only sums one up. */
	if (strcmp(event, "update failed") == 0)
		return CLASS_WARNING;
	if (strcmp(level, "error") == 0)
	{
		if (dataset != NULL && string_equal(failure_find_event(dataset->id).message, message))
			return CLASS_WARNING;
		return CLASS_ERROR;
	}
	return update != NULL && strcmp(level, "warning") == 0 ? CLASS_WARNING : CLASS_CHANGE;
}

/* A routine event is numbered among all events, so that it is the first to make room. */
static int64
take_serial(EventClass class, int64 event_id)
{
	switch (class)
	{
		case CLASS_ROUTINE:
			return event_id;
		case CLASS_WARNING:
			return catalog_next_id("warning_serial");
		case CLASS_ERROR:
			return catalog_next_id("error_serial");
		case CLASS_CHANGE:
			return catalog_next_id("change_serial");
	}
	pg_unreachable();
}

static void
add_at(TimestampTz at, const Update *update, const Dataset *dataset, const char *level,
	   const char *event, const char *message, const char *details)
{
	EventClass class = classify(update, dataset, level, event, message);
	int64 id = catalog_next_id("event_id");
	int64 serial = take_serial(class, id);
	CatalogRow row = {0};
	CatalogScan scan;

	retention_trim_events(CLASS_ROUTINE, id);
	if (class != CLASS_ROUTINE)
		retention_trim_events(class, serial);
	row.values[EVENT_ID] = Int64GetDatum(id);
	row.values[EVENT_AT] = TimestampTzGetDatum(at);
	catalog_set_nonzero(&row, EVENT_UPDATE_ID, update ? update->id : 0);
	row.values[EVENT_ROLE] = ObjectIdGetDatum(update ? update->role : GetUserId());
	row.nulls[EVENT_DATASET_ID] = dataset == NULL;
	row.values[EVENT_DATASET_ID] = Int32GetDatum(dataset ? dataset->id : 0);
	catalog_set_text(&row, EVENT_DATASET, dataset ? dataset->name : NULL);
	catalog_set_text(&row, EVENT_LEVEL, level);
	catalog_set_text(&row, EVENT_EVENT, event);
	catalog_set_text(&row, EVENT_MESSAGE, message);
	row.values[EVENT_DETAILS] =
		DirectFunctionCall1(jsonb_in, CStringGetDatum(details ? details : "{}"));
	row.values[EVENT_CLASS] = CharGetDatum(class);
	row.values[EVENT_SERIAL] = Int64GetDatum(serial);

	catalog_open(&scan, "event", "event_pkey");
	catalog_insert(&scan, &row);
	catalog_close(&scan);
}

/* The update, the dataset and the details, which are JSON, may each be NULL. */
void
event_add(const Update *update, const Dataset *dataset, const char *level, const char *event,
		  const char *message, const char *details)
{
	add_at(GetCurrentTimestamp(), update, dataset, level, event, message, details);
}

bool
event_was_added_since(const Dataset *dataset, const char *event, TimestampTz since)
{
	CatalogScan scan;
	bool found = false;

	catalog_open(&scan, "event", "event_dataset_idx");
	catalog_where(&scan, EVENT_DATASET_ID, Int32GetDatum(dataset->id));
	scan.is_backward = true;
	while (!found && catalog_next(&scan) && DatumGetTimestampTz(scan.row.values[EVENT_AT]) >= since)
		found = string_equal(catalog_get_text(&scan.row, EVENT_EVENT), event);
	catalog_close(&scan);
	return found;
}

/* Any may be NULL. */
static char *
details_json(const char *sqlstate, const char *detail, const char *hint, const char *context)
{
	const char *const fields[][2] = {{"sqlstate", sqlstate},
									 {"detail", detail},
									 {"hint", hint},
									 {"context", context}};
	StringInfoData json;

	initStringInfo(&json);
	for (size_t i = 0; i < lengthof(fields); i++)
	{
		if (fields[i][1] == NULL)
			continue;
		appendStringInfo(&json, "%s\"%s\": ", json.len > 0 ? ", " : "", fields[i][0]);
		escape_json(&json, fields[i][1]);
	}
	return psprintf("{%s}", json.data);
}

static char *
error_details(const ErrorData *error)
{
	return details_json(unpack_sql_state(error->sqlerrcode), error->detail, error->hint,
						error->context);
}

static UpdateState
state_after(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_QUERY_CANCELED ? UPDATE_CANCELLED : UPDATE_FAILED;
}

/* Call in a short transaction after the one that failed. */
void
event_add_error(const Update *update, const Dataset *dataset, const ErrorData *error,
				TimestampTz failed_at)
{
	TimestampTz now = GetCurrentTimestamp();
	ErrorData redacted = {.sqlerrcode = error->sqlerrcode, .message = REDACTED_ERROR};

	if (redact_is_due(failed_at))
		error = &redacted;

	/* What made the refresh fail, such as a full disk, may keep its event from being written. */
	activity_prepare();
	if (dataset != NULL)
		activity_note_failure(dataset->relid, now, error->message);
	add_at(now, update, dataset, "error", update_state_name(state_after(error)), error->message,
		   error_details(error));
	reporter_note_failure(dataset);
}

/*
 * Called while the error is being handled, so it reads no catalog.  The dataset is the one
 * being worked on, or NULL.
 */
void
update_record_failure(const Update *update, const Dataset *dataset, const ErrorData *error)
{
	TimestampTz now = GetCurrentTimestamp();
	char *fields[FAILURE_FIELDS];
	List *nodes = NIL;

	fields[FAILURE_UPDATE_ID] = psprintf(INT64_FORMAT, update->id);
	fields[FAILURE_STARTED_AT] = psprintf(INT64_FORMAT, update->started_at);
	fields[FAILURE_AT] = psprintf(INT64_FORMAT, now);
	fields[FAILURE_ROLE] = psprintf("%u", update->role);
	fields[FAILURE_PIPELINE] = update->pipeline;
	fields[FAILURE_SELECTOR] = update->selector;
	fields[FAILURE_FULL_REFRESH] = update->full_refresh ? "true" : NULL;
	fields[FAILURE_DATASET_ID] = dataset ? psprintf("%d", dataset->id) : NULL;
	fields[FAILURE_DATASET] = dataset ? dataset->name : NULL;
	fields[FAILURE_STATE] = psprintf("%d", state_after(error));
	fields[FAILURE_MESSAGE] = error->message ? error->message : "unknown error";
	fields[FAILURE_DETAILS] = error_details(error);
	fields[FAILURE_SQLSTATE] = pstrdup(unpack_sql_state(error->sqlerrcode));
	for (int i = 0; i < FAILURE_FIELDS; i++)
		nodes = lappend(nodes, fields[i] ? makeString(fields[i]) : NULL);

	if (dataset != NULL)
		activity_note_failure(dataset->relid, now, fields[FAILURE_MESSAGE]);
	if (!task_start("dlt failure recorder", "dlt_record_failure", nodeToString(nodes)))
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not start a worker to put the failure of update " INT64_FORMAT
					   " on record",
					   update->id),
				errhint("Raise max_worker_processes."));
}

void
dlt_record_failure(const char *argument)
{
	List *nodes = stringToNode(argument);
	char *fields[FAILURE_FIELDS];
	Dataset dataset = {0};
	Update update = {0};

	for (int i = 0; i < FAILURE_FIELDS; i++)
		fields[i] = list_nth(nodes, i) ? strVal(list_nth(nodes, i)) : NULL;
	update.id = pg_strtoint64(fields[FAILURE_UPDATE_ID]);
	update.started_at = pg_strtoint64(fields[FAILURE_STARTED_AT]);
	update.role = atooid(fields[FAILURE_ROLE]);
	update.pipeline = fields[FAILURE_PIPELINE];
	update.selector = fields[FAILURE_SELECTOR];
	update.full_refresh = fields[FAILURE_FULL_REFRESH] != NULL;
	dataset.name = fields[FAILURE_DATASET];
	if (dataset.name != NULL)
		dataset.id = pg_strtoint32(fields[FAILURE_DATASET_ID]);
	if (redact_is_due(pg_strtoint64(fields[FAILURE_AT])))
	{
		fields[FAILURE_MESSAGE] = REDACTED_ERROR;
		fields[FAILURE_DETAILS] = details_json(fields[FAILURE_SQLSTATE], NULL, NULL, NULL);
	}

	update_end(&update, pg_strtoint32(fields[FAILURE_STATE]), fields[FAILURE_MESSAGE]);
	add_at(pg_strtoint64(fields[FAILURE_AT]), &update, dataset.name ? &dataset : NULL, "error",
		   update_state_name(update.state), fields[FAILURE_MESSAGE], fields[FAILURE_DETAILS]);
	reporter_note_failure(dataset.name ? &dataset : NULL);
}

/* Tell the caller, and put it on record.  The detail may be NULL. */
void
event_warn(const Update *update, const Dataset *dataset, const char *event, const char *message,
		   const char *detail, const char *hint)
{
	ereport(WARNING, errcode(ERRCODE_WARNING), errmsg("%s: %s", dataset->name, message),
			detail ? errdetail("%s", detail) : 0, errhint("%s", hint));
	event_add(update, dataset, "warning", event, message, details_json(NULL, detail, hint, NULL));
}
