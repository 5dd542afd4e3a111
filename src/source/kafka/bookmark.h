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

/* What a topic holds.  The offsets are asked for when they are first needed. */
typedef struct Extent
{
	Tap *tap;
	int count; /* of partitions */
	int64 *first;
	int64 *end;
} Extent;

typedef struct Bookmark
{
	const Dataset *dataset;
	const Flow *flow;
	const KafkaCall *call;
	Extent *extent;
	KafkaOffset **offsets; /* for each partition; NULL if it is not in the flow's share */
	bool is_new;		   /* some are not stored */
	int32 vanished;		   /* a partition that it has read and the topic lacks, or -1 */
} Bookmark;

extern void extent_find_offsets(Extent *extent);

extern Bookmark *bookmark_load(const Dataset *dataset, const Flow *flow, const KafkaCall *call,
							   Extent *extent, bool starts_over);
extern void bookmark_move(Bookmark *bookmark, int64 to, const bool *which);
extern void bookmark_save(const Bookmark *bookmark);
extern char *bookmark_find_gap(const Bookmark *bookmark, int32 partition);
extern void bookmark_refuse(const Bookmark *bookmark, const char *gap);

extern int64 offset_start(const KafkaOffset *offset, const Extent *extent);
extern uint32 message_checksum(const Message *message);
extern char *offset_find_mismatch(const KafkaOffset *offset, const Message *message);

#endif
