/*
 * A connection to a Kafka cluster.
 *
 * The library's threads never call the server: they put events on queues, and write to a pipe.  No
 * call into it waits for long, so cancels and shutdowns are heard.
 *
 * A client that logs in with a token renews it at each try, and so needs no thread for that.
 *
 * A client is leased to the memory context that it was opened in, and goes with it.  One that has
 * served a continuous update well is parked instead, for that worker's next job.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "commands/defrem.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "kafka/client.h"
#include "kafka/login.h"
#include "kafka/token.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/settings.h"

#define FIRST_TRY_MS 250
#define LONGEST_TRY_MS 2000
#define WAIT_MS 20

/* Recent brokers refuse the nonce that earlier versions of the library send. */
#define FIRST_WITH_SCRAM 0x02060100

/* The longest that a broker is expected to take to refuse a login. */
#define REFUSAL_MS 3000

/* A consumer takes answers of this size at least, which is far above what a broker accepts. */
#define LEAST_RECEIVED_BYTES (INT64CONST(256) * 1024 * 1024)
#define ANSWER_OVERHEAD (INT64CONST(1024) * 1024)

/* A parked client is closed after this long, and two polls. */
#define UNUSED_MS 60000

struct Lease
{
	MemoryContextCallback callback;
	Client *client; /* NULL once it has been closed or parked */
};

typedef struct HeldTopic
{
	char name[MAX_TOPIC_BYTES + 1];
	rd_kafka_topic_t *handle;
} HeldTopic;

typedef const char *const Property[2];

/* A server's options come after these, and can replace only those that it is allowed. */
static Property common_properties[] = {
	{"client.id", "dlt"},
	{"reconnect.backoff.max.ms", "1000"},
	{"sasl.mechanism", "PLAIN"},
	{"socket.keepalive.enable", "true"},
	{"socket.nagle.disable", "true"},
	{"ssl.endpoint.identification.algorithm", "https"},
	{NULL},
};

static Property consumer_properties[] = {
	{"allow.auto.create.topics", "false"},
	{"auto.offset.reset", "error"},
	{"check.crcs", "true"},
	{"enable.auto.commit", "false"},
	{"enable.auto.offset.store", "false"},
	{"enable.partition.eof", "true"},
	{"fetch.error.backoff.ms", "100"},
	{"fetch.max.bytes", "4194304"},
	{"isolation.level", "read_committed"},
	{"queued.max.messages.kbytes", "8192"},
	{"queued.min.messages", "100000"},
	{"topic.auto.commit.enable", "false"},
	{NULL},
};

static Property producer_properties[] = {
	{"enable.idempotence", "true"},
	{"linger.ms", "200"},
	{"partitioner", "murmur2_random"},
	{"queue.buffering.max.kbytes", "16384"},
	{"queue.buffering.max.messages", "50000"},
	{NULL},
};

static List *parked = NIL;
static int open_count = 0;
static int pipe_ends[2] = {-1, -1};
static int exit_code = -1;

static void
note_exit_code(int code, Datum arg)
{
	exit_code = code;
}

/*
 * An atexit handler that skips the remaining ones while a client is open.  OpenSSL frees its state
 * at exit, under the feet of any thread that still runs, and a fault there would restart the
 * server.  Closing clients first could take long.
 */
static void
exit_at_once(void)
{
	if (open_count > 0 && exit_code >= 0)
		_exit(exit_code);
}

