/*
 * The way into a streaming table, for new rows and for replayed ones: through its expectations,
 * and then to be appended or applied by key.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "cdc/options.h"
#include "format/file/decoder.h"
#include "refresh/inlet.h"
#include "source/deletes.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/walk.h"
#include "write/target.h"

/* Defaults are filled in before the expectations, so that they see the row as it will be. */
static void
begin_append(Inlet *inlet, const Dataset *dataset, const char *flow_name, CheckMode mode,
			 Tally *tally)
{
	TupleDesc table = relation_columns(dataset->relid);
	List *names = NIL;
	Target *target;

	foreach_ptr(char, name, column_names(table))
	{
		if (!TupleDescAttr(table, column_index(table, name))->attgenerated)
			names = lappend(names, name);
	}
	target = target_create(dataset->relid, names, NIL, MATCH_IMAGE);
	inlet->desc = target->desc;
	inlet->checker = checker_begin(dataset, flow_name, inlet->desc, mode, tally);
	if (inlet->plan != NULL && omissions_may_come(inlet->plan) &&
		checker_has_expectations(inlet->checker))
	{
		int column = column_index(inlet->desc, UNCHANGED_COLUMN);

		if (column >= 0 && TupleDescAttr(inlet->desc, column)->atttypid == TEXTARRAYOID)
			inlet->unchanged_column = column;
	}
	if (get_rel_relkind(dataset->relid) == RELKIND_PARTITIONED_TABLE)
		inlet->router = router_begin(target, tally);
	else
		inlet->writer = writer_open(dataset->relid, target->columns, tally);
}

static void
begin_apply(Inlet *inlet, const Dataset *dataset, List *flows, const char *flow_name,
			CheckMode mode, Tally *tally)
{
	const FlowPlan *own = inlet->plan;
	TupleDesc result;

	if (own == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("flow \"%s\" of %s does not exist", flow_name, dataset->name),
				errhint("Define it again, or discard its quarantined rows."));
	result = query_result_desc(own->query);
	if (own->messages != NIL)
		inlet->desc = options_message_desc(result);
	else
		inlet->desc = options_source_desc(own->flow, result);
	inlet->checker = checker_begin(dataset, flow_name, inlet->desc, mode, tally);
	if (own->messages != NIL)
		inlet->replicator =
			replicator_begin(dataset, list_length(flows), own, inlet->desc, inlet->checker, tally);
	else
		inlet->applier = applier_begin(dataset, own->flow, inlet->desc, inlet->checker, tally);
}

/* flows lists all of the dataset's FlowPlans.  The caller acts as its owner. */
Inlet *
inlet_begin(const Dataset *dataset, List *flows, const char *flow_name, CheckMode mode,
			Tally *tally)
{
	Inlet *inlet = palloc0(sizeof(Inlet));

	inlet->dataset = dataset;
	inlet->plan = plan_find(flows, flow_name);
	inlet->tally = tally;
	inlet->unchanged_column = -1;
	if (dataset->kind == DATASET_KEYED)
		begin_apply(inlet, dataset, flows, flow_name, mode, tally);
	else
		begin_append(inlet, dataset, flow_name, mode, tally);
	return inlet;
}

/*
 * The row has inlet->desc.  is_delete tells of a delete or tombstone that is being appended.
 * Returns false if an expectation removed the row.  Call in a short-lived memory context.
 */
bool
inlet_put(Inlet *inlet, TupleTableSlot *row, bool is_delete)
{
	if (inlet->applier != NULL)
		return applier_put(inlet->applier, row);
	if (inlet->replicator != NULL)
		return replicator_put_event(inlet->replicator, row);
	if (inlet->unchanged_column >= 0 && !slot_attisnull(row, inlet->unchanged_column + 1))
		checker_set_unchanged(inlet->checker, row,
							  strings_from_array(row->tts_values[inlet->unchanged_column]));
	if (!checker_passes(inlet->checker, row, 1, is_delete))
		return false;
	if (inlet->router != NULL)
		router_put(inlet->router, row);
	else
		writer_insert(inlet->writer, row);
	return true;
}

static bool
is_change_without_row(TupleTableSlot *row, int column)
{
	bool is_null = true;
	Datum value = column < 0 ? (Datum) 0 : slot_getattr(row, column + 1, &is_null);

	return !is_null && DatumGetBool(value);
}

