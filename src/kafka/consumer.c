/*
 * Reading one topic through a client.
 *
 * A consumer joins no consumer group: the caller says where each partition starts.  Each topic has
 * a queue of its own, so one connection serves many.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "kafka/admin.h"
#include "kafka/consumer.h"
#include "util/compat.h"
#include "util/settings.h"

/* How long a topic's number of partitions is cached. */
#define METADATA_MS 2000

/* The same for its settings. */
#define SETTINGS_MS 60000

/* Kafka's default for delete.retention.ms. */
#define USUAL_TOMBSTONE_MS INT64CONST(86400000)

/* See wake_broker_threads(). */
#define WAKE_BYTES (INT64CONST(2) * 1024 * 1024)
#define MESSAGE_OVERHEAD 64

static void
drop_current(Consumer *consumer)
{
	if (consumer->current != NULL)
		rd_kafka_message_destroy(consumer->current);
	consumer->current = NULL;
}

/* Stop fetching, and drop what has been fetched.  This raises no error. */
void
consumer_stop(Consumer *consumer)
{
	drop_current(consumer);
	while (consumer->batch_next < consumer->batch_count)
		rd_kafka_message_destroy(consumer->batch[consumer->batch_next++]);
	for (int i = 0; i < consumer->count; i++)
	{
		if (consumer->next[i] != NO_OFFSET)
			(void) rd_kafka_consume_stop(consumer->handle, i);
	}
	consumer->count = 0;
	if (consumer->queue != NULL)
		rd_kafka_queue_destroy(consumer->queue);
	consumer->queue = NULL;
}

static void
stop_all(Client *client)
{
	foreach_ptr(Consumer, consumer, client->consumers)
		consumer_stop(consumer);
}

static Consumer *
find_consumer(const Client *client, const char *topic)
{
	foreach_ptr(Consumer, consumer, client->consumers)
	{
		if (strcmp(consumer->topic, topic) == 0)
			return consumer;
	}
	return NULL;
}

/*
 * Find the client that this reader last used for the topic, or else one that has no consumer of it;
 * or NULL.  A client can read a partition from only one place, so each reader of a topic needs its
 * own.
 */
static Client *
choose_client(List *clients, const KafkaServer *server, ClientKind kind, const char *topic,
			  int32 reader_id)
{
	Client *free_one = NULL;

	foreach_ptr(Client, client, clients)
	{
		const Consumer *consumer = find_consumer(client, topic);

		if (!client_is_for(client, server, kind))
			continue;
		if (consumer != NULL && consumer->reader_id == reader_id)
			return client;
		if (consumer == NULL && free_one == NULL)
			free_one = client;
	}
	return free_one;
}

/*
 * Find or make a consumer of the topic.  It uses one of the listed or parked clients, or else a new
 * one.  A client that joins the list is leased to the current memory context.
 */
Consumer *
consumer_open(List **clients, const KafkaServer *server, ClientKind kind, const char *topic,
			  int32 reader_id)
{
	Client *client =
		choose_client(list_concat_copy(*clients, clients_parked()), server, kind, topic, reader_id);
	MemoryContext previous;
	Consumer *consumer;

	if (client == NULL)
		client = client_open(server, kind);
	else if (client->lease == NULL)
		client_unpark(client);
	*clients = list_append_unique_ptr(*clients, client);
	if ((consumer = find_consumer(client, topic)) != NULL)
		return consumer;

	previous = MemoryContextSwitchTo(client->context);
	consumer = palloc0(sizeof(Consumer));
	consumer->client = client;
	consumer->message.topic = consumer->topic = pstrdup(topic);
	consumer->reader_id = reader_id;
	consumer->handle = client_topic(client, topic);
	consumer->next = palloc(0);
	consumer->message.headers = palloc(0);
	client->consumers = lappend(client->consumers, consumer);
	client->release = stop_all;
	MemoryContextSwitchTo(previous);
	return consumer;
}

static const rd_kafka_metadata_topic_t *
known_metadata(const Consumer *consumer)
{
	const rd_kafka_metadata_t *metadata = consumer->client->metadata;

	if (metadata == NULL)
		return NULL;
	for (int i = 0; i < metadata->topic_cnt; i++)
	{
		if (strcmp(metadata->topics[i].topic, consumer->topic) == 0)
			return &metadata->topics[i];
	}
	return NULL;
}

