/*
 * The changes to a WINDOW step's input, in the step's order and a place at a time.
 *
 * One sort both orders and nets them.  A change has no copy yet, so that column holds a negative
 * hash of its bytes: rows that cancel then come next to each other, and a change sorts before all
 * stored rows of its place.  It has no ctid either, and that column holds its weight.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "ivm/delta/delta.h"
#include "ivm/window/changes.h"
#include "util/compat.h"

typedef struct Change
{
	TupleTableSlot *row;
	int64 weight;
} Change;

struct SortedChanges
{
	MemoryContext context;
	MemoryContext row_context;
	const Ordering *ordering;
	Tuplesortstate *sort;
	TupleTableSlot *shown;
	TupleTableSlot *next; /* the first change after this place; empty if there is none */
	List *changes;		  /* of Change, reused from place to place */
	int count;			  /* how many of them this place has */
	int64 total;
};

SortedChanges *
sorted_changes_begin(const Ordering *ordering)
{
	SortedChanges *self = palloc0(sizeof(SortedChanges));

	self->context = CurrentMemoryContext;
	self->row_context = AllocSetContextCreate(self->context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	self->ordering = ordering;
	self->sort = ordering_sorter(ordering);
	self->shown = ordering_slot(ordering, &TTSOpsVirtual);
	self->next = ordering_slot(ordering, &TTSOpsMinimalTuple);
	return self;
}

static void
put_change(TupleTableSlot *row, void *arg)
{
	SortedChanges *self = arg;
	const Ordering *ordering = self->ordering;
	TupleTableSlot *shown = self->shown;
	uint64 hash;

	ordering_show_input(ordering, shown, row);
	hash = row_key_hash(ordering->input, shown->tts_values, shown->tts_isnull);
	shown->tts_values[window_copy_column(ordering->step)] =
		Int32GetDatum(-1 - (int32) ((hash ^ (hash >> 32)) & PG_INT32_MAX));
	shown->tts_values[ordering_extra(ordering, EXTRA_STORED_AT)] = Int64GetDatum(row_weight(row));
	tuplesort_puttupleslot(self->sort, shown);
}

/* Return the sink that takes the weighted rows of the input's delta. */
RowSink
sorted_changes_sink(SortedChanges *self)
{
	return (RowSink){put_change, self, true};
}

static Change *
change_at(const SortedChanges *self, int i)
{
	return list_nth(self->changes, i);
}

/* Add a change to those of the present place, netting it against one for the same row. */
static void
add_change(SortedChanges *self, TupleTableSlot *row)
{
	int64 weight;

	slot_getallattrs(row);
	weight = DatumGetInt64(row->tts_values[ordering_extra(self->ordering, EXTRA_STORED_AT)]);
	for (int i = self->count - 1; i >= 0; i--)
	{
		Change *change = change_at(self, i);

		if (!row_key_equal(self->ordering->input, change->row, row))
			continue;
		if ((change->weight += weight) == 0)
		{
			Change *last = change_at(self, --self->count);
			Change cancelled = *change;

			*change = *last;
			*last = cancelled;
		}
		return;
	}
	if (self->count == list_length(self->changes))
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);
		Change *change = palloc(sizeof(Change));

		change->row = ordering_slot(self->ordering, &TTSOpsMinimalTuple);
		self->changes = lappend(self->changes, change);
		MemoryContextSwitchTo(previous);
	}
	ExecCopySlot(change_at(self, self->count)->row, row);
	change_at(self, self->count++)->weight = weight;
}

static bool
next_is_at_place(const SortedChanges *self)
{
	TupleTableSlot *place = change_at(self, 0)->row;

	return ordering_compare_places(self->ordering, self->next, place) == 0 &&
		   ordering_same_partition(self->ordering, self->next, place);
}

/* Go to the next place that has changes.  One that is left over at this place is an error. */
void
sorted_changes_advance(SortedChanges *self)
{
	MemoryContext previous = MemoryContextSwitchTo(self->row_context);

	for (int i = 0; i < self->count; i++)
	{
		if (change_at(self, i)->weight != 0)
			delta_out_of_step();
	}
	self->count = 0;
	while (!TTS_EMPTY(self->next) && (self->count == 0 || next_is_at_place(self)))
	{
		CHECK_FOR_INTERRUPTS();
		add_change(self, self->next);
		(void) tuplesort_gettupleslot(self->sort, true, false, self->next, NULL);
		MemoryContextReset(self->row_context);
	}
	MemoryContextSwitchTo(previous);
}

/* Sort the changes, once all have been put, and go to the first place. */
void
sorted_changes_sort(SortedChanges *self)
{
	tuplesort_performsort(self->sort);
	(void) tuplesort_gettupleslot(self->sort, true, false, self->next, NULL);
	sorted_changes_advance(self);
}

/* A working row that sorts just before the stored rows of this place; NULL after the last place. */
TupleTableSlot *
sorted_changes_place(const SortedChanges *self)
{
	return self->count > 0 ? change_at(self, 0)->row : NULL;
}

/* Is a stored row of this place to go?  That change then counts as done. */
bool
sorted_changes_take_removal(SortedChanges *self, TupleTableSlot *stored)
{
	for (int i = 0; i < self->count; i++)
	{
		Change *change = change_at(self, i);

		if (change->weight < 0 && row_key_equal(self->ordering->input, change->row, stored))
		{
			change->weight++;
			self->total++;
			return true;
		}
	}
	return false;
}

/* A row that comes to this place, in a virtual slot; or NULL.  The caller sets its copy and ctid.
 */
TupleTableSlot *
sorted_changes_take_addition(SortedChanges *self)
{
	for (int i = 0; i < self->count; i++)
	{
		Change *change = change_at(self, i);

		if (change->weight > 0)
		{
			change->weight--;
			self->total++;
			row_store(self->shown, change->row, self->ordering->desc->natts);
			return self->shown;
		}
	}
	return NULL;
}

/* How many rows have been taken. */
int64
sorted_changes_count(const SortedChanges *self)
{
	return self->total;
}

void
sorted_changes_end(SortedChanges *self)
{
	tuplesort_end(self->sort);
	MemoryContextDelete(self->row_context);
}
