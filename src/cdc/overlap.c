/*
 * Following a key that has two rows for part of a transaction.
 *
 * A deferrable key allows that.  For UPDATE t SET id = id + 1, Debezium sends a delete of 1, a
 * create of 2, and only then the delete of the old row 2, which must not remove the new one.
 *
 * So a create on a key that has a row makes that row a "rival" until the transaction ends.  A
 * delete in the same transaction tells by its values which row has left, since such a table needs
 * REPLICA IDENTITY FULL.  If a rival has, the newest row is spared.  In any other case the key is
 * deleted and is "in doubt": an entry in quarantine says so, until a later message settles it.
 *
 * Creates also meet rows after a snapshot that raced with writers, or a truncate that was not sent.
 * Those rivals meet no delete in their transaction, and go with the key's next message.
 *
 * A delete that only marks its row is judged in the same way.  The marked row is no rival, so word
 * of the mark is held until the key has a row again.
 *
 * Whether a new row has met a stored one takes a lookup.  That is put off until the key's next
 * message, and is not made at all if the batch ends the create's transaction without one.
 */
#include "postgres.h"

#include "cdc/handover.h"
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

/* The time at which the row's transaction committed, which stands for that transaction; or 0. */
static TimestampTz
transaction_of(const TupleTableSlot *row)
{
	return effect_has(row, EFFECT_COMMITTED_AT) ?
			   DatumGetTimestampTz(effect_get(row, EFFECT_COMMITTED_AT)) :
			   0;
}

/* The result lasts until Inheritance.spare is next used. */
static TupleTableSlot *
rival_row(const Inheritance *self, const HeldItem *rival)
{
	knowledge_read_values(self->spare, rival->names, rival->values);
	return self->spare;
}

/* The row that the create has met is NULL if its values are not known. */
static void
add_rival(Inheritance *self, Create create, TupleTableSlot *row)
{
	HeldItem *rival = knowledge_add_item(self, HELD_RIVAL, create.position, NIL);
	TupleTableSlot *held = self->spare;
	MemoryContext previous;

	if (row != NULL)
		row_store(held, row, self->desc->natts);
	else
		knowledge_forget_values(self, ExecStoreAllNullTuple(held));
	effect_set(held, EFFECT_KIND, Int32GetDatum(row ? EFFECT_ROW : EFFECT_UNSELECTED), false);
	effect_set(held, EFFECT_COMMITTED_AT, TimestampTzGetDatum(create.transaction), false);
	effect_set(held, EFFECT_IS_CREATE, BoolGetDatum(!create.is_move), false);
	previous = MemoryContextSwitchTo(self->key_context);
	knowledge_put_values(self, rival, held);
	MemoryContextSwitchTo(previous);
}

/* Has a truncate of this batch removed a row from this position, as far as the create can tell? */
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

/* Look in the target for a row that the key's unchecked create has met. */
static void
check_create(Inheritance *self)
{
	Create create = self->state.unchecked;
	Predecessor stored;

	if (!self->state.has_unchecked)
		return;
	self->state.has_unchecked = false;
	if (knowledge_target_key(self) == NULL || knowledge_newest_stored(self) >= create.position)
		return;
	stored = predecessors_find(self->predecessors, knowledge_target_key(self), create.position);
	if ((stored.row != NULL || stored.is_left_out) && !is_truncated(self, stored.position, create))
		add_rival(self, create, stored.row);
}

static bool
is_left_out(const KeyState *state)
{
	return state->is_left_out || state->knowledge == KNOWN_UNSELECTED;
}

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
	if ((state->knowledge == KNOWN_ABSENT && !is_left_out(state)) ||
		state->position >= create.position || knowledge_target_key(self) == NULL ||
		knowledge_newest_stored(self) >= create.position)
		return;
	knowledge_consult_target(self, create.position);
	if ((state->knowledge != KNOWN_ABSENT || is_left_out(state)) &&
		!is_truncated(self, state->position, create))
		add_rival(self, create, state->knowledge == KNOWN_WHOLE ? self->known : NULL);
}

/* The key's rivals in the transaction of the row being worked on.  Those of earlier ones go. */
static List *
find_rivals(const Inheritance *self)
{
	List *rivals = NIL;

	foreach_ptr(HeldItem, item, self->state.items)
	{
		if (item->kind != HELD_RIVAL || item->is_released ||
			item->position >= effect_position(self->row))
			continue;
		if (transaction_of(rival_row(self, item)) == transaction_of(self->row))
			rivals = lappend(rivals, item);
		else
			item->is_released = true;
	}
	return rivals;
}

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
 * Has the delete being worked on been spared before?  A very old repeat can have a lower position
 * than it had at first, but no delete can have come between the newest row and a spared one.
 */
static bool
was_spared(Inheritance *self)
{
	int64 position = effect_position(self->row);

	foreach_ptr(HeldItem, item, self->state.items)
	{
		if (item->kind != HELD_SPARED || item->position < position)
			continue;
		if (item->position == position || knowledge_newest_stored(self) < position)
			return true;
	}
	return false;
}

