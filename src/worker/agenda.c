/*
 * Which datasets of an update are due, and in what order.
 *
 * The "agenda" is the update's dependency graph, with an entry for each job.  A "turn" is a logical
 * timestamp, taken from a counter whenever something makes entries due.
 *
 * When a dataset becomes due, so does all that is downstream, in the same turn.  A dataset then
 * waits only for parents whose turn is not later than its own.  So it always sees what was there
 * when it became due, and yet a parent that changes without pause cannot keep it waiting.  A
 * triggered update is a single turn.
 *
 * Each batch of a backlog takes a new turn, so that what is downstream follows along.  Upstream of
 * a flow that is yet to run once, the backlog keeps its turn, since that flow must see all of it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "catalog/source.h"
#include "pipeline/graph.h"
#include "source/source.h"
#include "util/compat.h"
#include "util/names.h"
#include "worker/agenda.h"
#include "worker/pool.h"

/* A change may have mended a failing dataset, which then waits no longer than this. */
#define MENDED_MS 5000

typedef struct Lookup
{
	Oid relid;
	AgendaEntry *entry;
} Lookup;

static uint64 last_turn = 0;

/*
 * Does the update refresh this dataset?  It skips an upstream dataset of another owner.  A
 * continuous update also skips one that another continuous update refreshes, once that is built,
 * since it is woken when the dataset changes.
 */
static bool
is_included(const Update *update, List *active, const Dataset *dataset)
{
	if (update_selects(update, dataset))
		return true;
	if (update->is_continuous && dataset->last_refresh != 0)
	{
		foreach_ptr(Update, other, active)
		{
			if (other->is_continuous && other->id != update->id && update_selects(other, dataset))
				return false;
		}
	}
	return has_privs_of_role(update->role, dataset->owner);
}

void
agenda_shorten_back_off(AgendaEntry *entry)
{
	entry->not_before =
		Min(entry->not_before, TimestampTzPlusMilliseconds(entry->tried_at, MENDED_MS));
}

/* Make the entry for one dataset.  The caller adds it to its parents' children. */
static AgendaEntry *
draft_entry(const Dataset *dataset, HTAB *by_relid)
{
	AgendaEntry *entry = palloc0(sizeof(AgendaEntry));

	entry->dataset_id = dataset->id;
	entry->dataset_ids = list_make1_int(dataset->id);
	entry->name = dataset->name;
	entry->pipeline = dataset_pipeline(dataset);
	entry->runs_once = flow_waits_to_run_once(list_make1((Dataset *) dataset));
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		foreach_oid(relid, graph_flow_inputs(flow))
		{
			const Lookup *parent = hash_search(by_relid, &relid, HASH_FIND, NULL);

			if (parent != NULL)
				entry->parents = list_append_unique_ptr(entry->parents, parent->entry);
		}
		foreach_ptr(Reader, reader, reader_list_of_flow(flow->id))
			entry->source_ids = list_append_unique_int(entry->source_ids, reader->source_id);
		entry->subscriptions = list_concat(entry->subscriptions, sources_list_subscriptions(flow));
	}

	/* A subscription's news is announced under the dataset's id, which no source has. */
	if (entry->subscriptions != NIL)
		entry->source_ids = lappend_int(entry->source_ids, dataset->id);
	return entry;
}

static bool
is_upstream(const AgendaEntry *entry, const AgendaEntry *of)
{
	List *above = list_copy(of->parents);

	for (int i = 0; i < list_length(above); i++)
		above = list_concat_unique_ptr(above, ((AgendaEntry *) list_nth(above, i))->parents);
	return list_member_ptr(above, entry);
}

/* An entry that a new one is to share a connection and a transaction with, or NULL. */
static AgendaEntry *
find_companion(List *agenda, const AgendaEntry *new)
{
	if (new->subscriptions == NIL)
		return NULL;
	foreach_ptr(AgendaEntry, entry, agenda)
	{
		foreach_ptr(char, subscription, entry->subscriptions)
		{
			if (strings_contain(new->subscriptions, subscription) &&
				strcmp(entry->pipeline, new->pipeline) == 0 &&
				list_length(entry->dataset_ids) < MAX_JOB_DATASETS && !is_upstream(entry, new))
				return entry;
		}
	}
	return NULL;
}

/* Returns the entry that the dataset is now part of. */
static AgendaEntry *
add_dataset(List **agenda, const Dataset *dataset, HTAB *by_relid)
{
	AgendaEntry *new = draft_entry(dataset, by_relid);
	AgendaEntry *entry = find_companion(*agenda, new);

	if (entry == NULL)
	{
		entry = new;
		*agenda = lappend(*agenda, entry);
	}
	else
	{
		entry->dataset_ids = lappend_int(entry->dataset_ids, dataset->id);
		entry->parents = list_concat_unique_ptr(entry->parents, new->parents);
		entry->source_ids = list_concat_unique_int(entry->source_ids, new->source_ids);
		entry->subscriptions = list_concat(entry->subscriptions, new->subscriptions);
		entry->runs_once |= new->runs_once;
	}
	foreach_ptr(AgendaEntry, parent, new->parents)
		parent->children = list_append_unique_ptr(parent->children, entry);
	((Lookup *) hash_search(by_relid, &dataset->relid, HASH_ENTER, NULL))->entry = entry;
	return entry;
}

/*
 * The entries of an update, parents first and all due.  active lists all active updates.  Jobs that
 * are running, and failures, carry over from an old agenda, which may be NIL.
 */
