/*
 * Reading Avro's binary encoding.
 *
 * One recursive descent checks a value, and as it goes can collect the value's parts or write it as
 * JSON.  There a record is an object with all its fields in order, and a union is the bare value of
 * its branch.
 *
 * Neither the bytes nor the schema are trusted.  The work is bounded by a limit on the size of the
 * JSON, to which every value adds.  A reader that writes no JSON keeps an upper bound on that size.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/numeric.h"

#include "format/avro/decode.h"
#include "format/value/bounds.h"
#include "format/value/utf8.h"
#include "util/compat.h"

#define CUT_SHORT "it ends too soon"
#define BAD_DECIMAL "a decimal is empty or too long"

typedef struct AvroInput
{
	const char *at;
	const char *end;
	StringInfo out;	  /* or NULL */
	int64 json_bound; /* on the size of the JSON so far */
	int depth;
	int empty_values;
	char *fault;

	TypedValue *parts; /* of the outermost value; NULL if they are not collected */
	int count;
	int room;
} AvroInput;

static bool read_value(AvroInput *reader, const SchemaType *type, bool is_element,
					   TypedValue *value);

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

/* Take a variable-length integer in zigzag coding. */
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

/* Take an index, and return that branch of a union or symbol of an enum; or NULL. */
static inline void *
take_member(AvroInput *reader, const SchemaType *type)
{
	int64 index;

	if (!take_long(reader, &index))
		return NULL;
	if (index >= 0 && index < list_length(type->members))
		return list_nth(type->members, (int) index);
	(void) refuse(reader, type->kind == SCHEMA_UNION ? "a union has no such branch" :
													   "an enum has no such symbol");
	return NULL;
}

static bool
take_boolean(AvroInput *reader, TypedValue *value)
{
	Slice byte;

	if (!take_fixed(reader, 1, &byte))
		return false;
	value->integer = (uint8) *byte.data;
	return value->integer <= 1 || refuse(reader, "a boolean is neither true nor false");
}

static bool
take_float(AvroInput *reader, bool is_double, TypedValue *value)
{
	uint64 bits;
	Slice bytes;

	if (!take_fixed(reader, is_double ? sizeof(float8) : sizeof(float4), &bytes))
		return false;
	bits = logical_little_endian(bytes.data, bytes.length);
	if (is_double)
		memcpy(&value->wide, &bits, sizeof(float8));
	else
		memcpy(&value->narrow, &(uint32){(uint32) bits}, sizeof(float4));
	return true;
}

static bool
check_decimal(AvroInput *reader, Slice digits, int64 scale)
{
	/* Zeros may be put in front, up to the scale. */
	reader->json_bound += NUMERIC_MAX_PRECISION;
	if (digits.length < 1 || digits.length > MAX_DECIMAL_BYTES || scale != (int32) scale)
		return refuse(reader, BAD_DECIMAL);
	return true;
}

/* Take a string, set the text as a TypedValue has it, and write it if JSON is wanted. */
static bool
read_string(AvroInput *reader, const Logical *logical, bool is_element, Slice *text)
{
	Slice raw;

	if (!take_bytes(reader, &raw))
		return false;
	reader->json_bound += JSON_PER_VALUE + (JSON_PER_BYTE * (int64) raw.length);
	*text = raw;
	if (utf8_to_server(&text->data, &text->length) != NULL)
	{
		const char *problem = typed_put_unreadable(reader->out, logical, raw, is_element);

		*text = (Slice){NULL};
		if (problem != NULL)
			reader->fault = psprintf("a string in it %s", problem);
		return problem == NULL;
	}
	if (reader->out != NULL)
		logical_put_string(reader->out, logical, text->data, text->length, is_element);
	return true;
}

