/*
 * Whether rebuilding a view is cheaper than working from its changes.
 */
#ifndef DLT_COST_H
#define DLT_COST_H

#include "nodes/pg_list.h"

extern char *cost_why_rebuild(List *cursors);

#endif
