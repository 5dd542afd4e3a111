/*
 * Writing and reading the offsets of a consumer group, without joining it.
 *
 * The offsets are only for monitoring.  No flow ever starts from them.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "kafka/group.h"
#include "util/compat.h"
#include "util/errors.h"

#define OFFSETS_PER_REQUEST 500

/* Open a client for a group's offsets.  It can also ask about topics. */
Client *
group_connect(const KafkaServer *server, const char *group)
{
	KafkaServer member = *server;

	member.properties = lappend(list_copy(server->properties),
								makeDefElem("group.id", (Node *) makeString(pstrdup(group)), -1));
	return client_open(&member, CLIENT_METADATA);
}

static void
refuse(const Client *client, const char *group, rd_kafka_resp_err_t code)
{
	ereport(ERROR,
			errcode(code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ?
						ERRCODE_INSUFFICIENT_PRIVILEGE :
						ERRCODE_FDW_ERROR),
			errmsg("could not use consumer group \"%s\" of Kafka server \"%s\"", group,
				   client->server_name),
			errdetail("%s.", rd_kafka_err2str(code)),
			errhint("The Kafka user needs the right Read on the group to report, and Describe to"
					" see reports.  No consumer may be a member of it."));
}

/*
 * Raise an error if the group is forbidden.  The library keeps the request waiting then, and tells
 * only a poll.
 */
static void
check_access(const Client *client, const char *group)
{
	rd_kafka_message_t *message;

	while ((message = rd_kafka_consumer_poll(client->handle, 0)) != NULL)
	{
		rd_kafka_resp_err_t code = message->err;

		rd_kafka_message_destroy(message);
		if (code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED)
			refuse(client, group, code);
	}
}

/* Is the group's coordinator starting, moving or yet to answer? */
static bool
is_transient(rd_kafka_resp_err_t code)
{
	return code < RD_KAFKA_RESP_ERR__END || code == RD_KAFKA_RESP_ERR_NOT_COORDINATOR ||
		   code == RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE ||
		   code == RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS;
}

/* Set client->partitions to those of the GroupOffsets. */
static void
list_partitions(Client *client, List *offsets)
{
	if (client->partitions != NULL)
		rd_kafka_topic_partition_list_destroy(client->partitions);
	client->partitions = rd_kafka_topic_partition_list_new(list_length(offsets));
	foreach_ptr(GroupOffset, offset, offsets)
		(void) rd_kafka_topic_partition_list_add(client->partitions, offset->topic,
												 offset->partition);
}

/* A commit can succeed as a whole and fail for some partitions. */
static rd_kafka_resp_err_t
result_of_commit(rd_kafka_event_t *answer)
{
	const rd_kafka_topic_partition_list_t *partitions = rd_kafka_event_topic_partition_list(answer);
	rd_kafka_resp_err_t code = rd_kafka_event_error(answer);

	if (partitions == NULL)
		return code;
	for (int i = 0; i < partitions->cnt && code == RD_KAFKA_RESP_ERR_NO_ERROR; i++)
		code = partitions->elems[i].err;
	return code;
}

static rd_kafka_resp_err_t
try_commit(Client *client, const char *group, RetryState *retry)
{
	rd_kafka_queue_t *queue = rd_kafka_queue_new(client->handle);
	volatile rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;

	PG_TRY();
	{
		rd_kafka_event_t *answer = NULL;

		client_watch_queue(queue);
		code = rd_kafka_commit_queue(client->handle, client->partitions, queue, NULL, NULL);
		while (code == RD_KAFKA_RESP_ERR_NO_ERROR &&
			   (answer = rd_kafka_queue_poll(queue, 0)) == NULL)
		{
			check_access(client, group);
			client_wait(client, retry);
			client_check_brokers(client);
		}
		if (answer != NULL)
		{
			code = result_of_commit(answer);
			rd_kafka_event_destroy(answer);
		}
	}
	PG_FINALLY();
	{
		rd_kafka_queue_destroy(queue);
	}
	PG_END_TRY();
	return code;
}

/*
 * Commit the GroupOffsets, waiting for up to dlt.kafka_timeout.  After an error the commit may be
 * under way still, and closing the client would wait for it.
 */
void
group_commit(Client *client, const char *group, List *offsets)
{
	RetryState retry = {0};
	rd_kafka_resp_err_t code;

	list_partitions(client, offsets);
	foreach_ptr(GroupOffset, offset, offsets)
	{
		rd_kafka_topic_partition_t *partition =
			&client->partitions->elems[foreach_current_index(offset)];

		/* The list frees its metadata. */
		partition->offset = offset->position;
		partition->metadata_size = strlen(offset->note);
		partition->metadata = rd_kafka_mem_malloc(NULL, partition->metadata_size);
		memcpy(partition->metadata, offset->note, partition->metadata_size);
	}
	while (is_transient(code = try_commit(client, group, &retry)))
		client_wait(client, &retry);
	if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
		refuse(client, group, code);
}

static void
fetch_some(Client *client, const char *group, List *offsets)
{
	RetryState retry = {0};
	rd_kafka_resp_err_t code;

	list_partitions(client, offsets);
	while (is_transient(code = rd_kafka_committed(client->handle, client->partitions,
												  client_next_try(client, &retry))))
	{
		check_access(client, group);
		client_wait(client, &retry);
	}
	if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
		refuse(client, group, code);
	foreach_ptr(GroupOffset, offset, offsets)
	{
		const rd_kafka_topic_partition_t *answer = rd_kafka_topic_partition_list_find(
			client->partitions, offset->topic, offset->partition);

		offset->position = answer->err == RD_KAFKA_RESP_ERR_NO_ERROR ? answer->offset : -1;
		offset->note = "";
		if (answer->metadata != NULL)
			offset->note = foreign_text(pnstrdup(answer->metadata, answer->metadata_size));
	}
}

/* Set the position and the note of each GroupOffset. */
void
group_fetch(Client *client, const char *group, List *offsets)
{
	List *part = NIL;

	foreach_ptr(GroupOffset, offset, offsets)
	{
		part = lappend(part, offset);
		if (list_length(part) == OFFSETS_PER_REQUEST || offset == llast(offsets))
		{
			fetch_some(client, group, part);
			part = NIL;
		}
	}
}
