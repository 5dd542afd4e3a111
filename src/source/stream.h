/*
 * The streams in a query.
 */
#ifndef DLT_STREAM_H
#define DLT_STREAM_H

#include "parser/parse_node.h"

/* The functions in dlt_internal that a stored definition joins to a table to make it a stream. */
#define STREAM_MARKER "stream"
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
	STREAM_FILES,
	STREAM_KAFKA
} StreamMode;

typedef struct Stream
{
	Query *level;	 /* the query in whose FROM it stands */
	int table_index; /* for a call, both are its own */
	int marker_index;
	int location;
	Oid relid; /* InvalidOid for a call of read_files or read_kafka */
	StreamMode mode;
	bool has_old_rows; /* CHANGES(t, old_rows => true) */
} Stream;

static inline bool
stream_is_call(const Stream *stream)
{
	return !OidIsValid(stream->relid);
}

extern List *stream_find(Query *query, ParseState *state);
extern bool stream_is_in_entry(List *levels, int rtindex);
extern List *stream_file_calls(List *streams);
extern List *stream_kafka_calls(List *streams);
extern List *stream_demands(List *streams, Oid owner);

#endif
