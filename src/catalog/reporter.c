/*
 * Starting the task that tells Kafka how far this database's flows have read.
 *
 * The task, in source/kafka/reporter.c, goes by what has committed.  So one too many does no harm,
 * and nobody waits for it.  If no worker is free, the next refresh starts one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/timestamp.h"

#include "catalog/flow.h"
#include "catalog/reporter.h"
#include "util/compat.h"
#include "util/settings.h"
#include "util/task.h"

/* A continuous update reports progress at most once in so many polls, and else once a minute. */
#define POLLS_PER_REPORT 5
#define IDLE_REPORT_MS 60000

/* Brokers may refuse every report, so a process has that logged only this often. */
#define LOG_MS (3600 * 1000)

static bool is_wanted = false;
static bool has_news = false;	/* since this process last started the task */
static bool has_failed = false; /* so the next good reading is news */
static TimestampTz started_at = 0;
static TimestampTz logged_at = 0;
static TimestampTz lacked_slot_at = 0; /* when that was last logged */

static void
start_task(void)
{
	TimestampTz now = GetCurrentTimestamp();
	bool logs = TimestampDifferenceExceeds(logged_at, now, LOG_MS);

	if (task_start("dlt offset reporter", "dlt_report_offsets",
				   psprintf(REPORTER_ARGUMENT, GetTopTransactionIdIfAny(), logs)))
	{
		has_news = false;
		started_at = now;
		if (logs)
			logged_at = now;
	}

	/* A flow that has failed may read only topics that are not reported on. */
	else if (!has_failed && TimestampDifferenceExceeds(lacked_slot_at, now, LOG_MS))
	{
		ereport(LOG, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not report offsets to Kafka: no background worker is free"),
				errhint("Raise max_worker_processes."));
		lacked_slot_at = now;
	}
}

/* Nothing may fail after commit, so the task starts before, and waits for the transaction. */
static void
at_transaction_end(XactEvent event, void *arg)
{
	bool starts = is_wanted && event == XACT_EVENT_PRE_COMMIT;

	is_wanted = false;
	if (starts)
		start_task();
}

static void
start_at_commit(void)
{
	static bool is_registered = false;

	if (!is_registered)
		RegisterXactCallback(at_transaction_end, NULL);
	is_registered = is_wanted = true;
}

/*
 * Call when a flow has read a topic that is reported on.  A report follows the commit if one is
 * due.
 */
void
reporter_note_reading(bool is_continuous, bool has_moved)
{
	int pause_ms = IDLE_REPORT_MS;

	has_news |= has_moved || has_failed;
	has_failed = false;
	if (has_news)
		pause_ms = (int) Min((int64) dlt_poll_interval * POLLS_PER_REPORT, IDLE_REPORT_MS);
	if (!is_continuous || TimestampDifferenceExceeds(started_at, GetCurrentTimestamp(), pause_ms))
		start_at_commit();
}

/* Call in the transaction that puts the dataset's failure on record.  The dataset may be NULL. */
void
reporter_note_failure(const Dataset *dataset)
{
	if (dataset == NULL)
		return;
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		if (flow->topics == NIL)
			continue;
		has_failed = true;
		start_at_commit();
	}
}
