/*
 * Reading a flow's backlogs in a refresh.
 */
#ifndef DLT_CURSOR_H
#define DLT_CURSOR_H

#include "executor/tuptable.h"

#include "capture/readers.h"

/* One reader, and what the refresh's snapshot has for it. */
typedef struct Cursor
{
	Oid relid;
	Log log;
	Reader *reader;
	Backlog backlog;
	List *columns;
	List *late_columns;
	bool is_pending; /* see Demand; then there is no log, and the reader is a blank one */
	bool is_cut;	 /* the backlog ends before a MARK_REPLACED that the flow cannot pass */
} Cursor;

typedef struct Change
{
	const Batch *batch;
	char op;		  /* 0 for a batch that is a mark */
	bool is_of_child; /* the row is in a partition or child of the table */
	CommandId command;
	TupleTableSlot *row; /* shaped like the table, with nulls in columns not demanded */
} Change;

/* Called in a memory context that is reset before the next change. */
typedef void (*ChangeCallback)(const Change *change, void *arg);

extern List *cursors_open(int32 flow_id, List *demands);
extern bool cursors_limit(List *cursors, int64 most_bytes);
extern Cursor *cursor_of(List *cursors, Oid relid);
extern bool cursor_is_newer_than_snapshot(const Cursor *cursor);
extern char *cursor_why_not_started(const Cursor *cursor);
extern char *cursor_why_newer_than_snapshot(const Cursor *cursor);
extern void cursor_read(const Cursor *cursor, ChangeCallback callback, void *arg);
extern void cursors_advance(List *cursors);
extern void cursors_advance_idle(List *cursors);

#endif
