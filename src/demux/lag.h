/*
 * How far the stores have read their topics, by what they report to the brokers.
 */
#ifndef DLT_DEMUX_LAG_H
#define DLT_DEMUX_LAG_H

#include "catalog/dataset.h"

/* A store's own topic and its shared one, taken together. */
typedef struct StoreLag
{
	const char *store;
	bool is_unserved; /* the sink cannot write one of them, or the brokers do not have it */
	bool has_unsent;  /* entries wait for the sink */
	bool is_known;	  /* the store has reported on each that has messages */
	int64 messages;
	TimestampTz reported_at; /* the oldest report's time, or 0 */
	int sqlstate;			 /* of a flow of the store that is failing, or 0 */
	bool has_quarantined;
	const char *reporter; /* or NULL */
} StoreLag;

extern List *lag_of_stores(const Dataset *dataset, const Dataset *feed);
extern const char *lag_state(const StoreLag *lag);

#endif
