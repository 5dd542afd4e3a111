/*
 * Debezium's change events.
 */
#ifndef DLT_DEBEZIUM_H
#define DLT_DEBEZIUM_H

#include "format/message/document.h"

typedef struct ChangeEvent
{
	char op;
	Document row; /* a null, for a truncate or a delete that says nothing of it */
	LogPlace place;
} ChangeEvent;

extern const char *debezium_read_event(const Document *value, ChangeEvent *event);
extern void debezium_read_source(const Field *json, char op, LogPlace *place);
extern void debezium_advance(LogPlace *place, const ChangeEvent *event);

#endif
