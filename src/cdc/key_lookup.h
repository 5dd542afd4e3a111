/*
 * Looking up the status of keys in a target of apply_changes, with or without history.
 */
#ifndef DLT_CDC_KEY_LOOKUP_H
#define DLT_CDC_KEY_LOOKUP_H

#include "cdc/layout.h"

typedef struct KeyStatus
{
	bool is_present;	   /* the key has a row, or a current version */
	bool is_purged;		   /* a purge was the last thing to happen to it */
	bool is_left_out;	   /* its last message gave no row */
	const Datum *sequence; /* of its last event, or NULL */
	TupleTableSlot *row;   /* its key and values, if it is present */
} KeyStatus;

typedef struct KeyLookup KeyLookup;

extern KeyLookup *key_lookup_begin(const Layout *layout, int64 key_count, bool needs_last_event);
extern KeyStatus key_lookup_status(KeyLookup *self, TupleTableSlot *key);
extern KeyStatus key_lookup_status_before(KeyLookup *self, TupleTableSlot *key, Datum moment);
extern void key_lookup_end(KeyLookup *self);

#endif
