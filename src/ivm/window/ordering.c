/*
 * The rows that the work on a WINDOW step passes around, and their order.
 *
 * A row's place in its partition is given by the keys of the order and its tie.  The rows of one
 * place are told apart by their copy, so the order is total.  It is stored, and so two rows that do
 * not change never swap.  Comparisons may detoast: call them in a short-lived memory context.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "ivm/window/ordering.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/walk.h"

/* The low bits of a tie that its minor columns get, if it has any. */
#define MINOR_TIE_BITS 24

static TupleDesc
working_desc(const Ordering *ordering)
{
	TupleDesc desc = columns_extend(ordering->step->desc, EXTRA_COUNT);

	TupleDescInitEntry(desc, ordering_extra(ordering, EXTRA_STORED_AT) + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, ordering_extra(ordering, EXTRA_IS_NEW) + 1, NULL, BOOLOID, -1, 0);
	TupleDescInitEntry(desc, ordering_extra(ordering, EXTRA_IS_ANCHOR) + 1, NULL, BOOLOID, -1, 0);
	return desc;
}

Ordering *
ordering_create(const Step *step, bool is_rebuild)
{
	Ordering *ordering = palloc0(sizeof(Ordering));
	const Windowing *window = step->window;

	ordering->step = step;
	ordering->window = window;
	ordering->is_rebuild = is_rebuild;
	if (is_rebuild)
		ordering->desc = columns_first(step->desc, window_call_column(step, 0));
	else
		ordering->desc = working_desc(ordering);
	ordering->input =
		row_key_create(ordering->desc, row_first_columns(window_tie_column(step)), MATCH_IMAGE);
	ordering->tie = row_key_create(ordering->desc, window->tie_columns, MATCH_VALUE);
	ordering->minor_tie = row_key_create(ordering->desc, window->minor_tie_columns, MATCH_VALUE);

	ordering->keys = list_concat_copy(window->partition, window->order);
	ordering->partition_end = list_length(window->partition);
	ordering->order_end = list_length(ordering->keys);
	ordering->keys = lappend(
		ordering->keys, sort_key_create(column_var(step->desc, window_tie_column(step)), false));
	ordering->keys = lappend(
		ordering->keys, sort_key_create(column_var(step->desc, window_copy_column(step)), false));
	ordering->comparators = palloc0(sizeof(SortSupportData) * list_length(ordering->keys));
	foreach_ptr(SortKey, key, ordering->keys)
	{
		SortSupport comparator = &ordering->comparators[foreach_current_index(key)];

		comparator->ssup_cxt = CurrentMemoryContext;
		comparator->ssup_collation = exprCollation(key->value);
		comparator->ssup_nulls_first = key->clause->nulls_first;
		comparator->ssup_attno = (AttrNumber) (sort_key_column(key) + 1);
		PrepareSortSupportFromOrderingOp(key->clause->sortop, comparator);
	}
	return ordering;
}

TupleTableSlot *
ordering_slot(const Ordering *ordering, const TupleTableSlotOps *kind)
{
	return MakeSingleTupleTableSlot(ordering->desc, kind);
}

static uint64
tie_of(const Ordering *ordering, TupleTableSlot *row)
{
	uint64 tie = row_key_hash(ordering->tie, row->tts_values, row->tts_isnull);
	uint64 minor;

	if (ordering->minor_tie->count == 0)
		return tie;
	minor = row_key_hash(ordering->minor_tie, row->tts_values, row->tts_isnull);
	return (tie << MINOR_TIE_BITS) |
		   (murmurhash32((uint32) (minor ^ (minor >> 32))) >> (32 - MINOR_TIE_BITS));
}

/* Make a virtual slot show a row of the input as a new working row, with its tie and a copy of 0.
 */
void
ordering_show_input(const Ordering *ordering, TupleTableSlot *slot, TupleTableSlot *input)
{
	const Step *step = ordering->step;

	row_store(slot, input, ordering->input->count);
	for (int i = ordering->input->count; i < ordering->desc->natts; i++)
	{
		slot->tts_values[i] = (Datum) 0;
		slot->tts_isnull[i] = i >= window_call_column(step, 0) && i < step->desc->natts;
	}
	slot->tts_values[window_tie_column(step)] = UInt64GetDatum(tie_of(ordering, slot));
	if (!ordering->is_rebuild)
		slot->tts_values[ordering_extra(ordering, EXTRA_IS_NEW)] = BoolGetDatum(true);
}

/* Begin a sort of working rows by all of the keys. */
Tuplesortstate *
ordering_sorter(const Ordering *ordering)
{
	int count = list_length(ordering->keys);
	AttrNumber *columns = palloc(sizeof(AttrNumber) * count);
	Oid *operators = palloc(sizeof(Oid) * count);
	Oid *collations = palloc(sizeof(Oid) * count);
	bool *nulls_first = palloc(sizeof(bool) * count);

	for (int i = 0; i < count; i++)
	{
		columns[i] = ordering->comparators[i].ssup_attno;
		operators[i] = ((SortKey *) list_nth(ordering->keys, i))->clause->sortop;
		collations[i] = ordering->comparators[i].ssup_collation;
		nulls_first[i] = ordering->comparators[i].ssup_nulls_first;
	}
	return tuplesort_begin_heap(ordering->desc, count, columns, operators, collations, nulls_first,
								work_mem, NULL, TUPLESORT_NONE);
}

static int
compare(const Ordering *ordering, TupleTableSlot *a, TupleTableSlot *b, int first, int end)
{
	slot_getallattrs(a);
	slot_getallattrs(b);
	for (int i = first; i < end; i++)
	{
		SortSupport comparator = &ordering->comparators[i];
		int column = comparator->ssup_attno - 1;
		int order = ApplySortComparator(a->tts_values[column], a->tts_isnull[column],
										b->tts_values[column], b->tts_isnull[column], comparator);

		if (order != 0)
			return order;
	}
	return 0;
}

bool
ordering_same_partition(const Ordering *ordering, TupleTableSlot *a, TupleTableSlot *b)
{
	return compare(ordering, a, b, 0, ordering->partition_end) == 0;
}

/* The comparisons from here on are for rows of one partition. */
bool
ordering_are_peers(const Ordering *ordering, TupleTableSlot *a, TupleTableSlot *b)
{
	return compare(ordering, a, b, ordering->partition_end, ordering->order_end) == 0;
}

int
ordering_compare_places(const Ordering *ordering, TupleTableSlot *a, TupleTableSlot *b)
{
	return compare(ordering, a, b, ordering->partition_end, ordering->order_end + 1);
}

int
ordering_compare_rows(const Ordering *ordering, TupleTableSlot *a, TupleTableSlot *b)
{
	return compare(ordering, a, b, ordering->partition_end, ordering->order_end + 2);
}
