/*
 * Fetching one topic for all the flows that read it.
 *
 * A topic is fetched from the earliest of their offsets, up to the last stable ones as the refresh
 * began.  A continuous update takes what has come, up to a batch.  In a refresh, messages go
 * straight to a flow that is alone; otherwise they wait in a spool.  Either way a flow can read
 * them a second time.
 *
 * A later batch outranks an earlier one.  So a batch must not take a key's message from one
 * partition while an older one may wait in another.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "kafka/partitioner.h"
#include "source/kafka/fetch.h"
#include "source/kafka/packed.h"
#include "source/kafka/seek.h"
#include "util/compat.h"
#include "util/settings.h"

/* About how much a continuous update takes into one transaction, from each topic. */
#define BATCH_BYTES (INT64CONST(32) * 1024 * 1024)

/* If so many keys at the front of a partition belong there, it has no older keys that do not. */
#define SAMPLED_KEYS 32

/* What the keys of a continuous update's batch have shown so far. */
typedef struct Sample
{
	int refuted;	  /* partitioners */
	int *key_counts;  /* for each partition, up to SAMPLED_KEYS */
	uint32 *last_key; /* a hash */
} Sample;

static int64
earlier(int64 a, int64 b)
{
	return a == NO_OFFSET ? b : Min(a, b);
}

/* A gap in a sink's topic is not refused, since plan_start() passes it. */
static void
refuse_gaps(Fetch *fetch)
{
	foreach_ptr(TopicScan, scan, fetch->scans)
	{
		if (scan->flow_offsets->topic->is_of_sink)
			continue;
		for (int i = 0; i < fetch->watermarks.count; i++)
			flow_offsets_refuse(scan->flow_offsets, flow_offsets_find_gap(scan->flow_offsets, i));
	}
}

/* Is the consumer where the last job left it, and so where this one would have it? */
static bool
can_resume(const Fetch *fetch)
{
	Consumer *consumer = fetch->watermarks.consumer;
	bool is_there =
		consumer_is_intact(consumer, fetch->watermarks.count) && fetch->watermarks.end == NULL;

	for (int i = 0; is_there && i < fetch->watermarks.count; i++)
		is_there = consumer->next[i] == fetch->done[i];
	return is_there;
}

static void
start_consumer(Fetch *fetch)
{
	const TopicWatermarks *watermarks = &fetch->watermarks;

	fetch->unfinished = 0;
	for (int i = 0; i < watermarks->count; i++)
	{
		fetch->reached[i] = fetch->start[i];
		fetch->unfinished += fetch->start[i] != NO_OFFSET && fetch->start[i] < watermarks->end[i];
	}
	consumer_start(watermarks->consumer, watermarks->count, fetch->start);
}

/* For each partition, find where the topic scan that is furthest behind goes on. */
static void
find_done(Fetch *fetch)
{
	for (int i = 0; i < fetch->watermarks.count; i++)
	{
		fetch->done[i] = NO_OFFSET;
		foreach_ptr(TopicScan, scan, fetch->scans)
		{
			if (scan->flow_offsets->partitions[i] != NULL)
				fetch->done[i] = earlier(fetch->done[i], scan->flow_offsets->partitions[i]->next);
		}
		fetch->reached[i] = fetch->done[i];
	}
}

/* A second connection for questions, whose client is added to the list. */
static Consumer *
open_side_consumer(const Fetch *fetch, List **clients)
{
	const FlowOffsets *flow_offsets = ((TopicScan *) linitial(fetch->scans))->flow_offsets;

	return consumer_open(clients,
						 kafka_server_get(flow_offsets->call->server, flow_offsets->dataset->owner),
						 CLIENT_METADATA, fetch->watermarks.consumer->topic, 0);
}

/*
 * A key's last message in its old partition may be behind an open transaction, while the next can
 * be read in its new one.  So wait until all that has been written by now is stable.
 */
static void
await_transactions(Fetch *fetch)
{
	TopicWatermarks *watermarks = &fetch->watermarks;
	List *clients = NIL;
	const int64 *written =
		consumer_find_offsets(open_side_consumer(fetch, &clients), watermarks->count, AT_LATEST);
	TimestampTz since = GetCurrentTimestamp();

	kafka_close_clients(clients);
	for (int i = 0; i < watermarks->count; i++)
	{
		while (watermarks->end[i] < written[i])
		{
			if (TimestampDifferenceExceeds(since, GetCurrentTimestamp(), dlt_kafka_timeout))
				ereport(
					ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg(
						"could not order the messages of topic \"%s\", which has gained partitions",
						watermarks->consumer->topic),
					errdetail("Some wait behind an open transaction in partition %d.", i),
					errhint("Nothing is lost.  Try again when that transaction has ended."));
			client_wait(watermarks->consumer->client, &(RetryState){0});
			watermarks->end =
				consumer_find_offsets(watermarks->consumer, watermarks->count, AT_LATEST);
		}
	}
}

