/*
 * Pairing rows that go with rows that come, by a table's other unique keys.
 *
 * Flows match rows by the target's key.  But a foreign key may know a row by another, and a table
 * without a primary key has only those.  So deletes and inserts wait here, and are sorted by each
 * such key in turn.  A delete and an insert that agree on one become an update.
 *
 * If foreign keys reference the target's key as well, those must see its old value go.  The pair
 * then stays a delete and an insert, and only the references to the value that stays are spared.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "util/compat.h"
#include "util/desc.h"
#include "util/sorter.h"
#include "write/writer_state.h"

/* A waiting change has these columns after the given ones, which are null in a delete. */
enum
{
	CHANGE_TID,	   /* 0 in an insert */
	CHANGE_SPARED, /* in a delete, a bit for each key whose value an insert takes over */
	CHANGE_COLUMNS
};

#define MAX_KEYS 64

struct Pairing
{
	Writer *writer;
	List *keys;	 /* their indexes, with the referenced ones first */
	bool spares; /* a pair stays a delete and an insert, and does not become an update */
	Tuplestorestate *changes;
	TupleTableSlot *change;
	bool has_inserts;
	bool has_deletes;
};

/* One sort of the changes.  Its rows have the key's columns after those of a change. */
typedef struct Pass
{
	Pairing *pairing;
	int key_number;
	Relation index;
	bool has_generated; /* the key has a generated column */
	Tuplesortstate *sort;
	RowKey *key;
	TupleTableSlot *input;
	TupleTableSlot *insert; /* the last one, while it may yet meet a delete; or empty */
} Pass;

static bool
is_reference_trigger(const Trigger *trigger, Relation index)
{
	return trigger->tgconstrindid == RelationGetRelid(index) &&
		   RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK;
}

static bool
is_referenced(const Writer *writer, Relation index)
{
	const TriggerDesc *triggers = writer->info->ri_TrigDesc;

	if (triggers == NULL)
		return false;
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		if (is_reference_trigger(&triggers->triggers[i], index))
			return true;
	}
	return false;
}

/* Is this a unique index on plain columns, whose values are known before a row is inserted? */
static bool
can_pair_by(const Writer *writer, const Target *target, Relation index)
{
	if (!index->rd_index->indisunique || RelationGetIndexPredicate(index) != NIL)
		return false;
	for (int i = 0; i < index->rd_index->indnkeyatts; i++)
	{
		AttrNumber number = index->rd_index->indkey.values[i];
		Form_pg_attribute column;

		if (number == InvalidAttrNumber)
			return false;
		column = TupleDescAttr(writer->desc, number - 1);
		if (!type_is_sortable(column->atttypid) ||
			!(column->attgenerated || list_member_int(target->columns, number)))
			return false;
	}
	return true;
}

/* Does the index have all of the columns that tell the target's rows apart? */
static bool
covers_own_key(const Target *target, Relation index)
{
	Bitmapset *missing = NULL;

	for (int i = 0; i < target->key->count; i++)
		missing = bms_add_member(missing, list_nth_int(target->columns, target->key->columns[i]));
	foreach_int(position, target->order)
		missing = bms_add_member(missing, list_nth_int(target->columns, position));
	for (int i = 0; i < index->rd_index->indnkeyatts; i++)
		missing = bms_del_member(missing, index->rd_index->indkey.values[i]);
	return bms_is_empty(missing);
}

