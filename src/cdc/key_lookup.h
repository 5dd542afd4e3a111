/*
 * Looking up how keys stand in a target of apply_changes, with or without history.
 */
#ifndef DLT_STANDING_H
#define DLT_STANDING_H

#include "cdc/layout.h"

typedef struct Standing
{
	bool is_present;	   /* the key has a row, or a current version */
	bool is_purged;		   /* a purge was the last thing to happen to it */
	bool is_left_out;	   /* its last message gave no row */
	const Datum *sequence; /* of its last event, or NULL */
	TupleTableSlot *row;   /* its key and values, if it is present */
} Standing;

typedef struct StandingScan StandingScan;

extern StandingScan *standing_begin(const Layout *layout, int64 key_count, bool needs_last_event);
extern Standing standing_of_key(StandingScan *scan, TupleTableSlot *key);
extern Standing standing_before(StandingScan *scan, TupleTableSlot *key, Datum moment);
extern void standing_end(StandingScan *scan);

#endif
