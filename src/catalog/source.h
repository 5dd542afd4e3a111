/*
 * Sources, which are tables with a change log, and the readers of those logs.
 */
#ifndef DLT_SOURCE_H
#define DLT_SOURCE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* What a reader needs of a log.  A source logs what any of its readers needs.  Stored. */
#define NEED_DELTAS 0x01  /* a view: old and new rows, of some columns */
#define NEED_INSERTS 0x02 /* a stream: whole new rows */
#define NEED_CHANGES 0x04 /* CHANGES: whole old and new rows, and their order */
#define NEED_WHOLE_ROWS (NEED_INSERTS | NEED_CHANGES)

/* A column that was added with a default, or retyped, while batches may have been waiting. */
typedef struct LateColumn
{
	char *name;
	int64 last_batch; /* that lacks it */
	char *value;	  /* that rows logged before it have in the table; NULL if that is not known */
} LateColumn;

/* catalog.sql describes the fields. */
typedef struct Source
{
	int32 id;
	Oid relid;
	int needs;
	List *columns;
	List *late_columns; /* of LateColumn */
} Source;

/* The batch ids from first to last, both included. */
typedef struct IdRange
{
	int64 first;
	int64 last;
} IdRange;

typedef struct Reader
{
	int32 flow_id;
	int32 source_id;
	int32 dataset_id;
	int needs;
	List *columns;
	bool started;
	bool has_loss;
	int64 next_change_id;
	TimestampTz last_changed_at;
	List *consumed;				 /* of IdRange: in order, and neither touching nor overlapping */
	List *cleaned;				 /* likewise */
	List *uncommitted;			 /* of IdRange, in no order */
	bool is_newer_than_snapshot; /* another transaction saved it after ours took its snapshot */
} Reader;

extern Source *source_by_id(int32 id);
extern Source *source_by_relid(Oid relid);
extern List *source_all(void);
extern void source_save(const Source *source);
extern void source_delete(int32 id);

extern List *reader_list_of_flow(int32 flow_id);
extern List *reader_list_of_source(int32 source_id);
extern List *reader_newest_of_source(int32 source_id);
extern Reader *reader_get(int32 flow_id, int32 source_id);
extern void reader_save(const Reader *reader);
extern void reader_delete(const Reader *reader);

#endif
