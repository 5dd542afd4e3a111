/*
 * Messages that made no row, on their way into quarantine and out again.
 */
#ifndef DLT_SOURCE_KAFKA_REJECT_H
#define DLT_SOURCE_KAFKA_REJECT_H

#include "catalog/flow.h"
#include "catalog/quarantine.h"
#include "source/kafka/rank.h"

extern char *message_origin(const Message *message);
extern void message_quarantine(const Flow *flow, const Message *message, Rank rank, char *reason,
							   Datum record);
extern bool entry_is_message(const Quarantined *entry);
extern const Message *message_from_entry(const Quarantined *entry, Rank *rank, bool *is_ranked);

#endif
