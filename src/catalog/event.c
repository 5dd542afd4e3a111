/*
 * The record of events.
 *
 * Rows here are only inserted and, past dlt.event_retention or dlt.max_events, deleted, so nobody
 * waits to write them.  A failure rolls its transaction back, so a background task puts it on
 * record.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/value.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "catalog/event.h"
#include "catalog/table.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/settings.h"
#include "util/task.h"

/* Bounds the time that one refresh spends on retention. */
#define EXPIRED_PER_UPDATE 10000
#define EVENTS_PER_TRIM 100

/* Both tables start with an id and the time that retention goes by. */
enum
{
	COL_ID,
	COL_AT
};

enum
{
	EVENT_UPDATE_ID = COL_AT + 1,
	EVENT_ROLE,
	EVENT_DATASET_ID,
	EVENT_DATASET,
	EVENT_LEVEL,
	EVENT_EVENT,
	EVENT_MESSAGE,
	EVENT_DETAILS
};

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
	FAILURE_FIELDS
};

PGDLLEXPORT void dlt_record_failure(const char *argument);

/* An update that is still active has no time, and stays. */
static void
delete_expired(const char *table, const char *index, int64 first_kept_id)
{
	TimestampTz cutoff = dlt_event_retention < 0 ?
							 DT_NOBEGIN :
							 GetCurrentTimestamp() - (dlt_event_retention * USECS_PER_SEC);
	CatalogScan scan;

	catalog_open(&scan, table, index);
	for (int i = 0; i < EXPIRED_PER_UPDATE && catalog_next(&scan); i++)
	{
		if (scan.row.nulls[COL_AT])
			continue;
		if ((DatumGetTimestampTz(scan.row.values[COL_AT]) >= cutoff &&
			 DatumGetInt64(scan.row.values[COL_ID]) >= first_kept_id) ||
			!catalog_try_delete(&scan))
			break;
	}
	catalog_close(&scan);
}

void
event_delete_expired(void)
{
	delete_expired("update", "update_pkey", 0);
	delete_expired("event", "event_pkey", 0);
}

void
update_record_success(Update *update)
{
	event_delete_expired();
	update_end(update, UPDATE_COMPLETED, NULL);
}

static void
add_at(TimestampTz at, const Update *update, const Dataset *dataset, const char *level,
	   const char *event, const char *message, const char *details)
{
	int64 id = catalog_next_id("event_id");
	CatalogRow row = {0};
	CatalogScan scan;

	/* A continuous pipeline can add hundreds each second. */
	if (id % EVENTS_PER_TRIM == 0)
		delete_expired("event", "event_pkey", id - dlt_max_events);
	row.values[COL_ID] = Int64GetDatum(id);
	row.values[COL_AT] = TimestampTzGetDatum(at);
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
	while (!found && catalog_next(&scan))
		found = DatumGetTimestampTz(scan.row.values[COL_AT]) >= since &&
				string_equal(catalog_get_text(&scan.row, EVENT_EVENT), event);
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

/* Call in a transaction after the one that failed. */
void
event_add_error(const Update *update, const Dataset *dataset, const ErrorData *error)
{
	event_add(update, dataset, "error", update_state_name(state_after(error)), error->message,
			  error_details(error));
}

/*
 * Called while the error is being handled, so it reads no catalog.  The dataset is the one
 * being worked on, or NULL.
 */
void
update_record_failure(const Update *update, const Dataset *dataset, const ErrorData *error)
{
	char *fields[FAILURE_FIELDS];
	List *nodes = NIL;

	fields[FAILURE_UPDATE_ID] = psprintf(INT64_FORMAT, update->id);
	fields[FAILURE_STARTED_AT] = psprintf(INT64_FORMAT, update->started_at);
	fields[FAILURE_AT] = psprintf(INT64_FORMAT, GetCurrentTimestamp());
	fields[FAILURE_ROLE] = psprintf("%u", update->role);
	fields[FAILURE_PIPELINE] = update->pipeline;
	fields[FAILURE_SELECTOR] = update->selector;
	fields[FAILURE_FULL_REFRESH] = update->full_refresh ? "true" : NULL;
	fields[FAILURE_DATASET_ID] = dataset ? psprintf("%d", dataset->id) : NULL;
	fields[FAILURE_DATASET] = dataset ? dataset->name : NULL;
	fields[FAILURE_STATE] = psprintf("%d", state_after(error));
	fields[FAILURE_MESSAGE] = error->message ? error->message : "unknown error";
	fields[FAILURE_DETAILS] = error_details(error);
	for (int i = 0; i < FAILURE_FIELDS; i++)
		nodes = lappend(nodes, fields[i] ? makeString(fields[i]) : NULL);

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

	update_end(&update, pg_strtoint32(fields[FAILURE_STATE]), fields[FAILURE_MESSAGE]);
	add_at(pg_strtoint64(fields[FAILURE_AT]), &update, dataset.name ? &dataset : NULL, "error",
		   update_state_name(update.state), fields[FAILURE_MESSAGE], fields[FAILURE_DETAILS]);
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
