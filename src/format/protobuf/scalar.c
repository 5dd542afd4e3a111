/*
 * Protobuf's scalars as typed values.
 *
 * A value usually has its field's type.  Those that this cannot hold have another, and so reach
 * their column by way of JSON: a uint64 above the largest int64, and an enum's unknown number.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "format/protobuf/scalar.h"
#include "format/value/utf8.h"
#include "util/names.h"

const SchemaType scalar_null = {SCHEMA_NULL};

static const SchemaType wide_unsigned = {SCHEMA_BYTES, {LOGICAL_DECIMAL, NUMERICOID}};

static const struct
{
	WireType wire;
	SchemaType type;
} kinds[] = {[PROTO_DOUBLE] = {WIRE_FIXED64, {SCHEMA_DOUBLE}},
			 [PROTO_FLOAT] = {WIRE_FIXED32, {SCHEMA_FLOAT}},
			 [PROTO_INT64] = {WIRE_VARINT, {SCHEMA_LONG}},
			 [PROTO_UINT64] = {WIRE_VARINT, {SCHEMA_LONG, {LOGICAL_NONE, NUMERICOID}}},
			 [PROTO_INT32] = {WIRE_VARINT, {SCHEMA_INT}},
			 [PROTO_FIXED64] = {WIRE_FIXED64, {SCHEMA_LONG, {LOGICAL_NONE, NUMERICOID}}},
			 [PROTO_FIXED32] = {WIRE_FIXED32, {SCHEMA_LONG}},
			 [PROTO_BOOL] = {WIRE_VARINT, {SCHEMA_BOOLEAN}},
			 [PROTO_STRING] = {WIRE_DELIMITED, {SCHEMA_STRING}},
			 [PROTO_GROUP] = {WIRE_START_GROUP},
			 [PROTO_MESSAGE] = {WIRE_DELIMITED},
			 [PROTO_BYTES] = {WIRE_DELIMITED, {SCHEMA_BYTES}},
			 [PROTO_UINT32] = {WIRE_VARINT, {SCHEMA_LONG}},
			 [PROTO_ENUM] = {WIRE_VARINT, {SCHEMA_INT}},
			 [PROTO_SFIXED32] = {WIRE_FIXED32, {SCHEMA_INT}},
			 [PROTO_SFIXED64] = {WIRE_FIXED64, {SCHEMA_LONG}},
			 [PROTO_SINT32] = {WIRE_VARINT, {SCHEMA_INT}},
			 [PROTO_SINT64] = {WIRE_VARINT, {SCHEMA_LONG}}};

WireType
scalar_wire_type(ProtoKind kind)
{
	return kinds[kind].wire;
}

/* The type of one value of a field that is no message. */
const SchemaType *
scalar_schema_type(const ProtoField *field)
{
	return field->kind == PROTO_ENUM ? &field->enumeration->type : &kinds[field->kind].type;
}

/* In two's complement it takes a ninth byte. */
static void
set_wide_unsigned(uint64 bits, TypedValue *value)
{
	char *digits = palloc0(1 + sizeof(bits));

	bits = pg_hton64(bits);
	memcpy(digits + 1, &bits, sizeof(bits));
	*value = (TypedValue){&wide_unsigned, .bytes = {digits, 1 + sizeof(bits)}};
}

static void
set_symbol(const ProtoEnum *enumeration, int position, TypedValue *value)
{
	const char *symbol = list_nth(enumeration->type.members, position);

	*value = (TypedValue){&enumeration->type, .bytes = {symbol, (int) strlen(symbol)}};
}

/* Of aliases, the first is the name. */
static void
name_number(const ProtoEnum *enumeration, TypedValue *value)
{
	int position = proto_find_number(enumeration->numbers, list_length(enumeration->type.members),
									 (int32) value->integer);

	if (position >= 0)
		set_symbol(enumeration, position, value);
}

/*
 * Set a value from a field of the right wire type.  A string still needs scalar_check_string().
 * False if a number has more than the 32 bits of its type, which Protobuf's own readers cut off.
 */
