/*
 * Retyping and dropping the columns of a table that datasets read.
 */
#ifndef DLT_ALTER_H
#define DLT_ALTER_H

#include "lib/ilist.h"

#include "define/detach.h"

/* A user's command between its two event triggers, or with no statement one of our own. */
typedef struct Alteration
{
	dlist_node link;
	const AlterTableStmt *statement;
	MemoryContext context;
	MemoryContextCallback callback;
	Oid relid;
	Migration *migration;
	List *retypings;
} Alteration;

extern Alteration *alteration_open(const AlterTableStmt *statement, Oid relid);
extern Alteration *alteration_find(const AlterTableStmt *statement);

extern bool alter_is_plain_cast(const Node *using, const Column *column);
extern List *alter_begin_retyping(Migration *migration, Oid relid, const Column *column,
								  Node *using);
extern void alter_finish_retypings(Oid relid, List *retypings);
extern bool alter_is_under_way(Oid relid);
extern void alter_dataset(Migration *migration, const Dataset *dataset, List *columns,
						  List *nulled);
extern void alter_detach_for_drop(Migration *migration, Oid relid, const char *name, bool cascades);

#endif
