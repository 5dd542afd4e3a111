/*
 * dlt.backfill(): replacing a range of a streaming table, and of those below it.
 *
 * A backfill is a refresh of those tables with a last step.  The refresh leaves nothing waiting
 * under its snapshot, so that what the flows give from their whole sources can be compared with
 * what the tables hold.  A row that commits later is in neither.
 *
 * Each table then gets ordinary deletes, updates and inserts, which views and CHANGES see at their
 * next refresh.  A stream would stop at those, or take the new rows on top of the old.  So each
 * table that streams it is backfilled in turn, and has its reader moved past them.
 */
#include "postgres.h"

#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"

#include "backfill/appended.h"
#include "backfill/descent.h"
#include "backfill/failed.h"
#include "backfill/range.h"
#include "backfill/reread.h"
#include "backfill/stopped.h"
#include "backfill/target.h"
#include "backfill/totals.h"
#include "capture/member.h"
#include "catalog/access.h"
#include "catalog/event.h"
#include "pipeline/expiry.h"
#include "pipeline/loss.h"
#include "pipeline/replaced.h"
#include "refresh/refresh.h"
#include "source/table/table.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"

typedef struct Backfill
{
	const Dataset *first;
	const Query *search;
	bool allows_loss;
	ReturnSetInfo *result;
	MemoryContext context;

	Corrections corrections;
	List *first_flows; /* as they were planned */
	List *stages;
} Backfill;

CHECKED_FUNCTION_INFO_V1(dlt_backfill);

/* The datasets that read a table with STREAM. */
static List *
list_streamers(Oid relid)
{
	const Source *source = source_by_relid(relid);
	List *datasets = NIL;

	if (source == NULL)
		return NIL;
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		Dataset *dataset =
			(reader->needs & NEED_INSERTS) ? dataset_by_id(reader->dataset_id) : NULL;

		if (dataset != NULL && OidIsValid(dataset->owner))
			datasets = lappend(datasets, dataset);
	}
	return datasets;
}

/* Lock the table and the caller's tables below it in the order of their ids, and return them. */
static List *
lock_tables(Dataset *first)
{
	Bitmapset *ids = bms_make_singleton(first->id);
	List *found = list_make1(first);
	List *locked = NIL;

	for (int i = 0; i < list_length(found); i++)
	{
		const Dataset *above = list_nth(found, i);

		foreach_ptr(Dataset, below,
					above->kind == DATASET_APPEND ? list_streamers(above->relid) : NIL)
		{
			if (bms_is_member(below->id, ids) || !relation_is_owned(below->relid))
				continue;
			ids = bms_add_member(ids, below->id);
			found = lappend(found, below);
		}
	}
	for (int id = -1; (id = bms_next_member(ids, id)) >= 0;)
	{
		foreach_ptr(Dataset, dataset, found)
		{
			if (dataset->id == id)
				locked = lappend(locked, access_lock(dataset));
		}
	}
	return locked;
}

static void
before_refresh(RefreshItem *item, void *arg)
{
	Backfill *self = arg;
	MemoryContext previous;

	if (item->dataset->id != self->first->id)
		return;
	previous = MemoryContextSwitchTo(self->context);
	self->corrections = (Corrections){0};
	self->first_flows = item->flows;
	if (item->dataset->kind == DATASET_APPEND)
		item->flows = stopped_pass_over(&self->corrections, item->dataset, item->flows);
	MemoryContextSwitchTo(previous);
}

static bool
streams_parent(const Stage *stage, const FlowPlan *plan)
{
	foreach_ptr(Stream, stream, plan->streams)
	{
		if (stream->mode != STREAM_CHANGES && stage_parent(stage, stream->relid) != NULL)
			return true;
	}
	return false;
}

/* A flow that a swap has stopped has yet to be told whether it has had the new table's rows. */
static const char *
describe_swap(const Stage *stage, const FlowPlan *plan)
{
	foreach_ptr(Cursor, cursor, table_open_cursors(stage->dataset, plan))
	{
		if (cursor->is_cut)
			return psprintf("It is incomplete: %s.",
							replaced_describe_stop(plan->flow, cursor->relid));
	}
	return NULL;
}

