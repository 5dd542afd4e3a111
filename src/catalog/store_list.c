/*
 * The open stores of feeds.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "catalog/store_list.h"
#include "catalog/table.h"
#include "util/compat.h"

/* A row of the table roster. */
typedef struct OpenStore
{
	int32 dataset_id;
	char *name;
} OpenStore;

static const CatalogColumn store_columns[] = {
	{"dataset_id", COLUMN_INT32, MEMBER(OpenStore, dataset_id)},
	{"name", COLUMN_TEXT, MEMBER(OpenStore, name)},
};

static CatalogTable store_table = {"roster", "roster_pkey", ROWS_OF(OpenStore, store_columns)};

/* A feed's stores in the order of their names' bytes, by this snapshot or with NULL the latest. */
List *
store_list_get(int32 dataset_id, Snapshot snapshot)
{
	List *names = NIL;
	CatalogScan scan;
	OpenStore store;

	catalog_open_for(&scan, &store_table, dataset_id, NULL);
	scan.snapshot = snapshot;
	while (catalog_next(&scan, &store))
		names = lappend(names, store.name);
	catalog_close(&scan);
	return names;
}

bool
store_list_has(int32 dataset_id, const char *name)
{
	return catalog_find(&store_table, dataset_id, name) != NULL;
}

/* Remove one store of a feed, or with NULL all. */
void
store_list_remove(int32 dataset_id, const char *name)
{
	(void) catalog_forget(&store_table, dataset_id, name);
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/*
 * Make these names, which may repeat, the feed's stores, by merging them with the stored ones in
 * sorted order.  Returns how many came or went.
 */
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
			catalog_insert(&store_table, &(OpenStore){dataset_id, name});
			changes++;
		}
		last = name;
	}
	for (; next < list_length(old); changes++)
		store_list_remove(dataset_id, list_nth(old, next++));
	return changes;
}
