/*
 * Writing a stretch of one key's versions over those that are stored.
 *
 * The caller goes through the key's moments in order, and tells of the stored versions that it
 * meets and of the versions that should be.  Those with the same start are the same row.  A version
 * is held back until the next one starts, which takes its place if it starts at the same moment.
 */
#include "postgres.h"

#include "cdc/versions.h"
#include "util/compat.h"

Versions *
versions_open(const Layout *layout, Tally *tally)
{
	Versions *self = palloc0(sizeof(Versions));
	TupleDesc desc = layout->table->desc;

	self->layout = layout;
	self->store = store_open(layout, tally);
	self->finder = finder_open(layout->table, true);
	self->whole = row_key_create(desc, row_first_columns(desc->natts), MATCH_IMAGE);
	self->spare = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->pending = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	return self;
}

/* Begin a stretch, after the stored version that comes before it.  That may be NULL. */
void
versions_resume(Versions *self, TupleTableSlot *stored, ItemPointer tid)
{
	self->may_differ = false;
	ItemPointerSetInvalid(&self->met_tid);
	ItemPointerSetInvalid(&self->pending_tid);
	ExecClearTuple(self->pending);
	if (stored == NULL)
		return;
	ExecCopySlot(self->pending, stored);
	self->pending_tid = *tid;
}

/* A stored version starts at the present moment. */
void
versions_meet(Versions *self, ItemPointer tid)
{
	self->met_tid = *tid;
}

static bool
starts_at(const Versions *self, const Datum *moment)
{
	return !TTS_EMPTY(self->pending) &&
		   layout_compare_moments(self->layout, event_sequence(self->layout, self->pending),
								  moment) == 0;
}

/* Call before going on from a moment, unless the stretch ends before it. */
void
versions_leave_moment(Versions *self, const Datum *moment)
{
	if (!tid_is_valid(&self->met_tid))
		return;
	if (starts_at(self, moment))
		self->pending_tid = self->met_tid;
	else
		store_delete(self->store, &self->met_tid);
	ItemPointerSetInvalid(&self->met_tid);
}

/* The arguments may point into the version that this replaces. */
static void
set_pending(Versions *self, TupleTableSlot *values, Datum start, const Datum *end)
{
	TupleTableSlot *version = self->spare;
	int width = self->layout->width;

	row_store(version, values, width);
	version->tts_values[width] = start;
	version->tts_isnull[width] = false;
	version->tts_values[width + 1] = end ? *end : (Datum) 0;
	version->tts_isnull[width + 1] = end == NULL;
	ExecMaterializeSlot(version);
	self->spare = self->pending;
	self->pending = version;
}

/* The version before must have ended. */
void
versions_start(Versions *self, TupleTableSlot *event)
{
	const Datum *moment = event_sequence(self->layout, event);

	if (!starts_at(self, moment))
		versions_flush(self);
	set_pending(self, event, *moment, NULL);
}

/* The version shows the values that its last event left.  Without a moment it stays current. */
void
versions_end(Versions *self, TupleTableSlot *last_event, const Datum *moment)
{
	set_pending(self, last_event, *event_sequence(self->layout, self->pending), moment);
}

static bool
is_stored(Versions *self)
{
	if (!tid_is_valid(&self->pending_tid))
		return false;
	finder_fetch(self->finder, &self->pending_tid);
	return row_key_equal(self->whole, self->finder->row, self->pending);
}

/* Write the version that is held back, which must have ended. */
void
versions_flush(Versions *self)
{
	if (!TTS_EMPTY(self->pending) && self->may_differ && !is_stored(self))
		store_put(self->store, &self->pending_tid, self->pending);
	ExecClearTuple(self->pending);
	ItemPointerSetInvalid(&self->pending_tid);
}

void
versions_close(Versions *self)
{
	finder_close(self->finder);
	store_close(self->store);
}

/* Has any version ended? */
bool
versions_have_past(const Dataset *dataset)
{
	Finder *finder =
		finder_open(target_create(dataset->relid, list_make1(END_COLUMN), NIL, MATCH_IMAGE), true);
	bool has_past = false;

	while (!has_past && finder_next(finder))
		has_past = !finder->row->tts_isnull[0];
	finder_close(finder);
	return has_past;
}
