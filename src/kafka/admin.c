/*
 * Creating topics, and reading and changing their settings.
 *
 * Each function takes topics that have no error, and a broker's refusal becomes its topic's error.
 */
#include "postgres.h"

#include "kafka/admin.h"
#include "util/compat.h"

#define TOPICS_PER_REQUEST 100

/* A request about some of the topics.  The library answers for them in the same order. */
typedef struct Request
{
	Client *client;
	List *remotes;
	const char *verb; /* for a refusal */
	void (*send)(const struct Request *request, int first, int count, rd_kafka_queue_t *queue);
	void (*take)(struct Request *request, int first, rd_kafka_event_t *answer);

	const TopicConfig *config; /* to create them with */
	List *existing;			   /* the topics that could not be created, since they exist */
	List *names;			   /* of the settings to read; NIL for those that a topic overrides */
	List *settings;			   /* a list for each topic: what was read, or is to be written */
} Request;

/* The last value that the list has for this name, or NULL. */
const char *
settings_find(List *settings, const char *name)
{
	for (int i = list_length(settings) - 2; i >= 0; i -= 2)
	{
		if (strcmp(list_nth(settings, i), name) == 0)
			return list_nth(settings, i + 1);
	}
	return NULL;
}

/*
 * Do the brokers take administrative requests?  A real broker always names one of the cluster as
 * its controller.  The library's embedded one does not, and takes none.  The client must have
 * fetched its metadata.
 */
bool
admin_is_offered(const Client *client)
{
	int32 controller = rd_kafka_controllerid(client->handle, 0);

	for (int i = 0; i < client->metadata->broker_cnt; i++)
	{
		if (client->metadata->brokers[i].id == controller)
			return true;
	}
	return controller < 0;
}

static RemoteTopic *
remote_at(const Request *request, int index)
{
	return list_nth(request->remotes, index);
}

static void
refuse(const Request *request, int index, rd_kafka_resp_err_t code, const char *text)
{
	if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
		remote_topic_fail(remote_at(request, index), request->client, request->verb, code, text);
}

/* Send a request for some of the topics, wait for the answer, and take it. */
static void
exchange(Request *request, int first, int count)
{
	rd_kafka_queue_t *queue = rd_kafka_queue_new(request->client->handle);
	rd_kafka_event_t *volatile answer = NULL;

	PG_TRY();
	{
		RetryState retry = {0};

		client_watch_queue(queue);
		for (;; client_wait(request->client, &retry))
		{
			request->send(request, first, count, queue);
			while ((answer = rd_kafka_queue_poll(queue, 0)) == NULL)
				client_wait(request->client, &retry);

			/* A broker cuts the connection at a request that comes after its token has expired. */
			if (rd_kafka_event_error(answer) != RD_KAFKA_RESP_ERR__TRANSPORT)
				break;
			rd_kafka_event_destroy(answer);
			answer = NULL;
		}
		for (int i = first; i < first + count; i++)
			refuse(request, i, rd_kafka_event_error(answer), rd_kafka_event_error_string(answer));
		if (rd_kafka_event_error(answer) == RD_KAFKA_RESP_ERR_NO_ERROR)
			request->take(request, first, answer);
	}
	PG_FINALLY();
	{
		if (answer != NULL)
			rd_kafka_event_destroy(answer);
		rd_kafka_queue_destroy(queue);
	}
	PG_END_TRY();
}

static void
run(Request *request)
{
	int total = list_length(request->remotes);

	for (int first = 0; first < total; first += TOPICS_PER_REQUEST)
		exchange(request, first, Min(total - first, TOPICS_PER_REQUEST));
}

static void
send_creation(const Request *request, int first, int count, rd_kafka_queue_t *queue)
{
	const TopicConfig *config = request->config;
	rd_kafka_NewTopic_t *topics[TOPICS_PER_REQUEST];
	char why[200];

	for (int i = 0; i < count; i++)
	{
		topics[i] = rd_kafka_NewTopic_new(remote_at(request, first + i)->topic, config->partitions,
										  config->replicas, why, sizeof(why));
		if (topics[i] == NULL)
		{
			rd_kafka_NewTopic_destroy_array(topics, i);
			client_refuse_topic(request->client, remote_at(request, first + i)->topic,
								RD_KAFKA_RESP_ERR__INVALID_ARG);
		}
		for (int j = 0; j < list_length(config->settings); j += 2)
			(void) rd_kafka_NewTopic_set_config(topics[i], list_nth(config->settings, j),
												list_nth(config->settings, j + 1));
	}
	rd_kafka_CreateTopics(request->client->handle, topics, count, NULL, queue);
	rd_kafka_NewTopic_destroy_array(topics, count);
}

static void
take_creation(Request *request, int first, rd_kafka_event_t *answer)
{
	size_t count = 0;
	const rd_kafka_topic_result_t **results =
		rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer), &count);

	for (int i = 0; i < (int) count; i++)
	{
		rd_kafka_resp_err_t code = rd_kafka_topic_result_error(results[i]);

		if (code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
			request->existing = lappend(request->existing, remote_at(request, first + i));
		else
			refuse(request, first + i, code, rd_kafka_topic_result_error_string(results[i]));
	}
}

