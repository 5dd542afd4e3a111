/*
 * Refreshing what a definition has emptied, before any reader can see it.
 *
 * The table is altered at once, so that other definitions, indexes and grants can name its new
 * columns.  The definition's lock keeps readers out until it commits, and by then the rows are
 * there.  If they cannot be loaded, the definition fails, and the old rows stay.
 */
#include "postgres.h"

#include "define/gaps.h"
#include "pipeline/graph.h"
#include "refresh/fill.h"
#include "refresh/refresh.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/settings.h"

static void
name_filling(void *arg)
{
	errcontext("loading of what the definition has left empty, as dlt.fill_on_define asks");
}

/* Refresh these datasets, and those above them that are yet to be built. */
static void
fill(List *ids)
{
	ErrorContextCallback callback = {error_context_stack, name_filling};
	RefreshRequest request = {.is_for_definition = true};
	List *datasets = NIL;
	List *names = NIL;

	foreach_int(id, ids)
	{
		Dataset *dataset = dataset_by_id(id);

		if (dataset != NULL)
			datasets = lappend(datasets, dataset);
	}
	if (datasets == NIL)
		return;
	datasets = graph_with_upstream(datasets);
	foreach_ptr(Dataset, dataset, datasets)
	{
		if (list_member_int(ids, dataset->id) ||
			(dataset->last_refresh == 0 && relation_is_owned(dataset->relid)))
			names = lappend(names, dataset->name);
	}
	request.selector = strings_join(names, ", ");

	/* A flow that runs once has no second chance to see its input up to date. */
	request.upstream = flow_waits_to_run_once(datasets);
	error_context_stack = &callback;
	refresh_run(&request);
	error_context_stack = callback.previous;
}

/* See DEFINE_AND_FILL.  The refresh is no part of the work that gives way and starts again. */
Datum
fill_call(FunctionCallInfo fcinfo)
{
	volatile Datum result = 0;
	List *volatile ids = NIL;

	if (dlt_fill_on_define)
		gaps_begin();
	PG_TRY();
	{
		result = retry_call(fcinfo);
	}
	PG_FINALLY();
	{
		ids = gaps_end();
	}
	PG_END_TRY();
	if (!dry_run_is_on())
		fill(ids);
	return result;
}
