/*
 * Finding the values that a message leaves out as unchanged.
 *
 * Debezium omits a TOASTed value that an update did not change.  So the rows of a batch are sorted
 * by key and position, and one that lacks values "inherits" them from the row before it, in the
 * batch or in the target.  Only then does it go on to the expectations.  If the target has the
 * inherited values, the event still counts as not giving them, so that a late event can.
 *
 * The target does not always have them, and then held.c keeps what is needed:
 *
 * - The row before was left out by the query, was removed by an expectation, or stood for a delete.
 *   Its values are held.
 * - The row has changed its key.  The old key hands its values to the new one; see key_change.c.
 * - The message before is in quarantine, and may have given other values; see rejection.c.
 * - Nothing has given the values yet.  The row waits in quarantine; see waiting.c.
 *
 * A key's held items and new rows are merged in order of position, and each updates the KeyState in
 * its turn.  The same pass shows overlap.c where two rows have had one key.
 *
 * A handover is found by the next pass, so a batch takes one pass for each move of a single row.  A
 * row that has waited becomes a late event, which its position puts in its place.  If the target's
 * sequence is not the position, that cannot work, so the later messages of its key wait behind it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "cdc/cutoffs.h"
#include "cdc/key_change.h"
#include "cdc/options.h"
#include "cdc/overlap.h"
#include "cdc/rejection.h"
#include "cdc/waiting.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/sorter.h"

/* Return the position of the target's last truncate.  Its sequence must be the position. */
static int64
last_truncate(const Layout *layout)
{
	Cutoffs *cutoffs = cutoffs_open(layout, false);
	int64 position = cutoffs->latest ? DatumGetInt64(*cutoffs->latest) : NO_POSITION;

	cutoffs_close(cutoffs);
	return position;
}

/* Begin a batch.  The source describes its rows, which end with the columns of effect.h. */
Inheritance *
inheritance_begin(const Dataset *dataset, const Flow *flow, TupleDesc source, Checker *checker,
				  InheritRules rules, InheritSink sink)
{
	Inheritance *self = palloc(sizeof(Inheritance));
	const Layout *layout = layout_create(dataset);
	TupleDesc key_desc = columns_first(layout->desc, layout->key_count);
	List *kept = column_names(options_kept_desc(flow, source));

	*self =
		(Inheritance){layout, flow, checker, rules, sink, source, source->natts - EFFECT_FIELDS};
	foreach_ptr(char, name, dataset->keys)
	{
		self->key_columns = lappend_int(self->key_columns, column_index(source, name));
		kept = strings_remove(kept, name);
	}
	foreach_ptr(char, name, kept)
		self->kept = bms_add_member(self->kept, column_index(source, name));
	self->source_key = row_key_create(source, self->key_columns, MATCH_VALUE);
	self->to_key = projection_create(
		list_truncate(options_row_expressions(layout, flow, source, false), layout->key_count),
		key_desc);
	self->casts_keys = options_casts_keys(layout, source);
	self->key_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt key", ALLOCSET_DEFAULT_SIZES);
	self->item_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt held item", ALLOCSET_DEFAULT_SIZES);
	self->truncated_at = rules.has_stream_order ? last_truncate(layout) : NO_POSITION;
	self->truncated_before = self->truncated_at;
	self->predecessors = predecessors_begin(layout, source, kept, rules.has_stream_order);
	self->key = MakeSingleTupleTableSlot(source, &TTSOpsVirtual);
	self->target_key = MakeSingleTupleTableSlot(key_desc, &TTSOpsVirtual);
	self->known = MakeSingleTupleTableSlot(source, &TTSOpsVirtual);
	self->row = MakeSingleTupleTableSlot(source, &TTSOpsVirtual);
	self->leaving = MakeSingleTupleTableSlot(source, &TTSOpsVirtual);
	self->spare = MakeSingleTupleTableSlot(source, &TTSOpsVirtual);
	overlap_begin(self);
	return self;
}

