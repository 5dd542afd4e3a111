/*
 * Writing a segment of one key's versions over those that are stored.
 *
 * history.c goes through the key's moments in order.  It reports the stored versions that it meets,
 * and the versions that there should be.  A stored and a computed version with the same start are
 * the same row, which is updated if they differ; a stored one without a partner is deleted.
 *
 * The last computed version is "pending".  It is not written until the next one starts, because
 * that replaces it if it starts at the same moment.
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
	self->writer = keyed_writer_open(layout, tally);
	self->finder = finder_open(layout->table, true);
	self->whole = row_key_create(desc, row_first_columns(desc->natts), MATCH_IMAGE);
	self->spare = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->pending = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	return self;
}

/* Begin a segment. stored is the version that comes before it, or NULL. */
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

/* Note that the stored version at tid starts at the present moment. */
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

/*
 * Pair the stored version that starts at this moment with the pending one, or else delete it.  Call
 * before going on from a moment, unless the segment ends before it.
 */
void
versions_leave_moment(Versions *self, const Datum *moment)
{
	if (!tid_is_valid(&self->met_tid))
		return;
	if (starts_at(self, moment))
		self->pending_tid = self->met_tid;
	else
		keyed_writer_delete(self->writer, &self->met_tid);
	ItemPointerSetInvalid(&self->met_tid);
}

/* Replace the pending version.  The arguments may point into the old one, hence the second slot. */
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

/* Start a version at the event's moment.  The version before must have ended. */
void
versions_start(Versions *self, TupleTableSlot *event)
{
	const Datum *moment = event_sequence(self->layout, event);

	if (!starts_at(self, moment))
		versions_flush(self);
	set_pending(self, event, *moment, NULL);
}

/*
 * End the pending version at a moment, or leave it current if that is NULL.  It takes the values of
 * its last event.
 */
void
versions_end(Versions *self, TupleTableSlot *last_event, const Datum *moment)
{
	Assert(!TTS_EMPTY(self->pending));
	set_pending(self, last_event, *event_sequence(self->layout, self->pending), moment);
}

/* Does the table already have the pending version, byte for byte? */
static bool
is_stored(Versions *self)
{
	if (!tid_is_valid(&self->pending_tid))
		return false;
	finder_fetch(self->finder, &self->pending_tid);
	return row_key_equal(self->whole, self->finder->row, self->pending);
}

/* Write the pending version, if it differs.  versions_end() must have been called for it. */
void
versions_flush(Versions *self)
{
	if (!TTS_EMPTY(self->pending) && self->may_differ && !is_stored(self))
		keyed_writer_put(self->writer, &self->pending_tid, self->pending);
	ExecClearTuple(self->pending);
	ItemPointerSetInvalid(&self->pending_tid);
}

void
versions_close(Versions *self)
{
	finder_close(self->finder);
	keyed_writer_close(self->writer);
}

/* Has any version of this history ended? */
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
