/*
 * Sending each of a sink's topics the entries that it lacks.
 *
 * The held entries are tried first.  Then one pass over the new entries serves all the topics that
 * are in step, and each of the others catches up in a pass of its own.  Those that last failed come
 * last, so that nobody's messages wait behind theirs.
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "utils/builtins.h"

#include "demux/dispatch.h"
#include "demux/table.h"
#include "util/compat.h"
#include "util/errors.h"

/* About how many messages a continuous update sends in one transaction. */
#define BATCH_MESSAGES 500000

typedef enum Pass
{
	PASS_HELD,
	PASS_CHANGES,
	PASS_CATCH_UP
} Pass;

typedef struct Dispatch
{
	Publisher *publisher;
	Sender *sender;
	int64 most; /* messages */
	bool isolates_errors;

	Pass pass;
	int64 start;	   /* the sink's position before the changes */
	Destination *only; /* that catches up */
	Destination *last; /* of the last entry that was for a store, or NULL */
	EntryRange range;
	int64 count; /* of the entries that the range had */
} Dispatch;

static bool
is_in_step(const Dispatch *self, const Destination *destination)
{
	return destination->position == self->start && !destination->remote.had_error &&
		   destination_is_served(destination);
}

/*
 * Must the pass over held entries send this entry to this topic?  Not if a later pass or a repair
 * will.
 */
static bool
awaits_held(const Destination *destination, int64 seq)
{
	const SinkTopic *stored = destination->stored;

	if (!destination_is_served(destination) || destination->is_read_whole ||
		seq > destination->position)
		return false;
	for (int i = 0; i < stored->held_count; i++)
	{
		if (stored->held[i] == seq)
			return true;
	}
	return false;
}

static void
offer(const Dispatch *self, Destination *destination, int64 seq)
{
	bool is_due =
		self->pass == PASS_HELD ? awaits_held(destination, seq) : is_in_step(self, destination);

	if (is_due)
		sender_send(self->sender, destination);
}

/* NULL if the store is not open.  A store's entries tend to come together. */
static Destination *
find_store(Dispatch *self, const char *store)
{
	if (self->last == NULL || strcmp(self->last->store, store) != 0)
		self->last = destinations_find_store(self->publisher->destinations, store);
	return self->last;
}

static void
send_entry(TupleTableSlot *entry, void *arg)
{
	Dispatch *self = arg;
	const Publisher *publisher = self->publisher;
	const Destinations *destinations = publisher->destinations;
	bool is_loaded = sender_load(self->sender, entry);
	int64 seq = DatumGetInt64(entry->tts_values[ENTRY_SEQ]);

	if (self->pass != PASS_HELD)
		publisher->tally->rows_in++;
	if (self->pass == PASS_CHANGES)
		publisher->sink->position = seq;
	if (!is_loaded)
		return;

	if (self->pass == PASS_CATCH_UP)
	{
		if (route_goes_elsewhere(sender_route(self->sender), publisher->sink, self->only))
			sender_keep_seq(self->sender);
		sender_send(self->sender, self->only);
	}
	else if (!entry->tts_isnull[ENTRY_STORE])
	{
		Destination *destination =
			find_store(self, TextDatumGetCString(entry->tts_values[ENTRY_STORE]));

		if (destination != NULL)
			offer(self, destination, seq);
	}
	else
	{
		for (int i = destinations->first_shared; i < destinations->count; i++)
			offer(self, &destinations->all[i], seq);
	}
}

static void
read_range(void *arg)
{
	Dispatch *self = arg;

	self->count = feed_table_read(self->publisher->source->relid, self->range,
								  self->publisher->snapshot, (RowSink){send_entry, self});
}

/*
 * Send self->range.  At the first entry that cannot be encoded, go on from there with a
 * subtransaction for each value.
 */
static void
send_range(Dispatch *self)
{
	if (!self->isolates_errors)
	{
		ErrorData *error = attempt(read_range, self);
		int64 seq;

		if (error == NULL)
			return;
		if (!sender_isolate_errors(self->sender, &seq))
			ReThrowError(error);
		self->isolates_errors = true;
		self->range.after = seq - 1;
		self->publisher->tally->rows_in--;
	}
	read_range(self);
}

