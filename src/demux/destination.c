/*
 * The topics of a sink, during a refresh.
 *
 * Most topics are in step with their sink's position.  One that is new or has failed has a position
 * of its own, from which it catches up.  An entry that cannot be sent is held: its topic goes on
 * without it, which is safe because no other entry of its key exists.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "mb/pg_wchar.h"

#include "catalog/store_list.h"
#include "demux/destination.h"
#include "demux/topics.h"
#include "util/compat.h"
#include "util/names.h"

#define MAX_OTHER_RECORDS 1000

static void
add(Destinations *self, char *topic, char *store, bool with_shared)
{
	self->all[self->count++] =
		(Destination){.remote.topic = topic, .store = store, .with_shared = with_shared};
}

static int
compare_topics(const ListCell *a, const ListCell *b)
{
	return strcmp(((RemoteTopic *) lfirst(a))->topic, ((RemoteTopic *) lfirst(b))->topic);
}

static List *
in_order_of_topics(Destinations *self)
{
	List *sorted = destinations_served(self);

	list_sort(sorted, compare_topics);
	for (int i = 1; i < self->count; i++)
	{
		if (compare_topics(list_nth_cell(sorted, i - 1), list_nth_cell(sorted, i)) == 0)
			self->repeated = ((RemoteTopic *) list_nth(sorted, i))->topic;
	}
	return sorted;
}

/* Set a destination from what the last refresh stored, which is NULL for a new topic. */
static void
take_stored(Destination *destination, const Sink *sink, SinkTopic *stored)
{
	RemoteTopic *remote = &destination->remote;

	destination->is_new = stored == NULL;
	if (destination->is_new)
	{
		stored = palloc0(sizeof(SinkTopic));
		stored->dataset_id = sink->dataset_id;
		stored->topic = remote->topic;
	}
	destination->stored = stored;
	destination->position = stored->position == IN_STEP ? sink->position : stored->position;
	destination->safe_position = destination->position;
	destination->is_doubtful = stored->is_doubtful;
	destination->reset_seq = stored->reset_seq;
	destination->start_sum = stored->start_sum;
	destination->server_start = stored->server_start;
	destination->other_records = list_copy(stored->other_records);

	remote->had_error = stored->position != IN_STEP && stored->error != NULL;
	remote->partitions = stored->partitions;
	remote->ends = palloc(sizeof(int64) * stored->partitions);
	for (int i = 0; i < stored->partitions; i++)
		remote->ends[i] = stored->ends[i];
	remote->stamp = stored->stamp;
	remote->max_bytes = stored->max_bytes;
}

/*
 * List a sink's topics, with their stored state.  The source is a feed, or the sink itself.
 * Without a snapshot, the latest stores are taken.
 */
Destinations *
destinations_list(const Dataset *dataset, const Dataset *source, const Sink *sink,
				  Snapshot snapshot)
{
	Destinations *self = palloc0(sizeof(Destinations));
	List *stores = source == dataset ? NIL : store_list_get(source->id, snapshot);
	List *stored = sink_topic_list(dataset->id, NULL);
	int next = 0;

	self->context = CurrentMemoryContext;
	self->all = palloc(sizeof(Destination) * (list_length(stores) + sink->copies + 1));
	foreach_ptr(char, store, stores)
		add(self, topic_of_store(sink, store), store, sink->copies == 0);
	self->store_count = self->count;
	self->first_shared = sink->copies > 0 ? self->count : 0;
	for (int i = 0; i < sink->copies; i++)
		add(self, topic_of_copy(sink, i), NULL, true);
	if (source == dataset)
		add(self, sink->topic, NULL, true);

	/* Both lists are in the order of topics. */
	foreach_ptr(Destination, destination, in_order_of_topics(self))
	{
		SinkTopic *found = NULL;

		for (; found == NULL && next < list_length(stored); next++)
		{
			SinkTopic *topic = list_nth(stored, next);
			int order = strcmp(topic->topic, destination->remote.topic);

			if (order > 0)
				break;
			if (order == 0)
				found = topic;
			else
				self->obsolete = lappend(self->obsolete, topic);
		}
		take_stored(destination, sink, found);
	}
	self->obsolete = list_concat(self->obsolete, list_copy_tail(stored, next));
	return self;
}

/* Refuse a list that cannot be published to. */
void
destinations_check(const Destinations *self, const Dataset *dataset)
{
	if (self->repeated != NULL)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("sink %s would use topic \"%s\" twice", dataset->name, self->repeated),
				errhint("Give topic and shared_topic different beginnings, or rename the store."));
}

