/*
 * Whether rebuilding a view is cheaper than working from its changes.
 */
#ifndef DLT_COST_H
#define DLT_COST_H

#include "catalog/dataset.h"

/*
 * Any attempt may take this many milliseconds of the processor's time, so that the first refresh in
 * a connection does not give up over the filling of caches.  Checks make a build several times
 * slower.
 */
#ifdef USE_ASSERT_CHECKING
#define LEAST_BUDGET_MS 500
#else
#define LEAST_BUDGET_MS 25
#endif

extern char *cost_why_rebuild(Dataset *dataset, List *cursors);
extern char *cost_describe_change(List *cursors);
extern double cost_budget_ms(const Dataset *dataset, List *cursors);
extern void cost_note_overrun(Dataset *dataset, List *cursors);
extern void cost_note_success(Dataset *dataset, List *cursors);
extern void cost_note_rebuild(Dataset *dataset, List *cursors, int64 microseconds);

#endif
