/*
 * Loading the library.  It works the same whether or not it was preloaded.
 */
#include "postgres.h"

#include <limits.h>

#include "fmgr.h"
#include "utils/guc.h"

#include "capture/buffer.h"
#include "capture/trigger.h"
#include "ivm/step/choice.h"
#include "pipeline/plan.h"
#include "shmem/shared_state.h"
#include "shmem/wake.h"
#include "util/extension.h"
#include "util/settings.h"
#include "worker/launcher.h"

PG_MODULE_MAGIC;

#define DEFAULT_EVENT_RETENTION (30 * 24 * 60 * 60)
#define DEFAULT_MAX_LOG_SIZE (1024 * 1024)
#define DEFAULT_PLAN_CACHE_SIZE (64 * 1024)
#define DEFAULT_MAX_EVENTS 1000000
#define DEFAULT_POLL_INTERVAL 1000
#define DEFAULT_KAFKA_TIMEOUT 10000
#define DEFAULT_BUCKET_TIMEOUT 20000

int dlt_event_retention = DEFAULT_EVENT_RETENTION;
int dlt_max_log_size = DEFAULT_MAX_LOG_SIZE;
int dlt_plan_cache_size = DEFAULT_PLAN_CACHE_SIZE;
int dlt_max_events = DEFAULT_MAX_EVENTS;
int dlt_poll_interval = DEFAULT_POLL_INTERVAL;
int dlt_kafka_timeout = DEFAULT_KAFKA_TIMEOUT;
int dlt_bucket_timeout = DEFAULT_BUCKET_TIMEOUT;
bool dlt_fill_on_define = true;
bool dlt_script_error_prefix = true;
char *dlt_smtp_url = NULL;
char *dlt_mail_from = NULL;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	choice_define_setting();
	DefineCustomIntVariable("dlt.event_retention", "How long updates and events are kept.",
							"-1 keeps them forever.", &dlt_event_retention, DEFAULT_EVENT_RETENTION,
							-1, INT_MAX, PGC_SUSET, GUC_UNIT_S, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"dlt.max_log_size", "How much of a table's change log may wait for one materialized view.",
		"Past this the view is rebuilt instead. -1 sets no limit.", &dlt_max_log_size,
		DEFAULT_MAX_LOG_SIZE, -1, INT_MAX, PGC_SUSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("dlt.plan_cache_size",
							"How much memory a session keeps for plans between refreshes.", NULL,
							&dlt_plan_cache_size, DEFAULT_PLAN_CACHE_SIZE, 0, MAX_KILOBYTES,
							PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("dlt.max_events", "How many events of each class are kept.", NULL,
							&dlt_max_events, DEFAULT_MAX_EVENTS, 1, INT_MAX, PGC_SUSET, 0, NULL,
							NULL, NULL);
	DefineCustomIntVariable(
		"dlt.poll_interval",
		"How often a continuous pipeline looks for what no commit tells of, such as files.", NULL,
		&dlt_poll_interval, DEFAULT_POLL_INTERVAL, 10, INT_MAX, PGC_SUSET, GUC_UNIT_MS, NULL, NULL,
		NULL);
	DefineCustomIntVariable("dlt.kafka_timeout",
							"How long to wait for a Kafka server or a schema registry to answer.",
							NULL, &dlt_kafka_timeout, DEFAULT_KAFKA_TIMEOUT, 100, INT_MAX,
							PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable("dlt.bucket_timeout",
							"How long a request to a bucket is retried while it fails.", NULL,
							&dlt_bucket_timeout, DEFAULT_BUCKET_TIMEOUT, 100, INT_MAX, PGC_USERSET,
							GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomBoolVariable(
		"dlt.fill_on_define",
		"Refreshes a dataset as soon as a definition has emptied it or given it an empty column.",
		NULL, &dlt_fill_on_define, true, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("dlt.script_error_prefix",
							 "Starts the message of an error in a script with its line and column.",
							 "If off, the place is in the error's field for an internal position.",
							 &dlt_script_error_prefix, true, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("dlt.smtp_url", "The relay that mail is sent through.", NULL,
							   &dlt_smtp_url, "", PGC_SUSET, GUC_SUPERUSER_ONLY | GUC_NO_SHOW_ALL,
							   NULL, NULL, NULL);
	DefineCustomStringVariable("dlt.mail_from", "The address that mail is sent from.", NULL,
							   &dlt_mail_from, "dlt@localhost", PGC_SUSET, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved("dlt");

	extension_init();
	shared_state_init();
	wake_init();
	launcher_register();
	buffer_init();
	capture_init();
	plan_init();
}
