/*
 * All that one refresh or job takes in from Kafka.
 *
 * Each topic is fetched once, however many flows read it: from the earliest of their offsets, up to
 * the last stable ones as the refresh began.  A continuous update takes what has come, up to a
 * batch.  In a refresh, messages go straight to a flow that is alone; otherwise they wait in a
 * spool. Either way a flow can read them a second time.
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

#include "format/message/document.h"
#include "kafka/partitioner.h"
#include "kafka/producer.h"
#include "source/kafka/intake.h"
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

struct Intake
{
	MemoryContext context;
	bool is_continuous;
	List *clients;
	List *fetches;
};

struct Fetch
{
	Intake *intake;
	Extent extent;
	List *passages;
	int passages_left;
	TimestampTz started_at;
	bool orders_keys; /* some passage needs the order between partitions */
	bool has_grown;	  /* and the topic has gained partitions since that one last read it */

	/* For each partition: where to start, or NO_OFFSET, and what all passages have read before. */
	int64 *start;
	int64 *done;
	int64 *reached;
	int unfinished; /* how many are short of extent.end */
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
Intake *
intake_create(bool is_continuous)
{
	Intake *intake = palloc0(sizeof(Intake));

	intake->context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt intake", ALLOCSET_DEFAULT_SIZES);
	intake->is_continuous = is_continuous;
	return intake;
}

static Fetch *
find_fetch(Intake *intake, const KafkaServer *server, const char *topic, int32 dataset_id)
{
	ClientKind kind = intake->is_continuous ? CLIENT_FOLLOWER : CLIENT_READER;
	Fetch *new;

	foreach_ptr(Fetch, fetch, intake->fetches)
	{
		const Tap *tap = fetch->extent.tap;

		if (client_is_for(tap->client, server, kind) && strcmp(tap->topic, topic) == 0)
			return fetch;
	}
	new = palloc0(sizeof(Fetch));
	new->intake = intake;
	new->started_at = GetCurrentTimestamp();
	new->extent.tap = tap_open(&intake->clients, server, kind, topic, dataset_id);
	new->extent.count = tap_count_partitions(new->extent.tap, false);
	if (!intake->is_continuous)
		extent_find_offsets(&new->extent);
	intake->fetches = lappend(intake->fetches, new);
	return new;
}

/* Add every flow before any of them is run.  Its dataset is locked. */
void
intake_add(Intake *intake, const Dataset *dataset, const Flow *flow, List *calls, bool starts_over)
{
	MemoryContext previous = MemoryContextSwitchTo(intake->context);

	foreach_ptr(KafkaCall, call, calls)
	{
		const KafkaServer *server = kafka_server_get(call->server, dataset->owner);

		foreach_ptr(char, topic, call->topics)
		{
			Fetch *fetch = find_fetch(intake, server, topic, dataset->id);
			Passage *passage = palloc(sizeof(Passage));

			*passage = (Passage){bookmark_load(dataset, flow, call, &fetch->extent, starts_over),
								 foreach_current_index(call),
								 palloc0(sizeof(Stride) * fetch->extent.count), fetch};
			if (passage->bookmark->vanished >= 0 && !passage->bookmark->topic->is_of_sink)
				bookmark_refuse(
					passage->bookmark,
					psprintf("Partition %d no longer exists, so the topic was made anew.",
							 passage->bookmark->vanished));
			if (fetch->extent.count > 1 && rank_is_wanted(call))
			{
				fetch->orders_keys = true;
				fetch->has_grown |= passage->bookmark->has_grown;
			}
			fetch->passages = lappend(fetch->passages, passage);
			fetch->passages_left++;
		}
	}
	MemoryContextSwitchTo(previous);
}

List *
intake_passages(const Intake *intake, const Flow *flow)
{
	List *passages = NIL;

	foreach_ptr(Fetch, fetch, intake->fetches)
	{
		foreach_ptr(Passage, passage, fetch->passages)
		{
			if (passage->bookmark->flow->id == flow->id)
				passages = lappend(passages, passage);
		}
	}
	return passages;
}

