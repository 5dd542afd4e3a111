/*
 * Trying quarantined rows again.
 *
 * A row that an expectation set aside has been through the query and was counted then, so it goes
 * straight to the expectations.  A record that did not fit its source's columns, or on which the
 * flow failed, never got that far.  Its source makes a row of it, which is then a new row.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "cdc/waiting.h"
#include "flow/failed_row.h"
#include "flow/isolate.h"
#include "flow/quarantined.h"
#include "flow/replay.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/relation.h"

typedef struct Visit
{
	Replay replay;
	QuarantineVisitor is_chosen;
	void *arg;
} Visit;

/* For one row that is written alone. */
typedef struct RowTry
{
	Replay *replay;
	const SourceRoutine *source;
	int stream;
	TupleTableSlot *row;
	const Quarantined *entry;
} RowTry;

/* Write the rows that have been put so far.  A source calls this before it opens a writer itself.
 */
void
replay_close_writer(Replay *replay)
{
	if (replay->table_writer != NULL)
		table_writer_end(replay->table_writer);
	replay->table_writer = NULL;
}

static void
open_writer(Replay *replay, bool takes_records)
{
	MemoryContext previous;

	if (replay->table_writer != NULL && replay->takes_records == takes_records)
		return;
	previous = MemoryContextSwitchTo(replay->context);
	replay_close_writer(replay);
	replay->takes_records = takes_records;
	replay->table_writer =
		table_writer_begin(replay->dataset, replay->flows, replay->flow_name,
						   takes_records ? CHECK_ADD : CHECK_TRY, &replay->tally);
	if (takes_records)
		replay->query =
			table_writer_prepare_query(replay->table_writer, replay->plan->query, &replay->sink);
	else
		replay->row = MakeSingleTupleTableSlot(replay->table_writer->desc, &TTSOpsVirtual);
	MemoryContextSwitchTo(previous);
}

static void
leave_flow(Replay *replay)
{
	if (replay->flow_name == NULL)
		return;
	replay_close_writer(replay);
	role_leave(&replay->saved);
	replay->flow_name = NULL;
}

static void
enter_flow(Replay *replay, const char *name)
{
	MemoryContext previous;

	if (string_equal(replay->flow_name, name))
		return;
	previous = MemoryContextSwitchTo(replay->context);
	leave_flow(replay);
	replay->flow_name = pstrdup(name);
	replay->plan = plan_find(replay->flows, name);
	replay->memos = (SourceMemos){replay->context};
	role_enter(replay->dataset->owner,
			   replay->plan ? replay->plan->flow->settings : role_current_settings(),
			   &replay->saved);
	MemoryContextSwitchTo(previous);
}

/* Put a row in one of the source's streams.  If the flow fails on it, so does the replay. */
void
replay_put_row(Replay *replay, const SourceRoutine *source, int stream, TupleTableSlot *row)
{
	QueryInput *input;

	open_writer(replay, true);
	input = query_input_open(replay->query, source, stream, replay->sink);
	query_input_put(input, row, 0);
	query_input_close(input);
}

static void
write_row_alone(void *arg)
{
	const RowTry *self = arg;
	Replay *replay = self->replay;
	TableWriter *writer = table_writer_begin(replay->dataset, replay->flows, replay->flow_name,
											 CHECK_ADD, &replay->tally);
	QueryInput *input = table_writer_open_input(writer, self->source, self->stream, NULL, true);

	query_input_put(input, self->row ? self->row : failed_row_read(self->entry, input), 0);
	query_input_close(input);
	table_writer_end(writer);
}

/*
 * Like replay_put_row(), but if the flow fails on the row, return false with the entry's reason
 * brought up to date.  The row is NULL if the entry is a failed row.
 */
bool
replay_try_row(Replay *replay, const SourceRoutine *source, int stream, TupleTableSlot *row,
			   Quarantined *entry)
{
	ErrorData *error;

	replay_close_writer(replay);
	error = attempt_anything(write_row_alone, &(RowTry){replay, source, stream, row, entry});
	if (error == NULL)
		return true;
	if (!isolate_is_row_fault(replay->dataset, &replay->tally, error))
		ReThrowError(error);
	entry->reasons = list_make1(error->message);
	return false;
}

static bool
replay_record(Replay *replay, Quarantined *entry)
{
	if (replay->plan == NULL)
		return false;
	foreach_ptr(SourcePlan, source, replay->plan->sources)
	{
		if (source->routine->replay != NULL && source->routine->replay(replay, source, entry))
			return true;
	}
	return false;
}

/* A row leaves quarantine if it passes now, or if an expectation drops it. */
static bool
replay_row(Replay *replay, Quarantined *entry)
{
	List *reasons;

	open_writer(replay, false);
	quarantined_read(entry, replay->dataset->relid, replay->row);
	if (table_writer_put(replay->table_writer, replay->row, false))
		return true;
	reasons = checker_quarantine_reasons(replay->table_writer->checker);
	if (reasons == NIL)
		return true;
	entry->reasons = reasons;
	return false;
}

static bool
visit_entry(Quarantined *entry, void *arg)
{
	Visit *visit = arg;

	/* A row that waits for an unchanged value is tried again by a refresh, when its key has news.
	 */
	if (!visit->is_chosen(entry, visit->arg) || waiting_has_entry(entry))
		return false;

	/* A group that an expectation has set aside comes back by itself, once it passes. */
	if (visit->replay.dataset->kind == DATASET_TOTALS && entry->origin == NULL)
		return false;
	enter_flow(&visit->replay, entry->flow);
	if (entry->origin != NULL)
		return replay_record(&visit->replay, entry);
	return replay_row(&visit->replay, entry);
}

/* Try the chosen entries of a locked streaming table again, and return how many left quarantine. */
int64
replay_entries(const Dataset *dataset, QuarantineVisitor is_chosen, void *arg)
{
	Visit visit = {{dataset, plan_build(dataset), CurrentMemoryContext}, is_chosen, arg};
	int64 count;

	plan_refuse_stalled(dataset);
	relation_refuse_if_being_written(dataset->relid);
	PushActiveSnapshot(GetTransactionSnapshot());
	access_set_busy(true);
	PG_TRY();
	{
		count = quarantine_visit(dataset->id, visit_entry, &visit);
		leave_flow(&visit.replay);
	}
	PG_FINALLY();
	{
		access_set_busy(false);
	}
	PG_END_TRY();
	PopActiveSnapshot();
	return count;
}
