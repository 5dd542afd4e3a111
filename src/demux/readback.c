/*
 * Reading a sink's topics back.
 *
 * Sinks may share a topic if their records differ, so only the messages of this sink's routes
 * count.  Their writers decide whether the sink may go on, and their numbers raise its floor.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "demux/claim.h"
#include "demux/readback.h"
#include "format/message/message.h"
#include "format/value/number.h"
#include "kafka/consumer.h"
#include "util/compat.h"
#include "util/errors.h"

/* So many topics are fetched at a time.  Each has a queue of a few megabytes. */
#define TOPICS_AT_ONCE 16

/* No sink gives a higher number, and to go above one would spoil all that follow. */
#define MAX_SEQ (INT64CONST(1) << 53)

typedef struct Readback
{
	Publisher *publisher;
	MessageTaker take;
	void *arg;
	List *routes;
	List *headers; /* their names in UTF-8 */
	List *clients;
	MemoryContext message_context;
	ResourceOwner owner; /* the caller's */

	Destination *destination; /* that is being read */
	Consumer *consumer;
} Readback;

/* The route that a message's header names, or NULL. */
static const Flow *
find_route(const Readback *self, Slice record)
{
	foreach_ptr(char, header, self->headers)
	{
		if (record.data != NULL && (int) strlen(header) == record.length &&
			memcmp(header, record.data, record.length) == 0)
			return list_nth(self->routes, foreach_current_index(header));
	}
	return NULL;
}

/* Was the message written after this server had inspected its topic? */
static bool
is_since_last_inspection(const Destination *destination, const Message *message)
{
	const SinkTopic *stored = destination->stored;

	return stored->server_start == PgStartTime && !destination->is_made_anew &&
		   (message->partition >= stored->partitions ||
			message->offset >= stored->ends[message->partition]);
}

static void
take_message(const Readback *self, const Message *message)
{
	Destination *destination = self->destination;
	Sink *sink = self->publisher->sink;
	Slice record = message_find_header(message, RECORD_HEADER);
	const Flow *route = find_route(self, record);
	Slice number = message_find_header(message, SEQ_HEADER);
	Author author;
	int64 seq;

	destination->remote.stamp = Max(destination->remote.stamp, message->timestamp);
	if (route == NULL && record.data != NULL)
		destination_note_other_record(self->publisher->destinations, destination, record);
	if (route == NULL || message->key.data == NULL || number.data == NULL ||
		!number_to_int64(number.data, number.length, &seq) || seq >= MAX_SEQ)
		return;
	author = claim_judge(sink, message_find_header(message, WRITER_HEADER));
	if (author == AUTHOR_RIVAL ||
		(author == AUTHOR_SENIOR && is_since_last_inspection(destination, message)))
		sink->lost_topic = destination->remote.topic;
	if (author != AUTHOR_SELF)
		sink->seq_floor = Max(sink->seq_floor, seq);

	/* What a refresh of our own sent before it was rolled back will be sent again. */
	if (author != AUTHOR_SELF || destination->is_read_whole)
		self->take(destination, message, route, seq, self->arg);
}

/* A temporary file that the taker opens has to outlast the subtransaction that reads a topic. */
static void
take_as_caller(const Readback *self, const Message *message)
{
	MemoryContext previous = MemoryContextSwitchTo(self->message_context);
	ResourceOwner owner = CurrentResourceOwner;

	CurrentResourceOwner = self->owner;
	take_message(self, message);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(previous);
	MemoryContextReset(self->message_context);
}

static bool
has_unread(const Readback *self)
{
	const RemoteTopic *remote = &self->destination->remote;

	for (int i = 0; i < remote->partitions; i++)
	{
		if (self->consumer->next[i] != NO_OFFSET && self->consumer->next[i] < remote->ends[i])
			return true;
	}
	return false;
}

static void
read_topic(void *arg)
{
	const Readback *self = arg;
	const RemoteTopic *remote = &self->destination->remote;
	const Message *message = &self->consumer->message;
	RetryState retry = {0};

	while (has_unread(self) && self->publisher->sink->lost_topic == NULL)
	{
		ConsumerResult result = consumer_next(self->consumer);

		CHECK_FOR_INTERRUPTS();
		if (result == CONSUMER_LOST)
			client_refuse_topic(self->consumer->client, remote->topic,
								RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE);
		if (result == CONSUMER_EMPTY)
			consumer_wait(self->consumer, &retry);
		if (result == CONSUMER_MESSAGE && message->offset < remote->ends[message->partition])
		{
			take_as_caller(self, message);
			retry = (RetryState){0};
		}
	}
}

static Consumer *
start_reading(Readback *self, const Destination *destination)
{
	const RemoteTopic *remote = &destination->remote;
	int64 *offsets = palloc(sizeof(int64) * remote->partitions);
	Consumer *consumer = consumer_open(&self->clients, self->publisher->server, CLIENT_READER,
									   remote->topic, self->publisher->dataset->id);

	for (int i = 0; i < remote->partitions; i++)
		offsets[i] =
			destination->read_from[i] < remote->ends[i] ? destination->read_from[i] : NO_OFFSET;
	consumer_start(consumer, remote->partitions, offsets);
	return consumer;
}

/* Make an error of client_refuse_topic() the topic's own, and rethrow any other. */
static void
note_failure(RemoteTopic *remote, ErrorData *error)
{
	if (error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE &&
		error->sqlerrcode != ERRCODE_UNDEFINED_OBJECT && error->sqlerrcode != ERRCODE_FDW_ERROR)
		ReThrowError(error);
	remote->sqlstate = error->sqlerrcode;
	remote->error = psprintf("could not read back topic \"%s\": %s", remote->topic,
							 error->detail ? error->detail : error->message);
}

/*
 * Read each destination from read_from to its topic's ends.  One that cannot be read gets an
 * error.  This ends early if it sets the sink's lost_topic.
 */
void
readback_run(Publisher *publisher, List *destinations, MessageTaker take, void *arg)
{
	Readback self = {publisher, take, arg, .owner = CurrentResourceOwner};
	List *consumers = NIL;

	foreach_ptr(Flow, flow, flow_list(publisher->source->id))
	{
		if (flow->kind != FLOW_ROUTE)
			continue;
		self.routes = lappend(self.routes, flow);
		self.headers =
			lappend(self.headers, pg_server_to_any(flow->name, (int) strlen(flow->name), PG_UTF8));
	}
	self.message_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt message", ALLOCSET_DEFAULT_SIZES);

	for (int i = 0; i < list_length(destinations) && publisher->sink->lost_topic == NULL; i++)
	{
		ErrorData *error;

		while (list_length(consumers) < Min(i + TOPICS_AT_ONCE, list_length(destinations)))
			consumers = lappend(
				consumers, start_reading(&self, list_nth(destinations, list_length(consumers))));
		self.destination = list_nth(destinations, i);
		self.consumer = list_nth(consumers, i);
		if ((error = attempt_anything(read_topic, &self)) != NULL)
			note_failure(&self.destination->remote, error);
		consumer_stop(self.consumer);
	}
	foreach_ptr(Client, client, self.clients)
		client_close(client);
	MemoryContextDelete(self.message_context);
}
