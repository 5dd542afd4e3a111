/*
 * Finding the row on which a flow's query or its table fails.
 *
 * Such a row shows only as an error, and perhaps long after it was read.  So a batch is first
 * written whole, in a subtransaction.  If data makes that fail, the sources read the batch again
 * into a spool.  That is written a part at a time, and a part that fails is bisected until the
 * rows to blame stand alone.  Under on_error => 'quarantine' they are set aside, and the others
 * stay.  Otherwise the first of them is shown in the error, which undoes everything.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "capture/member.h"
#include "catalog/event.h"
#include "flow/failed_row.h"
#include "flow/isolate.h"
#include "flow/table_writer.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/role.h"
#include "util/value.h"

/* Give up looking for the batch's own error once so many rows have failed in other ways. */
#define MAX_OTHER_FAILURES 100

typedef struct Isolation
{
	ErrorData *batch_error;
	bool writes;	  /* else only the query is run, to find a row that can be shown */
	bool quarantines; /* some stream does */
	MemoryContext context;

	/* Of the rows that have failed unlike the batch, and may not be set aside. */
	ErrorData *first_other;
	int other_count;

	int64 quarantined;
	char *first_quarantined; /* a sentence about it */

	/* The spool that is being written, and the rows of the try under way. */
	FlowRun *run;
	const QueryInput *spool;
	TupleTableSlot *slot;
	const ListCell *rows;
	int count;
} Isolation;

/*
 * Does the error name a table outside the dataset, as when a trigger writes elsewhere?  One that is
 * not found does not count, since it may be a partition that was made for the row and undone.
 */
static bool
is_about_another_table(const Dataset *dataset, const ErrorData *error)
{
	Oid table;

	if (error->table_name == NULL || error->schema_name == NULL)
		return false;
	table = get_relname_relid(error->table_name, get_namespace_oid(error->schema_name, true));
	return OidIsValid(table) && !list_member_oid(member_ancestors(table), dataset->relid);
}

/*
 * Is a row to blame for this error in writing the dataset?  A trigger that raises an error, or a
 * table that is locked, says nothing against a row.  expect_or_fail is meant to stop the refresh.
 */
bool
isolate_is_row_fault(const Dataset *dataset, const Tally *tally, const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return (category == ERRCODE_DATA_EXCEPTION ||
			category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
			error->sqlerrcode == ERRCODE_PROGRAM_LIMIT_EXCEEDED) &&
		   !tally->has_failed_expectation && !is_about_another_table(dataset, error);
}

/* A subquery or a function can also fail on one row.  That row is shown, but never set aside. */
static bool
may_be_of_query(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_CARDINALITY_VIOLATION || category == ERRCODE_PLPGSQL_ERROR;
}

/*
 * Write all the rows that can be written, in their order, and reject each of the others.  For k bad
 * rows among n this takes O(k log n) tries.
 */
void
isolate_bisect(const ListCell *rows, int count, TryRows try_rows, RejectRow reject, void *arg)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt try", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	ErrorData *error;
	bool must_split;

	Assert(count > 0);
	error = try_rows(rows, count, arg);
	must_split = error != NULL && count > 1;
	if (error != NULL && count == 1)
		reject(rows, error, arg);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	if (!must_split)
		return;
	isolate_bisect(rows, count / 2, try_rows, reject, arg);
	isolate_bisect(rows + (count / 2), count - (count / 2), try_rows, reject, arg);
}

void
isolate_add_detail(ErrorData *error, const char *sentence)
{
	if (error->detail != NULL)
		error->detail = psprintf("%s\n%s", error->detail, sentence);
	else
		error->detail = pstrdup(sentence);
}

static TupleTableSlot *
load_row(const Isolation *self, const ListCell *row)
{
	slot_getallattrs(ExecStoreMinimalTuple(row->ptr_value, self->slot, false));
	return self->slot;
}