/* Choose the keys to pair by, or return NULL if there are none.  Call in the writer's context. */
Pairing *
pairing_begin(Writer *writer, const Target *target)
{
	/* A key that is matched by its bytes is only the query's, and nobody has declared it. */
	bool has_own_key = target->key->match == MATCH_VALUE;
	bool is_own_key_referenced = false;
	List *referenced = NIL;
	List *others = NIL;
	Pairing *self;
	TupleDesc desc;

	for (int i = 0; i < writer->info->ri_NumIndices; i++)
	{
		Relation index = writer->info->ri_IndexRelationDescs[i];
		bool has_references = is_referenced(writer, index);

		if (!can_pair_by(writer, target, index) || (has_own_key && covers_own_key(target, index)))
			is_own_key_referenced |= has_own_key && has_references;
		else if (has_references && index->rd_index->indisprimary)
			referenced = lcons(index, referenced);
		else if (has_references)
			referenced = lappend(referenced, index);
		else if (!has_own_key)
			others = lappend(others, index);
	}

	if (referenced == NIL && others == NIL)
		return NULL;

	desc = columns_add_int64(target->desc, CHANGE_COLUMNS);
	self = palloc0(sizeof(Pairing));
	self->writer = writer;
	self->keys = list_truncate(list_concat(referenced, others), MAX_KEYS);

	/* A trigger could drop or alter the insert that the references were spared for. */
	self->spares = is_own_key_referenced && !writer->info->ri_TrigDesc->trig_insert_before_row;
	self->changes = tuplestore_begin_heap(false, false, work_mem);
	self->change = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	return self;
}

/* Add a waiting change.  The row is NULL for a delete. */
static void
put_change(Pairing *self, TupleTableSlot *row, int64 tid, uint64 spared)
{
	TupleTableSlot *change = self->change;
	int width = self->writer->column_count;

	if (row != NULL)
		row_store(change, row, width);
	else
		ExecStoreAllNullTuple(change);
	change->tts_values[width + CHANGE_TID] = Int64GetDatum(tid);
	change->tts_values[width + CHANGE_SPARED] = UInt64GetDatum(spared);
	memset(change->tts_isnull + width, false, sizeof(bool) * CHANGE_COLUMNS);
	tuplestore_puttupleslot(self->changes, change);
	self->has_inserts |= row != NULL;
	self->has_deletes |= row == NULL;
}

void
pairing_hold_insert(Pairing *self, TupleTableSlot *row)
{
	put_change(self, row, 0, 0);
}

void
pairing_hold_delete(Pairing *self, ItemPointer tid)
{
	put_change(self, NULL, tid_to_int64(tid), 0);
}

static int64
change_field(const Pairing *self, TupleTableSlot *change, int field)
{
	bool is_null;

	return DatumGetInt64(slot_getattr(change, self->writer->column_count + field + 1, &is_null));
}

/* The row that a change deletes or inserts, with the table's columns. */
static TupleTableSlot *
table_row(const Pass *pass, TupleTableSlot *change)
{
	Writer *writer = pass->pairing->writer;
	ItemPointerData tid = tid_from_int64(change_field(pass->pairing, change, CHANGE_TID));

	if (tid_is_valid(&tid))
	{
		writer_fetch_old_row(writer, &tid);
		return writer->old_row;
	}
	ExecClearTuple(writer->new_row);
	memset(writer->new_row->tts_isnull, true, sizeof(bool) * writer->desc->natts);
	writer_set_given_columns(writer, writer->new_row, change);
	ResetPerTupleExprContext(writer->estate);
	if (pass->has_generated)
		ExecComputeStoredGenerated(writer->info, writer->estate, writer->new_row, CMD_INSERT);
	return writer->new_row;
}

static void
sort_change(TupleTableSlot *change, void *arg)
{
	Pass *pass = arg;
	Form_pg_index form = pass->index->rd_index;
	int first = change->tts_tupleDescriptor->natts;
	TupleTableSlot *row = table_row(pass, change);
	TupleTableSlot *input = pass->input;

	row_store(input, change, first);
	for (int i = 0; i < form->indnkeyatts; i++)
		input->tts_values[first + i] =
			slot_getattr(row, form->indkey.values[i], &input->tts_isnull[first + i]);

	/* A key with a null matches no other, so its change goes straight to the next pass. */
	if (form->indnullsnotdistinct || !memchr(input->tts_isnull + first, true, form->indnkeyatts))
		tuplesort_puttupleslot(pass->sort, input);
	else
		tuplestore_puttupleslot(pass->pairing->changes, change);
}

static void
release_insert(Pass *pass)
{
	if (!TTS_EMPTY(pass->insert))
		pairing_hold_insert(pass->pairing, pass->insert);
	ExecClearTuple(pass->insert);
}

