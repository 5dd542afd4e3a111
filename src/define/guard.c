/*
 * Keeping users' writes out of the tables that only a refresh may write.  Our own writers do not
 * fire this trigger.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "utils/rel.h"

#include "capture/member.h"
#include "define/guard.h"
#include "util/compat.h"
#include "util/protect.h"
#include "util/triggers.h"

PG_FUNCTION_INFO_V1(dlt_guard);

static TriggerSpec *
guard_trigger(Oid relid)
{
	return trigger_spec(relid, GUARD_TRIGGER, "guard", NULL,
						TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_EVENT_MASK);
}

/* Add or remove the trigger, as the dataset's kind calls for.  A feed's partitions have it too. */
void
guard_set(const Dataset *dataset)
{
	if (dataset->kind == DATASET_APPEND)
		trigger_drop(dataset->relid, GUARD_TRIGGER);
	foreach_oid(relid, dataset->kind != DATASET_APPEND ? member_list(dataset->relid) : NIL)
		trigger_ensure(guard_trigger(relid));
}

void
guard_keep_enabled(const Dataset *dataset)
{
	foreach_oid(relid, dataset->kind != DATASET_APPEND ? member_list(dataset->relid) : NIL)
		(void) trigger_ensure_enabled(guard_trigger(relid));
}

Datum
dlt_guard(PG_FUNCTION_ARGS)
{
	Dataset *dataset;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is only for the triggers that dlt creates"));
	if (protect_check_writer(RelationGetRelid(((TriggerData *) fcinfo->context)->tg_relation)))
		return PointerGetDatum(NULL);

	/* In a schema-only copy of a database, the table is no dataset. */
	dataset = dataset_by_relid(llast_oid(
		member_ancestors(RelationGetRelid(((TriggerData *) fcinfo->context)->tg_relation))));
	if (dataset != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot change %s, which is a %s", dataset->name,
					   dataset_kind_name(dataset->kind)),
				dataset->kind != DATASET_KEYED ?
					errhint("Change the tables that it reads, and refresh it.") :
					errhint("Send it an event, or remove rows with dlt.purge."));
	return PointerGetDatum(NULL);
}
