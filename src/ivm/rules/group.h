/*
 * Updating the accumulators of one group.
 */
#ifndef DLT_GROUP_H
#define DLT_GROUP_H

#include "executor/tuptable.h"

#include "ivm/step/step.h"
#include "util/row.h"

/* What all groups of a step share. */
typedef struct GroupRules
{
	const Step *step;
	RowKey *key_image;
	FmgrInfo *comparisons; /* by state column, for extremes */
	MemoryContext context; /* where groups live */
} GroupRules;

typedef struct GroupTotals
{
	TupleTableSlot *state;
	NullableDatum *best_added; /* by state column, for extremes */
	NullableDatum *best_removed;
	bool has_removals;
	bool has_lost_extreme;
	bool needs_rescan; /* the accumulators alone cannot tell its other values */
} GroupTotals;

extern GroupRules *group_rules(const Step *step);
extern GroupTotals *group_begin(const GroupRules *rules, TupleTableSlot *stored,
								TupleTableSlot *row);
extern void group_add(const GroupRules *rules, GroupTotals *group, TupleTableSlot *row,
					  int64 weight);
extern void group_set_extremes(const GroupRules *rules, GroupTotals *group,
							   TupleTableSlot *extremes);
extern int64 group_finish(const GroupRules *rules, GroupTotals *group);

#endif
