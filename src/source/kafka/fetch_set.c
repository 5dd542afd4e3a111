/*
 * All that one refresh or job takes in from Kafka.
 *
 * Each topic is fetched once, however many flows read it: from the earliest of their offsets, up to
 * the last stable ones as the refresh began.  A continuous update takes what has come, up to a
 * batch.  In a refresh, messages go straight to a flow that is alone; otherwise they wait in a
 * spool.  Either way a flow can read them a second time.
 *
 * A later batch outranks an earlier one.  So a batch must not take a key's message from one
 * partition while an older one may wait in another.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "format/message/message.h"
#include "kafka/partitioner.h"
#include "kafka/producer.h"
#include "source/kafka/fetch_set.h"
#include "source/kafka/packed.h"
#include "source/kafka/rank.h"
#include "source/kafka/seek.h"
#include "util/compat.h"
#include "util/settings.h"

/* About how much a continuous update takes into one transaction, from each topic. */
#define BATCH_BYTES (INT64CONST(32) * 1024 * 1024)

/* If so many keys at the front of a partition belong there, it has no older keys that do not. */
#define SAMPLED_KEYS 32

/* An idle continuous update notes only this often that it has caught up. */
#define CATCH_UP_MS (3600 * 1000)

struct FetchSet
{
	MemoryContext context;
	bool is_continuous;
	List *clients;
	List *fetches;
};

struct Fetch
{
	FetchSet *fetch_set;
	TopicWatermarks watermarks;
	List *scans;
	int scans_left;
	TimestampTz started_at;
	bool orders_keys; /* some topic scan needs the order between partitions */
	bool has_grown;	  /* and the topic has gained partitions since that one last read it */

	/* For each partition: where to start, or NO_OFFSET, and what all topic scans have read before.
	 */
	int64 *start;
	int64 *done;
	int64 *reached;
	int unfinished; /* how many are short of watermarks.end */
	bool has_more;

	Tuplestorestate *spool; /* of packed messages, or NULL */
	TupleTableSlot *slot;
};

/* What the keys of a continuous update's batch have shown so far. */
typedef struct Sample
{
	int refuted;	  /* partitioners */
	int *key_counts;  /* for each partition, up to SAMPLED_KEYS */
	uint32 *last_key; /* a hash */
} Sample;

/* Its clients are closed with the current memory context at the latest. */
FetchSet *
fetch_set_create(bool is_continuous)
{
	FetchSet *fetch_set = palloc0(sizeof(FetchSet));

	fetch_set->context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt fetch set", ALLOCSET_DEFAULT_SIZES);
	fetch_set->is_continuous = is_continuous;
	return fetch_set;
}

static Fetch *
find_fetch(FetchSet *fetch_set, const KafkaServer *server, const char *topic, int32 dataset_id)
{
	ClientKind kind = fetch_set->is_continuous ? CLIENT_FOLLOWER : CLIENT_READER;
	Fetch *new;

	foreach_ptr(Fetch, fetch, fetch_set->fetches)
	{
		const Consumer *consumer = fetch->watermarks.consumer;

		if (client_is_for(consumer->client, server, kind) && strcmp(consumer->topic, topic) == 0)
			return fetch;
	}
	new = palloc0(sizeof(Fetch));
	new->fetch_set = fetch_set;
	new->started_at = GetCurrentTimestamp();
	new->watermarks.consumer = consumer_open(&fetch_set->clients, server, kind, topic, dataset_id);
	new->watermarks.count = consumer_count_partitions(new->watermarks.consumer, false);
	if (!fetch_set->is_continuous)
		topic_watermarks_fetch(&new->watermarks);
	fetch_set->fetches = lappend(fetch_set->fetches, new);
	return new;
}

