/*
 * Adding the columns that a flow's sources have gained.
 */
#ifndef DLT_GROWTH_GROWTH_H
#define DLT_GROWTH_GROWTH_H

#include "nodes/pg_list.h"

extern void grow_columns(List *gains);
extern void grow_columns_briefly(List *gains, int timeout_ms);
extern bool grow_columns_in_task(List *gains);

#endif
