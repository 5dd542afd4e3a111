/*
 * Acting as another role, under known settings.
 */
#ifndef DLT_ROLE_H
#define DLT_ROLE_H

#include "nodes/pg_list.h"

#define INTERNAL_SCHEMA "dlt_internal"

typedef struct SavedRole
{
	Oid user;
	int security_context;
	int guc_level;
} SavedRole;

extern List *role_current_settings(void);
extern void role_enter(Oid role, List *settings, SavedRole *saved);
extern void role_enter_internal(SavedRole *saved);
extern void guc_override(const char *name, const char *value);
extern void guc_use_portable_styles(void);
extern void role_leave(const SavedRole *saved);

extern Oid internal_schema(void);
extern Oid internal_relation(const char *name);
extern Oid internal_function(const char *name);
extern List *role_mapping_options(Oid role, Oid server);

#endif
