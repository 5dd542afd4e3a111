/*
 * Carrying a row's unchanged values across a change of key.
 *
 * Debezium sends a change of key, or "move", as a delete and a create.  They may come in either
 * order, and in different batches.  The two halves meet through items that are held for the new
 * key:
 *
 * - The delete leaves a "handover", which has the row's values.
 * - If the delete lacks those values itself, it leaves a "promise" that a handover will follow.
 * - The create "claims" the handover or promise.  If it comes first and needs no values, it leaves
 *   an "arrival", so that the handover is discarded when it comes.
 */
#include "postgres.h"

#include "cdc/key_change.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/value.h"

/* Return the key that the current row has moved from or to, or NIL. */
static List *
other_key(const Inheritance *self)
{
	if (!effect_has(self->row, EFFECT_OTHER_KEY))
		return NIL;
	return strings_from_array(effect_get(self->row, EFFECT_OTHER_KEY));
}

/* The key's columns as text, as EFFECT_OTHER_KEY has them. */
static List *
key_as_text(const Inheritance *self)
{
	List *texts = NIL;

	foreach_int(column, self->key_columns)
		texts = lappend(texts, slot_value_to_text(self->key, column));
	return texts;
}

/* Hold the item for the row's new key, and have the next pass visit that key. */
static void
leave_item(Inheritance *self, HeldItem handover)
{
	List *names = NIL;
	TupleTableSlot *new_key;

	handover.position = effect_position(self->row);
	handover.other_key = key_as_text(self);
	foreach_int(column, self->key_columns)
		names = lappend(names, key_state_column_name(self, column));
	key_state_read_values(self->spare, names, other_key(self));
	new_key = key_state_cast_key(self, self->spare);
	if (new_key == NULL)
		return;
	held_write(self->held, new_key, list_make1(&handover));

	effect_set(self->spare, EFFECT_POSITION, Int64GetDatum(NO_POSITION), false);
	effect_set(self->spare, EFFECT_SEQ, Int64GetDatum(0), false);
	effect_set(self->spare, EFFECT_KIND, Int32GetDatum(EFFECT_VISIT), false);
	inheritance_put(self, self->spare);
}

/* The current key's row is moving: leave a handover or a promise for its new key. */
void
key_change_hand_over(Inheritance *self, HeldKind kind)
{
	HeldItem handover = {kind};

	if (key_state_has_values(&self->state))
		key_state_put_values(self, &handover, self->known);
	else if (kind == HELD_HANDOVER && !self->rules.is_filtered)
	{
		/* Only a filter gives meaning to a handover without values: the row did not pass it. */
		return;
	}
	leave_item(self, handover);
}

/* The row that moves is a displaced one (see overlap.c): hand over its held values. */
void
key_change_hand_over_held(Inheritance *self, const HeldItem *row)
{
	leave_item(self, (HeldItem){HELD_HANDOVER, .names = row->names, .values = row->values});
}

/* Has the key had this message before?  A connector repeats some after a restart. */
static bool
is_repeated(Inheritance *self, int64 position, const HeldItem *item)
{
	const KeyState *state = &self->state;
	const HeldItem *rejection;

	if (state->position == position &&
		(key_state_has_values(state) || state->knowledge == KNOWN_IN_PART))
		return true;
	rejection = key_state_find_rejection(self);
	if (rejection != NULL && rejection->other_key != NIL)
		return false;
	return item == NULL && key_state_newest_stored(self) >= position;
}

/* Return the key that the current row has moved from; NIL if none, or if the move is a repeat. */
List *
key_change_old_key(Inheritance *self, const HeldItem *item)
{
	List *other = other_key(self);

	return other != NIL && !is_repeated(self, effect_position(self->row), item) ? other : NIL;
}

/*
 * Claim the handover or promise for a row that has come from the other key, or return NULL.
 *
 * A row can move between the same two keys more than once, so each create must call this in its
 * turn.  It gets the last unclaimed item up to its position or, failing that, the first one after
 * it.
 */
HeldItem *
key_change_claim(const Inheritance *self, List *other, int64 position)
{
	HeldItem *found = NULL;

	if (other == NIL)
		return NULL;
	foreach_ptr(HeldItem, item, self->state.items)
	{
		if ((item->kind != HELD_HANDOVER && item->kind != HELD_PROMISE) || item->is_released ||
			item->is_claimed || !strings_equal(item->other_key, other))
			continue;
		if (found == NULL || (item->position <= position && item->position > found->position) ||
			(item->position == found->position && found->names == NIL))
			found = item;
	}
	if (found != NULL)
		found->is_claimed = true;
	return found;
}

/* Is the claimed item a handover, rather than a promise or NULL? */
bool
key_change_is_handover(const HeldItem *claim)
{
	return claim != NULL && claim->kind == HELD_HANDOVER;
}

/*
 * Set the key's state to what the current row had under its old key.
 *
 * The claim is from key_change_claim().  The item is the HELD_WAITING of the row, if it has waited.
 */
void
key_change_inherit(Inheritance *self, const HeldItem *claim, const HeldItem *item)
{
	int64 position = effect_position(self->row);
	bool is_repeat = false;

	/* If the target stores no positions, the only sign of a repeat is that the key has a row. */
	if (!self->rules.has_stream_order && item == NULL && !self->rules.keeps_deleted)
	{
		key_state_consult_target(self, position);
		is_repeat = self->state.knowledge == KNOWN_WHOLE;
	}
	if (key_change_is_handover(claim) && claim->names != NIL && !is_repeat)
		key_state_set_held(self, claim, position);
	else if (item != NULL || self->rules.keeps_deleted)
		key_state_set(self, KNOWN_ABSENT, position, NULL);
	else
	{
		/* If the new key has a row, it is this one, and the connector is repeating the move. */
		key_state_consult_target(self, position);
	}
	self->state.awaits_move = !key_change_is_handover(claim);
}

/* The create of a move is done.  Release its handover, or leave an arrival if none has come. */
void
key_change_finish(Inheritance *self, HeldItem *claim, List *other, int64 position)
{
	if (key_change_is_handover(claim))
		claim->is_released = true;
	else
		(void) key_state_add_item(self, HELD_ARRIVAL, position, other);
}

/* Release each promise whose handover has come. */
void
key_change_release_promises(List *items)
{
	foreach_ptr(HeldItem, promise, items)
	{
		if (promise->kind != HELD_PROMISE)
			continue;
		foreach_ptr(HeldItem, item, items)
			promise->is_released |= key_change_is_handover(item) &&
									item->position == promise->position &&
									strings_equal(item->other_key, promise->other_key);
	}
}
