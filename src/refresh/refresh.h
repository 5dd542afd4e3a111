/*
 * Refreshing the datasets that a selector names.
 */
#ifndef DLT_REFRESH_H
#define DLT_REFRESH_H

#include "flow/driver.h"
#include "pipeline/selector.h"

typedef struct RefreshRequest
{
	const char *selector;
	bool full_refresh;
	bool upstream;
	bool allow_loss;
	bool is_for_definition; /* a failure undoes that too, and so is not put on record */

	/* Called for each dataset once it is done, under the refresh's snapshot; may be NULL. */
	void (*report)(const RefreshItem *item, int64 microseconds, void *arg);
	void (*forget_reports)(void *arg); /* the refresh starts again; NULL if report is */

	/* Likewise before each dataset is run, and after all have been. */
	void (*prepare)(RefreshItem *item, void *arg);
	void (*finish)(const Driver *driver, void *arg);
	void *arg;
} RefreshRequest;

extern void refresh_run(const RefreshRequest *request);
extern List *refresh_decide_full(Selection selection, bool allow_loss);

#endif