/* The rows are being replayed.  One that lacks a value is to wait, rather than fail the others. */
void
inheritance_expect_old_messages(Inheritance *self)
{
	self->has_old_messages = true;
}

/* The target's keys have turned out not to be the source's, so any number of rows may share one. */
void
inheritance_ignore_overlaps(Inheritance *self)
{
	self->rules.overlap.frontier = NULL;
}

/* Add a row to the next pass.  Its key and position must not be null. */
void
inheritance_put(Inheritance *self, TupleTableSlot *row)
{
	if (self->sort == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));
		List *order = list_make3_int(self->width + EFFECT_POSITION, self->width + EFFECT_SEQ,
									 self->width + EFFECT_KIND);

		self->sort = sorter_begin(self->desc, list_concat_copy(self->key_columns, order));
		MemoryContextSwitchTo(previous);
	}
	tuplesort_puttupleslot(self->sort, row);
	self->row_count++;
}

/* Note a truncate: no row inherits across this position. */
void
inheritance_truncate(Inheritance *self, int64 position)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));

	self->truncates = lappend(self->truncates, palloc(sizeof(int64)));
	*(int64 *) llast(self->truncates) = position;
	MemoryContextSwitchTo(previous);
	self->truncated_at = Max(self->truncated_at, position);
}

/* Note that the key has no row from this position on. */
static void
know_absent(Inheritance *self, int64 position)
{
	key_state_set(self, KNOWN_ABSENT, position, NULL);
	waiting_supersede(self);
	self->state.awaits_move = false;
}

/*
 * Process an EFFECT_MOVE: hand the row's values to its new key, or promise them and wait.  Here and
 * below, item is the HELD_WAITING of a row that is being tried again, or NULL for a new row.
 */
static void
take_move(Inheritance *self, HeldItem *item)
{
	KeyState *state = &self->state;
	int64 position = effect_position(self->row);

	/* The target has already seen this message. */
	if (item == NULL && key_state_newest_stored(self) >= position)
		return;
	key_state_consult_target(self, position - 1);

	/* A delete and its tombstone both report the move, and only the first counts. */
	if (state->has_moved)
	{
		if (item != NULL)
			waiting_release(self, item);
		return;
	}
	if (state->knowledge == KNOWN_IN_PART)
	{
		if (item == NULL)
			key_change_hand_over(self, HELD_PROMISE);
		(void) waiting_add(self, item, "the row that changes its key waits for an unchanged value");

		/* The new key needs the waiting rows' values, so no later row may supersede them. */
		state->waiting = NIL;
		state->is_blocked =
			(state->awaits_move || state->awaits_replay) && !self->rules.has_stream_order;
	}
	else
	{
		key_change_hand_over(self, HELD_HANDOVER);
		if (item != NULL)
			waiting_release(self, item);
	}
	know_absent(self, position);
	state->has_moved = true;
}

/* Send the current row to the sink, and make it the one that later rows inherit from. */
static void
pass_on(Inheritance *self, HeldItem *item)
{
	int64 position = effect_position(self->row);
	bool is_stored;

	if (item != NULL)
		waiting_release(self, item);
	is_stored = self->sink.put(self->row, self->sink.arg);
	key_state_set(self, KNOWN_WHOLE, position, self->row);
	self->state.is_in_target = is_stored;
	self->state.awaits_move = false;
	if (is_stored)
		waiting_supersede(self);
}

