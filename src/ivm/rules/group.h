/*
 * Updating the accumulators of one group.
 */
#ifndef DLT_GROUP_H
#define DLT_GROUP_H

#include "executor/tuptable.h"

#include "ivm/rules/cell.h"
#include "util/row.h"

/* What all groups of a step share. */
typedef struct GroupRules
{
	const Step *step;
	RowKey *key_image;
	int cell_count;
	CellRule *cells; /* one for each accumulator */
	bool may_mix;
	bool has_opaque;
	MemoryContext context; /* where groups live */

	/* The keys and accumulators of the group that was last finished. */
	Datum *values;
	bool *nulls;
	TupleTableSlot *state;
} GroupRules;

/* What a delta does to one group. */
typedef struct GroupChange
{
	uint64 key_hash;
	Datum *key;
	bool *key_nulls;
	bool has_removals;
	bool is_mixed; /* its key has come with different bytes */
	bool has_lost_extreme;
	bool needs_rescan; /* the accumulators alone cannot tell its other values */
	Cell cells[FLEXIBLE_ARRAY_MEMBER];
} GroupChange;

extern GroupRules *group_rules(const Step *step);
extern GroupChange *group_begin(const GroupRules *rules, TupleTableSlot *row);
extern void group_add(const GroupRules *rules, GroupChange *group, TupleTableSlot *row,
					  int64 weight);
extern TupleTableSlot *group_key(const GroupRules *rules, const GroupChange *group);
extern int64 group_finish(const GroupRules *rules, GroupChange *group, TupleTableSlot *stored);
extern void group_set_extremes(const GroupRules *rules, TupleTableSlot *extremes);
extern TupleTableSlot *group_state(const GroupRules *rules);

#endif
