/*
 * Applying what messages do to their keys.
 */
#ifndef DLT_REPLICA_H
#define DLT_REPLICA_H

#include "cdc/inherit.h"
#include "source/message/stream.h"

typedef struct ReplicaRules
{
	MessageOrder order;			/* which of the messages' own orders the sequence is, if any */
	bool deletes_have_sequence; /* the sequence reads only columns that read_kafka adds */
	bool needs_mirror;			/* a row may come for a message that has been put as unselected */
	bool may_return;			/* a deleted key may come back with a lower sequence */
	bool is_shared;				/* the target has rows from elsewhere too */
	bool inherits;				/* rows may leave values out as unchanged */
	InheritRules inherit;		/* replica_begin() sets has_stream_order itself */
	int offset_column;			/* of the source, for ORDER_OFFSET */
	bool has_seq;				/* the messages have _seq */
	List *table_ids;			/* of the datasets that its messages come through */
} ReplicaRules;

typedef struct Replica Replica;

extern Replica *replica_begin(const Dataset *dataset, const Flow *flow, TupleDesc source,
							  Checker *checker, Tally *tally, const ReplicaRules *rules);
extern void replica_expect_old_messages(Replica *self);
extern void replica_ignore_overlaps(Replica *self);
extern bool replica_is_delete(Replica *self, TupleTableSlot *row);
extern void replica_put(Replica *self, TupleTableSlot *row);
extern bool replica_put_event(Replica *self, TupleTableSlot *row);
extern void replica_truncate(Replica *self, TupleTableSlot *row);
extern void replica_end(Replica *self);

#endif
