/*
 * Reading Avro's binary encoding, as JSON.
 *
 * A record becomes an object with all its fields in order, and a union the bare value of its
 * branch.  Neither the bytes nor the schema are trusted: the work is bounded by the size of the
 * output, since every value writes something.
 */
#include "postgres.h"

#include <math.h>

#include "common/shortest_dec.h"
#include "miscadmin.h"

#include "format/avro/decode.h"
#include "format/value/bounds.h"
#include "format/value/decimal.h"
#include "format/value/json.h"
#include "format/value/utf8.h"
#include "util/compat.h"

#define CUT_SHORT "it ends too soon"
#define BAD_DECIMAL "a decimal is empty or too long"

typedef struct AvroInput
{
	const char *at;
	const char *end;
	StringInfo out;
	int depth;
	int empty_values;
	char *fault;
} AvroInput;

static bool read_value(AvroInput *reader, const AvroType *type, bool is_element);

static bool
refuse(AvroInput *reader, const char *fault)
{
	reader->fault = psprintf("it is not valid Avro: %s", fault);
	return false;
}

static bool
exceed(AvroInput *reader, const char *what, int limit, const char *unit)
{
	reader->fault = psprintf("%s than the limit of %d%s", what, limit, unit);
	return false;
}

static inline bool
take_long(AvroInput *reader, int64 *value)
{
	uint64 bits = 0;

	for (int shift = 0; reader->at < reader->end; shift += 7)
	{
		uint8 byte = *reader->at++;

		if (shift == 63 && byte > 1)
			return refuse(reader, "a number is too long");
		bits |= (uint64) (byte & 0x7F) << shift;
		if (byte < 0x80)
		{
			*value = (int64) (bits >> 1) ^ -(int64) (bits & 1);
			return true;
		}
	}
	return refuse(reader, CUT_SHORT);
}

static inline bool
take_fixed(AvroInput *reader, int64 length, Slice *bytes)
{
	if (length < 0 || length > reader->end - reader->at)
		return refuse(reader, length < 0 ? "a length is negative" : CUT_SHORT);
	*bytes = (Slice){reader->at, (int) length};
	reader->at += length;
	return true;
}

static inline bool
take_bytes(AvroInput *reader, Slice *bytes)
{
	int64 length;

	return take_long(reader, &length) && take_fixed(reader, length, bytes);
}

/* A union's branch or an enum's symbol. */
static inline void *
take_member(AvroInput *reader, const AvroType *type)
{
	int64 index;

	if (!take_long(reader, &index))
		return NULL;
	if (index >= 0 && index < list_length(type->members))
		return list_nth(type->members, (int) index);
	(void) refuse(reader, type->kind == AVRO_UNION ? "a union has no such branch" :
													 "an enum has no such symbol");
	return NULL;
}

static bool
read_boolean(AvroInput *reader)
{
	Slice byte;

	if (!take_fixed(reader, 1, &byte))
		return false;
	appendStringInfoString(reader->out, *byte.data ? "true" : "false");
	return (uint8) *byte.data <= 1 || refuse(reader, "a boolean is neither true nor false");
}

static bool
read_integer(AvroInput *reader, const AvroType *type)
{
	int64 value;

	if (!take_long(reader, &value))
		return false;
	logical_put_integer(reader->out, &type->logical, value);
	return type->kind == AVRO_LONG || value == (int32) value ||
		   refuse(reader, "an int is out of range");
}

static bool
read_float(AvroInput *reader, bool is_double)
{
	char text[DOUBLE_SHORTEST_DECIMAL_LEN];
	uint64 bits;
	Slice bytes;
	double wide;
	float narrow;

	if (!take_fixed(reader, is_double ? sizeof(wide) : sizeof(narrow), &bytes))
		return false;
	bits = logical_little_endian(bytes.data, bytes.length);
	memcpy(&wide, &bits, sizeof(wide));
	memcpy(&narrow, &(uint32){(uint32) bits}, sizeof(narrow));

	bytes.length = is_double ? double_to_shortest_decimal_bufn(wide, text) :
							   float_to_shortest_decimal_bufn(narrow, text);
	if (isfinite(is_double ? wide : narrow))
		appendBinaryStringInfo(reader->out, text, bytes.length);
	else
		json_put_string(reader->out, text, bytes.length);
	return true;
}

static bool
read_bytes(AvroInput *reader, const AvroType *type)
{
	Slice bytes;

	if (type->kind == AVRO_FIXED ? !take_fixed(reader, type->size, &bytes) :
								   !take_bytes(reader, &bytes))
		return false;
	return logical_put_bytes(reader->out, &type->logical, bytes.data, bytes.length) ||
		   refuse(reader, BAD_DECIMAL);
}

/* The encoding is checked once zero bytes are escaped, so that they cost only their own field. */
static bool
read_string(AvroInput *reader, const Logical *logical, bool is_element)
{
	StringInfo out = reader->out;
	int start = out->len;
	const char *problem;
	uint8 all_bits = 0;
	Slice text;

	if (!take_bytes(reader, &text))
		return false;
	logical_put_string(out, logical, text.data, text.length, is_element);
	for (int i = 0; i < text.length; i++)
		all_bits |= text.data[i];
	if (!IS_HIGHBIT_SET(all_bits))
		return true;

	text = (Slice){out->data + start, out->len - start};
	if ((problem = utf8_to_server(&text.data, &text.length)) != NULL)
	{
		reader->fault = psprintf("a string in it %s", problem);
		return false;
	}
	if (text.data != out->data + start)
	{
		out->len = start;
		appendBinaryStringInfo(out, text.data, text.length);
	}
	return true;
}

