/*
 * The topics of a sink, during a refresh.
 */
#ifndef DLT_DEMUX_DESTINATION_H
#define DLT_DEMUX_DESTINATION_H

#include "utils/snapshot.h"

#include "catalog/dataset.h"
#include "catalog/sink.h"
#include "catalog/sink_topic.h"
#include "format/value/wire.h"
#include "kafka/remote_topic.h"

/* So many held entries are listed for a topic.  A full list may be incomplete. */
#define MAX_HELD 100

/* A topic, and whose entries it gets. */
typedef struct Destination
{
	RemoteTopic remote; /* first, so that a Destination can be passed as a RemoteTopic */
	char *store;		/* or NULL */
	bool with_shared;
	const SinkTopic *stored; /* as the last refresh left it */
	bool is_new;			 /* nothing was stored */
	bool is_left_out;		 /* it has failed, and is not tried in this refresh */

	int64 position;		 /* it has been sent its entries up to here, but for the held ones */
	int64 safe_position; /* the same, if no message of this refresh arrives */
	int held_count;
	int64 *held;
	char *why_held;	  /* for the first */
	bool is_doubtful; /* it is to be read back whole */
	int64 reset_seq;  /* of the resets that are to end its refill, or 0 */

	/* What inspect_topics() has found out about the topic. */
	int64 start_sum; /* of its partitions' first offsets */
	TimestampTz server_start;
	int64 *read_from;	/* for each partition; NULL if there is nothing to read back */
	bool is_read_whole; /* else only from its known ends */
	bool is_made_anew;
	List *other_records; /* readback_run() adds to these */

	int32 *schema_ids; /* set when first needed */
} Destination;

typedef struct Destinations
{
	MemoryContext context;
	Destination *all; /* those of stores first, in their order */
	int count;
	int store_count;
	int first_shared; /* shared entries go to this one and those after it */
	List *obsolete;	  /* of SinkTopic: those that the sink no longer has */
	char *repeated;	  /* a topic that two of them have, or NULL */
} Destinations;

/* Is it to be sent anything in this refresh? */
static inline bool
destination_is_served(const Destination *destination)
{
	return !destination->is_left_out && destination->remote.error == NULL;
}

extern Destinations *destinations_list(const Dataset *dataset, const Dataset *source,
									   const Sink *sink, Snapshot snapshot);
extern void destinations_check(const Destinations *self, const Dataset *dataset);
extern Destination *destinations_find_store(const Destinations *self, const char *store);
extern List *destinations_served(const Destinations *self);
extern List *destinations_save(const Destinations *self, const Sink *sink);

extern void destination_start_over(Destination *destination);
extern void destination_hold(const Destinations *self, Destination *destination, int64 seq,
							 const char *why);
extern void destination_note_other_record(const Destinations *self, Destination *destination,
										  Slice record);
extern bool destination_has_other_record(const Destination *destination, const char *record);
extern const char *destination_error(const Destination *destination);

#endif