/* Take a scalar other than a string.  The value has its type. */
static inline bool
take_scalar(AvroInput *reader, TypedValue *value)
{
	const SchemaType *type = value->type;
	bool is_taken = false;

	switch (type->kind)
	{
		case SCHEMA_NULL:
			return true;
		case SCHEMA_BOOLEAN:
			return take_boolean(reader, value);
		case SCHEMA_INT:
			if (!take_long(reader, &value->integer))
				return false;
			return value->integer == (int32) value->integer ||
				   refuse(reader, "an int is out of range");
		case SCHEMA_LONG:
			return take_long(reader, &value->integer);
		case SCHEMA_FLOAT:
		case SCHEMA_DOUBLE:
			return take_float(reader, type->kind == SCHEMA_DOUBLE, value);
		case SCHEMA_BYTES:
			is_taken = take_bytes(reader, &value->bytes);
			break;
		case SCHEMA_FIXED:
			is_taken = take_fixed(reader, type->size, &value->bytes);
			break;
		case SCHEMA_ENUM:
			value->bytes.data = take_member(reader, type);
			if (value->bytes.data == NULL)
				return false;
			value->bytes.length = (int) strlen(value->bytes.data);
			return true;
		case SCHEMA_RECORD:
			Assert(type->logical.kind == LOGICAL_VARIABLE_DECIMAL);
			return take_long(reader, &value->integer) && take_bytes(reader, &value->bytes) &&
				   check_decimal(reader, value->bytes, value->integer);
		case SCHEMA_STRING:
		case SCHEMA_ARRAY:
		case SCHEMA_MAP:
		case SCHEMA_UNION:
			elog(ERROR, "unexpected kind of type: %d", type->kind);
	}
	if (is_taken && type->logical.kind == LOGICAL_DECIMAL)
		return check_decimal(reader, value->bytes, type->logical.scale);
	return is_taken;
}

static inline void
put_punctuation(const AvroInput *reader, char mark)
{
	if (reader->out != NULL)
		appendStringInfoCharMacro(reader->out, mark);
}

static inline bool
check_size(AvroInput *reader)
{
	int64 size = reader->out ? reader->out->len : reader->json_bound;

	return size <= MEGABYTES(MAX_DECODED_MB) ||
		   exceed(reader, "it decodes to more", MAX_DECODED_MB, " MB");
}

/* Read a part of a record, an array or a map, and write a comma after it. */
static inline bool
read_part(AvroInput *reader, const SchemaType *type, bool is_element)
{
	const char *start = reader->at;
	TypedValue unused;
	TypedValue *value = &unused;

	CHECK_FOR_INTERRUPTS();
	if (reader->parts != NULL && reader->depth == 1)
	{
		if (is_element && reader->count == MAX_ARRAY_ELEMENTS)
			return exceed(reader, "it has more elements", MAX_ARRAY_ELEMENTS, "");
		if (reader->count == reader->room)
		{
			reader->room *= 2;
			reader->parts = repalloc(reader->parts, sizeof(TypedValue) * reader->room);
		}
		value = &reader->parts[reader->count++];
	}
	if (!read_value(reader, type, is_element, value))
		return false;
	if (reader->at == start && ++reader->empty_values > MAX_EMPTY_VALUES)
		return exceed(reader, "it has more empty values", MAX_EMPTY_VALUES, "");
	if (!check_size(reader))
		return false;
	put_punctuation(reader, ',');
	return true;
}

static bool
read_fields(AvroInput *reader, const SchemaType *type)
{
	foreach_ptr(SchemaField, field, type->members)
	{
		reader->json_bound += field->label_length;
		if (reader->out != NULL)
			appendBinaryStringInfo(reader->out, field->label, field->label_length);
		if (!read_part(reader, field->type, false))
			return false;
	}
	return true;
}

static bool
read_item(AvroInput *reader, const SchemaType *type)
{
	Slice key;

	if (type->kind == SCHEMA_MAP)
	{
		if (!read_string(reader, &(Logical){LOGICAL_NONE}, false, &key))
			return false;
		put_punctuation(reader, ':');
	}
	return read_part(reader, type->items, type->kind == SCHEMA_ARRAY);
}

/*
 * Read the items of an array or a map, which come in counted blocks.  A negative count says that
 * the block's size in bytes follows, for readers that would skip it.
 */
