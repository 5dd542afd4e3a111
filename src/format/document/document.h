/*
 * The key or the value of a message, or a member of one.
 */
#ifndef DLT_FORMAT_DOCUMENT_DOCUMENT_H
#define DLT_FORMAT_DOCUMENT_DOCUMENT_H

#include "format/document/schemas.h"
#include "format/document/typed.h"

/* Where the types of a document's values come from. */
typedef enum Typing
{
	TYPING_PLAIN,	 /* it is JSON, to be taken as it stands */
	TYPING_DECODED,	 /* a binary format has decoded it by its schema */
	TYPING_CONNECT,	 /* it is JSON, to be translated by Kafka Connect's or a JSON Schema */
	TYPING_BY_COLUMN /* it is Debezium's JSON without a schema, so only the columns tell */
} Typing;

typedef struct Document
{
	const MessageFormatRoutine *format; /* NULL for a key, until that is known */
	Slice bytes;						/* less any framing */
	Slice id;							/* of its schema; a null if it has none */
	Slice after_id; /* the rest of the header that had the id; a null if no header had */
	const char *topic;
	bool is_key;
	bool was_wrapped; /* in Kafka Connect's object of a schema and a payload */
	Typing typing;	  /* once it is read */

	KnownSchema *schema;	/* or NULL */
	const SchemaType *type; /* or NULL */
	const char *name;		/* of its type, or NULL */

	/* Once it is read, it has either JSON or a typed value. */
	Field json;				   /* if nested, it may not have been checked */
	TypedValue typed;		   /* without a type if there is none */
	const TypedValue *members; /* of a typed record, or NULL; see document_members() */

	/* The JSON of the change event that it is the row of; NULL if it is no such row. */
	const Field *event;
} Document;

/* The next five functions return NULL, or a phrase that says what is wrong. */
extern const char *document_open(Document *self, Slice bytes, Slice id_header);
extern const char *document_identify(Document *self, Schemas *schemas);
extern const char *document_read(Document *self);
extern const char *document_unwrap(Document *self, Schemas *schemas);
extern const char *document_check_size(Slice bytes);

extern Field document_value_as_json(const Document *self, const TypedValue *value);
extern Field document_json(const Document *self);
extern const TypedValue *document_members(const Document *self);
extern bool document_pick(const Document *self, const char *const *names, int count,
						  Document *members);
extern bool document_pick_json(const Document *self, const char *const *names, int count,
							   Field *members);
extern const char *document_explain(const Document *self);

/* The header that may have the id of the schema. */
static inline const char *
document_id_header(bool is_key)
{
	return is_key ? "__key_schema_id" : "__value_schema_id";
}

static inline bool
document_is_typed(const Document *self)
{
	return self->typed.type != NULL;
}

/* The next three tell what kind of JSON it is, or would be. */
static inline bool
document_is_null(const Document *self)
{
	return document_is_typed(self) ? self->typed.type->kind == SCHEMA_NULL :
									 self->json.kind == FIELD_NULL;
}

static inline bool
document_is_nested(const Document *self)
{
	return document_is_typed(self) ? type_is_nested(self->typed.type) :
									 self->json.kind == FIELD_NESTED;
}

static inline bool
document_is_object(const Document *self)
{
	if (document_is_typed(self))
		return self->typed.type->kind == SCHEMA_MAP || type_has_fields(self->typed.type);
	return self->json.kind == FIELD_NESTED && *self->json.json == '{';
}

#endif
