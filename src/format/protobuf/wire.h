/*
 * Protobuf's wire format: fields that each have a number, and a type that tells only their length.
 */
#ifndef DLT_FORMAT_PROTOBUF_WIRE_H
#define DLT_FORMAT_PROTOBUF_WIRE_H

#include "lib/stringinfo.h"

#include "format/value/logical.h"
#include "format/value/wire.h"

#define WIRE_CUT_SHORT "it ends too soon"

/* A tag is a field's number, and then so many bits of its type. */
#define WIRE_TYPE_BITS 3

typedef enum WireType
{
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_DELIMITED = 2,
	WIRE_START_GROUP = 3,
	WIRE_END_GROUP = 4,
	WIRE_FIXED32 = 5
} WireType;

typedef struct WireInput
{
	const char *at;
	const char *end;
	const char *fault; /* a phrase, once a function has returned false */
} WireInput;

typedef struct WireField
{
	int number;
	WireType type;
	uint64 bits; /* of a varint or a fixed number */
	Slice bytes; /* of a delimited value */
} WireField;

extern bool wire_skip_group(WireInput *input, int number);
extern void wire_put_delimited(StringInfo out, int number, Slice bytes);

static inline WireInput
wire_open(Slice bytes)
{
	return (WireInput){bytes.data, bytes.data + bytes.length};
}

static inline bool
wire_refuse(WireInput *input, const char *fault)
{
	input->fault = fault;
	return false;
}

static inline bool
wire_take_varint(WireInput *input, uint64 *bits)
{
	*bits = 0;
	for (int shift = 0; input->at < input->end; shift += 7)
	{
		uint8 byte = *input->at++;

		if (shift == 63 && byte > 1)
			return wire_refuse(input, "a number is too long");
		*bits |= (uint64) (byte & 0x7F) << shift;
		if (byte < 0x80)
			return true;
	}
	return wire_refuse(input, WIRE_CUT_SHORT);
}

static inline int64
wire_unzigzag(uint64 bits)
{
	return (int64) (bits >> 1) ^ -(int64) (bits & 1);
}

static inline bool
wire_take_bytes(WireInput *input, uint64 length, Slice *bytes)
{
	if (length > (uint64) (input->end - input->at))
		return wire_refuse(input, WIRE_CUT_SHORT);
	*bytes = (Slice){input->at, (int) length};
	input->at += length;
	return true;
}

/* Take the value of a field whose type is set.  The tags around a group have none. */
static inline bool
wire_take_value(WireInput *input, WireField *field)
{
	Slice fixed;

	switch (field->type)
	{
		case WIRE_VARINT:
			return wire_take_varint(input, &field->bits);
		case WIRE_FIXED64:
		case WIRE_FIXED32:
			if (!wire_take_bytes(input, field->type == WIRE_FIXED64 ? 8 : 4, &fixed))
				return false;
			field->bits = logical_little_endian(fixed.data, fixed.length);
			return true;
		case WIRE_DELIMITED:
			return wire_take_varint(input, &field->bits) &&
				   wire_take_bytes(input, field->bits, &field->bytes);
		case WIRE_START_GROUP:
		case WIRE_END_GROUP:
			break;
	}
	return true;
}

/* Take the next field.  False at the end, where the input has no fault unless it is damaged. */
static inline bool
wire_next(WireInput *input, WireField *field)
{
	uint64 tag;
	int type;

	if (input->at == input->end || !wire_take_varint(input, &tag))
		return false;
	type = (int) (tag & ((1 << WIRE_TYPE_BITS) - 1));
	if (tag > PG_UINT32_MAX || tag >> WIRE_TYPE_BITS == 0 || type > WIRE_FIXED32)
		return wire_refuse(input, "a field has an invalid tag");
	*field = (WireField){(int) (tag >> WIRE_TYPE_BITS), (WireType) type, .bytes = {input->at}};
	return wire_take_value(input, field);
}

#endif
