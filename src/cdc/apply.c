/*
 * Turning a flow's rows into events, and applying them as one batch.
 *
 * This is the way in to apply_changes; layout.h defines its words.  Each row of the source passes
 * the expectations and becomes an event or a truncate.  Events collect in a sorted queue, and
 * nothing is written until applier_end() hands that to latest.c or history.c.
 *
 * The result depends only on the set of events, not on their order or on how they fall into
 * batches.  The exception is events with the same key and sequence, which take effect in order of
 * arrival.
 *
 * The rows of a stream that has an order of its own go to the queue by way of mirror.c.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"

#include "cdc/apply.h"
#include "cdc/history.h"
#include "cdc/latest.h"
#include "cdc/options.h"
#include "cdc/seed.h"
#include "format/message/message.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/value.h"
#include "write/expressions.h"

/* The columns of Applier.tests. */
enum
{
	TEST_TRUNCATE,
	TEST_DELETE
};

struct Applier
{
	const Layout *layout;
	const Flow *flow;
	Checker *checker;
	Tally *tally;
	Projection *tests; /* apply_as_truncates and apply_as_deletes */
	Projection *to_upsert;
	Projection *to_delete;
	Projection *to_truncate;
	int unchanged_column; /* of the source, or -1 */
	EventQueue *queue;
	Cutoffs *truncates;
	TupleDesc source;
	LiveOrder live_order; /* for a seed */

	/* For a stream that knows its own order. */
	Mirror *mirror;
	Projection *to_key;	  /* makes a delete with a null sequence */
	bool casts_keys;	  /* see options_casts_keys() */
	Checker *key_checker; /* NULL until a key might not fit the target */
};

/* Cast each expression of a flow's sequence to the type that the target stores. */
static List *
cast_sequence(const Layout *layout, List *sequence)
{
	List *exprs = NIL;

	foreach_ptr(Node, expr, sequence)
		exprs = lappend(
			exprs,
			expression_assign(
				expr, TupleDescAttr(layout->desc, layout->width + foreach_current_index(expr))));
	return exprs;
}

/* Build the projection from a row of the source to an event that gives all its columns. */
static Projection *
event_projection(const Applier *self, TupleDesc source, List *sequence, EventKind kind)
{
	List *exprs = options_row_expressions(self->layout, self->flow, source, kind == EVENT_UPSERT);

	exprs = list_concat(exprs, sequence);
	exprs = lappend(exprs, makeConst(CHAROID, -1, InvalidOid, 1, CharGetDatum(kind), false, true));
	exprs = lappend(exprs, makeNullConst(BYTEAOID, -1, InvalidOid));
	return projection_create(exprs, self->layout->desc);
}

/* Begin a batch for one flow.  The caller holds the dataset's lock and acts as its owner. */
Applier *
applier_begin(const Dataset *dataset, const Flow *flow, TupleDesc source, Checker *checker,
			  Tally *tally)
{
	Applier *self = palloc0(sizeof(Applier));
	EventExpressions exprs = options_load_expressions(flow, source);
	List *tests = list_make2(exprs.is_truncate, exprs.is_delete);
	List *sequence;

	*self = (Applier){layout_create(dataset), flow, checker, tally};
	if (flow->kind == FLOW_ONCE)
	{
		self->live_order = seed_live_order(self->layout);
		if (flow->sequence_by == NULL)
			exprs.sequence = list_make1(seed_first_sequence(
				TupleDescAttr(self->layout->desc, self->layout->width)->atttypid));
	}
	sequence = cast_sequence(self->layout, exprs.sequence);
	self->tests = projection_create(tests, ExecTypeFromExprList(tests));
	self->to_upsert = event_projection(self, source, sequence, EVENT_UPSERT);
	self->to_delete = event_projection(self, source, sequence, EVENT_DELETE);
	self->to_truncate = projection_create(sequence, ExecTypeFromExprList(sequence));
	self->unchanged_column = column_index(source, UNCHANGED_OUTPUTS_COLUMN);
	if (self->unchanged_column < 0)
		self->unchanged_column = column_index(source, UNCHANGED_COLUMN);
	if (self->unchanged_column >= 0 &&
		TupleDescAttr(source, self->unchanged_column)->atttypid != TEXTARRAYOID)
		self->unchanged_column = -1;
	self->queue = queue_create(self->layout, true);
	self->queue->loses_ties = flow->kind == FLOW_ONCE;
	self->source = source;
	self->casts_keys = options_casts_keys(self->layout, source);
	self->truncates = cutoffs_open(self->layout, dataset->has_history);

	/* A delete has only a key and a sequence, so rules that read anything else skip it. */
	checker_set_delete_columns(
		checker, list_concat_copy(dataset->keys, options_sequence_reads(exprs.sequence, source)));
	return self;
}

