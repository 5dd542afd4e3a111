/*
 * One refresh of a sink, for the files that have a part in it.
 */
#ifndef DLT_DEMUX_PUBLISHER_H
#define DLT_DEMUX_PUBLISHER_H

#include "catalog/event.h"
#include "demux/destination.h"
#include "kafka/producer.h"
#include "write/writer.h"

typedef struct Publisher
{
	const Update *update;
	const Dataset *dataset;
	const Dataset *source; /* of the entries */
	Sink *sink;
	const MessageFormatRoutine *format;
	Snapshot snapshot; /* that they are read under */
	int64 last_seq;	   /* the highest that it sees */
	bool has_waiting;  /* this transaction has written entries that it does not see */
	Tally *tally;

	Destinations *destinations;
	const KafkaServer *server;
	Producer producer;
} Publisher;

#endif