static void
put_query_row(TupleTableSlot *row, void *arg)
{
	Inlet *inlet = arg;
	bool is_delete = is_change_without_row(row, inlet->delete_column);

	inlet->tally->rows_in++;
	if (inlet->omissions != NULL)
		row = omissions_mark(inlet->omissions, row);
	(void) inlet_put(inlet, projection_apply(inlet->casts, row), is_delete);
}

/* Returns the form of the flow's query that is to be run into the sink. */
Query *
inlet_prepare_query(Inlet *inlet, const Query *query, RowSink *sink)
{
	Query *copy;

	if (inlet->replicator != NULL)
		return replicator_prepare_query(inlet->replicator, sink);
	copy = copyObjectImpl(query);
	inlet->casts = projection_create(
		terms_assign_by_name(query_result_desc(query), inlet->desc, inlet->dataset->relid),
		inlet->desc);
	*sink = (RowSink){put_query_row, inlet};
	inlet->delete_column = -1;
	if (inlet->applier == NULL && checker_has_expectations(inlet->checker))
		inlet->delete_column = deletes_show(copy);
	if (omissions_may_come(inlet->plan))
		inlet->omissions = omissions_begin(inlet->dataset, inlet->plan, copy);
	return copy;
}

/* Must the stream's messages be seen before they go through the query? */
static bool
is_watched(const Inlet *inlet, const MessageStream *stream)
{
	return inlet->replicator != NULL || stream->columns[ADDED_UNCHANGED] >= 0;
}

static void
watch(Inlet *inlet, const MessageStream *stream, Funnel *funnel, Registry *registry, bool is_replay)
{
	if (inlet->replicator != NULL)
		replicator_watch(inlet->replicator, stream, funnel, registry, is_replay);
	else if (is_watched(inlet, stream))
		omissions_watch(inlet->omissions, stream, funnel);
}

/*
 * Return a funnel for the rows of one of the flow's calls of read_kafka, counted from 0.  The
 * registry is the call's, or NULL.  Close the funnel before ending the inlet.
 */
Funnel *
inlet_open_kafka(Inlet *inlet, int call, Registry *registry, bool is_replay)
{
	RowSink sink;
	const Query *query = inlet_prepare_query(inlet, inlet->plan->query, &sink);
	Funnel *funnel = funnel_open(query, STREAM_KAFKA, call, sink);

	watch(inlet, messages_of_call(inlet->plan->messages, call), funnel, registry, is_replay);
	return funnel;
}

/* Put the query's result for what is new in its tables and files, as streams_read() gives it. */
void
inlet_read_streams(Inlet *inlet, List *cursors, Arrivals *arrivals)
{
	RowSink sink;
	const Query *query = inlet_prepare_query(inlet, inlet->plan->query, &sink);
	List *watched = NIL;

	foreach_ptr(MessageStream, stream, inlet->plan->messages)
	{
		if (OidIsValid(stream->relid) && is_watched(inlet, stream))
			watched = lappend_oid(watched, stream->relid);
	}
	streams_read_others(query, cursors, watched, arrivals, sink);
	foreach_ptr(MessageStream, stream, inlet->plan->messages)
	{
		Funnel *funnel;

		if (!list_member_oid(watched, stream->relid))
			continue;
		funnel = funnel_open_table(query, cursors, stream->relid, sink);
		watch(inlet, stream, funnel, NULL, false);
		funnel_put_new_rows(funnel);
		funnel_close(funnel);
	}
}

void
inlet_end(Inlet *inlet)
{
	if (inlet->applier != NULL)
		applier_end(inlet->applier);
	else if (inlet->replicator != NULL)
		replicator_end(inlet->replicator);
	else if (inlet->router != NULL)
		router_end(inlet->router);
	else
		writer_close(inlet->writer);
	checker_end(inlet->checker);
}

/* Do the column lists of apply_changes leave out a _rescued_data that its query gives? */
bool
inlet_drops_rescued(const FlowPlan *plan)
{
	TupleDesc source = query_result_desc(plan->query);

	return column_index(source, RESCUED_COLUMN) >= 0 &&
		   column_index(options_kept_desc(plan->flow, source), RESCUED_COLUMN) < 0;
}
