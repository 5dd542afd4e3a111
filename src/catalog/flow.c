/*
 * Flows: the queries that fill datasets.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "catalog/table.h"
#include "util/compat.h"

enum
{
	COL_DATASET_ID,
	COL_ID,
	COL_NAME,
	COL_KIND,
	COL_IS_DEFAULT,
	COL_QUERY,
	COL_DEFINITION,
	COL_TERMS,
	COL_SEQUENCE_BY,
	COL_APPLY_AS_DELETES,
	COL_APPLY_AS_TRUNCATES,
	COL_IGNORE_NULL_UPDATES,
	COL_COLUMN_LIST,
	COL_EXCEPT_COLUMN_LIST,
	COL_SETTINGS,
	COL_DONE,
	COL_TOPICS,
	COL_KEYS,
	COL_STORE_COLUMN,
	COL_SIGNATURE,
	COL_IS_EXACT,
	COL_MUST_REREAD,
	COL_INPUT_NAMES
};

static List *
fetch_all(CatalogScan *scan)
{
	const CatalogRow *row = &scan->row;
	List *flows = NIL;

	while (catalog_next(scan))
	{
		Flow *flow = palloc(sizeof(Flow));

		flow->dataset_id = DatumGetInt32(row->values[COL_DATASET_ID]);
		flow->id = DatumGetInt32(row->values[COL_ID]);
		flow->name = catalog_get_text(row, COL_NAME);
		flow->kind = DatumGetChar(row->values[COL_KIND]);
		flow->is_default = DatumGetBool(row->values[COL_IS_DEFAULT]);
		flow->query = catalog_get_text(row, COL_QUERY);
		flow->definition = catalog_get_text(row, COL_DEFINITION);
		flow->terms = catalog_get_text(row, COL_TERMS);
		flow->sequence_by = catalog_get_text(row, COL_SEQUENCE_BY);
		flow->apply_as_deletes = catalog_get_text(row, COL_APPLY_AS_DELETES);
		flow->apply_as_truncates = catalog_get_text(row, COL_APPLY_AS_TRUNCATES);
		flow->ignore_null_updates = DatumGetBool(row->values[COL_IGNORE_NULL_UPDATES]);
		flow->column_list = catalog_get_strings(row, COL_COLUMN_LIST);
		flow->except_column_list = catalog_get_strings(row, COL_EXCEPT_COLUMN_LIST);
		flow->settings = catalog_get_strings(row, COL_SETTINGS);
		flow->done = DatumGetBool(row->values[COL_DONE]);
		flow->topics = catalog_get_strings(row, COL_TOPICS);
		flow->keys = catalog_get_strings(row, COL_KEYS);
		flow->store_column = catalog_get_text(row, COL_STORE_COLUMN);
		flow->signature = catalog_get_text(row, COL_SIGNATURE);
		flow->is_exact = DatumGetBool(row->values[COL_IS_EXACT]);
		flow->must_reread = DatumGetBool(row->values[COL_MUST_REREAD]);
		flow->input_names = catalog_get_strings(row, COL_INPUT_NAMES);
		flows = lappend(flows, flow);
	}
	catalog_close(scan);
	return flows;
}

/* In the order they were defined, which is the order they run in. */
List *
flow_list(int32 dataset_id)
{
	CatalogScan scan;

	catalog_open(&scan, "flow", "flow_pkey");
	catalog_where(&scan, COL_DATASET_ID, Int32GetDatum(dataset_id));
	return fetch_all(&scan);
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

List *
flow_all(void)
{
	CatalogScan scan;

	catalog_open(&scan, "flow", "flow_pkey");
	return fetch_all(&scan);
}

static void
open_one(CatalogScan *scan, const Flow *flow)
{
	catalog_open(scan, "flow", "flow_pkey");
	catalog_where(scan, COL_DATASET_ID, Int32GetDatum(flow->dataset_id));
	catalog_where(scan, COL_ID, Int32GetDatum(flow->id));
}

void
flow_save(const Flow *flow)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_DATASET_ID] = Int32GetDatum(flow->dataset_id);
	row.values[COL_ID] = Int32GetDatum(flow->id);
	catalog_set_text(&row, COL_NAME, flow->name);
	row.values[COL_KIND] = CharGetDatum(flow->kind);
	row.values[COL_IS_DEFAULT] = BoolGetDatum(flow->is_default);
	catalog_set_text(&row, COL_QUERY, flow->query);
	catalog_set_text(&row, COL_DEFINITION, flow->definition);
	catalog_set_text(&row, COL_TERMS, flow->terms);
	catalog_set_text(&row, COL_SEQUENCE_BY, flow->sequence_by);
	catalog_set_text(&row, COL_APPLY_AS_DELETES, flow->apply_as_deletes);
	catalog_set_text(&row, COL_APPLY_AS_TRUNCATES, flow->apply_as_truncates);
	row.values[COL_IGNORE_NULL_UPDATES] = BoolGetDatum(flow->ignore_null_updates);
	catalog_set_strings(&row, COL_COLUMN_LIST, flow->column_list);
	catalog_set_strings(&row, COL_EXCEPT_COLUMN_LIST, flow->except_column_list);
	catalog_set_strings(&row, COL_SETTINGS, flow->settings);
	row.values[COL_DONE] = BoolGetDatum(flow->done);
	catalog_set_strings(&row, COL_TOPICS, flow->topics);
	catalog_set_strings(&row, COL_KEYS, flow->keys);
	catalog_set_text(&row, COL_STORE_COLUMN, flow->store_column);
	catalog_set_text(&row, COL_SIGNATURE, flow->signature);
	row.values[COL_IS_EXACT] = BoolGetDatum(flow->is_exact);
	row.values[COL_MUST_REREAD] = BoolGetDatum(flow->must_reread);
	catalog_set_strings(&row, COL_INPUT_NAMES, flow->input_names);

	open_one(&scan, flow);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

void
flow_delete(const Flow *flow)
{
	CatalogScan scan;

	open_one(&scan, flow);
	(void) catalog_delete_all(&scan);
}

/* Has any of these datasets a flow that runs once, and so must find its inputs complete? */
bool
flow_waits_to_run_once(List *datasets)
{
	foreach_ptr(Dataset, dataset, datasets)
	{
		foreach_ptr(Flow, flow, dataset->kind == DATASET_APPEND ? flow_list(dataset->id) : NIL)
		{
			if (flow->kind == FLOW_ONCE && !flow->done)
				return true;
		}
	}
	return false;
}
