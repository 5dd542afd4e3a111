/*
 * Checking foreign keys between datasets at the end of a refresh.
 *
 * Datasets are written one after the other.  New rows need the referenced dataset to go first and
 * deleted rows need it to go last, so no order meets a foreign key between them at every step.  The
 * server cannot defer a check out of a restricted operation.  So writers queue the rows here, and
 * the server's own trigger functions are called for them once all the datasets have been written.
 *
 * A subtransaction that is rolled back leaves its rows in the queue.  That does no harm, since a
 * check only looks at the tables as they are.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "util/compat.h"
#include "util/query.h"
#include "util/row.h"
#include "util/system.h"
#include "write/references.h"
#include "write/writer_state.h"

/* One trigger of a foreign key. */
typedef struct Check
{
	Oid root;  /* the dataset's table */
	Oid relid; /* that, or one of its partitions */
	Trigger trigger;
	Tuplestorestate *tids; /* of new referencing rows, or of old referenced ones */
} Check;

typedef struct References
{
	MemoryContext context;
	ResourceOwner owner;
	List *relids;
	List *checks;
	TupleDesc desc;
} References;

/* NULL outside a refresh. */
static References *references = NULL;

/* The tables at the other end of a table's foreign keys, whichever way they point. */
List *
references_linked_tables(Oid relid)
{
	List *relids = NIL;

	foreach_ptr(
		FormData_pg_trigger, trigger,
		system_rows(TriggerRelationId, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid, relid))
	{
		if (RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_NONE)
			relids = list_append_unique_oid(relids, trigger->tgconstrrelid);
	}
	return relids;
}

/* Put off the checks among these tables.  Call references_end() later, after an error too. */
void
references_begin(List *relids)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, NULL, INT8OID, -1, 0);
	references = palloc(sizeof(References));
	*references = (References){CurrentMemoryContext, CurrentResourceOwner, relids, NIL, desc};
}

void
references_end(void)
{
	references = NULL;
}

static bool
is_referencing(const Trigger *trigger)
{
	return RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_FK;
}

static Check *
find_check(const Trigger *trigger, Oid relid, Oid root)
{
	ResourceOwner owner = CurrentResourceOwner;
	MemoryContext previous;
	Check *check;

	foreach_ptr(Check, known, references->checks)
	{
		if (known->trigger.tgoid == trigger->tgoid)
			return known;
	}

	/* The queue has to outlive the writer, and any subtransaction that it is in. */
	previous = MemoryContextSwitchTo(references->context);
	CurrentResourceOwner = references->owner;
	check = palloc(sizeof(Check));
	*check = (Check){root, relid,
					 (Trigger){.tgoid = trigger->tgoid,
							   .tgname = pstrdup(trigger->tgname),
							   .tgfoid = trigger->tgfoid,
							   .tgtype = trigger->tgtype,
							   .tgconstrrelid = trigger->tgconstrrelid,
							   .tgconstrindid = trigger->tgconstrindid,
							   .tgconstraint = trigger->tgconstraint},
					 tuplestore_begin_heap(false, false, work_mem)};
	references->checks = lappend(references->checks, check);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(previous);
	return check;
}

/* Disable a writer's triggers that are to be put off, and return them for references_note(). */
List *
references_take_over(ResultRelInfo *info, Oid root)
{
	List *checks = NIL;

	if (references == NULL || info->ri_TrigDesc == NULL ||
		!list_member_oid(references->relids, root))
		return NIL;
	for (int i = 0; i < info->ri_TrigDesc->numtriggers; i++)
	{
		Trigger *trigger = &info->ri_TrigDesc->triggers[i];
		bool only_checks = is_referencing(trigger) || trigger->tgfoid == F_RI_FKEY_NOACTION_DEL ||
						   trigger->tgfoid == F_RI_FKEY_NOACTION_UPD;

		if (!only_checks || !writer_trigger_fires(trigger) || trigger->tgconstrrelid == root ||
			!list_member_oid(references->relids, trigger->tgconstrrelid))
			continue;
		trigger->tgenabled = TRIGGER_DISABLED;
		checks =
			lappend(checks, find_check(trigger, RelationGetRelid(info->ri_RelationDesc), root));
	}
	return checks;
}

/* Would the server check this foreign key for this change? */
static bool
is_due(Trigger *trigger, Relation table, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	if (old_row == NULL)
		return TRIGGER_FOR_INSERT(trigger->tgtype);
	if (new_row == NULL)
		return TRIGGER_FOR_DELETE(trigger->tgtype);
	if (!TRIGGER_FOR_UPDATE(trigger->tgtype))
		return false;
	if (is_referencing(trigger))
		return RI_FKey_fk_upd_check_required(trigger, table, old_row, new_row);
	return RI_FKey_pk_upd_check_required(trigger, table, old_row, new_row);
}

/* Queue the checks for a stored change.  An insert has no old row, and a delete no new one. */
void
references_note(List *checks, Relation table, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	foreach_ptr(Check, check, checks)
	{
		TupleTableSlot *row = is_referencing(&check->trigger) ? new_row : old_row;
		bool is_null = false;
		Datum tid;

		if (!is_due(&check->trigger, table, old_row, new_row))
			continue;
		tid = Int64GetDatum(tid_to_int64(&row->tts_tid));
		tuplestore_putvalues(check->tids, references->desc, &tid, &is_null);
	}
}

/* An update is checked as the insert of its new row, or as the delete of its old one. */
static void
check_row(TupleTableSlot *queued, void *arg)
{
	LOCAL_FCINFO(fcinfo, 0);
	TriggerData *call = arg;
	bool is_null;
	ItemPointerData tid = tid_from_int64(DatumGetInt64(slot_getattr(queued, 1, &is_null)));

	if (!table_tuple_fetch_row_version(call->tg_relation, &tid, SnapshotAny, call->tg_trigslot))
		return;
	InitFunctionCallInfoData(*fcinfo, NULL, 0, InvalidOid, (Node *) call, NULL);
	if (is_referencing(call->tg_trigger))
		(void) RI_FKey_check_ins(fcinfo);
	else
		(void) RI_FKey_noaction_del(fcinfo);
}

static void
run_check(Check *check)
{
	Relation table = table_open(check->relid, RowExclusiveLock);
	TriggerEvent event =
		is_referencing(&check->trigger) ? TRIGGER_EVENT_INSERT : TRIGGER_EVENT_DELETE;
	TriggerData call = {.type = T_TriggerData,
						.tg_event = event | TRIGGER_EVENT_ROW | TRIGGER_EVENT_AFTER,
						.tg_relation = table,
						.tg_trigger = &check->trigger,
						.tg_trigslot = table_slot_create(table, NULL)};

	(void) sink_drain(check->tids, references->desc, (RowSink){check_row, &call});
	tuplestore_end(check->tids);
	ExecDropSingleTupleTableSlot(call.tg_trigslot);
	table_close(table, NoLock);
}

/* Make the checks that a dataset's changes call for.  Call once for each, after the last write. */
void
references_check(Oid relid)
{
	foreach_ptr(Check, check, references->checks)
	{
		if (check->root == relid)
			run_check(check);
	}
}