bool
intake_has_more(const Intake *intake)
{
	foreach_ptr(Fetch, fetch, intake->fetches)
	{
		if (fetch->has_more)
			return true;
	}
	return false;
}

/* Call once every flow has been run. */
void
intake_end(Intake *intake)
{
	foreach_ptr(Client, client, intake->is_continuous ? intake->clients : NIL)
		client_park(client);
	MemoryContextDelete(intake->context);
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
	foreach_ptr(Passage, passage, fetch->passages)
	{
		if (passage->bookmark->topic->is_of_sink)
			continue;
		for (int i = 0; i < fetch->extent.count; i++)
			bookmark_refuse(passage->bookmark, bookmark_find_gap(passage->bookmark, i));
	}
}

/* Is the tap where the last job left it, and so where this one would have it? */
static bool
can_go_on(const Fetch *fetch)
{
	Tap *tap = fetch->extent.tap;
	bool is_there = tap_is_intact(tap, fetch->extent.count) && fetch->extent.end == NULL;

	for (int i = 0; is_there && i < fetch->extent.count; i++)
		is_there = tap->next[i] == fetch->done[i];
	return is_there;
}

static void
start_tap(Fetch *fetch)
{
	const Extent *extent = &fetch->extent;

	fetch->unfinished = 0;
	for (int i = 0; i < extent->count; i++)
	{
		fetch->reached[i] = fetch->start[i];
		fetch->unfinished += fetch->start[i] != NO_OFFSET && fetch->start[i] < extent->end[i];
	}
	tap_start(extent->tap, extent->count, fetch->start);
}

/* For each partition, find where the passage that is furthest behind goes on. */
static void
find_done(Fetch *fetch)
{
	for (int i = 0; i < fetch->extent.count; i++)
	{
		fetch->done[i] = NO_OFFSET;
		foreach_ptr(Passage, passage, fetch->passages)
		{
			if (passage->bookmark->offsets[i] != NULL)
				fetch->done[i] = earlier(fetch->done[i], passage->bookmark->offsets[i]->next);
		}
		fetch->reached[i] = fetch->done[i];
	}
}

/* A second connection for questions, whose client is added to the list. */
static Tap *
open_surveyor(const Fetch *fetch, List **clients)
{
	const Bookmark *bookmark = ((Passage *) linitial(fetch->passages))->bookmark;

	return tap_open(clients, kafka_server_get(bookmark->call->server, bookmark->dataset->owner),
					CLIENT_SURVEYOR, fetch->extent.tap->topic, 0);
}

/*
 * A key's last message in its old partition may be behind an open transaction, while the next can
 * be read in its new one.  So wait until all that has been written by now is stable.
 */
static void
await_transactions(Fetch *fetch)
{
	Extent *extent = &fetch->extent;
	List *clients = NIL;
	const int64 *written =
		tap_find_offsets(open_surveyor(fetch, &clients), extent->count, AT_LATEST);
	TimestampTz since = GetCurrentTimestamp();

	kafka_close_clients(clients);
	for (int i = 0; i < extent->count; i++)
	{
		while (extent->end[i] < written[i])
		{
			if (TimestampDifferenceExceeds(since, GetCurrentTimestamp(), dlt_kafka_timeout))
				ereport(
					ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg(
						"could not order the messages of topic \"%s\", which has gained partitions",
						extent->tap->topic),
					errdetail("Some wait behind an open transaction in partition %d.", i),
					errhint("Nothing is lost.  Try again when that transaction has ended."));
			client_wait(extent->tap->client, &(Patience){0});
			extent->end = tap_find_offsets(extent->tap, extent->count, AT_LATEST);
		}
	}
}

