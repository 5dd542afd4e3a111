/*
 * dlt.replay() and dlt.discard(): what becomes of quarantined rows.
 *
 * A replayed row was counted when it first came, and is not counted again.  A record that did not
 * fit its source's columns never got that far: it goes through the query, and is then a new row.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/event.h"
#include "catalog/quarantine.h"
#include "cdc/waiting.h"
#include "pipeline/access.h"
#include "pipeline/loss.h"
#include "pipeline/plan.h"
#include "refresh/ingest.h"
#include "refresh/quarantined.h"
#include "refresh/refresh.h"
#include "refresh/table_writer.h"
#include "source/files/reject.h"
#include "source/kafka/reject.h"
#include "source/read.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/row.h"

/* The ids argument, sorted. */
typedef struct Ids
{
	bool is_all;
	Datum *values;
	int count;
} Ids;

typedef struct Replay
{
	const Dataset *dataset;
	Ids ids;
	List *flows;
	MemoryContext context;
	Tally tally;

	/* Rows are taken in the order they came, so the table writer changes whenever the flow does. */
	char *flow_name;
	bool takes_records;
	TableWriter *table_writer;
	TupleTableSlot *row;
	Query *query; /* these two for records */
	RowSink sink;
	SavedRole saved;

	/* For each call of read_kafka in the flow of the last message. */
	const FlowPlan *plan_of_registries;
	List *registries;
} Replay;

CHECKED_FUNCTION_INFO_V1(dlt_replay);
CHECKED_FUNCTION_INFO_V1(dlt_discard);

static int
compare_ids(const void *a, const void *b)
{
	int64 a_id = DatumGetInt64(*(const Datum *) a);
	int64 b_id = DatumGetInt64(*(const Datum *) b);

	return (a_id > b_id) - (a_id < b_id);
}

static Ids
read_ids(FunctionCallInfo fcinfo)
{
	Ids ids = {PG_ARGISNULL(1)};

	if (ids.is_all)
		return ids;
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), INT8OID, sizeof(int64), true, TYPALIGN_DOUBLE,
					  &ids.values, NULL, &ids.count);
	qsort(ids.values, ids.count, sizeof(Datum), compare_ids);
	return ids;
}

static bool
is_chosen(Quarantined *row, void *arg)
{
	const Ids *ids = arg;
	Datum id = Int64GetDatum(row->id);

	return ids->is_all || bsearch(&id, ids->values, ids->count, sizeof(Datum), compare_ids) != NULL;
}

static void
close_table_writer(Replay *replay)
{
	if (replay->table_writer == NULL)
		return;
	table_writer_end(replay->table_writer);
	role_leave(&replay->saved);
	replay->table_writer = NULL;
	replay->flow_name = NULL;
}

static void
open_table_writer(Replay *replay, const char *flow_name, bool takes_records)
{
	const FlowPlan *plan = plan_find(replay->flows, flow_name);
	MemoryContext previous;

	if (string_equal(replay->flow_name, flow_name) && replay->takes_records == takes_records)
		return;
	previous = MemoryContextSwitchTo(replay->context);
	close_table_writer(replay);
	role_enter(replay->dataset->owner, plan ? plan->flow->settings : role_current_settings(),
			   &replay->saved);
	replay->flow_name = pstrdup(flow_name);
	replay->takes_records = takes_records;
	replay->table_writer =
		table_writer_begin(replay->dataset, replay->flows, replay->flow_name,
						   takes_records ? CHECK_ADD : CHECK_TRY, &replay->tally);
	replay->row = MakeSingleTupleTableSlot(replay->table_writer->desc, &TTSOpsVirtual);
	if (takes_records && plan != NULL)
		replay->query =
			table_writer_prepare_query(replay->table_writer, plan->query, &replay->sink);
	MemoryContextSwitchTo(previous);
}

static bool
try_record_again(Replay *replay, Quarantined *entry)
{
	const FlowPlan *plan = plan_find(replay->flows, entry->flow);
	int stream = plan ? reject_find_stream(entry, plan->file_streams) : -1;
	const FileCall *call;
	TupleTableSlot *row;
	QueryInput *query_input;

	if (stream < 0)
		return false;
	call = list_nth(plan->file_streams, stream);
	open_table_writer(replay, entry->flow, true);
	row = reject_decode(entry, call, call->keeps_rescued && !table_writer_drops_rescued(plan));
	if (row == NULL)
		return false;
	query_input = query_input_open(replay->query, STREAM_FILES, stream, replay->sink);
	query_input_put(query_input, row, 0);
	query_input_close(query_input);
	return true;
}

