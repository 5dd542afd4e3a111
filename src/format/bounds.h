/*
 * The limits on what a file may hold.  docs/files.md states them.
 */
#ifndef DLT_BOUNDS_H
#define DLT_BOUNDS_H

#define MAX_RECORD_MB 32
#define MAX_RECORD_FIELDS 20000
#define MAX_JSON_DEPTH 500
#define MAX_ARRAY_ELEMENTS 100000 /* for a column of an array type */

/* The columns of a table, less the three that every file has. */
#define MAX_FILE_COLUMNS 1597

/* A gzip file may unpack to this much, and beyond that to so many times its size. */
#define MAX_UNPACKED_MB 256
#define MAX_UNPACKED_RATIO 250

#endif