static void
prepare_process(void)
{
	if (pipe_ends[0] >= 0)
		return;
	if (pipe2(pipe_ends, O_NONBLOCK | O_CLOEXEC) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not create a pipe: %m"));
	ReserveExternalFD();
	ReserveExternalFD();
	on_proc_exit(note_exit_code, 0);
}

/* Whenever the queue stops being empty, clients_socket() becomes readable. */
void
client_watch_queue(rd_kafka_queue_t *queue)
{
	rd_kafka_queue_io_event_enable(queue, pipe_ends[1], "!", 1);
}

/* PGINVALID_SOCKET if there has never been a client. */
pgsocket
clients_socket(void)
{
	return pipe_ends[0];
}

void
clients_clear_socket(void)
{
	char bytes[256];

	while (pipe_ends[0] >= 0 && read(pipe_ends[0], bytes, sizeof(bytes)) > 0)
		;
}

/*
 * Set a property, or free the configuration and raise an error.  The library's own message is left
 * out, since it could quote a secret.
 */
static void
set_property(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	char ignored[1];

	if (rd_kafka_conf_set(conf, name, value, ignored, sizeof(ignored)) == RD_KAFKA_CONF_OK)
		return;
	rd_kafka_conf_destroy(conf);
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
			errmsg("librdkafka %s does not accept property \"%s\"", rd_kafka_version_str(), name));
}

static void
set_properties(rd_kafka_conf_t *conf, Property *properties)
{
	for (; (*properties)[0] != NULL; properties++)
		set_property(conf, (*properties)[0], (*properties)[1]);
}

static bool
is_consumer(ClientKind kind)
{
	return kind == CLIENT_READER || kind == CLIENT_FOLLOWER || kind == CLIENT_METADATA;
}

static int64
get_size(const rd_kafka_conf_t *conf, const char *name)
{
	char value[MAXINT8LEN + 1] = "";
	size_t length = sizeof(value);

	(void) rd_kafka_conf_get(conf, name, value, &length);
	return strtoi64(value, NULL, 10);
}

/*
 * A broker sends a message that is larger than fetch.max.bytes all the same, so only the limit on
 * answers, which also bounds decompression, could keep a consumer from it.  message.max.bytes is
 * meant for sinks, but the library refuses a consumer whose fetch.max.bytes is below it.
 */
static void
allow_large_messages(rd_kafka_conf_t *conf)
{
	int64 message = get_size(conf, "message.max.bytes");
	int64 fetch = get_size(conf, "fetch.max.bytes");
	int64 received = Max(Max(message, fetch), LEAST_RECEIVED_BYTES) + ANSWER_OVERHEAD;

	set_property(conf, "message.max.bytes", psprintf(INT64_FORMAT, Min(message, fetch)));
	set_property(conf, "receive.message.max.bytes",
				 psprintf(INT64_FORMAT, Min(received, PG_INT32_MAX)));
}

static rd_kafka_conf_t *
configure(const KafkaServer *server, ClientKind kind)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();

	set_properties(conf, common_properties);
	set_properties(conf, is_consumer(kind) ? consumer_properties : producer_properties);

	/* Any other request has to wait behind a fetch that finds nothing. */
	if (is_consumer(kind))
		set_property(conf, "fetch.wait.max.ms", kind == CLIENT_FOLLOWER ? "100" : "5");
	else
		set_property(conf, "allow.auto.create.topics",
					 kind == CLIENT_BARE_PRODUCER ? "true" : "false");
	foreach_node(DefElem, option, server->properties)
		set_property(conf, option->defname, defGetString(option));
	if (is_consumer(kind))
		allow_large_messages(conf);
	if (kind == CLIENT_METADATA)
		set_property(conf, "isolation.level", "read_uncommitted");
	rd_kafka_conf_set_log_cb(conf, NULL);
	rd_kafka_conf_set_events(conf,
							 RD_KAFKA_EVENT_ERROR | (is_consumer(kind) ? 0 : RD_KAFKA_EVENT_DR));
	return conf;
}