static int
compare_store(const void *store, const void *destination)
{
	return strcmp(store, ((const Destination *) destination)->store);
}

/* NULL if the store is not open. */
Destination *
destinations_find_store(const Destinations *self, const char *store)
{
	return bsearch(store, self->all, self->store_count, sizeof(Destination), compare_store);
}

List *
destinations_served(const Destinations *self)
{
	List *served = NIL;

	for (int i = 0; i < self->count; i++)
	{
		if (destination_is_served(&self->all[i]))
			served = lappend(served, &self->all[i]);
	}
	return served;
}

/* Have the topic sent all its entries again. */
void
destination_start_over(Destination *destination)
{
	destination->position = destination->safe_position = 0;
}

/* Note an entry that could not be sent. */
void
destination_hold(const Destinations *self, Destination *destination, int64 seq, const char *why)
{
	if (destination->held == NULL)
	{
		destination->held = MemoryContextAlloc(self->context, sizeof(int64) * MAX_HELD);
		destination->why_held = MemoryContextStrdup(self->context, why);
	}
	for (int i = 0; i < destination->held_count; i++)
	{
		if (destination->held[i] == seq)
			return;
	}
	if (destination->held_count < MAX_HELD)
		destination->held[destination->held_count++] = seq;
}

static int
record_checksum(const char *utf8, int length)
{
	return (int) hash_bytes((const unsigned char *) utf8, length);
}

/* Note a message whose record has no route.  A failover may have lost that route. */
void
destination_note_other_record(const Destinations *self, Destination *destination, Slice record)
{
	MemoryContext previous = MemoryContextSwitchTo(self->context);

	if (list_length(destination->other_records) < MAX_OTHER_RECORDS)
		destination->other_records = list_append_unique_int(
			destination->other_records, record_checksum(record.data, record.length));
	MemoryContextSwitchTo(previous);
}

/* Have messages of this record been passed over, when it had no route? */
bool
destination_has_other_record(const Destination *destination, const char *record)
{
	const char *utf8;

	if (destination->other_records == NIL)
		return false;
	utf8 = pg_server_to_any(record, (int) strlen(record), PG_UTF8);
	return list_member_int(destination->other_records, record_checksum(utf8, (int) strlen(utf8)));
}

/* Return why the topic lacks entries at the end of this refresh, or NULL. */
const char *
destination_error(const Destination *destination)
{
	if (destination->is_left_out)
		return destination->stored->error;
	return destination->remote.error ? destination->remote.error : destination->why_held;
}

static SinkTopic
state_to_store(const Destination *destination, const Sink *sink)
{
	const RemoteTopic *remote = &destination->remote;
	SinkTopic state = *destination->stored;

	/* Any message may have been lost, so the next try must find all that this one found. */
	if (remote->error != NULL)
	{
		state.position = destination->safe_position;
		state.error = remote->error;
		state.is_doubtful |= destination->is_doubtful || destination->is_read_whole;
		return state;
	}
	state.position = destination->position == sink->position ? IN_STEP : destination->position;
	state.held_count = destination->held_count;
	state.held = destination->held;
	state.error = destination->why_held;
	state.is_doubtful = destination->is_doubtful;
	state.reset_seq = destination->reset_seq;
	state.partitions = remote->partitions;
	state.ends = remote->ends;
	state.start_sum = destination->start_sum;
	state.stamp = remote->stamp;
	state.server_start = destination->server_start;
	state.max_bytes = remote->max_bytes;
	state.other_records = destination->other_records;
	return state;
}

/*
 * Store the topics' state, once the producer has been flushed.  Returns the destinations that have
 * a new error.
 */
List *
destinations_save(const Destinations *self, const Sink *sink)
{
	List *newly_failed = NIL;

	foreach_ptr(SinkTopic, topic, self->obsolete)
		sink_topic_forget(topic->dataset_id, topic->topic);
	for (int i = 0; i < self->count; i++)
	{
		Destination *destination = &self->all[i];
		SinkTopic state;

		if (destination->is_left_out)
			continue;
		state = state_to_store(destination, sink);
		if (destination->is_new || !sink_topic_equal(&state, destination->stored))
			sink_topic_save(&state);
		if (state.error != NULL && !string_equal(state.error, destination->stored->error))
			newly_failed = lappend(newly_failed, destination);
	}
	return newly_failed;
}
