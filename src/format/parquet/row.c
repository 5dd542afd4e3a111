/*
 * Making fields of the values in a frame from dlt_parquet.
 *
 * The values have the shape of the schema, with a list for each repeated node and a struct for each
 * group.  Lists, maps and structs become JSON.  The program has read a file that anyone may have
 * written, so each tag and length that it sends is checked.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "format/file/place.h"
#include "format/parquet/row.h"
#include "format/parquet/scalar.h"
#include "format/parquet/wire.h"
#include "format/value/json.h"
#include "format/value/utf8.h"

pg_noreturn static void
refuse_shape(const RowReader *reader)
{
	parquet_refuse_damage(reader->footer->data.name,
						  psprintf("In row " INT64_FORMAT
								   ", column \"%s\" differs from the schema.",
								   reader->line, reader->field_name));
}

static const char *
take(RowReader *reader, size_t length)
{
	StringInfo frame = &reader->frame;

	if (length > (size_t) (frame->len - frame->cursor))
		refuse_shape(reader);
	frame->cursor += (int) length;
	return frame->data + frame->cursor - length;
}

static uint32
take_count(RowReader *reader)
{
	uint32 count;

	memcpy(&count, take(reader, sizeof(count)), sizeof(count));
	return count;
}

static void
expect_tag(RowReader *reader, WireTag tag)
{
	if (*take(reader, 1) != (char) tag)
		refuse_shape(reader);
}

/* Go past a null, if that is what comes. */
static bool
take_null(RowReader *reader)
{
	if (*take(reader, 1) == WIRE_NULL)
		return true;
	reader->frame.cursor--;
	return false;
}

static Scalar
take_scalar(RowReader *reader, const ParquetNode *leaf)
{
	Scalar scalar = {.leaf = leaf, .bytes = ""};
	uint32 length;
	int32 integer;
	float real;

	switch (leaf->physical)
	{
		case PHYSICAL_BOOLEAN:
			expect_tag(reader, WIRE_BOOLEAN);
			scalar.integer = *take(reader, 1) != 0;
			break;
		case PHYSICAL_INT32:
			expect_tag(reader, WIRE_INT32);
			memcpy(&integer, take(reader, sizeof(integer)), sizeof(integer));
			scalar.integer = integer;
			break;
		case PHYSICAL_INT64:
			expect_tag(reader, WIRE_INT64);
			memcpy(&scalar.integer, take(reader, sizeof(int64)), sizeof(int64));
			break;
		case PHYSICAL_FLOAT:
			expect_tag(reader, WIRE_FLOAT);
			memcpy(&real, take(reader, sizeof(real)), sizeof(real));
			scalar.real = real;
			break;
		case PHYSICAL_DOUBLE:
			expect_tag(reader, WIRE_DOUBLE);
			memcpy(&scalar.real, take(reader, sizeof(double)), sizeof(double));
			break;
		case PHYSICAL_INT96:
		case PHYSICAL_BYTE_ARRAY:
		case PHYSICAL_FIXED_LEN_BYTE_ARRAY:
			expect_tag(reader, WIRE_BYTES);
			length = take_count(reader);
			scalar.bytes = take(reader, length);
			scalar.length = (int) length;
			if (leaf->physical != PHYSICAL_BYTE_ARRAY &&
				scalar.length !=
					(leaf->physical == PHYSICAL_INT96 ? INT96_BYTES : leaf->type_length))
				refuse_shape(reader);
			break;
	}
	return scalar;
}

/*
 * Put the bytes into the database's encoding.  Zero bytes stay, as they do in CSV, so that such a
 * value is rescued and does not fail its file.
 */
static void
convert_text(const RowReader *reader, Scalar *scalar)
{
	const char *end = scalar->bytes + scalar->length;
	StringInfoData whole;

	if (utf8_to_server(&scalar->bytes, &scalar->length) == NULL)
		return;
	initStringInfo(&whole);
	for (const char *next = scalar->bytes; next <= end;)
	{
		const char *piece = next;
		int length = (int) strnlen(piece, end - piece);
		const char *fault;

		next += length + 1;
		fault = utf8_to_server(&piece, &length);
		if (fault != NULL)
			PLACE_ERROR(((Place){reader->footer->data.name, reader->line}),
						ERRCODE_CHARACTER_NOT_IN_REPERTOIRE,
						psprintf("a string in column \"%s\" %s", reader->field_name, fault),
						errhint("Mend the file, or give the option schema, with that column as "
								"bytea or left out."));
		appendBinaryStringInfo(&whole, piece, length);
		if (next <= end)
			appendStringInfoChar(&whole, '\0');
	}
	scalar->bytes = whole.data;
	scalar->length = whole.len;
}

static void
put_scalar(const RowReader *reader, Scalar scalar, StringInfo out)
{
	Field inner;

	if (!leaf_is_text(scalar.leaf) && !(reader->binary_is_text && leaf_is_binary(scalar.leaf)))
	{
		scalar_to_json(&scalar, reader->footer, out);
		return;
	}
	convert_text(reader, &scalar);
	if (scalar.leaf->annotation.kind == ANNOTATED_JSON &&
		json_read(scalar.bytes, scalar.length, &inner, NULL))
		appendBinaryStringInfo(out, inner.json, inner.json_length);
	else
		json_put_string(out, scalar.bytes, scalar.length);
}