/*
 * Create the topics, and return those that were there already.  The controller answers at once, and
 * the brokers may have the topics only later.
 */
List *
admin_create_topics(Client *client, List *remotes, const TopicConfig *config)
{
	Request request = {client, remotes, "create", send_creation, take_creation, .config = config};

	run(&request);
	return request.existing;
}

static void
send_reading(const Request *request, int first, int count, rd_kafka_queue_t *queue)
{
	rd_kafka_ConfigResource_t *topics[TOPICS_PER_REQUEST];

	for (int i = 0; i < count; i++)
	{
		topics[i] = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC,
												remote_at(request, first + i)->topic);

		/* The library then asks for these alone, and ignores the values. */
		foreach_ptr(char, name, request->names)
			(void) rd_kafka_ConfigResource_set_config(topics[i], name, "");
	}
	rd_kafka_DescribeConfigs(request->client->handle, topics, count, NULL, queue);
	rd_kafka_ConfigResource_destroy_array(topics, count);
}

static List *
copy_settings(const rd_kafka_ConfigResource_t *topic, bool only_overrides)
{
	size_t count = 0;
	const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(topic, &count);
	List *settings = NIL;

	for (size_t i = 0; i < count; i++)
	{
		const char *value = rd_kafka_ConfigEntry_value(entries[i]);

		if (value == NULL || (only_overrides && rd_kafka_ConfigEntry_source(entries[i]) !=
													RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG))
			continue;
		settings = lappend(settings, pstrdup(rd_kafka_ConfigEntry_name(entries[i])));
		settings = lappend(settings, pstrdup(value));
	}
	return settings;
}

static void
take_reading(Request *request, int first, rd_kafka_event_t *answer)
{
	size_t count = 0;
	const rd_kafka_ConfigResource_t **topics = rd_kafka_DescribeConfigs_result_resources(
		rd_kafka_event_DescribeConfigs_result(answer), &count);

	for (int i = 0; i < (int) count; i++)
	{
		refuse(request, first + i, rd_kafka_ConfigResource_error(topics[i]),
			   rd_kafka_ConfigResource_error_string(topics[i]));
		lfirst(list_nth_cell(request->settings, first + i)) =
			copy_settings(topics[i], request->names == NIL);
	}
}

/*
 * For each topic, a list of the named settings as they apply.  Without names, those that the topic
 * has of its own.
 */
List *
admin_read_settings(Client *client, List *remotes, List *names)
{
	Request request = {client,		 remotes,	   "read the settings of",
					   send_reading, take_reading, .names = names};

	for (int i = 0; i < list_length(remotes); i++)
		request.settings = lappend(request.settings, NIL);
	run(&request);
	return request.settings;
}

static void
send_change(const Request *request, int first, int count, rd_kafka_queue_t *queue)
{
	rd_kafka_ConfigResource_t *topics[TOPICS_PER_REQUEST];

	for (int i = 0; i < count; i++)
	{
		List *settings = list_nth(request->settings, first + i);

		topics[i] = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC,
												remote_at(request, first + i)->topic);
		for (int j = 0; j < list_length(settings); j += 2)
			(void) rd_kafka_ConfigResource_set_config(topics[i], list_nth(settings, j),
													  list_nth(settings, j + 1));
	}
	rd_kafka_AlterConfigs(request->client->handle, topics, count, NULL, queue);
	rd_kafka_ConfigResource_destroy_array(topics, count);
}

static void
take_change(Request *request, int first, rd_kafka_event_t *answer)
{
	size_t count = 0;
	const rd_kafka_ConfigResource_t **topics =
		rd_kafka_AlterConfigs_result_resources(rd_kafka_event_AlterConfigs_result(answer), &count);

	for (int i = 0; i < (int) count; i++)
		refuse(request, first + i, rd_kafka_ConfigResource_error(topics[i]),
			   rd_kafka_ConfigResource_error_string(topics[i]));
}

/*
 * Change some settings of the topics.  AlterConfigs replaces all of a topic's own settings, so the
 * others are read and repeated.
 */
void
admin_change_settings(Client *client, List *remotes, List *settings)
{
	List *present = admin_read_settings(client, remotes, NIL);
	Request request = {client, NIL, psprintf("set %s of", (char *) linitial(settings)), send_change,
					   take_change};

	foreach_ptr(RemoteTopic, remote, remotes)
	{
		List *own = list_nth(present, foreach_current_index(remote));
		List *all = list_copy(settings);

		if (remote->error != NULL)
			continue;
		for (int i = 0; i < list_length(own); i += 2)
		{
			if (settings_find(settings, list_nth(own, i)) == NULL)
				all = lappend(lappend(all, list_nth(own, i)), list_nth(own, i + 1));
		}
		request.remotes = lappend(request.remotes, remote);
		request.settings = lappend(request.settings, all);
	}
	run(&request);
}
