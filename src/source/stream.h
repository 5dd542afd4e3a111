/*
 * The streams in a query.
 */
#ifndef DLT_STREAM_H
#define DLT_STREAM_H

#include "source/source.h"

/* The functions in dlt_internal that a stored definition joins to a table to make it a stream. */
#define STREAM_MARKER "stream"
#define QUARANTINE_MARKER "stream_with_quarantine"
#define CHANGES_MARKER "changes"
#define OLD_ROWS_MARKER "changes_with_old_rows"

/* CHANGES(t) has these columns after those of t. */
enum
{
	CHANGE_TYPE,
	CHANGE_AT,
	CHANGE_ID,
	CHANGE_COLUMNS
};

typedef enum StreamMode
{
	STREAM_INSERTS,
	STREAM_SKIP_CHANGES,
	STREAM_CHANGES,
	STREAM_CALL /* of the function of a source other than tables */
} StreamMode;

typedef struct Stream
{
	Query *level;	 /* the query in whose FROM it stands */
	int table_index; /* for a call, both are its own */
	int marker_index;
	int location;
	const SourceRoutine *source;
	int number; /* among its source's streams, from 0; those with the same rows share one */
	Oid relid;	/* InvalidOid for a call */
	StreamMode mode;
	bool has_old_rows; /* CHANGES(t, old_rows => true) */
	bool quarantines;  /* it has on_error => 'quarantine' */
} Stream;

static inline bool
stream_is_call(const Stream *stream)
{
	return stream->mode == STREAM_CALL;
}

extern List *stream_find(Query *query, ParseState *state);
extern List *stream_find_aggregation(Query *query);
extern bool stream_is_in_entry(List *levels, int rtindex);
extern List *streams_of_source(List *streams, const SourceRoutine *source);
extern bool streams_have_changes(List *streams);
extern List *stream_demands(List *streams, Oid owner);

#endif
