/*
 * Reading one topic through a client.
 *
 * A tap joins no consumer group: the caller says where each partition starts.  Each topic has a
 * queue of its own, so one connection serves many.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "kafka/admin.h"
#include "kafka/tap.h"
#include "util/compat.h"
#include "util/settings.h"

/* How long a follower takes a topic's number of partitions on trust. */
#define METADATA_MS 2000

/* The same for its settings. */
#define SETTINGS_MS 60000

/* Kafka's default for delete.retention.ms. */
#define USUAL_TOMBSTONE_MS INT64CONST(86400000)

/* See prompt_brokers(). */
#define PROMPT_BYTES (INT64CONST(2) * 1024 * 1024)
#define MESSAGE_OVERHEAD 64

static void
drop_current(Tap *tap)
{
	if (tap->current != NULL)
		rd_kafka_message_destroy(tap->current);
	tap->current = NULL;
}

/* This raises no error. */
void
tap_stop(Tap *tap)
{
	drop_current(tap);
	if (tap->coming != NULL)
		rd_kafka_message_destroy(tap->coming);
	tap->coming = NULL;
	for (int i = 0; i < tap->count; i++)
	{
		if (tap->next[i] != NO_OFFSET)
			(void) rd_kafka_consume_stop(tap->handle, i);
	}
	tap->count = 0;
	if (tap->queue != NULL)
		rd_kafka_queue_destroy(tap->queue);
	tap->queue = NULL;
}

static void
stop_all(Client *client)
{
	foreach_ptr(Tap, tap, client->taps)
		tap_stop(tap);
}

static Tap *
find_tap(const Client *client, const char *topic)
{
	foreach_ptr(Tap, tap, client->taps)
	{
		if (strcmp(tap->topic, topic) == 0)
			return tap;
	}
	return NULL;
}

/* A client can read a partition from only one place, so each reader of a topic needs its own. */
static Client *
choose_client(List *clients, const KafkaServer *server, ClientKind kind, const char *topic,
			  int32 reader_id)
{
	Client *free_one = NULL;

	foreach_ptr(Client, client, clients)
	{
		const Tap *tap = find_tap(client, topic);

		if (!client_is_for(client, server, kind))
			continue;
		if (tap != NULL && tap->reader_id == reader_id)
			return client;
		if (tap == NULL && free_one == NULL)
			free_one = client;
	}
	return free_one;
}

/* This uses one of the listed clients, or else adds one, leased to the current memory context. */
Tap *
tap_open(List **clients, const KafkaServer *server, ClientKind kind, const char *topic,
		 int32 reader_id)
{
	Client *client =
		choose_client(list_concat_copy(*clients, clients_parked()), server, kind, topic, reader_id);
	MemoryContext previous;
	Tap *tap;

	if (client == NULL)
		client = client_open(server, kind);
	else if (client->lease == NULL)
		client_unpark(client);
	*clients = list_append_unique_ptr(*clients, client);
	if ((tap = find_tap(client, topic)) != NULL)
		return tap;

	previous = MemoryContextSwitchTo(client->context);
	tap = palloc0(sizeof(Tap));
	tap->client = client;
	tap->message.topic = tap->topic = pstrdup(topic);
	tap->reader_id = reader_id;
	tap->handle = client_topic(client, topic);
	tap->next = palloc(0);
	tap->message.headers = palloc(0);
	client->taps = lappend(client->taps, tap);
	client->release = stop_all;
	MemoryContextSwitchTo(previous);
	return tap;
}

static const rd_kafka_metadata_topic_t *
known_metadata(const Tap *tap)
{
	const rd_kafka_metadata_t *metadata = tap->client->metadata;

	for (int i = 0; metadata != NULL && i < metadata->topic_cnt; i++)
	{
		if (strcmp(metadata->topics[i].topic, tap->topic) == 0)
			return &metadata->topics[i];
	}
	return NULL;
}

/* 0 if the topic may be missing, and is. */
int
tap_count_partitions(Tap *tap, bool may_be_missing)
{
	Client *client = tap->client;
	const rd_kafka_metadata_topic_t *topic = known_metadata(tap);
	Patience patience = {0};

	if (topic != NULL && topic->err == RD_KAFKA_RESP_ERR_NO_ERROR &&
		!TimestampDifferenceExceeds(client->metadata_at, GetCurrentTimestamp(), METADATA_MS))
		return topic->partition_cnt;
	for (;; client_wait(client, &patience))
	{
		client_fetch_metadata(client, false);
		if ((topic = known_metadata(tap)) == NULL ||
			topic->err == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE)
			continue;
		if (topic->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART && may_be_missing)
			return 0;
		if (topic->err != RD_KAFKA_RESP_ERR_NO_ERROR)
			client_refuse_topic(client, tap->topic, topic->err);
		return topic->partition_cnt;
	}
}

