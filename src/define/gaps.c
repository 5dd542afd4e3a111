/*
 * The datasets that a call has emptied, or has given a column that is still empty.
 *
 * refresh/fill.c refreshes them before the call returns, so that no reader sees the gap.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "catalog/copies.h"
#include "define/gaps.h"

static bool is_collecting = false;
static List *dataset_ids = NIL; /* in TopMemoryContext */

/* Start to collect.  The caller must call gaps_end(), after an error too. */
void
gaps_begin(void)
{
	is_collecting = true;
}

/* Stop collecting, and return the ids of the datasets. */
List *
gaps_end(void)
{
	List *ids = list_copy(dataset_ids);

	list_free(dataset_ids);
	dataset_ids = NIL;
	is_collecting = false;
	return ids;
}

/* Would a gap in this dataset be filled?  One that was never refreshed has no rows to be missed. */
bool
gaps_will_be_filled(const Dataset *dataset)
{
	/* A copy would hold its locks on production's tables all the while. */
	return is_collecting && !copy_is_one(dataset->relid) &&
		   (dataset->last_refresh != 0 || gaps_include(dataset));
}

/* The id of the first dataset so far, or 0. */
int32
gaps_first(void)
{
	return dataset_ids != NIL ? linitial_int(dataset_ids) : 0;
}

void
gaps_note(const Dataset *dataset)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	if (gaps_will_be_filled(dataset))
		dataset_ids = list_append_unique_int(dataset_ids, dataset->id);
	MemoryContextSwitchTo(previous);
}

bool
gaps_include(const Dataset *dataset)
{
	return list_member_int(dataset_ids, dataset->id);
}