static void
put_rows(void *arg)
{
	const Isolation *self = arg;
	const FlowRun *run = self->run;
	const Stream *stream = self->spool->stream;
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	TableWriter *writer = NULL;
	QueryInput *input;

	if (self->writes)
	{
		writer = table_writer_begin(run->dataset, run->flows, run->plan->flow->name, CHECK_ADD,
									run->tally);
		input = table_writer_open_input(writer, stream->source, stream->number, NULL, false);
	}
	else
		input =
			query_input_open(run->plan->query, stream->source, stream->number, sink_to_nowhere());
	for (int i = 0; i < self->count; i++)
	{
		MemoryContext previous = MemoryContextSwitchTo(row_context);

		CHECK_FOR_INTERRUPTS();
		query_input_put(input, load_row(self, &self->rows[i]), 0);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
	}
	query_input_close(input);
	if (writer != NULL)
		table_writer_end(writer);
}

static ErrorData *
try_rows(const ListCell *rows, int count, void *arg)
{
	Isolation *self = arg;
	Tally *tally = self->run->tally;
	Tally before = *tally;
	ErrorData *error;

	self->rows = rows;
	self->count = count;
	error = attempt_anything(put_rows, self);
	if (error == NULL)
		return NULL;
	if (!isolate_is_row_fault(self->run->dataset, tally, error) && !may_be_of_query(error))
		ReThrowError(error);
	*tally = before;
	return error;
}

/* Say where the row came from.  See SourceRoutine for the key. */
static char *
locate_row(const Isolation *self, TupleTableSlot *row, char **key)
{
	const Stream *stream = self->spool->stream;

	return stream->source->locate_row(sources_active_scan(stream->source), stream->number, row,
									  key);
}

/* What users see of an error, in the current memory context. */
static ErrorData *
error_copy(const ErrorData *error)
{
	ErrorData *copy = palloc0(sizeof(ErrorData));

	copy->elevel = error->elevel;
	copy->output_to_client = error->output_to_client;
	copy->output_to_server = error->output_to_server;
	copy->sqlerrcode = error->sqlerrcode;
	copy->message = pstrdup(error->message);
	copy->detail = error->detail ? pstrdup(error->detail) : NULL;
	copy->hint = error->hint ? pstrdup(error->hint) : NULL;
	copy->context = error->context ? pstrdup(error->context) : NULL;
	return copy;
}

static ErrorData *
show_row(const Isolation *self, TupleTableSlot *row, ErrorData *error)
{
	char *key;

	isolate_add_detail(error, psprintf("The row from %s is %s.", locate_row(self, row, &key),
									   row_describe(row, row->tts_tupleDescriptor->natts)));
	if (error->hint == NULL && self->writes && self->spool->stream->mode != STREAM_CHANGES &&
		!may_be_of_query(error))
		error->hint =
			pstrdup("Mend the query, or set such rows aside with on_error => 'quarantine'.");
	return error;
}

static void
quarantine_row(Isolation *self, TupleTableSlot *row, const ErrorData *error)
{
	char *key;
	char *origin = locate_row(self, row, &key);

	failed_row_quarantine(self->run->plan->flow, self->spool->stream->source, key, origin, row,
						  error->message);
	self->run->tally->rows_in++;
	self->run->tally->dropped++;
	if (self->quarantined++ == 0)
		self->first_quarantined = MemoryContextStrdup(
			self->context, psprintf("The first is from %s: %s.", origin, error->message));
}

/*
 * Fail, although no row has failed as the batch did.  If rows have been set aside, the batch's
 * error may have been theirs, so that of another row is raised instead.
 */
static void
give_up(const Isolation *self)
{
	if (self->quarantined > 0 && self->first_other != NULL)
		ReThrowError(self->first_other);
	ReThrowError(self->batch_error);
}

static void
reject_row(const ListCell *cell, ErrorData *error, void *arg)
{
	Isolation *self = arg;
	TupleTableSlot *row = load_row(self, cell);
	ErrorData *batch_error = self->batch_error;

	if (self->writes && self->spool->quarantines && !may_be_of_query(error))
	{
		quarantine_row(self, row, error);
		return;
	}

	/* If it is the very same error, the batch's may have more context. */
	if (strcmp(error->message, batch_error->message) == 0 &&
		string_equal(error->detail, batch_error->detail))
		ReThrowError(show_row(self, row, batch_error));
	if (error->sqlerrcode == batch_error->sqlerrcode)
		ReThrowError(show_row(self, row, error));

	/*
	 * This row may fail only because it is alone, as when two rows swap a unique value.  So it is
	 * blamed only if none fails as the batch did.
	 */
	if (self->other_count++ == 0)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);

		self->first_other = show_row(self, row, error_copy(error));
		MemoryContextSwitchTo(previous);
	}
	if (self->other_count >= MAX_OTHER_FAILURES)
		give_up(self);
}