/* Leaves the answers in client->partitions. */
static rd_kafka_resp_err_t
ask_offsets(const Tap *tap, int count, int64 at, int milliseconds)
{
	Client *client = tap->client;
	rd_kafka_resp_err_t code;

	if (client->partitions != NULL)
		rd_kafka_topic_partition_list_destroy(client->partitions);
	client->partitions = rd_kafka_topic_partition_list_new(count);
	for (int i = 0; i < count; i++)
		rd_kafka_topic_partition_list_add(client->partitions, tap->topic, i)->offset = at;
	code = rd_kafka_offsets_for_times(client->handle, client->partitions, milliseconds);
	for (int i = 0; code == RD_KAFKA_RESP_ERR_NO_ERROR && i < count; i++)
	{
		const rd_kafka_topic_partition_t *answer = &client->partitions->elems[i];

		code = at < 0 && answer->offset < 0 && answer->err == RD_KAFKA_RESP_ERR_NO_ERROR ?
				   RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE :
				   answer->err;
	}
	return code;
}

/*
 * For each partition, the first offset, the last stable one, or the first with a time at least as
 * late as the one given, which is NO_OFFSET if there is none.  A surveyor gets the very last.
 */
int64 *
tap_find_offsets(Tap *tap, int count, int64 at)
{
	Client *client = tap->client;
	int64 *offsets = palloc(sizeof(int64) * count);
	Patience patience = {0};
	rd_kafka_resp_err_t code;

	while (count > 0 && (code = ask_offsets(tap, count, at, client_next_try(client, &patience))) !=
							RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
			client_refuse_topic(client, tap->topic, code);
		if (client->troubles == 0)
			client_note_trouble(client, code, NULL);
		client_wait(client, &patience);
	}
	for (int i = 0; i < count; i++)
		offsets[client->partitions->elems[i].partition] =
			Max(client->partitions->elems[i].offset, NO_OFFSET);
	return offsets;
}

/*
 * What the brokers' cleaner may do to the topic.  If the Kafka user may not read its settings,
 * assume compaction with the usual retention.  Call after tap_count_partitions().
 */
const Cleanup *
tap_find_cleanup(Tap *tap)
{
	Outlet outlet = {tap->topic};
	List *settings = NIL;
	const char *policy;
	const char *retention;

	if (tap->cleanup_at != 0 &&
		!TimestampDifferenceExceeds(tap->cleanup_at, GetCurrentTimestamp(), SETTINGS_MS))
		return &tap->cleanup;
	if (admin_is_offered(tap->client))
		settings = linitial(admin_read_settings(
			tap->client, list_make1(&outlet), list_make2("cleanup.policy", "delete.retention.ms")));
	if (outlet.sqlstate == ERRCODE_CONNECTION_FAILURE)
		ereport(ERROR, errcode(outlet.sqlstate), errmsg("%s", outlet.trouble),
				errhint("Nothing is lost.  Try again when it is back."));
	policy = settings_find(settings, "cleanup.policy");
	retention = settings_find(settings, "delete.retention.ms");
	tap->cleanup = (Cleanup){policy == NULL || strstr(policy, "compact") != NULL,
							 retention ? strtoi64(retention, NULL, 10) : USUAL_TOMBSTONE_MS};
	tap->cleanup_at = GetCurrentTimestamp();
	return &tap->cleanup;
}

/* Has it been reading these partitions without a break, in which the topic could have changed? */
bool
tap_is_intact(Tap *tap, int count)
{
	client_take_events(tap->client);
	return tap->count == count && tap->troubles == tap->client->troubles;
}

/* Partitions with NO_OFFSET are left out. */
void
tap_start(Tap *tap, int count, const int64 *offsets)
{
	tap_stop(tap);
	tap->next = repalloc(tap->next, sizeof(int64) * count);
	tap->queue = rd_kafka_queue_new(tap->client->handle);
	tap->troubles = tap->client->troubles;
	tap->latest = -1;
	client_watch_queue(tap->queue);
	for (; tap->count < count; tap->count++)
	{
		int i = tap->count;

		tap->next[i] = offsets[i];
		if (offsets[i] != NO_OFFSET &&
			rd_kafka_consume_start_queue(tap->handle, i, offsets[i], tap->queue) != 0)
			client_refuse_topic(tap->client, tap->topic, rd_kafka_last_error());
	}
}

/*
 * A thread that has found the queue full sleeps for up to a second, however soon there is room. Any
 * request for its broker wakes it, so send one and do not wait for the answer.
 */
static void
prompt_brokers(Tap *tap)
{
	(void) ask_offsets(tap, tap->count, AT_LATEST, 0);
	tap->bytes = 0;
}

