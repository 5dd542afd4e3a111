/*
 * What the brokers' log cleaner may do to a topic.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "kafka/cleanup.h"

/* How long a connection takes a topic's settings on trust. */
#define SETTINGS_MS 60000

#define POLL_MS 20

/* For a Kafka user that may not read the settings: compaction, with Kafka's default retention. */
static const Cleanup assumed = {true, INT64CONST(86400000)};

/* The answer comes on the queue, also if it is a timeout. */
static void
ask_for_settings(const Tap *tap, rd_kafka_queue_t *queue, int milliseconds)
{
	rd_kafka_t *handle = tap->client->handle;
	rd_kafka_ConfigResource_t *topic =
		rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, tap->topic);
	rd_kafka_AdminOptions_t *options =
		rd_kafka_AdminOptions_new(handle, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
	char ignored[1];

	(void) rd_kafka_AdminOptions_set_request_timeout(options, milliseconds, ignored,
													 sizeof(ignored));
	rd_kafka_DescribeConfigs(handle, &topic, 1, options, queue);
	rd_kafka_AdminOptions_destroy(options);
	rd_kafka_ConfigResource_destroy(topic);
}

/* This raises no error. */
static Cleanup
read_settings(rd_kafka_event_t *answer)
{
	Cleanup cleanup = assumed;
	size_t count = 0;
	const rd_kafka_ConfigResource_t **topics = rd_kafka_DescribeConfigs_result_resources(
		rd_kafka_event_DescribeConfigs_result(answer), &count);
	const rd_kafka_ConfigEntry_t **entries =
		count > 0 ? rd_kafka_ConfigResource_configs(topics[0], &count) : NULL;

	for (size_t i = 0; entries != NULL && i < count; i++)
	{
		const char *name = rd_kafka_ConfigEntry_name(entries[i]);
		const char *value = rd_kafka_ConfigEntry_value(entries[i]);

		if (value != NULL && strcmp(name, "cleanup.policy") == 0)
			cleanup.is_compacted = strstr(value, "compact") != NULL;
		if (value != NULL && strcmp(name, "delete.retention.ms") == 0)
			cleanup.tombstone_ms = strtoi64(value, NULL, 10);
	}
	return cleanup;
}

/* Returns false if no broker has answered. */
static bool
try_for_settings(Tap *tap, int milliseconds)
{
	rd_kafka_queue_t *queue = rd_kafka_queue_new(tap->client->handle);
	volatile rd_kafka_resp_err_t code;

	PG_TRY();
	{
		rd_kafka_event_t *answer;

		ask_for_settings(tap, queue, milliseconds);
		while ((answer = rd_kafka_queue_poll(queue, POLL_MS)) == NULL)
			CHECK_FOR_INTERRUPTS();
		code = rd_kafka_event_error(answer);
		tap->cleanup = read_settings(answer);
		rd_kafka_event_destroy(answer);
	}
	PG_FINALLY();
	{
		rd_kafka_queue_destroy(queue);
	}
	PG_END_TRY();
	return code == RD_KAFKA_RESP_ERR_NO_ERROR || code == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE;
}

const Cleanup *
cleanup_of_topic(Tap *tap)
{
	Patience patience = {0};

	if (tap->cleanup_at == 0 ||
		TimestampDifferenceExceeds(tap->cleanup_at, GetCurrentTimestamp(), SETTINGS_MS))
	{
		while (!try_for_settings(tap, client_next_try(tap->client, &patience)))
			client_wait(tap->client, &patience);
		tap->cleanup_at = GetCurrentTimestamp();
	}
	return &tap->cleanup;
}
