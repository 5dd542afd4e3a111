/*
 * The size of the server's lock table.
 */
#ifndef DLT_SLOTS_H
#define DLT_SLOTS_H

#include "utils/resowner.h"

extern int64 slots_available(void);
extern int slots_hint(int64 needed);
extern void slots_expect_writing(Oid relid, int partitions);
extern void slots_expect_reading(Oid relid, int partitions);
extern int64 slots_expect_making(Oid relid, int64 relations);
extern void slots_explain_error(void *arg);

extern ResourceOwner slots_borrow(void);
extern void slots_give_back(ResourceOwner outer);

#endif
