/*
 * The row that a key had in the target before a message.
 *
 * A scan sees the target as it was when it first looked.  It looks each key up once, unless a
 * history is asked about its past.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "cdc/predecessor.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/value.h"

struct PredecessorScan
{
	const Layout *layout;
	bool has_stream_order;
	int *positions;	   /* for each column of the source, that in the layout; or -1 */
	KeyLookup *lookup; /* NULL until a key is looked up */
	TupleTableSlot *row;

	bool is_looked_up;
	bool shows_last; /* status is as of the key's last event, not an earlier one */
	KeyStatus status;
	int64 newest;
};

/* The source describes the flow's rows, of which the target keeps the named columns. */
PredecessorScan *
predecessors_begin(const Layout *layout, TupleDesc source, List *kept, bool has_stream_order)
{
	PredecessorScan *self = palloc0(sizeof(PredecessorScan));
	List *names = list_concat_copy(layout->dataset->keys, layout->dataset->value_columns);

	self->layout = layout;
	self->has_stream_order = has_stream_order;
	self->positions = palloc(sizeof(int) * source->natts);
	foreach_ptr(char, name, column_names(source))
		self->positions[foreach_current_index(name)] =
			strings_contain(kept, name) ? strings_position(names, name) : -1;
	self->row = MakeSingleTupleTableSlot(source, &TTSOpsVirtual);
	return self;
}

/* Call before asking about another key.  Keys may come in any order. */
void
predecessors_next_key(PredecessorScan *self)
{
	self->is_looked_up = false;
}

static int64
status_position(const PredecessorScan *self)
{
	if (!self->has_stream_order || self->status.sequence == NULL)
		return NO_POSITION;
	return DatumGetInt64(*self->status.sequence);
}

static void
look_up_last(PredecessorScan *self, TupleTableSlot *key)
{
	if (self->lookup == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));

		self->lookup = key_lookup_begin(self->layout, 0, self->has_stream_order);
		MemoryContextSwitchTo(previous);
	}
	self->status = key_lookup_status(self->lookup, key);
	self->newest = status_position(self);
	self->is_looked_up = self->shows_last = true;
}

/* Return the position of the key's last event.  Call in a context that lasts as long as the key. */
int64
predecessors_newest(PredecessorScan *self, TupleTableSlot *key)
{
	if (!self->is_looked_up)
		look_up_last(self, key);
	return self->newest;
}

/* Convert a row of the target to the flow's columns.  Those that the target lacks are null. */
static TupleTableSlot *
as_source_row(const PredecessorScan *self, const TupleTableSlot *stored)
{
	TupleTableSlot *row = ExecStoreAllNullTuple(self->row);

	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, i);
		int position = self->positions[i];
		Oid type;

		if (position < 0 || stored->tts_isnull[position])
			continue;
		type = TupleDescAttr(self->layout->desc, position)->atttypid;
		row->tts_values[i] = stored->tts_values[position];
		row->tts_isnull[i] = false;
		if (type != column->atttypid && type != getBaseType(column->atttypid))
			row->tts_values[i] =
				value_from_text(value_to_text(row->tts_values[i], type), column->atttypid, -1);
	}
	return row;
}

/*
 * Return the key's row as of a position.  A target without history can give only the present row,
 * which may be later.  Call predecessors_newest() first.  The result lasts until the next call.
 */
Predecessor
predecessors_find(PredecessorScan *self, TupleTableSlot *key, int64 position)
{
	Assert(self->is_looked_up);
	if (self->layout->dataset->has_history && self->newest > position)
	{
		self->status = key_lookup_status_before(self->lookup, key, Int64GetDatum(position + 1));
		self->shows_last = false;
	}
	else if (!self->shows_last)
		look_up_last(self, key);
	return (Predecessor){self->shows_last ? self->newest : status_position(self),
						 self->status.row ? as_source_row(self, self->status.row) : NULL,
						 self->status.is_left_out};
}

void
predecessors_end(PredecessorScan *self)
{
	if (self->lookup != NULL)
		key_lookup_end(self->lookup);
}
