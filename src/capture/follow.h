/*
 * Keeping capture in step with DDL on sources.
 */
#ifndef DLT_FOLLOW_H
#define DLT_FOLLOW_H

#include "nodes/pg_list.h"

extern void follow_membership(Oid relid);
extern void follow_before_drop(Oid relid);
extern void follow_dropped_table(Oid relid);
extern void follow_dropped_trigger(const char *name, Oid relid);
extern void follow_altered_triggers(Oid relid);
extern void follow_dropped_column(Oid relid, const char *name);
extern void follow_altered_columns(Oid relid);
extern void follow_renamed_column(Oid relid, const char *from, const char *to);
extern void follow_rewrite(Oid relid, bool changes_values);

#endif
