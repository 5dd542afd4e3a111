/*
 * Growing arrays of pointers.
 */
#include "postgres_fe.h"

#include "cli/util/array.h"

void
array_add(Array *array, const void *item)
{
	if (array->count == array->room)
	{
		array->room = Max(array->room * 2, 4);
		array->items = pg_realloc(array->items, sizeof(void *) * array->room);
	}
	array->items[array->count++] = (void *) item;
}

void
array_add_unique(Array *array, const void *item)
{
	if (!array_contains(array, item))
		array_add(array, item);
}

/* NULL if the index is out of range. */
void *
array_at(const Array *array, int index)
{
	return index >= 0 && index < array->count ? array->items[index] : NULL;
}

bool
array_contains(const Array *array, const void *item)
{
	for (int i = 0; i < array->count; i++)
	{
		if (array->items[i] == item)
			return true;
	}
	return false;
}

static int
compare_names(const void *a, const void *b)
{
	return strcmp(**(const char **const *) a, **(const char **const *) b);
}

void
array_sort_by_name(Array *array)
{
	if (array->count > 1)
		qsort(array->items, array->count, sizeof(void *), compare_names);
}

/* NULL if no item has that name. */
void *
array_find(const Array *sorted, const char *name)
{
	const void *key = &name;
	void **found = sorted->count == 0 ?
					   NULL :
					   bsearch(&key, sorted->items, sorted->count, sizeof(void *), compare_names);

	return found ? *found : NULL;
}