/* A topic that was made anew may end just where the old one did, and so seem to have no news. */
static void
check_unread_topic(const Fetch *fetch, const FlowOffsets *flow_offsets)
{
	for (int i = 0; i < fetch->watermarks.count; i++)
	{
		if (fetch->start[i] != NO_OFFSET &&
			offset_can_be_checked(flow_offsets->partitions[i], &fetch->watermarks))
			return;
	}
	flow_offsets_refuse(flow_offsets, flow_offsets_find_mismatch(flow_offsets, 1));
}

static void
plan_start(Fetch *fetch)
{
	TopicWatermarks *watermarks = &fetch->watermarks;

	topic_watermarks_fetch(watermarks);
	if (fetch->has_grown)
		await_transactions(fetch);

	/* A sink sends everything again, deletes included, to a topic that has lost messages. */
	foreach_ptr(TopicScan, scan, fetch->scans)
		scan->has_passed_gap =
			scan->flow_offsets->topic->is_of_sink && kafka_pass_gaps(scan->flow_offsets);
	find_done(fetch);
	refuse_gaps(fetch);
	for (int i = 0; i < watermarks->count; i++)
	{
		fetch->start[i] = NO_OFFSET;
		if (!fetch->fetch_set->is_continuous && fetch->done[i] >= watermarks->end[i])
			continue;
		foreach_ptr(TopicScan, scan, fetch->scans)
		{
			const KafkaOffset *offset = scan->flow_offsets->partitions[i];

			if (offset != NULL)
				fetch->start[i] = earlier(fetch->start[i], offset_start(offset, watermarks));
		}
	}
	foreach_ptr(TopicScan, scan, fetch->scans)
		check_unread_topic(fetch, scan->flow_offsets);
}

/* Retention may have come since the watermarks were fetched.  If not, the next try will tell. */
static void
report_lost(Fetch *fetch, int32 partition)
{
	const Consumer *consumer = fetch->watermarks.consumer;

	fetch->watermarks.end = NULL;
	refuse_gaps(fetch);
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("partition %d of topic \"%s\" was cut while it was being read", partition,
				   consumer->topic),
			errhint("Try again."));
}

/* The next message from the brokers, or NULL.  This waits only for those before a known end. */
static const Message *
receive(Fetch *fetch)
{
	Consumer *consumer = fetch->watermarks.consumer;
	bool goes_past_end = fetch->fetch_set->is_continuous;
	RetryState retry = {0};

	while (fetch->unfinished > 0 || goes_past_end)
	{
		ConsumerResult result = consumer_next(consumer);
		int32 i = consumer->message.partition;
		int64 end;

		if (result == CONSUMER_EMPTY && fetch->unfinished == 0)
			break;
		if (result == CONSUMER_EMPTY)
		{
			consumer_wait(consumer, &retry);
			continue;
		}
		if (result == CONSUMER_LOST)
			report_lost(fetch, i);
		CHECK_FOR_INTERRUPTS();
		end = fetch->watermarks.end ? fetch->watermarks.end[i] : NO_OFFSET;
		fetch->unfinished -= fetch->reached[i] < end && consumer->next[i] >= end;
		fetch->reached[i] = goes_past_end ? consumer->next[i] : Min(consumer->next[i], end);
		if (result == CONSUMER_MESSAGE && consumer->message.offset < fetch->reached[i])
			return &consumer->message;
	}
	return NULL;
}

/* From here on, wait for all that the partitions hold now. */
static void
read_to_end(Fetch *fetch)
{
	topic_watermarks_fetch(&fetch->watermarks);
	fetch->unfinished = 0;
	for (int i = 0; i < fetch->watermarks.count; i++)
		fetch->unfinished +=
			fetch->reached[i] != NO_OFFSET && fetch->reached[i] < fetch->watermarks.end[i];
}

static void
sample_key(Fetch *fetch, Sample *sample, const Message *message)
{
	int32 i = message->partition;
	uint32 hash;

	if (message->key.data == NULL)
	{
		sample->key_counts[i] = SAMPLED_KEYS;
		return;
	}
	sample->refuted = partitioners_refute(sample->refuted, message, fetch->watermarks.count);
	if (sample->refuted == ALL_PARTITIONERS)
		read_to_end(fetch);
	if (sample->key_counts[i] == SAMPLED_KEYS)
		return;
	hash = partitioner_hash(PARTITIONER_CRC32, message->key);
	sample->key_counts[i] += hash != sample->last_key[i];
	sample->last_key[i] = hash;
}

/* May a full batch end here, with no key's older message left behind? */
static bool
may_end_batch(const Fetch *fetch, const Sample *sample)
{
	if (!fetch->orders_keys || fetch->unfinished == 0)
		return true;
	if (fetch->has_grown || sample->refuted == ALL_PARTITIONERS)
		return false;
	for (int i = 0; i < fetch->watermarks.count; i++)
	{
		if (fetch->reached[i] != NO_OFFSET && fetch->reached[i] < fetch->watermarks.end[i] &&
			sample->key_counts[i] < SAMPLED_KEYS)
			return false;
	}
	return true;
}

