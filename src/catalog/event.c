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
#include "utils/jsonb.h"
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

static const CatalogColumn event_columns[] = {
	{"id", COLUMN_INT64, MEMBER(EventRow, id)},
	{"at", COLUMN_TIME, MEMBER(EventRow, at)},
	{"update_id", COLUMN_INT64, MEMBER(EventRow, update_id), NULLABLE},
	{"role", COLUMN_NAMED_OID, MEMBER(EventRow, role)},
	{"dataset_id", COLUMN_INT32, MEMBER(EventRow, dataset_id), NULLABLE},
	{"dataset", COLUMN_TEXT, MEMBER(EventRow, dataset), NULLABLE},
	{"level", COLUMN_TEXT, MEMBER(EventRow, level)},
	{"event", COLUMN_TEXT, MEMBER(EventRow, event)},
	{"message", COLUMN_TEXT, MEMBER(EventRow, message)},
	{"details", COLUMN_JSONB, MEMBER(EventRow, details), NULLABLE},
	{"class", COLUMN_ENUM, MEMBER(EventRow, class)},
	{"serial", COLUMN_INT64, MEMBER(EventRow, serial)},
};

CatalogTable event_table = {"event", "event_pkey", ROWS_OF(EventRow, event_columns)};

bool
event_is_error(const EventRow *event)
{
	return strcmp(event->level, "error") == 0;
}

/* The five characters of the SQLSTATE in an event's details, or NULL if it has none. */
const char *
event_sqlstate(const EventRow *event)
{
	JsonbValue code;

	if (event->details == (Datum) 0 ||
		getKeyJsonValueFromContainer(&DatumGetJsonbP(event->details)->root, "sqlstate",
									 strlen("sqlstate"), &code) == NULL)
		return NULL;
	if (code.type != jbvString || code.val.string.len != 5)
		return NULL;
	return pnstrdup(code.val.string.val, code.val.string.len);
}

void
update_record_success(Update *update)
{
	retention_delete_expired();
	retention_trim_updates(update->id);
	update_end(update, UPDATE_COMPLETED, NULL);
}

/* The class of retention for an event.  The arguments are those of event_add(). */
static EventClass
classify(const Update *update, const Dataset *dataset, const char *level, const char *event,
		 const char *message)
{
	if (strcmp(event, "refreshed") == 0 || strcmp(event, "expired") == 0 ||
		strcmp(event, "update running") == 0 || strcmp(event, "update completed") == 0)
		return CLASS_ROUTINE;

	/* This event only repeats the error of one of its datasets. */
	if (strcmp(event, "update failed") == 0)
		return CLASS_WARNING;
	if (strcmp(level, "error") == 0)
	{
		/* Retries and schedules can give the same error without end. */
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
	EventRow row = {.at = at,
					.role = GetUserId(),
					.level = level,
					.event = event,
					.message = message};

	row.class = classify(update, dataset, level, event, message);
	row.id = catalog_next_id("event_id");
	row.serial = take_serial(row.class, row.id);
	row.details = DirectFunctionCall1(jsonb_in, CStringGetDatum(details ? details : "{}"));
	if (update != NULL)
	{
		row.update_id = update->id;
		row.role = update->role;
	}
	if (dataset != NULL)
	{
		row.dataset_id = dataset->id;
		row.dataset = dataset->name;
	}

	retention_trim_events(CLASS_ROUTINE, row.id);
	if (row.class != CLASS_ROUTINE)
		retention_trim_events(row.class, row.serial);
	catalog_insert(&event_table, &row);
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
	EventRow row;

	catalog_open(&scan, &event_table, "event_dataset_idx");
	catalog_where(&scan, Int32GetDatum(dataset->id));
	scan.is_backward = true;
	while (!found && catalog_next(&scan, &row) && row.at >= since)
		found = strcmp(row.event, event) == 0;
	catalog_close(&scan);
	return found;
}

/* An event's details as a JSON object, without the arguments that are NULL. */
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

/* Put an error on record.  Call in a short transaction after the one that failed. */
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
 * Have a background task put an update's failure on record.  This is called while the error is
 * being handled, so it reads no catalog.  The dataset is the one being worked on, or NULL.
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

/* The task that update_record_failure() starts. */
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

/* Raise a warning and put it on record.  The detail may be NULL. */
void
event_warn(const Update *update, const Dataset *dataset, const char *event, const char *message,
		   const char *detail, const char *hint)
{
	ereport(WARNING, errcode(ERRCODE_WARNING), errmsg("%s: %s", dataset->name, message),
			detail ? errdetail("%s", detail) : 0, errhint("%s", hint));
	event_add(update, dataset, "warning", event, message, details_json(NULL, detail, hint, NULL));
}
