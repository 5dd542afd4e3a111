/*
 * Where a change event stands in the log of the database that it came from.
 */
#ifndef DLT_FORMAT_DEBEZIUM_PLACE_H
#define DLT_FORMAT_DEBEZIUM_PLACE_H

#include "datatype/timestamp.h"

#define DEBEZIUM_SNAPSHOT 'r'
#define DEBEZIUM_CREATE 'c'
#define DEBEZIUM_UPDATE 'u'
#define DEBEZIUM_DELETE 'd'
#define DEBEZIUM_TRUNCATE 't'

/* Positions can be compared only within one log.  The catalog stores these values. */
#define LOG_NONE 0		   /* the event tells no position */
#define LOG_OF_TIME 1	   /* its time stands in for a position that we cannot read */
#define LOG_INTERLEAVED 2  /* PostgreSQL's and Oracle's: transactions overlap in it */
#define LOG_FIRST_BINLOG 3 /* and up: MySQL's, by a hash of its files' name */

/* Larger positions are not taken, so that adding to one cannot overflow. */
#define MAX_LOG_POSITION (INT64CONST(1) << 61)

/* The catalog stores this as it is. */
typedef struct LogMark
{
	int64 log;
	int64 commit; /* orders the transactions of an interleaved log; or 0 */
	int64 position;
	int64 time; /* in microseconds since 1970, or 0 */
} LogMark;

typedef struct LogPlace
{
	char op;			  /* or 0 if the message is no event */
	bool starts_snapshot; /* it is a snapshot's first row */
	bool is_incremental;  /* it is a row of a snapshot that runs beside the stream */
	bool has_old_row;	  /* it is an update with a "before" */
	LogMark mark;
	uint64 digest;	/* of its row; 0 in a snapshot, or if _source_position is not read */
	TimestampTz at; /* or 0 */
} LogPlace;

/* Order two marks in one log: by their commits if both have one, and then by their positions. */
static inline int
log_compare(const LogMark *a, const LogMark *b)
{
	if (a->commit != 0 && b->commit != 0 && a->commit != b->commit)
		return a->commit < b->commit ? -1 : 1;
	return (a->position > b->position) - (a->position < b->position);
}

#endif