/* Fill in the current row's unchanged values.  Returns a kept column that it still lacks, or -1. */
static int
inherit_values(Inheritance *self, const HeldItem *item, const HeldItem *claim, List *other)
{
	const Bitmapset *unchanged = key_state_unchanged_of(self, self->row);
	Effect effect = effect_of(self->row);
	const Bitmapset *lacking;

	/* A conditional row needs the key's state even if it lacks no value. */
	if (unchanged == NULL && effect != EFFECT_ROW_IF_PRESENT &&
		effect != EFFECT_ROW_UNKNOWN_IF_ABSENT)
		return -1;
	if (other != NIL)
		key_change_inherit(self, claim, item);
	else if (effect == EFFECT_UNSELECTED)
	{
		/* If the row has waited, the target has its delete already, so look just before that. */
		key_state_consult_target(self, effect_position(self->row) - (item != NULL));
	}
	else
		key_state_consult_target(self, effect_position(self->row));
	lacking = bms_intersect(key_state_fill_row(self, unchanged), self->kept);
	return bms_is_empty(lacking) ? -1 : bms_next_member(lacking, -1);
}

/* Leave the current row out of the target, but remember its values for later rows. */
static void
pass_over(Inheritance *self, HeldItem *item, bool has_values)
{
	if (item != NULL)
		waiting_release(self, item);
	know_absent(self, effect_position(self->row));
	self->state.is_left_out = true;

	/* overlap.c must know that the row exists.  The ledger tells it only under stream order. */
	if (!has_values && (self->rules.has_stream_order || self->rules.overlap.frontier == NULL))
		return;
	if (!has_values)
		key_state_forget_values(self, self->row);
	effect_set(self->row, EFFECT_KIND, Int32GetDatum(EFFECT_UNSELECTED), false);
	key_state_set(self, KNOWN_UNSELECTED, effect_position(self->row), self->row);
}

/* Process a row of the query: pass it on, leave it out, or have it wait for a value. */
static void
take_arrival(Inheritance *self, HeldItem *item)
{
	KeyState *state = &self->state;
	int64 position = effect_position(self->row);
	Effect effect = effect_of(self->row);
	List *other = key_change_old_key(self, item);
	HeldItem *claim = key_change_claim(self, other, position);
	int lacking = inherit_values(self, item, claim, other);
	bool is_complete = lacking < 0 && (effect == EFFECT_ROW || state->knowledge == KNOWN_WHOLE);

	/* The message has given a row after all, which cancels its EFFECT_UNSELECTED. */
	if (state->is_leaving && state->leaving_item != NULL)
		waiting_release(self, state->leaving_item);
	state->is_leaving = state->has_moved = false;

	/* A key that does not fit the target is left to the expectations, or to an error. */
	if (is_complete || key_state_target_key(self) == NULL)
		pass_on(self, item);
	else if (item == NULL && (self->sink.is_delete(self->row, self->sink.arg) ||
							  (other == NIL && key_state_is_superseded(self, position) &&
							   key_state_find_rejection(self) == NULL)))
	{
		/* The missing values cannot matter to a delete, or to a row that a later one replaces. */
		(void) self->sink.put(self->row, self->sink.arg);
	}
	else if (effect == EFFECT_ROW_IF_PRESENT && state->knowledge != KNOWN_IN_PART &&
			 !state->awaits_move)
		pass_over(self, item, true);
	else
	{
		waiting_for_value(self, item, claim, other, lacking);
		return;
	}
	if (other != NIL)
		key_change_finish(self, claim, other, position);
}

/* Set an EFFECT_UNSELECTED aside, since a row from the same message may yet cancel it. */
static void
begin_leaving(Inheritance *self, HeldItem *item)
{
	row_store(self->leaving, self->row, self->desc->natts);
	ExecMaterializeSlot(self->leaving);
	self->state.is_leaving = true;
	self->state.leaving_item = item;
	self->state.has_moved = false;
}