static void put_field(RowReader *reader, const ParquetNode *node, StringInfo out);
static void put_value(RowReader *reader, const ParquetNode *node, StringInfo out);

/* Write the values of a repeated node.  The element is that node, or its only child. */
static void
put_list(RowReader *reader, const ParquetNode *repeated, const ParquetNode *element, StringInfo out)
{
	uint32 count;

	expect_tag(reader, WIRE_LIST);
	count = take_count(reader);
	appendStringInfoChar(out, '[');
	for (uint32 i = 0; i < count; i++)
	{
		if (i > 0)
			appendStringInfoChar(out, ',');
		if (element == repeated)
			put_value(reader, element, out);
		else
		{
			expect_tag(reader, WIRE_STRUCT);
			put_field(reader, element, out);
		}
	}
	appendStringInfoChar(out, ']');
}

/* A key that is no string becomes the string of its JSON. */
static void
put_map(RowReader *reader, const ParquetNode *pair, StringInfo out)
{
	uint32 count;

	expect_tag(reader, WIRE_LIST);
	count = take_count(reader);
	appendStringInfoChar(out, '{');
	for (uint32 i = 0; i < count; i++)
	{
		int start;

		if (i > 0)
			appendStringInfoChar(out, ',');
		expect_tag(reader, WIRE_STRUCT);
		start = out->len;
		put_field(reader, &pair->children[0], out);
		if (out->data[start] != '"')
		{
			char *key = pstrdup(out->data + start);

			out->len = start;
			json_put_string(out, key, (int) strlen(key));
			pfree(key);
		}
		appendStringInfoChar(out, ':');
		put_field(reader, &pair->children[1], out);
	}
	appendStringInfoChar(out, '}');
}

static void
put_struct(RowReader *reader, const ParquetNode *node, StringInfo out)
{
	appendStringInfoChar(out, '{');
	for (int i = 0; i < node->child_count; i++)
	{
		const ParquetNode *child = &node->children[i];

		if (i > 0)
			appendStringInfoChar(out, ',');
		json_put_string(out, child->name, (int) strlen(child->name));
		appendStringInfoChar(out, ':');
		put_field(reader, child, out);
	}
	appendStringInfoChar(out, '}');
}

/* Write one value of a node, even if it is repeated. */
static void
put_value(RowReader *reader, const ParquetNode *node, StringInfo out)
{
	const ParquetNode *element;

	/* The names of a struct's fields can make its JSON much larger than its values. */
	if (out->len > MEGABYTES(MAX_RECORD_MB))
		PLACE_ERROR(((Place){reader->footer->data.name, reader->line}),
					ERRCODE_PROGRAM_LIMIT_EXCEEDED,
					psprintf("column \"%s\" is larger as JSON than the limit of %d MB",
							 reader->field_name, MAX_RECORD_MB),
					errhint("Give the option schema, and leave that column out."));
	if (take_null(reader))
		appendStringInfoString(out, "null");
	else if (node_is_leaf(node))
		put_scalar(reader, take_scalar(reader, node), out);
	else
	{
		expect_tag(reader, WIRE_STRUCT);
		element = node_list_element(node);
		if (element != NULL)
			put_list(reader, node->children, element, out);
		else if (node_is_map(node))
			put_map(reader, node->children, out);
		else
			put_struct(reader, node, out);
	}
}

static void
put_field(RowReader *reader, const ParquetNode *node, StringInfo out)
{
	if (node->repetition == REPETITION_REPEATED)
		put_list(reader, node, node, out);
	else
		put_value(reader, node, out);
}

/*
 * Older writers do not mark their strings.  So bytes are taken for text if their column was
 * declared as anything that bytes are not.
 */
static bool
takes_binary_as_text(const FormData_pg_attribute *column)
{
	return column != NULL && column->atttypid != BYTEAARRAYOID && column->atttypid != JSONBOID &&
		   column->atttypid != JSONOID;
}

/*
 * Set the field's kind and value from the next value, which is of this top-level node.  The column
 * is NULL if none takes it.  Call in a short-lived memory context.
 */
void
row_read_field(RowReader *reader, const ParquetNode *node, const FormData_pg_attribute *column,
			   Field *field)
{
	StringInfoData json;
	Scalar scalar;

	reader->field_name = node->name;
	field->is_quoted = true;
	if (take_null(reader))
	{
		field->kind = FIELD_NULL;
		return;
	}
	if (!node_is_leaf(node) || node->repetition == REPETITION_REPEATED)
	{
		initStringInfo(&json);
		reader->binary_is_text = takes_binary_as_text(column);
		put_field(reader, node, &json);
		json_set_field(field, json.data, json.len);
		return;
	}

	scalar = take_scalar(reader, node);
	if (column != NULL && scalar_to_datum(&scalar, reader->footer, column, &field->datum))
	{
		field->kind = FIELD_DATUM;
		field->type = column->atttypid;
		field->typmod = column->atttypmod;
	}
	else if (leaf_is_text(node) || (leaf_is_binary(node) && takes_binary_as_text(column)))
	{
		convert_text(reader, &scalar);
		field->kind = FIELD_TEXT;
		field->value = scalar.bytes;
		field->length = scalar.length;
	}
	else
	{
		initStringInfo(&json);
		scalar_to_json(&scalar, reader->footer, &json);
		json_set_field(field, json.data, json.len);
	}
}
