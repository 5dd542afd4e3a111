/*
 * The open stores of feeds.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "catalog/store_list.h"
#include "catalog/table.h"
#include "util/compat.h"

enum
{
	COL_DATASET_ID,
	COL_NAME
};

static void
open_roster(CatalogScan *scan, int32 dataset_id, const char *name)
{
	catalog_open(scan, "roster", "roster_pkey");
	catalog_where(scan, COL_DATASET_ID, Int32GetDatum(dataset_id));
	if (name != NULL)
		catalog_where(scan, COL_NAME, CStringGetTextDatum(name));
}

/* In the order of their bytes.  Without a snapshot, the latest. */
List *
store_list_get(int32 dataset_id, Snapshot snapshot)
{
	List *names = NIL;
	CatalogScan scan;

	open_roster(&scan, dataset_id, NULL);
	scan.snapshot = snapshot;
	while (catalog_next(&scan))
		names = lappend(names, catalog_get_text(&scan.row, COL_NAME));
	catalog_close(&scan);
	return names;
}

bool
store_list_has(int32 dataset_id, const char *name)
{
	CatalogScan scan;
	bool is_there;

	open_roster(&scan, dataset_id, name);
	is_there = catalog_next(&scan);
	catalog_close(&scan);
	return is_there;
}

/* One name, or with NULL all. */
void
store_list_remove(int32 dataset_id, const char *name)
{
	CatalogScan scan;

	open_roster(&scan, dataset_id, name);
	(void) catalog_delete_all(&scan);
}

static void
add(int32 dataset_id, const char *name)
{
	CatalogRow row = {{Int32GetDatum(dataset_id), CStringGetTextDatum(name)}};
	CatalogScan scan;

	open_roster(&scan, dataset_id, name);
	catalog_insert(&scan, &row);
	catalog_close(&scan);
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/* Make the set these names, which may repeat.  Returns how many came or went. */
int
store_list_set(int32 dataset_id, List *names)
{
	List *old = store_list_get(dataset_id, NULL);
	const char *last = NULL;
	int changes = 0;
	int next = 0;

	names = list_copy(names);
	list_sort(names, compare_names);
	foreach_ptr(char, name, names)
	{
		if (last != NULL && strcmp(name, last) == 0)
			continue;
		for (; next < list_length(old) && strcmp(list_nth(old, next), name) < 0; changes++)
			store_list_remove(dataset_id, list_nth(old, next++));
		if (next < list_length(old) && strcmp(list_nth(old, next), name) == 0)
			next++;
		else
		{
			add(dataset_id, name);
			changes++;
		}
		last = name;
	}
	for (; next < list_length(old); changes++)
		store_list_remove(dataset_id, list_nth(old, next++));
	return changes;
}
