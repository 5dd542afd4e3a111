/*
 * Refreshing what a definition has emptied, before any reader can see it.
 *
 * The table is altered at once, so that other definitions, indexes and grants can name its new
 * columns.  The definition's lock keeps readers out until it commits, and by then the rows are
 * there.  If they cannot be loaded, the definition fails, and the old rows stay.
 *
 * The writers of its sources must not wait for the loading; see capture/placeholder.c.
 */
#include "postgres.h"

#include "capture/placeholder.h"
#include "define/gaps.h"
#include "pipeline/graph.h"
#include "refresh/fill.h"
#include "refresh/refresh.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/settings.h"

#define WAY_ON                                                                                     \
	"The definition has been undone.  To define now and refresh later, SET dlt.fill_on_define = off."

/* Run the refresh, and add the way on to its error. */
static void
run_refresh(const RefreshRequest *request)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		refresh_run(request);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		error->hint = error->hint ? psprintf("%s  " WAY_ON, error->hint) : pstrdup(WAY_ON);
		ReThrowError(error);
	}
	PG_END_TRY();
}

/* Refresh these datasets, and those above them that are yet to be built. */
static void
fill(List *ids)
{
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
	run_refresh(&request);
}

static bool
would_hold_up_writers(void)
{
	return gaps_first() != 0 && placeholders_are_wanted() && !dry_run_is_on();
}

/* Make the definition, and if it leaves a gap, without keeping writers locked out. */
static Datum
define(FunctionCallInfo fcinfo)
{
	Datum result;

	placeholders_begin();
	if (retry_call_unless(fcinfo, would_hold_up_writers, &result))
		return result;
	placeholders_place(gaps_first());
	(void) gaps_end();
	gaps_begin();
	result = retry_call(fcinfo);
	placeholders_remove();
	return result;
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
		result = define(fcinfo);
	}
	PG_FINALLY();
	{
		placeholders_end();
		ids = gaps_end();
	}
	PG_END_TRY();
	if (!dry_run_is_on())
		fill(ids);
	return result;
}
