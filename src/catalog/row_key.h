/*
 * The columns that tell the rows of a target of apply_changes apart.
 */
#ifndef DLT_CATALOG_ROW_KEY_H
#define DLT_CATALOG_ROW_KEY_H

#include "catalog/dataset.h"

/* The period of a version in a history. */
#define START_COLUMN "__start_at"
#define END_COLUMN "__end_at"

/* Their names; NIL for a dataset of another kind. */
static inline List *
dataset_row_key(const Dataset *dataset)
{
	return dataset->has_history ? lappend(list_copy(dataset->keys), START_COLUMN) : dataset->keys;
}

#endif
