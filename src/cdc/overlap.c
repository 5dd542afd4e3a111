/*
 * Following a key that has two rows for part of a transaction.
 *
 * A deferrable key allows that.  For UPDATE t SET id = id + 1, Debezium sends a delete of 1, a
 * create of 2, and only then the delete of the old row 2, which must not remove the new one.
 *
 * So when a create meets a row that has its key, that row is held as "displaced" until the
 * transaction ends.  A delete in the same transaction tells by its values which row has left, since
 * such a table needs REPLICA IDENTITY FULL.  If a displaced row has left, the newest row is
 * "spared".  In any other case the key is deleted and is "in doubt": an entry in quarantine says
 * so, until a later message settles it.
 *
 * Creates also displace rows after a snapshot that raced with writers, or a truncate that was not
 * sent.  No delete follows in their transaction, and the key's next message releases them.
 *
 * A delete that only marks its row is judged in the same way.  A marked row cannot be displaced, so
 * a HELD_MARKED is kept until the key has a row again.
 *
 * Finding whether a create displaces a stored row takes a lookup.  That is put off until the key's
 * next message, and is not made at all if the batch ends the create's transaction without one.
 */
#include "postgres.h"

#include "cdc/key_change.h"
#include "cdc/overlap.h"
#include "cdc/waiting.h"
#include "util/compat.h"

static List *
column_list(const Bitmapset *columns)
{
	List *list = NIL;

	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		list = lappend_int(list, i);
	return list;
}

void
overlap_begin(Inheritance *self)
{
	const OverlapRules *rules = &self->rules.overlap;

	self->by_deleted_values =
		row_key_create(self->desc, column_list(rules->deleted_values), MATCH_VALUE);
	self->by_own_values = row_key_create(self->desc, column_list(rules->own_values), MATCH_VALUE);
}

/* Return the commit time of the row's transaction, which identifies it; or 0 if it is unknown. */
static TimestampTz
transaction_of(const TupleTableSlot *row)
{
	return effect_has(row, EFFECT_COMMITTED_AT) ?
			   DatumGetTimestampTz(effect_get(row, EFFECT_COMMITTED_AT)) :
			   0;
}

/* Decode a displaced row.  The result lasts until Inheritance.spare is next used. */
static TupleTableSlot *
displaced_row(const Inheritance *self, const HeldItem *displaced)
{
	key_state_read_values(self->spare, displaced->names, displaced->values);
	return self->spare;
}

/* Hold the row that a create has displaced.  The row is NULL if its values are not known. */
static void
add_displaced(Inheritance *self, Create create, TupleTableSlot *row)
{
	HeldItem *displaced = key_state_add_item(self, HELD_DISPLACED, create.position, NIL);
	TupleTableSlot *held = self->spare;
	MemoryContext previous;

	if (row != NULL)
		row_store(held, row, self->desc->natts);
	else
		key_state_forget_values(self, ExecStoreAllNullTuple(held));
	effect_set(held, EFFECT_KIND, Int32GetDatum(row ? EFFECT_ROW : EFFECT_UNSELECTED), false);
	effect_set(held, EFFECT_COMMITTED_AT, TimestampTzGetDatum(create.transaction), false);
	effect_set(held, EFFECT_IS_CREATE, BoolGetDatum(!create.is_move), false);
	previous = MemoryContextSwitchTo(self->key_context);
	key_state_put_values(self, displaced, held);
	MemoryContextSwitchTo(previous);
}

/* Did a truncate remove the row from this position before the create came? */
static bool
is_truncated(const Inheritance *self, int64 position, Create create)
{
	foreach_ptr(int64, truncate, self->truncates)
	{
		if (position < *truncate && *truncate <= create.position)
			return true;
	}
	return position < self->truncated_before;
}

/* Make the lookup that was put off: did the key's unchecked create displace a row of the target? */
static void
check_create(Inheritance *self)
{
	Create create = self->state.unchecked;
	Predecessor stored;

	if (!self->state.has_unchecked)
		return;
	self->state.has_unchecked = false;
	if (key_state_target_key(self) == NULL || key_state_newest_stored(self) >= create.position)
		return;
	stored = predecessors_find(self->predecessors, key_state_target_key(self), create.position);
	if ((stored.row != NULL || stored.is_left_out) && !is_truncated(self, stored.position, create))
		add_displaced(self, create, stored.row);
}

static bool
is_left_out(const KeyState *state)
{
	return state->is_left_out || state->knowledge == KNOWN_UNSELECTED;
}

