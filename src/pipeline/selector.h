/*
 * Selectors: lists of datasets, pipelines and schemas.
 */
#ifndef DLT_SELECTOR_H
#define DLT_SELECTOR_H

#include "catalog/dataset.h"

typedef struct Selection
{
	List *datasets;
	Bitmapset *ids;
	Bitmapset *named_ids; /* of those that were named outright */
} Selection;

extern Selection selector_resolve(const char *selector, bool must_own);

#endif
