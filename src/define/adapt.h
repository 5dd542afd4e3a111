/*
 * Bringing one dataset into line with what its flows read.
 */
#ifndef DLT_ADAPT_H
#define DLT_ADAPT_H

#include "define/detach.h"

extern void adapt_dataset(Migration *migration, Dataset *dataset, List *readers);
extern void adapt_terms(const Dataset *dataset, Flow *flow, Query *old_terms);
extern const char *adapt_way_on(const Flow *flow);

#endif
