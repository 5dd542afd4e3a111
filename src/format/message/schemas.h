/*
 * The schemas that a decoder has met.
 */
#ifndef DLT_SCHEMAS_H
#define DLT_SCHEMAS_H

#include "format/avro/schema.h"
#include "format/message/message.h"

/* A schema's id starts with one of these bytes, which gives its length. */
#define ID_OF_NUMBER 0
#define ID_OF_GUID 1
#define NUMBER_ID_BYTES 5
#define GUID_ID_BYTES 17

typedef struct KnownSchema
{
	Slice key;		 /* its id, or the text of one of Kafka Connect's */
	bool is_of_keys; /* a registry may give one id to two schemas under different subjects */
	const char *id;	 /* for users to see */
	SchemaType type;
	const char *title;	  /* of a JSON Schema, or NULL */
	const AvroType *root; /* unless it is a JSON Schema or has a fault */
	const char *fault;	  /* a phrase, if nothing can be read by it */
	List *shapes;		  /* the filler's */
	MemoryContext context;
} KnownSchema;

typedef struct Schemas
{
	SchemaFinder finder; /* or NULL */
	void *arg;
	List *known;
	bool has_key_subject; /* the registry has been found to have one for the topic */
	Size bytes;
	MemoryContext context;
} Schemas;

extern void schemas_init(Schemas *self, SchemaFinder finder, void *arg);
extern void schemas_trim(Schemas *self);
extern char *schemas_describe_id(Slice id);
extern KnownSchema *schemas_find(Schemas *self, Slice id, const char *topic, bool is_of_keys);
extern bool schemas_have_keys(Schemas *self, const char *topic);
extern KnownSchema *schemas_find_connect(Schemas *self, const Field *json);

#endif
