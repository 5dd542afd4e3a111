/*
 * Protobuf as the format of messages, with its schemas in a registry.
 *
 * A schema is a file, which may declare many message types.  In Confluent's framing, its id is
 * followed by the indexes that lead to one of them: first among those at the top level, and then
 * among the nested ones.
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

	MemoryContextSwitchTo(callers);
	fault = fault ? pstrdup(fault) : descriptor_read(descriptors, &top_level);
	MemoryContextDelete(scratch);
	if (fault != NULL)
		return fault;
	schema->state = top_level;
	schema->records = list_records(top_level);
	schema->root = find_main_type(top_level);
	return NULL;
}

/*
 * Take the indexes, and return the type that they lead to, or NULL.  They are a count and so many
 * numbers, all in zigzag coding.  A count of 0 stands for the first type.
 */
static const ProtoMessage *
take_indexes(WireInput *input, List *choices)
{
	const ProtoMessage *message = linitial(choices);
	uint64 bits;

	if (!wire_take_varint(input, &bits) || wire_unzigzag(bits) < 0)
		return NULL;
	for (int64 left = wire_unzigzag(bits); left > 0; left--)
	{
		if (!wire_take_varint(input, &bits) || wire_unzigzag(bits) < 0 ||
			wire_unzigzag(bits) >= list_length(choices))
			return NULL;
		message = list_nth(choices, (int) wire_unzigzag(bits));
		choices = message->nested;
	}
	return message->is_map_entry ? NULL : message;
}

/* Where the id is in a header, the indexes are too. */
static const char *
choose_type(Document *document)
{
	bool is_in_header = document->after_id.data != NULL;
	Slice *bytes = is_in_header ? &document->after_id : &document->bytes;
	WireInput input = wire_open(*bytes);
	const ProtoMessage *message = take_indexes(&input, document->schema->state);

	if (input.fault != NULL)
		return psprintf(NOT_PROTOBUF "%s", input.fault);
	if (message == NULL || (is_in_header && input.at != input.end))
		return psprintf("it names no message type of schema %s", document->schema->id);
	*bytes = (Slice){input.at, (int) (input.end - input.at)};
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
	.parse_schema = parse_schema,
	.choose_type = choose_type,
	.read = read_document,
	.split = split,
	.to_json = protobuf_write_json,
};

extern const FormatRoutine protobuf_format;

const FormatRoutine protobuf_format = {.name = "protobuf", .message = &protobuf_messages};
