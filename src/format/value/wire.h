/*
 * What messages and their codecs both know of.
 */
#ifndef DLT_FORMAT_VALUE_WIRE_H
#define DLT_FORMAT_VALUE_WIRE_H

/* The field of a sink's key that holds the name of the record. */
#define RECORD_FIELD "_record"

/* The data is NULL for a null, and no zero byte need follow it. */
typedef struct Slice
{
	const char *data;
	int length;
} Slice;

/* So much of a slice is asked for, in lines of this size. */
#define PREFETCH_BYTES 1024
#define CACHE_LINE_BYTES 64

/* Start to bring the bytes into the processor's cache, some time before they are read. */
static inline void
slice_prefetch(Slice bytes)
{
	for (int i = 0; i < Min(bytes.length, PREFETCH_BYTES); i += CACHE_LINE_BYTES)
		__builtin_prefetch(bytes.data + i);
}

#endif
