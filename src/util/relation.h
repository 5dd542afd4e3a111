/*
 * Small questions about relations, and upkeep of the ones that we create.
 */
#ifndef DLT_RELATION_H
#define DLT_RELATION_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/relcache.h"

extern char *relation_name(Oid relid);
extern Oid relation_owner(Oid relid);
extern bool relation_is_owned(Oid relid);
extern bool relation_is_visible(Oid relid);
extern void relation_require_rights(Oid relid, Oid role, uint64 rights);
extern TupleDesc relation_columns(Oid relid);
extern bool relation_is_empty(Oid relid);
extern double relation_estimate_rows(Oid relid);
extern double relation_estimate_distinct(Oid relid, AttrNumber column, double rows);
extern List *relation_primary_key(Oid relid);
extern bool relation_is_newer_than_snapshot(Oid relid);
extern void relation_refuse_if_being_written(Oid relid);
extern void relation_try_index(Oid relid, const char *definition);
extern bool relation_try_delete(Relation relation, ItemPointer row);

extern Oid relation_create_internal(const char *name, TupleDesc desc, const char *more,
									const char *options);
extern void relation_revoke_grants(Oid relid);
extern void relation_make_private(Oid relid);
extern void relation_attach_to(Oid relid, Oid owner_relid);
extern void object_drop(Oid catalog, Oid object);
extern void relation_drop(Oid relid);

#endif