/* Process the EFFECT_UNSELECTED that was set aside, once the key has gone on to another message. */
static void
confirm_leaving(Inheritance *self, int64 next_position)
{
	KeyState *state = &self->state;
	HeldItem *item = state->leaving_item;
	HeldItem *claim;
	List *other;
	bool has_values;
	int lacking;

	if (!state->is_leaving || effect_position(self->leaving) == next_position)
		return;
	state->is_leaving = false;
	row_store(self->row, self->leaving, self->desc->natts);
	has_values = effect_has(self->row, EFFECT_UNCHANGED);
	other = key_change_old_key(self, item);
	claim = key_change_claim(self, other, effect_position(self->row));
	lacking = inherit_values(self, item, claim, other);
	if (lacking >= 0 && (state->awaits_move || state->awaits_replay))
	{
		waiting_for_value(self, item, claim, other, lacking);
		return;
	}
	pass_over(self, item, has_values);
	if (other != NIL)
		key_change_finish(self, claim, other, effect_position(self->row));
}

/* Null the unchanged columns of a delete, which had values only for overlap.c to compare. */
static void
forget_unchanged(const Inheritance *self)
{
	const Bitmapset *unchanged = key_state_unchanged_of(self, self->row);

	for (int i = -1; (i = bms_next_member(unchanged, i)) >= 0;)
		self->row->tts_isnull[i] = true;
}

/* Process the current row, Inheritance.row, according to its effect. */
static void
take_row(Inheritance *self, HeldItem *item)
{
	int64 position = effect_position(self->row);
	Effect effect = effect_of(self->row);

	if (self->state.is_blocked && effect != EFFECT_VISIT && effect != EFFECT_REJECTED)
	{
		(void) waiting_add(self, item, "an earlier row of its key waits for an unchanged value");
		return;
	}
	if (item != NULL && (effect == EFFECT_DELETE || effect == EFFECT_KEPT_DELETE))
		waiting_release(self, item);
	switch (effect)
	{
		case EFFECT_VISIT:
			break;
		case EFFECT_REJECTED:
			rejection_add(self);
			break;
		case EFFECT_MOVE:
			take_move(self, item);
			break;
		case EFFECT_UNSELECTED:
			begin_leaving(self, item);
			(void) self->sink.put(self->row, self->sink.arg);
			break;
		case EFFECT_DELETE:
			know_absent(self, position);
			(void) self->sink.put(self->row, self->sink.arg);
			break;
		case EFFECT_KEPT_DELETE:
			if (self->rules.overlap.frontier != NULL)
				overlap_note_mark(self);
			forget_unchanged(self);
			(void) self->sink.put(self->row, self->sink.arg);
			break;
		case EFFECT_ROW:
		case EFFECT_ROW_IF_PRESENT:
		case EFFECT_ROW_UNKNOWN_IF_ABSENT:
			take_arrival(self, item);
			break;
	}
}

static bool
load_entry(Quarantined *entry, void *arg)
{
	Inheritance *self = arg;

	key_state_read_values(self->row, entry->names, entry->values);
	return false;
}

/* Give a held item its turn among the key's messages. */
static void
take_item(Inheritance *self, HeldItem *item)
{
	/* Other kinds take no turn, but are looked up by the rows that need them. */
	if (item->kind != HELD_UNSTORED && item->kind != HELD_REJECTED && item->kind != HELD_ARRIVAL &&
		item->kind != HELD_WAITING)
		return;

	/* A rejection comes after all the effects of its message. */
	confirm_leaving(self, item->position + (item->kind == HELD_REJECTED));
	if (item->kind == HELD_UNSTORED)
	{
		key_state_set_held(self, item, item->position);
		self->state.has_moved = false;
	}
	else if (item->kind == HELD_REJECTED)
		rejection_take(self, item);
	else if (item->kind == HELD_ARRIVAL)
	{
		HeldItem *claim = key_change_claim(self, item->other_key, item->position);

		if (key_change_is_handover(claim))
			claim->is_released = item->is_released = true;
	}
	else
	{
		/* Try the waiting row again, unless the user has discarded it from quarantine. */
		ExecClearTuple(self->row);
		(void) quarantine_visit_one(item->entry_id, load_entry, self);
		if (TTS_EMPTY(self->row))
			item->is_released = true;
		else
			take_row(self, item);
	}
}

