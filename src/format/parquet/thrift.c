/*
 * Thrift's compact protocol, in which Parquet writes its footer and the headers of its pages.
 *
 * The reader holds one block of the file at a time, and trusts no length or count in it: each item
 * takes at least a byte, so a count that lies runs into the end of the span.
 */
#include "postgres.h"

#include "format/file/bytes.h"
#include "format/file/place.h"
#include "format/parquet/thrift.h"

#define BUFFER_BYTES (256 * 1024)
#define MAX_THRIFT_DEPTH 20

/* A list's header holds a count below this, and otherwise the count follows it. */
#define LONG_LIST 15

void
parquet_refuse_damage(const char *file, const char *detail)
{
	PLACE_ERROR((Place){file}, ERRCODE_BAD_COPY_FILE_FORMAT, "it is damaged",
				errdetail("%s", detail), errhint("Write it again, or move it out of the path."));
}

pg_noreturn static void
refuse_syntax(const ThriftReader *reader)
{
	parquet_refuse_damage(
		reader->span.name,
		psprintf("Its metadata makes no sense at byte " INT64_FORMAT ".", thrift_tell(reader)));
}

ThriftReader
thrift_open(FileSpan span)
{
	return (ThriftReader){.span = span,
						  .expected_end = span.size,
						  .buffer = palloc(Min(BUFFER_BYTES, span.size))};
}

/* Bytes that were read and not flushed are not copied. */
void
thrift_seek(ThriftReader *reader, int64 offset)
{
	if (offset < 0 || offset > reader->span.size)
		refuse_syntax(reader);
	reader->offset = offset;
	reader->length = reader->position = 0;
}

int64
thrift_tell(const ThriftReader *reader)
{
	return reader->offset + reader->position;
}

/* Copy what has been read, and empty the buffer. */
void
thrift_flush(ThriftReader *reader)
{
	if (reader->copy != NULL && reader->position > 0)
		reader->copy(reader->buffer, reader->position, reader->arg);
	thrift_seek(reader, thrift_tell(reader));
}

/* Read at least one byte and at most so many.  They last until the next call. */
const char *
thrift_take(ThriftReader *reader, int64 most, int *length)
{
	Assert(most > 0);
	if (reader->position == reader->length)
	{
		int64 wanted = reader->expected_end - thrift_tell(reader);

		thrift_flush(reader);
		reader->length = span_read(reader->span, reader->offset, reader->buffer,
								   (int) Min(Max(wanted, most), BUFFER_BYTES));
		if (reader->length == 0)
			refuse_syntax(reader);
	}
	*length = (int) Min(most, reader->length - reader->position);
	reader->position += *length;
	return reader->buffer + reader->position - *length;
}

static uint8
read_byte(ThriftReader *reader)
{
	int length;

	return (uint8) *thrift_take(reader, 1, &length);
}

static void
skip_bytes(ThriftReader *reader, int64 count)
{
	for (int length; count > 0; count -= length)
		(void) thrift_take(reader, count, &length);
}

static uint64
read_varint(ThriftReader *reader)
{
	uint64 value = 0;

	for (int shift = 0; shift < 64; shift += 7)
	{
		uint8 byte = read_byte(reader);

		value |= (uint64) (byte & 0x7F) << shift;
		if (byte < 0x80)
			return value;
	}
	refuse_syntax(reader);
}

static int64
read_zigzag(ThriftReader *reader)
{
	uint64 value = read_varint(reader);

	return (int64) ((value >> 1) ^ (0 - (value & 1)));
}

static int32
read_count(ThriftReader *reader)
{
	uint64 count = read_varint(reader);

	if (count > PG_INT32_MAX || (int64) count > reader->span.size - thrift_tell(reader))
		refuse_syntax(reader);
	return (int32) count;
}

static int32
read_list_header(ThriftReader *reader, ThriftType *element)
{
	uint8 header = read_byte(reader);

	*element = header & 0x0F;
	return header >> 4 == LONG_LIST ? read_count(reader) : header >> 4;
}

/* False at the end of the struct. */
bool
thrift_next_field(ThriftReader *reader, ThriftField *field)
{
	uint8 header = read_byte(reader);
	int64 id;

	field->type = header & 0x0F;
	if (field->type == THRIFT_STOP)
		return false;
	id = header >> 4 != 0 ? field->id + (header >> 4) : read_zigzag(reader);
	if (id < PG_INT16_MIN || id > PG_INT16_MAX)
		refuse_syntax(reader);
	field->id = (int) id;
	return true;
}

static void skip_value(ThriftReader *reader, ThriftType type, int depth);

/* A field keeps a boolean in its header, but an element has a byte for it. */
static void
skip_element(ThriftReader *reader, ThriftType type, int depth)
{
	skip_value(reader, type == THRIFT_TRUE || type == THRIFT_FALSE ? THRIFT_BYTE : type, depth + 1);
}