List *
agenda_build(const Update *update, List *active, List *old)
{
	HASHCTL control = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(Lookup),
					   .hcxt = CurrentMemoryContext};
	HTAB *by_relid = hash_create("dlt agenda", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	List *selected = NIL;
	List *agenda = NIL;
	List *datasets;

	update_check_role(update);
	foreach_ptr(Dataset, dataset, dataset_all())
	{
		if (update_selects(update, dataset))
			selected = lappend(selected, dataset);
	}
	datasets = graph_with_upstream(selected);

	/* A flow that runs once needs all its input, so leave nothing to other updates. */
	if (flow_waits_to_run_once(datasets))
		active = NIL;
	foreach_ptr(Dataset, dataset, datasets)
	{
		AgendaEntry *entry;

		if (!is_included(update, active, dataset))
			continue;
		entry = add_dataset(&agenda, dataset, by_relid);
		if (update->is_continuous && entry->subscriptions != NIL)
			entry->listener_update_id = update->id;
	}
	foreach_ptr(AgendaEntry, before, old)
	{
		AgendaEntry *entry =
			before->running_turn || before->failures || before->losses || before->waits ?
				agenda_find(agenda, before->dataset_id) :
				NULL;

		if (entry == NULL)
			continue;
		entry->running_turn = Max(entry->running_turn, before->running_turn);
		entry->failures = before->failures;
		entry->losses = before->losses;
		entry->waits = before->waits;
		entry->tried_at = before->tried_at;
		entry->not_before = before->not_before;
		agenda_shorten_back_off(entry);
	}
	agenda_mark_all(agenda);
	return agenda;
}

/* Return the entry that includes the dataset, or NULL. */
AgendaEntry *
agenda_find(List *agenda, int32 dataset_id)
{
	foreach_ptr(AgendaEntry, entry, agenda)
	{
		if (list_member_int(entry->dataset_ids, dataset_id))
			return entry;
	}
	return NULL;
}

static void
mark_below(AgendaEntry *entry, uint64 turn)
{
	check_stack_depth();
	if (entry->due_turn != 0)
		return;
	entry->due_turn = turn;
	foreach_ptr(AgendaEntry, child, entry->children)
		mark_below(child, turn);
}

static void
agenda_mark(AgendaEntry *entry)
{
	mark_below(entry, ++last_turn);
}

/* Make an entry due again, after a job in that turn has taken only a part of its backlog. */
void
agenda_continue(List *agenda, AgendaEntry *entry, uint64 turn)
{
	agenda_mark(entry);
	foreach_ptr(AgendaEntry, other, agenda)
	{
		if (other->runs_once && is_upstream(entry, other))
			entry->due_turn = turn;
	}
}

void
agenda_mark_all(List *agenda)
{
	last_turn++;
	foreach_ptr(AgendaEntry, entry, agenda)
	{
		if (entry->due_turn == 0)
			entry->due_turn = last_turn;
	}
}

void
agenda_mark_source(List *agenda, int32 source_id)
{
	last_turn++;
	foreach_ptr(AgendaEntry, entry, agenda)
	{
		if (!list_member_int(entry->source_ids, source_id))
			continue;
		agenda_shorten_back_off(entry);
		mark_below(entry, last_turn);
	}
}

/* What is downstream of an entry is due no longer.  Returns those entries. */
List *
agenda_skip_below(AgendaEntry *entry)
{
	List *skipped = NIL;

	check_stack_depth();
	foreach_ptr(AgendaEntry, child, entry->children)
	{
		if (child->due_turn == 0)
			continue;
		child->due_turn = 0;
		skipped = list_concat(lappend(skipped, child), agenda_skip_below(child));
	}
	return skipped;
}

static bool
waits_for_parent(const AgendaEntry *entry)
{
	foreach_ptr(AgendaEntry, parent, entry->parents)
	{
		if ((parent->due_turn != 0 && parent->due_turn <= entry->due_turn) ||
			(parent->running_turn != 0 && parent->running_turn <= entry->due_turn))
			return true;
	}
	return false;
}

static void
wake_by(TimestampTz *wake_at, TimestampTz time)
{
	if (time != 0)
		*wake_at = Min(*wake_at, time);
}

/*
 * At most so many entries that can run now, the earliest turn first.  This brings wake_at forward
 * to when time alone will make another ready.
 */
List *
agenda_ready(List *agenda, TimestampTz now, int most, TimestampTz *wake_at)
{
	List *ready = NIL;

	foreach_ptr(AgendaEntry, entry, agenda)
	{
		int place = list_length(ready);

		if (entry->poll_at != 0 && entry->poll_at <= now)
		{
			entry->poll_at = 0;
			agenda_mark(entry);
		}
		wake_by(wake_at, entry->poll_at);
		if (entry->not_before > now)
			wake_by(wake_at, entry->not_before);

		/* Insertion sort by turn; ties keep the order of the agenda. */
		while (place > 0 &&
			   ((AgendaEntry *) list_nth(ready, place - 1))->due_turn > entry->due_turn)
			place--;
		if (entry->due_turn != 0 && place < most && entry->not_before <= now &&
			!waits_for_parent(entry) &&
			!pool_holds_up(entry->dataset_id, entry->listener_update_id))
			ready = list_truncate(list_insert_nth(ready, place, entry), most);
	}
	return ready;
}

bool
agenda_is_done(List *agenda)
{
	foreach_ptr(AgendaEntry, entry, agenda)
	{
		if (entry->due_turn != 0 || entry->running_turn != 0)
			return false;
	}
	return true;
}
