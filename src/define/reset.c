/*
 * Taking a streaming table back to before its first refresh.
 *
 * Unlike a full refresh this loads nothing, so it is quick enough for a transaction that holds the
 * locks of a definition.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "capture/readers.h"
#include "catalog/access.h"
#include "catalog/event.h"
#include "catalog/once_rows.h"
#include "catalog/provenance.h"
#include "cdc/ledger.h"
#include "define/common.h"
#include "define/drop.h"
#include "define/gaps.h"
#include "define/reset.h"
#include "define/reshape.h"
#include "pipeline/loss.h"
#include "pipeline/selector.h"
#include "source/source.h"
#include "totals/tables.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/extension.h"
#include "util/relation.h"
#include "util/retry.h"
#include "util/role.h"
#include "write/checker.h"

CHECKED_FUNCTION_INFO_V1(dlt_reset);

/*
 * Like drop_position(), but the flow keeps its readers.  Making them anew would need a moment
 * at which no one writes its tables, and a transaction of its own.
 */
static void
rewind_position(const Flow *flow)
{
	PushActiveSnapshot(GetLatestSnapshot());
	readers_restart(flow->id);
	PopActiveSnapshot();
	foreach_ptr(SourceRoutine, source, sources_all())
	{
		if (source != &table_source && source->drop != NULL)
			source->drop(flow);
	}
	once_rows_forget(flow->id);
}

/*
 * Empty a dataset and forget its positions.  The caller has locked it, acts as its owner, and goes
 * on to define_settle().
 */
void
reset_rows(Dataset *dataset, const char *message)
{
	gaps_note(dataset);
	reshape_empty(dataset);
	tables_drop(dataset);
	provenance_forget_rows(dataset->id);
	expectations_restart(dataset);
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		if (gaps_include(dataset) && dataset_is_streaming(dataset) && !dry_run_is_on())
			rewind_position(flow);
		else
			drop_position(flow);
		flow->done = false;
		flow_save(flow);
	}
	dataset->last_refresh = 0;
	dataset->last_method = dataset->signature = dataset->rebuild_reason = NULL;
	event_add(NULL, dataset, "warning", "reset", message, NULL);
}

static void
reset_dataset(Dataset *dataset)
{
	int64 script_digest = dataset->script_digest;
	SavedRole saved;

	relation_refuse_if_being_written(dataset->relid);
	role_enter(dataset->owner, role_current_settings(), &saved);
	reset_rows(dataset, "emptied by dlt.reset");
	PushActiveSnapshot(GetLatestSnapshot());
	ledger_empty(dataset);
	PopActiveSnapshot();
	define_settle(dataset);
	role_leave(&saved);

	/* Its definition is as it was. */
	dataset->script_digest = script_digest;
	dataset_save(dataset);
}

/* Those of the selection that are to be emptied, locked in the order of their ids. */
static List *
lock_resettable(const Selection *selection)
{
	List *datasets = NIL;

	for (int id = -1; (id = bms_next_member(selection->ids, id)) >= 0;)
	{
		Dataset *dataset = dataset_by_id(id);

		if (dataset == NULL || !dataset_is_streaming(dataset))
			continue;
		dataset = access_lock(dataset);
		if (!dataset->allow_reset && bms_is_member(id, selection->named_ids))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot reset %s, which has allow_reset => false", dataset->name),
					errhint("Define it again with allow_reset => true."));

		/* Nothing would fill a table that has no flow, so that one has to be named. */
		if (dataset_is_streaming(dataset) && dataset->allow_reset &&
			(flow_list(id) != NIL || bms_is_member(id, selection->named_ids)))
			datasets = lappend(datasets, dataset);
	}
	return datasets;
}

/* Empty the streaming tables that a selector gives, and return them.  Call within retry_run(). */
List *
reset_selected(const char *selector, bool allows_loss)
{
	Selection selection = selector_resolve(selector, true);
	List *datasets = lock_resettable(&selection);
	List *ids = NIL;

	foreach_ptr(Dataset, dataset, datasets)
		ids = lappend_int(ids, dataset->id);
	foreach_ptr(Dataset, dataset, datasets)
	{
		loss_refuse_if_streamed(dataset, ids, "reset");
		if (!allows_loss)
			loss_refuse(dataset, "reset", loss_find(dataset, ids));
	}
	foreach_ptr(Dataset, dataset, datasets)
		reset_dataset(dataset);
	return datasets;
}

Datum
dlt_reset(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *datasets;

	RETRY_WHEN_LOCKED_OUT(fcinfo);
	access_begin("reset");
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	datasets = reset_selected(arg_required_text(fcinfo, 0, "selector"), arg_bool(fcinfo, 1, false));
	foreach_ptr(Dataset, dataset, datasets)
		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]){CStringGetTextDatum(dataset->name)}, (bool[]){false});
	return (Datum) 0;
}
