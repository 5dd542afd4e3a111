/*
 * Copying the wanted columns of some row groups into a Parquet file of their own, for DuckDB.
 *
 * The copy serves three ends.  Only the wanted bytes are read, from whatever store has them.  The
 * pages' checksums are verified on the way, which DuckDB does not do.  And its schema has no
 * logical types, so that DuckDB returns the values as they are stored: left to itself it cuts
 * nanoseconds off, and takes a decimal of more than 38 digits for a float.
 */
#include "postgres.h"

#include <zlib.h>

#include "utils/wait_event.h"

#include "format/file/place.h"
#include "format/parquet/extract.h"
#include "format/value/bounds.h"

/* Small row groups are taken together, until their pages or their metadata reach these sizes. */
#define FULL_EXTRACT_BYTES MEGABYTES(16)
#define FULL_FOOTER_BYTES (64 * 1024)

typedef struct Extract
{
	ParquetFooter *footer;
	ThriftReader pages;
	File file;
	int64 size;
	StringInfoData groups; /* the elements of its footer's list */
} Extract;

typedef struct PageInfo
{
	int32 size;
	int32 unpacked_size;
	int32 values; /* 0 for a dictionary */
	uint32 crc;
	bool has_crc;
} PageInfo;

static void
append(const char *bytes, int length, void *arg)
{
	Extract *extract = arg;

	if (FileWrite(extract->file, unconstify(char *, bytes), length, extract->size,
				  WAIT_EVENT_BUFFILE_WRITE) != length)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not copy a part of file \"%s\" to a temporary file: %m",
					   extract->footer->data.name));
	extract->size += length;
}

static int32
read_value_count(ThriftReader *reader, ThriftField header)
{
	int32 values = -1;

	thrift_expect_struct(reader, header);
	foreach_thrift_field(field, reader)
	{
		if (field.id == DATA_NUM_VALUES)
			values = thrift_int32(reader, field);
		else
			thrift_skip(reader, field);
	}
	return values;
}

static PageInfo
read_page_header(ThriftReader *reader)
{
	PageInfo page = {.size = -1, .unpacked_size = -1};

	foreach_thrift_field(field, reader)
	{
		if (field.id == PAGE_UNCOMPRESSED_SIZE)
			page.unpacked_size = thrift_int32(reader, field);
		else if (field.id == PAGE_COMPRESSED_SIZE)
			page.size = thrift_int32(reader, field);
		else if (field.id == PAGE_CRC)
			page.crc = (uint32) thrift_int32(reader, field);
		else if (field.id == PAGE_DATA_HEADER || field.id == PAGE_DATA_HEADER_V2)
			page.values = read_value_count(reader, field);
		else
			thrift_skip(reader, field);
		page.has_crc |= field.id == PAGE_CRC;
	}
	return page;
}

/* Copy a page of the column that has this name, and return its number of values. */
static int32
copy_page(ThriftReader *reader, const char *column)
{
	PageInfo page = read_page_header(reader);
	uLong crc = crc32(0, NULL, 0);
	int length;

	if (page.size < 0 || page.unpacked_size < 0 || page.values < 0)
		parquet_refuse_damage(reader->span.name,
							  psprintf("A page of column \"%s\" has no valid header.", column));
	if (Max(page.size, page.unpacked_size) > MEGABYTES(MAX_PARQUET_PAGE_MB))
		PLACE_ERROR((Place){reader->span.name}, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
					psprintf("a page of column \"%s\" is larger than the limit of %d MB", column,
							 MAX_PARQUET_PAGE_MB),
					errhint("Write the file with smaller pages or row groups."));
	for (int32 left = page.size; left > 0; left -= length)
	{
		const char *bytes = thrift_take(reader, left, &length);

		if (page.has_crc)
			crc = crc32(crc, (const Bytef *) bytes, length);
	}
	if (page.has_crc && crc != page.crc)
		parquet_refuse_damage(reader->span.name,
							  psprintf("A page of column \"%s\" fails its checksum.", column));
	return page.values;
}