static bool
read_blocks(AvroInput *reader, const SchemaType *type)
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
read_nested(AvroInput *reader, const SchemaType *type)
{
	StringInfo out = reader->out;
	bool is_read;

	check_stack_depth();
	if (++reader->depth > MAX_JSON_DEPTH)
		return exceed(reader, "it is nested deeper", MAX_JSON_DEPTH, " levels");
	put_punctuation(reader, type->kind == SCHEMA_ARRAY ? '[' : '{');
	is_read = type->kind == SCHEMA_RECORD ? read_fields(reader, type) : read_blocks(reader, type);
	if (out != NULL && out->data[out->len - 1] == ',')
		out->len--;
	put_punctuation(reader, type->kind == SCHEMA_ARRAY ? ']' : '}');
	reader->depth--;
	return is_read;
}

static bool
read_value(AvroInput *reader, const SchemaType *type, bool is_element, TypedValue *value)
{
	bool is_read;

	if (type->kind == SCHEMA_UNION)
		type = take_member(reader, type);
	if (type == NULL)
		return false;
	*value = (TypedValue){type, .encoded = {reader->at}};
	reader->json_bound += JSON_PER_VALUE;
	if (type->kind == SCHEMA_STRING)
		is_read = read_string(reader, &type->logical, is_element, &value->bytes);
	else if (type_is_nested(type))
		is_read = read_nested(reader, type);
	else
	{
		is_read = take_scalar(reader, value);
		reader->json_bound += JSON_PER_BYTE * (int64) value->bytes.length;
		if (is_read && reader->out != NULL)
			typed_put_scalar(reader->out, value);
	}
	value->encoded.length = (int) (reader->at - value->encoded.data);
	return is_read;
}

/* Read a value that takes all the bytes, and collect its parts if asked.  out may be NULL. */
static AvroInput
read_whole(const SchemaType *type, Slice bytes, bool collects, StringInfo out, TypedValue *value)
{
	AvroInput reader = {bytes.data, bytes.data + bytes.length, out};

	if (collects)
	{
		reader.room = Max(list_length(type->members), 8);
		reader.parts = palloc(sizeof(TypedValue) * reader.room);
	}
	if (!read_value(&reader, type, false, value))
		return reader;
	if (reader.at < reader.end)
		(void) refuse(&reader, "more bytes follow its end");
	else
		(void) check_size(&reader);
	return reader;
}

/* Read a value without writing it, unless only its JSON can tell whether it is too large. */
static AvroInput
check_whole(const SchemaType *type, Slice bytes, bool collects, TypedValue *value)
{
	AvroInput reader = read_whole(type, bytes, collects, NULL, value);
	StringInfoData json;

	if (reader.json_bound <= MEGABYTES(MAX_DECODED_MB))
		return reader;
	initStringInfo(&json);
	reader = read_whole(type, bytes, collects, &json, value);
	reader.out = NULL;
	pfree(json.data);
	return reader;
}

/* In a union of records, the branch is the document's type. */
const char *
avro_choose_branch(Document *document)
{
	Slice bytes = document->bytes;
	AvroInput reader = {bytes.data, bytes.data + bytes.length};
	const SchemaType *branch;

	if (document->type->kind != SCHEMA_UNION)
		return NULL;
	branch = take_member(&reader, document->type);
	if (branch == NULL)
		return "it is not valid Avro: a union has no such branch";
	document->type = branch;
	document->bytes = (Slice){reader.at, (int) (reader.end - reader.at)};
	return NULL;
}

const char *
avro_read(Document *document)
{
	TypedValue value;
	AvroInput reader =
		check_whole(document->type, document->bytes, type_has_fields(document->type), &value);

	if (reader.fault == NULL)
	{
		document->typed = value;
		document->members = reader.parts;
	}
	return reader.fault;
}

TypedValue *
avro_split(const TypedValue *value, int *count)
{
	TypedValue whole;
	AvroInput reader = check_whole(value->type, value->encoded, true, &whole);

	*count = reader.count;
	return reader.fault == NULL ? reader.parts : NULL;
}

void
avro_to_json(const TypedValue *value, StringInfo out)
{
	TypedValue whole;
	const char *fault = read_whole(value->type, value->encoded, false, out, &whole).fault;

	if (fault != NULL)
		elog(ERROR, "could not write Avro that was checked as JSON: %s", fault);
}
