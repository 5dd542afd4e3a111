/*
 * Keeping rows from inheriting values that a quarantined message has replaced.
 *
 * A message that could not be decoded or stored may have given a large value, which the next one
 * then leaves out.  So word of it is held for its key.  From there on only the values that it left
 * unchanged are known, and a row that needs another waits until the message is replayed.
 */
#include "postgres.h"

#include "cdc/handover.h"
#include "cdc/rejection.h"
#include "util/compat.h"
#include "util/names.h"

static bool
has_waiting_row(const KeyState *state, int64 before)
{
	foreach_ptr(HeldItem, item, state->items)
	{
		if (item->kind == HELD_WAITING && !item->is_released && item->position < before)
			return true;
	}
	return false;
}

/* Can the target tell what a key had at any earlier position? */
static bool
shows_past(const Inheritance *self)
{
	return self->layout->dataset->has_history && self->rules.has_stream_order;
}

/*
 * No later row depends on the message.  A history is still to have its version, and so keeps word
 * of it if it needs values that are held, or that come from another key.
 */
static void
supersede(Inheritance *self, HeldItem *item)
{
	if (shows_past(self) && (item->claim != NULL || item->other_key != NIL))
		return;
	item->is_released = true;
	if (!self->rules.has_stream_order && !self->layout->dataset->has_history)
		(void) knowledge_add_item(self, HELD_OVERTAKEN, item->position, NIL);
	if (item->other_key != NIL)
		handover_finish(self, item->claim, item->other_key, item->position);
	else if (item->claim != NULL)
		item->claim->is_claimed = false;
}

/* Let go of the rejections before the position, once the target has gone past them. */
void
rejection_settle(Inheritance *self, int64 before)
{
	const KeyState *state = &self->state;

	if (state->awaits_replay || has_waiting_row(state, before) ||
		(state->knowledge == KNOWN_WHOLE && !state->is_in_target))
		return;
	foreach_ptr(HeldItem, item, state->items)
	{
		if (item->kind == HELD_REJECTED && !item->is_released && item->position < before)
			supersede(self, item);
	}
}

static void
forget_given_values(Inheritance *self, const HeldItem *item)
{
	TupleTableSlot *row = self->spare;
	const Bitmapset *unknown = NULL;
	List *names = NIL;

	if (self->state.knowledge == KNOWN_ABSENT || self->state.knowledge == KNOWN_NOTHING)
	{
		unknown = bms_add_range(NULL, 0, self->width - 1);
		ExecStoreAllNullTuple(row);
	}
	else
	{
		if (self->state.knowledge != KNOWN_WHOLE)
			unknown = knowledge_unchanged_of(self, self->known);
		row_store(row, self->known, self->desc->natts);
	}
	for (int i = 0; i < self->width; i++)
	{
		char *name = knowledge_column_name(self, i);

		if (strings_contain(item->names, name) && !bms_is_member(i, unknown))
			continue;
		row->tts_isnull[i] = true;
		names = lappend(names, name);
	}
	effect_set(row, EFFECT_UNCHANGED, strings_to_array(names), false);
	ExecMaterializeSlot(row);
	knowledge_set(self, KNOWN_IN_PART, item->position, row);
	self->state.awaits_replay = true;
	self->state.has_moved = false;
}

/* Give a HELD_REJECTED its turn.  If its message is being replayed, that has just had its own. */
void
rejection_take(Inheritance *self, HeldItem *item)
{
	KeyState *state = &self->state;
	HeldItem *values;

	knowledge_consult_target(self, item->position);
	if (state->position == item->position)
	{
		item->is_released = true;
		return;
	}
	item->claim = handover_claim(self, item->other_key, item->position);
	if (state->is_blocked)
		return;
	if (state->position > item->position)
	{
		supersede(self, item);
		return;
	}

	rejection_settle(self, item->position);

	/* A replay will need the values from before the message, even if its key is gone by then. */
	state->is_in_target &= shows_past(self);
	if (state->position == NO_POSITION)
		state->position = item->position - 1;
	if ((values = knowledge_hold(self, item->position)) != NULL && item->other_key == NIL)
	{
		values->is_claimed = true;
		item->claim = values;
	}
	forget_given_values(self, item);
}

/* The row being worked on is an EFFECT_REJECTED. */
void
rejection_add(Inheritance *self)
{
	List *other = handover_old_key(self, NULL);
	HeldItem *item = knowledge_add_item(self, HELD_REJECTED, effect_position(self->row), other);

	item->seq = PG_INT64_MAX;
	if (other == NIL && effect_has(self->row, EFFECT_UNCHANGED))
	{
		MemoryContext previous = MemoryContextSwitchTo(self->key_context);

		item->names = strings_from_array(effect_get(self->row, EFFECT_UNCHANGED));
		MemoryContextSwitchTo(previous);
	}
	rejection_take(self, item);
}

/*
 * If the row being worked on is the replay of a HELD_OVERTAKEN, deal with it and return true.  The
 * target's sequence cannot tell that it is old.  It must not bring back a deleted key, nor take
 * its unchanged values from a later row.
 */
bool
rejection_take_overtaken(Inheritance *self)
{
	if (self->rules.has_stream_order)
		return false;
	foreach_ptr(HeldItem, item, self->state.items)
	{
		if (item->kind != HELD_OVERTAKEN || item->position != effect_position(self->row))
			continue;
		item->is_released = true;
		knowledge_consult_target(self, item->position);
		if (effect_of(self->row) == EFFECT_ROW && !effect_has(self->row, EFFECT_UNCHANGED) &&
			self->state.knowledge == KNOWN_WHOLE)
			(void) self->sink.put(self->row, self->sink.arg);
		return true;
	}
	return false;
}
