/*
 * Sending messages.
 *
 * The producer is idempotent, so a partition gets its messages in the order they were sent.
 * Nothing counts as sent until producer_flush() has returned and left its topic without an error.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "kafka/producer.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/settings.h"

#define FLUSH_MS 2

/* Reports of delivery are taken in after so many messages. */
#define MESSAGES_PER_POLL 1024

/* The library's batch.size, and the most that a batch adds to the parts of one message. */
#define BATCH_BYTES 1000000
#define FRAMING_BYTES 128

/* See open_topic(). */
#define MANY_TOPICS 100

static void
purge(const Client *client)
{
	(void) rd_kafka_purge(client->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT |
											  RD_KAFKA_PURGE_F_NON_BLOCKING);
}

/*
 * Drop the messages that are under way, without noting it in their topics, which may be freed by
 * now.
 */
static void
give_up_messages(Client *client)
{
	client->take_deliveries = NULL;
	purge(client);
	client_take_events(client);
}

/*
 * Note delivery reports in their topics.  A known end moves only while nothing else lands between
 * our messages.
 */
static void
take_deliveries(Client *client, rd_kafka_event_t *event)
{
	const rd_kafka_message_t *message;

	for (; (message = rd_kafka_event_message_next(event)) != NULL; client->awaited--)
	{
		RemoteTopic *remote = message->_private;

		remote->awaited--;
		if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR)
		{
			if (remote->refusal == RD_KAFKA_RESP_ERR_NO_ERROR)
				remote->refusal = message->err;
		}
		else if (message->partition < remote->partitions &&
				 message->offset == remote->ends[message->partition])
		{
			int64 stamp = rd_kafka_message_timestamp(message, NULL);

			remote->ends[message->partition]++;
			remote->stamp = Max(remote->stamp, stamp);
		}
		else
			remote->is_interleaved = true;
	}
}

/* Return a parked client or a new one, leased to the current memory context. */
Client *
producer_connect(const KafkaServer *server, ClientKind kind)
{
	Client *new;

	foreach_ptr(Client, client, clients_parked())
	{
		if (!client_is_for(client, server, kind))
			continue;
		client_unpark(client);
		return client;
	}
	new = client_open(server, kind);
	new->release = give_up_messages;
	new->take_deliveries = take_deliveries;
	return new;
}

static bool
has_waited_enough(const Producer *self, TimestampTz since)
{
	long waited = TimestampDifferenceMilliseconds(since, GetCurrentTimestamp());

	if (waited >= dlt_kafka_timeout)
		return true;
	if (waited < SHORT_WAIT_MS)
		return false;
	foreach_ptr(RemoteTopic, remote, self->remotes)
	{
		if (remote->awaited > 0 && !remote->had_error)
			return false;
	}
	return true;
}

/*
 * No message is getting through.  Raise an error if the brokers do not answer at all, and otherwise
 * fail the topics that have messages under way.
 */
static void
give_up_topics(const Producer *self)
{
	Client *client = self->client;
	const rd_kafka_metadata_t *metadata;
	RetryState exhausted = {.tries = 1};

	if (rd_kafka_metadata(client->handle, false, NULL, &metadata,
						  Min(dlt_kafka_timeout, SHORT_WAIT_MS)) == RD_KAFKA_RESP_ERR_NO_ERROR)
		rd_kafka_metadata_destroy(metadata);
	else
		(void) client_next_try(client, &exhausted);

	foreach_ptr(RemoteTopic, remote, self->remotes)
	{
		if (remote->awaited > 0 && remote->refusal == RD_KAFKA_RESP_ERR_NO_ERROR)
			remote->refusal = RD_KAFKA_RESP_ERR__MSG_TIMED_OUT;
	}
	purge(client);
}

/* Wait until at most so many reports of delivery are awaited. */
static void
await_deliveries(const Producer *self, int64 most)
{
	Client *client = self->client;
	TimestampTz progress_at = GetCurrentTimestamp();

	client_take_events(client);
	while (client->awaited > most)
	{
		int64 before = client->awaited;
		RetryState retry = {0};

		/* Messages linger to make large batches, but only while more may come. */
		(void) rd_kafka_flush(client->handle, FLUSH_MS);
		client_wait(client, &retry);
		client_take_events(client);
		if (client->awaited == before && !has_waited_enough(self, progress_at))
			continue;
		if (client->awaited == before)
			give_up_topics(self);
		progress_at = GetCurrentTimestamp();
	}
}

