/*
 * The indexes that a view's steps look rows up by.
 */
#ifndef DLT_INDEXES_H
#define DLT_INDEXES_H

#include "catalog/dataset.h"
#include "ivm/viewplan.h"

extern List *indexes_missing(const ViewPlan *plan, Oid owner);
extern void indexes_create_own(const ViewPlan *plan, Oid owner);
extern void indexes_create_clustering(const Dataset *dataset);

#endif
