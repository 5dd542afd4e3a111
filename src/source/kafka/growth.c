/*
 * Telling which messages were written before a topic gained partitions.
 *
 * Timestamps tell that unless the producers' clocks are off, and the keys can show that they are.
 * A partitioner puts a key in its hash modulo the number of partitions, so a message's partition
 * tells what that number can have been.  If one message needs fewer partitions than another, and
 * does not have the earlier timestamp, then the clocks are not believed.
 *
 * The batch is then put in two stages.  The first takes each partition up to its last "stray", a
 * message whose key now belongs elsewhere.  So a key's old messages come before those in its
 * present partition.  With a partitioner that we do not know, the first stage is the partitions
 * that the topic had before.
 */
#include "postgres.h"

#include "kafka/partitioner.h"
#include "source/kafka/growth.h"

/* What a batch shows, on the assumption that one partitioner placed it. */
typedef struct Hypothesis
{
	bool is_refuted;
	int64 support;	   /* how many keys are in their present partition, other than the first */
	int64 *last_stray; /* an offset for each partition, or -1 */

	/* Timestamps, by a number of partitions. */
	int64 *latest;	 /* of the messages that allow at most so many */
	int64 *earliest; /* of those that need at least so many */
} Hypothesis;

struct Growth
{
	int fewest; /* partitions that a message can have been written for */
	int count;
	bool is_fewest_known;
	bool has_keys;
	Hypothesis hypotheses[PARTITIONER_COUNT];

	/* The outcome: for each partition, the last offset of the first stage; or NULL. */
	const int64 *first_stage;
};

static int64 *
filled_array(int count, int64 value)
{
	int64 *array = palloc(sizeof(int64) * count);

	for (int i = 0; i < count; i++)
		array[i] = value;
	return array;
}

/* The topic had at least fewest partitions, or 0 if that is unknown, and now has count. */
Growth *
growth_create(int fewest, int count)
{
	Growth *self = palloc0(sizeof(Growth));

	self->is_fewest_known = fewest > 0;
	self->fewest = Min(Max(fewest, 1), count);
	self->count = count;
	for (int i = 0; i < PARTITIONER_COUNT; i++)
	{
		self->hypotheses[i].last_stray = filled_array(count, -1);
		self->hypotheses[i].latest = filled_array(count + 1, PG_INT64_MIN);
		self->hypotheses[i].earliest = filled_array(count + 1, PG_INT64_MAX);
	}
	return self;
}

/* Find the least and the most partitions for which this hash gives the message's partition. */
static void
test_hypothesis(const Growth *self, Hypothesis *hypothesis, uint32 hash, const Message *message)
{
	uint32 partition = message->partition;
	int least = Max(self->fewest, message->partition + 1);
	int most = self->count;

	while (most >= least && hash % most != partition)
		most--;
	if (most < least)
	{
		hypothesis->is_refuted = true;
		return;
	}
	while (hash % least != partition)
		least++;
	if (most < self->count)
		hypothesis->last_stray[partition] = message->offset;
	else if (partition > 0)
		hypothesis->support++;
	hypothesis->latest[most] = Max(hypothesis->latest[most], message->timestamp);
	hypothesis->earliest[least] = Min(hypothesis->earliest[least], message->timestamp);
}

/* Add each partition's messages in their order. */
void
growth_add(Growth *self, const Message *message)
{
	if (message->key.data == NULL)
		return;
	self->has_keys = true;
	for (int i = 0; i < PARTITIONER_COUNT; i++)
	{
		if (!self->hypotheses[i].is_refuted)
			test_hypothesis(self, &self->hypotheses[i], partitioner_hash(i, message->key), message);
	}
}

static bool
contradicts_clocks(const Growth *self, const Hypothesis *hypothesis)
{
	int64 latest_with_fewer = PG_INT64_MIN;

	for (int count = self->fewest; count <= self->count; count++)
	{
		if (hypothesis->earliest[count] <= latest_with_fewer)
			return true;
		latest_with_fewer = Max(latest_with_fewer, hypothesis->latest[count]);
	}
	return false;
}

/* Call once all messages have been added. */
void
growth_settle(Growth *self)
{
	const Hypothesis *best = NULL;

	for (int i = 0; self->has_keys && i < PARTITIONER_COUNT; i++)
	{
		const Hypothesis *hypothesis = &self->hypotheses[i];

		if (!hypothesis->is_refuted && (best == NULL || hypothesis->support > best->support))
			best = hypothesis;
	}
	if (best != NULL && contradicts_clocks(self, best))
		self->first_stage = best->last_stray;
	else if (best == NULL && self->has_keys && self->is_fewest_known)
	{
		int64 *last = filled_array(self->count, -1);

		for (int i = 0; i < self->fewest; i++)
			last[i] = PG_INT64_MAX;
		self->first_stage = last;
	}
}

/* A message comes before those of a higher stage. */
int
growth_stage(const Growth *self, const Message *message)
{
	return self->first_stage != NULL && message->offset > self->first_stage[message->partition];
}
