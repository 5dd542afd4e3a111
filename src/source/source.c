/*
 * The list of sources, and finding those that a query reads.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "source/call/arguments.h"
#include "source/source.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/role.h"
#include "util/walk.h"

typedef struct Memo
{
	const SourceRoutine *routine;
	void *value;
} Memo;

typedef struct ActiveFlow
{
	const Flow *flow;
	List *scans;
} ActiveFlow;

/*
 * The flow for which a query is being run, like the server's ActivePortal.  A source's function may
 * be called by the executor, which has no way to pass that on.
 */
static ActiveFlow active = {NULL, NIL};

#define SOURCE_ADDRESS(routine) &(routine),

/* The SourceRoutines.  The list must not be changed. */
List *
sources_all(void)
{
	static const SourceRoutine *const routines[] = {SOURCE_LIST(SOURCE_ADDRESS)};
	static List *all = NIL;

	if (all == NIL)
	{
		MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
		List *list = NIL;

		for (size_t i = 0; i < lengthof(routines); i++)
			list = lappend(list, unconstify(SourceRoutine *, routines[i]));
		all = list;
		MemoryContextSwitchTo(previous);
	}
	return all;
}

/* The source whose function a raw node calls, or NULL. */
const SourceRoutine *
sources_find_by_call(const Node *written)
{
	foreach_ptr(SourceRoutine, routine, sources_all())
	{
		if (routine->function != NULL && call_is_of(written, routine->function))
			return routine;
	}
	return NULL;
}

/* The source whose stored call a range table entry is, or NULL. */
const SourceRoutine *
sources_find_by_entry(const RangeTblEntry *rte)
{
	foreach_ptr(SourceRoutine, routine, sources_all())
	{
		if (routine->function != NULL && call_of_entry(rte, routine->function) != NULL)
			return routine;
	}
	return NULL;
}

/* All of a query's calls of one source, wherever they stand, as its read_call() gives them. */
List *
sources_find_calls(const SourceRoutine *routine, Query *query)
{
	List *calls = NIL;

	foreach_node(Query, level, query_levels(query))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			if (call_of_entry(rte, routine->function) != NULL)
				calls = lappend(calls, routine->read_call(level, foreach_current_index(rte) + 1));
		}
	}
	return calls;
}

/*
 * Return a SourcePlan for each source that the query reads, given its Streams.  There is always one
 * for tables, because views and feeds read their changes without any stream.
 */
List *
sources_of_query(Query *query, List *streams)
{
	List *sources = NIL;

	foreach_ptr(SourceRoutine, routine, sources_all())
	{
		SourcePlan *source;
		List *calls = NIL;

		if (routine->function != NULL)
		{
			calls = sources_find_calls(routine, query);
			if (calls == NIL)
				continue;
		}
		source = palloc(sizeof(SourcePlan));
		*source = (SourcePlan){routine, calls, streams_of_source(streams, routine)};
		sources = lappend(sources, source);
	}
	return sources;
}

/* The streams of one source, among these SourcePlans. */
List *
sources_streams_of(List *sources, const SourceRoutine *routine)
{
	foreach_ptr(SourcePlan, source, sources)
	{
		if (source->routine == routine)
			return source->streams;
	}
	return NIL;
}

/* The names of all that a flow listens to.  This loads no query, and so waits for no lock. */
List *
sources_list_subscriptions(const Flow *flow)
{
	List *names = NIL;

	foreach_ptr(SourceRoutine, routine, sources_all())
	{
		if (routine->list_subscriptions != NULL)
			names = list_concat(names, routine->list_subscriptions(flow));
	}
	return names;
}

/* Let the sources tend an idle worker's connections, and return the socket to wait on, if any. */
pgsocket
sources_rest(void (*wake)(int32 dataset_id))
{
	pgsocket found = PGINVALID_SOCKET;

	foreach_ptr(SourceRoutine, routine, sources_all())
	{
		pgsocket own = routine->rest != NULL ? routine->rest(wake) : PGINVALID_SOCKET;

		/* A worker waits on one socket.  A second source with a socket needs a WaitEventSet. */
		Assert(own == PGINVALID_SOCKET || found == PGINVALID_SOCKET);
		if (own != PGINVALID_SOCKET)
			found = own;
	}
	return found;
}

/* Where a source may keep one pointer.  That is NULL at first. */
void **
sources_memo(SourceMemos *memos, const SourceRoutine *routine)
{
	MemoryContext previous;
	Memo *new;

	foreach_ptr(Memo, memo, memos->memos)
	{
		if (memo->routine == routine)
			return &memo->value;
	}
	previous = MemoryContextSwitchTo(memos->context);
	new = palloc(sizeof(Memo));
	*new = (Memo){routine, NULL};
	memos->memos = lappend(memos->memos, new);
	MemoryContextSwitchTo(previous);
	return &new->value;
}

/*
 * Do some work as the dataset's owner, under the flow's settings, with the flow as the active one.
 * There are no SourceScans if its query is run only to check its rows; its sources then store
 * nothing.
 */
void
sources_act_for_flow(const Dataset *dataset, const Flow *flow, List *scans, void (*work)(void *),
					 void *arg)
{
	ActiveFlow outer = active;
	SavedRole saved;

	role_enter(dataset->owner, flow->settings, &saved);
	PG_TRY();
	{
		active = (ActiveFlow){flow, scans};
		work(arg);
	}
	PG_FINALLY();
	{
		active = outer;
	}
	PG_END_TRY();
	role_leave(&saved);
}

/* NULL outside sources_act_for_flow(). */
const Flow *
sources_active_flow(void)
{
	return active.flow;
}

/* The active flow's scan of this source, or NULL. */
SourceScan *
sources_active_scan(const SourceRoutine *routine)
{
	foreach_ptr(SourceScan, scan, active.scans)
	{
		if (scan->plan->routine == routine)
			return scan;
	}
	return NULL;
}
