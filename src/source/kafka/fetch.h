/*
 * Fetching one topic for all the flows that read it.  Only fetch sets and topic scans use this.
 */
#ifndef DLT_SOURCE_KAFKA_FETCH_H
#define DLT_SOURCE_KAFKA_FETCH_H

#include "utils/tuplestore.h"

#include "source/kafka/fetch_set.h"

struct FetchSet
{
	MemoryContext context;
	bool is_continuous;
	List *clients;
	List *fetches;
};

typedef struct Fetch
{
	FetchSet *fetch_set;
	TopicWatermarks watermarks;
	List *scans;
	int scans_left;
	TimestampTz started_at;
	bool orders_keys; /* some topic scan needs the order between partitions */
	bool has_grown;	  /* and the topic has gained partitions since that one last read it */

	/* For each partition: where to start, or NO_OFFSET, and what all scans have read before. */
	int64 *start;
	int64 *done;
	int64 *reached;
	int unfinished; /* how many are short of watermarks.end */
	bool has_more;

	Tuplestorestate *spool; /* of packed messages, or NULL */
	TupleTableSlot *slot;
} Fetch;

extern void fetch_rewind(Fetch *fetch);
extern const Message *fetch_next(Fetch *fetch);

#endif
