/*
 * What passes between the server and the program dlt_parquet.
 *
 * The program sends one byte once it has started.  Then, any number of times:
 *
 * The server fills the file that the program has as CHILD_DESCRIPTOR, and sends one byte.  The
 * program answers with frames: a uint32, and so many bytes of whole rows.  An empty frame ends the
 * file.  On any failure the program says why on its standard error, and exits.
 *
 * A row is the values of its columns.  A value is a tag and what the tag calls for, in the
 * machine's byte order and with no alignment.
 */
#ifndef DLT_FORMAT_PARQUET_WIRE_H
#define DLT_FORMAT_PARQUET_WIRE_H

#include "format/value/bounds.h"

#define PARQUET_PROGRAM "dlt_parquet"

typedef enum WireTag
{
	WIRE_NULL = '-',
	WIRE_BOOLEAN = 'b', /* one byte */
	WIRE_INT32 = 'i',
	WIRE_INT64 = 'l',
	WIRE_FLOAT = 'f',
	WIRE_DOUBLE = 'd',
	WIRE_BYTES = 'x', /* a uint32, and so many bytes */
	WIRE_LIST = '[',  /* a uint32, and so many values */
	WIRE_STRUCT = '{' /* the values of its fields */
} WireTag;

/* A frame is sent once it has this much, so it has at most one row more. */
#define FULL_FRAME_BYTES (64 * 1024)
#define MAX_FRAME_BYTES (FULL_FRAME_BYTES + MEGABYTES(MAX_RECORD_MB))

#endif
