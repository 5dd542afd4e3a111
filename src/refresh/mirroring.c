/*
 * Running a flow of apply_changes that reads CHANGES.
 *
 * Only rows that arrive go through the flow's query, which carries their place in the stream along.
 * Rows that leave go round it, by way of source/departures.c, and truncates go straight to the
 * target, so no filter or join can swallow either.  cdc/mirror.c puts the three together again.
 *
 * If that leaves keys in doubt, a second pass reads the tables as they are, under the same
 * snapshot.
 * So it does for all keys of an exact mirror whose query has changed, or whose table DDL has
 * rewritten.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "cdc/apply.h"
#include "cdc/ledger.h"
#include "cdc/reading.h"
#include "refresh/mirroring.h"
#include "source/carry.h"
#include "source/departures.h"
#include "source/read.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/relation.h"
#include "util/row.h"
#include "util/walk.h"

typedef struct Mirroring
{
	const Dataset *dataset;
	const FlowPlan *plan;
	List *cursors;
	Tally *tally;
	ReadingRules reading;
	MirrorRules rules;
	List *tables; /* whose changes it reads */

	Query *query; /* with the columns that CHANGES adds after its own */
	int width;	  /* without those */
	TupleDesc desc;
	TupleTableSlot *row; /* of that, as the applier takes it */
	Tuplestorestate *doubts;
	bool doubts_all;
	bool has_unseen_rows; /* the tables may give rows that the expectations have not tested */

	/* The pass under way. */
	MirrorPass pass;
	bool counts_rows;
	Checker *checker;
	Applier *applier;
	Departures *departures; /* or NULL */
} Mirroring;

bool
mirroring_is_for(const FlowPlan *plan)
{
	if (plan->flow->kind != FLOW_APPLY_CHANGES)
		return false;
	foreach_ptr(Stream, stream, plan->streams)
	{
		if (stream->mode == STREAM_CHANGES)
			return true;
	}
	return false;
}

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
source_row(const Mirroring *self, TupleTableSlot *result)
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
	Mirroring *self = arg;
	TupleTableSlot *row = source_row(self, result);
	bool is_of_other_stream;
	Datum type = change_field(result, CHANGE_TYPE, &is_of_other_stream);

	if (is_of_other_stream)
	{
		self->tally->rows_in++;
		(void) applier_put(self->applier, row);
		return;
	}

	/* A deleted row that is to be deleted has been put as a departure already. */
	if (self->departures != NULL && self->reading.tests_deletes &&
		is_of_kind(type, CHANGE_DELETE) && applier_is_delete(self->applier, row))
		return;
	self->tally->rows_in += self->counts_rows;
	applier_put_arrival(self->applier, row, place_of(result));
}

static void
put_departure(TupleTableSlot *result, bool is_certain, void *arg)
{
	Mirroring *self = arg;
	bool is_null;

	self->tally->rows_in +=
		is_certain && is_of_kind(change_field(result, CHANGE_TYPE, &is_null), CHANGE_DELETE);
	applier_put_departure(self->applier, source_row(self, result), place_of(result), is_certain);
}

/* Nothing tells which of the target's rows came from which table. */
static void
put_truncate(Mirroring *self, Oid relid, ChangePlace place)
{
	self->tally->rows_in++;
	if (self->rules.is_shared && self->plan->flow->apply_as_truncates == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot apply the truncate of %s to %s, which has rows from other sources",
				   relation_name(relid), self->dataset->name),
			errhint("Refresh with full_refresh => true; or set apply_as_truncates to 'false' to "
					"keep all rows, or to $$_change_type = 'truncate'$$ to delete them all."));
	if (!self->rules.is_shared && list_length(self->tables) > 1)
		self->doubts_all = true;
	else
		mirror_truncate(applier_mirror(self->applier), place);
}

static bool
route_change(const Cursor *cursor, TupleTableSlot *row, ChangeKind kind, void *arg)
{
	Mirroring *self = arg;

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
	departures_put(self->departures, cursor, row);
	return kind == CHANGE_DELETE && self->reading.tests_deletes;
}

static void
begin_pass(Mirroring *self, MirrorPass pass)
{
	const Flow *flow = self->plan->flow;

	self->pass = pass;
	self->counts_rows = pass != PASS_CHECK || self->has_unseen_rows;
	if (self->counts_rows)
		self->checker =
			checker_begin(self->dataset, flow->name, self->desc, CHECK_ADD, self->tally);
	else
		self->checker = checker_begin(self->dataset, flow->name, self->desc, CHECK_FILTER, NULL);
	self->applier = applier_begin(self->dataset, flow, self->desc, self->checker, self->tally);
	applier_begin_mirror(self->applier, &self->rules, pass, self->doubts);
}

static void
end_pass(Mirroring *self, ChangePlace end)
{
	mirror_end(applier_mirror(self->applier), end);
	applier_end(self->applier);
	checker_end(self->checker);
}

static bool
is_started(const Mirroring *self)
{
	foreach_oid(relid, self->tables)
	{
		if (cursor_of(self->cursors, relid)->reader->started)
			return true;
	}
	return false;
}

