/*
 * The rows that the work on a WINDOW step passes around, and their order.
 */
#ifndef DLT_WINDOW_ORDERING_H
#define DLT_WINDOW_ORDERING_H

#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

#include "ivm/step/window.h"
#include "util/row.h"

/*
 * A working row has the step's columns and then these, none of which is ever null.  In a rebuild it
 * ends with the copy instead.
 */
typedef enum Extra
{
	EXTRA_STORED_AT, /* the ctid as a number, or 0 for a row that is yet to be inserted */
	EXTRA_IS_NEW,	 /* its input columns are not the stored ones, and it has no results yet */
	EXTRA_IS_ANCHOR, /* the calls go on from its stored results */
	EXTRA_COUNT
} Extra;

typedef struct Ordering
{
	const Step *step;
	const Windowing *window;
	bool is_rebuild;
	TupleDesc desc; /* of a working row */
	RowKey *input;	/* the input's columns, by their bytes */
	RowKey *tie;
	RowKey *minor_tie;

	/* Rows sort by the partition's keys, the order's, the tie and the copy. */
	List *keys; /* of SortKey */
	SortSupport comparators;
	int partition_end;
	int order_end;
} Ordering;

static inline int
ordering_extra(const Ordering *ordering, Extra extra)
{
	return ordering->step->desc->natts + (int) extra;
}

extern Ordering *ordering_create(const Step *step, bool is_rebuild);
extern TupleTableSlot *ordering_slot(const Ordering *ordering, const TupleTableSlotOps *kind);
extern void ordering_show_input(const Ordering *ordering, TupleTableSlot *slot,
								TupleTableSlot *input);
extern Tuplesortstate *ordering_sorter(const Ordering *ordering);

extern bool ordering_same_partition(const Ordering *ordering, TupleTableSlot *a, TupleTableSlot *b);
extern bool ordering_are_peers(const Ordering *ordering, TupleTableSlot *a, TupleTableSlot *b);
extern int ordering_compare_places(const Ordering *ordering, TupleTableSlot *a, TupleTableSlot *b);
extern int ordering_compare_rows(const Ordering *ordering, TupleTableSlot *a, TupleTableSlot *b);

#endif
