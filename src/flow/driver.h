/*
 * Refreshing some datasets in one transaction.
 */
#ifndef DLT_FLOW_DRIVER_H
#define DLT_FLOW_DRIVER_H

#include "catalog/dataset.h"
#include "catalog/update.h"
#include "write/writer.h"

typedef struct RefreshItem
{
	Dataset *dataset;
	bool is_selected;
	bool is_skipped; /* it is neither locked nor run */
	bool is_full;
	List *flows; /* of FlowPlan */
	Tally tally;
	int64 microseconds;
	int64 expired;	  /* rows, which the tally counts as deleted */
	int32 awaited_id; /* a reader for which expired rows are kept, or 0 */
} RefreshItem;

typedef struct Driver
{
	Update *update;
	List *items;	/* in dependency order */
	List *full_ids; /* of the datasets that the update refreshes fully, here or in another job */
	bool allow_loss;
	bool loss_is_failure; /* a refusal to lose rows is the dataset's fault, and not just the call's
						   */

	/* The caller's hooks, which run under the snapshot, or NULL.  The last two wait for all items.
	 */
	void (*before_item)(RefreshItem *item, void *arg);
	void (*after_item)(RefreshItem *item, void *arg);
	void (*after_all)(void *arg);
	void *arg;

	const Dataset *current; /* whose fault an error is, if anyone's */
	TimestampTz failed_at;	/* no later than that error was raised */
	List *changed_again;	/* the tables that the second round has written */
	bool has_more;			/* a part of some backlog has been left */
} Driver;

extern void driver_add_error_context(void *driver);
extern void driver_plan(Driver *driver);
extern void driver_check_losses(Driver *driver);
extern void driver_run(Driver *driver);

#endif
