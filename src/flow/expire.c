/*
 * Removing the expired rows of a table, in a refresh.
 *
 * Rows go as in dlt.purge.  But this is routine, and not an erasure, so quarantine and the recorded
 * errors stay as they are.  With nothing to remove it costs one probe of an index.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/timestamp.h"

#include "catalog/event.h"
#include "catalog/failure.h"
#include "catalog/provenance.h"
#include "flow/expire.h"
#include "flow/removal.h"
#include "ivm/step/expr.h"
#include "pipeline/expiry.h"
#include "totals/picture.h"
#include "util/compat.h"
#include "util/walk.h"
#include "write/expressions.h"

#define WAITING_EVENT "expiry waits"

typedef struct Candidates
{
	Unread unread;
	Tuplestorestate *tids;
	bool has_waiting;
} Candidates;

/* A query for the ctid, tableoid and xmin of the rows that meet a condition. */
static Query *
make_search(const Dataset *dataset, const FlowPlan *totals_plan, const char *condition)
{
	Query *search = expressions_parse_search(condition, dataset->relid);

	(void) query_add_target(
		search, (Node *) makeVar(1, MinTransactionIdAttributeNumber, XIDOID, -1, InvalidOid, 0),
		false);
	return totals_plan ? picture_search(dataset, totals_plan->totals, search) : search;
}

/*
 * Run a search through the index, whatever the statistics say: they always lag at the old end.  A
 * plain index scan also marks the entries of deleted rows, so that the next one passes over them.
 */
static uint64
run_search(const Query *search, RowSink sink)
{
	int guc_level = NewGUCNestLevel();
	uint64 count;

	guc_override("enable_seqscan", "off");
	guc_override("enable_bitmapscan", "off");
	guc_override("enable_indexscan", "on");
	count = query_run(search, NULL, sink);
	AtEOXact_GUC(false, guc_level);
	return count;
}

static bool
finds_any(Query *search)
{
	search->limitCount = make_int8(1);
	search->limitOption = LIMIT_OPTION_COUNT;
	return run_search(search, sink_to_nowhere()) > 0;
}

static void
take_candidate(TupleTableSlot *row, void *arg)
{
	Candidates *self = arg;
	bool is_null;

	if (expiry_must_wait(&self->unread, DatumGetTransactionId(slot_getattr(row, 3, &is_null))))
		self->has_waiting = true;
	else
		tuplestore_puttupleslot(self->tids, row);
}

static int64
remove_expired(const Driver *driver, RefreshItem *item, const FlowPlan *totals_plan)
{
	Dataset *dataset = item->dataset;
	Query *search = make_search(dataset, totals_plan, expiry_condition(dataset));
	Candidates candidates = {expiry_find_unread(dataset, driver->update, driver->full_ids),
							 tuplestore_begin_heap(false, false, work_mem)};
	int64 count = 0;

	if (candidates.unread.reader != NULL && !TransactionIdIsValid(candidates.unread.since))
		candidates.has_waiting = true;
	else
		(void) run_search(search, (RowSink){take_candidate, &candidates});
	if (candidates.has_waiting)
		item->awaited_id = candidates.unread.reader->id;
	if (tuplestore_tuple_count(candidates.tids) > 0)
	{
		/* A group that expires by its key stays expired.  Any other may begin again. */
		if (totals_plan != NULL &&
			!totals_column_is_key(totals_plan->totals, dataset->retention_column))
			provenance_note_uneven(dataset->id);
		count = removal_delete(dataset, totals_plan, candidates.tids, query_result_desc(search));
		dataset_save(dataset);
	}
	tuplestore_end(candidates.tids);
	return count;
}

/*
 * Remove the expired rows that the table's readers have had, and return how many.  If others have
 * to wait, the item says for whom.
 */
int64
expire_rows(const Driver *driver, RefreshItem *item)
{
	Dataset *dataset = item->dataset;
	const FlowPlan *totals_plan = NULL;
	SavedRole saved;
	int64 count = 0;

	item->awaited_id = 0;
	if (dataset->retention_column == NULL)
		return 0;
	if (dataset->kind == DATASET_TOTALS)
	{
		/* Only the query knows which group a row stands for. */
		totals_plan = item->flows != NIL ? linitial(item->flows) : NULL;
		if (totals_plan == NULL || totals_plan->totals == NULL)
			return 0;
	}

	expiry_enter(dataset, &saved);
	if (finds_any(make_search(dataset, totals_plan,
							  driver->update->is_continuous ? expiry_overdue_condition(dataset) :
															  expiry_condition(dataset))))
		count = remove_expired(driver, item, totals_plan);
	role_leave(&saved);
	item->expired += count;
	item->tally.deleted += count;
	return count;
}

/* Put what expire_rows() has done in one refresh on record, and in the tally's reason. */
void
expire_report(const Driver *driver, RefreshItem *item)
{
	const Dataset *reader = item->awaited_id != 0 ? dataset_by_id(item->awaited_id) : NULL;

	if (item->expired > 0)
	{
		char *message = psprintf("rows expired: " INT64_FORMAT, item->expired);

		event_add(driver->update, item->dataset, "info", "expired", message,
				  psprintf("{\"deleted\": " INT64_FORMAT "}", item->expired));
		item->tally.reason =
			item->tally.reason ? psprintf("%s; %s", item->tally.reason, message) : message;
	}

	/* Waiting is usual, unless the reader is not going to come.  Say that once a day. */
	if (reader != NULL && failure_find(reader) != NULL &&
		!event_was_added_since(item->dataset, WAITING_EVENT, GetCurrentTimestamp() - USECS_PER_DAY))
		event_warn(driver->update, item->dataset, WAITING_EVENT,
				   "expired rows are kept for a reader that has failed",
				   psprintf("%s has yet to read them.", reader->name),
				   "Mend that dataset or drop it, or remove the rows with dlt.purge.");
}
