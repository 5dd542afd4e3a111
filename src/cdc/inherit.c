/*
 * Finding the values that a message leaves out as unchanged.
 *
 * The rows of a batch are sorted by key and position.  One that leaves values out takes them from
 * the row before it, in the batch or in the target, and only then goes on to the expectations.  If
 * the target has those values, its event still does not give them, so that a late event can.
 *
 * The target does not always have them, and then held.c keeps what is needed:
 *
 * - The row before was left out by the query, was removed by an expectation, or stood for a delete.
 *   Its values are held.
 * - The row has changed its key.  The old key hands its values over to the new one.  The two halves
 *   of such a move may come in either order, and in different batches.
 * - Nothing has given the values yet.  The row waits in quarantine, and is tried again whenever its
 *   key has news.  Without history, a later row that needs nothing from it makes it obsolete.
 *
 * A handover is for the next pass to find, so a batch takes a pass for each move of one row.  A row
 * that has waited is a late event, which its position puts in its place.  If the sequence is not
 * the position, nothing would, so the later messages of its key wait behind it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "catalog/event.h"
#include "cdc/cutoffs.h"
#include "cdc/held.h"
#include "cdc/inherit.h"
#include "cdc/ledger.h"
#include "cdc/options.h"
#include "cdc/predecessor.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/role.h"
#include "util/sorter.h"
#include "util/value.h"
#include "write/terms.h"

/* A field that only the entries of waiting rows have in quarantine. */
#define WAITING_FIELD "_stream_waiting"

/* What is known of a key's row. */
typedef enum Knowledge
{
	KNOWN_NOTHING, /* but what the target says */
	KNOWN_ABSENT,
	KNOWN_IN_PART,	  /* its last message is waiting */
	KNOWN_UNSELECTED, /* the query left it out; its EFFECT_UNCHANGED has the values not known */
	KNOWN_WHOLE
} Knowledge;

/* The key being worked on. */
typedef struct KeyState
{
	Knowledge knowledge;
	int64 position;	   /* of the message that the knowledge is from */
	bool is_in_target; /* the values that are known are those that the target will have */
	bool has_moved;	   /* the row has gone to another key, and none has come since */

	/* Inheritance.leaving has an EFFECT_UNSELECTED that a row of its message may yet cancel. */
	bool is_leaving;
	HeldItem *leaving_item; /* that has it waiting, or NULL */

	List *items;	 /* all its HeldItems */
	int items_taken; /* how many of those that were read have had their turn */
	int items_read;
	List *waiting;		 /* those that a later row can make obsolete */
	bool awaits_move;	 /* the first of them has yet to get its handover */
	bool is_blocked;	 /* all later messages must wait behind them */
	const char *lacking; /* the column that one of them lacks, if no move can bring that */

	bool is_key_made;
	TupleTableSlot *target_key; /* NULL if the key does not fit the target */
} KeyState;

struct Inheritance
{
	const Layout *layout;
	const Flow *flow;
	Checker *checker;
	InheritRules rules;
	InheritSink sink;
	TupleDesc desc;
	int width; /* without the columns of effect.h */
	List *key_columns;
	RowKey *source_key;
	Bitmapset *kept;	/* the values that go into the target */
	Projection *to_key; /* the target's */
	bool casts_keys;

	MemoryContext key_context;
	Tuplesortstate *sort; /* the rows of the next pass, or NULL */
	int64 truncated_at;
	int64 waiting_count; /* how many more rows wait than did before */

	/* The pass under way. */
	Held *held;
	PredecessorScan *predecessors;
	KeyState state;
	TupleTableSlot *key; /* a row with nothing else */
	TupleTableSlot *target_key;
	TupleTableSlot *known; /* the row's values, if KeyState.knowledge has any */
	TupleTableSlot *row;   /* the one being worked on */
	TupleTableSlot *leaving;
	TupleTableSlot *spare;
};

typedef struct KeyCast
{
	Projection *to_key;
	TupleTableSlot *row;
	TupleTableSlot *result;
} KeyCast;

static void take_row(Inheritance *self, HeldItem *item);

static char *
column_name(const Inheritance *self, int column)
{
	return NameStr(TupleDescAttr(self->desc, column)->attname);
}