bool
scalar_from_wire(const ProtoField *field, const WireField *wire, TypedValue *value)
{
	uint64 bits = wire->bits;

	*value = (TypedValue){&kinds[field->kind].type, .integer = (int64) bits};
	switch (field->kind)
	{
		case PROTO_DOUBLE:
			memcpy(&value->wide, &bits, sizeof(float8));
			break;
		case PROTO_FLOAT:
			memcpy(&value->narrow, &(uint32){(uint32) bits}, sizeof(float4));
			break;
		case PROTO_UINT64:
		case PROTO_FIXED64:
			if (bits > PG_INT64_MAX)
				set_wide_unsigned(bits, value);
			break;
		case PROTO_INT32:
		case PROTO_SFIXED32:
		case PROTO_ENUM:
			value->integer = (int32) bits;
			if (field->kind == PROTO_ENUM)
				name_number(field->enumeration, value);
			return bits <= PG_UINT32_MAX || (int64) bits == (int32) bits;
		case PROTO_UINT32:
			return bits <= PG_UINT32_MAX;
		case PROTO_SINT32:
		case PROTO_SINT64:
			value->integer = wire_unzigzag(bits);
			return field->kind == PROTO_SINT64 || bits <= PG_UINT32_MAX;
		case PROTO_STRING:
		case PROTO_BYTES:
			value->encoded = value->bytes = wire->bytes;
			break;
		case PROTO_BOOL:
		case PROTO_INT64:
		case PROTO_FIXED32:
		case PROTO_SFIXED64:
			break;
		case PROTO_GROUP:
		case PROTO_MESSAGE:
			elog(ERROR, "unexpected kind of field: %d", field->kind);
	}
	return true;
}

/* Make a string's bytes as a TypedValue has them.  Return NULL, or words that can follow "it". */
const char *
scalar_check_string(TypedValue *value)
{
	if (utf8_to_server(&value->bytes.data, &value->bytes.length) == NULL)
		return NULL;
	value->bytes = (Slice){NULL};
	return typed_put_unreadable(NULL, &value->type->logical, value->encoded, false);
}

/* protoc writes bytes with C's escapes: a few letters, and three octal digits for the rest. */
static Slice
unescape(char *text)
{
	static const char letters[] = "nrt";
	static const char controls[] = "\n\r\t";
	int length = 0;

	for (const char *at = text; *at != '\0'; at++)
	{
		char byte = *at;

		if (byte == '\\' && strspn(at + 1, "01234567") >= 3)
		{
			byte = (char) (((at[1] - '0') << 6) | ((at[2] - '0') << 3) | (at[3] - '0'));
			at += 3;
		}
		else if (byte == '\\' && at[1] != '\0')
		{
			const char *letter = strchr(letters, *++at);

			byte = *(letter ? &controls[letter - letters] : at);
		}
		text[length++] = byte;
	}
	return (Slice){text, length};
}

/* Set the value from a default as a descriptor has it, which protoc has checked. */
static bool
parse_default(const ProtoField *field, Slice stated, TypedValue *value)
{
	char *text = memcpy(palloc0(stated.length + 1), stated.data, stated.length);
	int position;

	*value = (TypedValue){scalar_schema_type(field)};
	switch (value->type->kind)
	{
		case SCHEMA_DOUBLE:
			value->wide = strtod(text, NULL);
			break;
		case SCHEMA_FLOAT:
			value->narrow = strtof(text, NULL);
			break;
		case SCHEMA_BOOLEAN:
			value->integer = strcmp(text, "true") == 0;
			break;
		case SCHEMA_STRING:
			value->encoded = value->bytes = (Slice){text, stated.length};
			return scalar_check_string(value) == NULL;
		case SCHEMA_BYTES:
			value->bytes = unescape(text);
			break;
		case SCHEMA_ENUM:
			position = stated.length > 0 ? strings_position(value->type->members, text) : 0;
			if (position < 0)
				return false;
			set_symbol(field->enumeration, position, value);
			break;
		default:
			if (*text != '-' && strtoull(text, NULL, 10) > PG_INT64_MAX)
				set_wide_unsigned(strtoull(text, NULL, 10), value);
			else
				value->integer = strtoll(text, NULL, 10);
			break;
	}
	return true;
}

/*
 * Set what a scalar field is if it is absent: the stated default, or if that is NULL, its type's
 * zero.  False if the default is no value of its type.
 */
bool
scalar_set_default(ProtoField *field, const Slice *stated)
{
	return parse_default(field, stated ? *stated : (Slice){"", 0}, &field->absent);
}
