/*
 * The streams in a query.
 */
#ifndef DLT_STREAM_H
#define DLT_STREAM_H

#include "parser/parse_node.h"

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
	STREAM_FILES
} StreamMode;

typedef struct Stream
{
	Query *level;	 /* the query in whose FROM it stands */
	int table_index; /* for files, both are that of the call */
	int marker_index;
	int location;
	Oid relid; /* InvalidOid for files */
	StreamMode mode;
} Stream;

extern List *stream_find(Query *query, ParseState *state);
extern List *stream_file_calls(List *streams);
extern List *stream_demands(List *streams, Oid owner);

#endif
