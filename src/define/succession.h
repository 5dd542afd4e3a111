/*
 * Having flows follow the names of the relations that they read.
 */
#ifndef DLT_SUCCESSION_H
#define DLT_SUCCESSION_H

#include "nodes/pg_list.h"

extern void succession_expect(void);
extern void succession_follow_now(void);
extern void succession_settle_own(void);
extern void succession_catch_up(List *datasets);

#endif
