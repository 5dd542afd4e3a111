/*
 * A topic that is written to.
 *
 * What is wrong with one topic is noted here and not raised, so that the others can be served.
 * Functions that take a list of outlets pass over those that are in trouble.
 */
#ifndef DLT_KAFKA_OUTLET_H
#define DLT_KAFKA_OUTLET_H

#include "kafka/client.h"

typedef struct Outlet
{
	char *topic;
	bool had_trouble; /* last time, so it is not waited for long */
	char *trouble;	  /* why it cannot be written, or NULL */
	int sqlstate;	  /* of that */

	/* The writer knows each partition up to its end, and no message there is later than stamp. */
	int partitions;
	int64 *ends;
	int64 stamp;	 /* in milliseconds */
	int32 max_bytes; /* of a batch of messages, or 0 if that is not known */

	/* These are for the files of this folder. */
	rd_kafka_topic_t *handle;
	int64 awaited;
	int64 awaited_bytes;
	rd_kafka_resp_err_t refusal; /* that has yet to become its trouble */
	bool is_interleaved;		 /* a message has landed elsewhere than at the known end */
} Outlet;

/* The longest wait for one answer, or for outlets that all had trouble last time. */
#define SHORT_WAIT_MS 2000

extern void outlet_refuse(Outlet *outlet, const Client *client, const char *verb,
						  rd_kafka_resp_err_t code, const char *text);
extern List *outlets_without_trouble(List *outlets);

#endif