static void
start_handle(Client *client, const KafkaServer *server)
{
	static bool has_exit_handler = false;
	rd_kafka_conf_t *conf = configure(server, client->kind);
	char why[300];

	client->handle = rd_kafka_new(is_consumer(client->kind) ? RD_KAFKA_CONSUMER : RD_KAFKA_PRODUCER,
								  conf, why, sizeof(why));
	if (client->handle == NULL)
	{
		rd_kafka_conf_destroy(conf);
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to Kafka server \"%s\"", server->name),
				errdetail("%s.", foreign_text(why)),
				errhint("Check the options of the server and of the user mapping."));
	}
	open_count++;
	client->events = rd_kafka_queue_get_main(client->handle);
	client_watch_queue(client->events);

	/* Handlers run last to first, and OpenSSL has registered its own by now. */
	if (!has_exit_handler)
		has_exit_handler = atexit(exit_at_once) == 0;
}

static void
set_token(Client *client, Token token)
{
	TimestampTz now = GetCurrentTimestamp();
	List *extensions;
	const char **array;
	char ignored[1]; /* it could quote the token */

	(void) token_parse_extensions(kafka_option(client->token_options, OAUTH_EXTENSIONS),
								  &extensions);
	array = palloc(sizeof(char *) * list_length(extensions));
	foreach_ptr(char, text, extensions)
		array[foreach_current_index(text)] = text;

	/* The library uses the token's life only to ask for the next, which we do not wait for. */
	if (rd_kafka_oauthbearer_set_token(
			client->handle, token.value, ((int64) timestamptz_to_time_t(now) + SECS_PER_DAY) * 1000,
			kafka_option(client->token_options, OAUTH_CLIENT_ID), array, list_length(extensions),
			ignored, sizeof(ignored)) != RD_KAFKA_RESP_ERR_NO_ERROR)
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("librdkafka %s does not accept the token for Kafka server \"%s\"",
					   rd_kafka_version_str(), client->server_name),
				errhint("Install a librdkafka that was built with " OAUTH_MECHANISM "."));
	if (client->token_expires_at != 0 &&
		TimestampTzPlusMilliseconds(now, REFUSAL_MS) >= client->token_expires_at)
	{
		client->excused_until = TimestampTzPlusMilliseconds(now, REFUSAL_MS);
		client->is_refused = false;
	}
	client->token_expires_at = token.expires_at;
	client->token_renew_at = token.renew_at;
}

/* Give the library a new token if one is due.  It uses that for its next logins. */
static void
renew_token(Client *client)
{
	if (client->token_options != NIL && GetCurrentTimestamp() >= client->token_renew_at)
		set_token(client, token_get(client->server_name, client->token_options));
}

static void
end_lease(void *arg)
{
	const Lease *lease = arg;

	if (lease->client != NULL && !proc_exit_inprogress)
		client_close(lease->client);
}

static void
begin_lease(Client *client)
{
	Lease *lease = palloc(sizeof(Lease));

	*lease = (Lease){{end_lease, lease}, client};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &lease->callback);
	client->lease = lease;
}

/* Create a client, leased to the current memory context.  This may wait for a token, but not for a
 * connection. */
Client *
client_open(const KafkaServer *server, ClientKind kind)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt kafka client", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	HASHCTL control = {.keysize = MAX_TOPIC_BYTES + 1,
					   .entrysize = sizeof(HeldTopic),
					   .hcxt = context};
	Client *client = palloc0(sizeof(Client));

	client->context = context;
	client->kind = kind;
	client->server_name = pstrdup(server->name);
	client->identity = pstrdup(server->identity);
	client->registry = registry_open(server);
	client->uses_scram = strncmp(server->mechanism, "SCRAM", strlen("SCRAM")) == 0;
	if (strcmp(server->mechanism, OAUTH_MECHANISM) == 0)
		client->token_options = copyObjectImpl(server->token_options);
	client->topics =
		hash_create("dlt topics", 16, &control, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	MemoryContextSwitchTo(previous);
	begin_lease(client);
	MemoryContextSetParent(context, TopMemoryContext);
	prepare_process();
	start_handle(client, server);
	renew_token(client);
	return client;
}

bool
client_is_for(const Client *client, const KafkaServer *server, ClientKind kind)
{
	return client->kind == kind && strcmp(client->identity, server->identity) == 0;
}

