/*
 * Removing groups from totals, for a purge or for retention.
 *
 * A group goes with all that is known of it, so a row that arrives later begins it again from zero.
 */
#include "postgres.h"

#include "totals/forget.h"
#include "totals/picture.h"
#include "totals/tables.h"
#include "util/compat.h"
#include "write/finder.h"

/* One of the tables, opened to delete from. */
typedef struct OpenTable
{
	Finder *finder;
	Writer *writer;
} OpenTable;

typedef struct Forgetting
{
	OpenTable *state;
	List *values; /* the tables of the measures with DISTINCT */
	Picture *picture;
} Forgetting;

static OpenTable *
open_table(const Target *target, bool by_tid)
{
	OpenTable *table = palloc(sizeof(OpenTable));

	*table = (OpenTable){finder_open(target, by_tid), writer_open(target->relid, NIL, NULL)};
	return table;
}

/* Only this needs to find a group's values, so their index is made when it is first wanted. */
static OpenTable *
open_values(const Dataset *dataset, const Totals *totals, const Measure *measure)
{
	Target *target = tables_target(dataset, totals, measure);

	target->key =
		row_key_create(target->desc, row_first_columns(totals->step->key_count), MATCH_VALUE);
	target_ensure_index(target);
	return open_table(target, false);
}

static void
forget_group(TupleTableSlot *found, void *arg)
{
	const Forgetting *self = arg;
	bool is_null;
	ItemPointer tid = (ItemPointer) DatumGetPointer(slot_getattr(found, 1, &is_null));
	TupleTableSlot *group;

	finder_fetch(self->state->finder, tid);
	group = self->state->finder->row;
	picture_put(self->picture, group, -1);
	foreach_ptr(OpenTable, table, self->values)
	{
		for (bool has_row = finder_find_key(table->finder, group); has_row;
			 has_row = finder_next_of_key(table->finder, group))
			writer_delete(table->writer, &table->finder->stored->tts_tid);
	}
	writer_delete(self->state->writer, tid);
}

/*
 * Remove the groups that a query from picture_search() has found.  The caller holds the dataset's
 * lock, acts as its owner under the flow's settings, and saves it.
 */
void
forget_groups(Dataset *dataset, const Flow *flow, const Totals *totals, Tuplestorestate *tids,
			  TupleDesc desc, Tally *tally)
{
	Forgetting self = {open_table(tables_target(dataset, totals, NULL), true)};

	foreach_ptr(Measure, measure, totals->measures)
	{
		if (measure->value >= 0)
			self.values = lappend(self.values, open_values(dataset, totals, measure));
	}
	self.picture = picture_begin(dataset, flow, totals, tally);
	(void) sink_drain(tids, desc, (RowSink){forget_group, &self});
	foreach_ptr(OpenTable, table, lappend(self.values, self.state))
	{
		finder_close(table->finder);
		writer_close(table->writer);
	}
	picture_end(self.picture);
	if (!totals_are_shown(dataset, totals))
		picture_draw(dataset, flow, totals, tally);
}
