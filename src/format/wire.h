/*
 * What messages and their codecs both know of.
 */
#ifndef DLT_WIRE_H
#define DLT_WIRE_H

/* The field of a sink's key that holds the name of the record. */
#define RECORD_FIELD "_record"

/* The data is NULL for a null, and no zero byte need follow it. */
typedef struct Slice
{
	const char *data;
	int length;
} Slice;

#endif
