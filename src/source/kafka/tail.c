/*
 * Reading the last messages of topics, for their schemas.
 *
 * A partition may end in tombstones, heartbeats, aborted transactions or other record types.  So if
 * the last offsets show no schema, ever more of those before them are read, up to a limit.
 */
#include "postgres.h"

#include "kafka/ranges.h"
#include "source/kafka/seek.h"
#include "source/kafka/tail.h"
#include "util/compat.h"

/* So many offsets of each partition are read at first, and then GROWTH times as many. */
#define FIRST_LENGTH 100
#define GROWTH 10

/* No further round starts once so many of a topic's messages have been read. */
#define ENOUGH_MESSAGES 100000

typedef struct Tail
{
	Survey *survey;
	int64 message_count;
} Tail;

static void
take_message(const Message *message, void *arg)
{
	Tail *tail = arg;

	tail->message_count++;
	survey_add(tail->survey, message);
}

/* Move the watermarks' ends back, over the offsets that have been read. */
static void
survey_topic(Survey *survey, const KafkaCall *call, TopicWatermarks *watermarks)
{
	int64 *starts = palloc(sizeof(int64) * watermarks->count);
	Tail tail = {survey};
	bool has_more = true;

	for (int64 length = FIRST_LENGTH; has_more; length = Min(length, PG_INT32_MAX) * GROWTH)
	{
		has_more = false;
		for (int i = 0; i < watermarks->count; i++)
		{
			starts[i] = NO_OFFSET;
			if (kafka_call_takes(call, i))
				starts[i] = Max(watermarks->first[i], watermarks->end[i] - length);
			has_more |= starts[i] > watermarks->first[i];
		}
		ranges_read(watermarks->consumer, watermarks->count, starts, watermarks->end, take_message,
					&tail);
		memcpy(watermarks->end, starts, sizeof(int64) * watermarks->count);
		has_more &= !survey_has_found(survey) && tail.message_count < ENOUGH_MESSAGES;
	}
}

/* Find the columns of the call's topics.  A topic may be missing. */
Inferred
tail_find_columns(const KafkaCall *call, const KafkaServer *server)
{
	Registry *registry = registry_open(server);
	Inferred result = {NULL};
	List *clients = NIL;

	foreach_ptr(char, topic, call->topics)
	{
		Survey *survey = survey_create(&call->message, registry ? registry_find : NULL, registry);
		TopicWatermarks watermarks = {consumer_open(&clients, server, CLIENT_READER, topic, 0)};
		Inferred found;

		watermarks.count = consumer_count_partitions(watermarks.consumer, true);
		topic_watermarks_fetch(&watermarks);
		survey_topic(survey, call, &watermarks);
		found = survey_result(survey);
		if (result.desc == NULL)
			result = found;
		else if (found.desc != NULL)
			result.desc = columns_add_unmatched(result.desc, found.desc);
	}
	kafka_close_clients(clients);
	return result;
}
