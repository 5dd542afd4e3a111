/*
 * The footer of a Parquet file: its schema, and where the chunks of each row group are.
 *
 * A footer grows with its file, so the row groups are read one at a time.
 */
#include "postgres.h"

#include "common/int.h"

#include "format/file/bytes.h"
#include "format/file/place.h"
#include "format/parquet/footer.h"
#include "format/value/logical.h"

#define TAIL_BYTES (sizeof(uint32) + MAGIC_BYTES)
#define MAX_KEY_BYTES 100

pg_noreturn static void
refuse_footer(const ParquetFooter *footer)
{
	parquet_refuse_damage(footer->data.name, "Its row groups do not agree with its footer.");
}

/* Return where the footer starts. */
static int64
find_footer(FileSpan span)
{
	char tail[TAIL_BYTES] = {0};
	const char *magic = tail + sizeof(uint32);
	int64 room = span.size - MAGIC_BYTES - (int64) TAIL_BYTES;
	int64 length;

	if (room > 0)
		(void) span_read(span, span.size - (int64) TAIL_BYTES, tail, TAIL_BYTES);
	if (memcmp(magic, PARQUET_ENCRYPTED_MAGIC, MAGIC_BYTES) == 0)
		PLACE_ERROR((Place){span.name}, ERRCODE_FEATURE_NOT_SUPPORTED, "it is encrypted",
					errhint("Write it without Parquet's own encryption."));
	if (memcmp(magic, PARQUET_MAGIC, MAGIC_BYTES) != 0)
	{
		if (span_starts_with(span, PARQUET_MAGIC))
			PLACE_ERROR((Place){span.name}, ERRCODE_BAD_COPY_FILE_FORMAT,
						"it is cut off before its footer", errhint(STILL_WRITTEN_HINT));
		PLACE_ERROR((Place){span.name}, ERRCODE_BAD_COPY_FILE_FORMAT, "it is not a Parquet file",
					errhint("Unpack it, give the right format, or leave it out of the path."));
	}
	length = (int64) logical_little_endian(tail, sizeof(uint32));
	if (length > room)
		parquet_refuse_damage(span.name, "It is shorter than its footer.");
	return MAGIC_BYTES + room - length;
}

/* Spark marks the files that have its old calendar, which was its only one before 3.0 or 3.1. */
static void
read_key_value(ParquetFooter *footer)
{
	const char *key = NULL;
	const char *value = NULL;

	foreach_thrift_field(field, &footer->reader)
	{
		if (field.id == PAIR_KEY)
			key = thrift_string(&footer->reader, field, MAX_KEY_BYTES);
		else if (field.id == PAIR_VALUE)
			value = thrift_string(&footer->reader, field, MAX_KEY_BYTES);
		else
			thrift_skip(&footer->reader, field);
	}
	if (key == NULL)
		return;
	footer->has_julian_dates |= strcmp(key, "org.apache.spark.legacyDateTime") == 0;
	footer->has_julian_int96 |= strcmp(key, "org.apache.spark.legacyINT96") == 0;
	if (value != NULL && strcmp(key, "org.apache.spark.version") == 0)
	{
		footer->has_julian_dates |= strverscmp(value, "3.0") < 0;
		footer->has_julian_int96 |= strverscmp(value, "3.1") < 0;
	}
}