/* A topic that was made anew may end just where the old one did, and so seem to have no news. */
static void
check_unread_topic(const Fetch *fetch, const Bookmark *bookmark)
{
	for (int i = 0; i < fetch->extent.count; i++)
	{
		if (fetch->start[i] != NO_OFFSET &&
			offset_can_be_checked(bookmark->offsets[i], &fetch->extent))
			return;
	}
	bookmark_refuse(bookmark, bookmark_find_mismatch(bookmark, 1));
}

static void
plan_start(Fetch *fetch)
{
	Extent *extent = &fetch->extent;

	extent_find_offsets(extent);
	if (fetch->has_grown)
		await_transactions(fetch);

	/* A sink sends everything again, deletes included, to a topic that has lost messages. */
	foreach_ptr(Passage, passage, fetch->passages)
		passage->has_passed_gap =
			passage->bookmark->topic->is_of_sink && kafka_pass_gaps(passage->bookmark);
	find_done(fetch);
	refuse_gaps(fetch);
	for (int i = 0; i < extent->count; i++)
	{
		bool is_read = fetch->intake->is_continuous || fetch->done[i] < extent->end[i];

		fetch->start[i] = NO_OFFSET;
		foreach_ptr(Passage, passage, is_read ? fetch->passages : NIL)
		{
			const KafkaOffset *offset = passage->bookmark->offsets[i];

			if (offset != NULL)
				fetch->start[i] = earlier(fetch->start[i], offset_start(offset, extent));
		}
	}
	foreach_ptr(Passage, passage, fetch->passages)
		check_unread_topic(fetch, passage->bookmark);
}

/* Retention may have come since the extent was found.  If not, the next try will tell. */
static void
report_lost(Fetch *fetch, int32 partition)
{
	const Tap *tap = fetch->extent.tap;

	fetch->extent.end = NULL;
	refuse_gaps(fetch);
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("partition %d of topic \"%s\" was cut while it was being read", partition,
				   tap->topic),
			errhint("Try again."));
}

/* The next message from the brokers, or NULL.  This waits only for those before a known end. */
static const Message *
receive(Fetch *fetch)
{
	Tap *tap = fetch->extent.tap;
	bool goes_past_end = fetch->intake->is_continuous;
	Patience patience = {0};

	while (fetch->unfinished > 0 || goes_past_end)
	{
		TapResult result = tap_next(tap);
		int32 i = tap->message.partition;
		int64 end;

		if (result == TAP_EMPTY && fetch->unfinished == 0)
			break;
		if (result == TAP_EMPTY)
		{
			tap_wait(tap, &patience);
			continue;
		}
		if (result == TAP_LOST)
			report_lost(fetch, i);
		CHECK_FOR_INTERRUPTS();
		end = fetch->extent.end ? fetch->extent.end[i] : NO_OFFSET;
		fetch->unfinished -= fetch->reached[i] < end && tap->next[i] >= end;
		fetch->reached[i] = goes_past_end ? tap->next[i] : Min(tap->next[i], end);
		if (result == TAP_MESSAGE && tap->message.offset < fetch->reached[i])
			return &tap->message;
	}
	return NULL;
}

