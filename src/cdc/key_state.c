/*
 * What is known of a key's row while inherit.c works through its messages.
 *
 * The state comes from the key's last message, from the values that are held for it, or from the
 * target, whichever is the latest.  When the key is finished, values that the target will not have
 * are held, so that the next batch can always find the key's last row in one place or the other.
 */
#include "postgres.h"

#include "cdc/key_state.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/value.h"

typedef struct KeyCast
{
	Projection *to_key;
	TupleTableSlot *row;
	TupleTableSlot *result;
} KeyCast;

char *
key_state_column_name(const Inheritance *self, int column)
{
	return NameStr(TupleDescAttr(self->desc, column)->attname);
}

static void
cast_key(void *arg)
{
	KeyCast *cast = arg;

	cast->result = projection_apply(cast->to_key, cast->row);
}

/*
 * Cast a row's key to the target's types.  Returns NULL if it does not fit, rather than fail,
 * because an expectation may yet remove the row.
 */
TupleTableSlot *
key_state_cast_key(const Inheritance *self, TupleTableSlot *row)
{
	KeyCast cast = {self->to_key, row};

	if (self->casts_keys)
		(void) attempt(cast_key, &cast);
	else
		cast_key(&cast);
	return cast.result;
}

/* Return the current key in the target's types, or NULL if it does not fit.  This is cached. */
TupleTableSlot *
key_state_target_key(Inheritance *self)
{
	if (!self->state.is_key_made)
	{
		TupleTableSlot *key = key_state_cast_key(self, self->key);

		if (key != NULL)
		{
			row_store(self->target_key, key, self->layout->key_count);
			ExecMaterializeSlot(self->target_key);
			self->state.target_key = self->target_key;
		}
		self->state.is_key_made = true;
	}
	return self->state.target_key;
}

/* Return the position of the key's last event in the target, or NO_POSITION. */
int64
key_state_newest_stored(Inheritance *self)
{
	MemoryContext previous = MemoryContextSwitchTo(self->key_context);
	int64 position = NO_POSITION;

	if (key_state_target_key(self) != NULL)
		position = predecessors_newest(self->predecessors, key_state_target_key(self));
	MemoryContextSwitchTo(previous);
	return position;
}

/* Has a later event or truncate replaced the message at this position?  Never so in a history. */
bool
key_state_is_superseded(Inheritance *self, int64 position)
{
	return !self->layout->dataset->has_history &&
		   (key_state_newest_stored(self) > position || self->truncated_at > position);
}

/* If the current row is the replay of a rejected message, return its HELD_REJECTED; else NULL. */
const HeldItem *
key_state_find_rejection(const Inheritance *self)
{
	foreach_ptr(HeldItem, item, self->state.items)
	{
		if (item->kind == HELD_REJECTED && item->position == effect_position(self->row))
			return item;
	}
	return NULL;
}

/* Add an item to those held for the current key.  It is stored when the key is finished. */
HeldItem *
key_state_add_item(Inheritance *self, HeldKind kind, int64 position, List *other)
{
	MemoryContext previous = MemoryContextSwitchTo(self->key_context);
	HeldItem *item = palloc0(sizeof(HeldItem));

	item->kind = kind;
	item->position = position;
	item->other_key = strings_copy(other);
	self->state.items = lappend(self->state.items, item);
	MemoryContextSwitchTo(previous);
	return item;
}

/* Copy a row's values into an item, as text. */
void
key_state_put_values(const Inheritance *self, HeldItem *item, TupleTableSlot *row)
{
	Quarantined entry = checker_make_entry(self->checker, row, false);

	item->names = entry.names;
	item->values = entry.values;
}

/* Mark all of a row's columns as unchanged, which is to say unknown. */
void
key_state_forget_values(const Inheritance *self, TupleTableSlot *row)
{
	List *names = list_truncate(column_names(self->desc), self->width);

	effect_set(row, EFFECT_UNCHANGED, strings_to_array(names), false);
}

/* Fill a row from values as text, matching columns by name.  Other columns are null. */
void
key_state_read_values(TupleTableSlot *row, List *names, List *values)
{
	ExecStoreAllNullTuple(row);
	foreach_ptr(char, value, values)
	{
		int i =
			column_index(row->tts_tupleDescriptor, list_nth(names, foreach_current_index(value)));
		Form_pg_attribute column;

		if (i < 0 || value == NULL)
			continue;
		column = TupleDescAttr(row->tts_tupleDescriptor, i);
		row->tts_values[i] = value_from_text(value, column->atttypid, column->atttypmod);
		row->tts_isnull[i] = false;
	}
}

/* Set what is known of the key as of a position.  The row is copied. */
void
key_state_set(Inheritance *self, Knowledge knowledge, int64 position, TupleTableSlot *row)
{
	Assert(knowledge != KNOWN_NOTHING);
	Assert((row == NULL) == (knowledge == KNOWN_ABSENT));
	self->state.knowledge = knowledge;
	self->state.position = position;
	self->state.is_in_target = self->state.is_left_out = false;
	self->state.awaits_replay &= knowledge == KNOWN_IN_PART;
	if (row == NULL)
		return;
	row_store(self->known, row, self->desc->natts);
	ExecMaterializeSlot(self->known);
}