/* Process the key's held items up to and including this position and seq. */
static void
take_items(Inheritance *self, int64 position, int64 seq)
{
	KeyState *state = &self->state;

	while (state->items_taken < state->items_read)
	{
		HeldItem *item = list_nth(state->items, state->items_taken);
		MemoryContext previous;

		if (item->position > position || (item->position == position && item->seq > seq))
			return;
		state->items_taken++;
		previous = MemoryContextSwitchTo(self->item_context);
		take_item(self, item);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(self->item_context);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Finish the current key, if there is one, and store its held items. */
static void
end_key(Inheritance *self)
{
	KeyState *state = &self->state;
	MemoryContext previous;

	if (TTS_EMPTY(self->key))
		return;
	previous = MemoryContextSwitchTo(self->key_context);
	take_items(self, PG_INT64_MAX, PG_INT64_MAX);
	Assert(state->items_taken == state->items_read);
	confirm_leaving(self, PG_INT64_MAX);
	overlap_end_key(self);
	if (state->waiting != NIL &&
		key_state_is_superseded(self, ((HeldItem *) llast(state->waiting))->position))
		waiting_supersede(self);
	if (state->lacking != NULL && !self->has_old_messages &&
		(self->rules.is_filtered || self->rules.fails_on_error))
		waiting_refuse(self);
	rejection_settle(self, PG_INT64_MAX);
	(void) key_state_hold(self, PG_INT64_MAX);
	if (state->items != NIL && key_state_target_key(self) != NULL)
		held_write(self->held, key_state_target_key(self), state->items);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(self->key_context);
	ExecClearTuple(self->key);
}

/* Start on the key of this row, and read its held items. */
static void
begin_key(Inheritance *self, const TupleTableSlot *row)
{
	KeyState *state = &self->state;

	ExecStoreAllNullTuple(self->key);
	foreach_int(column, self->key_columns)
	{
		self->key->tts_values[column] = row->tts_values[column];
		self->key->tts_isnull[column] = row->tts_isnull[column];
	}
	ExecMaterializeSlot(self->key);
	*state = (KeyState){.position = NO_POSITION, .judged_position = NO_POSITION};
	predecessors_next_key(self->predecessors);
	if (!held_is_empty(self->held) && key_state_target_key(self) != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->key_context);

		state->items = held_read(self->held, key_state_target_key(self));
		state->items_read = list_length(state->items);
		key_change_release_promises(state->items);
		MemoryContextSwitchTo(previous);
	}
}

static void
take_sorted(TupleTableSlot *row, void *arg)
{
	Inheritance *self = arg;

	slot_getallattrs(row);
	if (TTS_EMPTY(self->key) || !row_key_equal(self->source_key, self->key, row))
	{
		end_key(self);
		begin_key(self, row);
	}
	take_items(self, effect_position(row), effect_seq(row));
	confirm_leaving(self, effect_position(row));
	row_store(self->row, row, self->desc->natts);
	if (self->rules.overlap.frontier != NULL && overlap_take_row(self))
		return;
	if (!rejection_take_superseded(self))
		take_row(self, NULL);
}

/* Process the rows that have been put.  Any that are put meanwhile go to the next pass. */
static void
run_pass(Inheritance *self)
{
	Tuplesortstate *sort = self->sort;

	self->sort = NULL;
	self->held = held_open(self->layout, self->flow->id);
	sorter_finish(sort, self->desc, (RowSink){take_sorted, self});
	end_key(self);
	overlap_end_pass(self);
	held_close(self->held);
}

/* Give the sink the rows that have been put, and any that were waiting for them. */
void
inheritance_end(Inheritance *self)
{
	while (self->sort != NULL)
		run_pass(self);
	predecessors_end(self->predecessors);
	waiting_warn(self);
	MemoryContextDelete(self->key_context);
	MemoryContextDelete(self->item_context);
}