/* An INT96 is stored just as twelve bytes are. */
static PhysicalType
plain_type(const ParquetNode *leaf)
{
	return leaf->physical == PHYSICAL_INT96 ? PHYSICAL_FIXED_LEN_BYTE_ARRAY : leaf->physical;
}

static void
put_chunk(StringInfo out, const ParquetNode *leaf, const ColumnChunk *chunk)
{
	thrift_put_integer(out, CHUNK_FILE_OFFSET, THRIFT_I64, chunk->offset);
	thrift_put_field(out, CHUNK_META_DATA, THRIFT_STRUCT);
	thrift_put_integer(out, META_TYPE, THRIFT_I32, plain_type(leaf));
	thrift_put_list(out, META_ENCODINGS, THRIFT_I32, 0);
	thrift_put_list(out, META_PATH_IN_SCHEMA, THRIFT_BINARY, 0);
	thrift_put_integer(out, META_CODEC, THRIFT_I32, chunk->codec);
	thrift_put_integer(out, META_NUM_VALUES, THRIFT_I64, chunk->values);
	thrift_put_integer(out, META_UNCOMPRESSED_SIZE, THRIFT_I64, chunk->size);
	thrift_put_integer(out, META_COMPRESSED_SIZE, THRIFT_I64, chunk->size);
	thrift_put_integer(out, META_DATA_PAGE_OFFSET, THRIFT_I64, chunk->offset);
	thrift_put_stop(out);
	thrift_put_stop(out);
}

/* A chunk ends with its last value, since some writers leave the dictionary out of its size. */
static void
copy_chunk(Extract *extract, const ParquetNode *leaf, const char *column)
{
	const ParquetFooter *footer = extract->footer;
	ColumnChunk chunk = footer->chunks[leaf->first_leaf];
	ThriftReader *reader = &extract->pages;
	int64 start = extract->size;
	int64 values = 0;

	if (chunk.is_encrypted)
		PLACE_ERROR((Place){footer->data.name}, ERRCODE_FEATURE_NOT_SUPPORTED,
					psprintf("column \"%s\" is encrypted", column),
					errhint("Leave that column out, or write the file without encryption."));
	thrift_seek(reader, chunk.offset);
	reader->expected_end = chunk.offset + Min(chunk.size, footer->data.size);
	while (values < chunk.values)
		values += copy_page(reader, column);
	thrift_flush(reader);
	if (values != chunk.values || chunk.codec < 0 ||
		(leaf->repeats ? values < footer->rows : values != footer->rows))
		parquet_refuse_damage(footer->data.name,
							  psprintf("Column \"%s\" does not agree with the footer.", column));
	chunk.offset = start;
	chunk.size = extract->size - start;
	put_chunk(&extract->groups, leaf, &chunk);
}

static void
copy_chunks(Extract *extract, const ParquetNode *node, const char *column)
{
	if (node_is_leaf(node))
		copy_chunk(extract, node, column);
	for (int i = 0; i < node->child_count; i++)
		copy_chunks(extract, &node->children[i], column);
}

static void
copy_group(Extract *extract, List *fields)
{
	int64 start = extract->size;
	int leaves = 0;

	foreach_ptr(ParquetNode, field, fields)
		leaves += field->leaf_count;
	thrift_put_list(&extract->groups, GROUP_COLUMNS, THRIFT_STRUCT, leaves);
	foreach_ptr(ParquetNode, field, fields)
		copy_chunks(extract, field, field->name);
	thrift_put_integer(&extract->groups, GROUP_TOTAL_BYTE_SIZE, THRIFT_I64, extract->size - start);
	thrift_put_integer(&extract->groups, GROUP_NUM_ROWS, THRIFT_I64, extract->footer->rows);
	thrift_put_stop(&extract->groups);
}

/* Begin a SchemaElement, with a name that no other has. */
static void
begin_element(StringInfo out, int *count, Repetition repetition)
{
	thrift_put_integer(out, ELEMENT_REPETITION, THRIFT_I32, repetition);
	thrift_put_string(out, ELEMENT_NAME, psprintf("f%d", ++*count));
}