/* Add every flow before any of them is run.  Its dataset is locked. */
void
fetch_set_add(FetchSet *fetch_set, const Dataset *dataset, const Flow *flow, List *calls,
			  bool starts_over)
{
	MemoryContext previous = MemoryContextSwitchTo(fetch_set->context);

	foreach_ptr(KafkaCall, call, calls)
	{
		const KafkaServer *server = kafka_server_get(call->server, dataset->owner);

		foreach_ptr(char, topic, call->topics)
		{
			Fetch *fetch = find_fetch(fetch_set, server, topic, dataset->id);
			TopicScan *scan = palloc(sizeof(TopicScan));

			*scan =
				(TopicScan){flow_offsets_load(dataset, flow, call, &fetch->watermarks, starts_over),
							foreach_current_index(call),
							palloc0(sizeof(PartitionScan) * fetch->watermarks.count), fetch};
			if (scan->flow_offsets->vanished >= 0 && !scan->flow_offsets->topic->is_of_sink)
				flow_offsets_refuse(
					scan->flow_offsets,
					psprintf("Partition %d no longer exists, so the topic was made anew.",
							 scan->flow_offsets->vanished));
			if (fetch->watermarks.count > 1 && rank_is_wanted(call))
			{
				fetch->orders_keys = true;
				fetch->has_grown |= scan->flow_offsets->has_grown;
			}
			fetch->scans = lappend(fetch->scans, scan);
			fetch->scans_left++;
		}
	}
	MemoryContextSwitchTo(previous);
}

List *
fetch_set_scans(const FetchSet *fetch_set, const Flow *flow)
{
	List *scans = NIL;

	foreach_ptr(Fetch, fetch, fetch_set->fetches)
	{
		foreach_ptr(TopicScan, scan, fetch->scans)
		{
			if (scan->flow_offsets->flow->id == flow->id)
				scans = lappend(scans, scan);
		}
	}
	return scans;
}

bool
fetch_set_has_more(const FetchSet *fetch_set)
{
	foreach_ptr(Fetch, fetch, fetch_set->fetches)
	{
		if (fetch->has_more)
			return true;
	}
	return false;
}

/* Call once every flow has been run. */
void
fetch_set_end(FetchSet *fetch_set)
{
	if (fetch_set->is_continuous)
	{
		foreach_ptr(Client, client, fetch_set->clients)
			client_park(client);
	}
	MemoryContextDelete(fetch_set->context);
}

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

/*
 * Go to the first message, or back to it.  Returns whether there may be any.  Call outside any
 * subtransaction that the reading is done in.
 */
