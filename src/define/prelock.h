/*
 * Locking a source together with the datasets that retyping its column is likely to alter.
 */
#ifndef DLT_DEFINE_PRELOCK_H
#define DLT_DEFINE_PRELOCK_H

#include "nodes/parsenodes.h"

extern void prelock_for_retyping(const AlterTableStmt *statement);

#endif
