/*
 * Watching users' own writes to datasets.  Our own writers do not fire this trigger.
 *
 * Most datasets refuse such writes.  An append-only table takes them, and we record that it did,
 * since no flow could bring those rows back.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "commands/dbcommands.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/member.h"
#include "catalog/flow.h"
#include "catalog/provenance.h"
#include "define/guard.h"
#include "util/compat.h"
#include "util/protect.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/restore.h"
#include "util/role.h"
#include "util/system.h"
#include "util/triggers.h"

PG_FUNCTION_INFO_V1(dlt_guard);

/*
 * Give the table the trigger that its kind calls for.  A row trigger also fires under logical
 * replication, and the server clones it to each partition.  A statement trigger has to be put on
 * each of a feed's.
 */
void
guard_set(const Dataset *dataset)
{
	if (dataset->kind == DATASET_APPEND)
	{
		trigger_ensure(trigger_spec(dataset->relid, GUARD_TRIGGER, "guard", NULL,
									TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_ROW | TRIGGER_TYPE_INSERT |
										TRIGGER_TYPE_UPDATE));
		return;
	}
	foreach_oid(relid, member_list(dataset->relid))
		trigger_ensure(trigger_spec(relid, GUARD_TRIGGER, "guard", NULL,
									TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_EVENT_MASK));
}

/*
 * Undo what ENABLE or DISABLE TRIGGER has done to any trigger of ours.  A restore with
 * --disable-triggers does both before it has loaded the catalog, so ours are known by their
 * functions alone.
 */
void
guard_keep_triggers_enabled(Oid relid)
{
	foreach_oid(member, member_list(relid))
	{
		foreach_ptr(FormData_pg_trigger, trigger,
					system_rows(TriggerRelationId, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid,
								member))
		{
			SavedRole saved;

			if (trigger->tgenabled == TRIGGER_FIRES_ALWAYS ||
				get_func_namespace(trigger->tgfoid) != internal_schema())
				continue;
			role_enter_internal(&saved);
			ddl_run_sql("ALTER TABLE %s ENABLE ALWAYS TRIGGER %s", relation_name(member),
						quote_identifier(NameStr(trigger->tgname)));
			role_leave(&saved);
		}
	}
}

/*
 * A dump is about to load one of our own tables.  A second catalog cannot be laid over the first;
 * and after a mere error the restore would go on to set our sequences, so this ends the session.
 */
static void
admit_restore(void)
{
	if (!restore_is_loading_rows() && dataset_all() != NIL && !restore_is_under_way())
		ereport(
			FATAL, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot restore the data of dlt into database \"%s\", which has datasets",
				   get_database_name(MyDatabaseId)),
			errhint("Restore with --clean, or into an empty database.  To load only the rows of "
					"your own tables, select those with --table or --schema."));
	restore_begin();
}

static void
admit_own_rows(const Dataset *dataset)
{
	if (restore_runs_here() && !restore_has_begun() && flow_list(dataset->id) != NIL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot restore rows into dataset %s", dataset->name),
			errdetail("Its flows have positions of their own, and would load those rows again."),
			errhint("Restore with --clean, or into an empty database.  To add the rows all the "
					"same, restore them elsewhere and insert them from there."));
	provenance_note_user(dataset->id);
}

static const char *
how_to_change(const Dataset *dataset)
{
	if (dataset->kind == DATASET_KEYED)
		return "Send it an event, or remove rows with dlt.purge.";
	if (dataset->kind == DATASET_TOTALS)
		return "Add rows to its source, or remove groups with dlt.purge.";
	return "Change the tables that it reads, and refresh it.";
}

static void
check_write(Oid relid)
{
	/* In a schema-only copy of a database, the table is no dataset. */
	const Dataset *dataset = dataset_by_relid(llast_oid(member_ancestors(relid)));

	if (dataset == NULL || restore_is_loading_rows())
		return;
	if (dataset->kind == DATASET_APPEND)
		admit_own_rows(dataset);
	else
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot change %s, which is a %s", dataset->name,
					   dataset_kind_name(dataset->kind)),
				errhint("%s", how_to_change(dataset)));
}

Datum
dlt_guard(PG_FUNCTION_ARGS)
{
	const TriggerData *data = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is only for the triggers that dlt creates"));

	if (protect_check_writer(RelationGetRelid(data->tg_relation)))
	{
		if (restore_runs_here() && TRIGGER_FIRED_BY_INSERT(data->tg_event))
			admit_restore();
		return PointerGetDatum(NULL);
	}

	/* Once is enough for a statement; fn_extra lasts that long. */
	if (fcinfo->flinfo->fn_extra == NULL)
		check_write(RelationGetRelid(data->tg_relation));
	fcinfo->flinfo->fn_extra = fcinfo->flinfo;

	if (!TRIGGER_FIRED_FOR_ROW(data->tg_event))
		return PointerGetDatum(NULL);
	return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(data->tg_event) ? data->tg_newtuple :
																	 data->tg_trigtuple);
}
