/*
 * The rows that stand in for a query's streams.
 */
#ifndef DLT_FEED_H
#define DLT_FEED_H

#include "capture/cursor.h"
#include "util/query.h"

/* For one stream of files, or for all the streams that read one table in one way. */
typedef struct Feed
{
	Cursor *cursor; /* NULL for files */
	bool is_changes;
	char *name;
	TupleDesc table_desc;
	TupleDesc desc;
	Tuplestorestate *rows;
} Feed;

typedef struct Feeds
{
	const Query *query;
	RowSink sink;
	List *all;
	List *of_files;	  /* in the order of their streams */
	List *of_streams; /* the feed of each */
} Feeds;

extern Feeds *feeds_create(const Query *query, List *cursors, RowSink sink);
extern void feeds_run(const Feeds *feeds, bool on_tables);
extern void feeds_free(Feeds *feeds);

#endif