static rd_kafka_resp_err_t
enqueue(const Client *client, RemoteTopic *remote, const Outgoing *message)
{
	return rd_kafka_producev(
		client->handle, RD_KAFKA_V_RKT(remote->handle), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
		RD_KAFKA_V_OPAQUE(remote), RD_KAFKA_V_KEY(message->key.data, message->key.length),
		RD_KAFKA_V_VALUE(unconstify(char *, message->value.data), message->value.length),
		RD_KAFKA_V_HEADER(RECORD_HEADER, message->record.data, message->record.length),
		RD_KAFKA_V_HEADER(SEQ_HEADER, message->seq.data, message->seq.length),
		RD_KAFKA_V_HEADER(WRITER_HEADER, message->writer.data, message->writer.length),

		/* Unless it is a reset, the list of arguments ends here. */
		message->is_reset ? RD_KAFKA_VTYPE_HEADER : RD_KAFKA_VTYPE_END, RESET_HEADER, "1",
		(ssize_t) 1, RD_KAFKA_V_END);
}

/* A broker refuses a whole batch that is over its topic's limit, and the library won't split it. */
static void
keep_batch_within_limit(const Producer *self, RemoteTopic *remote, int64 bytes)
{
	if (remote->awaited > 0 && remote->awaited_bytes + bytes > remote->max_bytes)
		await_deliveries(self, 0);
	remote->awaited_bytes = (remote->awaited > 0 ? remote->awaited_bytes : 0) + bytes;
}

/*
 * For each new handle the library walks a list of all the others, which is slow unless they are
 * still in the processor's cache.  So once many have been needed, the rest are made together.
 */
static void
open_topic(const Producer *self, RemoteTopic *remote)
{
	Client *client = self->client;
	bool was_few = hash_get_num_entries(client->topics) < MANY_TOPICS;

	remote->handle = client_topic(client, remote->topic);
	if (!was_few || hash_get_num_entries(client->topics) < MANY_TOPICS)
		return;
	foreach_ptr(RemoteTopic, other, self->remotes)
	{
		CHECK_FOR_INTERRUPTS();
		if (other->error == NULL && !other->had_error)
			other->handle = client_topic(client, other->topic);
	}
}

/*
 * Queue a message, or return false if it is too large.  Any other refusal becomes the topic's error
 * in producer_flush().
 */
bool
producer_send(const Producer *producer, RemoteTopic *remote, const Outgoing *message)
{
	Client *client = producer->client;
	int64 bytes = (int64) message->key.length + message->value.length + message->record.length +
				  message->seq.length + message->writer.length + FRAMING_BYTES;
	rd_kafka_resp_err_t code;

	if (remote->max_bytes > 0 && bytes > remote->max_bytes)
		return false;
	if (remote->max_bytes > 0 && remote->max_bytes < BATCH_BYTES)
		keep_batch_within_limit(producer, remote, bytes);
	if (remote->handle == NULL)
		open_topic(producer, remote);
	for (;;)
	{
		if (remote->refusal != RD_KAFKA_RESP_ERR_NO_ERROR)
			return true;
		code = enqueue(client, remote, message);
		if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL || client->awaited == 0)
			break;
		await_deliveries(producer, client->awaited * 3 / 4);
	}

	/* An empty queue is too small only for a message that is larger than all of it. */
	if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || code == RD_KAFKA_RESP_ERR__QUEUE_FULL)
		return false;
	if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		remote->refusal = code;
		return true;
	}
	remote->awaited++;
	if (++client->awaited % MESSAGES_PER_POLL == 0)
	{
		CHECK_FOR_INTERRUPTS();
		client_take_events(client);
	}
	return true;
}

void
producer_flush(const Producer *producer)
{
	Client *client = producer->client;
	char why[300];

	await_deliveries(producer, 0);
	if (rd_kafka_fatal_error(client->handle, why, sizeof(why)) != RD_KAFKA_RESP_ERR_NO_ERROR)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("could not write to Kafka server \"%s\"", client->server_name),
				errdetail("%s.", foreign_text(why)),
				errhint("Nothing is lost.  Check the rights of the Kafka user, and try again."));
	foreach_ptr(RemoteTopic, remote, producer->remotes)
	{
		if (remote->refusal != RD_KAFKA_RESP_ERR_NO_ERROR)
			remote_topic_fail(remote, client, "write to", remote->refusal, NULL);
	}
}