static int
compare_seqs(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

/*
 * Try again the entries that were held back.  One that has since been replaced is not found, and is
 * thus forgotten.
 */
static void
send_held(Dispatch *self, List *served)
{
	const Publisher *publisher = self->publisher;
	size_t count = 0;
	int64 *seqs;

	foreach_ptr(Destination, destination, served)
		count += destination->stored->held_count;
	if (count == 0)
		return;
	seqs = palloc(sizeof(int64) * count);
	count = 0;
	foreach_ptr(Destination, destination, served)
	{
		for (int i = 0; i < destination->stored->held_count; i++)
			seqs[count++] = destination->stored->held[i];
	}
	qsort(seqs, count, sizeof(int64), compare_seqs);
	count = qunique(seqs, count, sizeof(int64), compare_seqs);

	self->pass = PASS_HELD;
	self->isolates_errors = true;
	(void) sender_isolate_errors(self->sender, NULL);
	feed_table_read_some(publisher->source->relid, seqs, (int) count, publisher->snapshot,
						 (RowSink){send_entry, self});

	/* What a full list had no room for is found by reading the topic back. */
	foreach_ptr(Destination, destination, served)
	{
		if (destination->stored->held_count == MAX_HELD && destination->held_count < MAX_HELD &&
			!destination->is_read_whole && destination->position > 0)
			destination->is_doubtful = publisher->tally->has_more = true;
	}
}

static bool
has_room(const Dispatch *self)
{
	const Tally *tally = self->publisher->tally;

	return tally->inserted + tally->deleted < self->most;
}

/*
 * Send the entries beyond the sink's position to the topics that are in step.  Any entry could be a
 * shared one, which makes many messages, so they are read in steps that keep a batch near its size.
 */
static void
send_changes(Dispatch *self, List *served)
{
	const Publisher *publisher = self->publisher;
	const Destinations *destinations = publisher->destinations;
	int sharing = Max(destinations->count - destinations->first_shared, 1);
	Sink *sink = publisher->sink;

	self->pass = PASS_CHANGES;
	while (sink->position < publisher->last_seq && has_room(self))
	{
		self->range = (EntryRange){.after = sink->position,
								   .up_to = publisher->last_seq,
								   .most = Max(self->most / sharing, 1)};
		send_range(self);
		if (self->count < self->range.most)
			sink->position = publisher->last_seq;
	}
	foreach_ptr(Destination, destination, served)
	{
		if (is_in_step(self, destination))
			destination->position = sink->position;
	}
	publisher->tally->has_more |= sink->position < publisher->last_seq;
}

/*
 * Bring each topic that is behind up to the sink's position: those that failed in the last refresh,
 * or the others.
 */
static void
catch_up(Dispatch *self, List *served, bool had_error)
{
	const Publisher *publisher = self->publisher;
	int64 position = publisher->sink->position;

	self->pass = PASS_CATCH_UP;
	foreach_ptr(Destination, destination, served)
	{
		if (destination->remote.had_error != had_error || destination->position >= position ||
			!destination_is_served(destination))
			continue;
		if (!has_room(self))
		{
			publisher->tally->has_more = true;
			return;
		}
		self->only = destination;
		self->range = (EntryRange){destination->store, destination->with_shared,
								   destination->position, position, PG_INT64_MAX};
		send_range(self);
		destination->position = position;
	}
}

/* Return the routes, or NIL if some row of theirs may be yet to be sent. */
static List *
routes_sent_whole(const Publisher *publisher)
{
	List *routes = NIL;

	if (publisher->has_waiting || publisher->sink->position < publisher->last_seq)
		return NIL;
	foreach_ptr(Flow, flow, flow_list(publisher->source->id))
	{
		if (flow->kind == FLOW_ROUTE && flow->signature == NULL)
			return NIL;
		if (flow->kind == FLOW_ROUTE)
			routes = lappend(routes, flow);
	}
	return routes;
}

/*
 * Send each route's reset to topics that have been refilled.  A reset takes away the rows that the
 * refill has not brought, so nothing is sent until that is whole.
 */
static void
send_resets(const Dispatch *self, List *destinations)
{
	const Publisher *publisher = self->publisher;
	List *routes = routes_sent_whole(publisher);
	TupleTableSlot *entry =
		MakeSingleTupleTableSlot(feed_table_target(publisher->source->relid)->desc, &TTSOpsVirtual);

	foreach_ptr(Flow, route, routes)
	{
		feed_entry_make_reset(entry, route);
		(void) sender_load(self->sender, entry);
		foreach_ptr(Destination, destination, destinations)
		{
			if (!route_goes_elsewhere(route, publisher->sink, destination))
				sender_send_reset(self->sender, destination);
		}
	}
	ExecDropSingleTupleTableSlot(entry);
	producer_flush(&publisher->producer);
	foreach_ptr(Destination, destination, destinations)
	{
		if (routes != NIL && destination->held_count == 0)
			destination->reset_seq = 0;
	}
}

static void
end_refills(const Dispatch *self)
{
	const Publisher *publisher = self->publisher;
	List *refilled = NIL;

	foreach_ptr(Destination, destination, destinations_served(publisher->destinations))
	{
		if (destination->reset_seq != 0 && destination->position == publisher->sink->position &&
			destination->held_count == 0 && !destination->is_doubtful)
			refilled = lappend(refilled, destination);
	}
	if (refilled != NIL)
		send_resets(self, refilled);
}

/*
 * Send all that is due, move the positions of the sink and its destinations, and flush the
 * producer.
 */
void
dispatch_entries(Publisher *publisher, Sender *sender)
{
	Dispatch self = {publisher, sender, PG_INT64_MAX, .start = publisher->sink->position};
	List *served = destinations_served(publisher->destinations);

	if (publisher->update->is_continuous)
		self.most = BATCH_MESSAGES;
	send_held(&self, served);
	send_changes(&self, served);
	catch_up(&self, served, false);
	producer_flush(&publisher->producer);
	catch_up(&self, served, true);
	producer_flush(&publisher->producer);
	end_refills(&self);
}
