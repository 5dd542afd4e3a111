/*
 * Putting our triggers on users' tables.  They are ordinary triggers, so that pg_dump keeps
 * them, and enabled ALWAYS, so that they fire under replication too.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_trigger.h"
#include "commands/comment.h"
#include "nodes/value.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"

#include "util/compat.h"
#include "util/dry_run.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/system.h"
#include "util/triggers.h"

TriggerSpec *
trigger_spec(Oid table, const char *name, const char *function, const char *argument, int16 type)
{
	TriggerSpec *spec = palloc(sizeof(TriggerSpec));

	*spec = (TriggerSpec){table, name, function, argument, type};
	return spec;
}

/* The fixed part of each of a table's rows in pg_trigger.  The table need not be locked. */
static List *
triggers_of(Oid table)
{
	return system_rows(TriggerRelationId, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid, table);
}

static Form_pg_trigger
find(Oid table, const char *name)
{
	foreach_ptr(FormData_pg_trigger, trigger, triggers_of(table))
	{
		if (strcmp(NameStr(trigger->tgname), name) == 0)
			return trigger;
	}
	return NULL;
}

TriggerState
trigger_state(const TriggerSpec *spec)
{
	Form_pg_trigger trigger = find(spec->table, spec->name);

	if (trigger == NULL)
		return TRIGGER_MISSING;
	if (trigger->tgfoid != internal_function(spec->function) || trigger->tgtype != spec->type ||
		trigger->tgenabled == TRIGGER_DISABLED)
		return TRIGGER_OFF;
	return trigger->tgenabled == TRIGGER_FIRES_ALWAYS ? TRIGGER_IN_PLACE : TRIGGER_PART_ON;
}

static void
create(const TriggerSpec *spec)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	SavedRole saved;

	if (dry_run_spares(spec->table))
		return;
	statement->replace = true;
	statement->trigname = pstrdup(spec->name);
	statement->funcname = list_make1(makeString(pstrdup(spec->function)));
	statement->args = spec->argument ? list_make1(makeString(pstrdup(spec->argument))) : NIL;
	statement->row = TRIGGER_FOR_ROW(spec->type);
	statement->timing = spec->type & TRIGGER_TYPE_TIMING_MASK;
	statement->events = spec->type & TRIGGER_TYPE_EVENT_MASK;

	role_enter_internal(&saved);
	(void) CreateTriggerFiringOn(statement, NULL, spec->table, InvalidOid, InvalidOid, InvalidOid,
								 internal_function(spec->function), InvalidOid, NULL, false, false,
								 TRIGGER_FIRES_ALWAYS);
	role_leave(&saved);
	CommandCounterIncrement();
}

/* Create or replace the trigger unless it is in place.  The caller has checked the rights. */
void
trigger_ensure(const TriggerSpec *spec)
{
	if (trigger_state(spec) != TRIGGER_IN_PLACE)
		create(spec);
}

/*
 * Put a trigger right, and return whether it was off.  A missing one is left missing: a restore
 * may be about to create it, after loading the table.
 */
bool
trigger_ensure_enabled(const TriggerSpec *spec)
{
	TriggerState state = trigger_state(spec);

	if (state == TRIGGER_OFF || state == TRIGGER_PART_ON)
		create(spec);
	return state == TRIGGER_OFF;
}

void
trigger_drop(Oid table, const char *name)
{
	Form_pg_trigger trigger = find(table, name);

	if (trigger == NULL || dry_run_spares(table))
		return;
	object_drop(TriggerRelationId, trigger->oid);

	/* The table stays locked, and thousands of partitions leave no slots to spare. */
	UnlockDatabaseObject(TriggerRelationId, trigger->oid, 0, AccessExclusiveLock);
}

/*
 * Drop a trigger without blocking the table's readers.  The caller has locked out its writers.
 *
 * The server's own way blocks readers too, lest pg_dump fail to describe a trigger that it has
 * seen.  So the caller must also drop, in this transaction, a table that such a dump has locked.
 */
void
trigger_drop_beside_readers(Oid table, const char *name)
{
	Form_pg_trigger trigger = find(table, name);
	Relation catalog;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	if (trigger == NULL || dry_run_spares(table))
		return;
	catalog = table_open(TriggerRelationId, RowExclusiveLock);
	ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(trigger->oid));
	scan = systable_beginscan(catalog, TriggerOidIndexId, true, NULL, 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
		CatalogTupleDelete(catalog, &tuple->t_self);
	systable_endscan(scan);
	table_close(catalog, RowExclusiveLock);

	(void) deleteDependencyRecordsFor(TriggerRelationId, trigger->oid, false);
	DeleteComments(trigger->oid, TriggerRelationId, 0);
	CacheInvalidateRelcacheByRelid(table);
	CommandCounterIncrement();
}

/* The names of a table's triggers that call one of our functions. */
List *
trigger_names(Oid table, const char *function)
{
	List *names = NIL;

	foreach_ptr(FormData_pg_trigger, trigger, triggers_of(table))
	{
		if (trigger->tgfoid == internal_function(function))
			names = lappend(names, NameStr(trigger->tgname));
	}
	return names;
}
