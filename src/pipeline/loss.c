/*
 * Refusing to empty a table whose rows would not come back.
 *
 * A full refresh or a reset empties a streaming table.  That is safe only if its present flows gave
 * all of its rows, if their sources still hold all that those were made from, and if the streams
 * that read it start over too.
 *
 * The functions that find a loss return it as a sentence, or NULL.  emptied_ids lists the datasets
 * that are emptied together.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "nodes/makefuncs.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/member.h"
#include "capture/readers.h"
#include "catalog/copies.h"
#include "catalog/failure.h"
#include "catalog/provenance.h"
#include "cdc/snapshot_version.h"
#include "cdc/versions.h"
#include "pipeline/loss.h"
#include "pipeline/once.h"
#include "totals/tables.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

/* For running a flow's query, to see whether it still gives the rows that it gave. */
typedef struct QueryCheck
{
	const Dataset *dataset;
	const FlowPlan *plan;
	char *loss;
} QueryCheck;

/* Is the dataset, which may be NULL, one of the streaming tables that are emptied together? */
bool
loss_is_emptied(const Dataset *dataset, List *emptied_ids)
{
	return dataset != NULL && dataset_is_streaming(dataset) &&
		   list_member_int(emptied_ids, dataset->id);
}

/* Refuse to empty a dataset that a stream reads, unless that starts over too.  The verb is for the
 * message. */
void
loss_refuse_if_streamed(const Dataset *dataset, List *emptied_ids, const char *verb)
{
	Source *source = source_by_relid(dataset->relid);

	if (source == NULL)
		return;
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		/* The reading dataset is not locked, and may just have been dropped. */
		const Dataset *stream = dataset_by_id(reader->dataset_id);

		if ((reader->needs & NEED_WHOLE_ROWS) && stream != NULL &&
			!loss_is_emptied(stream, emptied_ids) && !copy_gives_way(stream->relid, dataset->relid))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot %s %s, which %s reads as a stream", verb, dataset->name,
						   stream->name),
					errhint("Select both, as with '%s+'.", dataset->name),
					failure_errschema(stream->relid));
	}
}

/* Has the table any row?  This goes by the latest snapshot, without holding up the table's writers.
 */
static bool
table_has_rows(Oid relid)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	bool has_rows = false;

	foreach_oid(member, member_list(relid))
	{
		Relation table;

		if (has_rows || dry_run_has_emptied(relid))
			break;
		table = try_table_open(member, AccessShareLock);

		if (table != NULL && table->rd_rel->relkind == RELKIND_RELATION)
		{
			TupleTableSlot *slot = table_slot_create(table, NULL);
			TableScanDesc scan = table_beginscan(table, latest, 0, NULL);

			has_rows = table_scan_getnextslot(scan, ForwardScanDirection, slot);
			ExecDropSingleTupleTableSlot(slot);
			table_endscan(scan);
		}
		if (table != NULL)
			table_close(table, AccessShareLock);
	}
	UnregisterSnapshot(latest);
	return has_rows;
}

/* The table whose rows could be lost.  For totals that is their state, which may be missing. */
static Oid
keeper_of_rows(const Dataset *dataset)
{
	if (dataset->kind == DATASET_TOTALS)
		return internal_relation(tables_name(dataset, NULL));
	return dataset->relid;
}

bool
loss_has_rows(const Dataset *dataset)
{
	Oid relid = keeper_of_rows(dataset);

	return table_has_rows(OidIsValid(relid) ? relid : dataset->relid);
}

/*
 * Call after refreshing or otherwise writing a locked dataset's table, and then save the dataset.
 * This keeps track only of the kinds that nobody else can empty.
 */
void
loss_note_rows(Dataset *dataset, int64 inserted, int64 deleted)
{
	bool has_rows = OidIsValid(dataset->filled_oid) || inserted > deleted;

	if (dataset->kind == DATASET_APPEND || dataset_delivers(dataset))
		return;

	/* The counts are of the table, and say nothing of the groups that it hides. */
	if (dataset->kind == DATASET_TOTALS || (deleted > 0 && inserted <= deleted))
		has_rows = loss_has_rows(dataset);
	dataset->filled_oid = has_rows ? dataset->relid : InvalidOid;
}