/* Would the rows that are in the target now come out otherwise, with no change to tell of it? */
static bool
is_outdated(const Mirroring *self)
{
	const Flow *flow = self->plan->flow;
	bool is_rewritten = false;

	foreach_oid(relid, self->tables)
		is_rewritten |= (cursor_of(self->cursors, relid)->backlog.marks & MARK_REWRITTEN) != 0;
	return flow->is_exact && (flow->must_reread || is_rewritten) &&
		   (is_started(self) ||
			!finder_target_is_empty(target_create(self->dataset->relid, NIL, NIL, MATCH_IMAGE)));
}

static void
read_changes(Mirroring *self, Arrivals *arrivals, List *sequence_reads)
{
	begin_pass(self, is_started(self) ? PASS_CHANGES : PASS_FIRST);
	if (self->reading.follows_deletes)
		self->departures = departures_begin(self->query, self->cursors, self->dataset->keys,
											sequence_reads, put_departure, self);
	streams_read(self->query, self->cursors, arrivals, &(ChangeFilter){route_change, self},
				 (RowSink){put_arrival, self});
	if (self->departures != NULL)
		departures_end(self->departures);
	self->departures = NULL;
	end_pass(self, (ChangePlace){0});
}

/* Take a place after all that the flow's streams have given, and before all that they will. */
static ChangePlace
take_next_place(const Mirroring *self)
{
	ChangePlace place = {GetCurrentTimestamp(), GetCurrentTimestamp()};

	foreach_oid(relid, self->tables)
	{
		const Reader *reader = cursor_of(self->cursors, relid)->reader;

		place.time = Max(place.time, reader->last_changed_at + 1);
		place.position = Max(place.position, reader->next_change_id);
	}
	foreach_oid(relid, self->tables)
	{
		Reader *reader = cursor_of(self->cursors, relid)->reader;

		reader->last_changed_at = place.time;
		reader->next_change_id = place.position + 1;
	}
	return place;
}

static void
settle_doubts(Mirroring *self)
{
	(void) take_next_place(self);
	begin_pass(self, PASS_CHECK);
	if (self->doubts_all)
		mirror_doubt_all(applier_mirror(self->applier));
	streams_read_again(self->query, self->cursors, (RowSink){put_arrival, self});
	end_pass(self, take_next_place(self));

	/* A reader that had no backlog would not be saved with the rest. */
	foreach_oid(relid, self->tables)
		reader_save(cursor_of(self->cursors, relid)->reader);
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

/* A part that the target stores as another type is like any expression. */
static List *
parts_as_stored(const Mirroring *self)
{
	TupleDesc stored = ledger_sequence_desc(self->dataset);
	List *parts = NIL;

	foreach_int(part, self->reading.parts)
	{
		Oid type = TupleDescAttr(stored, foreach_current_index(part))->atttypid;

		parts = lappend_int(
			parts, type == (part == PART_TIME ? TIMESTAMPTZOID : INT8OID) ? part : PART_OTHER);
	}
	return parts;
}

static void
choose_rules(Mirroring *self, List *flows)
{
	const Flow *flow = self->plan->flow;
	MirrorRules *rules = &self->rules;

	rules->is_shared = list_length(flows) > 1;
	foreach_ptr(Stream, stream, self->plan->streams)
	{
		if (stream->mode == STREAM_CHANGES)
			self->tables = list_append_unique_oid(self->tables, stream->relid);
		else
			rules->is_shared = true;
	}
	rules->parts = parts_as_stored(self);
	rules->has_departures = self->reading.follows_deletes;
	rules->has_unique_keys =
		!rules->is_shared && departures_have_unique_keys(self->plan->query, self->dataset->keys);
	rules->has_own_deletes = flow->apply_as_deletes != NULL && !self->reading.tests_deletes;
	rules->owns_keys = flow->sequence_by == NULL && !flow->ignore_null_updates;
}

/*
 * flows lists all of the dataset's FlowPlans, and arrivals may be NULL.  The caller acts as the
 * dataset's owner, and then advances the cursors.
 */
void
mirroring_run(const Dataset *dataset, List *flows, const FlowPlan *plan, List *cursors,
			  Arrivals *arrivals, Tally *tally)
{
	Mirroring self = {dataset, plan, cursors, tally};
	TupleDesc result = query_result_desc(plan->query);
	EventTerms terms = options_load_terms(plan->flow, result);

	self.reading = reading_rules(plan->flow, plan->query, terms);
	if (self.reading.follows_deletes)
		departures_refuse_unknown(plan->query, dataset->keys, dataset->name);
	choose_rules(&self, flows);
	self.query = query_with_places(plan->query);
	self.width = result->natts;
	self.desc = options_source_desc(plan->flow, result);
	self.row = MakeSingleTupleTableSlot(self.desc, &TTSOpsVirtual);
	self.doubts = tuplestore_begin_heap(false, false, work_mem);

	self.doubts_all = self.has_unseen_rows = is_outdated(&self);
	read_changes(&self, arrivals, options_sequence_reads(terms.sequence, result));
	if (self.doubts_all || tuplestore_tuple_count(self.doubts) > 0)
		settle_doubts(&self);
	tuplestore_end(self.doubts);
	if (plan->flow->must_reread)
	{
		Flow done = *plan->flow;

		done.must_reread = false;
		flow_save(&done);
		plan_invalidate(dataset);
	}
	tally->method = "apply_changes";
}