/* Read all but the row groups, and stop before the first of those. */
ParquetFooter *
footer_open(FileSpan span)
{
	ParquetFooter *footer = palloc0(sizeof(ParquetFooter));
	ThriftReader *reader = &footer->reader;
	int64 groups_at = -1;

	footer->data = span_prefix(span, find_footer(span));
	*reader = thrift_open(span_prefix(span, span.size - (int64) TAIL_BYTES));
	thrift_seek(reader, footer->data.size);
	foreach_thrift_field(field, reader)
	{
		if (field.id == FOOTER_SCHEMA && footer->root == NULL)
			footer->root = parquet_schema_read(reader, field);
		else if (field.id == FOOTER_NUM_ROWS)
			footer->stated_rows = thrift_integer(reader, field);
		else if (field.id == FOOTER_ROW_GROUPS)
		{
			footer->groups_left = thrift_list_of_structs(reader, field);
			groups_at = thrift_tell(reader);
			for (int i = 0; i < footer->groups_left; i++)
				thrift_skip(reader, (ThriftField){.type = THRIFT_STRUCT});
		}
		else if (field.id == FOOTER_KEY_VALUE_METADATA)
		{
			for (int count = thrift_list_of_structs(reader, field); count > 0; count--)
				read_key_value(footer);
		}
		else
			thrift_skip(reader, field);
	}
	if (footer->root == NULL || groups_at < 0)
		parquet_refuse_damage(span.name, "Its footer lacks the schema or the row groups.");
	footer->chunks = palloc(sizeof(ColumnChunk) * footer->root->leaf_count);
	thrift_seek(reader, groups_at);
	return footer;
}

static void
read_chunk_metadata(ThriftReader *reader, ColumnChunk *chunk)
{
	int64 dictionary = 0;

	foreach_thrift_field(field, reader)
	{
		if (field.id == META_CODEC)
			chunk->codec = thrift_int32(reader, field);
		else if (field.id == META_NUM_VALUES)
			chunk->values = thrift_integer(reader, field);
		else if (field.id == META_COMPRESSED_SIZE)
			chunk->size = thrift_integer(reader, field);
		else if (field.id == META_DATA_PAGE_OFFSET)
			chunk->offset = thrift_integer(reader, field);
		else if (field.id == META_DICTIONARY_PAGE_OFFSET)
			dictionary = thrift_integer(reader, field);
		else
			thrift_skip(reader, field);
	}

	/* Some writers give 0 for a dictionary that is absent, or is at the other offset. */
	if (dictionary > 0 && dictionary < chunk->offset)
		chunk->offset = dictionary;
}

static void
read_chunk(ThriftReader *reader, ColumnChunk *chunk)
{
	*chunk = (ColumnChunk){.codec = -1};
	foreach_thrift_field(field, reader)
	{
		if (field.id == CHUNK_FILE_PATH && thrift_string(reader, field, 0) == NULL)
			PLACE_ERROR((Place){reader->span.name}, ERRCODE_FEATURE_NOT_SUPPORTED,
						"it only describes other files", errhint("Leave it out of the path."));
		else if (field.id == CHUNK_META_DATA)
		{
			thrift_expect_struct(reader, field);
			read_chunk_metadata(reader, chunk);
		}
		else if (field.id != CHUNK_FILE_PATH)
			thrift_skip(reader, field);
		chunk->is_encrypted |= field.id == CHUNK_CRYPTO_METADATA;
	}
}

static void
read_group(ParquetFooter *footer)
{
	ThriftReader *reader = &footer->reader;
	int count = -1;

	footer->rows = -1;
	foreach_thrift_field(field, reader)
	{
		if (field.id == GROUP_COLUMNS)
		{
			count = thrift_list_of_structs(reader, field);
			if (count != footer->root->leaf_count)
				refuse_footer(footer);
			for (int i = 0; i < count; i++)
				read_chunk(reader, &footer->chunks[i]);
		}
		else if (field.id == GROUP_NUM_ROWS)
			footer->rows = thrift_integer(reader, field);
		else
			thrift_skip(reader, field);
	}
	if (count < 0 || footer->rows < 0 ||
		pg_add_s64_overflow(footer->rows_so_far, footer->rows, &footer->rows_so_far))
		refuse_footer(footer);
}

/* Go on to the next row group that has rows.  False at the end. */
bool
footer_next_group(ParquetFooter *footer)
{
	while (footer->groups_left > 0)
	{
		footer->groups_left--;
		read_group(footer);
		if (footer->rows > 0)
			return true;
	}

	/* Some writers leave the total at zero. */
	if (footer->stated_rows != 0 && footer->stated_rows != footer->rows_so_far)
		refuse_footer(footer);
	return false;
}
