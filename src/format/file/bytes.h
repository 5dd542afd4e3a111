/*
 * The bytes of a file, unpacked if it is gzipped.
 */
#ifndef DLT_BYTES_H
#define DLT_BYTES_H

#define BLOCK_BYTES (64 * 1024)

/* The start of an open file.  Several streams may read it at once. */
typedef struct FileSpan
{
	const char *name;
	int fd;
	int64 size;
} FileSpan;

typedef struct ByteStream ByteStream;

extern uint32 span_checksum(FileSpan span);
extern bool span_ends_line(FileSpan span);
extern bool span_is_gzipped(FileSpan span);

extern ByteStream *bytes_open(FileSpan span);
extern int bytes_read(ByteStream *stream, char *buffer, int size);

#endif