static void
release_topics(const Client *client)
{
	HASH_SEQ_STATUS status;
	const HeldTopic *topic;

	hash_seq_init(&status, client->topics);
	while ((topic = hash_seq_search(&status)) != NULL)
	{
		if (topic->handle != NULL)
			rd_kafka_topic_destroy(topic->handle);
	}
}

/* Close the client and free it.  Messages that are yet to be sent are given up. */
void
client_close(Client *client)
{
	if (client->lease != NULL)
		client->lease->client = NULL;
	parked = list_delete_ptr(parked, client);
	if (client->handle != NULL)
	{
		if (client->release != NULL)
			client->release(client);
		if (client->metadata != NULL)
			rd_kafka_metadata_destroy(client->metadata);
		if (client->partitions != NULL)
			rd_kafka_topic_partition_list_destroy(client->partitions);
		release_topics(client);
		rd_kafka_queue_destroy(client->events);
		rd_kafka_destroy_flags(client->handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
		open_count--;
	}
	MemoryContextDelete(client->context);
}

/* Keep the client open beyond its memory context, for this process's next job. */
void
client_park(Client *client)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	parked = lappend(parked, client);
	MemoryContextSwitchTo(previous);
	client->lease->client = NULL;
	client->lease = NULL;
	client->parked_at = GetCurrentTimestamp();
}

void
client_unpark(Client *client)
{
	begin_lease(client);
	parked = list_delete_ptr(parked, client);
	renew_token(client);
}

List *
clients_parked(void)
{
	return parked;
}

void
clients_close_unused(void)
{
	TimestampTz oldest = TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
													 -UNUSED_MS - ((int64) dlt_poll_interval * 2));

	for (int i = list_length(parked) - 1; i >= 0; i--)
	{
		Client *client = list_nth(parked, i);

		if (client->parked_at < oldest)
			client_close(client);
	}
}

/* Return the handle of a topic, which the client holds until it is closed. */
rd_kafka_topic_t *
client_topic(Client *client, const char *name)
{
	bool is_held;
	HeldTopic *topic = hash_search(client->topics, name, HASH_ENTER, &is_held);

	if (!is_held || topic->handle == NULL)
		topic->handle = rd_kafka_topic_new(client->handle, name, NULL);
	if (topic->handle == NULL)
		client_refuse_topic(client, name, rd_kafka_last_error());
	return topic->handle;
}

/*
 * Record an error of the library's.  "All brokers are down" does not replace the error before it,
 * which says more.  This raises no error.
 */
void
client_note_error(Client *client, rd_kafka_resp_err_t code, const char *text)
{
	client->has_lost_all_brokers |= code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
	if (client->error_count++ > 0 && code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
		return;
	client->last_error = code;
	client->is_refused =
		code == RD_KAFKA_RESP_ERR__AUTHENTICATION && GetCurrentTimestamp() >= client->excused_until;
	strlcpy(client->last_error_text, text ? text : rd_kafka_err2str(code),
			sizeof(client->last_error_text));
}

/* Take the errors and delivery reports that the library has queued.  This raises no error. */
void
client_take_events(Client *client)
{
	rd_kafka_event_t *event;

	while ((event = rd_kafka_queue_poll(client->events, 0)) != NULL)
	{
		if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR && client->take_deliveries != NULL)
			client->take_deliveries(client, event);
		else if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR)
			client_note_error(client, rd_kafka_event_error(event),
							  rd_kafka_event_error_string(event));
		rd_kafka_event_destroy(event);
	}
}

