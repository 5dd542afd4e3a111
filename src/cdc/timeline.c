/*
 * The stored events of one key of a history, in order.
 *
 * A "timeline" is a merge of two index scans: the key's versions, and its rows in the ledger.  Most
 * versions come whole from a single event, which their row implies.  The ledger holds all other
 * events.  So a version implies an event if, and only if, the ledger has none at its start.
 *
 * A stored upsert has all the values of the row as it left it, whether it gave them or not, so a
 * replay can begin anywhere.  A timeline sees both tables as they were when it was opened.
 */
#include "postgres.h"

#include "cdc/ledger.h"
#include "cdc/timeline.h"
#include "util/compat.h"
#include "util/value.h"

/* Open a timeline. key_count is about how often timeline_find_last_onward() will be called. */
Timeline *
timeline_open(const Layout *layout, int64 key_count)
{
	Timeline *self = palloc0(sizeof(Timeline));

	self->layout = layout;
	self->ledger = ledger_target(layout);
	self->versions = finder_open_for_keys(layout->table, key_count);
	self->entries = finder_open_for_keys(self->ledger, key_count);
	self->implied = MakeSingleTupleTableSlot(layout->desc, &TTSOpsVirtual);
	return self;
}

static bool
find_first(Finder *finder, TupleTableSlot *key, StrategyNumber strategy, const Datum *moment)
{
	if (finder == NULL)
		return false;
	finder_seek_range(finder, key, strategy, moment);
	return finder_next(finder);
}

static void
seek_both(Timeline *self, TupleTableSlot *key, StrategyNumber strategy, const Datum *moment)
{
	self->has_version = find_first(self->versions, key, strategy, moment);
	self->has_entry = find_first(self->entries, key, strategy, moment);
}

/* Compare the start of the version that was found with the moment of the ledger's row. */
static int
compare_found(const Timeline *self)
{
	Assert(self->has_version && self->has_entry);
	return layout_compare_moments(self->layout, event_sequence(self->layout, self->versions->row),
								  event_sequence(self->layout, self->entries->row));
}

/* Set the public fields.  A version that is shown without a row of the ledger implies its event. */
static void
show(Timeline *self, bool shows_entry, bool shows_version)
{
	const Layout *layout = self->layout;

	self->version = shows_version ? self->versions->row : NULL;
	self->version_tid = shows_version ? &self->versions->stored->tts_tid : NULL;
	self->event = shows_entry ? self->entries->row : NULL;
	self->entry_tid = shows_entry ? &self->entries->stored->tts_tid : NULL;
	if (shows_entry || !shows_version)
		return;

	/* A version has only the first part of the sequence, so it cannot imply a longer one. */
	if (layout->sequence_count > 1)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the events of a version in %s are missing", layout->dataset->name),
				errdetail("The version has %s.", row_describe(self->version, layout->key_count)),
				errhint("To start over, refresh with full_refresh => true."));
	self->event = self->implied;
	row_store(self->event, self->version, layout->width + 1);
	event_set_kind(layout, self->event, EVENT_START);
	self->event->tts_isnull[layout->kind_column] = false;
	self->event->tts_isnull[layout->given_column] = true;
}

static void
show_latest(Timeline *self)
{
	show(self, self->has_entry && (!self->has_version || compare_found(self) <= 0),
		 self->has_version);
}

/*
 * Go to the key's last event and last version, or to the last before a moment if one is given.  The
 * timeline cannot advance from there.
 */
void
timeline_find_last(Timeline *self, TupleTableSlot *key, const Datum *before)
{
	seek_both(self, key, before ? BTLessStrategyNumber : InvalidStrategy, before);
	show_latest(self);
}

static bool
find_onward(Finder *finder, TupleTableSlot *key)
{
	if (finder == NULL)
		return false;
	finder_seek_onward(finder, key);
	return finder_next(finder);
}

/* Like timeline_find_last() with no moment, but faster.  Keys must come in ascending order. */
void
timeline_find_last_onward(Timeline *self, TupleTableSlot *key)
{
	self->has_version = find_onward(self->versions, key);
	self->has_entry = find_onward(self->entries, key);
	show_latest(self);
}

static void
show_earliest(Timeline *self)
{
	int order = self->has_version && self->has_entry ? compare_found(self) : 0;

	show(self, self->has_entry && order >= 0, self->has_version && order <= 0);
}

/*
 * Show the key's first event from a moment on.  Each version is shown once, with the first event
 * at the moment that it starts.  The arguments must last as long as the timeline advances.
 */
void
timeline_seek(Timeline *self, TupleTableSlot *key, const Datum *moment)
{
	seek_both(self, key, BTGreaterEqualStrategyNumber, moment);
	show_earliest(self);
}

static bool
find_earliest(Finder *finder, TupleTableSlot *key)
{
	if (finder == NULL)
		return false;
	finder_seek_range(finder, key, InvalidStrategy, NULL);
	finder->direction = ForwardScanDirection;
	return finder_next(finder);
}

/* Like timeline_seek(), from the beginning of time. */
void
timeline_seek_first(Timeline *self, TupleTableSlot *key)
{
	self->has_version = find_earliest(self->versions, key);
	self->has_entry = find_earliest(self->entries, key);
	show_earliest(self);
}

void
timeline_advance(Timeline *self)
{
	if (self->version != NULL)
		self->has_version = finder_next(self->versions);
	if (self->entry_tid != NULL)
		self->has_entry = finder_next(self->entries);
	show_earliest(self);
}

/* Go past the end, so that there is no event and no version. */
void
timeline_stop(Timeline *self)
{
	show(self, false, false);
}

void
timeline_close(Timeline *self)
{
	finder_close(self->versions);
	finder_close(self->entries);
}