/* Have all the rows gone behind our back, as when a dump leaves out a table's data? */
bool
loss_is_emptied_unseen(const Dataset *dataset)
{
	Relation table;
	bool is_empty;

	if (!OidIsValid(dataset->filled_oid))
		return false;
	if (dataset->filled_oid != dataset->relid || dataset->kind == DATASET_TOTALS)
		return !loss_has_rows(dataset);

	/* A restored table can get its old OID by chance. */
	table = table_open(dataset->relid, AccessShareLock);
	is_empty = RelationGetNumberOfBlocks(table) == 0;
	table_close(table, NoLock);
	return is_empty;
}

/*
 * Why a view that has been restored must be rebuilt, or NULL.  Nothing tells whether an empty
 * source was empty when it was dumped, so this errs on the side of a rebuild, once.
 */
char *
loss_why_rebuild(const Dataset *view, List *flows)
{
	if (loss_is_emptied_unseen(view))
		return "its rows were missing";
	if (!OidIsValid(view->filled_oid) || view->filled_oid == view->relid)
		return NULL;
	foreach_ptr(FlowPlan, plan, flows)
	{
		foreach_ptr(Demand, demand, plan->demands)
		{
			if (!table_has_rows(demand->relid))
				return psprintf("%s was restored without rows", relation_name(demand->relid));
		}
	}
	return NULL;
}

/* A table whose foreign key would act if rows of this one were deleted, or InvalidOid. */
static Oid
find_cascade_from(Oid relid, List *emptied_ids)
{
	Relation table = try_table_open(relid, AccessShareLock);
	const TriggerDesc *triggers = table ? table->trigdesc : NULL;
	Oid referencing = InvalidOid;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if ((trigger->tgfoid == F_RI_FKEY_CASCADE_DEL || trigger->tgfoid == F_RI_FKEY_SETNULL_DEL ||
			 trigger->tgfoid == F_RI_FKEY_SETDEFAULT_DEL) &&
			!loss_is_emptied(dataset_by_relid(trigger->tgconstrrelid), emptied_ids))
			referencing = trigger->tgconstrrelid;
	}
	if (table != NULL)
		table_close(table, AccessShareLock);
	return referencing;
}

/*
 * Find a foreign key whose ON DELETE action would change another table.  A refresh would bring back
 * this table's rows, but not undo that action.
 */
char *
loss_find_cascade(const Dataset *dataset, List *emptied_ids)
{
	foreach_oid(member, member_list(dataset->relid))
	{
		Oid referencing = find_cascade_from(member, emptied_ids);

		if (OidIsValid(referencing) && referencing != dataset->relid && loss_has_rows(dataset))
			return psprintf(
				"Emptying it would set off the ON DELETE action of a foreign key of %s.",
				relation_name(referencing));
	}
	return NULL;
}

static char *
describe_provenance(const Provenance *entry)
{
	switch (entry->kind)
	{
		case PROVENANCE_USER:
			return "It holds rows that were not written by a flow.";
		case PROVENANCE_FORMER_INPUT:
			if (entry->query != NULL)
				return psprintf("It holds rows from flow \"%s\", which has been dropped.",
								entry->flow);
			return psprintf("It holds rows from %s, which flow \"%s\" no longer reads.",
							entry->input ? entry->input : "a query", entry->flow);
		case PROVENANCE_UNKNOWN:
			return "It holds rows that the record of its refreshes does not account for.";
		case PROVENANCE_LOST_FLOW:
		case PROVENANCE_UNEVEN:
			break;
	}
	return NULL;
}

static char *
find_in_provenance(const Dataset *dataset)
{
	foreach_ptr(Provenance, entry, provenance_list(dataset->id))
	{
		char *loss = describe_provenance(entry);

		if (loss != NULL)
			return loss_has_rows(dataset) ? loss : NULL;
	}
	return NULL;
}

