/*
 * Running the flows of apply_changes that read CHANGES.
 *
 * Only rows that arrive go through the flow's query, which carries their place in the stream along.
 * Rows that leave go round it, by way of source/departures.c, and truncates go straight to the
 * target, so no filter or join can swallow either.  cdc/mirror.c puts the three together again.
 *
 * If that leaves keys in doubt, a second pass reads the tables as they are, under the same
 * snapshot.  That pass covers all keys of an exact mirror whose query has changed, or whose table
 * DDL has rewritten.
 *
 * A key may move from one flow to another.  So the flows of a target that read nothing but CHANGES
 * go through each pass together, like the branches of a UNION ALL.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/quarantine.h"
#include "cdc/apply.h"
#include "cdc/ledger.h"
#include "cdc/new_values.h"
#include "cdc/reading.h"
#include "flow/mirroring.h"
#include "pipeline/sharing.h"
#include "source/carry.h"
#include "source/departures.h"
#include "source/read.h"
#include "source/trace.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/row.h"
#include "util/walk.h"

/* What the flows that are run together have in common. */
typedef struct Mirroring
{
	const Dataset *dataset;
	Tally *tally;
	List *flows;	 /* of MirroredFlow */
	List *readers;	 /* of their streams of CHANGES */
	bool has_others; /* the target has more than one flow, or a stream of another kind */
	MirrorRules rules;

	Tuplestorestate *doubts;
	bool doubts_all;
	bool has_unseen_rows; /* the tables may give rows that the expectations have not tested */
	Applier *applier;	  /* the last to have joined the pass under way; NULL between passes */
} Mirroring;

typedef struct MirroredFlow
{
	Mirroring *mirroring;
	const FlowPlan *plan;
	List *cursors;
	List *scans;
	ReadingRules reading;
	List *sequence_reads;

	Query *query; /* with the columns that CHANGES adds after its own */
	int width;	  /* without those */
	TupleDesc desc;
	TupleTableSlot *row; /* of that, as the applier takes it */

	/* The pass under way. */
	bool counts_rows;
	Checker *checker;
	Applier *applier;
	Departures *departures; /* or NULL */
} MirroredFlow;

/* The row ends with the columns that CHANGES adds. */
static Datum
change_field(TupleTableSlot *row, int column, bool *is_null)
{
	return slot_getattr(row, row->tts_tupleDescriptor->natts - CHANGE_COLUMNS + column + 1,
						is_null);
}

static ChangePlace
place_of(TupleTableSlot *row)
{
	bool is_null;

	return (ChangePlace){DatumGetTimestampTz(change_field(row, CHANGE_AT, &is_null)),
						 DatumGetInt64(change_field(row, CHANGE_ID, &is_null))};
}

static bool
is_of_kind(Datum type, ChangeKind kind)
{
	const char *name = change_kind_names[kind];
	const text *value = DatumGetTextPP(type);

	return VARSIZE_ANY_EXHDR(value) == strlen(name) &&
		   memcmp(VARDATA_ANY(value), name, strlen(name)) == 0;
}

/* A row of the query as the applier takes it. */
static TupleTableSlot *
source_row(const MirroredFlow *self, TupleTableSlot *result)
{
	TupleTableSlot *row = self->row;

	row_store(row, result, self->width);
	if (self->desc->natts > self->width)
		row->tts_values[self->width] =
			change_field(result, CHANGE_AT, &row->tts_isnull[self->width]);
	return row;
}

static void
put_arrival(TupleTableSlot *result, void *arg)
{
	MirroredFlow *self = arg;
	TupleTableSlot *row = source_row(self, result);
	bool is_of_other_stream;
	Datum type = change_field(result, CHANGE_TYPE, &is_of_other_stream);

	if (is_of_other_stream)
	{
		self->mirroring->tally->rows_in++;
		(void) applier_put(self->applier, row);
		return;
	}

	/* A deleted row that is to be deleted has been put as a departure already. */
	if (self->departures != NULL && self->reading.tests_deletes &&
		is_of_kind(type, CHANGE_DELETE) && applier_is_delete(self->applier, row))
		return;
	self->mirroring->tally->rows_in += self->counts_rows;
	(void) applier_put_arrival(self->applier, row, place_of(result));
}

static void
put_departure(TupleTableSlot *result, bool is_certain, void *arg)
{
	MirroredFlow *self = arg;
	bool is_null;

	self->mirroring->tally->rows_in +=
		is_certain && is_of_kind(change_field(result, CHANGE_TYPE, &is_null), CHANGE_DELETE);
	applier_put_departure(self->applier, source_row(self, result), place_of(result),
						  is_certain ? MIRROR_LEAVE : MIRROR_MAY_LEAVE);
}

