/*
 * The checksum of a file, taken from the bytes that are read from it anyway.
 *
 * A second pass over an object would download it twice, and any pass would download the columns
 * that a reader has left out.  So a large object that is not read from start to end gets no
 * checksum, and is later known by its stamp alone.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"

#include "catalog/file.h"
#include "format/file/bytes.h"
#include "source/files/running_sum.h"

/* So much is read just to finish the checksum. */
#define MOST_EXTRA_BYTES (INT64CONST(1024) * 1024)

typedef struct RunningSum
{
	FileSpan inner;
	int64 done; /* how many bytes from the start are in the sum */
	pg_crc32c sum;
} RunningSum;

static int
read_and_sum(const FileSpan *span, int64 offset, char *buffer, int size)
{
	RunningSum *self = span->handle;
	int count = self->inner.read_at(&self->inner, offset, buffer, size);

	if (offset <= self->done && self->done < offset + count)
	{
		COMP_CRC32C(self->sum, buffer + (self->done - offset), offset + count - self->done);
		self->done = offset + count;
	}
	return count;
}

/* Return a span to read in place of this one. */
FileSpan
running_sum_begin(FileSpan span)
{
	RunningSum *self = palloc0(sizeof(RunningSum));

	self->inner = span;
	INIT_CRC32C(self->sum);
	span.read_at = read_and_sum;
	span.handle = self;
	return span;
}

/* Return what span_checksum() would, or NO_CHECKSUM. */
uint32
running_sum_end(FileSpan span)
{
	RunningSum *self = span.handle;

	if (span.size - self->done > MOST_EXTRA_BYTES)
		return NO_CHECKSUM;
	if (self->done < span.size)
		(void) span_read(span, self->done, palloc(span.size - self->done), MOST_EXTRA_BYTES);
	FIN_CRC32C(self->sum);
	return self->sum;
}
