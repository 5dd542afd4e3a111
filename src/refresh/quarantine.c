/*
 * dlt.replay() and dlt.discard(): what becomes of quarantined rows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"

#include "catalog/access.h"
#include "catalog/event.h"
#include "flow/replay.h"
#include "pipeline/loss.h"
#include "refresh/refresh.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"

/* The ids argument, sorted. */
typedef struct Ids
{
	bool is_all;
	Datum *values;
	int count;
} Ids;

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

static bool
count_row(Quarantined *row, void *count)
{
	++*(int64 *) count;
	return false;
}

/* The quarantine of a view or a snapshot is part of its result, so a refresh updates it. */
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
	Ids ids = read_ids(fcinfo);
	Dataset *dataset;
	int64 count;

	access_begin("replay");
	dataset = access_open(arg_required_text(fcinfo, 0, "dataset"));
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		if (flow->kind == FLOW_VIEW || flow->kind == FLOW_SNAPSHOT)
			PG_RETURN_INT64(replay_by_refresh(dataset));
	}
	count = replay_entries(dataset, is_chosen, &ids);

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
