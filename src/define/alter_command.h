/*
 * Following a user's ALTER TABLE that retypes or drops columns.
 */
#ifndef DLT_DEFINE_ALTER_COMMAND_H
#define DLT_DEFINE_ALTER_COMMAND_H

#include "nodes/parsenodes.h"

extern void alter_before(const AlterTableStmt *statement);
extern void alter_after(const AlterTableStmt *statement);

#endif
