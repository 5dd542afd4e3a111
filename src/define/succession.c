/*
 * Having flows follow the names of the relations that they read.
 *
 * A swap takes several commands, and only their outcome counts.  So we act just before their
 * transaction commits.  By then the new table has its grants, and the transaction has the locks
 * that capture needs, so no write to the new table is missed.  It also tells whether a cascade was
 * part of a swap; if not, the flows that define/renames.c has spared are lost after all.
 *
 * None of this may fail the swap or keep it waiting.  On any error it is all undone, and the next
 * refresh has a background task try again.  So it does for a flow that was stalled, which a grant
 * or a new column may have mended.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/buffer.h"
#include "capture/handover.h"
#include "capture/member.h"
#include "capture/readers.h"
#include "define/dropped.h"
#include "define/follower.h"
#include "define/succession.h"
#include "pipeline/replaced.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/errors.h"
#include "util/extension.h"
#include "util/restore.h"
#include "util/role.h"
#include "util/task.h"

/* How long a swap may wait for any one lock of ours. */
#define LOCK_TIMEOUT "100ms"

typedef struct Succession
{
	bool judges_drops; /* the commands that could bring a dropped table's successor are over */
	List *retried_ids; /* the datasets whose stalled flows are tried again even if nothing is new */
} Succession;

/* Has this transaction run a command that may have completed a swap? */
static bool is_expected = false;

/* If so, the relations that had replaced others before that.  In TopTransactionContext. */
static List *earlier_heirs = NIL;

PGDLLEXPORT void dlt_follow_swaps(const char *argument);

/* The table that all streams of a source are to follow, if it can take the log; else InvalidOid. */
static Oid
find_heir(const Source *source)
{
	Oid heir = InvalidOid;

	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		const Flow *flow = follower_flow(reader->dataset_id, reader->flow_id);
		Oid successor = InvalidOid;

		if (flow == NULL || !(reader->needs & NEED_WHOLE_ROWS))
			continue;
		foreach_ptr(MovedInput, input, follower_inputs(flow))
		{
			if (input->source_id == source->id)
				successor = follower_successor(input);
		}
		if (!OidIsValid(successor) || (OidIsValid(heir) && successor != heir))
			return InvalidOid;
		heir = successor;
	}
	if (!OidIsValid(heir) || heir == source->relid || !handover_is_possible(source, heir))
		return InvalidOid;
	return heir;
}

/* The table that is to take over the log by which the input is streamed, or InvalidOid. */
static Oid
find_heir_of(const MovedInput *input)
{
	const Source *source = input->source_id != 0 ? source_by_id(input->source_id) : NULL;

	return source != NULL && OidIsValid(replaced_by(input)) ? find_heir(source) : InvalidOid;
}

/* Is there anything to do for the flow?  This locks no dataset. */
static bool
has_work(const Succession *self, const Flow *flow)
{
	bool is_complete = true;
	bool is_new = false;

	if (self->judges_drops && moved_list_of_kind(flow->id, MOVED_DROPPED) != NIL)
		return true;
	foreach_ptr(MovedInput, input, follower_inputs(flow))
	{
		Oid target = follower_target(input);

		if (OidIsValid(find_heir_of(input)))
			return true;
		is_complete &= OidIsValid(target);
		is_new |= target != input->relid || (input->kind == MOVED_AWAITED &&
											 list_member_int(self->retried_ids, flow->dataset_id));
	}
	return is_complete && is_new;
}

/* Nearly all entries are those of plain renames, and this tells them cheaply. */
static bool
may_need_work(const MovedInput *input)
{
	return input->kind != MOVED_REPLACED && input->kind != MOVED_LATE &&
		   (input->kind != MOVED_RENAMED || OidIsValid(replaced_by(input)));
}

static int
compare_datasets(const ListCell *a, const ListCell *b)
{
	return ((Flow *) lfirst(a))->dataset_id - ((Flow *) lfirst(b))->dataset_id;
}

/* The Flows that have work, in the order in which their datasets are to be locked. */
static List *
list_followers(const Succession *self)
{
	List *flows = NIL;
	int32 last_id = 0;

	foreach_ptr(MovedInput, input, moved_all())
	{
		Flow *flow;

		if (input->flow_id == last_id || !may_need_work(input))
			continue;
		last_id = input->flow_id;
		flow = follower_flow(input->dataset_id, input->flow_id);
		if (flow != NULL && has_work(self, flow))
			flows = lappend(flows, flow);
	}
	list_sort(flows, compare_datasets);
	return flows;
}

