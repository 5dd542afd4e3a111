/*
 * The row that a key had in the target before a message.
 */
#ifndef DLT_PREDECESSOR_H
#define DLT_PREDECESSOR_H

#include "cdc/key_lookup.h"

/* The position of a key that has no event, and of all keys if the target stores no positions. */
#define NO_POSITION PG_INT64_MIN

typedef struct Predecessor
{
	int64 position;		 /* of the key's last event, or of its last before the message */
	TupleTableSlot *row; /* as the flow's query would give it; NULL if the key had none */
	bool is_left_out;	 /* it had none because the query gave none for its last message */
} Predecessor;

typedef struct PredecessorScan PredecessorScan;

extern PredecessorScan *predecessors_begin(const Layout *layout, TupleDesc source, List *kept,
										   bool has_stream_order);
extern void predecessors_next_key(PredecessorScan *self);
extern int64 predecessors_newest(PredecessorScan *self, TupleTableSlot *key);
extern Predecessor predecessors_find(PredecessorScan *self, TupleTableSlot *key, int64 position);
extern void predecessors_end(PredecessorScan *self);

#endif
