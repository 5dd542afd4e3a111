/*
 * Knowing a change event that a connector sends again.
 *
 * Kafka Connect stores a connector's position once a minute, so after a crash the connector repeats
 * its last events, in their order.  A repeat must get the rank of its original, or a history would
 * go through the same versions twice.  Positions do not prove a repeat, since they also go back in
 * a failover.  So the latest events of a topic are remembered, in a ring.
 *
 * position.c knows a repeat that is older than the whole ring by its place in the log.  Any other
 * whose original is not remembered ranks as a new event.  The later events of its key are then
 * about to be repeated too, and must outrank it.  So an unknown event that may precede a remembered
 * one of its key voids all of those.
 *
 * A healthy stream only adds to the ring.  The stored events are loaded, and all are chained by
 * their keys, when the first is looked up.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "source/kafka/repeats.h"

#define RING_SIZE 65536
#define EVENTS_PER_ROW 4096

#define VOIDS_EARLIER INT64CONST(1)

struct Repeats
{
	MemoryContext context;
	KafkaTopic *topic;
	int64 stored_end;  /* the number of the first event that is not in the catalog */
	RankedEvent *ring; /* by number */

	/* Numbers plus one, or NULL until the first search. */
	int64 *latest;	 /* of each bucket of keys */
	int64 *previous; /* in the same bucket, for each place in the ring */
};

/* It keeps the topic's numbers of events up to date. */
Repeats *
repeats_create(KafkaTopic *topic)
{
	Repeats *self = palloc(sizeof(Repeats));

	*self = (Repeats){CurrentMemoryContext, topic, topic->ranks.end_event,
					  palloc(sizeof(RankedEvent) * RING_SIZE)};
	return self;
}

int64
repeats_hash_key(const char *key, int length)
{
	return key ? (int64) hash_bytes_extended((const uint8 *) key, length, 0) & ~VOIDS_EARLIER : 0;
}

static int64 *
bucket_of(const Repeats *self, int64 key)
{
	return &self->latest[((uint64) key >> 1) % RING_SIZE];
}

static void
chain(Repeats *self, int64 number)
{
	int64 *bucket = bucket_of(self, self->ring[number % RING_SIZE].key);

	self->previous[number % RING_SIZE] = *bucket;
	*bucket = number + 1;
}

static void
take_stored(int64 number, const RankedEvent *event, void *arg)
{
	Repeats *self = arg;

	if (number >= self->topic->ranks.first_event && number < self->stored_end)
		self->ring[number % RING_SIZE] = *event;
}

static void
load(Repeats *self)
{
	const TopicRanks *ranks = &self->topic->ranks;

	/* A dump can leave out any table's rows. */
	for (int64 number = ranks->first_event; number < self->stored_end; number++)
		self->ring[number % RING_SIZE] = (RankedEvent){0};
	offset_visit_events(self->topic, take_stored, self);
	self->latest = MemoryContextAllocZero(self->context, sizeof(int64) * RING_SIZE);
	self->previous = MemoryContextAlloc(self->context, sizeof(int64) * RING_SIZE);
	for (int64 number = ranks->first_event; number < ranks->end_event; number++)
		chain(self, number);
}

/*
 * If the event is a repeat, set its rank and return true.  Otherwise make it ready to be added.
 * Call in a short-lived memory context.
 */
bool
repeats_find(Repeats *self, RankedEvent *event, Recall recall)
{
	bool must_void = false;

	if (recall == RECALL_NONE)
		return false;
	if (self->latest == NULL)
		load(self);
	for (int64 number = *bucket_of(self, event->key) - 1; number >= self->topic->ranks.first_event;
		 number = self->previous[number % RING_SIZE] - 1)
	{
		const RankedEvent *known = &self->ring[number % RING_SIZE];

		if ((known->key & ~VOIDS_EARLIER) != event->key)
			continue;
		if (known->digest == event->digest)
		{
			event->rank = known->rank;
			return true;
		}
		if (known->position < event->position && known->time <= event->time)
			break;
		must_void = true;
		if ((known->key & VOIDS_EARLIER) != 0 || recall == RECALL_LATEST)
			break;
	}
	if (must_void)
		event->key |= VOIDS_EARLIER;
	return false;
}

/* Is the ring full of events that are no older than this one?  Call after repeats_find(). */
bool
repeats_is_too_old(const Repeats *self, const RankedEvent *event)
{
	const TopicRanks *ranks = &self->topic->ranks;

	if (self->latest == NULL || ranks->end_event - ranks->first_event < RING_SIZE)
		return false;
	for (int64 number = ranks->first_event; number < ranks->end_event; number++)
	{
		/* What repeats_forget_key() adds has no time. */
		if (self->ring[number % RING_SIZE].time != 0)
			return event->time <= self->ring[number % RING_SIZE].time;
	}
	return false;
}

void
repeats_add(Repeats *self, const RankedEvent *event)
{
	TopicRanks *ranks = &self->topic->ranks;
	int64 number = ranks->end_event++;

	self->ring[number % RING_SIZE] = *event;
	ranks->first_event = Max(ranks->first_event, ranks->end_event - RING_SIZE);
	if (self->latest != NULL)
		chain(self, number);
}

/* For a message that ranks as new, and of which we cannot tell whether it is a repeat. */
void
repeats_forget_key(Repeats *self, int64 key)
{
	repeats_add(self, &(RankedEvent){.key = key | VOIDS_EARLIER});
}

void
repeats_forget_all(KafkaTopic *topic)
{
	topic->ranks.first_event = topic->ranks.end_event;
}

/* The caller saves the topic. */
void
repeats_save(const Repeats *self)
{
	const TopicRanks *ranks = &self->topic->ranks;
	int64 number = Max(self->stored_end, ranks->first_event);

	offset_forget_events(self->topic, ranks->first_event);
	while (number < ranks->end_event)
	{
		/* A row ends where the ring does. */
		int count = (int) Min(ranks->end_event - number, EVENTS_PER_ROW - number % EVENTS_PER_ROW);

		offset_add_events(self->topic, number, &self->ring[number % RING_SIZE], count);
		number += count;
	}
}