/*
 * Apply the truncate of one table.  Nothing tells which of the target's rows came from that table,
 * so if there are several, all keys are looked up again.
 */
static void
put_truncate(MirroredFlow *self, Oid relid, ChangePlace place)
{
	Mirroring *mirroring = self->mirroring;

	mirroring->tally->rows_in++;
	if (mirroring->has_others && self->plan->flow->apply_as_truncates == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot apply the truncate of %s to %s, which has rows from other sources",
				   relation_name(relid), mirroring->dataset->name),
			errhint("Refresh with full_refresh => true; or set apply_as_truncates to 'false' to "
					"keep all rows, or to $$_change_type = 'truncate'$$ to delete them all."));
	if (!mirroring->has_others && mirroring->rules.has_several_tables)
		mirroring->doubts_all = true;
	else
		mirror_truncate(applier_mirror(self->applier), place);
}

/* A ChangeFilter that sends truncates and the rows that leave round the query. */
static bool
route_change(const Cursor *cursor, TupleTableSlot *row, ChangeKind kind, void *arg)
{
	MirroredFlow *self = arg;

	if (change_is_arrival(kind))
		return true;
	if (kind == CHANGE_TRUNCATE)
	{
		if (self->reading.follows_truncates)
			put_truncate(self, cursor->relid, place_of(row));
		return false;
	}
	if (self->departures == NULL)
		return true;
	departures_put(self->departures, cursor, row, kind);
	return kind == CHANGE_DELETE && self->reading.tests_deletes;
}

static void
join_pass(MirroredFlow *self, MirrorPass pass)
{
	Mirroring *mirroring = self->mirroring;
	const Dataset *dataset = mirroring->dataset;
	const Flow *flow = self->plan->flow;

	self->counts_rows = pass != PASS_CHECK || mirroring->has_unseen_rows;
	if (self->counts_rows)
		self->checker = checker_begin(dataset, flow->name, self->desc, CHECK_ADD, mirroring->tally);
	else
		self->checker = checker_begin(dataset, flow->name, self->desc, CHECK_FILTER, NULL);
	self->applier = applier_begin(dataset, flow, self->desc, self->checker, mirroring->tally);
	if (mirroring->applier != NULL)
		applier_continue_mirror(self->applier, mirroring->applier);
	else
		applier_begin_mirror(self->applier, &mirroring->rules, pass, mirroring->doubts);
	mirroring->applier = self->applier;
}

static void
read_changes(MirroredFlow *self)
{
	const Mirroring *mirroring = self->mirroring;
	StreamQuery *query = stream_query_begin(self->query, (RowSink){put_arrival, self});
	ChangeFilter filter = {route_change, self};

	if (self->reading.follows_deletes)
		self->departures = departures_begin(self->query, mirroring->dataset->keys,
											mirroring->rules.has_unique_keys, self->sequence_reads,
											put_departure, self);
	query->filter = &filter;
	stream_query_read(query, self->scans);
	stream_query_end(query);
	if (self->departures != NULL)
		departures_end(self->departures);
	self->departures = NULL;
}

/* Put the query's result for all the present rows of the tables whose CHANGES it reads. */
static void
read_tables(MirroredFlow *self)
{
	StreamQuery *query = stream_query_begin(self->query, (RowSink){put_arrival, self});

	stream_query_read_changes(query, self->cursors, true);
	stream_query_end(query);
}

/* Give the target's current rows what the tables now have in the flow's new columns. */
static void
give_new_values(const MirroredFlow *self)
{
	const Mirroring *mirroring = self->mirroring;
	const FlowPlan *plan = self->plan;
	StreamQuery *query;
	NewValues *values;
	SavedRole saved;

	role_enter(mirroring->dataset->owner, plan->flow->settings, &saved);
	values = new_values_begin(mirroring->dataset, plan->flow, query_result_desc(plan->query),
							  mirroring->rules.has_unique_keys, mirroring->tally);
	query = stream_query_begin(plan->query, (RowSink){new_values_put, values});
	stream_query_read_changes(query, self->cursors, true);
	stream_query_end(query);
	new_values_end(values);
	role_leave(&saved);
}

static void
read_flows(Mirroring *self, MirrorPass pass)
{
	foreach_ptr(MirroredFlow, flow, self->flows)
	{
		SavedRole saved;

		role_enter(self->dataset->owner, flow->plan->flow->settings, &saved);
		join_pass(flow, pass);
		if (pass == PASS_CHECK)
			read_tables(flow);
		else
			read_changes(flow);
		checker_end(flow->checker);
		role_leave(&saved);
	}
}

static void
end_pass(Mirroring *self, ChangePlace end)
{
	mirror_end(applier_mirror(self->applier), end);
	applier_end(self->applier);
	self->applier = NULL;
}

