/*
 * Removing datasets and their parts.  Callers hold the dataset's lock, or have dropped its table.
 * Whatever is to be removed may be gone already.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "capture/placeholder.h"
#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/era.h"
#include "catalog/event.h"
#include "catalog/moved.h"
#include "catalog/once_rows.h"
#include "catalog/provenance.h"
#include "catalog/quarantine.h"
#include "catalog/record_key.h"
#include "catalog/sink.h"
#include "catalog/store_list.h"
#include "cdc/ledger.h"
#include "define/drop.h"
#include "define/give_way.h"
#include "define/lost.h"
#include "define/partitions.h"
#include "define/swap.h"
#include "ivm/step/state.h"
#include "pipeline/graph.h"
#include "pipeline/plan.h"
#include "shmem/wake.h"
#include "source/source.h"
#include "totals/tables.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/retry.h"
#include "util/role.h"

CHECKED_FUNCTION_INFO_V1(dlt_drop);
CHECKED_FUNCTION_INFO_V1(dlt_drop_flow);

/* Forget how far a flow has read its sources. */
void
drop_position(const Flow *flow)
{
	foreach_ptr(SourceRoutine, source, sources_all())
	{
		if (source->drop != NULL)
			source->drop(flow);
	}
	once_rows_forget(flow->id);
}

void
drop_flow(const Flow *flow)
{
	drop_position(flow);
	definition_drop(flow->definition);
	definition_drop(flow->terms);
	moved_forget(flow->id);
	flow_delete(flow);
}

/* Drop a flow of a dataset that goes on holding its rows. */
void
drop_flow_keeping_rows(const Dataset *dataset, const Flow *flow)
{
	swap_record(dataset, flow, NULL);
	drop_flow(flow);
}

void
drop_expectation(const Expectation *expectation)
{
	definition_drop(expectation->definition);
	expectation_delete(expectation);
}

void
drop_internal_tables(const Dataset *dataset)
{
	states_drop(dataset->id, 0);
	foreach_oid(relid, tables_list(dataset))
		relation_drop(relid);
	foreach_ptr(char, name, ledger_table_names(dataset))
		relation_drop(internal_relation(name));
}

/* Remove everything but the table.  The dataset's events stay on record. */
void
drop_from_catalog(const Dataset *dataset)
{
	foreach_ptr(Flow, flow, flow_list(dataset->id))
		drop_flow(flow);
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
		drop_expectation(expectation);
	placeholders_drop(dataset->id);
	(void) quarantine_clear(dataset->id);
	provenance_clear(dataset->id);
	store_list_remove(dataset->id, NULL);
	era_forget_all(dataset->id);
	record_key_forget_all(dataset->id);
	sink_delete(dataset->id);
	drop_internal_tables(dataset);
	dataset_delete(dataset->id);
	wake_for_definitions();
}

/* Drop a dataset with its table.  The caller has checked rights, or is following a cascade. */
void
drop_table(const Dataset *dataset, bool cascade)
{
	SavedRole saved;

	LockRelationOid(dataset->relid, AccessExclusiveLock);
	drop_from_catalog(dataset);
	partitions_before_drop(dataset->relid);
	role_enter_internal(&saved);
	ddl_run_sql("DROP TABLE %s%s", relation_name(dataset->relid), cascade ? " CASCADE" : "");
	role_leave(&saved);
}

/* Forget the datasets that a restore left out, whose readers would hold their logs for ever. */
void
drop_dangling_datasets(void)
{
	foreach_ptr(Dataset, dataset, dataset_dangling())
	{
		if (dataset_try_lock(dataset) != NULL)
			drop_from_catalog(dataset);
	}
}

void
drop_and_record(const Dataset *dataset, bool cascade)
{
	event_add(NULL, dataset, "info", "dropped", "the dataset was dropped", NULL);
	drop_table(dataset, cascade);
}

Datum
dlt_drop(PG_FUNCTION_ARGS)
{
	bool cascade = arg_bool(fcinfo, 1, false);
	Dataset *dataset;
	List *readers;

	RETRY_WHEN_LOCKED_OUT(fcinfo);
	access_begin("drop");
	dataset = access_open(arg_required_text(fcinfo, 0, "name"));
	if (!cascade)
		give_way_to_change(dataset->relid, InvalidAttrNumber);
	readers =
		cascade ? graph_downstream(list_make1_oid(dataset->relid)) : graph_readers(dataset->relid);
	if (readers != NIL && !cascade)
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop dataset %s, which %s reads", dataset->name,
					   ((Dataset *) linitial(readers))->name),
				errhint("Drop the reading dataset first, or add cascade => true."));

	/* Another role's datasets fare as they would under DROP TABLE ... CASCADE. */
	for (int i = list_length(readers) - 1; i >= 0; i--)
	{
		Dataset *reader = list_nth(readers, i);

		if (!relation_is_owned(reader->relid))
			continue;
		reader = dataset_lock(reader);
		if (reader == NULL)
			continue;
		ereport(NOTICE, errmsg("drop cascades to dataset %s", reader->name));
		drop_and_record(reader, true);
	}
	drop_and_record(dataset, cascade);
	PG_RETURN_VOID();
}

/* Nothing depends on a flow, so cascade has nothing to add. */
Datum
dlt_drop_flow(PG_FUNCTION_ARGS)
{
	List *names = NIL;
	Dataset *dataset;
	char *name;

	RETRY_WHEN_LOCKED_OUT(fcinfo);
	access_begin("drop_flow");
	arg_require(fcinfo, 1, "name");
	name = arg_label(fcinfo, 1, "name");
	dataset = access_open(arg_required_text(fcinfo, 0, "target"));
	if (dataset->kind != DATASET_VIEW && lost_accept(dataset, name))
	{
		plan_redefine(dataset);
		event_add(NULL, dataset, "info", "changed", psprintf("flow \"%s\" was given up", name),
				  NULL);
		PG_RETURN_VOID();
	}
	access_refuse_delivering(dataset, "change");
	if (dataset->kind == DATASET_VIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot drop the flow of materialized view %s", dataset->name),
				errhint("Drop the view itself, with dlt.drop."));
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		names = lappend(names, flow->name);
		if (strcmp(flow->name, name) != 0)
			continue;
		drop_flow_keeping_rows(dataset, flow);
		plan_redefine(dataset);
		event_add(NULL, dataset, "info", "changed", psprintf("flow \"%s\" was dropped", name),
				  NULL);
		PG_RETURN_VOID();
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("flow \"%s\" of %s does not exist", name, dataset->name),
			names != NIL ? errhint("The nearest names are: %s.", names_nearest(name, names)) : 0);
	PG_RETURN_VOID();
}
