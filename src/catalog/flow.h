/*
 * Flows: the queries that fill datasets.
 */
#ifndef DLT_FLOW_H
#define DLT_FLOW_H

#include "nodes/pg_list.h"

typedef enum FlowKind
{
	FLOW_APPEND = 'a',
	FLOW_ONCE = 'o',
	FLOW_APPLY_CHANGES = 'c',
	FLOW_SNAPSHOT = 's',
	FLOW_VIEW = 'v',
	FLOW_ROUTE = 'r', /* named after its record */
	FLOW_STORES = 'l',
	FLOW_PUBLISH = 'p'
} FlowKind;

/* catalog.sql describes the fields. */
typedef struct Flow
{
	int32 dataset_id;
	int32 id;
	char *name;
	FlowKind kind;
	bool is_default;
	char *query;
	char *definition;
	char *terms;
	char *sequence_by;
	char *apply_as_deletes;
	char *apply_as_truncates;
	bool ignore_null_updates;
	List *column_list;
	List *except_column_list;
	List *settings;
	bool done;
	List *topics;
	List *keys;
	char *store_column;
	char *signature;
	bool is_exact;
	bool must_reread;
	char *stalled;
	List *stars; /* of int */
	List *left_out;
	List *unfilled;
} Flow;

extern List *flow_list(int32 dataset_id);
extern Flow *flow_by_name(int32 dataset_id, const char *name);
extern Flow *flow_by_id(int32 dataset_id, int32 id);
extern Flow *flow_by_view(Oid view);
extern Flow *flow_find_stalled(int32 dataset_id);
extern bool flow_waits_to_run_once(List *datasets);
extern List *flow_all(void);
extern void flow_save(const Flow *flow);
extern void flow_delete(const Flow *flow);

#endif