/* Why the table cannot be backfilled, as a sentence; or NULL. */
static const char *
find_obstacle(const Stage *stage)
{
	bool is_keyed = stage->dataset->kind == DATASET_KEYED;

	if (stage->dataset->lost != NULL)
		return psprintf("It is incomplete: %s.", stage->dataset->lost);
	if (stage->flows == NIL)
		return "It has no flow.";
	if (stage->dataset->kind == DATASET_TOTALS)
		return stage->parents == NIL ? "Totals follow a backfill of the table that they stream." :
									   NULL;
	foreach_ptr(FlowPlan, plan, stage->flows)
	{
		const char *obstacle = is_keyed ? target_why_not(plan) : reread_why_not(plan);

		if (obstacle == NULL)
			obstacle = describe_swap(stage, plan);

		/* A target below keeps the events of its other flows. */
		if (obstacle != NULL && (!is_keyed || stage->parents == NIL || streams_parent(stage, plan)))
			return obstacle;
	}
	return NULL;
}

static void
refuse_first(const Stage *stage, const char *obstacle)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot backfill %s", stage->dataset->name), errdetail("%s", obstacle),
			errhint("Refresh it with full_refresh => true.  A table that streams another table, or "
					"files, can be backfilled."));
}

static void
refuse_below(const Stage *above, const Dataset *below, const char *obstacle)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot backfill %s, which %s reads as a stream", above->dataset->name, below->name),
		errdetail("%s", obstacle),
		errhint("Refresh '%s+' with full_refresh => true, as a role that owns them all.",
				above->dataset->name));
}

static Stage *
find_stage(const Backfill *self, int32 dataset_id)
{
	foreach_ptr(Stage, stage, self->stages)
	{
		if (stage->dataset->id == dataset_id)
			return stage;
	}
	return NULL;
}

/* Make a table a parent of those that stream it, and refuse if its changes would reach any other.
 */
static void
pass_down(const Backfill *self, Stage *stage)
{
	const Dataset *dataset = stage->dataset;

	foreach_ptr(Dataset, below, list_streamers(dataset->relid))
	{
		Stage *next = find_stage(self, below->id);

		/* A history writes all of a key's versions anew if one of its events goes. */
		if (dataset->kind == DATASET_KEYED && dataset->has_history && stage->tally.deleted > 0)
			refuse_below(stage, below, "That would get some versions a second time.");
		else if (dataset->kind == DATASET_APPEND && next != NULL)
			next->parents = list_append_unique_ptr(next->parents, stage);
		else if (dataset->kind == DATASET_APPEND && stage_has_changed(stage))
			refuse_below(stage, below, "That would have to be backfilled too, and is not yours.");
	}
	foreach_oid(partition, stage->written)
	{
		foreach_ptr(Dataset, below, list_streamers(partition))
			refuse_below(stage, below, "It streams a partition, and not the whole table.");
	}
}

/*
 * Move the flows' readers past the changes of the parents.  Any other new row would be both read
 * again and still waiting.
 */
static void
skip_changes(const Stage *stage)
{
	foreach_ptr(FlowPlan, plan, stage->flows)
	{
		foreach_ptr(Cursor, cursor, cursors_open(plan->flow->id, plan->demands))
		{
			if (cursor->reader->needs & NEED_CHANGES)
				continue;
			if (stage_parent(stage, cursor->relid) != NULL)
			{
				cursor->reader->has_loss |= cursor->backlog.counts.purges > 0;
				cursors_advance(list_make1(cursor));
			}
			else if (stage->dataset->kind == DATASET_APPEND && cursor->backlog.counts.inserts > 0)
				ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
						errmsg("could not backfill %s, since %s gained rows meanwhile",
							   stage->dataset->name, relation_name(cursor->relid)),
						errhint("Disable the trigger that writes them, or refresh fully."));
		}
	}
}

static void
report(const Backfill *self, const Stage *stage)
{
	const Tally *tally = &stage->tally;

	/* The condition may name a person, so it stays out of the log. */
	event_add(stage->update, stage->dataset, "info", "backfilled",
			  psprintf("rows backfilled: " INT64_FORMAT " inserted, " INT64_FORMAT
					   " updated, " INT64_FORMAT " deleted",
					   tally->inserted, tally->updated, tally->deleted),
			  psprintf("{\"inserted\": " INT64_FORMAT ", \"updated\": " INT64_FORMAT
					   ", \"deleted\": " INT64_FORMAT "}",
					   tally->inserted, tally->updated, tally->deleted));
	tuplestore_putvalues(self->result->setResult, self->result->setDesc,
						 (Datum[]){CStringGetTextDatum(stage->dataset->name),
								   Int64GetDatum(tally->inserted), Int64GetDatum(tally->updated),
								   Int64GetDatum(tally->deleted)},
						 (bool[4]){0});
}