/*
 * Return the topic's number of partitions, which may be METADATA_MS old.  A missing topic is an
 * error, or has 0 if it may be missing.
 */
int
consumer_count_partitions(Consumer *consumer, bool may_be_missing)
{
	Client *client = consumer->client;
	const rd_kafka_metadata_topic_t *topic = known_metadata(consumer);
	RetryState retry = {0};

	if (topic != NULL && topic->err == RD_KAFKA_RESP_ERR_NO_ERROR &&
		!TimestampDifferenceExceeds(client->metadata_at, GetCurrentTimestamp(), METADATA_MS))
		return topic->partition_cnt;
	for (;; client_wait(client, &retry))
	{
		client_fetch_metadata(client, false);
		if ((topic = known_metadata(consumer)) == NULL ||
			topic->err == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE)
			continue;
		if (topic->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART && may_be_missing)
			return 0;
		if (topic->err != RD_KAFKA_RESP_ERR_NO_ERROR)
			client_refuse_topic(client, consumer->topic, topic->err);
		return topic->partition_cnt;
	}
}

/* Send one ListOffsets request for all partitions, and leave the answers in client->partitions. */
static rd_kafka_resp_err_t
ask_offsets(const Consumer *consumer, int count, int64 at, int milliseconds)
{
	Client *client = consumer->client;
	rd_kafka_resp_err_t code;

	if (client->partitions != NULL)
		rd_kafka_topic_partition_list_destroy(client->partitions);
	client->partitions = rd_kafka_topic_partition_list_new(count);
	for (int i = 0; i < count; i++)
		rd_kafka_topic_partition_list_add(client->partitions, consumer->topic, i)->offset = at;
	code = rd_kafka_offsets_for_times(client->handle, client->partitions, milliseconds);
	for (int i = 0; code == RD_KAFKA_RESP_ERR_NO_ERROR && i < count; i++)
	{
		const rd_kafka_topic_partition_t *answer = &client->partitions->elems[i];

		code = answer->err;

		/* A time may have no message after it, but every partition has a start and an end. */
		if (code == RD_KAFKA_RESP_ERR_NO_ERROR && at < 0 && answer->offset < 0)
			code = RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
	}
	return code;
}

/*
 * For each partition, the first offset, the last stable one, or the first with a time at least as
 * late as the one given, which is NO_OFFSET if there is none.  A surveyor gets the very last.
 */
int64 *
consumer_find_offsets(Consumer *consumer, int count, int64 at)
{
	Client *client = consumer->client;
	int64 *offsets = palloc(sizeof(int64) * count);
	RetryState retry = {0};

	if (count == 0)
		return offsets;
	for (;;)
	{
		rd_kafka_resp_err_t code =
			ask_offsets(consumer, count, at, client_next_try(client, &retry));

		if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
			break;
		if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
			client_refuse_topic(client, consumer->topic, code);
		if (client->error_count == 0)
			client_note_error(client, code, NULL);
		client_wait(client, &retry);
	}
	for (int i = 0; i < count; i++)
		offsets[client->partitions->elems[i].partition] =
			Max(client->partitions->elems[i].offset, NO_OFFSET);
	return offsets;
}

/*
 * What the brokers' cleaner may do to the topic.  If the Kafka user may not read its settings,
 * assume compaction with the usual retention.  Call after consumer_count_partitions().
 */