static void
require_sequence(const Applier *self, const bool *nulls, TupleTableSlot *row, bool is_truncate)
{
	if (memchr(nulls, true, self->layout->sequence_count) == NULL)
		return;
	ereport(
		ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
		errmsg("row for %s has a null sequence \"%s\"", self->layout->dataset->name,
			   self->flow->sequence_by ? self->flow->sequence_by : "the stream's own"),
		errdetail("Failing row contains %s.", row_describe(row, options_shown_width(self->source))),
		is_truncate ?
			errhint("No expectation tests a truncate, so leave it out in the source's query.") :
			errhint("Remove such rows with dlt.expect_or_drop or dlt.expect_or_quarantine."));
}

/* Return the names of the columns that the row leaves out as unchanged. */
static List *
unchanged_names(const Applier *self, TupleTableSlot *row)
{
	bool is_null;
	Datum names;

	if (self->unchanged_column < 0)
		return NIL;
	names = slot_getattr(row, self->unchanged_column + 1, &is_null);
	return is_null ? NIL : strings_from_array(names);
}

/* Set which columns an upsert gives: all but the unchanged ones and any nulls that are ignored. */
static void
choose_given(const Applier *self, List *unchanged, TupleTableSlot *event)
{
	const Layout *layout = self->layout;
	Bitmapset *given = NULL;

	if (unchanged == NIL && !self->flow->ignore_null_updates)
		return;
	for (int i = layout->key_count; i < layout->width; i++)
	{
		if (unchanged != NIL &&
			strings_contain(unchanged, NameStr(TupleDescAttr(layout->desc, i)->attname)))
			event->tts_isnull[i] = true;
		else if (!event->tts_isnull[i] || !self->flow->ignore_null_updates)
			given = bms_add_member(given, i);
	}
	event->tts_values[layout->given_column] =
		given_to_datum(layout, given, &event->tts_isnull[layout->given_column]);
}

static bool
is_true(const TupleTableSlot *tests, int column)
{
	return !tests->tts_isnull[column] && DatumGetBool(tests->tts_values[column]);
}

typedef enum RowOutcome
{
	ROW_EVENT,
	ROW_TRUNCATE,
	ROW_REMOVED /* by an expectation */
} RowOutcome;

static void
add_truncate(Applier *self, TupleTableSlot *row)
{
	TupleTableSlot *sequence = projection_apply(self->to_truncate, row);

	require_sequence(self, sequence->tts_isnull, row, true);
	if (self->live_order != LIVE_BY_SEQUENCE)
		seed_check_sequence(self->layout, self->live_order, sequence->tts_values);
	cutoffs_add(self->truncates, sequence->tts_values);
}

/*
 * Test a row of the source and, for ROW_EVENT, set *event, which lasts until the next call.
 *
 * A truncate skips the expectations, and is added to the cutoffs here.
 */
static RowOutcome
make_event(Applier *self, TupleTableSlot *row, TupleTableSlot **event)
{
	const Layout *layout = self->layout;
	const TupleTableSlot *tests = projection_apply(self->tests, row);
	bool is_delete = is_true(tests, TEST_DELETE);
	List *unchanged = unchanged_names(self, row);

	if (is_true(tests, TEST_TRUNCATE))
	{
		add_truncate(self, row);
		return ROW_TRUNCATE;
	}
	checker_set_unchanged(self->checker, row, unchanged);
	if (!checker_passes(self->checker, row, 1, is_delete))
		return ROW_REMOVED;
	*event = projection_apply(is_delete ? self->to_delete : self->to_upsert, row);
	options_require_key(layout, *event, row);
	require_sequence(self, (*event)->tts_isnull + layout->width, row, false);
	if (self->live_order != LIVE_BY_SEQUENCE)
		seed_check_sequence(layout, self->live_order, event_sequence(layout, *event));
	if (!is_delete)
		choose_given(self, unchanged, *event);
	return ROW_EVENT;
}

