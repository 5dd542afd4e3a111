/*
 * Giving the current rows of a target the values of columns that it has just gained.
 *
 * A new column is no change to a row, so this makes no events, and a history gets no new version.
 * The caller puts all the rows that the flow's query gives now.  A row of the target takes a value
 * only where it has a null, and only from a row that is the same in all else.  If
 * its key is unique too, a row of type 1 gives up another value, which a dropped column has left.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

#include "cdc/ledger.h"
#include "cdc/new_values.h"
#include "cdc/options.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "write/expressions.h"

struct NewValues
{
	Layout *layout;
	Bitmapset *unfilled; /* positions in the layout */
	RowKey *same;		 /* the columns that must agree */
	bool has_unique_keys;
	bool replaces_values;
	Projection *projection;
	Finder *finder;
	Writer *writer;
	TupleTableSlot *filled;
};

/* With has_unique_keys, the key alone tells that two rows are the same. */
NewValues *
new_values_begin(const Dataset *dataset, const Flow *flow, TupleDesc source, bool has_unique_keys,
				 Tally *tally)
{
	NewValues *self = palloc0(sizeof(NewValues));
	Layout *layout = self->layout = layout_create(dataset);
	List *compared = dataset->has_history ? dataset->tracked_columns : dataset->value_columns;
	List *same = NIL;

	foreach_ptr(char, name, dataset->value_columns)
	{
		int position = layout->key_count + foreach_current_index(name);

		if (strings_contain(flow->unfilled, name))
			self->unfilled = bms_add_member(self->unfilled, position);
		else if (strings_contain(compared, name) && !options_is_origin_column(name))
			same = lappend_int(same, position);
	}
	self->has_unique_keys = has_unique_keys;
	self->replaces_values = has_unique_keys && !dataset->has_history && !flow->ignore_null_updates;
	self->same = row_key_create(layout->desc, same, MATCH_VALUE);
	self->projection = projection_create(options_row_expressions(layout, flow, source, true),
										 columns_first(layout->desc, layout->width));
	CommandCounterIncrement();
	self->finder = finder_open(layout->table, false);
	self->writer = writer_open(dataset->relid, layout->table->columns, tally);
	self->filled = MakeSingleTupleTableSlot(layout->table->desc, &TTSOpsVirtual);
	return self;
}

/* Move the finder to the key's current row, unless it has none or that has been filled already. */
static bool
find_current(const NewValues *self, TupleTableSlot *row)
{
	Finder *finder = self->finder;
	bool has_history = self->layout->dataset->has_history;

	if (has_history)
		finder_seek_range(finder, row, InvalidStrategy, NULL);
	else
		finder_seek(finder, row);
	return finder_next_of_key(finder, row) &&
		   (!has_history || version_is_current(self->layout, finder->row)) &&
		   table_tuple_satisfies_snapshot(finder->table, finder->stored, SnapshotSelf);
}

/* A RowCallback for a row of the flow's query. */
void
new_values_put(TupleTableSlot *row, void *new_values)
{
	const NewValues *self = new_values;
	TupleTableSlot *filled = self->filled;
	bool is_changed = false;
	bool is_same;

	row = projection_apply(self->projection, row);
	slot_getallattrs(row);
	if (!find_current(self, row))
		return;
	is_same = row_key_equal(self->same, row, self->finder->row);
	if (!is_same && !self->has_unique_keys)
		return;
	row_store(filled, self->finder->row, filled->tts_tupleDescriptor->natts);
	for (int i = -1; (i = bms_next_member(self->unfilled, i)) >= 0;)
	{
		const FormData_pg_attribute *column = TupleDescAttr(filled->tts_tupleDescriptor, i);

		if (filled->tts_isnull[i] ? row->tts_isnull[i] : !(self->replaces_values && is_same))
			continue;
		if (!filled->tts_isnull[i] && !row->tts_isnull[i] &&
			datum_image_eq(filled->tts_values[i], row->tts_values[i], column->attbyval,
						   column->attlen))
			continue;
		filled->tts_values[i] = row->tts_values[i];
		filled->tts_isnull[i] = row->tts_isnull[i];
		is_changed = true;
	}
	if (is_changed)
		writer_update(self->writer, &self->finder->stored->tts_tid, filled);
}

void
new_values_end(NewValues *self)
{
	const Dataset *dataset = self->layout->dataset;

	writer_close(self->writer);
	finder_close(self->finder);
	CommandCounterIncrement();
	if (dataset->has_history && ledger_takes_events(dataset) && !bms_is_empty(self->unfilled))
		ledger_fill_values(self->layout, bms_next_member(self->unfilled, -1));
}
