/*
 * The schemas that a decoder has met.
 */
#ifndef DLT_FORMAT_DOCUMENT_SCHEMAS_H
#define DLT_FORMAT_DOCUMENT_SCHEMAS_H

#include "format/document/routine.h"
#include "format/document/type.h"
#include "format/value/wire.h"

/* A schema's id starts with one of these bytes, which gives its length. */
#define ID_OF_NUMBER 0
#define ID_OF_GUID 1
#define NUMBER_ID_BYTES 5
#define GUID_ID_BYTES 17

typedef struct SchemaReference
{
	char *name; /* by which another schema refers to it */
	int version;
	char *text;
} SchemaReference;

/* A schema as a registry has it, but in the database's encoding. */
typedef struct RegisteredSchema
{
	char *type; /* its schemaType */
	char *text;
	List *references; /* all that it needs, each after those that it needs itself */
	int version;	  /* in its subject, if it was found by that */
} RegisteredSchema;

/*
 * Finds a schema by its number in decimal, or by its GUID, and by the subject that it is likely to
 * be under; or, without an id, that version of the subject.  It returns NULL if there is no such
 * schema, and raises an error if it cannot tell.
 */
typedef const RegisteredSchema *(*SchemaFinder)(const char *id, const char *subject, int version,
												void *arg);

#define LATEST_VERSION 0

/* A parsed schema. */
typedef struct KnownSchema
{
	Slice key;		 /* its id, or the text of one of Kafka Connect's */
	bool is_of_keys; /* a registry may give one id to two schemas under different subjects */
	const char *id;	 /* for users to see */
	const MessageFormatRoutine *format; /* NULL if it is Kafka Connect's, or not supported */
	const char *title;					/* its name if it has no root, or NULL */
	const SchemaType *root;				/* NULL if it has a fault */
	List *records;	   /* if a message may have others than the root, all record types */
	void *state;	   /* the format's own */
	const char *fault; /* a phrase, if nothing can be read by it */
	List *shapes;	   /* see shape_find() */
	MemoryContext context;
} KnownSchema;

typedef struct Schemas
{
	SchemaFinder finder; /* or NULL */
	void *arg;
	List *known;
	List *histories;	  /* see schemas_list_versions() */
	bool has_key_subject; /* the registry has been found to have one for the topic */
	Size bytes;
	MemoryContext context;
} Schemas;

extern void schemas_init(Schemas *self, SchemaFinder finder, void *arg);
extern void schemas_trim(Schemas *self);
extern char *schemas_describe_id(Slice id);
extern char *schemas_describe_type(const RegisteredSchema *schema);
extern KnownSchema *schemas_find(Schemas *self, Slice id, const char *topic, bool is_of_keys);
extern List *schemas_list_versions(Schemas *self, const char *subject);
extern bool schemas_have_keys(Schemas *self, const char *topic);
extern KnownSchema *schemas_find_connect(Schemas *self, const Field *json);

/* Do the bytes start with Confluent's frame, which is the id of a schema by its number? */
static inline bool
schemas_is_framed(Slice bytes)
{
	return bytes.length >= NUMBER_ID_BYTES && *bytes.data == ID_OF_NUMBER;
}

static inline Slice
schemas_without_frame(Slice bytes)
{
	if (!schemas_is_framed(bytes))
		return bytes;
	return (Slice){bytes.data + NUMBER_ID_BYTES, bytes.length - NUMBER_ID_BYTES};
}

#endif
