/*
 * Retyping and dropping the columns of a table that datasets read.
 */
#ifndef DLT_ALTER_H
#define DLT_ALTER_H

#include "define/migrate.h"

extern void alter_before(const AlterTableStmt *statement);
extern void alter_after(const AlterTableStmt *statement);
extern bool alter_is_under_way(Oid relid);
extern void alter_dataset(Migration *migration, const Dataset *dataset, List *columns,
						  List *nulled);
extern void alter_detach_for_drop(Migration *migration, Oid relid, const char *name, bool cascades);

#endif
