/*
 * A topic that is written to or asked about.
 *
 * What is wrong with one topic is noted here and not raised, so that the others can be served.
 * Functions that take a list of topics pass over those that have an error.
 */
#ifndef DLT_KAFKA_REMOTE_TOPIC_H
#define DLT_KAFKA_REMOTE_TOPIC_H

#include "kafka/client.h"

typedef struct RemoteTopic
{
	char *topic;
	bool had_error; /* in the last refresh, so it is not waited for long */
	char *error;	/* why it cannot be used, or NULL */
	int sqlstate;	/* of the error */

	/* The writer knows each partition up to its end, and no message there is later than stamp. */
	int partitions;
	int64 *ends;
	int64 stamp;	 /* in milliseconds */
	int32 max_bytes; /* of a batch of messages, or 0 if that is not known */

	/* These are for the files of this folder. */
	rd_kafka_topic_t *handle;
	int64 awaited; /* messages whose delivery has not been reported */
	int64 awaited_bytes;
	rd_kafka_resp_err_t refusal; /* that has yet to become its error */
	bool is_interleaved;		 /* a message has landed elsewhere than at the known end */
} RemoteTopic;

/* The longest wait for one answer, or for topics that all had an error last time. */
#define SHORT_WAIT_MS 2000

extern void remote_topic_fail(RemoteTopic *remote, const Client *client, const char *verb,
							  rd_kafka_resp_err_t code, const char *text);
extern List *remote_topics_without_error(List *remotes);

#endif
