/*
 * Growing arrays of pointers.  A zeroed one is empty.
 *
 * pgdlt is short-lived, and frees nothing whose size is bounded by the project's.
 */
#ifndef PGDLT_ARRAY_H
#define PGDLT_ARRAY_H

typedef struct Array
{
	void **items;
	int count;
	int room;
} Array;

/* The loop sees items that are added while it runs.  Items must not be NULL. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares things */
#define array_each(type, item, array)                                                              \
	for (type *item = NULL, *item##_once = (type *) &item; item##_once; item##_once = NULL)        \
		for (int item##_index = 0; (item = array_at(array, item##_index)) != NULL; item##_index++)
/* NOLINTEND(bugprone-macro-parentheses) */

extern void array_add(Array *array, const void *item);
extern void array_add_unique(Array *array, const void *item);
extern void *array_at(const Array *array, int index);
extern bool array_contains(const Array *array, const void *item);

/* These are for arrays of structs whose first member is a name. */
extern void array_sort_by_name(Array *array);
extern void *array_find(const Array *sorted, const char *name);

#endif
