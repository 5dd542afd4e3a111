/*
 * Datasets: the tables that flows fill.
 */
#ifndef DLT_DATASET_H
#define DLT_DATASET_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef enum DatasetKind
{
	DATASET_APPEND = 'a', /* a streaming table that only gains rows */
	DATASET_KEYED = 'k',  /* a streaming table kept by apply_changes */
	DATASET_TOTALS = 't', /* a streaming table whose query aggregates */
	DATASET_VIEW = 'v',
	DATASET_FEED = 'f',
	DATASET_SINK = 's'
} DatasetKind;

typedef enum RefreshPolicy
{
	POLICY_AUTO = 'a',
	POLICY_INCREMENTAL = 'i',
	POLICY_STRICT = 's',
	POLICY_FULL = 'f'
} RefreshPolicy;

/* catalog.sql describes the fields. */
typedef struct Dataset
{
	int32 id;
	Oid relid;
	char *name; /* qualified and quoted */
	Oid owner;
	DatasetKind kind;
	char *pipeline;
	bool allow_reset;
	bool adds_columns;
	RefreshPolicy policy;
	List *cluster_by;
	bool clusters_for_readers;
	char *columns;
	List *constraint_names;
	List *keys;
	bool has_history;
	bool retention_is_declared;
	List *track_list;
	List *track_except_list;
	List *value_columns;
	List *tracked_columns;
	List *sequence_columns;
	int64 script_digest;
	char *signature;
	char *rebuild_reason;
	TimestampTz last_refresh;
	char *last_method;
	int64 last_full_id;
	List *extracts; /* of int */
	int state_count;
	int64 *state_rows;
	double rebuild_row_ms;
	double rebuild_ms;
	char *lost;
	List *column_order;
	Oid filled_oid;
	int32 overruns;
	int64 overrun_changes;
	int64 overrun_sources;
	char *retention_column;
	char *retention_keep;
	char *retention_zone;
	List *totals_names;
	List *totals_terms;
	List *totals_unfilled;
} Dataset;

/* Does it hold rows that only its own history explains? */
static inline bool
dataset_is_streaming(const Dataset *dataset)
{
	return dataset->kind == DATASET_APPEND || dataset->kind == DATASET_KEYED ||
		   dataset->kind == DATASET_TOTALS;
}

static inline bool
dataset_delivers(const Dataset *dataset)
{
	return dataset->kind == DATASET_FEED || dataset->kind == DATASET_SINK;
}

extern int32 object_next_id(void);

extern Dataset *dataset_new(Oid relid, DatasetKind kind);
extern Dataset *dataset_by_id(int32 id);
extern Dataset *dataset_by_relid(Oid relid);
extern List *dataset_all(void);
extern List *dataset_dangling(void);
extern Dataset *dataset_lock(const Dataset *dataset);
extern Dataset *dataset_try_lock(const Dataset *dataset);
extern void dataset_save(const Dataset *dataset);
extern void dataset_delete(int32 id);

extern char *dataset_pipeline(const Dataset *dataset);
extern const char *dataset_kind_name(DatasetKind kind);

#endif