/* Set what is known of the key from the values of a held item. */
void
key_state_set_held(Inheritance *self, const HeldItem *item, int64 position)
{
	TupleTableSlot *row = self->spare;

	key_state_read_values(row, item->names, item->values);
	if (effect_has(row, EFFECT_KIND) && effect_of(row) == EFFECT_UNSELECTED)
		key_state_set(self, KNOWN_UNSELECTED, position, row);
	else
		key_state_set(self, KNOWN_WHOLE, position, row);
}

/* Does Inheritance.known have the values of a row that is not waiting? */
bool
key_state_has_values(const KeyState *state)
{
	return state->knowledge == KNOWN_WHOLE || state->knowledge == KNOWN_UNSELECTED;
}

/* Bring the key's state up to a position from the target and its truncates, if they are newer. */
void
key_state_consult_target(Inheritance *self, int64 position)
{
	KeyState *state = &self->state;

	if (key_state_target_key(self) != NULL)
	{
		int64 newest = key_state_newest_stored(self);

		if (state->knowledge == KNOWN_NOTHING || newest > state->position)
		{
			Predecessor stored =
				predecessors_find(self->predecessors, key_state_target_key(self), position);

			if (stored.position <= position &&
				(state->knowledge == KNOWN_NOTHING || stored.position > state->position))
			{
				key_state_set(self, stored.row ? KNOWN_WHOLE : KNOWN_ABSENT, stored.position,
							  stored.row);
				state->is_in_target = true;
				state->is_left_out = stored.is_left_out;
				state->has_moved = false;
			}
		}
	}
	if (state->position < self->truncated_at && self->truncated_at <= position)
		key_state_set(self, KNOWN_ABSENT, self->truncated_at, NULL);
}

/* Return the columns that a row leaves out as unchanged. */
Bitmapset *
key_state_unchanged_of(const Inheritance *self, const TupleTableSlot *row)
{
	Bitmapset *columns = NULL;

	if (!effect_has(row, EFFECT_UNCHANGED))
		return NULL;
	foreach_ptr(char, name, strings_from_array(effect_get(row, EFFECT_UNCHANGED)))
	{
		if (column_index(self->desc, name) >= 0)
			columns = bms_add_member(columns, column_index(self->desc, name));
	}
	return columns;
}

/*
 * Fill the current row's unchanged columns with the known values, and return those that stay
 * unknown.
 *
 * The row's EFFECT_UNCHANGED is then set to the columns that its event is not to give.  An
 * inherited value that the target lacks is not among them, so that it gets written.
 */
Bitmapset *
key_state_fill_row(Inheritance *self, const Bitmapset *unchanged)
{
	const KeyState *state = &self->state;
	TupleTableSlot *row = self->row;
	bool has_values = key_state_has_values(state) || state->knowledge == KNOWN_IN_PART;
	const Bitmapset *unknown = has_values ? key_state_unchanged_of(self, self->known) : unchanged;
	Bitmapset *missing = NULL;
	List *names = NIL;

	for (int i = -1; (i = bms_next_member(unchanged, i)) >= 0;)
	{
		if (row->tts_isnull[i] && has_values)
		{
			row->tts_values[i] = self->known->tts_values[i];
			row->tts_isnull[i] = self->known->tts_isnull[i];
		}
		if (row->tts_isnull[i] && state->knowledge != KNOWN_WHOLE && bms_is_member(i, unknown))
			missing = bms_add_member(missing, i);
		if (state->is_in_target || bms_is_member(i, missing) ||
			(row->tts_isnull[i] && !bms_is_member(i, self->kept)))
			names = lappend(names, key_state_column_name(self, i));
	}
	effect_set(row, EFFECT_UNCHANGED, strings_to_array(names), names == NIL);

	/* The row may now point into the slot that it is about to replace. */
	ExecMaterializeSlot(row);
	return missing;
}

/*
 * Hold the values of the key's last row if the target lacks them, and return that item or NULL.
 * The values of other rows before the position are released, unless they are claimed.
 */
HeldItem *
key_state_hold(Inheritance *self, int64 before)
{
	KeyState *state = &self->state;
	bool is_wanted = key_state_has_values(state) && !state->is_in_target;
	HeldItem *held = NULL;

	foreach_ptr(HeldItem, item, state->items)
	{
		if (item->kind != HELD_UNSTORED || item->is_released || item->position >= before)
			continue;
		if (is_wanted && held == NULL && item->position == state->position)
			held = item;
		else if (!item->is_claimed)
			item->is_released = true;
	}
	if (is_wanted && held == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->key_context);

		held = key_state_add_item(self, HELD_UNSTORED, state->position, NIL);
		key_state_put_values(self, held, self->known);
		MemoryContextSwitchTo(previous);
	}
	return held;
}
