/*
 * Passing a change of columns down through the views and datasets that read them.
 */
#ifndef DLT_MIGRATE_H
#define DLT_MIGRATE_H

#include "define/detach.h"

extern void migration_finish(Migration *self);
extern bool migrate_flow(int32 dataset_id, int32 flow_id, const char *sql, List *functions,
						 const char *cause);

#endif
