/*
 * Rows that expectations set aside.
 */
#ifndef DLT_QUARANTINE_H
#define DLT_QUARANTINE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* The first field of a table's row on which a flow failed.  Its value is the id of the Source. */
#define FAILED_ROW_OF_TABLE "table"

typedef struct Quarantined
{
	int64 id; /* 0 until it is stored */
	int32 dataset_id;
	char *flow;
	List *reasons;
	Datum record; /* jsonb, for people */
	List *names;  /* its columns */
	List *values; /* their text, or NULL, for replay */

	/* For a record that its source could not make a row of; else 0 and NULL. */
	Datum raw;
	char *origin;

	/* The time and the hash are set only in a row that is given to a visitor. */
	TimestampTz at; /* when it came */
	int64 hash;		/* of its values */
} Quarantined;

/* Returns whether the row is to leave quarantine.  If it stays, changed reasons are kept. */
typedef bool (*QuarantineVisitor)(Quarantined *row, void *arg);

typedef void (*FieldEditor)(Quarantined *row, int index, const void *arg);

extern void quarantine_add(Quarantined *row);
extern void quarantine_remove_like(const Quarantined *row);
extern bool quarantine_visit_one(int64 id, QuarantineVisitor visitor, void *arg);
extern int64 quarantine_visit(int32 dataset_id, QuarantineVisitor visitor, void *arg);
extern int64 quarantine_visit_after(int32 dataset_id, int64 after, QuarantineVisitor visitor,
									void *arg);
extern bool quarantine_is_empty(int32 dataset_id);
extern bool quarantine_has_record(int32 dataset_id);
extern TimestampTz quarantine_oldest_record(int32 dataset_id);
extern int64 quarantine_clear(int32 dataset_id);
extern void quarantine_edit_field(int32 dataset_id, int32 source_id, const char *name,
								  FieldEditor editor, const void *arg);
extern void quarantine_rename_column(int32 dataset_id, const char *from, const char *to);
extern void quarantine_rename_source_column(int32 dataset_id, int32 source_id, const char *from,
											const char *to);

#endif
