/*
 * Protobuf as the format of messages, with its schemas in a registry.
 *
 * A schema is a file, which may declare many message types.  In Confluent's framing, its id is
 * followed by the indexes that lead to one of them: first among those at the top level, and then
 * among the nested ones.
 *
 * protoc makes a nested type for the entries of each map.  Confluent's serializers for Go and
 * Python count those types.  The one for Java does not if it normalizes its schema, or takes the
 * registry's.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "format/document/document.h"
#include "format/protobuf/decode.h"
#include "format/protobuf/descriptor.h"
#include "format/protobuf/protoc.h"
#include "format/protobuf/wellknown.h"
#include "format/protobuf/wire.h"
#include "format/protobuf/write.h"
#include "format/value/bounds.h"
#include "util/compat.h"

typedef struct ProtoSchema
{
	List *top_level;
	bool may_hide_entries; /* its text may have a map<>, whose type of entries it does not show */
} ProtoSchema;

/* List the record types of these messages, and then of those nested in them, level by level. */
static List *
list_records(List *top_level)
{
	List *messages = list_copy(top_level);
	List *records = NIL;

	for (int i = 0; i < list_length(messages); i++)
	{
		ProtoMessage *message = list_nth(messages, i);

		messages = list_concat(messages, message->nested);
		if (!message->is_map_entry)
			records = lappend(records, &message->record);
	}
	return records;
}

/* The first top-level type that is not a part of another, or else the very first. */
static const SchemaType *
find_main_type(List *top_level)
{
	const ProtoMessage *first = linitial(top_level);

	foreach_ptr(ProtoMessage, message, top_level)
	{
		if (!message->is_part)
			return &message->record;
	}
	return &first->record;
}

static const char *
parse_schema(KnownSchema *schema, const RegisteredSchema *registered)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "dlt protobuf", ALLOCSET_DEFAULT_SIZES);
	MemoryContext callers = MemoryContextSwitchTo(scratch);
	Slice descriptors;
	const char *fault = protoc_compile(registered, &descriptors);
	List *top_level = NIL;
	ProtoSchema *state;

	MemoryContextSwitchTo(callers);
	fault = fault ? pstrdup(fault) : descriptor_read(descriptors, &top_level);
	MemoryContextDelete(scratch);
	if (fault != NULL)
		return fault;
	state = palloc(sizeof(ProtoSchema));
	*state = (ProtoSchema){top_level, strchr(registered->text, '<') != NULL};
	schema->state = state;
	schema->records = list_records(top_level);
	schema->root = find_main_type(top_level);
	return NULL;
}

/* The type that has this index, or NULL. */
static const ProtoMessage *
find_by_index(List *choices, int64 index, bool counts_entries)
{
	if (index < 0 || index >= list_length(choices))
		return NULL;
	if (counts_entries)
		return list_nth(choices, (int) index);
	foreach_ptr(ProtoMessage, message, choices)
	{
		if (!message->is_map_entry && index-- == 0)
			return message;
	}
	return NULL;
}

/*
 * Take the indexes, and return the type that they lead to, or NULL.  They are a count and so many
 * numbers, all in zigzag coding.  A count of 0 stands for the first type.
 */
static const ProtoMessage *
take_indexes(WireInput *input, List *choices, bool counts_entries)
{
	const ProtoMessage *message = linitial(choices);
	uint64 bits;

	if (!wire_take_varint(input, &bits) || wire_unzigzag(bits) < 0)
		return NULL;
	for (int64 left = wire_unzigzag(bits); left > 0; left--)
	{
		if (!wire_take_varint(input, &bits))
			return NULL;
		message = find_by_index(choices, wire_unzigzag(bits), counts_entries);
		if (message == NULL)
			return NULL;
		choices = message->nested;
	}
	return message->is_map_entry ? NULL : message;
}

/* Do the bytes decode as this type, with no field left over? */
static bool
may_be_of_type(Slice bytes, const ProtoMessage *message)
{
	TypedValue value;

	return document_check_size(bytes) == NULL && protobuf_decode(message, bytes, &value) == NULL &&
		   !typed_has_unknown_fields(&value);
}

/* Set the document's type to the one of two that its bytes allow. */
static const char *
choose_by_fields(Document *document, const ProtoMessage *one, const ProtoMessage *other)
{
	bool may_be_one = may_be_of_type(document->bytes, one);

	if (may_be_one == may_be_of_type(document->bytes, other))
		return psprintf("it may be of type %s or %s, as serializers differ in counting the nested "
						"types after a map",
						one->record.name, other->record.name);
	document->type = may_be_one ? &one->record : &other->record;
	return NULL;
}

/* Where the id is in a header, the indexes are too. */
static const char *
choose_type(Document *document)
{
	bool is_in_header = document->after_id.data != NULL;
	Slice *bytes = is_in_header ? &document->after_id : &document->bytes;
	WireInput input = wire_open(*bytes);
	const ProtoSchema *schema = document->schema->state;
	const ProtoMessage *message = take_indexes(&input, schema->top_level, true);
	const ProtoMessage *other = NULL;

	if (schema->may_hide_entries)
	{
		WireInput again = wire_open(*bytes);

		other = take_indexes(&again, schema->top_level, false);
		if (message == NULL && other != NULL)
		{
			message = other;
			input = again;
		}
	}
	if (input.fault != NULL)
		return psprintf(NOT_PROTOBUF "%s", input.fault);
	if (message == NULL || (is_in_header && input.at != input.end))
		return psprintf("it names no message type of schema %s", document->schema->id);
	*bytes = (Slice){input.at, (int) (input.end - input.at)};
	if (other != NULL && other != message)
		return choose_by_fields(document, message, other);
	document->type = &message->record;
	return NULL;
}

static const char *
read_document(Document *document)
{
	const ProtoMessage *message = proto_message_of(document->type);
	TypedValue value;
	const char *fault = protobuf_decode(message, document->bytes, &value);

	if (fault != NULL)
		return fault;

	/* A key such as a StringValue is a plain one. */
	if (document->is_key && message->well_known != NULL)
		well_known_convert(message, &value);
	document->type = value.type;
	document->typed = value;
	document->members = type_has_fields(value.type) ? value.parts : NULL;
	return NULL;
}

static TypedValue *
split(const TypedValue *value, int *count)
{
	static TypedValue none;

	*count = value->count;
	if (value->type->kind == SCHEMA_ARRAY && value->count > MAX_ARRAY_ELEMENTS)
		return NULL;
	return value->count > 0 ? value->parts : &none;
}

static const MessageFormatRoutine protobuf_messages = {
	.title = "Protobuf",
	.needs_registry = true,
	.schema_type = "PROTOBUF",
	.schema_noun = "Protobuf",
	.extends_id = true,
	.drops_connect_types = true,
	.parse_schema = parse_schema,
	.choose_type = choose_type,
	.read = read_document,
	.split = split,
	.to_json = protobuf_write_json,
};

extern const FormatRoutine protobuf_format;

const FormatRoutine protobuf_format = {.name = "protobuf", .message = &protobuf_messages};
