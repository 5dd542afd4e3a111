/*
 * Telling listeners what becomes of background updates.
 *
 * Anyone may listen, so a notification has ids, names and states, and never an error's text.  A
 * full queue would fail the commit, so while a listener lets it fill, notifications are left out.
 */
#include "postgres.h"

#include "commands/async.h"
#include "utils/fmgrprotos.h"
#include "utils/json.h"

#include "catalog/event.h"
#include "worker/announce.h"

#define CHANNEL "dlt_events"
#define MAX_QUEUE_USAGE 0.5
#define MAX_PAYLOAD_BYTES 7900

static void
notify(const Update *update, const char *dataset, const char *state)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfo(&json, "{\"update_id\": " INT64_FORMAT ", \"state\": \"%s\", \"pipeline\": ",
					 update->id, state);
	escape_json(&json, update->pipeline);
	if (dataset != NULL)
	{
		appendStringInfoString(&json, ", \"dataset\": ");
		escape_json(&json, dataset);
	}
	appendStringInfoChar(&json, '}');
	if (json.len <= MAX_PAYLOAD_BYTES &&
		DatumGetFloat8(DirectFunctionCall1(pg_notification_queue_usage, 0)) < MAX_QUEUE_USAGE)
		Async_Notify(CHANNEL, json.data);
}

/* The update has just come into its state.  This also adds an event. */
void
announce_state(const Update *update)
{
	const char *state = update_state_name(update->state);

	event_add(update, NULL, update->state == UPDATE_FAILED ? "error" : "info",
			  psprintf("update %s", state),
			  update->error ?
				  update->error :
				  psprintf("the update of pipeline \"%s\" is %s", update->pipeline, state),
			  NULL);
	notify(update, NULL, state);
}

void
announce_dataset(const Update *update, const char *dataset, const char *state)
{
	notify(update, dataset, state);
}
