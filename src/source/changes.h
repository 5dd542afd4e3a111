/*
 * The rows of CHANGES(t).
 */
#ifndef DLT_CHANGES_H
#define DLT_CHANGES_H

#include "capture/cursor.h"
#include "source/stream.h"

/* The values of _change_type. */
typedef enum ChangeKind
{
	CHANGE_INSERT,
	CHANGE_UPDATE,
	CHANGE_UPDATE_OLD,
	CHANGE_DELETE,
	CHANGE_TRUNCATE
} ChangeKind;

#define CHANGE_KINDS (CHANGE_TRUNCATE + 1)

/* Takes a row of changes_desc(), in a short-lived memory context.  It must write to no table. */
typedef void (*ChangeSink)(TupleTableSlot *row, ChangeKind kind, void *arg);

extern const char *const change_column_names[CHANGE_COLUMNS];
extern const char *const change_kind_names[CHANGE_KINDS];

/* Is it a row that the table now has, rather than word of one that has gone? */
static inline bool
change_is_arrival(ChangeKind kind)
{
	return kind == CHANGE_INSERT || kind == CHANGE_UPDATE;
}

extern TupleDesc changes_desc(TupleDesc table_desc);
extern char *changes_column_name(Oid relid, const char *name);
extern void changes_load(Cursor *cursor, bool whole_table, bool pairs_updates, ChangeSink sink,
						 void *arg);

#endif
