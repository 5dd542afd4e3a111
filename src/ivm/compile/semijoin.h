/*
 * Telling rows by whether other rows match them.
 */
#ifndef DLT_SEMIJOIN_H
#define DLT_SEMIJOIN_H

#include "ivm/compile/join.h"

extern bool condition_is_plain(Node *condition);
extern bool semijoin_is_keyed(List *other_columns, List *conditions);
extern Node *semijoin_flag(InnerJoin *join, Rows *other, List *conditions, List *later);
extern void semijoin_filter(InnerJoin *join, Rows *other, List *conditions, MatchMode mode,
							List *later);

#endif
