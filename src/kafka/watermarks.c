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

typedef struct Question
{
	Watermarks *marks;
	int32 partition;
	int32 leader;
} Question;

typedef enum Asked
{
	ASK_END,
	ASK_START,
	ASK_LATER
} Asked;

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
find_topic(const Client *client, const rd_kafka_metadata_topic_t **sorted, const Outlet *outlet)
{
	const rd_kafka_metadata_topic_t wanted = {.topic = outlet->topic};
	const rd_kafka_metadata_topic_t *key = &wanted;
	const rd_kafka_metadata_topic_t **found =
		bsearch(&key, sorted, client->metadata->topic_cnt, sizeof(void *), compare_topics);

	return found ? *found : NULL;
}

/* Fetch the client's metadata, and return the outlets whose topics it lacks. */
List *
watermarks_find_missing(Client *client, List *outlets)
{
	const rd_kafka_metadata_topic_t **sorted;
	List *missing = NIL;

	client_fetch_metadata(client, true);
	sorted = sort_topics(client);
	foreach_ptr(Outlet, outlet, outlets)
	{
		if (find_topic(client, sorted, outlet) == NULL)
			missing = lappend(missing, outlet);
	}
	return missing;
}

/* Fetch the client's metadata, and count each outlet's partitions.  A missing topic has none. */
List *
watermarks_count_partitions(Client *client, List *outlets)
{
	const rd_kafka_metadata_topic_t **sorted;
	List *counts = NIL;

	client_fetch_metadata(client, true);
	sorted = sort_topics(client);
	foreach_ptr(Outlet, outlet, outlets)
	{
		const rd_kafka_metadata_topic_t *topic = find_topic(client, sorted, outlet);

		counts = lappend_int(counts, topic ? topic->partition_cnt : 0);
	}
	return counts;
}

/* Add a question for each partition, or else note why the topic cannot be asked about. */
static List *
add_questions(List *questions, Watermarks *marks, const rd_kafka_metadata_topic_t *topic)
{
	rd_kafka_resp_err_t code = topic ? topic->err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;

	for (int i = 0; topic != NULL && i < topic->partition_cnt; i++)
	{
		if (topic->partitions[i].leader < 0 || topic->partitions[i].id >= topic->partition_cnt)
			code = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
	}
	marks->outlet->refusal = code;
	if (topic == NULL || code != RD_KAFKA_RESP_ERR_NO_ERROR)
		return questions;

	marks->partitions = topic->partition_cnt;
	marks->starts = palloc(sizeof(int64) * marks->partitions);
	marks->ends = palloc(sizeof(int64) * marks->partitions);
	marks->later = palloc(sizeof(int64) * marks->partitions);
	for (int i = 0; i < marks->partitions; i++)
	{
		Question *question = palloc(sizeof(Question));

		*question = (Question){marks, topic->partitions[i].id, topic->partitions[i].leader};
		questions = lappend(questions, question);
	}
	return questions;
}

static int64 *
answer_of(const Question *question, Asked asked)
{
	switch (asked)
	{
		case ASK_END:
			return &question->marks->ends[question->partition];
		case ASK_START:
			return &question->marks->starts[question->partition];
		case ASK_LATER:
			return &question->marks->later[question->partition];
	}
	pg_unreachable();
}

static int64
time_of(const Question *question, Asked asked)
{
	switch (asked)
	{
		case ASK_END:
			return RD_KAFKA_OFFSET_END;
		case ASK_START:
			return RD_KAFKA_OFFSET_BEGINNING;
		case ASK_LATER:
			return question->marks->outlet->stamp + 1;
	}
	pg_unreachable();
}

