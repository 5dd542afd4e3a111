/*
 * The bytes of a file, unpacked if it is gzipped.
 */
#ifndef DLT_BYTES_H
#define DLT_BYTES_H

#include "format/span.h"

#define BLOCK_BYTES (64 * 1024)

typedef struct ByteStream ByteStream;

extern int span_read(FileSpan span, int64 offset, char *buffer, int size);
extern void span_refuse_change(FileSpan span);
extern uint32 span_checksum(FileSpan span);
extern bool span_ends_line(FileSpan span);
extern bool span_starts_with(FileSpan span, const char *signature);
extern bool span_is_gzipped(FileSpan span);

extern ByteStream *bytes_open(FileSpan span);
extern int bytes_read(ByteStream *stream, char *buffer, int size);

#endif