/* The delete being worked on leaves its row in the target. */
void
overlap_note_mark(Inheritance *self)
{
	if (!has_item_here(self, HELD_MARKED))
		(void) knowledge_add_item(self, HELD_MARKED, effect_position(self->row), NIL);
}

/* A row has come.  Returns whether the key's last one had been marked as deleted. */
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

/* Can the delete being worked on be of this rival, and leave the newest row as the key's? */
static bool
is_delete_of(Inheritance *self, const HeldItem *item)
{
	TupleTableSlot *rival = rival_row(self, item);
	bool has_newest = self->state.knowledge == KNOWN_WHOLE;
	bool is_of_newest =
		has_newest && row_key_equal(self->by_deleted_values, self->row, self->known);

	if (effect_of(rival) == EFFECT_UNSELECTED)
		return !is_of_newest;
	if (!row_key_equal(self->by_deleted_values, self->row, rival))
		return false;

	/* A row that the filter has left out has other values only if the filter reads those. */
	if (!has_newest)
		return self->rules.overlap.shows_filter;

	/* It is all the same which of two equal rows leaves, but a repeated insert is no second row. */
	return !is_of_newest || (row_key_equal(self->by_own_values, rival, self->known) &&
							 !DatumGetBool(effect_get(rival, EFFECT_IS_CREATE)));
}

static HeldItem *
find_leaver(Inheritance *self, List *rivals)
{
	/* By a sequence of its own, the target may have taken the newest row for a late one. */
	if (!self->rules.has_stream_order ||
		(self->state.knowledge != KNOWN_WHOLE && !is_left_out(&self->state)))
		return NULL;
	foreach_ptr(HeldItem, rival, rivals)
	{
		if (is_delete_of(self, rival))
			return rival;
	}
	return NULL;
}

/* The delete being worked on is of the rival.  Its tombstone and its repeats may yet come. */
static void
spare_newest(Inheritance *self, HeldItem *rival)
{
	(void) knowledge_add_item(self, HELD_SPARED, effect_position(self->row), NIL);
	if (effect_of(self->row) == EFFECT_MOVE)
		handover_leave_held(self, rival);

	/* If an expectation has removed the newest row, the target still has the rival. */
	if (self->state.knowledge == KNOWN_WHOLE && !self->state.is_in_target)
	{
		effect_set(self->row, EFFECT_KIND, Int32GetDatum(EFFECT_UNSELECTED), false);
		(void) self->sink.put(self->row, self->sink.arg);
	}
}

/* Returns whether the delete is to leave the key as it is. */
static bool
judge_delete(Inheritance *self, List *rivals)
{
	HeldItem *leaver;

	knowledge_consult_target(self, effect_position(self->row));
	if (self->state.knowledge == KNOWN_ABSENT && !is_left_out(&self->state))
	{
		/* The newest row has been deleted before, so this is one of the others. */
		((HeldItem *) linitial(rivals))->is_released = true;
		return false;
	}
	if ((leaver = find_leaver(self, rivals)) == NULL)
	{
		waiting_add_doubt(self);
		return false;
	}

	/* If an expectation has removed the newest row, the rival is the one that the mark goes on. */
	leaver->is_released = true;
	if (!self->state.is_in_target &&
		(self->rules.overlap.only_marks || effect_of(self->row) == EFFECT_KEPT_DELETE))
		return false;
	spare_newest(self, leaver);
	return true;
}

/* The key has one row at most, and the message being worked on tells which. */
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

/* Call for each new row, before it has its turn.  Returns true if it is to have none. */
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

	if (state->unchecked.transaction != transaction_of(row))
		state->has_unchecked = false;
	if (is_delete || is_move || effect_has(row, EFFECT_IS_CREATE))
		check_create(self);
	if (state->items != NIL)
	{
		List *rivals = find_rivals(self);

		if (is_delete && rivals != NIL && !has_item_here(self, HELD_DOUBT))
			is_spared = judge_delete(self, rivals);
		if (find_rivals(self) == NIL && effect != EFFECT_REJECTED)
			release_settled(self);
	}

	if (is_delete || release_marks(self))
		return is_spared;

	/* Without its transaction, only a change of key is rare enough to be suspected. */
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

/* A bulk load has a create for each key, so one sweep along the target tells which are new. */
static bool
may_be_stored(Inheritance *self)
{
	Standing standing;

	if (!has_target_order(self))
		return true;
	if (self->sweep == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));

		self->sweep = standing_begin(self->layout, self->row_count, self->rules.has_stream_order);
		MemoryContextSwitchTo(previous);
	}
	standing = standing_of_key(self->sweep, projection_apply(self->to_key, self->key));
	return standing.is_present || standing.is_left_out;
}

/* A later batch may go on with the transaction of the key's last create. */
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
		standing_end(self->sweep);
	self->sweep = NULL;
}
