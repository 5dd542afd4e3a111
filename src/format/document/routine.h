/*
 * The interface between a format and the messages that have it.
 *
 * A format knows only its own bytes and schemas.  Confluent's framing, the registry, Debezium's
 * envelope, the matching of fields to columns and the rules of what fits are the same for all.
 *
 * Callbacks raise no error for anything in a message or a registered schema.  They return a fault:
 * a phrase that says what is wrong, or NULL.  They allocate in the current memory context.
 */
#ifndef DLT_FORMAT_DOCUMENT_ROUTINE_H
#define DLT_FORMAT_DOCUMENT_ROUTINE_H

#include "utils/jsonb.h"

#include "format/format.h"

struct Document;
struct KnownSchema;
struct PayloadWriter;
struct RegisteredSchema;
struct TypedValue;

typedef struct MessageFormatRoutine
{
	const char *title; /* for errors */

	/* A format without fields gives one column of this type, and needs nothing of what follows. */
	Oid value_type;

	/* Each message has the id of its schema, from which columns can also be inferred. */
	bool needs_registry;
	const char *schema_type; /* the registry's schemaType */
	const char *schema_noun; /* to follow "schema 7 is" */
	bool extends_id;		 /* in a header, more may follow the id; see Document */

	/* Its converter for Kafka Connect makes plain values of Debezium's dates and JSON. */
	bool drops_connect_types;

	/* Set the schema's root.  The context is the schema's own. */
	const char *(*parse_schema)(struct KnownSchema *schema,
								const struct RegisteredSchema *registered);

	/*
	 * The document's type is the root of its schema.  If the first bytes choose among several
	 * record types, set the type and go past them.  Optional.
	 */
	const char *(*choose_type)(struct Document *document);

	/*
	 * Set either the document's json, or its typed value.  All of a typed value must be checked
	 * here, including the limits in bounds.h.  Setting its members as well saves a call of split.
	 */
	const char *(*read)(struct Document *document);

	/*
	 * For a typed value that read has checked.  split returns a record's fields in the order of its
	 * type, or an array's elements; NULL if those are more than MAX_ARRAY_ELEMENTS.  to_json
	 * appends the value in the database's encoding, and writes scalars with logical_put_*().
	 */
	struct TypedValue *(*split)(const struct TypedValue *value, int *count);
	void (*to_json)(const struct TypedValue *value, StringInfo out);

	/*
	 * For sinks; optional.  Only a format that needs a registry has the first two: the full name of
	 * a record's schema, and setting the writer's schema and state.  Equal objects must give the
	 * same bytes, or compaction would not know two keys for one.
	 */
	char *(*name_schema)(const char *record, bool is_key);
	void (*prepare_writer)(struct PayloadWriter *writer, TupleDesc columns);
	void (*write)(const struct PayloadWriter *writer, Jsonb *object, StringInfo out);
} MessageFormatRoutine;

/* For format_list_names(). */
extern bool format_is_for_messages(const FormatRoutine *format);
extern bool format_has_message_fields(const FormatRoutine *format);
extern bool format_is_for_sinks(const FormatRoutine *format);

extern const MessageFormatRoutine *message_format_by_name(const char *name);
extern const MessageFormatRoutine *message_format_by_schema_type(const char *schema_type);
extern const char *message_format_name(const MessageFormatRoutine *format);

/* In the next two tests the format may be NULL, for a key_format that was not given. */
static inline bool
message_format_has_fields(const MessageFormatRoutine *format)
{
	return format != NULL && format->read != NULL;
}

static inline bool
message_format_needs_registry(const MessageFormatRoutine *format)
{
	return format != NULL && format->needs_registry;
}

#endif
