/*
 * The bytes of a file, unpacked if it is gzipped.
 *
 * zlib allocates in the stream's memory context, so a stream needs no closing.
 */
#include "postgres.h"

#include <zlib.h>

#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "utils/memutils.h"

#include "format/file/bytes.h"
#include "format/file/place.h"
#include "format/format.h"
#include "format/value/bounds.h"

#define GZIP_ONLY (16 + MAX_WBITS)

struct ByteStream
{
	FileSpan span;
	int64 offset;

	z_stream *gzip; /* NULL if the file is plain */
	char *packed;
	bool is_in_member;
	int64 unpacked;
	bool has_looked_ahead; /* or is itself the stream that does */
};

void
span_refuse_change(FileSpan span)
{
	PLACE_ERROR((Place){span.name}, ERRCODE_OBJECT_IN_USE, "it changed while being read",
				errhint(STILL_WRITTEN_HINT));
}

/* Returns less than was asked for only at the end of the span. */
int
span_read(FileSpan span, int64 offset, char *buffer, int size)
{
	int wanted = (int) Min(size, span.size - offset);

	CHECK_FOR_INTERRUPTS();
	if (wanted > 0 && span.read_at(&span, offset, buffer, wanted) < wanted)
		span_refuse_change(span);
	return wanted;
}

/* The CRC-32C of the bytes as they are stored, not unpacked.  The catalog keeps these. */
uint32
span_checksum(FileSpan span)
{
	char *block = palloc(BLOCK_BYTES);
	pg_crc32c sum;

	INIT_CRC32C(sum);
	for (int64 offset = 0; offset < span.size; offset += BLOCK_BYTES)
	{
		int count = span_read(span, offset, block, BLOCK_BYTES);

		COMP_CRC32C(sum, block, count);
	}
	FIN_CRC32C(sum);
	pfree(block);
	return sum;
}

/* Does the span end with a line break, in any encoding? */
bool
span_ends_line(FileSpan span)
{
	char tail[4];
	int count = span_read(span, Max(span.size - 4, 0), tail, 4);

	/* In UTF-16LE and UTF-32LE, zero bytes follow the line break. */
	while (count > 0 && tail[count - 1] == '\0')
		count--;
	return count > 0 && (tail[count - 1] == '\n' || tail[count - 1] == '\r');
}

bool
span_starts_with(FileSpan span, const char *signature)
{
	char start[16];
	int length = (int) strlen(signature);

	Assert(length <= (int) sizeof(start));
	return span_read(span, 0, start, length) == length && memcmp(start, signature, length) == 0;
}

bool
span_is_gzipped(FileSpan span)
{
	return span_starts_with(span, "\x1f\x8b");
}

static void
refuse_other_formats(FileSpan span)
{
	static const char *const kinds[][2] = {
		{"PK\x03\x04", "a zip archive or a spreadsheet"},
		{"\xd0\xcf\x11\xe0", "a spreadsheet"},
		{"PAR1\x15", "a Parquet file"},
		{"Obj\x01", "an Avro file"},
		{"%PDF-", "a PDF document"},
		{"BZh91AY", "packed with bzip2"},
		{"\xfd"
		 "7zXZ",
		 "packed with xz"},
		{"\x28\xb5\x2f\xfd", "packed with Zstandard"},
	};

	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		if (span_starts_with(span, kinds[i][0]))
			PLACE_ERROR((Place){span.name}, ERRCODE_BAD_COPY_FILE_FORMAT,
						psprintf("it is %s", kinds[i][1]),
						errhint("Save it in format %s, or leave it out of the path.",
								format_list_names(format_is_for_files)));
	}
}

static voidpf
allocate(voidpf context, uInt count, uInt size)
{
	return MemoryContextAllocExtended(context, (Size) count * size, MCXT_ALLOC_NO_OOM);
}

static void
release(voidpf context, voidpf pointer)
{
	pfree(pointer);
}

