/*
 * Keeping rows from inheriting values that a quarantined message has replaced.
 *
 * A message is "rejected" if it could not be decoded or stored.  It may have given a large value,
 * which the next message then leaves out.  So a HELD_REJECTED is kept for its key.  From that
 * position on, only the values that it left unchanged are known, and a row that needs any other
 * waits until the message is replayed.
 */
#include "postgres.h"

#include "cdc/key_change.h"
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

/* Release a rejection on which no later row depends. */
static void
supersede(Inheritance *self, HeldItem *item)
{
	/* A history still needs the message's version, and so any held values that it relies on. */
	if (shows_past(self) && (item->claim != NULL || item->other_key != NIL))
		return;
	item->is_released = true;

	/* The sequence will not show that a replay is old; see rejection_take_superseded(). */
	if (!self->rules.has_stream_order && !self->layout->dataset->has_history)
		(void) key_state_add_item(self, HELD_SUPERSEDED, item->position, NIL);
	if (item->other_key != NIL)
		key_change_finish(self, item->claim, item->other_key, item->position);
	else if (item->claim != NULL)
		item->claim->is_claimed = false;
}

/* Release the rejections before the position, if the target has gone past them. */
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

/* Mark as unknown every value of the key that the rejected message may have changed. */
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
			unknown = key_state_unchanged_of(self, self->known);
		row_store(row, self->known, self->desc->natts);
	}
	for (int i = 0; i < self->width; i++)
	{
		char *name = key_state_column_name(self, i);

		if (strings_contain(item->names, name) && !bms_is_member(i, unknown))
			continue;
		row->tts_isnull[i] = true;
		names = lappend(names, name);
	}
	effect_set(row, EFFECT_UNCHANGED, strings_to_array(names), false);
	ExecMaterializeSlot(row);
	key_state_set(self, KNOWN_IN_PART, item->position, row);
	self->state.awaits_replay = true;
	self->state.has_moved = false;
}

/* Give a HELD_REJECTED its turn among the key's messages. */
void
rejection_take(Inheritance *self, HeldItem *item)
{
	KeyState *state = &self->state;
	HeldItem *values;

	key_state_consult_target(self, item->position);

	/* The message itself has just been replayed. */
	if (state->position == item->position)
	{
		item->is_released = true;
		return;
	}
	item->claim = key_change_claim(self, item->other_key, item->position);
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
	values = key_state_hold(self, item->position);
	if (values != NULL && item->other_key == NIL)
	{
		values->is_claimed = true;
		item->claim = values;
	}
	forget_given_values(self, item);
}

/* Process the current row, an EFFECT_REJECTED. */
void
rejection_add(Inheritance *self)
{
	List *other = key_change_old_key(self, NULL);
	HeldItem *item = key_state_add_item(self, HELD_REJECTED, effect_position(self->row), other);

	/* Sort it after the message's own rows, should that be replayed. */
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
 * If the current row is the replay of a HELD_SUPERSEDED, process it and return true.  The target's
 * sequence cannot tell that it is old.  It must not bring back a deleted key, nor take its
 * unchanged values from a later row.
 */
bool
rejection_take_superseded(Inheritance *self)
{
	if (self->rules.has_stream_order)
		return false;
	foreach_ptr(HeldItem, item, self->state.items)
	{
		if (item->kind != HELD_SUPERSEDED || item->position != effect_position(self->row))
			continue;
		item->is_released = true;
		key_state_consult_target(self, item->position);
		if (effect_of(self->row) == EFFECT_ROW && !effect_has(self->row, EFFECT_UNCHANGED) &&
			self->state.knowledge == KNOWN_WHOLE)
			(void) self->sink.put(self->row, self->sink.arg);
		return true;
	}
	return false;
}