static void
fill_spool(Fetch *fetch)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);
	const Message *message;
	Sample sample = {0, palloc0(sizeof(int) * fetch->watermarks.count),
					 palloc0(sizeof(uint32) * fetch->watermarks.count)};
	bool is_continuous = fetch->fetch_set->is_continuous;
	int64 bytes = 0;

	TupleDescInitEntry(desc, 1, NULL, BYTEAOID, -1, 0);
	fetch->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	fetch->spool = tuplestore_begin_heap(false, false, work_mem);
	while (!fetch->has_more && (message = receive(fetch)) != NULL)
	{
		bytea *packed = message_pack(message);

		tuplestore_putvalues(fetch->spool, desc, &(Datum){PointerGetDatum(packed)}, &(bool){false});
		if (message->offset >= fetch->done[message->partition])
		{
			bytes += VARSIZE(packed);
			if (is_continuous && fetch->orders_keys && sample.refuted != ALL_PARTITIONERS)
				sample_key(fetch, &sample, message);
		}
		fetch->has_more = is_continuous && bytes >= BATCH_BYTES && may_end_batch(fetch, &sample);
		pfree(packed);
	}

	/* Or each topic that is behind would hold a full queue while it waits for its next turn. */
	if (fetch->has_more)
		consumer_stop(fetch->watermarks.consumer);
}

/*
 * If a topic is made anew and filled between two fetches, the library goes on at the same offset
 * and reports nothing.  The sign of that is a message among those already read whose timestamp is
 * above the latest that they had.  Timestamps out of order can give the same sign.
 *
 * The consumer's own connection would answer only after its next fetch.
 */
static bool
may_be_made_anew(const Fetch *fetch, int64 latest)
{
	const int64 *later;

	if (latest < 0 || latest == PG_INT64_MAX)
		return false;
	later = consumer_find_offsets(open_side_consumer(fetch, &fetch->fetch_set->clients),
								  fetch->watermarks.count, latest + 1);
	foreach_ptr(TopicScan, scan, fetch->scans)
	{
		for (int i = 0; i < fetch->watermarks.count; i++)
		{
			const KafkaOffset *offset = scan->flow_offsets->partitions[i];

			if (offset != NULL && later[i] != NO_OFFSET && later[i] <= offset->last)
				return true;
		}
	}
	return false;
}

/* Spool what has come since the last job.  Returns false if the consumer has to be started afresh.
 */
static bool
resume(Fetch *fetch)
{
	int64 latest = fetch->watermarks.consumer->latest;

	if (!can_resume(fetch))
		return false;
	fill_spool(fetch);
	if (tuplestore_tuple_count(fetch->spool) == 0 || !may_be_made_anew(fetch, latest))
		return true;
	tuplestore_end(fetch->spool);
	fetch->spool = NULL;
	fetch->watermarks.end = NULL;
	fetch->has_more = false;
	return false;
}

static void
begin_fetch(Fetch *fetch)
{
	MemoryContext previous = MemoryContextSwitchTo(fetch->fetch_set->context);
	int count = fetch->watermarks.count;

	fetch->start = palloc(sizeof(int64) * count);
	fetch->done = palloc(sizeof(int64) * count);
	fetch->reached = palloc(sizeof(int64) * count);
	find_done(fetch);
	if (!resume(fetch))
	{
		plan_start(fetch);
		start_consumer(fetch);
		if (fetch->fetch_set->is_continuous || list_length(fetch->scans) > 1)
			fill_spool(fetch);
	}
	MemoryContextSwitchTo(previous);
}

/* Go to the first message, or back to it.  The first call starts the fetching. */
void
fetch_rewind(Fetch *fetch)
{
	if (fetch->start == NULL)
		begin_fetch(fetch);
	else if (fetch->spool == NULL)
		start_consumer(fetch);
	if (fetch->spool != NULL)
		tuplestore_rescan(fetch->spool);
}

static const Message *
read_spool(Fetch *fetch)
{
	MemoryContext previous = MemoryContextSwitchTo(fetch->fetch_set->context);
	bool has_one = tuplestore_gettupleslot(fetch->spool, true, false, fetch->slot);
	bool is_null;

	MemoryContextSwitchTo(previous);
	CHECK_FOR_INTERRUPTS();
	return has_one ? message_unpack(DatumGetByteaPP(slot_getattr(fetch->slot, 1, &is_null)),
									fetch->watermarks.consumer->topic) :
					 NULL;
}

/* The next message, or NULL.  One from the spool is allocated in the current memory context. */
const Message *
fetch_next(Fetch *fetch)
{
	return fetch->spool ? read_spool(fetch) : receive(fetch);
}
