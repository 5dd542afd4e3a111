/*
 * The tables that hold entries: a feed, and the outbox of a sink that has keys.
 */
#ifndef DLT_DEMUX_TABLE_H
#define DLT_DEMUX_TABLE_H

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "util/query.h"
#include "write/target.h"

/* The order of the columns in every row of entries that is passed around. */
enum
{
	ENTRY_STORE, /* null: shared */
	ENTRY_RECORD,
	ENTRY_KEY,
	ENTRY_VALUE, /* null: deleted */
	ENTRY_SEQ,
	ENTRY_COLUMNS
};

/* Which entries to read.  They come in the order of seq. */
typedef struct EntryRange
{
	const char *store; /* or NULL */
	bool with_shared;  /* if neither is asked for, all are */
	int64 after;
	int64 up_to;
	int64 most;
} EntryRange;

#define FEED_TABLE                                                                                 \
	"(store pg_catalog.text COLLATE pg_catalog.\"C\", seq pg_catalog.int8 NOT NULL,"               \
	" record pg_catalog.text NOT NULL, key pg_catalog.jsonb NOT NULL, value pg_catalog.jsonb)"

#define FEED_PARTITIONING " PARTITION BY HASH (store)"

extern void feed_table_prepare(const Dataset *dataset);
extern Target *feed_table_target(Oid relid);
extern List *feed_table_leaves(Oid relid);
extern int64 feed_table_read(Oid relid, EntryRange range, Snapshot snapshot, RowSink sink);
extern void feed_table_read_some(Oid relid, const int64 *seqs, int count, Snapshot snapshot,
								 RowSink sink);
extern int64 feed_table_last_seq(Oid relid, Snapshot snapshot);
extern int64 feed_table_count_after(Oid relid, int64 seq, RowSink sink);
extern bool feed_table_has(Oid relid, const char *record);
extern void feed_entry_make_reset(TupleTableSlot *entry, const Flow *route);
extern bool feed_entry_is_retired(const TupleTableSlot *entry);
extern void feed_table_retire(Oid relid, const char *record, bool with_deletes);

#endif