const Cleanup *
consumer_find_cleanup(Consumer *consumer)
{
	RemoteTopic remote = {consumer->topic};
	List *settings = NIL;
	const char *policy;
	const char *retention;

	if (consumer->cleanup_at != 0 &&
		!TimestampDifferenceExceeds(consumer->cleanup_at, GetCurrentTimestamp(), SETTINGS_MS))
		return &consumer->cleanup;
	if (admin_is_offered(consumer->client))
		settings =
			linitial(admin_read_settings(consumer->client, list_make1(&remote),
										 list_make2("cleanup.policy", "delete.retention.ms")));
	if (remote.sqlstate == ERRCODE_CONNECTION_FAILURE)
		ereport(ERROR, errcode(remote.sqlstate), errmsg("%s", remote.error),
				errhint("Nothing is lost.  Try again when it is back."));
	policy = settings_find(settings, "cleanup.policy");
	retention = settings_find(settings, "delete.retention.ms");
	consumer->cleanup = (Cleanup){policy == NULL || strstr(policy, "compact") != NULL,
								  retention ? strtoi64(retention, NULL, 10) : USUAL_TOMBSTONE_MS};
	consumer->cleanup_at = GetCurrentTimestamp();
	return &consumer->cleanup;
}

/*
 * Has the consumer read so many partitions without an error?  During one, the topic could have been
 * made anew.
 */
bool
consumer_is_intact(Consumer *consumer, int count)
{
	client_take_events(consumer->client);
	return consumer->count == count && consumer->error_count == consumer->client->error_count;
}

/* Start fetching each partition from its offset.  One with NO_OFFSET is left out. */
void
consumer_start(Consumer *consumer, int count, const int64 *offsets)
{
	consumer_stop(consumer);
	consumer->next = repalloc(consumer->next, sizeof(int64) * count);
	consumer->queue = rd_kafka_queue_new(consumer->client->handle);
	consumer->error_count = consumer->client->error_count;
	consumer->latest = -1;
	client_watch_queue(consumer->queue);
	for (; consumer->count < count; consumer->count++)
	{
		int i = consumer->count;

		consumer->next[i] = offsets[i];
		if (offsets[i] != NO_OFFSET &&
			rd_kafka_consume_start_queue(consumer->handle, i, offsets[i], consumer->queue) != 0)
			client_refuse_topic(consumer->client, consumer->topic, rd_kafka_last_error());
	}
}

/*
 * Wake the library's threads.  One that has found the queue full sleeps for up to a second, however
 * soon there is room.  Any request for its broker wakes it, so send one and do not wait for the
 * answer.
 */
static void
wake_broker_threads(Consumer *consumer)
{
	(void) ask_offsets(consumer, consumer->count, AT_LATEST, 0);
	consumer->bytes = 0;
}

static void
read_headers(Consumer *consumer)
{
	Message *message = &consumer->message;
	rd_kafka_headers_t *headers;
	rd_kafka_resp_err_t code = rd_kafka_message_headers(consumer->current, &headers);

	if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		message->header_count = code == RD_KAFKA_RESP_ERR__NOENT ? 0 : UNREADABLE_HEADERS;
		return;
	}
	message->header_count = (int) rd_kafka_header_cnt(headers);
	if (message->header_count > consumer->header_room)
	{
		message->headers = repalloc(message->headers, sizeof(Header) * message->header_count);
		consumer->header_room = message->header_count;
	}
	for (int i = 0; i < message->header_count; i++)
	{
		const void *value;
		size_t length;

		(void) rd_kafka_header_get_all(headers, i, &message->headers[i].name, &value, &length);
		message->headers[i].value = (Slice){value, (int) length};
	}
}

static void
read_message(Consumer *consumer)
{
	const rd_kafka_message_t *current = consumer->current;
	Message *message = &consumer->message;

	message->offset = current->offset;
	message->timestamp = rd_kafka_message_timestamp(current, NULL);
	consumer->latest = Max(consumer->latest, message->timestamp);
	message->key = (Slice){current->key, (int) current->key_len};
	message->value = (Slice){current->payload, (int) current->len};
	read_headers(consumer);
	consumer->next[current->partition] = current->offset + 1;
	consumer->bytes += (int64) current->len + MESSAGE_OVERHEAD;
	if (consumer->bytes >= WAKE_BYTES)
		wake_broker_threads(consumer);
}

/* The next message of the batch, or NULL. */
static inline const rd_kafka_message_t *
peek(const Consumer *consumer)
{
	return consumer->batch_next < consumer->batch_count ? consumer->batch[consumer->batch_next] :
														  NULL;
}