static bool
is_started(const Mirroring *self)
{
	foreach_ptr(Reader, reader, self->readers)
	{
		if (reader->started)
			return true;
	}
	return false;
}

/* Would the rows that are in the target now come out otherwise, with no change to tell of it? */
static bool
is_outdated(const Mirroring *self)
{
	/* An exact mirror has one flow. */
	const MirroredFlow *first = linitial(self->flows);
	const Flow *flow = first->plan->flow;
	bool is_rewritten = false;
	bool is_replaced = false;

	foreach_ptr(Cursor, cursor, first->cursors)
	{
		is_rewritten |= (cursor->backlog.marks & MARK_REWRITTEN) != 0;
		is_replaced |= (cursor->backlog.marks & MARK_REPLACED) && cursor->reader->started;
	}
	return (plan_must_reread(first->plan) || is_replaced || (flow->is_exact && is_rewritten)) &&
		   first->reading.follows_deletes && first->reading.follows_truncates &&
		   (is_started(self) ||
			!finder_target_is_empty(target_create(self->dataset->relid, NIL, NIL, MATCH_IMAGE)));
}

/* Take a place after all that the streams have given, and before all that they will. */
static ChangePlace
take_next_place(const Mirroring *self)
{
	ChangePlace place = {GetCurrentTimestamp(), GetCurrentTimestamp()};

	foreach_ptr(Reader, reader, self->readers)
	{
		place.time = Max(place.time, reader->last_changed_at + 1);
		place.position = Max(place.position, reader->next_change_id);
	}
	foreach_ptr(Reader, reader, self->readers)
	{
		reader->last_changed_at = place.time;
		reader->next_change_id = place.position + 1;
	}
	return place;
}

/* The second pass: compare the keys that are in doubt with the tables as they are. */
static void
settle_doubts(Mirroring *self)
{
	(void) take_next_place(self);
	read_flows(self, PASS_CHECK);
	if (self->doubts_all)
		mirror_doubt_all(applier_mirror(self->applier));
	end_pass(self, take_next_place(self));

	/* A reader that had no backlog would not be saved with the rest. */
	foreach_ptr(Reader, reader, self->readers)
		reader_save(reader);
}

static Expr *
marker_column(const Stream *stream, void *column)
{
	Form_pg_attribute attribute = column;

	if (stream->mode != STREAM_CHANGES)
		return NULL;
	return (Expr *) makeVar(stream->marker_index, attribute->attnum, attribute->atttypid, -1,
							attribute->attcollation, 0);
}

/* A copy of the query that also gives the columns which CHANGES adds, after its own. */
static Query *
query_with_places(const Query *query)
{
	TupleDesc added = changes_desc(CreateTemplateTupleDesc(0));
	Query *copy = copyObjectImpl(query);

	for (int i = 0; i < CHANGE_COLUMNS; i++)
		(void) carry_column(copy, psprintf("dlt%s", change_column_names[i]),
							TupleDescAttr(added, i)->atttypid, marker_column,
							TupleDescAttr(added, i));
	return copy;
}

/*
 * What each part of the target's sequence stands for.  A part that the target stores as another
 * type, or that the flows differ on, is like any expression.
 */
static List *
common_parts(const Mirroring *self)
{
	TupleDesc stored = ledger_sequence_desc(self->dataset);
	const MirroredFlow *first = linitial(self->flows);
	List *parts = NIL;

	foreach_int(part, first->reading.parts)
	{
		int i = foreach_current_index(part);
		bool is_plain =
			TupleDescAttr(stored, i)->atttypid == (part == PART_TIME ? TIMESTAMPTZOID : INT8OID);

		foreach_ptr(MirroredFlow, flow, self->flows)
			is_plain &= list_nth_int(flow->reading.parts, i) == part;
		parts = lappend_int(parts, is_plain ? part : PART_OTHER);
	}
	return parts;
}

/*
 * A cutoff ends all versions, even of the rows that the same transaction loads again.  So a plain
 * history takes a truncate key by key, unless only a cutoff would keep a replay from undoing it.
 */
static bool
can_spare_versions(const Mirroring *self)
{
	const MirroredFlow *first = linitial(self->flows);
	bool has_truncate = false;

	foreach_ptr(Cursor, cursor, first->cursors)
		has_truncate |= (cursor->backlog.marks & MARK_TRUNCATED) != 0;
	if (!has_truncate || !self->dataset->has_history || self->has_others || !self->rules.owns_keys)
		return false;
	return quarantine_is_empty(self->dataset->id);
}

/*
 * May another table still have a key that one of them loses?  A query that gives only deletes is
 * meant to remove the keys of other tables, so that does not count then.
 */
