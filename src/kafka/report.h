/*
 * What a database tells Kafka of its reading of a topic.
 */
#ifndef DLT_KAFKA_REPORT_H
#define DLT_KAFKA_REPORT_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* The consumer group of all readers of sinks' topics.  Each store has a topic of its own in it. */
#define STORES_GROUP "dlt.stores"

/* The position in a partition that is not read. */
#define NOT_READ INT64CONST(-1)

/* For all of a database's flows that read the topic. */
typedef struct Report
{
	const char *topic;
	const char *reporter; /* tells that database from others */
	TimestampTz at;		  /* when a flow last read the topic or failed; 0 if that is not known */
	int sqlstate;		  /* of a flow that is failing, or 0 */
	bool has_quarantined;
	int count;		  /* of partitions */
	int64 *positions; /* for each, that of the flow that is furthest behind */
} Report;

extern Report *report_for_topic(const char *topic);
extern void report_add_position(Report *report, int32 partition, int64 position);
extern char *report_write_note(const Report *report, List *others);
extern List *report_read_note(const char *note);

#endif
