/*
 * Making the partitions of a table that is partitioned by a list of one column.
 */
#ifndef DLT_PARTITION_H
#define DLT_PARTITION_H

#include "partitioning/partdefs.h"
#include "utils/relcache.h"

/* The values whose partitions did not fit in one transaction. */
typedef struct PendingPartitions PendingPartitions;

extern char *partition_column(Oid relid);
extern int partition_find(PartitionKey key, PartitionDesc partitions, NullableDatum value);
extern char *partition_choose_name(Oid parent, const char *value, Oid schema);
extern void partition_copy_row_security(Oid parent, Oid relid);
extern void partition_copy_identity(Oid parent, Oid relid);
extern void partition_lock_relations(Oid relid);
extern void partitions_make(Oid parent, const NullableDatum *values, int count, Oid *relids);

extern PendingPartitions *partitions_take_pending(void);
extern bool partitions_make_some(PendingPartitions *pending_partitions);

#endif
