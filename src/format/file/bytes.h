/*
 * The bytes of a file, unpacked if it is gzipped.
 */
#ifndef DLT_BYTES_H
#define DLT_BYTES_H

#include "format/span.h"

#define BLOCK_BYTES (64 * 1024)

typedef struct ByteStream ByteStream;

extern uint32 span_checksum(FileSpan span);
extern bool span_ends_line(FileSpan span);
extern bool span_starts_with(FileSpan span, const char *signature);
extern bool span_is_gzipped(FileSpan span);

extern ByteStream *bytes_open(FileSpan span);
extern int bytes_read(ByteStream *stream, char *buffer, int size);

#endif