static int64
last_truncate(const Layout *layout)
{
	Cutoffs *cutoffs = cutoffs_open(layout, false);
	int64 position = cutoffs->latest ? DatumGetInt64(*cutoffs->latest) : NO_POSITION;

	cutoffs_close(cutoffs);
	return position;
}

/* The source describes the rows, which end with the columns of effect.h. */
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
		list_truncate(options_row_terms(layout, flow, source, false), layout->key_count), key_desc);
	self->casts_keys = options_casts_keys(layout, source);
	self->key_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt key", ALLOCSET_DEFAULT_SIZES);
	self->truncated_at = rules.has_stream_order ? last_truncate(layout) : NO_POSITION;
	self->predecessors = predecessors_begin(layout, source, kept, rules.has_stream_order);
	self->key = MakeSingleTupleTableSlot(source, &TTSOpsVirtual);
	self->target_key = MakeSingleTupleTableSlot(key_desc, &TTSOpsVirtual);
	self->known = MakeSingleTupleTableSlot(source, &TTSOpsVirtual);
	self->row = MakeSingleTupleTableSlot(source, &TTSOpsVirtual);
	self->leaving = MakeSingleTupleTableSlot(source, &TTSOpsVirtual);
	self->spare = MakeSingleTupleTableSlot(source, &TTSOpsVirtual);
	return self;
}

/* The row has a key and a position. */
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
}

/* Every row has left. */
void
inheritance_truncate(Inheritance *self, int64 position)
{
	self->truncated_at = Max(self->truncated_at, position);
}

static void
cast_key(void *arg)
{
	KeyCast *cast = arg;

	cast->result = projection_apply(cast->to_key, cast->row);
}

/* A row's key as the target has it, or NULL if it does not fit.  An expectation may remove it. */
static TupleTableSlot *
key_in_target(const Inheritance *self, TupleTableSlot *row)
{
	KeyCast cast = {self->to_key, row};

	if (self->casts_keys)
		(void) attempt(cast_key, &cast);
	else
		cast_key(&cast);
	return cast.result;
}

static TupleTableSlot *
target_key(Inheritance *self)
{
	if (!self->state.is_key_made)
	{
		TupleTableSlot *key = key_in_target(self, self->key);

		if (key != NULL)
		{
			row_store(self->target_key, key, self->layout->key_count);
			ExecMaterializeSlot(self->state.target_key = self->target_key);
		}
		self->state.is_key_made = true;
	}
	return self->state.target_key;
}

/* The position of the key's last event in the target. */
static int64
newest_stored(Inheritance *self)
{
	MemoryContext previous = MemoryContextSwitchTo(self->key_context);
	int64 position = NO_POSITION;

	if (target_key(self) != NULL)
		position = predecessors_newest(self->predecessors, target_key(self));
	MemoryContextSwitchTo(previous);
	return position;
}

/* The other key of the row being worked on, or NIL. */
static List *
other_key(const Inheritance *self)
{
	if (!effect_has(self->row, EFFECT_OTHER_KEY))
		return NIL;
	return strings_from_array(effect_get(self->row, EFFECT_OTHER_KEY));
}

static List *
copy_strings(List *strings)
{
	List *copy = NIL;

	foreach_ptr(char, string, strings)
		copy = lappend(copy, string ? pstrdup(string) : NULL);
	return copy;
}

/* Hold something for the key. */
static HeldItem *
add_item(Inheritance *self, HeldKind kind, int64 position, List *other)
{
	MemoryContext previous = MemoryContextSwitchTo(self->key_context);
	HeldItem *item = palloc0(sizeof(HeldItem));

	item->kind = kind;
	item->position = position;
	item->other_key = copy_strings(other);
	self->state.items = lappend(self->state.items, item);
	MemoryContextSwitchTo(previous);
	return item;
}

static bool
remove_entry(Quarantined *entry, void *arg)
{
	return true;
}

static void
release(Inheritance *self, HeldItem *item)
{
	if (item->kind == HELD_WAITING && !item->is_released &&
		quarantine_visit_one(item->entry_id, remove_entry, NULL))
		self->waiting_count--;
	item->is_released = true;
}