static bool
may_be_in_other_table(const Mirroring *self)
{
	Bitmapset *sources = NULL;

	if (self->rules.is_shared ||
		(mirror_has_stream_order(&self->rules) && !self->rules.may_share_keys))
		return false;
	foreach_ptr(MirroredFlow, flow, self->flows)
	{
		foreach_ptr(Trace, trace, trace_changes(flow->plan->query))
		{
			if (trace_passes_only_departures(trace))
				return false;
		}
	}
	foreach_ptr(Reader, reader, self->readers)
		sources = bms_add_member(sources, reader->source_id);
	return bms_num_members(sources) > 1;
}

/* Work out what cdc/mirror.c may assume of these flows.  flow_count is that of all the target's. */
static void
choose_rules(Mirroring *self, int flow_count)
{
	const MirroredFlow *first = linitial(self->flows);
	MirrorRules *rules = &self->rules;

	rules->is_shared = flow_count > list_length(self->flows);
	rules->owns_keys = true;
	foreach_ptr(MirroredFlow, mirrored, self->flows)
	{
		const Flow *flow = mirrored->plan->flow;
		const ReadingRules *reading = &mirrored->reading;

		foreach_ptr(Stream, stream, mirrored->plan->streams)
		{
			if (stream->mode == STREAM_CHANGES)
				self->readers = list_append_unique_ptr(
					self->readers, cursor_of(mirrored->cursors, stream->relid)->reader);
			else
				rules->is_shared = true;
		}
		rules->has_departures |= reading->follows_deletes;
		rules->has_own_deletes |= flow->apply_as_deletes != NULL && !reading->tests_deletes;
		rules->owns_keys &= flow->sequence_by == NULL && !flow->ignore_null_updates;
		rules->may_share_keys |= list_length(self->flows) > 1 &&
								 (flow->sequence_by != NULL || !reading->follows_deletes);
	}
	self->has_others = rules->is_shared || flow_count > 1;
	rules->parts = common_parts(self);
	rules->truncates_by_key = !mirror_has_stream_order(rules) || can_spare_versions(self);
	rules->has_several_tables = list_length(self->readers) > 1;
	rules->may_be_in_other_table = may_be_in_other_table(self);
	rules->has_unique_keys =
		!self->has_others && departures_have_unique_keys(first->plan->query, self->dataset->keys);
}

static MirroredFlow *
prepare_flow(Mirroring *mirroring, const FlowRun *run)
{
	const Dataset *dataset = mirroring->dataset;
	const FlowPlan *plan = run->plan;
	MirroredFlow *self = palloc(sizeof(MirroredFlow));
	TupleDesc result = query_result_desc(plan->query);
	EventExpressions terms = options_load_expressions(plan->flow, result);

	*self = (MirroredFlow){mirroring, plan, run->cursors, run->scans};
	self->reading = reading_rules(plan->flow, plan->query, terms);
	if (self->reading.follows_deletes)
		departures_refuse_unknown(plan->query, dataset->keys, dataset->name);
	self->sequence_reads = options_sequence_reads(terms.sequence, result);
	self->query = query_with_places(plan->query);
	self->width = result->natts;
	self->desc = options_source_desc(plan->flow, result);
	self->row = MakeSingleTupleTableSlot(self->desc, &TTSOpsVirtual);
	return self;
}

/*
 * Run a List of FlowRuns together.  The caller acts as the dataset's owner, and then advances their
 * sources.
 */
void
mirroring_run(void *runs)
{
	const FlowRun *first = linitial(runs);
	const Dataset *dataset = first->dataset;
	List *flows = first->flows;
	Mirroring self = {dataset, first->tally};

	/* A target that 0.1.0 defined has not been through this check. */
	sharing_refuse_unsure_deletes(dataset, flows);
	foreach_ptr(FlowRun, run, runs)
		self.flows = lappend(self.flows, prepare_flow(&self, run));
	choose_rules(&self, list_length(sharing_live_flows(flows)));
	self.doubts = tuplestore_begin_heap(false, false, work_mem);
	self.doubts_all = self.has_unseen_rows = is_outdated(&self);

	read_flows(&self, is_started(&self) ? PASS_CHANGES : PASS_FIRST);
	end_pass(&self, (ChangePlace){0});
	foreach_ptr(MirroredFlow, flow, self.flows)
	{
		if (flow->plan->flow->unfilled != NIL)
			give_new_values(flow);
	}
	if (self.doubts_all || tuplestore_tuple_count(self.doubts) > 0)
		settle_doubts(&self);
	tuplestore_end(self.doubts);

	foreach_ptr(FlowRun, run, runs)
	{
		Flow done = *run->plan->flow;

		if (!done.must_reread && string_equal(done.signature, run->plan->signature))
			continue;
		done.signature = run->plan->signature;
		done.must_reread = false;
		flow_save(&done);
		plan_invalidate(dataset);
	}
}