/* From here on, wait for all that the partitions hold now. */
static void
read_to_end(Fetch *fetch)
{
	extent_find_offsets(&fetch->extent);
	fetch->unfinished = 0;
	for (int i = 0; i < fetch->extent.count; i++)
		fetch->unfinished +=
			fetch->reached[i] != NO_OFFSET && fetch->reached[i] < fetch->extent.end[i];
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
	sample->refuted = partitioners_refute(sample->refuted, message, fetch->extent.count);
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
	for (int i = 0; i < fetch->extent.count; i++)
	{
		if (fetch->reached[i] != NO_OFFSET && fetch->reached[i] < fetch->extent.end[i] &&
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
	Sample sample = {0, palloc0(sizeof(int) * fetch->extent.count),
					 palloc0(sizeof(uint32) * fetch->extent.count)};
	bool is_continuous = fetch->intake->is_continuous;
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
		tap_stop(fetch->extent.tap);
}

/*
 * If a topic is made anew and filled between two fetches, the library goes on at the same offset
 * and reports nothing.  The sign of that is a message among those already read whose timestamp is
 * above the latest that they had.  Timestamps out of order can give the same sign.
 *
 * The tap's own connection would answer only after its next fetch.
 */
static bool
may_be_made_anew(const Fetch *fetch, int64 latest)
{
	const int64 *later;

	if (latest < 0 || latest == PG_INT64_MAX)
		return false;
	later = tap_find_offsets(open_surveyor(fetch, &fetch->intake->clients), fetch->extent.count,
							 latest + 1);
	foreach_ptr(Passage, passage, fetch->passages)
	{
		for (int i = 0; i < fetch->extent.count; i++)
		{
			const KafkaOffset *offset = passage->bookmark->offsets[i];

			if (offset != NULL && later[i] != NO_OFFSET && later[i] <= offset->last)
				return true;
		}
	}
	return false;
}

/* Spool what has come since the last job.  Returns false if the tap has to be started afresh. */
static bool
go_on(Fetch *fetch)
{
	int64 latest = fetch->extent.tap->latest;

	if (!can_go_on(fetch))
		return false;
	fill_spool(fetch);
	if (tuplestore_tuple_count(fetch->spool) == 0 || !may_be_made_anew(fetch, latest))
		return true;
	tuplestore_end(fetch->spool);
	fetch->spool = NULL;
	fetch->extent.end = NULL;
	fetch->has_more = false;
	return false;
}

static void
begin_fetch(Fetch *fetch)
{
	MemoryContext previous = MemoryContextSwitchTo(fetch->intake->context);
	int count = fetch->extent.count;

	fetch->start = palloc(sizeof(int64) * count);
	fetch->done = palloc(sizeof(int64) * count);
	fetch->reached = palloc(sizeof(int64) * count);
	find_done(fetch);
	if (!go_on(fetch))
	{
		plan_start(fetch);
		start_tap(fetch);
		if (fetch->intake->is_continuous || list_length(fetch->passages) > 1)
			fill_spool(fetch);
	}
	MemoryContextSwitchTo(previous);
}

/*
 * Go to the first message, or back to it.  Returns whether there may be any.  Call outside any
 * subtransaction that the reading is done in.
 */
bool
passage_begin(Passage *passage)
{
	Fetch *fetch = passage->fetch;
	bool has_news = false;

	if (fetch->start == NULL)
		begin_fetch(fetch);
	else if (fetch->spool == NULL)
		start_tap(fetch);
	if (fetch->spool != NULL)
		tuplestore_rescan(fetch->spool);
	for (int i = 0; i < fetch->extent.count; i++)
	{
		const KafkaOffset *offset = passage->bookmark->offsets[i];

		if (offset == NULL)
			continue;
		passage->strides[i] = (Stride){offset->last, offset->last_checksum, offset->next};
		has_news |= fetch->spool ? fetch->reached[i] > offset->last &&
									   tuplestore_tuple_count(fetch->spool) > 0 :
								   fetch->extent.end[i] > offset->next;
	}
	return has_news;
}

static const Message *
read_spool(Fetch *fetch)
{
	MemoryContext previous = MemoryContextSwitchTo(fetch->intake->context);
	bool has_one = tuplestore_gettupleslot(fetch->spool, true, false, fetch->slot);
	bool is_null;

	MemoryContextSwitchTo(previous);
	CHECK_FOR_INTERRUPTS();
	return has_one ? message_unpack(DatumGetByteaPP(slot_getattr(fetch->slot, 1, &is_null)),
									fetch->extent.tap->topic) :
					 NULL;
}

/* False if the passage is sure to take another message of this one's partition. */
static inline bool
may_be_last(const Fetch *fetch, const Message *message)
{
	return fetch->spool != NULL ||
		   !tap_has_sequel(fetch->extent.tap, fetch->extent.end[message->partition]);
}

static inline void
take_message(Passage *passage, const KafkaOffset *offset, const Message *message)
{
	Stride *stride = &passage->strides[message->partition];
	KafkaTopic *topic = passage->bookmark->topic;

	stride->has_holes |= message->offset > Max(stride->next, offset->trusted);
	stride->new_count += message->offset >= offset->furthest;
	stride->last = message->offset;
	if (may_be_last(passage->fetch, message))
		stride->last_checksum = message_checksum(message);
	stride->next = message->offset + 1;
	if (message->header_count > 0 && !topic->is_of_sink)
		topic->is_of_sink = message_find_header(message, WRITER_HEADER).data != NULL;
}

/* The flow's next new message, which lasts until the next call or the context's reset; or NULL. */
const Message *
passage_next(Passage *passage)
{
	Fetch *fetch = passage->fetch;
	const Message *message;

	while ((message = fetch->spool ? read_spool(fetch) : receive(fetch)) != NULL)
	{
		const KafkaOffset *offset = passage->bookmark->offsets[message->partition];

		if (offset != NULL && message->offset >= offset->next)
		{
			take_message(passage, offset, message);
			break;
		}
		if (offset != NULL)
			bookmark_refuse(passage->bookmark, offset_find_mismatch(offset, message));
		if (fetch->spool != NULL)
		{
			pfree(message->headers);
			pfree(unconstify(Message *, message));
		}
	}
	return message;
}

static void
advance_offset(const Passage *passage, KafkaOffset *offset)
{
	const Fetch *fetch = passage->fetch;
	const Stride *stride = &passage->strides[offset->partition];
	int64 next = fetch->reached[offset->partition];

	passage->bookmark->topic->has_holes |=
		stride->has_holes || next > Max(stride->next, offset->trusted);
	if (offset->message_count != UNCOUNTED)
		offset->message_count += stride->new_count;
	offset->last = stride->last;
	offset->last_checksum = stride->last_checksum;
	offset->next = next;
	offset->furthest = Max(offset->furthest, next);
	offset->trusted = Max(offset->trusted, next);
	offset->end = Max(next, fetch->extent.end ? fetch->extent.end[offset->partition] : offset->end);
}

/*
 * Store the new offsets, in the transaction that wrote the rows.  Returns whether the flow has read
 * all that there was.  If so, the caller goes on to passage_catch_up().
 */
bool
passage_end(Passage *passage)
{
	Fetch *fetch = passage->fetch;
	Bookmark *bookmark = passage->bookmark;
	bool saves_all =
		bookmark->is_changed || bookmark->topic->partition_count != fetch->extent.count;

	bookmark->topic->partition_count = fetch->extent.count;
	for (int i = 0; i < fetch->extent.count; i++)
	{
		KafkaOffset *offset = bookmark->offsets[i];

		if (offset == NULL || fetch->reached[i] <= offset->next)
			continue;
		advance_offset(passage, offset);
		bookmark->is_changed = true;
		if (!saves_all)
			offset_save(offset);
	}
	if (saves_all)
		bookmark_save(bookmark);
	else if (fetch->has_more)
		offset_save_topic(bookmark->topic);
	if (--fetch->passages_left == 0 && fetch->spool != NULL)
		tuplestore_end(fetch->spool);
	if (fetch->passages_left == 0 && !fetch->intake->is_continuous)
		tap_stop(fetch->extent.tap);
	return !fetch->has_more;
}

/* Note that no message from before the fetch began is missing. */
void
passage_catch_up(Passage *passage)
{
	const Fetch *fetch = passage->fetch;
	KafkaTopic *topic = passage->bookmark->topic;

	if (fetch->intake->is_continuous && !passage->bookmark->is_changed && !topic->has_holes &&
		!TimestampDifferenceExceeds(topic->caught_up_at, fetch->started_at, CATCH_UP_MS))
		return;
	topic->caught_up_at = fetch->started_at;
	topic->has_holes = false;
	if (topic->ranks.fewest_partitions == 0)
		topic->ranks.fewest_partitions = topic->partition_count;
	offset_save_topic(topic);
}