/* Like list_followers(), with their datasets locked. */
static List *
lock_followers(const Succession *self)
{
	List *locked = NIL;

	for (;;)
	{
		List *flows = list_followers(self);
		int count = list_length(locked);

		foreach_ptr(Flow, flow, flows)
		{
			const Dataset *dataset = dataset_by_id(flow->dataset_id);

			if (dataset != NULL)
				(void) dataset_lock(dataset);
			locked = list_append_unique_int(locked, flow->dataset_id);
		}
		if (list_length(locked) == count)
			return flows;
	}
}

/*
 * Remember the old table for a stream that may stop, unless an earlier swap has stopped it.  Also
 * remember if the heir has been written to under the name, for all we know, with no log.
 */
static void
note_handover(const Source *source, const Reader *reader, Oid heir)
{
	const Flow *flow = follower_flow(reader->dataset_id, reader->flow_id);
	Backlog backlog;

	if (flow == NULL || !(reader->needs & NEED_WHOLE_ROWS))
		return;
	if (!replaced_has_stopped(dataset_by_id(flow->dataset_id), flow, reader, &backlog))
	{
		foreach_ptr(MovedInput, input, moved_list(flow->id))
		{
			if ((input->kind == MOVED_REPLACED || input->kind == MOVED_LATE) &&
				input->source_id == source->id)
				moved_delete(input);
		}
		moved_save(&(MovedInput){flow->id, 0, flow->dataset_id, MOVED_REPLACED, source->relid,
								 .relkind = RELKIND_RELATION, .source_id = source->id});
	}
	if (!is_expected || list_member_oid(earlier_heirs, heir))
		moved_save(&(MovedInput){flow->id, 0, flow->dataset_id, MOVED_LATE,
								 .relkind = RELKIND_RELATION, .source_id = source->id});
}

static void
lock_members(Oid relid)
{
	if (!OidIsValid(relid))
		return;
	LockRelationOid(relid, AccessExclusiveLock);
	foreach_oid(member, member_list(relid))
		LockRelationOid(member, AccessExclusiveLock);
}

static void
hand_over(const MovedInput *input)
{
	Oid heir = find_heir_of(input);
	Source *source;

	if (!OidIsValid(heir))
		return;
	lock_members(source_by_id(input->source_id)->relid);
	lock_members(heir);
	if (find_heir_of(input) != heir)
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("the tables of a swap have changed meanwhile"));
	source = source_by_id(input->source_id);
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
		note_handover(source, reader, heir);
	if (OidIsValid(source->relid))
		handover_detach(source);
	handover_attach(source, heir);
}

/* Forget the logs of the flow's dropped tables that found no heir.  Returns whether it had any. */
static bool
lose_logs(const Flow *flow)
{
	bool has_lost = false;

	foreach_ptr(MovedInput, input, moved_list_of_kind(flow->id, MOVED_AWAITED))
	{
		const Source *source = source_by_id(input->source_id);

		if (input->source_id == 0 || OidIsValid(follower_target(input)))
			continue;
		if (source != NULL)
			readers_forget_source(source);
		has_lost = true;
	}
	return has_lost;
}

/*
 * A flow that a cascade has stalled, and that is still so, waits only if the cascade was part of a
 * swap.  That is how a view between the two is given time to be made again.
 */
static void
judge_drop(const Flow *flow, bool is_bound)
{
	List *dropped = moved_list_of_kind(flow->id, MOVED_DROPPED);
	bool was_swap = false;

	foreach_ptr(MovedInput, input, dropped)
	{
		was_swap |= OidIsValid(replaced_by(input));
		moved_delete(input);
	}
	if (dropped != NIL && !is_bound && (lose_logs(flow) || !was_swap))
		dropped_lose_flow(flow);
}