/*
 * Find the handover or the promise for a row that has come from the other key, or return NULL.  A
 * row can go between the same two keys more than once, so each arrival must call this in its turn.
 * Its own is the last one up to its position, unless it was read before that.
 */
static HeldItem *
claim_move(const Inheritance *self, List *other, int64 position)
{
	HeldItem *found = NULL;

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

static bool
is_handover(const HeldItem *claim)
{
	return claim != NULL && claim->kind == HELD_HANDOVER;
}

/* A row has come from the other key, and has no more use for what it has claimed. */
static void
finish_move(Inheritance *self, HeldItem *claim, List *other, int64 position)
{
	if (is_handover(claim))
		release(self, claim);
	else
		(void) add_item(self, HELD_ARRIVAL, position, other);
}

/* Nothing later needs the rows that wait.  A history still needs their versions. */
static void
supersede_waiting(Inheritance *self)
{
	if (self->layout->dataset->has_history)
		return;
	foreach_ptr(HeldItem, item, self->state.waiting)
	{
		release(self, item);
		if (item->other_key != NIL)
			finish_move(self, item->claim, item->other_key, item->position);
	}
	self->state.waiting = NIL;
	self->state.lacking = NULL;
}

/* Give an item a row's values. */
static void
put_values(const Inheritance *self, HeldItem *item, TupleTableSlot *row)
{
	Quarantined entry = checker_make_entry(self->checker, row, false);

	item->names = entry.names;
	item->values = entry.values;
}

/* Fill a row by the names of its columns. */
static void
read_values(TupleTableSlot *row, List *names, List *values)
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

static void
know(Inheritance *self, Knowledge knowledge, int64 position, TupleTableSlot *row)
{
	self->state.knowledge = knowledge;
	self->state.position = position;
	self->state.is_in_target = false;
	if (row == NULL)
		return;
	row_store(self->known, row, self->desc->natts);
	ExecMaterializeSlot(self->known);
}

static void
know_held_values(Inheritance *self, const HeldItem *item, int64 position)
{
	TupleTableSlot *row = self->spare;

	read_values(row, item->names, item->values);
	if (effect_has(row, EFFECT_KIND) && effect_of(row) == EFFECT_UNSELECTED)
		know(self, KNOWN_UNSELECTED, position, row);
	else
		know(self, KNOWN_WHOLE, position, row);
}

/* Does Inheritance.known have the values of a row that is not waiting? */
static bool
knows_values(const KeyState *state)
{
	return state->knowledge == KNOWN_WHOLE || state->knowledge == KNOWN_UNSELECTED;
}

static void
know_absent(Inheritance *self, int64 position)
{
	know(self, KNOWN_ABSENT, position, NULL);
	supersede_waiting(self);
	self->state.awaits_move = false;
}

/* Bring the knowledge up to a position from the target, where that knows better. */
static void
consult_target(Inheritance *self, int64 position)
{
	KeyState *state = &self->state;

	if (target_key(self) != NULL)
	{
		int64 newest = newest_stored(self);

		if (state->knowledge == KNOWN_NOTHING || newest > state->position)
		{
			Predecessor stored = predecessors_find(self->predecessors, target_key(self), position);

			if (stored.position <= position &&
				(state->knowledge == KNOWN_NOTHING || stored.position > state->position))
			{
				know(self, stored.row ? KNOWN_WHOLE : KNOWN_ABSENT, stored.position, stored.row);
				state->is_in_target = true;
				state->has_moved = false;
			}
		}
	}
	if (state->position < self->truncated_at && self->truncated_at <= position)
		know(self, KNOWN_ABSENT, self->truncated_at, NULL);
}

/* Has the key had this message before?  A connector repeats some after a restart. */
static bool
is_repeated(Inheritance *self, int64 position, const HeldItem *item)
{
	const KeyState *state = &self->state;

	if (state->position == position && (knows_values(state) || state->knowledge == KNOWN_IN_PART))
		return true;
	return item == NULL && newest_stored(self) >= position;
}

/* Put the row being worked on in quarantine, unless this item has it there already. */
static HeldItem *
hold_back(Inheritance *self, HeldItem *item, const char *reason)
{
	Quarantined entry;

	if (item != NULL)
		return item;
	entry = checker_make_entry(self->checker, self->row, true);
	entry.reasons = list_make1(pstrdup(reason));
	entry.names = lappend(entry.names, WAITING_FIELD);
	entry.values = lappend(entry.values, NULL);
	quarantine_add(&entry);
	self->waiting_count++;

	item = add_item(self, HELD_WAITING, effect_position(self->row), NIL);
	item->seq = effect_seq(self->row);
	item->entry_id = entry.id;
	return item;
}

/* Does a row in quarantine wait for a value?  It leaves by itself, so a replay passes it over. */
bool
inheritance_holds_entry(const Quarantined *entry)
{
	return strings_contain(entry->names, WAITING_FIELD);
}

static bool
count_waiting(Quarantined *entry, void *count)
{
	*(int64 *) count += inheritance_holds_entry(entry);
	return false;
}

/* Say that a target lacks rows which wait in quarantine, or return NULL if none does. */
char *
inheritance_describe_waiting(const Dataset *dataset)
{
	int64 count = 0;

	if (OidIsValid(internal_relation(ledger_held_name(dataset))))
		(void) quarantine_visit(dataset->id, count_waiting, &count);
	if (count == 0)
		return NULL;
	return psprintf("rows that wait in quarantine for an unchanged value: " INT64_FORMAT
					"; if it is not in the topic, have Debezium send them again",
					count);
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

/* Leave a handover or a promise for the row's new key, and visit that in the next pass. */
static void
hand_over(Inheritance *self, HeldKind kind)
{
	HeldItem handover = {kind, effect_position(self->row), 0, key_as_text(self)};
	List *names = NIL;
	TupleTableSlot *new_key;

	if (knows_values(&self->state))
		put_values(self, &handover, self->known);
	else if (kind == HELD_HANDOVER && !self->rules.is_filtered)
	{
		/* Only a filter gives meaning to a handover without values: the row did not pass it. */
		return;
	}
	foreach_int(column, self->key_columns)
		names = lappend(names, column_name(self, column));
	read_values(self->spare, names, other_key(self));
	if ((new_key = key_in_target(self, self->spare)) == NULL)
		return;
	held_write(self->held, new_key, list_make1(&handover));

	effect_set(self->spare, EFFECT_POSITION, Int64GetDatum(NO_POSITION), false);
	effect_set(self->spare, EFFECT_SEQ, Int64GetDatum(0), false);
	effect_set(self->spare, EFFECT_KIND, Int32GetDatum(EFFECT_VISIT), false);
	inheritance_put(self, self->spare);
}

/* A delete and its tombstone both tell of a move. */
static void
take_move(Inheritance *self, HeldItem *item)
{
	KeyState *state = &self->state;
	int64 position = effect_position(self->row);

	if (item == NULL && newest_stored(self) >= position)
		return;
	consult_target(self, position - 1);
	if (state->has_moved)
	{
		if (item != NULL)
			release(self, item);
		return;
	}
	if (state->knowledge == KNOWN_IN_PART)
	{
		if (item == NULL)
			hand_over(self, HELD_PROMISE);
		(void) hold_back(self, item, "the row that changes its key waits for an unchanged value");

		/* Nothing that comes later can do without them. */
		state->waiting = NIL;
		state->is_blocked = state->awaits_move && !self->rules.has_stream_order;
	}
	else
	{
		hand_over(self, HELD_HANDOVER);
		if (item != NULL)
			release(self, item);
	}
	know_absent(self, position);
	state->has_moved = true;
}

/* The columns that a row leaves out. */
static Bitmapset *
unchanged_of_row(const Inheritance *self, const TupleTableSlot *row)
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
 * Give the row being worked on the values that are known, and return the columns that still have
 * none.  A value that the target will not have by then counts as given by this row.
 */
static Bitmapset *
fill_row(Inheritance *self, const Bitmapset *unchanged)
{
	const KeyState *state = &self->state;
	TupleTableSlot *row = self->row;
	bool has_values = knows_values(state) || state->knowledge == KNOWN_IN_PART;
	const Bitmapset *unknown = has_values ? unchanged_of_row(self, self->known) : unchanged;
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
			names = lappend(names, column_name(self, i));
	}
	effect_set(row, EFFECT_UNCHANGED, strings_to_array(names), names == NIL);

	/* The row may now point into the slot that it is about to replace. */
	ExecMaterializeSlot(row);
	return missing;
}

static void
pass_on(Inheritance *self, HeldItem *item)
{
	int64 position = effect_position(self->row);
	bool is_stored;

	if (item != NULL)
		release(self, item);
	is_stored = self->sink.put(self->row, self->sink.arg);
	know(self, KNOWN_WHOLE, position, self->row);
	self->state.is_in_target = is_stored;
	self->state.awaits_move = false;
	if (is_stored)
		supersede_waiting(self);
}

/* The row being worked on lacks this column, or else it is not known whether it belongs. */
static void
wait_for_value(Inheritance *self, HeldItem *item, HeldItem *claim, List *other, int column)
{
	KeyState *state = &self->state;
	const char *name = column >= 0 ? column_name(self, column) : NULL;
	MemoryContext previous;

	if ((item == NULL || other != NIL) && !state->awaits_move)
		state->lacking = name ? name : "";
	item = hold_back(self, item,
					 name ? psprintf("%s is unchanged, and its value has not come", name) :
							"the filter tests an unchanged value, which has not come");
	previous = MemoryContextSwitchTo(self->key_context);
	item->other_key = copy_strings(other);
	item->claim = claim;
	state->waiting = lappend(state->waiting, item);
	MemoryContextSwitchTo(previous);
	know(self, KNOWN_IN_PART, effect_position(self->row), self->row);
	state->is_blocked =
		state->awaits_move && !self->rules.has_stream_order && self->layout->dataset->has_history;
}

/* Learn what the row being worked on had under the other key. */
static void
consult_other_key(Inheritance *self, const HeldItem *claim, const HeldItem *item)
{
	int64 position = effect_position(self->row);

	if (is_handover(claim) && claim->names != NIL)
		know_held_values(self, claim, position);
	else if (item != NULL || self->rules.keeps_deleted)
		know(self, KNOWN_ABSENT, position, NULL);
	else
	{
		/* If the key has a row, that is this one, and the connector has gone back a long way. */
		consult_target(self, position);
	}
	self->state.awaits_move = !is_handover(claim);
}

/* Without history, has the target gone past a message, so that nothing it lacks can matter? */
static bool
is_overtaken(Inheritance *self, int64 position)
{
	return !self->layout->dataset->has_history &&
		   (newest_stored(self) > position || self->truncated_at > position);
}

/* The other key of a row that has moved to this one, unless the move has been seen before. */
static List *
old_key(Inheritance *self, const HeldItem *item)
{
	List *other = other_key(self);

	return other != NIL && !is_repeated(self, effect_position(self->row), item) ? other : NIL;
}

/* Fill the row being worked on, and return a column that it still lacks, or -1. */
static int
inherit_values(Inheritance *self, const HeldItem *item, const HeldItem *claim, List *other)
{
	const Bitmapset *unchanged = unchanged_of_row(self, self->row);

	if (unchanged == NULL && effect_of(self->row) <= EFFECT_ROW)
		return -1;
	if (other != NIL)
		consult_other_key(self, claim, item);
	else
		consult_target(self, effect_position(self->row));
	return Max(bms_next_member(bms_intersect(fill_row(self, unchanged), self->kept), -1), -1);
}

/* The row being worked on stays out of the target.  A later one may need its values. */
static void
pass_over(Inheritance *self, HeldItem *item, bool has_values)
{
	if (item != NULL)
		release(self, item);
	know_absent(self, effect_position(self->row));
	if (!has_values)
		return;
	effect_set(self->row, EFFECT_KIND, Int32GetDatum(EFFECT_UNSELECTED), false);
	know(self, KNOWN_UNSELECTED, effect_position(self->row), self->row);
}

static void
take_arrival(Inheritance *self, HeldItem *item)
{
	KeyState *state = &self->state;
	int64 position = effect_position(self->row);
	Effect effect = effect_of(self->row);
	List *other = old_key(self, item);
	HeldItem *claim = claim_move(self, other, position);
	int lacking = inherit_values(self, item, claim, other);

	if (state->is_leaving && state->leaving_item != NULL)
		release(self, state->leaving_item);
	state->is_leaving = state->has_moved = false;

	if ((lacking < 0 && (effect == EFFECT_ROW || state->knowledge == KNOWN_WHOLE)) ||
		target_key(self) == NULL)
		pass_on(self, item);
	else if (item == NULL && (self->sink.is_delete(self->row, self->sink.arg) ||
							  (other == NIL && is_overtaken(self, position))))
		(void) self->sink.put(self->row, self->sink.arg);
	else if (effect == EFFECT_ROW_IF_PRESENT && state->knowledge != KNOWN_IN_PART &&
			 !state->awaits_move)
		pass_over(self, item, true);
	else
	{
		wait_for_value(self, item, claim, other, lacking);
		return;
	}
	if (other != NIL)
		finish_move(self, claim, other, position);
}

static void
begin_leaving(Inheritance *self, HeldItem *item)
{
	row_store(self->leaving, self->row, self->desc->natts);
	ExecMaterializeSlot(self->leaving);
	self->state.is_leaving = true;
	self->state.leaving_item = item;
	self->state.has_moved = false;
}

/* The key has come to a message at this position, and so no row has cancelled an earlier leaving.
 */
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
	other = old_key(self, item);
	claim = claim_move(self, other, effect_position(self->row));
	lacking = inherit_values(self, item, claim, other);
	if (lacking >= 0 && state->awaits_move)
	{
		wait_for_value(self, item, claim, other, lacking);
		return;
	}
	pass_over(self, item, has_values);
	if (other != NIL)
		finish_move(self, claim, other, effect_position(self->row));
}

