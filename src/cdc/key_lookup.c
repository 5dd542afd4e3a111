/*
 * Looking up the status of keys in a target of apply_changes, with or without history.
 *
 * A lookup sees the target as it was when the lookup began.  It takes keys in ascending order,
 * unless it was begun with a count of 0.
 */
#include "postgres.h"

#include "cdc/entries.h"
#include "cdc/key_lookup.h"
#include "cdc/timeline.h"

struct KeyLookup
{
	Timeline *timeline; /* with history; else NULL, and the next two may be set */
	Finder *finder;
	EntryTable *entries;
};

/*
 * Begin looking up about key_count keys.  Without needs_last_event, only is_present and row are
 * sure to be set, which can spare a lookup in the ledger.
 */
KeyLookup *
key_lookup_begin(const Layout *layout, int64 key_count, bool needs_last_event)
{
	KeyLookup *self = palloc0(sizeof(KeyLookup));

	target_ensure_index(layout->table);
	if (layout->dataset->has_history)
	{
		self->timeline = timeline_open(layout, key_count);
		return self;
	}
	self->finder = finder_open_for_keys(layout->table, key_count);
	if (needs_last_event)
		self->entries = entries_open(layout, key_count);
	return self;
}

/* Derive a status from the timeline, which is at the key's last event (before any moment). */
static KeyStatus
status_in_history(const Timeline *timeline, const Datum *before)
{
	const Layout *layout = timeline->layout;
	const TupleTableSlot *version = timeline->version;
	KeyStatus status = {0};

	if (version != NULL)
		status.is_present =
			version_is_current(layout, version) ||
			(before != NULL &&
			 layout_compare_moments(layout, version_end(layout, version), before) >= 0);
	if (timeline->event != NULL)
	{
		status.is_purged = kind_is_purged(event_kind(layout, timeline->event));
		status.is_left_out = event_kind(layout, timeline->event) == EVENT_UNSELECTED;
		status.sequence = event_sequence(layout, timeline->event);
		if (status.is_present && kind_is_upsert(event_kind(layout, timeline->event)))
			status.row = timeline->event;
	}
	return status;
}

/* Like key_lookup_status(), but for the status in a history just before a moment. */
KeyStatus
key_lookup_status_before(KeyLookup *self, TupleTableSlot *key, Datum moment)
{
	timeline_find_last(self->timeline, key, &moment);
	return status_in_history(self->timeline, &moment);
}

/* Return the key's present status, valid until the next call.  Call in a short-lived context. */
KeyStatus
key_lookup_status(KeyLookup *self, TupleTableSlot *key)
{
	KeyStatus status = {0};
	List *entries = NIL;

	if (self->timeline != NULL)
	{
		timeline_find_last_onward(self->timeline, key);
		return status_in_history(self->timeline, NULL);
	}
	if (self->finder != NULL)
	{
		finder_seek_onward(self->finder, key);
		status.is_present = finder_next_of_key(self->finder, key);
		status.row = status.is_present ? self->finder->row : NULL;
	}
	if (self->entries != NULL)
		entries = entries_read(self->entries, key, status.row);
	if (entries != NIL)
	{
		const Entry *last = llast(entries);

		status.is_purged = kind_is_purged(last->kind);
		status.is_left_out = last->kind == EVENT_UNSELECTED;
		status.sequence = last->sequence;
	}
	return status;
}

void
key_lookup_end(KeyLookup *self)
{
	if (self->timeline != NULL)
		timeline_close(self->timeline);
	finder_close(self->finder);
	if (self->entries != NULL)
		entries_close(self->entries);
}