static rd_kafka_resp_err_t
ask(Client *client, List *questions, Asked asked)
{
	rd_kafka_resp_err_t code;

	if (questions == NIL)
		return RD_KAFKA_RESP_ERR_NO_ERROR;
	if (client->partitions != NULL)
		rd_kafka_topic_partition_list_destroy(client->partitions);
	client->partitions = rd_kafka_topic_partition_list_new(list_length(questions));
	foreach_ptr(Question, question, questions)
		rd_kafka_topic_partition_list_add(client->partitions, question->marks->outlet->topic,
										  question->partition)
			->offset = time_of(question, asked);

	code = rd_kafka_offsets_for_times(client->handle, client->partitions,
									  Min(dlt_kafka_timeout, SHORT_WAIT_MS));
	for (int i = 0; code == RD_KAFKA_RESP_ERR_NO_ERROR && i < list_length(questions); i++)
	{
		const rd_kafka_topic_partition_t *answer = &client->partitions->elems[i];

		*answer_of(list_nth(questions, i), asked) = answer->offset;
		code = answer->err;
		if (code == RD_KAFKA_RESP_ERR_NO_ERROR && asked != ASK_LATER && answer->offset < 0)
			code = RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
	}
	return code;
}

/* The questions are for one leader.  The outlets of those that it does not answer get the refusal.
 */
static void
ask_leader(Client *client, List *questions)
{
	rd_kafka_resp_err_t code = ask(client, questions, ASK_END);
	List *not_empty = NIL;

	foreach_ptr(Question, question, questions)
	{
		*answer_of(question, ASK_START) = 0;
		*answer_of(question, ASK_LATER) = -1;
		if (code == RD_KAFKA_RESP_ERR_NO_ERROR && *answer_of(question, ASK_END) > 0)
			not_empty = lappend(not_empty, question);
	}
	if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
		code = ask(client, not_empty, ASK_START);
	if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
		code = ask(client, not_empty, ASK_LATER);
	if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
		return;

	/* The library's own codes, such as that of a timeout, are negative and tell of no partition. */
	if (code > RD_KAFKA_RESP_ERR__END && list_length(questions) > 1)
	{
		CHECK_FOR_INTERRUPTS();
		ask_leader(client, list_truncate(list_copy(questions), list_length(questions) / 2));
		ask_leader(client, list_copy_tail(questions, list_length(questions) / 2));
		return;
	}
	foreach_ptr(Question, question, questions)
		question->marks->outlet->refusal = code;
}

static int
compare_leaders(const ListCell *a, const ListCell *b)
{
	return ((Question *) lfirst(a))->leader - ((Question *) lfirst(b))->leader;
}

/* Go by the client's present metadata.  Returns the watermarks that are still to be found. */
static List *
try_all(Client *client, List *wanted)
{
	const rd_kafka_metadata_topic_t **sorted = sort_topics(client);
	List *questions = NIL;
	List *part = NIL;
	List *left = NIL;

	foreach_ptr(Watermarks, marks, wanted)
		questions = add_questions(questions, marks, find_topic(client, sorted, marks->outlet));
	list_sort(questions, compare_leaders);
	foreach_ptr(Question, question, questions)
	{
		if (list_length(part) == PARTITIONS_PER_REQUEST ||
			(part != NIL && ((Question *) linitial(part))->leader != question->leader))
		{
			CHECK_FOR_INTERRUPTS();
			ask_leader(client, part);
			part = NIL;
		}
		part = lappend(part, question);
	}
	ask_leader(client, part);
	foreach_ptr(Watermarks, marks, wanted)
	{
		if (marks->outlet->refusal != RD_KAFKA_RESP_ERR_NO_ERROR)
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
		if (!marks->outlet->had_trouble)
			return true;
	}
	return false;
}

/*
 * The watermarks of each outlet, in the same order.  One that does not answer in time is in
 * trouble, and its offsets mean nothing.  The client must have the metadata of all topics.
 */
List *
watermarks_find(Client *client, List *outlets)
{
	TimestampTz progress_at = GetCurrentTimestamp();
	List *all = NIL;
	List *left;

	foreach_ptr(Outlet, outlet, outlets)
	{
		Watermarks *marks = palloc0(sizeof(Watermarks));

		marks->outlet = outlet;
		all = lappend(all, marks);
	}
	for (left = all;; client_fetch_metadata(client, true))
	{
		int before = list_length(left);
		Patience patience = {0};

		left = try_all(client, left);
		if (list_length(left) < before)
			progress_at = GetCurrentTimestamp();
		if (!is_worth_waiting(left, progress_at))
			break;
		client_wait(client, &patience);
	}
	foreach_ptr(Watermarks, marks, left)
		outlet_refuse(marks->outlet, client, "reach", marks->outlet->refusal, NULL);
	return all;
}