bool
topic_scan_begin(TopicScan *scan)
{
	Fetch *fetch = scan->fetch;
	bool has_news = false;

	if (fetch->start == NULL)
		begin_fetch(fetch);
	else if (fetch->spool == NULL)
		start_consumer(fetch);
	if (fetch->spool != NULL)
		tuplestore_rescan(fetch->spool);
	for (int i = 0; i < fetch->watermarks.count; i++)
	{
		const KafkaOffset *offset = scan->flow_offsets->partitions[i];

		if (offset == NULL)
			continue;
		scan->partitions[i] = (PartitionScan){offset->last, offset->last_checksum, offset->next};
		has_news |= fetch->spool ? fetch->reached[i] > offset->last &&
									   tuplestore_tuple_count(fetch->spool) > 0 :
								   fetch->watermarks.end[i] > offset->next;
	}
	return has_news;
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

/* False if the topic scan is sure to take another message of this one's partition. */
static inline bool
may_be_last(const Fetch *fetch, const Message *message)
{
	return fetch->spool != NULL ||
		   !consumer_has_next_in_partition(fetch->watermarks.consumer,
										   fetch->watermarks.end[message->partition]);
}

static inline void
take_message(TopicScan *scan, const KafkaOffset *offset, const Message *message)
{
	PartitionScan *partition_scan = &scan->partitions[message->partition];
	KafkaTopic *topic = scan->flow_offsets->topic;

	partition_scan->has_holes |= message->offset > Max(partition_scan->next, offset->trusted);
	partition_scan->new_count += message->offset >= offset->furthest;
	partition_scan->last = message->offset;
	if (may_be_last(scan->fetch, message))
		partition_scan->last_checksum = message_checksum(message);
	partition_scan->next = message->offset + 1;
	if (message->header_count > 0 && !topic->is_of_sink)
		topic->is_of_sink = message_find_header(message, WRITER_HEADER).data != NULL;
}

/* The flow's next new message, which lasts until the next call or the context's reset; or NULL. */
const Message *
topic_scan_next(TopicScan *scan)
{
	Fetch *fetch = scan->fetch;
	const Message *message;

	while ((message = fetch->spool ? read_spool(fetch) : receive(fetch)) != NULL)
	{
		const KafkaOffset *offset = scan->flow_offsets->partitions[message->partition];

		if (offset != NULL && message->offset >= offset->next)
		{
			take_message(scan, offset, message);
			break;
		}
		if (offset != NULL)
			flow_offsets_refuse(scan->flow_offsets, offset_find_mismatch(offset, message));
		if (fetch->spool != NULL)
		{
			pfree(message->headers);
			pfree(unconstify(Message *, message));
		}
	}
	return message;
}

static void
advance_offset(const TopicScan *scan, KafkaOffset *offset)
{
	const Fetch *fetch = scan->fetch;
	const PartitionScan *partition_scan = &scan->partitions[offset->partition];
	int64 next = fetch->reached[offset->partition];

	scan->flow_offsets->topic->has_holes |=
		partition_scan->has_holes || next > Max(partition_scan->next, offset->trusted);
	if (offset->message_count != UNCOUNTED)
		offset->message_count += partition_scan->new_count;
	offset->last = partition_scan->last;
	offset->last_checksum = partition_scan->last_checksum;
	offset->next = next;
	offset->furthest = Max(offset->furthest, next);
	offset->trusted = Max(offset->trusted, next);
	offset->end =
		Max(next, fetch->watermarks.end ? fetch->watermarks.end[offset->partition] : offset->end);
}

/*
 * Store the new offsets, in the transaction that wrote the rows.  Returns whether the flow has read
 * all that there was.  If so, the caller goes on to topic_scan_catch_up().
 */
bool
topic_scan_end(TopicScan *scan)
{
	Fetch *fetch = scan->fetch;
	FlowOffsets *flow_offsets = scan->flow_offsets;
	bool saves_all =
		flow_offsets->is_changed || flow_offsets->topic->partition_count != fetch->watermarks.count;

	flow_offsets->topic->partition_count = fetch->watermarks.count;
	for (int i = 0; i < fetch->watermarks.count; i++)
	{
		KafkaOffset *offset = flow_offsets->partitions[i];

		if (offset == NULL || fetch->reached[i] <= offset->next)
			continue;
		advance_offset(scan, offset);
		flow_offsets->is_changed = true;
		if (!saves_all)
			offset_save(offset);
	}
	if (saves_all)
		flow_offsets_save(flow_offsets);
	else if (fetch->has_more)
		offset_save_topic(flow_offsets->topic);
	if (--fetch->scans_left == 0 && fetch->spool != NULL)
		tuplestore_end(fetch->spool);
	if (fetch->scans_left == 0 && !fetch->fetch_set->is_continuous)
		consumer_stop(fetch->watermarks.consumer);
	return !fetch->has_more;
}

/* Note that no message from before the fetch began is missing. */
void
topic_scan_catch_up(TopicScan *scan)
{
	const Fetch *fetch = scan->fetch;
	KafkaTopic *topic = scan->flow_offsets->topic;

	if (fetch->fetch_set->is_continuous && !scan->flow_offsets->is_changed && !topic->has_holes &&
		!TimestampDifferenceExceeds(topic->caught_up_at, fetch->started_at, CATCH_UP_MS))
		return;
	topic->caught_up_at = fetch->started_at;
	topic->has_holes = false;
	if (topic->ranks.fewest_partitions == 0)
		topic->ranks.fewest_partitions = topic->partition_count;
	offset_save_topic(topic);
}