/* Return the row's event, or NULL, without queuing it.  It lasts until the next call. */
TupleTableSlot *
applier_event_of(Applier *self, TupleTableSlot *row)
{
	TupleTableSlot *event;

	return make_event(self, row, &event) == ROW_EVENT ? event : NULL;
}

/* Queue the row's event; false if an expectation removed it.  Call in a short-lived context. */
bool
applier_put(Applier *self, TupleTableSlot *row)
{
	TupleTableSlot *event;
	RowOutcome outcome = make_event(self, row, &event);

	if (outcome == ROW_EVENT)
		queue_put(self->queue, event);
	return outcome != ROW_REMOVED;
}

static void
prepare_steps(Applier *self)
{
	const Layout *layout = self->layout;
	List *no_sequence = NIL;

	for (int i = 0; i < layout->sequence_count; i++)
		no_sequence = lappend(
			no_sequence, makeNullConst(TupleDescAttr(layout->desc, layout->width + i)->atttypid, -1,
									   InvalidOid));
	self->to_key = event_projection(self, self->source, no_sequence, EVENT_DELETE);
}

/* Send the batch through mirror.c.  Call before any row, and mirror_end() before applier_end(). */
void
applier_begin_mirror(Applier *self, const MirrorRules *rules, MirrorPass pass,
					 Tuplestorestate *doubts)
{
	queue_free(self->queue);

	/* Without history, an EVENT_RETURN must stay behind the delete that it undoes. */
	self->queue = queue_create(self->layout, self->layout->dataset->has_history);
	self->mirror = mirror_begin(self->queue, self->truncates, rules, pass, doubts);
	prepare_steps(self);
}

/* Like applier_continue(), for a batch that goes through a mirror. */
void
applier_continue_mirror(Applier *self, const Applier *earlier)
{
	applier_continue(self, earlier);
	self->mirror = earlier->mirror;
	prepare_steps(self);
}

Mirror *
applier_mirror(const Applier *self)
{
	return self->mirror;
}

/* Does apply_as_deletes hold for the row? */
bool
applier_is_delete(Applier *self, TupleTableSlot *row)
{
	return is_true(projection_apply(self->tests, row), TEST_DELETE);
}

/*
 * Does the row pass the expectations that read only the key?  Nothing is counted or quarantined.
 *
 * A key that is null, or does not fit the target, may have been dropped by an expectation when its
 * row arrived.  The delete of that row must then not fail the refresh.
 */
static bool
key_is_expected(Applier *self, TupleTableSlot *row)
{
	if (self->key_checker == NULL)
	{
		const Dataset *dataset = self->layout->dataset;
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));

		self->key_checker =
			checker_begin(dataset, self->flow->name, self->source, CHECK_FILTER, NULL);
		checker_set_delete_columns(self->key_checker, dataset->keys);
		MemoryContextSwitchTo(previous);
	}
	return checker_passes(self->key_checker, row, 1, true);
}

/*
 * Return a delete event with the row's key, or NULL if the target cannot have that key.
 *
 * Without has_sequence the event's sequence is null, and the row need not have what that reads.
 */
TupleTableSlot *
applier_key_of(Applier *self, TupleTableSlot *row, bool has_sequence)
{
	TupleTableSlot *event;

	if (self->casts_keys && !key_is_expected(self, row))
		return NULL;
	event = projection_apply(has_sequence ? self->to_delete : self->to_key, row);
	return layout_has_key(self->layout, event) ? event : NULL;
}

/* Return the event for a row that the query leaves out, or NULL if it has no key or sequence. */
TupleTableSlot *
applier_unselected_of(Applier *self, TupleTableSlot *row)
{
	const Layout *layout = self->layout;
	TupleTableSlot *event = applier_key_of(self, row, true);

	if (event == NULL || !event_has_sequence(layout, event))
		return NULL;
	event_set_kind(layout, event, EVENT_UNSELECTED);
	return event;
}

