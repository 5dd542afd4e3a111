/*
 * Debezium's change events.
 */
#ifndef DLT_FORMAT_DEBEZIUM_EVENT_H
#define DLT_FORMAT_DEBEZIUM_EVENT_H

#include "format/debezium/place.h"
#include "format/document/document.h"

/* Debezium sends a change of key as a delete with the one header, and a create with the other. */
#define NEW_KEY_HEADER "__debezium.newkey"
#define OLD_KEY_HEADER "__debezium.oldkey"

typedef struct ChangeEvent
{
	char op;
	Document row; /* a null, for a truncate or a delete that says nothing of it */
	LogPlace place;
} ChangeEvent;

extern const char *debezium_read_event(const Document *value, bool reads_old_row,
									   ChangeEvent *event);
extern void debezium_read_source(const Document *block, char op, LogPlace *place);
extern uint64 debezium_digest(const ChangeEvent *event);

#endif