/*
 * The range of the rows that have not expired, which alone are touched.  That cannot go by a stamp:
 * a row that is made again has a new one, and its old copy below would be outside the range.
 */
static Node *
unexpired(const Stage *stage)
{
	const char *expired = expiry_condition(stage->dataset);

	if (expired == NULL || stage->range == NULL ||
		stage_column_is_stamped(stage, stage->dataset->retention_column))
		return makeBoolConst(true, false);
	return expressions_parse_search(psprintf("(%s) IS NOT TRUE", expired), stage->dataset->relid)
		->jointree->quals;
}

static void
run_stage(const Backfill *self, Stage *stage, List *relids)
{
	bool is_first = stage->dataset->id == self->first->id;
	const char *obstacle = find_obstacle(stage);
	Node *kept;

	if (is_first && obstacle != NULL)
		refuse_first(stage, obstacle);
	foreach_ptr(Stage, parent, stage->parents)
	{
		if (obstacle != NULL && stage_has_changed(parent))
			refuse_below(parent, stage->dataset, obstacle);
	}
	if (obstacle != NULL || (!is_first && stage->parents == NIL))
		return;

	stage_prepare(stage);
	skip_changes(stage);
	if (is_first)
		stage->range = range_from_condition(stage, self->search, relids);
	else if (stage->dataset->kind == DATASET_APPEND)
		descent_find_range(stage);
	kept = unexpired(stage);
	if (stage->range != NULL)
		stage->range = range_of_parts(list_make2(stage->range, kept));
	if (stage->dataset->kind == DATASET_APPEND)
		appended_backfill(stage);
	else if (stage->dataset->kind == DATASET_KEYED)
		target_backfill(stage);
	else if ((obstacle = totals_backfill(stage)) != NULL)
		refuse_below(linitial(stage->parents), stage->dataset, obstacle);
	if (is_first)
		stopped_check(&self->corrections, stage, kept);

	loss_note_rows(stage->dataset, stage->tally.inserted, stage->tally.deleted);
	dataset_save(stage->dataset);
	report(self, stage);
	pass_down(self, stage);
}

/* The last step of the refresh, under its snapshot. */
static void
after_refresh(const Driver *driver, void *arg)
{
	Backfill *self = arg;
	QueryEnvironment *environment = create_queryEnv();
	List *relids = NIL;

	stopped_note_losses(&self->corrections);
	foreach_ptr(RefreshItem, item, driver->items)
	{
		Stage *stage = palloc(sizeof(Stage));

		*stage = (Stage){driver->update, dataset_by_id(item->dataset->id),
						 item->dataset->id == self->first->id ? self->first_flows : item->flows,
						 .environment = environment, .allows_loss = self->allows_loss};
		self->stages = lappend(self->stages, stage);
		relids = list_concat(relids, member_list(item->dataset->relid));
	}
	foreach_ptr(Stage, stage, self->stages)
		run_stage(self, stage, relids);
	foreach_ptr(Stage, stage, self->stages)
		stage_release(stage);
}

Datum
dlt_backfill(PG_FUNCTION_ARGS)
{
	Backfill self = {.allows_loss = arg_bool(fcinfo, 2, false),
					 .result = (ReturnSetInfo *) fcinfo->resultinfo,
					 .context = CurrentMemoryContext};
	List *names = NIL;
	List *tables;
	Dataset *first;

	access_begin("backfill");
	InitMaterializedSRF(fcinfo, 0);
	self.first = first = access_find(arg_required_text(fcinfo, 0, "dataset"));
	access_require_owner(first);
	access_refuse_delivering(first, "backfill");
	if (first->kind == DATASET_VIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot backfill materialized view %s", first->name),
				errhint("A refresh keeps it equal to its query."));
	tables = lock_tables(first);
	self.search = expressions_parse_search(arg_required_text(fcinfo, 1, "condition"), first->relid);
	foreach_ptr(Dataset, dataset, tables)
	{
		failed_rows_replay(dataset);
		names = lappend(names, dataset->name);
	}
	refresh_run(&(RefreshRequest){.selector = strings_join(names, ", "),
								  .prepare = before_refresh,
								  .finish = after_refresh,
								  .arg = &self});
	return (Datum) 0;
}
