/*
 * A connection to a Kafka cluster, for the other files of this folder and its users.
 */
#ifndef DLT_KAFKA_CLIENT_H
#define DLT_KAFKA_CLIENT_H

#include <librdkafka/rdkafka.h>

#include "datatype/timestamp.h"
#include "utils/hsearch.h"

#include "kafka/registry.h"

typedef enum ClientKind
{
	CLIENT_READER,	 /* reads up to known offsets */
	CLIENT_FOLLOWER, /* waits for more */
	CLIENT_METADATA, /* asks where partitions end, past open transactions */
	CLIENT_PRODUCER,
	CLIENT_BARE_PRODUCER /* for a broker that creates topics only as they are written to */
} ClientKind;

typedef struct Lease Lease;

typedef struct Client
{
	MemoryContext context; /* lasts as long as it does */
	ClientKind kind;
	char *server_name;
	char *identity;
	Registry *registry; /* or NULL */
	rd_kafka_t *handle;
	rd_kafka_queue_t *events;

	bool uses_scram;
	List *token_options; /* NIL unless it logs in with a token */
	TimestampTz token_expires_at;
	TimestampTz token_renew_at;
	TimestampTz excused_until; /* a login may fail because an expired token was still in use */
	bool is_refused;		   /* the last error was a failed login, and has no such excuse */

	/* These hold what the library has given out, so that an error leaks nothing. */
	HTAB *topics;
	List *consumers;
	const rd_kafka_metadata_t *metadata;
	TimestampTz metadata_at;
	rd_kafka_topic_partition_list_t *partitions;
	void (*release)(struct Client *client);

	int64 error_count; /* how many errors the library has reported */
	rd_kafka_resp_err_t last_error;
	char last_error_text[300];
	bool has_lost_all_brokers; /* at some time */

	int64 awaited; /* messages whose delivery has not been reported */
	void (*take_deliveries)(struct Client *client, rd_kafka_event_t *event); /* or NULL */

	Lease *lease; /* NULL while it is parked */
	TimestampTz parked_at;
} Client;

/* The state of a retry loop; see client_next_try(). */
typedef struct RetryState
{
	TimestampTz since;
	int tries;
} RetryState;

extern Client *client_open(const KafkaServer *server, ClientKind kind);
extern bool client_is_for(const Client *client, const KafkaServer *server, ClientKind kind);
extern void client_close(Client *client);
extern void client_park(Client *client);
extern void client_unpark(Client *client);
extern List *clients_parked(void);
extern void clients_close_unused(void);

extern rd_kafka_topic_t *client_topic(Client *client, const char *name);
extern void client_watch_queue(rd_kafka_queue_t *queue);
extern pgsocket clients_socket(void);
extern void clients_clear_socket(void);

extern void client_note_error(Client *client, rd_kafka_resp_err_t code, const char *text);
extern void client_take_events(Client *client);
extern int client_next_try(Client *client, RetryState *retry);
extern void client_check_brokers(const Client *client);
extern void client_wait(Client *client, RetryState *retry);
extern void client_refuse_topic(const Client *client, const char *topic, rd_kafka_resp_err_t code);
extern void client_fetch_metadata(Client *client, bool of_all_topics);

#endif