/* Hold the row that this create displaces, if any.  The check is put off if it needs a lookup. */
static void
take_create(Inheritance *self, Create create)
{
	KeyState *state = &self->state;

	if (state->knowledge == KNOWN_NOTHING)
	{
		state->unchecked = create;
		state->has_unchecked = true;
		return;
	}

	/* Nothing is displaced if the key has no row, or if the create is a repeat. */
	if ((state->knowledge == KNOWN_ABSENT && !is_left_out(state)) ||
		state->position >= create.position || key_state_target_key(self) == NULL ||
		key_state_newest_stored(self) >= create.position)
		return;
	key_state_consult_target(self, create.position);
	if ((state->knowledge != KNOWN_ABSENT || is_left_out(state)) &&
		!is_truncated(self, state->position, create))
		add_displaced(self, create, state->knowledge == KNOWN_WHOLE ? self->known : NULL);
}

/* Return the key's rows that the current row's transaction displaced.  Release those of others. */
static List *
find_displaced(const Inheritance *self)
{
	List *displaced_rows = NIL;

	foreach_ptr(HeldItem, item, self->state.items)
	{
		if (item->kind != HELD_DISPLACED || item->is_released ||
			item->position >= effect_position(self->row))
			continue;
		if (transaction_of(displaced_row(self, item)) == transaction_of(self->row))
			displaced_rows = lappend(displaced_rows, item);
		else
			item->is_released = true;
	}
	return displaced_rows;
}

/* Does the key have an item of this kind at the current row's position? */
static bool
has_item_here(const Inheritance *self, HeldKind kind)
{
	foreach_ptr(HeldItem, item, self->state.items)
	{
		if (item->kind == kind && item->position == effect_position(self->row))
			return true;
	}
	return false;
}

/*
 * Is the current delete a repeat of one that spared the newest row?  A very old repeat can have a
 * lower position than it had at first, but no delete can have come between the newest row and a
 * spared one.
 */
static bool
was_spared(Inheritance *self)
{
	int64 position = effect_position(self->row);

	foreach_ptr(HeldItem, item, self->state.items)
	{
		if (item->kind != HELD_SPARED || item->position < position)
			continue;
		if (item->position == position || key_state_newest_stored(self) < position)
			return true;
	}
	return false;
}

/* Note that the current delete only marks its row, which stays in the target. */
void
overlap_note_mark(Inheritance *self)
{
	if (!has_item_here(self, HELD_MARKED))
		(void) key_state_add_item(self, HELD_MARKED, effect_position(self->row), NIL);
}

/* A row has come, so release the key's marks.  Returns whether there were any. */
static bool
release_marks(const Inheritance *self)
{
	bool is_marked = false;

	foreach_ptr(HeldItem, item, self->state.items)
	{
		if (item->kind == HELD_MARKED && !item->is_released &&
			item->position < effect_position(self->row))
			is_marked = item->is_released = true;
	}
	return is_marked;
}

/* Can the current delete be of this displaced row, so that the newest row keeps the key? */
static bool
is_delete_of(Inheritance *self, const HeldItem *item)
{
	TupleTableSlot *displaced = displaced_row(self, item);
	bool has_newest = self->state.knowledge == KNOWN_WHOLE;
	bool is_of_newest =
		has_newest && row_key_equal(self->by_deleted_values, self->row, self->known);

	/* The displaced row's values are unknown, so go by elimination. */
	if (effect_of(displaced) == EFFECT_UNSELECTED)
		return !is_of_newest;
	if (!row_key_equal(self->by_deleted_values, self->row, displaced))
		return false;

	/* A row that the filter has left out has other values only if the filter reads those. */
	if (!has_newest)
		return self->rules.overlap.shows_filter;

	/* If the two rows are equal, either may leave.  But a repeated insert is not a second row. */
	return !is_of_newest || (row_key_equal(self->by_own_values, displaced, self->known) &&
							 !DatumGetBool(effect_get(displaced, EFFECT_IS_CREATE)));
}

/* Return the displaced row that the current delete is of, or NULL if that cannot be told. */
static HeldItem *
find_deleted(Inheritance *self, List *displaced_rows)
{
	/* Without stream order, the target may have discarded the newest row as late. */
	if (!self->rules.has_stream_order ||
		(self->state.knowledge != KNOWN_WHOLE && !is_left_out(&self->state)))
		return NULL;
	foreach_ptr(HeldItem, displaced, displaced_rows)
	{
		if (is_delete_of(self, displaced))
			return displaced;
	}
	return NULL;
}

/* The current delete is of a displaced row.  Note that, for its tombstone and its repeats. */
static void
spare_newest(Inheritance *self, HeldItem *displaced)
{
	(void) key_state_add_item(self, HELD_SPARED, effect_position(self->row), NIL);
	if (effect_of(self->row) == EFFECT_MOVE)
		key_change_hand_over_held(self, displaced);

	/* If an expectation has removed the newest row, the target has the displaced one. */
	if (self->state.knowledge == KNOWN_WHOLE && !self->state.is_in_target)
	{
		effect_set(self->row, EFFECT_KIND, Int32GetDatum(EFFECT_UNSELECTED), false);
		(void) self->sink.put(self->row, self->sink.arg);
	}
}

