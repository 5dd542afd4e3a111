/*
 * What a streaming query makes of one row of a stream.
 */
#ifndef DLT_TRACE_H
#define DLT_TRACE_H

#include "source/changes.h"

/*
 * One way from a stream to the query's result.  Its expressions read a row of the stream, which for
 * CHANGES is one of changes_desc(), and may have parts that are unknown.
 */
typedef struct Trace
{
	const Stream *stream;
	int width;		/* of the stream's table, or of its call's rows */
	List *outputs;	/* an expression for each column of the result */
	List *filters;	/* the conditions that the row must meet */
	bool is_joined; /* other items of FROM, or functions that return sets, may drop the row too */

	/* Sets of the stream's columns, counted from 0. */
	List *unknowns;			 /* what each unknown part is computed from */
	Bitmapset *join_columns; /* what outer joins and lateral items read */
} Trace;

extern List *trace_streams(const Query *query);
extern List *trace_changes(const Query *query);
extern Bitmapset *trace_columns(const Trace *trace, Node *expression);
extern bool trace_is_known(Node *expression);
extern bool trace_reads_kind(const Trace *trace, Node *expression);
extern AttrNumber trace_table_column(const Trace *trace, Node *expression);
extern int trace_change_column(const Trace *trace, Node *expression);
extern Node *trace_with_kind(const Trace *trace, Node *expression, ChangeKind kind);
extern bool trace_may_pass(const Trace *trace, ChangeKind kind);
extern bool trace_passes_only_departures(const Trace *trace);
extern bool trace_is_repeatable(Node *node);

#endif
