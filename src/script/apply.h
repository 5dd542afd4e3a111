/*
 * Making one dataset what a script says of it.
 */
#ifndef DLT_SCRIPT_APPLY_H
#define DLT_SCRIPT_APPLY_H

#include "script/script.h"

extern Oid apply_find_relation(const ScriptItem *item);
extern Dataset *apply_find_dataset(const ScriptItem *item);
extern bool apply_declares_flow(const ScriptItem *item, const Flow *stored);
extern void apply_dataset(Script *script, const ScriptItem *item);
extern void apply_comment(Oid relid, AttrNumber column, const char *comment);

#endif