/* Work on Inheritance.row.  The item is the one that has it waiting, or NULL. */
static void
take_row(Inheritance *self, HeldItem *item)
{
	int64 position = effect_position(self->row);
	Effect effect = effect_of(self->row);

	if (self->state.is_blocked && effect != EFFECT_VISIT)
	{
		(void) hold_back(self, item, "an earlier row of its key waits for an unchanged value");
		return;
	}
	if (item != NULL && (effect == EFFECT_DELETE || effect == EFFECT_KEPT_DELETE))
		release(self, item);
	switch (effect)
	{
		case EFFECT_VISIT:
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
			(void) self->sink.put(self->row, self->sink.arg);
			break;
		case EFFECT_ROW:
		case EFFECT_ROW_IF_PRESENT:
		case EFFECT_ROW_OF_PRESENT:
			take_arrival(self, item);
			break;
	}
}

static bool
load_entry(Quarantined *entry, void *arg)
{
	Inheritance *self = arg;

	read_values(self->row, entry->names, entry->values);
	return false;
}

static void
take_item(Inheritance *self, HeldItem *item)
{
	if (item->kind == HELD_HANDOVER || item->kind == HELD_PROMISE)
		return;
	confirm_leaving(self, item->position);
	if (item->kind == HELD_UNSTORED)
	{
		know_held_values(self, item, item->position);
		self->state.has_moved = false;
	}
	else if (item->kind == HELD_ARRIVAL)
	{
		HeldItem *claim = claim_move(self, item->other_key, item->position);

		if (is_handover(claim))
			claim->is_released = item->is_released = true;
	}
	else
	{
		/* The user may have discarded it. */
		ExecClearTuple(self->row);
		(void) quarantine_visit_one(item->entry_id, load_entry, self);
		if (TTS_EMPTY(self->row))
			item->is_released = true;
		else
			take_row(self, item);
	}
}

