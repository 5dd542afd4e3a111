/*
 * Summing up weighted rows by group, within work_mem.
 */
#ifndef DLT_GROUP_TABLE_H
#define DLT_GROUP_TABLE_H

#include "ivm/rules/group.h"

typedef struct GroupTable GroupTable;

/* Called in a memory context that is reset before the next group. */
typedef void (*GroupCallback)(GroupChange *group, void *arg);

extern GroupTable *group_table_create(const GroupRules *rules, const RowKey *key);
extern void group_table_put(GroupTable *self, TupleTableSlot *row, int64 weight);
extern void group_table_finish(GroupTable *self, GroupCallback callback, void *arg);

#endif
