/*
 * Messages that made no row, on their way into quarantine and out again.
 */
#ifndef DLT_SOURCE_MESSAGE_REJECT_H
#define DLT_SOURCE_MESSAGE_REJECT_H

#include "catalog/flow.h"
#include "catalog/quarantine.h"
#include "format/message/message.h"

/* Where a message stands in the order of its key; see source/kafka/rank.c. */
typedef struct Rank
{
	int64 seq;		/* unless the message has a header for it */
	int64 position; /* for _source_position */
	TimestampTz at; /* the time for a tombstone, or 0 */
} Rank;

extern char *message_origin(const Message *message);
extern void message_quarantine(const Flow *flow, const Message *message, Rank rank, char *reason,
							   Datum record);
extern bool entry_is_message(const Quarantined *entry);
extern const Message *message_from_entry(const Quarantined *entry, Rank *rank, bool *is_ranked);

#endif
