/*
 * The rows that stand in for a query's streams.
 */
#ifndef DLT_STANDIN_H
#define DLT_STANDIN_H

#include "source/changes.h"
#include "util/query.h"

/* For one call, or for all the streams that read one table in one way. */
typedef struct StreamRows
{
	Cursor *cursor; /* NULL for a call */
	bool is_changes;
	bool has_old_rows;
	char *name;
	TupleDesc desc;
	Tuplestorestate *rows;
} StreamRows;

typedef struct StandIns
{
	const Query *query;
	RowSink sink;
	List *all;
	List *streams;
	List *of_streams; /* the stand-in of each */
} StandIns;

extern StandIns *standins_create(const Query *query, List *cursors, RowSink sink);
extern StreamRows *standin_of_call(const StandIns *standins, StreamMode mode, int number);
extern void standins_put_change(const StandIns *standins, const Cursor *cursor, TupleTableSlot *row,
								ChangeKind kind);
extern void standins_run(const StandIns *standins, bool on_tables);
extern void standins_free(StandIns *standins);

#endif
