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
	STREAM_CHANGES
} StreamMode;

typedef struct Stream
{
	Query *level; /* the query in whose FROM it stands */
	int table_index;
	int marker_index;
	int location;
	Oid relid;
	StreamMode mode;
} Stream;

extern List *stream_find(Query *query, ParseState *state);
extern List *stream_demands(List *streams, Oid owner);

#endif
