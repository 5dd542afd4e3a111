/*
 * The options and positions of sinks.
 */
#ifndef DLT_CATALOG_SINK_H
#define DLT_CATALOG_SINK_H

#include "nodes/pg_list.h"

#define SUBJECT_BY_RECORD "RecordNameStrategy"
#define SUBJECT_BY_TOPIC "TopicNameStrategy"
#define SUBJECT_BY_BOTH "TopicRecordNameStrategy"

/* catalog.sql describes the fields. */
typedef struct Sink
{
	int32 dataset_id;
	int32 copies;
	int64 position;
	char *server;
	char *topic;
	char *shared_topic;
	char *format;
	char *subject_strategy;
	List *topic_config;
} Sink;

extern Sink *sink_get(int32 dataset_id);
extern void sink_save(const Sink *sink);
extern void sink_delete(int32 dataset_id);

#endif
