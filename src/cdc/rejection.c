/*
 * Keeping rows from inheriting values that a quarantined message has replaced.
 *
 * A message that could not be decoded or stored may have given a large value, which the next one
 * then leaves out.  So word of it is held for its key.  From there on only the values that it left
 * unchanged are known, and a row that needs another waits until the message is replayed.
 */
#include "postgres.h"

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

/* Like knowledge_hold(), but first let go of the rejections that no row can depend on any more. */
HeldItem *
rejection_settle(Inheritance *self, int64 before)
{
	if (self->state.awaits_replay || has_waiting_row(&self->state, before))
		return knowledge_hold(self, before);
	foreach_ptr(HeldItem, item, self->state.items)
	{
		if (item->kind == HELD_REJECTED && item->position < before)
			item->is_released = true;
		else if (item->kind == HELD_UNSTORED)
			item->is_claimed = false;
	}
	return knowledge_hold(self, before);
}

static void
forget_given_values(Inheritance *self, const HeldItem *item)
{
	TupleTableSlot *row = self->spare;
	const Bitmapset *unknown = NULL;
	List *names = NIL;

	if (self->state.knowledge == KNOWN_ABSENT)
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

/* Give a HELD_REJECTED its turn, which comes after that of its message if that is being replayed.
 */
void
rejection_take(Inheritance *self, HeldItem *item)
{
	KeyState *state = &self->state;
	HeldItem *values;

	if (state->is_blocked)
		return;
	knowledge_consult_target(self, item->position);
	if (state->position >= item->position || state->knowledge == KNOWN_NOTHING)
	{
		item->is_released = true;
		return;
	}

	/* A replay will need the values from before the message, even if its key is gone. */
	state->is_in_target = false;
	if ((values = rejection_settle(self, item->position)) != NULL)
		values->is_claimed = true;
	forget_given_values(self, item);
}

/* The row being worked on is an EFFECT_REJECTED. */
void
rejection_add(Inheritance *self)
{
	HeldItem *item = knowledge_add_item(self, HELD_REJECTED, effect_position(self->row), NIL);

	item->seq = PG_INT64_MAX;
	if (effect_has(self->row, EFFECT_UNCHANGED))
	{
		MemoryContext previous = MemoryContextSwitchTo(self->key_context);

		item->names = strings_from_array(effect_get(self->row, EFFECT_UNCHANGED));
		MemoryContextSwitchTo(previous);
	}
	rejection_take(self, item);
}
