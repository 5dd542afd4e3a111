/*
 * Running a streaming query on what is new.
 */
#ifndef DLT_READ_H
#define DLT_READ_H

#include "util/query.h"

#include "capture/cursor.h"
#include "source/changes.h"
#include "source/stream.h"

/* Sees each row that is put in a query's input, and returns whether the query is to see it. */
typedef bool (*RowGate)(TupleTableSlot *row, void *arg);

/* Sees each row of CHANGES before the query is run, and returns whether the query is to see it. */
typedef struct ChangeFilter
{
	bool (*passes)(const Cursor *cursor, TupleTableSlot *row, ChangeKind kind, void *arg);
	void *arg;
} ChangeFilter;

/* Takes the new rows of one call, or of all the streams that read one table in one way. */
typedef struct QueryInput
{
	struct StreamQuery *query;
	const Stream *stream; /* the first that it is for */
	TupleDesc desc;
	bool quarantines; /* all of its streams have on_error => 'quarantine' */

	bool is_skipped;  /* its source is to put nothing in it */
	bool reads_table; /* its streams are to read their table itself */
	RowGate gate;	  /* or NULL */
	void *gate_arg;

	/* The ephemeral relation that its streams read. */
	char *name;
	Tuplestorestate *rows;
} QueryInput;

/* One run of a streaming query. */
typedef struct StreamQuery
{
	const Query *query;
	RowSink sink;
	List *streams;
	List *inputs;
	List *input_of_stream; /* for each of the streams */

	QueryEnvironment *environment; /* of the other named rows that it reads, or NULL */
	const ChangeFilter *filter;	   /* or NULL */
	bool is_spool;				   /* the inputs only keep their rows, and the query is never run */
	struct RowByRow *row_by_row;   /* if each row goes through the query as it is put; else NULL */
	bool goes_in_parts;
	int64 bytes; /* of the part that is being filled */
} StreamQuery;

extern StreamQuery *stream_query_begin(const Query *query, RowSink sink);
extern StreamQuery *stream_query_begin_spool(const Query *query);
extern QueryInput *stream_query_input(const StreamQuery *self, const SourceRoutine *source,
									  int number);
extern void stream_query_put_change(const StreamQuery *self, Oid relid, TupleTableSlot *row,
									ChangeKind kind);
extern void stream_query_read_changes(const StreamQuery *self, List *cursors, bool whole_tables);
extern void stream_query_read(StreamQuery *self, List *scans);
extern void stream_query_end(StreamQuery *self);

extern QueryInput *query_input_open(const Query *query, const SourceRoutine *source, int number,
									RowSink sink);
extern void query_input_set_gate(QueryInput *self, RowGate gate, void *arg);
extern void query_input_put(QueryInput *self, TupleTableSlot *row, int64 bytes);
extern void query_input_close(QueryInput *self);

#endif
