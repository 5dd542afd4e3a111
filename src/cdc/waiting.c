/*
 * Rows that wait in quarantine for an unchanged value.
 *
 * Each has an entry in quarantine, which shows it to the owner, and a HeldItem by which its key
 * finds that entry.  It is tried again whenever its key has news.  Without history, a later row
 * that needs nothing from it makes it obsolete.
 *
 * A key that overlap.c is in doubt about waits in the same way, for any later message.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/event.h"
#include "cdc/key_change.h"
#include "cdc/ledger.h"
#include "cdc/waiting.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/role.h"
#include "util/value.h"

/* Fields that only the entries of waiting rows, and of keys in doubt, have in quarantine. */
#define WAITING_FIELD "_stream_waiting"
#define DOUBT_FIELD "_stream_doubt"

/*
 * The value of WAITING_FIELD for a row that waits for the other half of its change of key.  That is
 * in another partition, and is no cause for alarm unless it takes long.
 */
#define MOVING "moving"
#define MOVE_PATIENCE_MS (5 * 60 * 1000)

#define DOUBTS "keys that may lack a row, since they had two at once: " INT64_FORMAT
#define DOUBT_WAY_ON                                                                               \
	"have Debezium send the keys in dlt.quarantine again with an incremental snapshot, "           \
	"and then call dlt.discard for any that the source does not have"

/* The versions of a history, and a row that has left its key, outlast a new snapshot. */
#define WAY_ON                                                                                     \
	"call dlt.replay if its message is in quarantine; else have Debezium send the rows again, "    \
	"and then call dlt.discard for any that still wait"

static bool
is_moving(const Quarantined *entry)
{
	int field = strings_position(entry->names, WAITING_FIELD);

	return field >= 0 && string_equal(list_nth(entry->values, field), MOVING);
}

/* Put the current row in quarantine, unless item has it there, and return its HELD_WAITING. */
HeldItem *
waiting_add(Inheritance *self, HeldItem *item, const char *reason)
{
	Quarantined entry;

	if (item != NULL)
		return item;
	entry = checker_make_entry(self->checker, self->row, true);
	entry.reasons = list_make1(pstrdup(reason));
	entry.names = lappend(entry.names, WAITING_FIELD);
	entry.values = lappend(entry.values,
						   self->state.awaits_move && !self->state.awaits_replay ? MOVING : NULL);
	quarantine_add(&entry);
	self->waiting_count += !is_moving(&entry);

	item = key_state_add_item(self, HELD_WAITING, effect_position(self->row), NIL);
	item->seq = effect_seq(self->row);
	item->entry_id = entry.id;
	return item;
}

/*
 * Release the waiting row just before the current one, which has inherited its values and will wait
 * in its place.  That is not done if an expectation might remove the current row, since the target
 * must then get the earlier one.
 */
static void
replace_predecessor(Inheritance *self)
{
	KeyState *state = &self->state;
	HeldItem *last = state->waiting != NIL ? llast(state->waiting) : NULL;

	if (last == NULL || last->position != state->position || state->knowledge != KNOWN_IN_PART ||
		last->other_key != NIL || effect_of(self->row) != EFFECT_ROW ||
		effect_of(self->known) != EFFECT_ROW || self->layout->dataset->has_history ||
		checker_has_expectations(self->checker))
		return;
	waiting_release(self, last);
	state->waiting = list_delete_last(state->waiting);
}

/*
 * Have the current row wait for this column.  With a column of -1, it waits to learn whether it
 * passes the filter. claim and other describe its change of key, if any.
 */
void
waiting_for_value(Inheritance *self, HeldItem *item, HeldItem *claim, List *other, int column)
{
	KeyState *state = &self->state;
	const char *name = column >= 0 ? key_state_column_name(self, column) : NULL;
	const char *reason = "the filter tests an unchanged value, which has not come";
	MemoryContext previous;

	/* A row that is in quarantine already is not stored again with the values that it gains. */
	if (item == NULL && other == NIL)
		replace_predecessor(self);
	if ((item == NULL || other != NIL) && !state->awaits_move && !state->awaits_replay)
		state->lacking = name ? name : "";
	if (state->awaits_replay)
		reason = "it needs an unchanged value from an earlier message, which was quarantined";
	else if (name != NULL)
		reason = psprintf("%s is unchanged, and its value has not come", name);
	item = waiting_add(self, item, reason);
	previous = MemoryContextSwitchTo(self->key_context);
	item->other_key = strings_copy(other);
	item->claim = claim;
	state->waiting = lappend(state->waiting, item);
	MemoryContextSwitchTo(previous);
	key_state_set(self, KNOWN_IN_PART, effect_position(self->row), self->row);
	state->is_blocked =
		state->awaits_move && !self->rules.has_stream_order && self->layout->dataset->has_history;
}