static char *
find_in_snapshot(const Dataset *dataset, const FlowPlan *plan)
{
	Query *first_row = copyObjectImpl(plan->query);

	if (dataset->has_history && versions_have_past(dataset))
		return psprintf("It holds past versions, and flow \"%s\" can read only the present rows.",
						plan->flow->name);
	if (first_row->limitCount == NULL)
		query_limit_to_one(first_row);
	if (loss_has_rows(dataset) && query_run(first_row, NULL, sink_to_nowhere()) == 0)
		return psprintf("The snapshot of flow \"%s\" is empty.", plan->flow->name);
	return NULL;
}

static void
check_query(void *arg)
{
	QueryCheck *check = arg;

	if (check->plan->flow->kind == FLOW_SNAPSHOT)
		check->loss = find_in_snapshot(check->dataset, check->plan);
	else
		check->loss = once_find_loss(check->plan);
}

/* The first loss that is found.  The cheap tests come first. */
char *
loss_find_in_flows(const Dataset *dataset, List *flows, List *emptied_ids)
{
	char *loss = loss_find_cascade(dataset, emptied_ids);

	if (loss == NULL)
		loss = find_in_provenance(dataset);
	if (loss != NULL)
		return loss;
	foreach_ptr(FlowPlan, plan, flows)
	{
		QueryCheck check = {dataset, plan};

		sources_act_for_flow(dataset, plan->flow, NIL, check_query, &check);
		if (check.loss != NULL)
			return check.loss;
	}
	foreach_ptr(SourceRoutine, source, sources_all())
	{
		if (loss == NULL && source->find_loss != NULL)
			loss = source->find_loss(dataset, flows, emptied_ids);
	}
	return loss;
}

/* A full refresh compares versions as it applies the snapshot, but a reset forgets the last one. */
static char *
find_older_snapshot(const Dataset *dataset, List *flows)
{
	foreach_ptr(FlowPlan, plan, flows)
	{
		SavedRole saved;
		bool is_older;

		if (plan->flow->kind != FLOW_SNAPSHOT || !loss_has_rows(dataset))
			continue;
		role_enter(dataset->owner, plan->flow->settings, &saved);
		is_older = snapshot_version_is_older(dataset, plan->flow, plan->query);
		role_leave(&saved);
		if (is_older)
			return psprintf("The snapshot of flow \"%s\" is older than the last.",
							plan->flow->name);
	}
	return NULL;
}

/*
 * What would be lost for good if a dataset were reset now.  The caller has locked it.  Its own
 * writers are locked out from here on, so that they add nothing meanwhile.
 */
char *
loss_find(const Dataset *dataset, List *emptied_ids)
{
	List *flows;
	char *loss;

	if (!dataset_is_streaming(dataset))
		return loss_find_cascade(dataset, emptied_ids);
	if (flow_find_stalled(dataset->id) != NULL && loss_has_rows(dataset))
		return psprintf("Flow \"%s\" cannot run, so its sources may not give its rows again.",
						flow_find_stalled(dataset->id)->name);
	LockRelationOid(dataset->relid, dry_run_lock_mode(ExclusiveLock));
	PushActiveSnapshot(GetLatestSnapshot());
	flows = plan_build(dataset);
	loss = loss_find_in_flows(dataset, flows, emptied_ids);
	if (loss == NULL)
		loss = find_older_snapshot(dataset, flows);
	PopActiveSnapshot();
	return loss;
}

/* Raise the error for a loss, unless that is NULL.  The verb is for the message. */
void
loss_refuse(const Dataset *dataset, const char *verb, const char *loss)
{
	if (loss != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot %s %s without losing rows", verb, dataset->name),
				errdetail("%s", loss),
				errhint("To rebuild from what is left, add allow_loss => true."));
}

/*
 * full_ids lists the datasets that are refreshed fully, perhaps with this one.  The caller has
 * locked and planned it, and pushed the snapshot that it will be read under.
 */
void
loss_check(const Dataset *dataset, List *flows, List *full_ids, bool allow_loss)
{
	if (!loss_is_emptied(dataset, full_ids))
		return;
	loss_refuse_if_streamed(dataset, full_ids, "fully refresh");
	if (!allow_loss)
		loss_refuse(dataset, "fully refresh", loss_find_in_flows(dataset, flows, full_ids));
}