/* The former names of a relation that is gone are of no more use. */
static void
forget_dropped(void)
{
	foreach_ptr(MovedInput, input, moved_all())
	{
		const Dataset *dataset = dataset_by_id(input->dataset_id);

		if (input->kind == MOVED_RENAMED && get_rel_relkind(input->relid) == '\0' &&
			dataset != NULL && dataset_try_lock(dataset) != NULL)
			moved_delete(input);
	}
}

static void
follow_all(void *arg)
{
	const Succession *self = arg;
	int guc_level = NewGUCNestLevel();
	List *followers;

	guc_override("lock_timeout", LOCK_TIMEOUT);
	followers = lock_followers(self);

	/* Each query is saved while its stream's log is still where it was. */
	foreach_ptr(Flow, flow, followers)
		follower_save_query(flow);
	foreach_ptr(Flow, flow, followers)
	{
		foreach_ptr(MovedInput, input, moved_list_of_kind(flow->id, MOVED_AWAITED))
			hand_over(input);
	}
	foreach_ptr(Flow, listed, followers)
	{
		/* An earlier one may have taken this along. */
		const Flow *flow = follower_flow(listed->dataset_id, listed->id);
		bool is_bound = flow != NULL && follower_bind(flow);

		if (flow != NULL && self->judges_drops)
			judge_drop(flow, is_bound);
	}
	forget_dropped();
	buffer_flush_all();
	AtEOXact_GUC(false, guc_level);
}

static void
try_to_follow(Succession succession)
{
	ErrorData *error = NULL;

	PushActiveSnapshot(GetTransactionSnapshot());
	foreach_ptr(MovedInput, input, moved_all())
	{
		if (!may_need_work(input))
			continue;
		error = attempt_anything(follow_all, &succession);
		break;
	}
	PopActiveSnapshot();
	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (error != NULL && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE &&
		error->sqlerrcode != ERRCODE_T_R_SERIALIZATION_FAILURE)
		ereport(WARNING, errcode(error->sqlerrcode),
				errmsg("datasets could not follow a replaced table: %s", error->message),
				errhint("Their next refresh tries again."));
}

/* Follow the swaps that are complete, in the middle of a transaction. */
void
succession_follow_now(void)
{
	try_to_follow((Succession){0});
}

/* Do now what this transaction's commit would, before it goes on to define or refresh datasets. */
void
succession_settle_own(void)
{
	if (is_expected && !dry_run_is_on() && OidIsValid(internal_relation("moved_input")) &&
		extension_is_current())
		try_to_follow((Succession){.judges_drops = true});
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		succession_settle_own();
	is_expected = false;
}

/* Call for a command that may give a relation a name, or drop one. */
void
succession_expect(void)
{
	static bool is_registered = false;

	if (!is_registered)
		RegisterXactCallback(at_transaction_end, NULL);
	is_registered = true;
	if (is_expected)
		return;
	earlier_heirs = NIL;
	foreach_ptr(MovedInput, input, OidIsValid(internal_relation("moved_input")) ? moved_all() : NIL)
	{
		Oid heir = replaced_by(input);
		MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);

		if (OidIsValid(heir))
			earlier_heirs = lappend_oid(earlier_heirs, heir);
		MemoryContextSwitchTo(previous);
	}
	is_expected = true;
}

/* The background task.  Its argument is a list of datasets' ids. */
void
dlt_follow_swaps(const char *argument)
{
	try_to_follow((Succession){true, stringToNode(argument)});
}

/*
 * The first step of a refresh of these datasets.  Following locks out the tables' writers, so it is
 * done in another transaction.
 */
void
succession_catch_up(List *datasets)
{
	List *ids = NIL;

	foreach_ptr(MovedInput, input, moved_all())
	{
		const Flow *flow = NULL;

		if (!may_need_work(input))
			continue;
		foreach_ptr(Dataset, dataset, datasets)
		{
			if (dataset->id == input->dataset_id)
				flow = follower_flow(input->dataset_id, input->flow_id);
		}
		if (flow != NULL && !list_member_int(ids, flow->dataset_id) &&
			has_work(&(Succession){true, list_make1_int(flow->dataset_id)}, flow))
			ids = lappend_int(ids, flow->dataset_id);
	}
	if (ids == NIL || restore_is_under_way())
		return;
	task_run("dlt capture upkeep", "dlt_follow_swaps", nodeToString(ids));
	AcceptInvalidationMessages();
}
