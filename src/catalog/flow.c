/*
 * Flows: the queries that fill datasets.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "catalog/table.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/role.h"

static const CatalogColumn flow_columns[] = {
	{"dataset_id", COLUMN_INT32, MEMBER(Flow, dataset_id)},
	{"id", COLUMN_INT32, MEMBER(Flow, id)},
	{"name", COLUMN_TEXT, MEMBER(Flow, name)},
	{"kind", COLUMN_ENUM, MEMBER(Flow, kind)},
	{"is_default", COLUMN_BOOL, MEMBER(Flow, is_default)},
	{"query", COLUMN_TEXT, MEMBER(Flow, query)},
	{"definition", COLUMN_TEXT, MEMBER(Flow, definition)},
	{"terms", COLUMN_TEXT, MEMBER(Flow, terms), NULLABLE},
	{"sequence_by", COLUMN_TEXT, MEMBER(Flow, sequence_by), NULLABLE},
	{"apply_as_deletes", COLUMN_TEXT, MEMBER(Flow, apply_as_deletes), NULLABLE},
	{"apply_as_truncates", COLUMN_TEXT, MEMBER(Flow, apply_as_truncates), NULLABLE},
	{"ignore_null_updates", COLUMN_BOOL, MEMBER(Flow, ignore_null_updates)},
	{"column_list", COLUMN_STRINGS, MEMBER(Flow, column_list), NULLABLE},
	{"except_column_list", COLUMN_STRINGS, MEMBER(Flow, except_column_list), NULLABLE},
	{"settings", COLUMN_STRINGS, MEMBER(Flow, settings)},
	{"done", COLUMN_BOOL, MEMBER(Flow, done)},
	{"topics", COLUMN_STRINGS, MEMBER(Flow, topics), NULLABLE},
	{"keys", COLUMN_STRINGS, MEMBER(Flow, keys), NULLABLE},
	{"store_column", COLUMN_TEXT, MEMBER(Flow, store_column), NULLABLE},
	{"signature", COLUMN_TEXT, MEMBER(Flow, signature), NULLABLE},
	{"is_exact", COLUMN_BOOL, MEMBER(Flow, is_exact)},
	{"must_reread", COLUMN_BOOL, MEMBER(Flow, must_reread)},
	{"stalled", COLUMN_TEXT, MEMBER(Flow, stalled), NULLABLE},
	{"stars", COLUMN_INTEGERS, MEMBER(Flow, stars), NULLABLE},
	{"left_out", COLUMN_STRINGS, MEMBER(Flow, left_out), NULLABLE},
	{"unfilled", COLUMN_STRINGS, MEMBER(Flow, unfilled), NULLABLE},
};

static CatalogTable flow_table = {"flow", "flow_pkey", ROWS_OF(Flow, flow_columns)};

/* A dataset's flows in the order they were defined, which is the order they run in. */
List *
flow_list(int32 dataset_id)
{
	return catalog_list(&flow_table, dataset_id, NULL);
}

/* NULL if there is none. */
Flow *
flow_by_name(int32 dataset_id, const char *name)
{
	foreach_ptr(Flow, flow, flow_list(dataset_id))
	{
		if (strcmp(flow->name, name) == 0)
			return flow;
	}
	return NULL;
}

Flow *
flow_by_id(int32 dataset_id, int32 id)
{
	foreach_ptr(Flow, flow, flow_list(dataset_id))
	{
		if (flow->id == id)
			return flow;
	}
	return NULL;
}

/* The flow whose query or terms a view stores, or NULL. */
Flow *
flow_by_view(Oid view)
{
	const char *name = get_rel_name(view);

	if (get_rel_namespace(view) != internal_schema())
		return NULL;
	foreach_ptr(Flow, flow, flow_all())
	{
		if (string_equal(flow->definition, name) || string_equal(flow->terms, name))
			return flow;
	}
	return NULL;
}

/* The first of a dataset's flows that is stalled, or NULL; see define/stall.c. */
Flow *
flow_find_stalled(int32 dataset_id)
{
	foreach_ptr(Flow, flow, flow_list(dataset_id))
	{
		if (flow->stalled != NULL)
			return flow;
	}
	return NULL;
}

List *
flow_all(void)
{
	CatalogScan scan;

	catalog_open(&scan, &flow_table, NULL);
	return catalog_fetch_all(&scan);
}

void
flow_save(const Flow *flow)
{
	catalog_save(&flow_table, flow);
}

void
flow_delete(const Flow *flow)
{
	catalog_remove(&flow_table, flow);
}

/* Has any of these datasets a flow that runs once, and so must find its inputs complete? */
bool
flow_waits_to_run_once(List *datasets)
{
	foreach_ptr(Dataset, dataset, datasets)
	{
		if (!dataset_is_streaming(dataset))
			continue;
		foreach_ptr(Flow, flow, flow_list(dataset->id))
		{
			if (flow->kind == FLOW_ONCE && !flow->done)
				return true;
		}
	}
	return false;
}
