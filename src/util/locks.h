/*
 * The size of the server's lock table.
 */
#ifndef DLT_UTIL_LOCKS_H
#define DLT_UTIL_LOCKS_H

#include "utils/resowner.h"

extern int64 locks_available(void);
extern int locks_hint(int64 needed);
extern void locks_expect_writing(Oid relid, int partitions);
extern void locks_expect_reading(Oid relid, int partitions);
extern int64 locks_expect_making(Oid relid, int64 relations);
extern void locks_expect_datasets(int datasets);
extern void locks_explain_error(void *arg);

extern ResourceOwner locks_borrow(void);
extern void locks_give_back(ResourceOwner outer);

#endif
