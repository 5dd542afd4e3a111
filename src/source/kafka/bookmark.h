/*
 * A flow's place in one topic.
 */
#ifndef DLT_KAFKA_BOOKMARK_H
#define DLT_KAFKA_BOOKMARK_H

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "catalog/offset.h"
#include "kafka/tap.h"
#include "source/kafka/call.h"

/* The first message at or after an offset, as it is now. */
typedef struct Probe
{
	int64 from;	  /* or NO_OFFSET if the partition has not been probed */
	int64 offset; /* or NO_OFFSET if there is no such message */
	uint32 checksum;
} Probe;

/* What a topic holds.  The offsets are asked for when they are first needed. */
typedef struct Extent
{
	Tap *tap;
	int count; /* of partitions */
	int64 *first;
	int64 *end;
	Probe *probes; /* for each partition, or NULL */
} Extent;

typedef struct Bookmark
{
	const Dataset *dataset;
	const Flow *flow;
	const KafkaCall *call;
	Extent *extent;
	KafkaTopic *topic;
	KafkaOffset **offsets; /* for each partition; NULL if it is not in the flow's share */
	bool is_new;		   /* some are not stored */
	bool is_changed;	   /* any may differ from what is stored */
	bool has_grown;		   /* the topic has gained partitions since it was last read */
	int32 vanished;		   /* a partition that it has read and the topic lacks, or -1 */
} Bookmark;

extern void extent_find_offsets(Extent *extent);

extern Bookmark *bookmark_load(const Dataset *dataset, const Flow *flow, const KafkaCall *call,
							   Extent *extent, bool starts_over);
extern bool bookmark_follows_other_input(const Bookmark *bookmark);
extern void bookmark_move(Bookmark *bookmark, int64 to, const bool *which);
extern void bookmark_start_anew(Bookmark *bookmark, const bool *which);
extern void bookmark_save(const Bookmark *bookmark);
extern char *bookmark_find_gap(const Bookmark *bookmark, int32 partition);
extern char *bookmark_find_mismatch(const Bookmark *bookmark, int most_partitions);
extern void bookmark_refuse(const Bookmark *bookmark, const char *gap);

extern bool offset_can_be_checked(const KafkaOffset *offset, const Extent *extent);
extern int64 offset_start(const KafkaOffset *offset, const Extent *extent);
extern uint32 message_checksum(const Message *message);
extern char *offset_find_mismatch(const KafkaOffset *offset, const Message *message);

#endif