/* Another thread has written the next message, so it is not in this core's cache. */
static void
prefetch_next(const Consumer *consumer)
{
	const rd_kafka_message_t *next = peek(consumer);

	if (next == NULL)
		return;
	slice_prefetch((Slice){next->key, (int) next->key_len});
	slice_prefetch((Slice){next->payload, (int) next->len});
}

/*
 * How many messages to take from the queue at once.  Before librdkafka 2.0, the start of one
 * partition could drop another's messages from a batch.  In a worker that follows many topics,
 * batches raised the peak of memory by some 30 MB.
 */
static size_t
batch_size(const Consumer *consumer)
{
	if (rd_kafka_version() < 0x020000ff || consumer->client->kind == CLIENT_FOLLOWER)
		return 1;
	return CONSUMER_BATCH;
}

/* Make the next message the current one.  False if there is none. */
static bool
advance(Consumer *consumer)
{
	drop_current(consumer);
	if (peek(consumer) == NULL)
	{
		ssize_t count =
			rd_kafka_consume_batch_queue(consumer->queue, 0, consumer->batch, batch_size(consumer));

		consumer->batch_count = (int) Max(count, 0);
		consumer->batch_next = 0;
		if (count <= 0)
			return false;
	}
	consumer->current = consumer->batch[consumer->batch_next++];
	return true;
}

/* Does the library try again after this error?  After the others it would skip messages. */
static bool
is_transient(rd_kafka_resp_err_t code)
{
	return code != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED &&
		   code != RD_KAFKA_RESP_ERR__BAD_MSG && code != RD_KAFKA_RESP_ERR__BAD_COMPRESSION &&
		   code != RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED && code != RD_KAFKA_RESP_ERR_INVALID_MSG;
}

/*
 * Take the next message, without waiting.  consumer->message lasts until the next call, and has the
 * partition for every result but CONSUMER_EMPTY.
 */
ConsumerResult
consumer_next(Consumer *consumer)
{
	consumer->is_announced = false;
	while (advance(consumer))
	{
		rd_kafka_resp_err_t code = consumer->current->err;
		int32 partition = consumer->current->partition;
		bool is_read =
			partition >= 0 && partition < consumer->count && consumer->next[partition] != NO_OFFSET;

		consumer->message.partition = partition;
		if (is_read && code == RD_KAFKA_RESP_ERR_NO_ERROR)
		{
			if (consumer->current->offset < consumer->next[partition])
				continue;
			read_message(consumer);
			prefetch_next(consumer);
			return CONSUMER_MESSAGE;
		}
		if (is_read && code == RD_KAFKA_RESP_ERR__PARTITION_EOF)
		{
			consumer->next[partition] = Max(consumer->next[partition], consumer->current->offset);
			return CONSUMER_MOVED;
		}
		if (code == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
			return CONSUMER_LOST;
		if (!is_transient(code))
			client_refuse_topic(consumer->client, consumer->topic, code);
		client_note_error(consumer->client, code, rd_kafka_message_errstr(consumer->current));
		break; /* what comes after may be of another topic by the same name */
	}
	return CONSUMER_EMPTY;
}

/* Is consumer_next() sure to give a later message of the same partition, at an offset below end? */
bool
consumer_has_next_in_partition(const Consumer *consumer, int64 end)
{
	const rd_kafka_message_t *next = peek(consumer);

	return next != NULL && next->err == RD_KAFKA_RESP_ERR_NO_ERROR &&
		   next->partition == consumer->message.partition &&
		   next->offset > consumer->message.offset && next->offset < end;
}

void
consumer_wait(Consumer *consumer, RetryState *retry)
{
	if (retry->tries == 1)
		wake_broker_threads(consumer);
	client_wait(consumer->client, retry);
}

/* Call back for each parked consumer that has messages, but only once until it is read. */
void
consumers_announce(void (*tell)(int32 reader_id))
{
	clients_clear_socket();
	foreach_ptr(Client, client, clients_parked())
	{
		client_take_events(client);
		foreach_ptr(Consumer, consumer, client->consumers)
		{
			if (consumer->is_announced || consumer->queue == NULL ||
				(peek(consumer) == NULL && rd_kafka_queue_length(consumer->queue) == 0))
				continue;
			consumer->is_announced = true;
			tell(consumer->reader_id);
		}
	}
}
