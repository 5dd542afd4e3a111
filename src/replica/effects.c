/*
 * Making the rows that tell a replica what a message does to its key.
 *
 * One is made at a time, in Replicator.row.  It has the columns of the query's result, and then
 * those of cdc/effect.h.
 */
#include "postgres.h"

#include "replica/effects.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/value.h"

/* Is a value of _op, which is 0 for a null, this operation? */
bool
effects_is_operation(Datum value, char operation)
{
	const text *name = value != (Datum) 0 ? DatumGetTextPP(value) : NULL;

	return name != NULL && VARSIZE_ANY_EXHDR(name) == 1 && *VARDATA_ANY(name) == operation;
}

/* Tell what cdc/overlap.c needs of a change event, from a row that has the added columns. */
static void
set_transaction(Replicator *self, const TupleTableSlot *from, const int *columns)
{
	int time = columns[ADDED_SOURCE_TIMESTAMP];
	int operation = columns[ADDED_OP];

	if (time >= 0)
		effect_set(self->row, EFFECT_COMMITTED_AT, from->tts_values[time], from->tts_isnull[time]);
	if (operation >= 0 && !from->tts_isnull[operation] &&
		effects_is_operation(from->tts_values[operation], DEBEZIUM_CREATE))
		effect_set(self->row, EFFECT_IS_CREATE, BoolGetDatum(true), false);
}

/* Take a number from a row that has it in this column, or in none. */
static void
set_number(Replicator *self, EffectField field, const TupleTableSlot *from, int column)
{
	if (column >= 0 && !from->tts_isnull[column])
		effect_set(self->row, field, from->tts_values[column], false);
	else if (field == EFFECT_SEQ || self->plan->flow->sequence_by != NULL)
	{
		/* The rows of a table come in the order that they were added. */
		effect_set(self->row, field, Int64GetDatum(PG_INT64_MIN / 2 + self->count++), false);
	}
}

/* Start the replica's row with the columns of the query's result. */
TupleTableSlot *
effects_begin_row(Replicator *self, TupleTableSlot *result)
{
	row_store(self->row, result, self->result->natts);
	memset(self->row->tts_isnull + self->result->natts, true, sizeof(bool) * EFFECT_FIELDS);
	return self->row;
}

/* The same with a place, from a row that has each of the added columns where the array says. */
void
effects_begin(Replicator *self, TupleTableSlot *result, Effect effect, const TupleTableSlot *from,
			  const int *columns)
{
	effect_set(effects_begin_row(self, result), EFFECT_KIND, Int32GetDatum(effect), false);
	set_number(self, EFFECT_POSITION, from, columns[self->position]);
	set_number(self, EFFECT_SEQ, from, columns[ADDED_SEQ]);
	if (self->frontier != NULL)
		set_transaction(self, from, columns);
}

/* Give the row to the replica.  Without a position, only a row or a delete counts, as an event. */
void
effects_put(Replicator *self)
{
	Effect effect = effect_of(self->row);

	self->tally->method = METHOD_APPLY_CHANGES;
	if (effect_has(self->row, EFFECT_POSITION))
		replica_put(self->replica, self->row);
	else if (effect_is_row(effect) || effect == EFFECT_DELETE || effect == EFFECT_KEPT_DELETE)
		(void) replica_put_event(self->replica, self->row);
}

/* Say that the message does not give these columns, whatever they hold. */
void
effects_name_unchanged(Replicator *self, const Bitmapset *outputs)
{
	List *names = NIL;

	for (int i = -1; (i = bms_next_member(outputs, i)) >= 0;)
		names = lappend(names, NameStr(TupleDescAttr(self->result, i)->attname));
	if (names != NIL)
		effect_set(self->row, EFFECT_UNCHANGED, strings_to_array(names), false);
}

/* Name the columns as unchanged, and make them null. */
void
effects_set_unchanged(Replicator *self, const Bitmapset *outputs)
{
	for (int i = -1; (i = bms_next_member(outputs, i)) >= 0;)
		self->row->tts_isnull[i] = true;
	effects_name_unchanged(self, outputs);
}

/* Does a row of the query's result have a key that is not all null? */
bool
effects_have_key(const Replicator *self, const TupleTableSlot *result)
{
	for (int i = -1; (i = bms_next_member(self->keys, i)) >= 0;)
	{
		if (!result->tts_isnull[i])
			return true;
	}
	return false;
}

/* The keys in a row of the query's result, each as text or NULL; or NIL if all are null. */
List *
effects_key_as_text(const Replicator *self, const TupleTableSlot *result)
{
	List *texts = NIL;

	if (!effects_have_key(self, result))
		return NIL;
	foreach_ptr(char, name, self->dataset->keys)
		texts = lappend(texts, slot_value_to_text(result, column_index(self->result, name)));
	return texts;
}

/*
 * The target's key for the message key in one of Debezium's headers, or NIL if there is none or the
 * query leaves that out.  The message is NULL if its row has been through the query.
 */
List *
effects_key_in_header(Replicator *self, const Route *route, Datum headers, const char *name,
					  TupleTableSlot *message)
{
	const Way *way = route->way;
	TupleTableSlot *other;

	if (headers == (Datum) 0 || self->unknown_key >= 0 ||
		(other = key_reader_read_header(self->key_reader, headers, name, message)) == NULL ||
		way_excludes(way, other, route->identity, false))
		return NIL;
	return effects_key_as_text(self, way_project(way, route->to_key, other));
}

/* Note the key that the replica's row comes from, if that is another. */
void
effects_set_old_key(Replicator *self, List *old_key)
{
	if (old_key != NIL && !strings_equal(old_key, effects_key_as_text(self, self->row)))
		effect_set(self->row, EFFECT_OTHER_KEY, strings_to_array(old_key), false);
}
