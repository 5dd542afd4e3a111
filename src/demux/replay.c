/*
 * Serving a store that polls, whichever history its position is from.
 *
 * A position between two eras was given out by a history that has been lost; see numbering.c.  Any
 * of that store's rows may be wrong, and it may hold keys that this database has never seen.  So it
 * gets a replay: for each record a reset, which deletes all its rows, and then its entries from
 * before the latest era.  These are numbered anew, from the range that the era keeps for that, so
 * nothing is written and no other store is disturbed.
 *
 * A replay is numbered back from its end.  An entry that changes between two pages leaves it, which
 * can only raise the numbers of the others.  So a page may repeat an entry, but never skips one.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "catalog/flow.h"
#include "demux/numbering.h"
#include "demux/replay.h"
#include "util/compat.h"

typedef struct Replay
{
	RowSink sink;
	TupleTableSlot *output;
	int64 next_seq;
	int64 after;
	int64 room; /* for how many more entries the page has */
} Replay;

/* Pass on the entry in self->output, if the page is to have it. */
static void
put_numbered(Replay *self)
{
	int64 seq = self->next_seq++;

	if (seq <= self->after || self->room == 0)
		return;
	self->output->tts_values[ENTRY_SEQ] = Int64GetDatum(seq);
	self->output->tts_isnull[ENTRY_SEQ] = false;
	self->sink.put(self->output, self->sink.arg);
	self->room--;
}

static void
put_entry(TupleTableSlot *entry, void *arg)
{
	Replay *self = arg;

	row_store(self->output, entry, ENTRY_COLUMNS);
	put_numbered(self);
}

/* Give the part of the replay that the range asks for, and return how many entries that was. */
static int64
read_replay(const Dataset *feed, const Era *era, EntryRange range, RowSink sink)
{
	EntryRange earlier = {range.store, true, 0, era->first_seq - 1, PG_INT64_MAX};
	Replay self = {.sink = sink, .after = range.after, .room = range.most};
	List *routes = NIL;
	int64 count;

	foreach_ptr(Flow, flow, flow_list(feed->id))
	{
		if (flow->kind == FLOW_ROUTE)
			routes = lappend(routes, flow);
	}
	count = feed_table_read(feed->relid, earlier, GetActiveSnapshot(), sink_to_nowhere());
	self.output = MakeSingleTupleTableSlot(feed_table_target(feed->relid)->desc, &TTSOpsVirtual);
	self.next_seq = era->first_seq - count - list_length(routes);
	foreach_ptr(Flow, route, routes)
	{
		feed_entry_make_reset(self.output, route);
		put_numbered(&self);
	}
	(void) feed_table_read(feed->relid, earlier, GetActiveSnapshot(), (RowSink){put_entry, &self});
	ExecDropSingleTupleTableSlot(self.output);
	return range.most - self.room;
}

/*
 * A position beyond the latest era waits for the next era, or for a standby to catch up.  But if
 * this server has begun its era already, its clock was too far behind to get past that position.
 */
static void
refuse_if_unreachable(const Dataset *feed, int64 after)
{
	const Era *era = era_find(feed->id, PG_INT64_MAX, NULL);

	if (numbering_is_current(feed, era) && after > era->last_seq)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("feed %s has never given out seq " INT64_FORMAT, feed->name, after),
				errdetail("The store may have read another copy of this database."),
				errhint("Empty the store's tables, and read again with after => 0."));
}

/* Read a store's entries, as the current role and under the active snapshot. */
void
replay_read(const Dataset *feed, EntryRange range, RowSink sink)
{
	Snapshot snapshot = GetActiveSnapshot();
	const Era *era = era_find(feed->id, range.after, snapshot);

	if (range.after > 0 && (era == NULL || range.after > era->last_seq))
	{
		const Era *latest = era_find(feed->id, PG_INT64_MAX, snapshot);

		if (latest == NULL || range.after > latest->last_seq)
		{
			refuse_if_unreachable(feed, range.after);
			return;
		}
		range.most -= read_replay(feed, latest, range, sink);
		range.after = latest->first_seq - 1;
	}
	(void) feed_table_read(feed->relid, range, snapshot, sink);
}