/* Write the rows of one input, as many at a time as fit in a part. */
static void
write_spool(Isolation *self, const QueryInput *spool)
{
	MemoryContext part_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt part", ALLOCSET_DEFAULT_SIZES);
	TupleTableSlot *next = MakeSingleTupleTableSlot(spool->desc, &TTSOpsMinimalTuple);
	bool has_more = true;

	self->spool = spool;
	self->slot = MakeSingleTupleTableSlot(spool->desc, &TTSOpsMinimalTuple);
	while (has_more)
	{
		MemoryContext previous = MemoryContextSwitchTo(part_context);
		List *part = NIL;

		while (has_more && MemoryContextMemAllocated(part_context, false) < ISOLATE_PART_BYTES)
		{
			has_more = tuplestore_gettupleslot(spool->rows, true, false, next);
			if (has_more)
				part = lappend(part, ExecCopySlotMinimalTuple(next));
			ExecClearTuple(next);
		}
		if (part != NIL)
			isolate_bisect(list_head(part), list_length(part), try_rows, reject_row, self);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(part_context);
	}
	MemoryContextDelete(part_context);
}

static bool
is_arrival(const Cursor *cursor, TupleTableSlot *row, ChangeKind kind, void *arg)
{
	return change_is_arrival(kind);
}

static void
isolate_flow(void *arg)
{
	static const ChangeFilter only_arrivals = {is_arrival};
	Isolation *self = arg;
	StreamQuery *spools = stream_query_begin_spool(self->run->plan->query);

	/* A mirror's query never sees the rows that leave. */
	if (plan_is_mirror(self->run->plan))
		spools->filter = &only_arrivals;
	stream_query_read(spools, self->run->scans);
	foreach_ptr(QueryInput, spool, spools->inputs)
		write_spool(self, spool);
	stream_query_end(spools);
}

static void
isolate_flows(Isolation *self, List *runs)
{
	int guc_level = NewGUCNestLevel();

	/* The refresh is going to fail, and the user has heard the batch's warnings once. */
	if (!self->quarantines)
		guc_override("client_min_messages", "error");
	foreach_ptr(FlowRun, run, runs)
	{
		if (!run->has_work)
			continue;
		foreach_ptr(SourceScan, scan, run->scans)
		{
			if (scan->plan->routine->rewind != NULL)
				scan->plan->routine->rewind(scan);
		}
		self->run = run;
		sources_act_for_flow(run->dataset, run->plan->flow, run->scans, isolate_flow, self);
	}
	AtEOXact_GUC(false, guc_level);
}

/*
 * Call write_all(), which writes the new rows of these FlowRuns to their dataset.  If a row makes
 * that fail, set the row aside and write the others, or else raise an error that shows the row.
 */
void
isolate_run(List *runs, void (*write_all)(void *runs))
{
	const FlowRun *first = linitial(runs);
	Tally before = *first->tally;
	Isolation self = {attempt_anything(write_all, runs), .context = CurrentMemoryContext};
	bool is_row_fault;

	if (self.batch_error == NULL)
		return;
	is_row_fault = isolate_is_row_fault(first->dataset, first->tally, self.batch_error);
	if (!is_row_fault && !may_be_of_query(self.batch_error))
		ReThrowError(self.batch_error);

	/* A mirror's changes are right only as a whole, so they cannot be written in parts. */
	self.writes = is_row_fault && !plan_is_mirror(first->plan);
	foreach_ptr(FlowRun, run, runs)
	{
		foreach_ptr(Stream, stream, run->plan->streams)
			self.quarantines |= self.writes && stream->quarantines;
	}
	*first->tally = before;
	isolate_flows(&self, runs);
	if (!self.quarantines || self.first_other != NULL)
		give_up(&self);
	if (self.quarantined > 0)
		event_warn(
			first->update, first->dataset, "quarantined",
			psprintf(
				"rows quarantined because the query or the table failed on them: " INT64_FORMAT,
				self.quarantined),
			self.first_quarantined,
			"See dlt.quarantine.  If another definition would take them, set it and call dlt.replay.");
}
