/*
 * The options and positions of sinks.
 */
#ifndef DLT_CATALOG_SINK_H
#define DLT_CATALOG_SINK_H

#include "nodes/pg_list.h"

#define SUBJECT_BY_RECORD "RecordNameStrategy"
#define SUBJECT_BY_TOPIC "TopicNameStrategy"
#define SUBJECT_BY_BOTH "TopicRecordNameStrategy"

/* feeds.sql describes the fields. */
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
	int64 seq_floor;
	int64 claim;
	bool takes_over;
	char *lost_topic;
} Sink;

typedef struct SinkHome
{
	Oid database_oid; /* InvalidOid if it belongs to none */
	int64 timeline;
} SinkHome;

extern Sink *sink_get(int32 dataset_id);
extern void sink_save(const Sink *sink);
extern SinkHome sink_get_home(int32 dataset_id);
extern void sink_save_home(int32 dataset_id, SinkHome home);
extern void sink_delete(int32 dataset_id);

#endif
