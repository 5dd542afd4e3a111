/*
 * The limits on what a file or a message may hold.  docs/files.md and docs/kafka-formats.md
 * state them.
 */
#ifndef DLT_FORMAT_VALUE_BOUNDS_H
#define DLT_FORMAT_VALUE_BOUNDS_H

#define MAX_RECORD_MB 32
#define MAX_RECORD_FIELDS 20000
#define MAX_JSON_DEPTH 500
#define MAX_ARRAY_ELEMENTS 100000 /* for a column of an array type */

/* The columns of a table, less the three that every file has. */
#define MAX_FILE_COLUMNS 1597

/* A gzip file may unpack to this much, and beyond that to so many times its size. */
#define MAX_UNPACKED_MB 256
#define MAX_UNPACKED_RATIO 250

#define MAX_PARQUET_DEPTH 64
#define MAX_PARQUET_PAGE_MB 256	   /* packed or unpacked */
#define MAX_PARQUET_MEMORY_MB 1024 /* for DuckDB */

#define MAX_MESSAGE_MB 16
#define MAX_DECODED_MB 32			/* of Avro or Protobuf, written as JSON */
#define MAX_SCHEMA_MB 2				/* with all that it refers to */
#define MAX_EMPTY_VALUES 100000		/* that take no bytes of a message, as Avro's nulls do */
#define MAX_PROTOBUF_VALUES 1000000 /* in a message, with the fields that are absent */
#define MAX_DECIMAL_BYTES 1024
#define MAX_TYPE_NAME_BYTES 1000

/* In JSON a value takes at most so much with its punctuation, and so much more for each byte. */
#define JSON_PER_VALUE 64
#define JSON_PER_BYTE 6

#define MEGABYTES(count) ((count) *1024 * 1024)

#endif
