/*
 * The key or the value of a message, as JSON.
 */
#ifndef DLT_DOCUMENT_H
#define DLT_DOCUMENT_H

#include "format/message/schemas.h"

/* What the values in some JSON have to go through before a column can read them. */
typedef enum Typing
{
	TYPING_PLAIN,
	TYPING_AVRO,	 /* it was made from Avro, so its fields are in the order of the type's */
	TYPING_CONNECT,	 /* they are translated by the type */
	TYPING_BY_COLUMN /* they are Debezium's, and only their columns tell their types */
} Typing;

typedef struct Document
{
	Slice bytes; /* less any framing */
	Slice id;	 /* of its schema; a null if it has none */
	const char *topic;
	bool is_key;
	bool was_wrapped; /* in Kafka Connect's object of a schema and a payload */

	KnownSchema *schema;  /* or NULL */
	const AvroType *type; /* or NULL */
	const char *name;	  /* of its type, or NULL */

	Typing typing;
	Field json;			/* if nested, it may not have been checked */
	const Field *event; /* the change event that it is the row of, or NULL */
} Document;

extern Slice message_find_header(const Message *message, const char *name);

/* These return NULL, or a phrase that says what is wrong. */
extern const char *document_open(Document *self, const Message *message, bool is_key);
extern const char *document_identify(Document *self, Schemas *schemas);
extern const char *document_read_json(Document *self);
extern const char *document_read_avro(Document *self);
extern const char *document_unwrap(Document *self, Schemas *schemas);
extern const char *document_check_size(Slice bytes);

extern const char *document_explain(const Field *json);

#endif
