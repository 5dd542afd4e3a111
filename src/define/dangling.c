/*
 * Forgetting, on behalf of a refresh, the datasets that a restore left out.
 *
 * Removing their readers locks out the writers of the tables that they read, which a refresh must
 * not do in its own transaction.
 */
#include "postgres.h"

#include "define/dangling.h"
#include "define/drop.h"
#include "util/retry.h"
#include "util/task.h"

PGDLLEXPORT void dlt_drop_dangling(const char *argument);

static void
drop_all(void *arg)
{
	drop_dangling_datasets();
}

static void
drop_briefly(void *arg)
{
	retry_run_briefly(drop_all, NULL);
}

void
dlt_drop_dangling(const char *argument)
{
	task_do_unless_locked(drop_briefly, NULL);
}

/* If the task fails, the next refresh starts another. */
void
dangling_drop_in_task(void)
{
	if (dataset_dangling() != NIL)
		task_run("dlt capture upkeep", "dlt_drop_dangling", "");
}