static void
end_group(StringInfo out, int children)
{
	thrift_put_integer(out, ELEMENT_NUM_CHILDREN, THRIFT_I32, children);
	thrift_put_stop(out);
}

/*
 * Write a node and those below it, and count the elements.  A repeated node becomes the required
 * element of a standard list.  That leaves the levels in the pages as they are, and spares DuckDB
 * any reading of older lists: each repeated node arrives as a list, and each group as a struct.
 */
static void
put_node(StringInfo out, const ParquetNode *node, int *count)
{
	Repetition repetition = node->repetition;

	if (repetition == REPETITION_REPEATED)
	{
		begin_element(out, count, REPETITION_REQUIRED);
		thrift_put_integer(out, ELEMENT_CONVERTED_TYPE, THRIFT_I32, CONVERTED_LIST);
		end_group(out, 1);
		begin_element(out, count, REPETITION_REPEATED);
		end_group(out, 1);
		repetition = REPETITION_REQUIRED;
	}
	begin_element(out, count, repetition);
	if (node_is_leaf(node))
	{
		thrift_put_integer(out, ELEMENT_TYPE, THRIFT_I32, plain_type(node));
		if (plain_type(node) == PHYSICAL_FIXED_LEN_BYTE_ARRAY)
			thrift_put_integer(out, ELEMENT_TYPE_LENGTH, THRIFT_I32,
							   node->physical == PHYSICAL_INT96 ? INT96_BYTES : node->type_length);
		thrift_put_stop(out);
		return;
	}
	end_group(out, node->child_count);
	for (int i = 0; i < node->child_count; i++)
		put_node(out, &node->children[i], count);
}

static void
write_footer(Extract *extract, List *fields, int groups, int64 rows)
{
	StringInfoData schema;
	StringInfoData out;
	int elements = 0;
	uint32 length;

	initStringInfo(&schema);
	begin_element(&schema, &elements, REPETITION_REQUIRED);
	end_group(&schema, list_length(fields));
	foreach_ptr(ParquetNode, field, fields)
		put_node(&schema, field, &elements);

	initStringInfo(&out);
	thrift_put_integer(&out, FOOTER_VERSION, THRIFT_I32, 1);
	thrift_put_list(&out, FOOTER_SCHEMA, THRIFT_STRUCT, elements);
	appendBinaryStringInfo(&out, schema.data, schema.len);
	thrift_put_integer(&out, FOOTER_NUM_ROWS, THRIFT_I64, rows);
	thrift_put_list(&out, FOOTER_ROW_GROUPS, THRIFT_STRUCT, groups);
	appendBinaryStringInfo(&out, extract->groups.data, extract->groups.len);
	thrift_put_stop(&out);

	length = out.len;
	for (size_t i = 0; i < sizeof(length); i++)
		appendStringInfoChar(&out, (char) (length >> (i * BITS_PER_BYTE)));
	appendStringInfoString(&out, PARQUET_MAGIC);
	append(out.data, out.len, extract);
}

/*
 * Fill the file with these top-level fields of the footer's current row group, and perhaps of some
 * that follow.  Return the number of rows.  Call in a short-lived memory context.
 */
int64
extract_write(ParquetFooter *footer, List *fields, File file)
{
	Extract extract = {footer, thrift_open(footer->data), file};
	int64 rows = 0;
	int groups = 0;

	Assert(fields != NIL && footer->rows > 0);
	extract.pages.copy = append;
	extract.pages.arg = &extract;
	initStringInfo(&extract.groups);
	if (FileTruncate(file, 0, WAIT_EVENT_BUFFILE_TRUNCATE) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not truncate file \"%s\": %m", FilePathName(file)));
	append(PARQUET_MAGIC, MAGIC_BYTES, &extract);
	do
	{
		copy_group(&extract, fields);
		rows += footer->rows;
		groups++;
	} while (extract.size < FULL_EXTRACT_BYTES && extract.groups.len < FULL_FOOTER_BYTES &&
			 footer_next_group(footer));
	write_footer(&extract, fields, groups, rows);
	return rows;
}