/* Pair a delete with the insert before it, if they agree on the key.  Inserts sort first. */
static void
match_change(TupleTableSlot *change, void *arg)
{
	Pass *pass = arg;
	Pairing *self = pass->pairing;
	int64 stored_at = change_field(self, change, CHANGE_TID);
	uint64 spared = (uint64) change_field(self, change, CHANGE_SPARED);
	ItemPointerData tid = tid_from_int64(stored_at);

	if (stored_at == 0)
	{
		release_insert(pass);
		ExecCopySlot(pass->insert, change);
	}
	else if (TTS_EMPTY(pass->insert) || !row_key_equal(pass->key, pass->insert, change))
		put_change(self, NULL, stored_at, spared);
	else if (self->spares)
		put_change(self, NULL, stored_at, spared | (UINT64CONST(1) << pass->key_number));
	else
	{
		writer_update(self->writer, &tid, pass->insert);
		ExecClearTuple(pass->insert);
	}
}

/* Make one pass: sort the changes by this key, pair them, and keep the rest for the next. */
static void
pair_by_key(Pairing *self, int key_number)
{
	Pass pass = {self, key_number, list_nth(self->keys, key_number)};
	Form_pg_index form = pass.index->rd_index;
	TupleDesc change_desc = self->change->tts_tupleDescriptor;
	TupleDesc desc = columns_extend(change_desc, form->indnkeyatts);
	Tuplestorestate *changes = self->changes;
	List *key = NIL;

	for (int i = 0; i < form->indnkeyatts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(self->writer->desc, form->indkey.values[i] - 1);

		column_copy(desc, change_desc->natts + i, NULL, column);
		key = lappend_int(key, change_desc->natts + i);
		pass.has_generated |= column->attgenerated != '\0';
	}
	pass.key = row_key_create(desc, key, MATCH_VALUE);
	pass.sort = sorter_begin(desc, lappend_int(key, self->writer->column_count + CHANGE_TID));
	pass.input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	pass.insert = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);

	self->changes = tuplestore_begin_heap(false, false, work_mem);
	(void) sink_drain(changes, change_desc, (RowSink){sort_change, &pass});
	tuplestore_end(changes);
	sorter_finish(pass.sort, desc, (RowSink){match_change, &pass});
	release_insert(&pass);
}

/* Delete a row without queuing the triggers of the foreign keys that reference the spared keys. */
static void
delete_sparing(Pairing *self, ItemPointer tid, uint64 spared)
{
	TriggerDesc *triggers = self->writer->info->ri_TrigDesc;
	char *enabled = palloc(triggers->numtriggers);

	for (int i = 0; i < triggers->numtriggers; i++)
	{
		enabled[i] = triggers->triggers[i].tgenabled;
		foreach_ptr(RelationData, index, self->keys)
		{
			if ((spared & (UINT64CONST(1) << foreach_current_index(index))) != 0 &&
				is_reference_trigger(&triggers->triggers[i], index))
				triggers->triggers[i].tgenabled = TRIGGER_DISABLED;
		}
	}
	writer_delete(self->writer, tid);
	for (int i = 0; i < triggers->numtriggers; i++)
		triggers->triggers[i].tgenabled = enabled[i];
}

static void
write_change(TupleTableSlot *change, void *arg)
{
	Pairing *self = arg;
	ItemPointerData tid = tid_from_int64(change_field(self, change, CHANGE_TID));
	uint64 spared = (uint64) change_field(self, change, CHANGE_SPARED);

	if (!tid_is_valid(&tid))
		writer_insert(self->writer, change);
	else if (spared != 0)
		delete_sparing(self, &tid, spared);
	else
		writer_delete(self->writer, &tid);
}

void
pairing_forget(Pairing *self)
{
	tuplestore_clear(self->changes);
}

/* Pair the waiting changes, and pass them back to the writer.  Call in its memory context. */
void
pairing_end(Pairing *self)
{
	Assert(self->writer->pairing == NULL && self->writer->reorder != NULL);
	if (self->has_inserts && self->has_deletes)
	{
		for (int i = 0; i < list_length(self->keys); i++)
			pair_by_key(self, i);
	}
	(void) sink_drain(self->changes, self->change->tts_tupleDescriptor,
					  (RowSink){write_change, self});
	tuplestore_end(self->changes);
}