static void
read_headers(Tap *tap)
{
	Message *message = &tap->message;
	rd_kafka_headers_t *headers;
	rd_kafka_resp_err_t code = rd_kafka_message_headers(tap->current, &headers);

	if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		message->header_count = code == RD_KAFKA_RESP_ERR__NOENT ? 0 : UNREADABLE_HEADERS;
		return;
	}
	message->header_count = (int) rd_kafka_header_cnt(headers);
	if (message->header_count > tap->header_room)
	{
		message->headers = repalloc(message->headers, sizeof(Header) * message->header_count);
		tap->header_room = message->header_count;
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
read_message(Tap *tap)
{
	const rd_kafka_message_t *current = tap->current;
	Message *message = &tap->message;

	message->offset = current->offset;
	message->timestamp = rd_kafka_message_timestamp(current, NULL);
	tap->latest = Max(tap->latest, message->timestamp);
	message->key = (Slice){current->key, (int) current->key_len};
	message->value = (Slice){current->payload, (int) current->len};
	read_headers(tap);
	tap->next[current->partition] = current->offset + 1;
	tap->bytes += (int64) current->len + MESSAGE_OVERHEAD;
	if (tap->bytes >= PROMPT_BYTES)
		prompt_brokers(tap);
}

/* Another thread has written the coming message, so reading it would wait for memory. */
static void
look_ahead(Tap *tap)
{
	const rd_kafka_message_t *coming = tap->coming = rd_kafka_consume_queue(tap->queue, 0);

	if (coming == NULL)
		return;
	slice_prefetch((Slice){coming->key, (int) coming->key_len});
	slice_prefetch((Slice){coming->payload, (int) coming->len});
}

/* Make the next message the current one.  False if there is none. */
static bool
advance(Tap *tap)
{
	drop_current(tap);
	tap->current = tap->coming ? tap->coming : rd_kafka_consume_queue(tap->queue, 0);
	tap->coming = NULL;
	return tap->current != NULL;
}

/* The library tries again after most errors.  After others it would skip messages. */
static bool
is_passing(rd_kafka_resp_err_t code)
{
	return code != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED &&
		   code != RD_KAFKA_RESP_ERR__BAD_MSG && code != RD_KAFKA_RESP_ERR__BAD_COMPRESSION &&
		   code != RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED && code != RD_KAFKA_RESP_ERR_INVALID_MSG;
}

/* This does not wait.  tap->message lasts until the next call, and always tells the partition. */
TapResult
tap_next(Tap *tap)
{
	tap->is_told = false;
	while (advance(tap))
	{
		rd_kafka_resp_err_t code = tap->current->err;
		int32 partition = tap->message.partition = tap->current->partition;
		bool is_read =
			partition >= 0 && partition < tap->count && tap->next[partition] != NO_OFFSET;

		if (is_read && code == RD_KAFKA_RESP_ERR_NO_ERROR)
		{
			if (tap->current->offset < tap->next[partition])
				continue;
			read_message(tap);
			look_ahead(tap);
			return TAP_MESSAGE;
		}
		if (is_read && code == RD_KAFKA_RESP_ERR__PARTITION_EOF)
		{
			tap->next[partition] = Max(tap->next[partition], tap->current->offset);
			return TAP_MOVED;
		}
		if (code == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
			return TAP_LOST;
		if (!is_passing(code))
			client_refuse_topic(tap->client, tap->topic, code);
		client_note_trouble(tap->client, code, rd_kafka_message_errstr(tap->current));
		break; /* what comes after may be of another topic by the same name */
	}
	return TAP_EMPTY;
}

/* Is tap_next() sure to give a later message of the same partition, at an offset below the end? */
bool
tap_has_sequel(const Tap *tap, int64 end)
{
	const rd_kafka_message_t *coming = tap->coming;

	return coming != NULL && coming->err == RD_KAFKA_RESP_ERR_NO_ERROR &&
		   coming->partition == tap->message.partition && coming->offset > tap->message.offset &&
		   coming->offset < end;
}

void
tap_wait(Tap *tap, Patience *patience)
{
	if (patience->tries == 1)
		prompt_brokers(tap);
	client_wait(tap->client, patience);
}

/* For each parked tap that has messages, once until it is read. */
void
taps_tell_of_news(void (*tell)(int32 reader_id))
{
	clients_clear_socket();
	foreach_ptr(Client, client, clients_parked())
	{
		client_take_events(client);
		foreach_ptr(Tap, tap, client->taps)
		{
			if (tap->is_told || tap->queue == NULL ||
				(tap->coming == NULL && rd_kafka_queue_length(tap->queue) == 0))
				continue;
			tap->is_told = true;
			tell(tap->reader_id);
		}
	}
}
