/*
 * Whether rebuilding a view is cheaper than working from its changes.
 */
#ifndef DLT_COST_H
#define DLT_COST_H

#include "catalog/dataset.h"

typedef struct CostVerdict
{
	bool rebuilds;
	char *reason; /* with the numbers; NULL if the change was too small to ask */
} CostVerdict;

extern CostVerdict cost_choose(Dataset *dataset, List *cursors);
extern void cost_note_rebuild(Dataset *dataset, List *cursors, int64 microseconds);
extern void cost_note_changes(Dataset *dataset, List *cursors, int64 microseconds);

#endif
