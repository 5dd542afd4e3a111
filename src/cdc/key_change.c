/*
 * Carrying a row's unchanged values across a change of key.
 *
 * Debezium sends such a move as a delete and a create, which may come in either order and in
 * different batches.  The delete leaves a handover of the values for the new key, or a promise of
 * one if it lacks them itself.  The create claims that.  If it comes first and needs nothing, it
 * leaves word of its arrival, so that the handover is thrown away.
 */
#include "postgres.h"

#include "cdc/handover.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/value.h"

/* The other key of the row being worked on, or NIL. */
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
		texts = lappend(texts, value_to_text(self->key->tts_values[column],
											 TupleDescAttr(self->desc, column)->atttypid));
	return texts;
}

/* Hold the item for the row's new key, and visit that in the next pass. */
static void
leave_item(Inheritance *self, HeldItem handover)
{
	List *names = NIL;
	TupleTableSlot *new_key;

	handover.position = effect_position(self->row);
	handover.other_key = key_as_text(self);
	foreach_int(column, self->key_columns)
		names = lappend(names, knowledge_column_name(self, column));
	knowledge_read_values(self->spare, names, other_key(self));
	if ((new_key = knowledge_cast_key(self, self->spare)) == NULL)
		return;
	held_write(self->held, new_key, list_make1(&handover));

	effect_set(self->spare, EFFECT_POSITION, Int64GetDatum(NO_POSITION), false);
	effect_set(self->spare, EFFECT_SEQ, Int64GetDatum(0), false);
	effect_set(self->spare, EFFECT_KIND, Int32GetDatum(EFFECT_VISIT), false);
	inheritance_put(self, self->spare);
}

/* Leave a handover or a promise of the key's row. */
void
handover_leave(Inheritance *self, HeldKind kind)
{
	HeldItem handover = {kind};

	if (knowledge_has_values(&self->state))
		knowledge_put_values(self, &handover, self->known);
	else if (kind == HELD_HANDOVER && !self->rules.is_filtered)
	{
		/* Only a filter gives meaning to a handover without values: the row did not pass it. */
		return;
	}
	leave_item(self, handover);
}

/* Leave a handover of a row that is held, if that is the one which moves. */
void
handover_leave_held(Inheritance *self, const HeldItem *row)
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
		(knowledge_has_values(state) || state->knowledge == KNOWN_IN_PART))
		return true;
	rejection = knowledge_find_rejection(self);
	if (rejection != NULL && rejection->other_key != NIL)
		return false;
	return item == NULL && knowledge_newest_stored(self) >= position;
}

/* The other key of a row that has moved to this one, unless the move has been seen before. */
List *
handover_old_key(Inheritance *self, const HeldItem *item)
{
	List *other = other_key(self);

	return other != NIL && !is_repeated(self, effect_position(self->row), item) ? other : NIL;
}

/*
 * Find the handover or the promise for a row that has come from the other key, or return NULL.  A
 * row can go between the same two keys more than once, so each arrival must call this in its turn.
 * Its own is the last one up to its position, unless it was read before that.
 */
HeldItem *
handover_claim(const Inheritance *self, List *other, int64 position)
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

bool
handover_has_come(const HeldItem *claim)
{
	return claim != NULL && claim->kind == HELD_HANDOVER;
}

/* Learn what the row being worked on had under the other key. */
void
handover_consult(Inheritance *self, const HeldItem *claim, const HeldItem *item)
{
	int64 position = effect_position(self->row);
	bool is_repeat = false;

	/* Under a sequence of the row, only a row that has the key already shows a move to be a repeat.
	 */
	if (!self->rules.has_stream_order && item == NULL && !self->rules.keeps_deleted)
	{
		knowledge_consult_target(self, position);
		is_repeat = self->state.knowledge == KNOWN_WHOLE;
	}
	if (handover_has_come(claim) && claim->names != NIL && !is_repeat)
		knowledge_set_held(self, claim, position);
	else if (item != NULL || self->rules.keeps_deleted)
		knowledge_set(self, KNOWN_ABSENT, position, NULL);
	else
	{
		/* If the key has a row, that is this one, and the connector has gone back a long way. */
		knowledge_consult_target(self, position);
	}
	self->state.awaits_move = !handover_has_come(claim);
}

/* A row has come from the other key, and has no more use for what it has claimed. */
void
handover_finish(Inheritance *self, HeldItem *claim, List *other, int64 position)
{
	if (handover_has_come(claim))
		claim->is_released = true;
	else
		(void) knowledge_add_item(self, HELD_ARRIVAL, position, other);
}

/* A promise goes once its handover has come. */
void
handover_release_promises(List *items)
{
	foreach_ptr(HeldItem, promise, items)
	{
		if (promise->kind != HELD_PROMISE)
			continue;
		foreach_ptr(HeldItem, item, items)
			promise->is_released |= handover_has_come(item) &&
									item->position == promise->position &&
									strings_equal(item->other_key, promise->other_key);
	}
}
