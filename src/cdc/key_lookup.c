/*
 * Looking up how keys stand in a target of apply_changes, with or without history.
 *
 * A scan sees the target as it was when the scan began, and takes keys in ascending order, unless
 * it was begun with a count of 0.
 */
#include "postgres.h"

#include "cdc/entries.h"
#include "cdc/standing.h"
#include "cdc/timeline.h"

struct StandingScan
{
	Timeline *timeline; /* with history; else NULL, and the next two may be set */
	Finder *finder;
	EntryFile *entries;
};

/*
 * The count is about how many keys there will be.  Unless the last event is needed, only is_present
 * is sure to be set, which can spare a lookup in the ledger.
 */
StandingScan *
standing_begin(const Layout *layout, int64 key_count, bool needs_last_event)
{
	StandingScan *scan = palloc0(sizeof(StandingScan));

	target_ensure_index(layout->table);
	if (layout->dataset->has_history)
	{
		scan->timeline = timeline_open(layout, key_count);
		return scan;
	}
	scan->finder = finder_open_for_keys(layout->table, key_count);
	if (needs_last_event)
		scan->entries = entries_open(layout, key_count);
	return scan;
}

/* The timeline shows the key's last event and version, of all or of those before a moment. */
static Standing
standing_in_history(const Timeline *timeline, const Datum *before)
{
	const Layout *layout = timeline->layout;
	const TupleTableSlot *version = timeline->version;
	Standing standing = {0};

	if (version != NULL)
		standing.is_present =
			version->tts_isnull[layout->width + 1] ||
			(before != NULL &&
			 layout_compare_moments(layout, event_sequence(layout, version) + 1, before) >= 0);
	if (timeline->event != NULL)
	{
		standing.is_purged = kind_is_purged(event_kind(layout, timeline->event));
		standing.is_left_out = event_kind(layout, timeline->event) == EVENT_UNSELECTED;
		standing.sequence = event_sequence(layout, timeline->event);
		if (standing.is_present && kind_is_upsert(event_kind(layout, timeline->event)))
			standing.row = timeline->event;
	}
	return standing;
}

/* How a key of a history stood just before a moment.  Otherwise like the next. */
Standing
standing_before(StandingScan *scan, TupleTableSlot *key, Datum moment)
{
	timeline_find_last(scan->timeline, key, &moment);
	return standing_in_history(scan->timeline, &moment);
}

/* The result lasts until the next call.  Call in a short-lived memory context. */
Standing
standing_of_key(StandingScan *scan, TupleTableSlot *key)
{
	Standing standing = {0};
	List *entries = NIL;

	if (scan->timeline != NULL)
	{
		timeline_find_last_onward(scan->timeline, key);
		return standing_in_history(scan->timeline, NULL);
	}
	if (scan->finder != NULL)
	{
		finder_seek_onward(scan->finder, key);
		standing.is_present = finder_next_of_key(scan->finder, key);
		standing.row = standing.is_present ? scan->finder->row : NULL;
	}
	if (scan->entries != NULL)
		entries = entries_read(scan->entries, key, standing.row);
	if (entries != NIL)
	{
		const Entry *last = llast(entries);

		standing.is_purged = kind_is_purged(last->kind);
		standing.is_left_out = last->kind == EVENT_UNSELECTED;
		standing.sequence = last->sequence;
	}
	return standing;
}

void
standing_end(StandingScan *scan)
{
	if (scan->timeline != NULL)
		timeline_close(scan->timeline);
	if (scan->finder != NULL)
		finder_close(scan->finder);
	if (scan->entries != NULL)
		entries_close(scan->entries);
}