/*
 * Note that a row has left its key, or has failed to arrive.  A key that the target cannot have is
 * ignored.
 *
 * The row needs its key columns.  For MIRROR_LEAVE and MIRROR_UNSELECTED it also needs those that
 * the sequence reads.  Call this and the functions below in a short-lived memory context.
 */
void
applier_put_departure(Applier *self, TupleTableSlot *row, ChangePlace place, MirrorStep step)
{
	bool has_sequence = step == MIRROR_LEAVE || step == MIRROR_UNSELECTED;
	TupleTableSlot *event;

	Assert(self->mirror != NULL || step == MIRROR_UNSELECTED);
	if (self->mirror != NULL)
	{
		event = applier_key_of(self, row, has_sequence);
		if (event != NULL)
			mirror_put(self->mirror, event, place, step);
	}
	else
	{
		event = applier_unselected_of(self, row);
		if (event != NULL)
			queue_put(self->queue, event);
	}
}

/* Put a new row, and return whether its values go into the target.  Only a mirror uses place. */
bool
applier_put_arrival(Applier *self, TupleTableSlot *row, ChangePlace place)
{
	TupleTableSlot *event;
	RowOutcome outcome = make_event(self, row, &event);

	if (outcome == ROW_EVENT && self->mirror == NULL)
		queue_put(self->queue, event);
	else if (outcome == ROW_EVENT)
		mirror_put(self->mirror, event, place, MIRROR_EVENT);
	else if (outcome == ROW_REMOVED && self->mirror != NULL)
		applier_put_departure(self, row, place, MIRROR_REJECTED);
	return outcome == ROW_EVENT && event_kind(self->layout, event) == EVENT_UPSERT;
}

/*
 * Put a message that deletes its key.  Expectations cannot stop the delete, but they can excuse a
 * key that is null or does not fit.  Without has_sequence there must be a mirror, which supplies
 * one.
 */
void
applier_put_delete(Applier *self, TupleTableSlot *row, ChangePlace place, bool has_sequence)
{
	TupleTableSlot *event;

	if (self->casts_keys && !key_is_expected(self, row))
		return;
	event = projection_apply(has_sequence ? self->to_delete : self->to_key, row);
	if (!layout_has_key(self->layout, event) && !key_is_expected(self, row))
		return;
	if (!layout_has_key(self->layout, event))
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("the key of a delete does not give (%s) of %s",
					   names_join(self->layout->dataset->keys), self->layout->dataset->name),
				errdetail("Failing row contains %s.",
						  row_describe(row, options_shown_width(self->source))),
				errhint("Choose keys that the messages are keyed by. If their key is a bare value, "
						"name its column with the option key_column of read_kafka."));
	if (self->mirror != NULL)
		mirror_put(self->mirror, event, place, MIRROR_LEAVE);
	else
	{
		require_sequence(self, event->tts_isnull + self->layout->width, row, false);
		queue_put(self->queue, event);
	}
}

bool
applier_is_truncate(Applier *self, TupleTableSlot *row)
{
	return is_true(projection_apply(self->tests, row), TEST_TRUNCATE);
}

/* Put a message that deletes all keys.  Without a mirror, the row has what the sequence reads. */
void
applier_put_truncate(Applier *self, TupleTableSlot *row, ChangePlace place)
{
	if (self->mirror != NULL)
		mirror_truncate(self->mirror, place);
	else
		add_truncate(self, row);
}

/* Take over the batch of another flow's applier, which the caller then does not end. */
void
applier_continue(Applier *self, const Applier *earlier)
{
	cutoffs_close(self->truncates);
	queue_free(self->queue);
	self->truncates = earlier->truncates;
	self->queue = earlier->queue;
}

/* Store the batch's truncates, and write its events to the target. */
void
applier_end(Applier *self)
{
	cutoffs_save(self->truncates);
	if (self->queue->count > 0 || self->truncates->first_added != NULL)
	{
		target_ensure_index(self->layout->table);
		if (self->layout->dataset->has_history)
			history_apply(self->queue, self->truncates, self->tally);
		else
			latest_apply(self->queue, self->truncates, self->tally);
	}
	cutoffs_close(self->truncates);
	queue_free(self->queue);
}
