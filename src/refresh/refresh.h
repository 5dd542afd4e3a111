/*
 * Refreshing the datasets that a selector names.
 */
#ifndef DLT_REFRESH_H
#define DLT_REFRESH_H

#include "catalog/dataset.h"
#include "pipeline/selector.h"
#include "write/writer.h"

typedef struct RefreshItem
{
	Dataset *dataset;
	bool is_selected;
	bool is_skipped;
	bool is_full;
	List *flows; /* of FlowPlan */
	Tally tally;
	int64 microseconds;
} RefreshItem;

typedef struct RefreshRequest
{
	const char *selector;
	bool full_refresh;
	bool upstream;
	bool allow_loss;

	/* Called for each dataset once it is done, under the refresh's snapshot; may be NULL. */
	void (*report)(const RefreshItem *item, void *arg);
	void *arg;
} RefreshRequest;

extern void refresh_run(const RefreshRequest *request);
extern void refresh_postpone_references(List *items);
extern List *refresh_decide_full(Selection selection, bool allow_loss);

#endif
