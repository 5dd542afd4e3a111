/*
 * The message types of a Protobuf schema.
 *
 * Each has a record type, by which the code that all formats share sees it.  The structs here add
 * what only decoding needs.
 */
#ifndef DLT_FORMAT_PROTOBUF_MESSAGE_H
#define DLT_FORMAT_PROTOBUF_MESSAGE_H

#include "format/document/typed.h"

/* These are the numbers of FieldDescriptorProto.Type. */
typedef enum ProtoKind
{
	PROTO_DOUBLE = 1,
	PROTO_FLOAT,
	PROTO_INT64,
	PROTO_UINT64,
	PROTO_INT32,
	PROTO_FIXED64,
	PROTO_FIXED32,
	PROTO_BOOL,
	PROTO_STRING,
	PROTO_GROUP,
	PROTO_MESSAGE,
	PROTO_BYTES,
	PROTO_UINT32,
	PROTO_ENUM,
	PROTO_SFIXED32,
	PROTO_SFIXED64,
	PROTO_SINT32,
	PROTO_SINT64
} ProtoKind;

/* An entry of an array that is sorted by number, and then by position. */
typedef struct ProtoNumber
{
	int32 number;
	int position; /* in the order of declaration */
} ProtoNumber;

typedef struct ProtoEnum
{
	SchemaType type; /* its members are the symbols */
	ProtoNumber *numbers;
} ProtoEnum;

typedef struct ProtoField
{
	SchemaField shared; /* its type is an array or a map if it is repeated */
	ProtoKind kind;
	bool is_repeated;
	bool is_required;
	int oneof; /* its index, or -1 */
	const struct ProtoMessage *message;
	const ProtoEnum *enumeration;
	TypedValue absent; /* what it is in a message that does not have it */
} ProtoField;

typedef struct ProtoMessage
{
	SchemaType record; /* must be first; its members are the shared parts of the fields */
	ProtoField *fields;
	ProtoNumber *numbers;
	int field_count;
	int oneof_count;
	bool is_map_entry;
	bool is_part;						/* a field outside it has this type */
	const struct WellKnown *well_known; /* or NULL */
	List *nested;						/* the message types that are declared in it */
} ProtoMessage;

static inline const ProtoMessage *
proto_message_of(const SchemaType *record)
{
	Assert(type_has_fields(record));
	return (const ProtoMessage *) record;
}

/* The position of the first that was declared with this number, or -1. */
static inline int
proto_find_number(const ProtoNumber *numbers, int count, int32 number)
{
	int low = 0;
	int high = count;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (numbers[middle].number < number)
			low = middle + 1;
		else
			high = middle;
	}
	return low < count && numbers[low].number == number ? numbers[low].position : -1;
}

#endif
