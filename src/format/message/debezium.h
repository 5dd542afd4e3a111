/*
 * Debezium's change events.
 */
#ifndef DLT_DEBEZIUM_H
#define DLT_DEBEZIUM_H

#include "format/message/document.h"

#define DEBEZIUM_DELETE 'd'
#define DEBEZIUM_TRUNCATE 't'

typedef struct ChangeEvent
{
	bool is_tombstone; /* which has nothing else */
	char op;
	Document row; /* a null, for a truncate or a delete that says nothing of it */
	bool has_position;
	LogPlace place;
} ChangeEvent;

extern const char *debezium_read_event(const Document *value, Schemas *schemas, ChangeEvent *event);
extern const char *debezium_unwrap_key(Document *key, Schemas *schemas);
extern void debezium_advance(LogPlace *place, const ChangeEvent *event);
extern bool debezium_is_placeholder(const Field *field, const AvroType *type);
extern const char *debezium_table_name(const char *name);

#endif