/* Report in quarantine that the current delete may not be of the row that it removes. */
void
waiting_add_doubt(Inheritance *self)
{
	Quarantined entry;

	if (self->rules.fails_on_error)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot tell which of two rows with one key has left the source of %s",
					   self->layout->dataset->name),
				errdetail("The key is %s.",
						  row_describe(self->state.target_key, self->layout->key_count)),
				errhint("Leave out on_error, and have Debezium send the row again."));
	entry = checker_make_entry(self->checker, self->row, true);
	entry.reasons = list_make1("its key had two rows, and one of them may have stayed");
	entry.names = lappend(entry.names, DOUBT_FIELD);
	entry.values = lappend(entry.values, NULL);
	quarantine_add(&entry);
	self->doubt_count++;
	key_state_add_item(self, HELD_DOUBT, effect_position(self->row), NIL)->entry_id = entry.id;
}

static bool
remove_entry(Quarantined *entry, void *count)
{
	*(int64 *) count -= !is_moving(entry);
	return true;
}

/* Release an item, and remove its entry from quarantine if it has one. */
void
waiting_release(Inheritance *self, HeldItem *item)
{
	if (item->kind == HELD_WAITING && !item->is_released)
		(void) quarantine_visit_one(item->entry_id, remove_entry, &self->waiting_count);
	if (item->kind == HELD_DOUBT && !item->is_released)
		(void) quarantine_visit_one(item->entry_id, remove_entry, &self->doubt_count);
	item->is_released = true;
}

/* Drop the key's waiting rows, which a later row has replaced.  A history still needs them. */
void
waiting_supersede(Inheritance *self)
{
	if (self->layout->dataset->has_history)
		return;
	foreach_ptr(HeldItem, item, self->state.waiting)
	{
		waiting_release(self, item);
		if (item->other_key != NIL)
			key_change_finish(self, item->claim, item->other_key, item->position);
	}
	self->state.waiting = NIL;
	self->state.lacking = NULL;
}

/* Raise the error for a value that cannot be expected to come. */
void
waiting_refuse(const Inheritance *self)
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

/* Log a warning if the batch has left more rows waiting, or more keys in doubt. */
void
waiting_warn(const Inheritance *self)
{
	if (self->waiting_count > 0)
		event_warn(NULL, self->layout->dataset, "quarantined",
				   psprintf("rows that wait in quarantine for an unchanged value: " INT64_FORMAT,
							self->waiting_count),
				   "Their messages leave out a large value that has not come with an earlier one.",
				   "They leave by themselves when it comes. If it does not, " WAY_ON ".");
	if (self->doubt_count > 0)
		event_warn(NULL, self->layout->dataset, "quarantined", psprintf(DOUBTS, self->doubt_count),
				   "A deferrable key allows that, and a delete did not show which row had left.",
				   "To settle them, " DOUBT_WAY_ON ".");
}

/* Does a row in quarantine wait for a message?  It leaves by itself, so a replay passes it over. */
bool
waiting_has_entry(const Quarantined *entry)
{
	return strings_contain(entry->names, WAITING_FIELD) ||
		   strings_contain(entry->names, DOUBT_FIELD);
}

typedef struct WaitingCounts
{
	int64 rows;
	int64 doubts;
	TimestampTz moving_since;
} WaitingCounts;

static bool
count_waiting(Quarantined *entry, void *arg)
{
	WaitingCounts *counts = arg;

	if (!is_moving(entry) ||
		TimestampDifferenceExceeds(entry->at, GetCurrentTimestamp(), MOVE_PATIENCE_MS))
		counts->rows += strings_contain(entry->names, WAITING_FIELD);
	else if (counts->moving_since == 0)
		counts->moving_since = entry->at;
	counts->doubts += strings_contain(entry->names, DOUBT_FIELD);
	return false;
}

/*
 * Return a message about the target's rows that wait in quarantine, or NULL if none does.
 *
 * Rows that have only just changed their keys do not count.  *moving_since is set to the time of
 * the first of those, or to 0.
 */
char *
waiting_describe(const Dataset *dataset, TimestampTz *moving_since)
{
	WaitingCounts counts = {0};

	if (OidIsValid(internal_relation(ledger_held_name(dataset))))
		(void) quarantine_visit(dataset->id, count_waiting, &counts);
	*moving_since = counts.moving_since;
	if (counts.doubts > 0)
		return psprintf(DOUBTS "; " DOUBT_WAY_ON, counts.doubts);
	if (counts.rows == 0)
		return NULL;
	return psprintf("rows that wait in quarantine for an unchanged value: " INT64_FORMAT
					"; if it does not come, " WAY_ON,
					counts.rows);
}
