/*
 * The tables that make up a source, and their triggers.
 */
#ifndef DLT_MEMBER_H
#define DLT_MEMBER_H

#include "storage/lockdefs.h"

#include "catalog/source.h"

extern List *member_list(Oid root);
extern List *member_ancestors(Oid relid);
extern bool member_is_detaching(Oid root);
extern List *member_primary_key(Oid root);
extern char *member_why_no_log(Oid root);
extern void member_lock_for_reading(Oid root, List *members);
extern void member_lock_set(const Source *source);

extern char *member_row_trigger_name(int32 source_id);
extern bool member_has_triggers(int32 source_id, Oid root, Oid member);
extern void member_add_triggers(int32 source_id, Oid root, Oid member);
extern bool member_enable_triggers(int32 source_id, Oid root, Oid member);
extern void member_drop_triggers(int32 source_id, Oid member);
extern void member_drop_last_triggers(int32 source_id, Oid member);
extern List *member_trigger_sources(Oid member);
extern int32 trigger_name_to_source(const char *name);

#endif
