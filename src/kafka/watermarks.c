/*
 * Finding the offsets of many topics at once.
 *
 * One partition that does not answer spoils the library's whole call.  So each leader is asked by
 * itself, and a topic without a leader is not asked about.  If a leader refuses a request, that is
 * halved until the partitions at fault stand alone.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "kafka/watermarks.h"
#include "util/compat.h"
#include "util/settings.h"

#define PARTITIONS_PER_REQUEST 250

typedef struct OffsetQuery
{
	Watermarks *marks;
	int32 partition;
	int32 leader;
} OffsetQuery;

typedef enum OffsetKind
{
	OFFSET_END,
	OFFSET_START,
	OFFSET_LATER
} OffsetKind;

static int
compare_topics(const void *a, const void *b)
{
	return strcmp((*(const rd_kafka_metadata_topic_t *const *) a)->topic,
				  (*(const rd_kafka_metadata_topic_t *const *) b)->topic);
}

/* The topics of the client's metadata, for find_topic(). */
static const rd_kafka_metadata_topic_t **
sort_topics(const Client *client)
{
	int count = client->metadata->topic_cnt;
	const rd_kafka_metadata_topic_t **sorted = palloc(sizeof(void *) * count);

	for (int i = 0; i < count; i++)
		sorted[i] = &client->metadata->topics[i];
	qsort(sorted, count, sizeof(void *), compare_topics);
	return sorted;
}

/* NULL if the brokers do not have it, or hide it from this user. */
static const rd_kafka_metadata_topic_t *
find_topic(const Client *client, const rd_kafka_metadata_topic_t **sorted,
		   const RemoteTopic *remote)
{
	const rd_kafka_metadata_topic_t wanted = {.topic = remote->topic};
	const rd_kafka_metadata_topic_t *key = &wanted;
	const rd_kafka_metadata_topic_t **found =
		bsearch(&key, sorted, client->metadata->topic_cnt, sizeof(void *), compare_topics);

	return found ? *found : NULL;
}

/* Fetch the client's metadata, and return the topics whose topics it lacks. */
List *
watermarks_find_missing(Client *client, List *remotes)
{
	const rd_kafka_metadata_topic_t **sorted;
	List *missing = NIL;

	client_fetch_metadata(client, true);
	sorted = sort_topics(client);
	foreach_ptr(RemoteTopic, remote, remotes)
	{
		if (find_topic(client, sorted, remote) == NULL)
			missing = lappend(missing, remote);
	}
	return missing;
}

/* Fetch the client's metadata, and count each topic's partitions.  A missing topic has none. */
List *
watermarks_count_partitions(Client *client, List *remotes)
{
	const rd_kafka_metadata_topic_t **sorted;
	List *counts = NIL;

	client_fetch_metadata(client, true);
	sorted = sort_topics(client);
	foreach_ptr(RemoteTopic, remote, remotes)
	{
		const rd_kafka_metadata_topic_t *topic = find_topic(client, sorted, remote);

		counts = lappend_int(counts, topic ? topic->partition_cnt : 0);
	}
	return counts;
}

/* Add a query for each partition, or else note why the topic cannot be asked about. */
static List *
add_queries(List *queries, Watermarks *marks, const rd_kafka_metadata_topic_t *topic)
{
	rd_kafka_resp_err_t code;

	if (topic == NULL)
	{
		marks->remote->refusal = RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
		return queries;
	}
	code = topic->err;
	for (int i = 0; i < topic->partition_cnt; i++)
	{
		if (topic->partitions[i].leader < 0 || topic->partitions[i].id >= topic->partition_cnt)
			code = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
	}
	marks->remote->refusal = code;
	if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
		return queries;

	marks->partitions = topic->partition_cnt;
	marks->starts = palloc(sizeof(int64) * marks->partitions);
	marks->ends = palloc(sizeof(int64) * marks->partitions);
	marks->later = palloc(sizeof(int64) * marks->partitions);
	for (int i = 0; i < marks->partitions; i++)
	{
		OffsetQuery *query = palloc(sizeof(OffsetQuery));

		*query = (OffsetQuery){marks, topic->partitions[i].id, topic->partitions[i].leader};
		queries = lappend(queries, query);
	}
	return queries;
}

static int64 *
answer_of(const OffsetQuery *query, OffsetKind kind)
{
	switch (kind)
	{
		case OFFSET_END:
			return &query->marks->ends[query->partition];
		case OFFSET_START:
			return &query->marks->starts[query->partition];
		case OFFSET_LATER:
			return &query->marks->later[query->partition];
	}
	pg_unreachable();
}

static int64
time_of(const OffsetQuery *query, OffsetKind kind)
{
	switch (kind)
	{
		case OFFSET_END:
			return RD_KAFKA_OFFSET_END;
		case OFFSET_START:
			return RD_KAFKA_OFFSET_BEGINNING;
		case OFFSET_LATER:
			return query->marks->remote->stamp + 1;
	}
	pg_unreachable();
}