static void
skip_value(ThriftReader *reader, ThriftType type, int depth)
{
	ThriftType element;
	int32 count;
	uint8 types;

	if (depth > MAX_THRIFT_DEPTH)
		refuse_syntax(reader);
	switch (type)
	{
		case THRIFT_TRUE:
		case THRIFT_FALSE:
			return;
		case THRIFT_BYTE:
			skip_bytes(reader, 1);
			return;
		case THRIFT_I16:
		case THRIFT_I32:
		case THRIFT_I64:
			(void) read_varint(reader);
			return;
		case THRIFT_DOUBLE:
			skip_bytes(reader, sizeof(double));
			return;
		case THRIFT_UUID:
			skip_bytes(reader, 2 * sizeof(uint64));
			return;
		case THRIFT_BINARY:
			skip_bytes(reader, read_count(reader));
			return;
		case THRIFT_LIST:
		case THRIFT_SET:
			for (count = read_list_header(reader, &element); count > 0; count--)
				skip_element(reader, element, depth);
			return;
		case THRIFT_MAP:
			count = read_count(reader);
			for (types = count > 0 ? read_byte(reader) : 0; count > 0; count--)
			{
				skip_element(reader, types >> 4, depth);
				skip_element(reader, types & 0x0F, depth);
			}
			return;
		case THRIFT_STRUCT:
			foreach_thrift_field(field, reader)
				skip_value(reader, field.type, depth + 1);
			return;
		case THRIFT_STOP:
			break;
	}
	refuse_syntax(reader);
}

void
thrift_skip(ThriftReader *reader, ThriftField field)
{
	skip_value(reader, field.type, 0);
}

void
thrift_expect_struct(const ThriftReader *reader, ThriftField field)
{
	if (field.type != THRIFT_STRUCT)
		refuse_syntax(reader);
}

bool
thrift_boolean(const ThriftReader *reader, ThriftField field)
{
	if (field.type != THRIFT_TRUE && field.type != THRIFT_FALSE)
		refuse_syntax(reader);
	return field.type == THRIFT_TRUE;
}

/* Of any width. */
int64
thrift_integer(ThriftReader *reader, ThriftField field)
{
	if (field.type == THRIFT_BYTE)
		return (int8) read_byte(reader);
	if (field.type != THRIFT_I16 && field.type != THRIFT_I32 && field.type != THRIFT_I64)
		refuse_syntax(reader);
	return read_zigzag(reader);
}

int32
thrift_int32(ThriftReader *reader, ThriftField field)
{
	int64 value = thrift_integer(reader, field);

	if (value < PG_INT32_MIN || value > PG_INT32_MAX)
		refuse_syntax(reader);
	return (int32) value;
}

/* The string's bytes, or NULL if it has more than so many or a zero among them. */
char *
thrift_string(ThriftReader *reader, ThriftField field, int most_bytes)
{
	int32 size;
	char *text;

	if (field.type != THRIFT_BINARY)
		refuse_syntax(reader);
	size = read_count(reader);
	if (size > most_bytes)
	{
		skip_bytes(reader, size);
		return NULL;
	}
	text = palloc0(size + 1);
	for (int i = 0; i < size; i++)
		text[i] = (char) read_byte(reader);
	return (int) strlen(text) == size ? text : NULL;
}

/* Return the number of structs that follow. */
int32
thrift_list_of_structs(ThriftReader *reader, ThriftField field)
{
	ThriftType element;
	int32 count;

	if (field.type != THRIFT_LIST)
		refuse_syntax(reader);
	count = read_list_header(reader, &element);
	if (count > 0 && element != THRIFT_STRUCT)
		refuse_syntax(reader);
	return count;
}

static void
put_varint(StringInfo out, uint64 value)
{
	for (; value >= 0x80; value >>= 7)
		appendStringInfoChar(out, (char) (value | 0x80));
	appendStringInfoChar(out, (char) value);
}

/* Write a field's header in its long form, which does not depend on the field before. */
void
thrift_put_field(StringInfo out, int id, ThriftType type)
{
	appendStringInfoChar(out, (char) type);
	put_varint(out, (uint64) id << 1);
}

void
thrift_put_integer(StringInfo out, int id, ThriftType type, int64 value)
{
	Assert(value >= 0);
	thrift_put_field(out, id, type);
	put_varint(out, (uint64) value << 1);
}

void
thrift_put_string(StringInfo out, int id, const char *text)
{
	thrift_put_field(out, id, THRIFT_BINARY);
	put_varint(out, strlen(text));
	appendStringInfoString(out, text);
}

/* The elements are to follow. */
void
thrift_put_list(StringInfo out, int id, ThriftType element, int count)
{
	thrift_put_field(out, id, THRIFT_LIST);
	appendStringInfoChar(out, (char) (LONG_LIST << 4 | element));
	put_varint(out, count);
}

/* End a struct. */
void
thrift_put_stop(StringInfo out)
{
	appendStringInfoChar(out, THRIFT_STOP);
}