static void
refuse_login(const Client *client)
{
	const char *why = foreign_text(client->last_error_text);

	/* The broker says the same as for a wrong password. */
	if (client->uses_scram && rd_kafka_version() < FIRST_WITH_SCRAM)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
			errmsg("could not log in to Kafka server \"%s\": librdkafka %s is too old for SCRAM "
				   "with Kafka 4, which needs 2.6.1 or later",
				   client->server_name, rd_kafka_version_str()),
			errdetail("%s.", why),
			errhint("Install a newer librdkafka, or use PLAIN or " OAUTH_MECHANISM " over TLS.  "
					"If the brokers are older, check the user mapping of the dataset's owner."));
	token_forget(client->token_options);
	ereport(
		ERROR, errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
		errmsg("could not log in to Kafka server \"%s\"", client->server_name),
		errdetail("%s.", why),
		client->token_options != NIL ?
			errhint(
				"Check the scope and the extensions, and that the brokers trust the token's issuer and audience.") :
			errhint("Check the user mapping of the dataset's owner."));
}

static void
give_up(const Client *client)
{
	if (client->last_error == RD_KAFKA_RESP_ERR__AUTHENTICATION)
		refuse_login(client);
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("could not reach Kafka server \"%s\"", client->server_name),
			client->error_count > 0 ? errdetail("%s.", foreign_text(client->last_error_text)) :
									  errdetail("It did not answer within dlt.kafka_timeout."),
			errhint("Nothing is lost.  Try again when it is back, or check its options."));
}

/*
 * Call before each try at something, with a RetryState that starts zeroed.  Returns how many
 * milliseconds the try may take, or raises an error if there is no point in it.
 */
int
client_next_try(Client *client, RetryState *retry)
{
	TimestampTz now;
	long left;

	CHECK_FOR_INTERRUPTS();
	renew_token(client);
	client_take_events(client);
	now = GetCurrentTimestamp();
	if (retry->tries++ == 0)
		retry->since = now;
	left = dlt_kafka_timeout - TimestampDifferenceMilliseconds(retry->since, now);
	if (left <= 0 || (retry->tries > 1 && client->is_refused))
		give_up(client);
	return (int) Min(left, Min(FIRST_TRY_MS * (int64) retry->tries, LONGEST_TRY_MS));
}

/* Give up at once if all brokers have been down, for work that is not worth waiting for. */
void
client_check_brokers(const Client *client)
{
	if (client->has_lost_all_brokers)
		give_up(client);
}

/* Wait a moment for an event or a message.  This counts as a try. */
void
client_wait(Client *client, RetryState *retry)
{
	int64 awaited = client->awaited;

	(void) client_next_try(client, retry);
	if (client->awaited != awaited)
		return;
	(void) WaitLatchOrSocket(MyLatch,
							 WL_LATCH_SET | WL_SOCKET_READABLE | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							 clients_socket(), WAIT_MS, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	clients_clear_socket();
}

/* Raise the error that a broker has given for a topic. */
void
client_refuse_topic(const Client *client, const char *topic, rd_kafka_resp_err_t code)
{
	if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || code == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("topic \"%s\" does not exist on Kafka server \"%s\"", topic,
					   client->server_name),
				errhint("Create it, or check its name."));
	ereport(ERROR,
			errcode(code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ?
						ERRCODE_INSUFFICIENT_PRIVILEGE :
						ERRCODE_FDW_ERROR),
			errmsg("could not use topic \"%s\" of Kafka server \"%s\"", topic, client->server_name),
			errdetail("%s.", rd_kafka_err2str(code)),
			errhint("Check the topic's settings, and the rights of the Kafka user."));
}

/* Set client->metadata, for the topics that it holds or for all. */
void
client_fetch_metadata(Client *client, bool of_all_topics)
{
	const rd_kafka_metadata_t *metadata;
	RetryState retry = {0};

	while (rd_kafka_metadata(client->handle, of_all_topics, NULL, &metadata,
							 client_next_try(client, &retry)) != RD_KAFKA_RESP_ERR_NO_ERROR)
		client_wait(client, &retry);
	if (client->metadata != NULL)
		rd_kafka_metadata_destroy(client->metadata);
	client->metadata = metadata;
	client->metadata_at = GetCurrentTimestamp();
}