/* Give their turn to the items that were held from messages up to this one. */
static void
take_items(Inheritance *self, int64 position, int64 seq)
{
	KeyState *state = &self->state;

	while (state->items_taken < state->items_read)
	{
		HeldItem *item = list_nth(state->items, state->items_taken);

		if (item->position > position || (item->position == position && item->seq > seq))
			return;
		state->items_taken++;
		take_item(self, item);
	}
}

static void
refuse_lack(const Inheritance *self)
{
	const char *target = self->layout->dataset->name;
	const char *name = self->state.lacking;
	TupleTableSlot *key = self->state.target_key;

	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		*name != '\0' ?
			errmsg("a message leaves \"%s\" out as unchanged, and %s has never had its value", name,
				   target) :
			errmsg("a message leaves out as unchanged a value that the filter of %s needs", target),
		errdetail("The key is %s.", row_describe(key, self->layout->key_count)),
		self->rules.is_filtered ?
			errhint("Give the source table REPLICA IDENTITY FULL; or replicate all rows, with "
					"full_refresh => true, and filter them in a materialized view.") :
			errhint("Read the topic from its start, or have Debezium send the row again. To let "
					"such messages wait in quarantine, leave out on_error."));
}

/* Hold the values of the key's last row if the target lacks them, and no earlier ones. */
static void
settle_unstored(Inheritance *self)
{
	KeyState *state = &self->state;
	bool is_wanted = knows_values(state) && !state->is_in_target;

	foreach_ptr(HeldItem, item, state->items)
	{
		if (item->kind != HELD_UNSTORED)
			continue;
		if (is_wanted && item->position == state->position)
			is_wanted = false;
		else
			release(self, item);
	}
	if (is_wanted)
		put_values(self, add_item(self, HELD_UNSTORED, state->position, NIL), self->known);
}