static rd_kafka_resp_err_t
ask(Client *client, List *queries, OffsetKind kind)
{
	rd_kafka_resp_err_t code;

	if (queries == NIL)
		return RD_KAFKA_RESP_ERR_NO_ERROR;
	if (client->partitions != NULL)
		rd_kafka_topic_partition_list_destroy(client->partitions);
	client->partitions = rd_kafka_topic_partition_list_new(list_length(queries));
	foreach_ptr(OffsetQuery, query, queries)
		rd_kafka_topic_partition_list_add(client->partitions, query->marks->remote->topic,
										  query->partition)
			->offset = time_of(query, kind);

	code = rd_kafka_offsets_for_times(client->handle, client->partitions,
									  Min(dlt_kafka_timeout, SHORT_WAIT_MS));
	for (int i = 0; code == RD_KAFKA_RESP_ERR_NO_ERROR && i < list_length(queries); i++)
	{
		const rd_kafka_topic_partition_t *answer = &client->partitions->elems[i];

		*answer_of(list_nth(queries, i), kind) = answer->offset;
		code = answer->err;
		if (code == RD_KAFKA_RESP_ERR_NO_ERROR && kind != OFFSET_LATER && answer->offset < 0)
			code = RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
	}
	return code;
}

/*
 * Find the three offsets of partitions that have one leader.  If it refuses, bisect, so that only
 * the topics at fault get the refusal.
 */
static void
ask_leader(Client *client, List *queries)
{
	rd_kafka_resp_err_t code = ask(client, queries, OFFSET_END);
	List *not_empty = NIL;

	foreach_ptr(OffsetQuery, query, queries)
	{
		*answer_of(query, OFFSET_START) = 0;
		*answer_of(query, OFFSET_LATER) = -1;
		if (code == RD_KAFKA_RESP_ERR_NO_ERROR && *answer_of(query, OFFSET_END) > 0)
			not_empty = lappend(not_empty, query);
	}
	if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
		code = ask(client, not_empty, OFFSET_START);
	if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
		code = ask(client, not_empty, OFFSET_LATER);
	if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
		return;

	/* The library's own codes, such as that of a timeout, are negative and tell of no partition. */
	if (code > RD_KAFKA_RESP_ERR__END && list_length(queries) > 1)
	{
		CHECK_FOR_INTERRUPTS();
		ask_leader(client, list_truncate(list_copy(queries), list_length(queries) / 2));
		ask_leader(client, list_copy_tail(queries, list_length(queries) / 2));
		return;
	}
	foreach_ptr(OffsetQuery, query, queries)
		query->marks->remote->refusal = code;
}

static int
compare_leaders(const ListCell *a, const ListCell *b)
{
	return ((OffsetQuery *) lfirst(a))->leader - ((OffsetQuery *) lfirst(b))->leader;
}

/*
 * Ask each leader once, by the client's present metadata.  Returns the watermarks that are still to
 * be found.
 */
static List *
try_all(Client *client, List *wanted)
{
	const rd_kafka_metadata_topic_t **sorted = sort_topics(client);
	List *queries = NIL;
	List *part = NIL;
	List *left = NIL;

	foreach_ptr(Watermarks, marks, wanted)
		queries = add_queries(queries, marks, find_topic(client, sorted, marks->remote));
	list_sort(queries, compare_leaders);
	foreach_ptr(OffsetQuery, query, queries)
	{
		if (list_length(part) == PARTITIONS_PER_REQUEST ||
			(part != NIL && ((OffsetQuery *) linitial(part))->leader != query->leader))
		{
			CHECK_FOR_INTERRUPTS();
			ask_leader(client, part);
			part = NIL;
		}
		part = lappend(part, query);
	}
	ask_leader(client, part);
	foreach_ptr(Watermarks, marks, wanted)
	{
		if (marks->remote->refusal != RD_KAFKA_RESP_ERR_NO_ERROR)
			left = lappend(left, marks);
	}
	return left;
}

/* A topic that has just been made, or whose broker has just started, will answer in a moment. */
static bool
is_worth_waiting(List *left, TimestampTz since)
{
	if (TimestampDifferenceExceeds(since, GetCurrentTimestamp(), dlt_kafka_timeout))
		return false;
	foreach_ptr(Watermarks, marks, left)
	{
		if (!marks->remote->had_error)
			return true;
	}
	return false;
}

/*
 * The watermarks of each topic, in the same order.  One that does not answer in time gets an
 * error, and its offsets mean nothing.  The client must have the metadata of all topics.
 */
List *
watermarks_find(Client *client, List *remotes)
{
	TimestampTz progress_at = GetCurrentTimestamp();
	List *all = NIL;
	List *left;

	foreach_ptr(RemoteTopic, remote, remotes)
	{
		Watermarks *marks = palloc0(sizeof(Watermarks));

		marks->remote = remote;
		all = lappend(all, marks);
	}
	for (left = all;; client_fetch_metadata(client, true))
	{
		int before = list_length(left);
		RetryState retry = {0};

		left = try_all(client, left);
		if (list_length(left) < before)
			progress_at = GetCurrentTimestamp();
		if (!is_worth_waiting(left, progress_at))
			break;
		client_wait(client, &retry);
	}
	foreach_ptr(Watermarks, marks, left)
		remote_topic_fail(marks->remote, client, "reach", marks->remote->refusal, NULL);
	return all;
}
