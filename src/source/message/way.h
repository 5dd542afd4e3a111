/*
 * Trying a message on a query without running the query.
 */
#ifndef DLT_SOURCE_MESSAGE_WAY_H
#define DLT_SOURCE_MESSAGE_WAY_H

#include "nodes/execnodes.h"

#include "source/message/stream.h"

/* One of a trace's filters. */
typedef struct Condition
{
	Node *expression;
	Bitmapset *columns; /* of the stream, that it depends on */
	ExprState *state;	/* NULL unless the message alone decides it */
} Condition;

/*
 * A "way" is one path from a MessageStream to the query's result, such as one branch of a UNION
 * ALL: a Trace, with its filters compiled.
 */
typedef struct Way
{
	const MessageStream *stream;
	const Trace *trace;
	TupleDesc result;
	List *conditions;
	Bitmapset **output_columns; /* what each column of the result depends on */
	bool is_decided;			/* a message that meets the conditions is sure to give a row */
	ExprContext *context;
} Way;

extern List *ways_create(const MessageStream *stream, TupleDesc result);
extern Bitmapset *way_columns(const Way *way, const Bitmapset *outputs);
extern bool way_may_drop(const Way *way, const Bitmapset *constant);
extern bool way_rejects(const Way *way, TupleTableSlot *row, const Bitmapset *unchanged);
extern bool way_excludes(const Way *way, TupleTableSlot *row, const Bitmapset *columns,
						 bool null_excludes);
extern ProjectionInfo *way_projection(const Way *way, const Bitmapset *outputs);
extern TupleTableSlot *way_project(const Way *way, ProjectionInfo *projection, TupleTableSlot *row);

/* Does something that depends on these columns take the null of an unchanged one for a value? */
static inline bool
way_misreads(const Way *way, const Bitmapset *columns, const Bitmapset *unchanged)
{
	/* What reads _unchanged as well can tell the two apart. */
	return bms_overlap(columns, unchanged) &&
		   !bms_is_member(way->stream->columns[ADDED_UNCHANGED], columns);
}

#endif