/* Decide which of the key's rows the current delete is of.  True if the newest is spared. */
static bool
judge_delete(Inheritance *self, List *displaced_rows)
{
	HeldItem *deleted;

	key_state_consult_target(self, effect_position(self->row));
	if (self->state.knowledge == KNOWN_ABSENT && !is_left_out(&self->state))
	{
		/* The newest row has been deleted before, so this is one of the others. */
		((HeldItem *) linitial(displaced_rows))->is_released = true;
		return false;
	}
	deleted = find_deleted(self, displaced_rows);
	if (deleted == NULL)
	{
		waiting_add_doubt(self);
		return false;
	}

	deleted->is_released = true;

	/* If an expectation has removed the newest row, the mark does belong on the target's row. */
	if (!self->state.is_in_target &&
		(self->rules.overlap.only_marks || effect_of(self->row) == EFFECT_KEPT_DELETE))
		return false;
	spare_newest(self, deleted);
	return true;
}

/* Release earlier doubts: the key has at most one row now, and the current message tells which. */
static void
release_settled(Inheritance *self)
{
	foreach_ptr(HeldItem, item, self->state.items)
	{
		if (item->position >= effect_position(self->row))
			continue;
		if (item->kind == HELD_DOUBT)
			waiting_release(self, item);

		/* A history would splice in a repeat of the delete, however late. */
		if (item->kind == HELD_SPARED && !self->layout->dataset->has_history)
			item->is_released = true;
	}
}

/* Look at a new row before inherit.c does.  Returns true if it is a delete to be skipped. */
bool
overlap_take_row(Inheritance *self)
{
	KeyState *state = &self->state;
	const TupleTableSlot *row = self->row;
	Effect effect = effect_of(row);
	bool is_delete =
		effect == EFFECT_MOVE || effect == EFFECT_DELETE || effect == EFFECT_KEPT_DELETE;
	bool is_move = effect_has(row, EFFECT_OTHER_KEY);
	bool is_spared = false;

	/* A key is blocked only for an unchanged value, which a deferrable key's table never has. */
	if (effect == EFFECT_VISIT || state->is_blocked)
		return false;
	if (is_delete && was_spared(self))
		return true;

	/* One message can have several effects, and can come again. */
	if (state->judged_position == effect_position(row))
		return false;
	state->judged_position = effect_position(row);

	/* A create whose transaction has ended needs no check. */
	if (state->unchecked.transaction != transaction_of(row))
		state->has_unchecked = false;
	if (is_delete || is_move || effect_has(row, EFFECT_IS_CREATE))
		check_create(self);
	if (state->items != NIL)
	{
		List *displaced_rows = find_displaced(self);

		if (is_delete && displaced_rows != NIL && !has_item_here(self, HELD_DOUBT))
			is_spared = judge_delete(self, displaced_rows);
		if (find_displaced(self) == NIL && effect != EFFECT_REJECTED)
			release_settled(self);
	}

	if (is_delete)
		return is_spared;
	if (release_marks(self))
		return false;

	/* If the transaction is unknown, only changes of key are checked, since those are rare. */
	if (is_move || (effect_has(row, EFFECT_IS_CREATE) && transaction_of(row) != 0))
		take_create(self, (Create){effect_position(row), transaction_of(row), is_move});
	return false;
}

/* The keys come in the order of the source's columns.  Is that the order of the target's too? */
static bool
has_target_order(const Inheritance *self)
{
	foreach_int(column, self->key_columns)
	{
		if (TupleDescAttr(self->desc, column)->attcollation !=
			TupleDescAttr(self->layout->desc, foreach_current_index(column))->attcollation)
			return false;
	}
	return !self->casts_keys;
}

/*
 * Might the target know of a row for the key?  A bulk load has a create for each key, so this is
 * answered by one ordered pass over the target where possible.
 */
static bool
may_be_stored(Inheritance *self)
{
	KeyStatus status;

	if (!has_target_order(self))
		return true;
	if (self->sweep == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));

		self->sweep = key_lookup_begin(self->layout, self->row_count, self->rules.has_stream_order);
		MemoryContextSwitchTo(previous);
	}
	status = key_lookup_status(self->sweep, projection_apply(self->to_key, self->key));
	return status.is_present || status.is_left_out;
}

/* Check the key's last create now, if a later batch may continue its transaction. */
void
overlap_end_key(Inheritance *self)
{
	if (self->state.has_unchecked &&
		frontier_is_open(self->rules.overlap.frontier, self->state.unchecked.transaction) &&
		may_be_stored(self))
		check_create(self);
}

void
overlap_end_pass(Inheritance *self)
{
	if (self->sweep != NULL)
		key_lookup_end(self->sweep);
	self->sweep = NULL;
}