ByteStream *
bytes_open(FileSpan span)
{
	ByteStream *stream = palloc0(sizeof(ByteStream));

	stream->span = span;
	if (!span_is_gzipped(span))
	{
		refuse_other_formats(span);
		return stream;
	}
	stream->packed = palloc(BLOCK_BYTES);
	stream->gzip = palloc0(sizeof(z_stream));
	stream->gzip->zalloc = allocate;
	stream->gzip->zfree = release;
	stream->gzip->opaque = CurrentMemoryContext;
	if (inflateInit2(stream->gzip, GZIP_ONLY) != Z_OK)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	return stream;
}

/* Unpack at most one block.  False at the end. */
static bool
unpack_some(ByteStream *stream)
{
	z_stream *gzip = stream->gzip;
	Place place = {stream->span.name};
	int result;

	if (gzip->avail_in == 0)
	{
		gzip->next_in = (Bytef *) stream->packed;
		gzip->avail_in = span_read(stream->span, stream->offset, stream->packed, BLOCK_BYTES);
		stream->offset += gzip->avail_in;
	}
	if (!stream->is_in_member)
	{
		if (gzip->avail_in == 0)
			return false;

		/* Another member may follow, after any padding. */
		if (*gzip->next_in == 0)
		{
			gzip->next_in++;
			gzip->avail_in--;
			return true;
		}
		(void) inflateReset(gzip);
	}
	result = inflate(gzip, Z_NO_FLUSH);
	if (result == Z_BUF_ERROR)
		PLACE_ERROR(place, ERRCODE_BAD_COPY_FILE_FORMAT, "its gzip data is cut off",
					errhint(STILL_WRITTEN_HINT));
	if (result != Z_OK && result != Z_STREAM_END)
		PLACE_ERROR(
			place, ERRCODE_BAD_COPY_FILE_FORMAT,
			psprintf("its gzip data is damaged (%s)", gzip->msg ? gzip->msg : zError(result)),
			errhint("Replace or remove it."));
	stream->is_in_member = result == Z_OK;
	return true;
}

/* Unpack the whole file and discard it, so that one beyond the limit fails before its rows load. */
static void
look_ahead(const ByteStream *stream)
{
	ByteStream *ahead = bytes_open(stream->span);
	char *block = palloc(BLOCK_BYTES);

	ahead->has_looked_ahead = true;
	while (bytes_read(ahead, block, BLOCK_BYTES) > 0)
		;
	pfree(block);
}

/* Guard against decompression bombs. */
static void
check_ratio(ByteStream *stream)
{
	if (stream->unpacked <= (stream->offset - stream->gzip->avail_in) * MAX_UNPACKED_RATIO)
		return;
	if (stream->unpacked > MEGABYTES((int64) MAX_UNPACKED_MB))
		PLACE_ERROR((Place){stream->span.name}, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
					psprintf("it unpacks to more than %d MB, at more than %d times its size",
							 MAX_UNPACKED_MB, MAX_UNPACKED_RATIO),
					errhint("If that is as it should be, unpack it first."));
	if (stream->unpacked > MEGABYTES(INT64CONST(1)) && !stream->has_looked_ahead)
	{
		stream->has_looked_ahead = true;
		look_ahead(stream);
	}
}

/* Returns less than was asked for only at the end. */
int
bytes_read(ByteStream *stream, char *buffer, int size)
{
	int count;

	if (stream->gzip == NULL)
	{
		count = span_read(stream->span, stream->offset, buffer, size);
		stream->offset += count;
		return count;
	}
	stream->gzip->next_out = (Bytef *) buffer;
	stream->gzip->avail_out = size;
	while (stream->gzip->avail_out > 0 && unpack_some(stream))
		CHECK_FOR_INTERRUPTS();
	count = size - (int) stream->gzip->avail_out;
	stream->unpacked += count;
	check_ratio(stream);
	return count;
}