/* A promise goes once its handover has come. */
static void
release_kept_promises(List *items)
{
	foreach_ptr(HeldItem, promise, items)
	{
		if (promise->kind != HELD_PROMISE)
			continue;
		foreach_ptr(HeldItem, item, items)
			promise->is_released |= is_handover(item) && item->position == promise->position &&
									strings_equal(item->other_key, promise->other_key);
	}
}

static void
end_key(Inheritance *self)
{
	KeyState *state = &self->state;
	MemoryContext previous;

	if (TTS_EMPTY(self->key))
		return;
	previous = MemoryContextSwitchTo(self->key_context);
	take_items(self, PG_INT64_MAX, PG_INT64_MAX);
	confirm_leaving(self, PG_INT64_MAX);
	if (state->waiting != NIL && is_overtaken(self, ((HeldItem *) llast(state->waiting))->position))
		supersede_waiting(self);
	if (state->lacking != NULL && (self->rules.is_filtered || self->rules.fails_on_error))
		refuse_lack(self);
	settle_unstored(self);
	if (state->items != NIL && target_key(self) != NULL)
		held_write(self->held, target_key(self), state->items);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(self->key_context);
	ExecClearTuple(self->key);
}

static void
begin_key(Inheritance *self, const TupleTableSlot *row)
{
	KeyState *state = &self->state;

	ExecStoreAllNullTuple(self->key);
	foreach_int(column, self->key_columns)
	{
		self->key->tts_values[column] = row->tts_values[column];
		self->key->tts_isnull[column] = false;
	}
	ExecMaterializeSlot(self->key);
	*state = (KeyState){.position = NO_POSITION};
	predecessors_next_key(self->predecessors);
	if (!held_is_empty(self->held) && target_key(self) != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->key_context);

		state->items = held_read(self->held, target_key(self));
		state->items_read = list_length(state->items);
		release_kept_promises(state->items);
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
	take_row(self, NULL);
}

static void
run_pass(Inheritance *self)
{
	Tuplesortstate *sort = self->sort;

	self->sort = NULL;
	self->held = held_open(self->layout, self->flow->id);
	sorter_finish(sort, self->desc, (RowSink){take_sorted, self});
	end_key(self);
	held_close(self->held);
}

/* Give the sink the rows that have been put, and any that were waiting for them. */
void
inheritance_end(Inheritance *self)
{
	while (self->sort != NULL)
		run_pass(self);
	predecessors_end(self->predecessors);
	if (self->waiting_count > 0)
		event_warn(NULL, self->layout->dataset, "quarantined",
				   psprintf("rows that wait in quarantine for an unchanged value: " INT64_FORMAT,
							self->waiting_count),
				   "Their messages leave out a large value that has not come with an earlier one.",
				   "They leave by themselves when it comes.  If it has left the topic, have "
				   "Debezium send the rows again with an incremental snapshot.");
	MemoryContextDelete(self->key_context);
}