static bool
read_enum(AvroInput *reader, const AvroType *type)
{
	const char *symbol = take_member(reader, type);

	if (symbol != NULL)
		json_put_string(reader->out, symbol, (int) strlen(symbol));
	return symbol != NULL;
}

/* Read a part of a record, an array or a map, and write a comma after it. */
static inline bool
read_part(AvroInput *reader, const AvroType *type, bool is_element)
{
	const char *start = reader->at;

	CHECK_FOR_INTERRUPTS();
	if (!read_value(reader, type, is_element))
		return false;
	if (reader->at == start && ++reader->empty_values > MAX_EMPTY_VALUES)
		return exceed(reader, "it has more empty values", MAX_EMPTY_VALUES, "");
	if (reader->out->len > MEGABYTES(MAX_DECODED_MB))
		return exceed(reader, "it decodes to more", MAX_DECODED_MB, " MB");
	appendStringInfoCharMacro(reader->out, ',');
	return true;
}

static bool
read_fields(AvroInput *reader, const AvroType *type)
{
	foreach_ptr(AvroField, field, type->members)
	{
		appendBinaryStringInfo(reader->out, field->label, field->label_length);
		if (!read_part(reader, field->type, false))
			return false;
	}
	return true;
}

static bool
read_item(AvroInput *reader, const AvroType *type)
{
	if (type->kind == AVRO_MAP)
	{
		if (!read_string(reader, &(Logical){LOGICAL_NONE}, false))
			return false;
		appendStringInfoChar(reader->out, ':');
	}
	return read_part(reader, type->items, type->kind == AVRO_ARRAY);
}

/* A negative count says that the size of the block follows, for readers that would skip it. */
static bool
read_blocks(AvroInput *reader, const AvroType *type)
{
	int64 count;
	int64 size;

	while (take_long(reader, &count) && (count >= 0 || take_long(reader, &size)))
	{
		if (count == 0)
			return true;
		for (; count != 0; count += count < 0 ? 1 : -1)
		{
			if (!read_item(reader, type))
				return false;
		}
	}
	return false;
}

static bool
read_nested(AvroInput *reader, const AvroType *type)
{
	StringInfo out = reader->out;

	check_stack_depth();
	if (++reader->depth > MAX_JSON_DEPTH)
		return exceed(reader, "it is nested deeper", MAX_JSON_DEPTH, " levels");
	appendStringInfoCharMacro(out, type->kind == AVRO_ARRAY ? '[' : '{');
	if (type->kind == AVRO_RECORD ? !read_fields(reader, type) : !read_blocks(reader, type))
		return false;
	out->len -= out->data[out->len - 1] == ',';
	appendStringInfoCharMacro(out, type->kind == AVRO_ARRAY ? ']' : '}');
	reader->depth--;
	return true;
}

static bool
read_variable_decimal(AvroInput *reader)
{
	int64 scale;
	Slice bytes;

	if (!take_long(reader, &scale) || !take_bytes(reader, &bytes))
		return false;
	return (scale == (int32) scale &&
			decimal_to_text(reader->out, bytes.data, bytes.length, (int32) scale)) ||
		   refuse(reader, BAD_DECIMAL);
}

static bool
read_value(AvroInput *reader, const AvroType *type, bool is_element)
{
	if (type->kind == AVRO_UNION && (type = take_member(reader, type)) == NULL)
		return false;
	switch (type->kind)
	{
		case AVRO_NULL:
			appendStringInfoString(reader->out, "null");
			return true;
		case AVRO_BOOLEAN:
			return read_boolean(reader);
		case AVRO_INT:
		case AVRO_LONG:
			return read_integer(reader, type);
		case AVRO_FLOAT:
		case AVRO_DOUBLE:
			return read_float(reader, type->kind == AVRO_DOUBLE);
		case AVRO_BYTES:
		case AVRO_FIXED:
			return read_bytes(reader, type);
		case AVRO_STRING:
			return read_string(reader, &type->logical, is_element);
		case AVRO_ENUM:
			return read_enum(reader, type);
		default:
			return type->logical.kind == LOGICAL_VARIABLE_DECIMAL ? read_variable_decimal(reader) :
																	read_nested(reader, type);
	}
}

/* If the type is a union and the bytes start with a branch of it, go past that and return it. */
const AvroType *
avro_take_branch(const AvroType *type, Slice *bytes)
{
	AvroInput reader = {bytes->data, bytes->data + bytes->length};
	const AvroType *branch = type->kind == AVRO_UNION ? take_member(&reader, type) : NULL;

	if (branch == NULL)
		return type;
	*bytes = (Slice){reader.at, (int) (reader.end - reader.at)};
	return branch;
}

/* Append the JSON, in the database's encoding, and return NULL; or return what is wrong. */
char *
avro_to_json(const AvroType *type, Slice bytes, StringInfo out)
{
	AvroInput reader = {bytes.data, bytes.data + bytes.length, out};

	if (read_value(&reader, type, false) && reader.at < reader.end)
		(void) refuse(&reader, "more bytes follow its end");
	if (reader.fault == NULL && out->len > MEGABYTES(MAX_DECODED_MB))
		(void) exceed(&reader, "it decodes to more", MAX_DECODED_MB, " MB");
	return reader.fault;
}
