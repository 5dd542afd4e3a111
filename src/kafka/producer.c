/*
 * Creating topics and sending messages.
 *
 * The producer is idempotent, so a partition gets its messages in the order they were sent. Nothing
 * counts as sent until producer_flush() has returned.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "kafka/producer.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/settings.h"

#define TOPICS_PER_REQUEST 100
#define FLUSH_MS 2

/* Reports of delivery are taken in after so many messages. */
#define MESSAGES_PER_LOOK 1024

static void
give_up_messages(Client *client)
{
	(void) rd_kafka_purge(client->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT |
											  RD_KAFKA_PURGE_F_NON_BLOCKING);
	client_take_events(client);
}

/* It is leased to the current memory context. */
Client *
producer_open(const KafkaServer *server, ClientKind kind)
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
	return new;
}

static int
compare_topics(const void *a, const void *b)
{
	return strcmp(*(char *const *) a, *(char *const *) b);
}

/* Those of the topics that the brokers do not have, or that have no leader yet. */
List *
producer_find_missing(Client *client, List *topics)
{
	List *missing = NIL;
	char **present;
	int count = 0;

	client_fetch_metadata(client, true);
	present = palloc(sizeof(char *) * client->metadata->topic_cnt);
	for (int i = 0; i < client->metadata->topic_cnt; i++)
	{
		if (client->metadata->topics[i].err == RD_KAFKA_RESP_ERR_NO_ERROR)
			present[count++] = client->metadata->topics[i].topic;
	}
	qsort(present, count, sizeof(char *), compare_topics);
	foreach_ptr(char, topic, topics)
	{
		if (bsearch(&topic, present, count, sizeof(char *), compare_topics) == NULL)
			missing = lappend(missing, topic);
	}
	return missing;
}

/* NULL if the library refuses it.  This raises no error. */
static rd_kafka_NewTopic_t *
describe_topic(const char *name, const TopicConfig *config)
{
	char ignored[1];
	rd_kafka_NewTopic_t *topic =
		rd_kafka_NewTopic_new(name, config->partitions, config->replicas, ignored, sizeof(ignored));

	for (int i = 0; topic != NULL && i < list_length(config->settings); i += 2)
		(void) rd_kafka_NewTopic_set_config(topic, list_nth(config->settings, i),
											list_nth(config->settings, i + 1));
	return topic;
}

static void
request_topics(Client *client, List *names, int first, const TopicConfig *config)
{
	rd_kafka_NewTopic_t *topics[TOPICS_PER_REQUEST];
	int wanted = Min(list_length(names) - first, TOPICS_PER_REQUEST);
	int count = 0;

	while (count < wanted &&
		   (topics[count] = describe_topic(list_nth(names, first + count), config)) != NULL)
		count++;
	if (count == wanted)
		rd_kafka_CreateTopics(client->handle, topics, count, NULL, client->events);
	rd_kafka_NewTopic_destroy_array(topics, count);
	if (count < wanted)
		client_refuse_topic(client, list_nth(names, first + count), RD_KAFKA_RESP_ERR__INVALID_ARG);
	client->awaited++;
}

static void
check_answers(const Client *client, const char *verb)
{
	const Refusal *refusal = &client->refusal;

	if (refusal->code == RD_KAFKA_RESP_ERR_NO_ERROR)
		return;
	ereport(
		ERROR,
		errcode(refusal->code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ?
					ERRCODE_INSUFFICIENT_PRIVILEGE :
				refusal->code < RD_KAFKA_RESP_ERR__END ? ERRCODE_CONNECTION_FAILURE :
														 ERRCODE_FDW_ERROR),
		errmsg("could not %s topic \"%s\" on Kafka server \"%s\"", verb, refusal->topic,
			   client->server_name),
		errdetail("%s.", foreign_text(refusal->text)),
		errhint(
			"Nothing is lost.  Check topic_config, the topic's limits and the Kafka user's rights."));
}

/* Wait until at most so many answers are awaited, or one is a refusal. */
static void
await_answers(Client *client, int64 most)
{
	Patience patience = {0};

	client_take_events(client);
	while (client->awaited > most && client->refusal.code == RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		int64 before = client->awaited;

		/* Messages linger to make large batches, but only while more may come. */
		(void) rd_kafka_flush(client->handle, FLUSH_MS);
		client_wait(client, &patience);
		client_take_events(client);
		if (client->awaited < before)
			patience = (Patience){0};
	}
}

/* The controller answers at once, but the brokers take their time to make the files. */
static void
await_topics(Client *client, List *names)
{
	Patience patience = {0};

	while ((names = producer_find_missing(client, names)) != NIL)
		client_wait(client, &patience);
}

/* A real broker always names one of the cluster as its controller; the embedded one does not. */
static bool
has_controller(const Client *client)
{
	int32 controller = rd_kafka_controllerid(client->handle, 0);

	for (int i = 0; i < client->metadata->broker_cnt; i++)
	{
		if (client->metadata->brokers[i].id == controller)
			return true;
	}
	return controller < 0;
}

/* Call after producer_find_missing().  False if the brokers take no such request. */
bool
producer_create_topics(Client *client, List *names, const TopicConfig *config)
{
	if (!has_controller(client))
		return false;
	for (int first = 0; first < list_length(names); first += TOPICS_PER_REQUEST)
	{
		request_topics(client, names, first, config);
		await_answers(client, 0);
		if (client->refusal.code == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE)
			return false;
		check_answers(client, "create");
		await_topics(client, list_copy_head(list_copy_tail(names, first), TOPICS_PER_REQUEST));
	}
	return true;
}

static rd_kafka_resp_err_t
enqueue(const Client *client, rd_kafka_topic_t *topic, const Outgoing *message)
{
	return rd_kafka_producev(
		client->handle, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
		RD_KAFKA_V_KEY(message->key.data, message->key.length),
		RD_KAFKA_V_VALUE(unconstify(char *, message->value.data), message->value.length),
		RD_KAFKA_V_HEADER(RECORD_HEADER, message->record, -1),
		RD_KAFKA_V_HEADER(SEQ_HEADER, message->seq, -1), RD_KAFKA_V_END);
}

void
producer_send(Client *client, rd_kafka_topic_t *topic, const Outgoing *message)
{
	rd_kafka_resp_err_t code;

	while ((code = enqueue(client, topic, message)) == RD_KAFKA_RESP_ERR__QUEUE_FULL &&
		   client->awaited > 0)
	{
		await_answers(client, client->awaited * 3 / 4);
		check_answers(client, "write to");
	}
	if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
		ereport(
			ERROR,
			errcode(code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ? ERRCODE_PROGRAM_LIMIT_EXCEEDED :
																   ERRCODE_FDW_ERROR),
			errmsg("could not write message %s of record %s to topic \"%s\"", message->seq,
				   foreign_text(message->record), rd_kafka_topic_name(topic)),
			code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ?
				errdetail("Its value has %d bytes.", message->value.length) :
				errdetail("%s.", rd_kafka_err2str(code)),
			code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ?
				errhint(
					"Raise message.max.bytes on the server and on the topic, or shorten the row.") :
				0);
	if (++client->awaited % MESSAGES_PER_LOOK != 0)
		return;
	CHECK_FOR_INTERRUPTS();
	client_take_events(client);
	check_answers(client, "write to");
}

void
producer_flush(Client *client)
{
	await_answers(client, 0);
	check_answers(client, "write to");
}
