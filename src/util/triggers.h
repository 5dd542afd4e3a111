/*
 * Putting our triggers on users' tables.
 */
#ifndef DLT_TRIGGERS_H
#define DLT_TRIGGERS_H

#include "nodes/pg_list.h"

typedef struct TriggerSpec
{
	Oid table;
	const char *name;
	const char *function; /* in the internal schema */
	const char *argument; /* or NULL */
	int16 type;			  /* as pg_trigger.tgtype */
} TriggerSpec;

typedef enum TriggerState
{
	TRIGGER_MISSING,
	TRIGGER_OFF,	 /* disabled, or replaced by another of its name */
	TRIGGER_PART_ON, /* enabled, but not ALWAYS */
	TRIGGER_IN_PLACE
} TriggerState;

extern TriggerSpec *trigger_spec(Oid table, const char *name, const char *function,
								 const char *argument, int16 type);
extern TriggerState trigger_state(const TriggerSpec *spec);
extern void trigger_ensure(const TriggerSpec *spec);
extern bool trigger_ensure_enabled(const TriggerSpec *spec);
extern void trigger_drop(Oid table, const char *name);
extern void trigger_drop_beside_readers(Oid table, const char *name);
extern List *trigger_names(Oid table, const char *function);

#endif
