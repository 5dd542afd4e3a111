/*
 * Bound queries, stored as views.
 */
#ifndef DLT_DEFINITION_H
#define DLT_DEFINITION_H

#include "nodes/parsenodes.h"

#include "catalog/dataset.h"

extern char *definition_store(const Dataset *dataset, const char *label, const Query *query);
extern void definition_replace_query(Oid view, Query *query);
extern Query *definition_load(const char *name);
extern Query *definition_peek(const char *name);
extern bool definition_same(const Query *a, const Query *b);
extern bool definition_equals(const char *name, const Query *query);
extern void definition_drop(const char *name);
extern List *definition_relations(Oid view);
extern bool definition_calls(const char *name, Oid function);
extern List *definition_users(Oid relid, AttrNumber column);

extern Query *view_query(Oid view);

#endif
