/*
 * Loading the library.  It works the same whether or not it was preloaded.
 */
#include "postgres.h"

#include <limits.h>

#include "fmgr.h"
#include "utils/guc.h"

#include "capture/buffer.h"
#include "capture/trigger.h"
#include "pipeline/plan.h"
#include "util/settings.h"

PG_MODULE_MAGIC;

#define DEFAULT_EVENT_RETENTION (30 * 24 * 60 * 60)
#define DEFAULT_MAX_LOG_SIZE (1024 * 1024)

int dlt_event_retention = DEFAULT_EVENT_RETENTION;
int dlt_max_log_size = DEFAULT_MAX_LOG_SIZE;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	DefineCustomIntVariable("dlt.event_retention", "How long updates and events are kept.",
							"-1 keeps them forever.", &dlt_event_retention, DEFAULT_EVENT_RETENTION,
							-1, INT_MAX, PGC_SUSET, GUC_UNIT_S, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"dlt.max_log_size", "How much of a table's change log may wait for one materialized view.",
		"Past this the view is rebuilt instead. -1 sets no limit.", &dlt_max_log_size,
		DEFAULT_MAX_LOG_SIZE, -1, INT_MAX, PGC_SUSET, GUC_UNIT_KB, NULL, NULL, NULL);
	MarkGUCPrefixReserved("dlt");

	buffer_init();
	trigger_init();
	plan_init();
}