static bool
try_message_again(Replay *replay, Quarantined *entry)
{
	const FlowPlan *plan = plan_find(replay->flows, entry->flow);
	MemoryContext previous = MemoryContextSwitchTo(replay->context);

	close_table_writer(replay);
	if (plan != NULL && plan != replay->plan_of_registries)
	{
		replay->plan_of_registries = plan;
		replay->registries = NIL;
		foreach_ptr(KafkaCall, call, plan->kafka_streams)
			replay->registries =
				lappend(replay->registries,
						registry_open(kafka_server_get(call->server, replay->dataset->owner)));
	}
	MemoryContextSwitchTo(previous);
	return plan != NULL &&
		   ingest_replay(replay->dataset, replay->flows, plan, entry, replay->registries);
}

static bool
try_again(Quarantined *entry, void *arg)
{
	Replay *replay = arg;
	List *reasons;

	if (!is_chosen(entry, &replay->ids) || waiting_has_entry(entry))
		return false;
	if (entry_is_message(entry))
		return try_message_again(replay, entry);
	if (entry->origin != NULL)
		return try_record_again(replay, entry);
	open_table_writer(replay, entry->flow, false);
	quarantined_read(entry, replay->dataset->relid, replay->row);
	if (table_writer_put(replay->table_writer, replay->row, false) ||
		(reasons = checker_quarantine_reasons(replay->table_writer->checker)) == NIL)
		return true;
	entry->reasons = reasons;
	return false;
}

static int64
replay_rows(const Dataset *dataset, Ids ids)
{
	Replay replay = {dataset, ids, plan_build(dataset), CurrentMemoryContext};
	int64 count;

	relation_refuse_if_being_written(dataset->relid);
	PushActiveSnapshot(GetTransactionSnapshot());
	access_set_busy(true);
	PG_TRY();
	{
		count = quarantine_visit(dataset->id, try_again, &replay);
		close_table_writer(&replay);
	}
	PG_FINALLY();
	{
		access_set_busy(false);
	}
	PG_END_TRY();
	PopActiveSnapshot();
	return count;
}

static bool
count_row(Quarantined *row, void *count)
{
	++*(int64 *) count;
	return false;
}

/* The quarantine of a view or a snapshot is part of its result, which a refresh brings up to date.
 */
static int64
replay_by_refresh(const Dataset *dataset)
{
	int64 before = 0;
	int64 after = 0;

	(void) quarantine_visit(dataset->id, count_row, &before);
	refresh_run(&(RefreshRequest){.selector = dataset->name});
	(void) quarantine_visit(dataset->id, count_row, &after);
	return Max(before - after, 0);
}

static Datum
finish(const Dataset *dataset, const char *event, int64 count)
{
	dataset_save(dataset);
	event_add(NULL, dataset, "info", event,
			  psprintf("rows that left quarantine: " INT64_FORMAT, count),
			  psprintf("{\"rows\": " INT64_FORMAT "}", count));
	PG_RETURN_INT64(count);
}

Datum
dlt_replay(PG_FUNCTION_ARGS)
{
	Dataset *dataset;
	int64 count;

	access_begin("replay");
	dataset = access_open(arg_required_text(fcinfo, 0, "dataset"));
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		if (flow->kind == FLOW_VIEW || flow->kind == FLOW_SNAPSHOT)
			PG_RETURN_INT64(replay_by_refresh(dataset));
	}
	count = replay_rows(dataset, read_ids(fcinfo));

	/* A replayed event may have been a delete. */
	loss_note_rows(dataset, 0, count);
	return finish(dataset, "replayed", count);
}

Datum
dlt_discard(PG_FUNCTION_ARGS)
{
	Ids ids = read_ids(fcinfo);
	Dataset *dataset;

	access_begin("discard");
	dataset = access_open(arg_required_text(fcinfo, 0, "dataset"));
	return finish(dataset, "discarded",
				  ids.is_all ? quarantine_clear(dataset->id) :
							   quarantine_visit(dataset->id, is_chosen, &ids));
}
