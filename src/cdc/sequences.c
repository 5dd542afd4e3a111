/*
 * Where an apply_changes target remembers the sequence of each key.
 *
 * If the sequence is among the target's columns, a row tells its own.  Every other key has a row
 * in a side table: a deleted key, as its tombstone, or one whose last event came from a flow that
 * does not keep the sequence.  A side row comes before the target's columns.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "cdc/sequences.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "write/reconcile.h"

char *
sequences_table_name(int32 dataset_id)
{
	return psprintf("keys_%d", dataset_id);
}

/* The sequence is to have the types of these expressions. */
void
sequences_create(const Dataset *dataset, List *terms)
{
	TupleDesc columns = relation_columns(dataset->relid);
	TupleDesc sequence = ExecTypeFromExprList(terms);
	int key_count = list_length(dataset->keys);
	TupleDesc desc = CreateTemplateTupleDesc(key_count + sequence->natts + 1);
	List *keys = NIL;
	Oid relid;

	for (int i = 0; i < key_count; i++)
	{
		keys = lappend(keys, psprintf("key_%d", i + 1));
		column_copy(desc, i, llast(keys),
					TupleDescAttr(columns, column_index(columns, list_nth(dataset->keys, i))));
	}
	for (int i = 0; i < sequence->natts; i++)
	{
		column_copy(desc, key_count + i, psprintf("sequence_%d", i + 1),
					TupleDescAttr(sequence, i));
		TupleDescAttr(desc, key_count + i)->atttypmod = -1;
	}
	TupleDescInitEntry(desc, desc->natts, "is_purged", BOOLOID, -1, 0);
	relid = relation_create_internal(sequences_table_name(dataset->id), desc,
									 psprintf(", PRIMARY KEY (%s)", names_join(keys)), "");
	relation_attach_to(relid, dataset->relid);
}

static Oid
side_table(const Dataset *dataset)
{
	Oid relid = internal_relation(sequences_table_name(dataset->id));

	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the table that holds the tombstones of %s is missing", dataset->name),
				errhint("Drop the dataset and define it again."));
	return relid;
}

/* The key's columns, the sequence's, and whether the key was purged. */
TupleDesc
sequences_desc(const Dataset *dataset)
{
	return relation_columns(side_table(dataset));
}

/* Each key may be looked up and written once before sequences_close(). */
Sequences *
sequences_open(const Dataset *dataset)
{
	Sequences *self = palloc0(sizeof(Sequences));

	self->key_count = list_length(dataset->keys);
	self->target = target_create(side_table(dataset), column_names(sequences_desc(dataset)),
								 row_first_columns(self->key_count), MATCH_VALUE);
	self->count = self->target->desc->natts - self->key_count - 1;
	self->finder = target_is_empty(self->target) ? NULL : finder_open(self->target, false);
	self->writer = writer_open(self->target->relid, self->target->columns, NULL);
	self->row = MakeSingleTupleTableSlot(self->target->desc, &TTSOpsVirtual);
	self->values = palloc(sizeof(Datum) * self->count);
	foreach_ptr(char, name, dataset->sequence_columns)
		self->kept = lappend_int(self->kept, get_attnum(dataset->relid, name));
	return self;
}

/* key starts with the key's columns.  stored is the key's row of the dataset's table, or NULL. */
void
sequences_look_up(Sequences *self, TupleTableSlot *key, TupleTableSlot *stored)
{
	self->has_side_row = self->finder != NULL && finder_find_key(self->finder, key);
	self->is_purged = self->has_side_row &&
					  DatumGetBool(self->finder->row->tts_values[self->key_count + self->count]);
	self->is_known = self->has_side_row || (stored != NULL && self->kept != NIL);
	for (int i = 0; self->is_known && i < self->count; i++)
	{
		bool is_null;

		self->values[i] = self->has_side_row ?
							  slot_getattr(self->finder->row, self->key_count + i + 1, &is_null) :
							  slot_getattr(stored, list_nth_int(self->kept, i), &is_null);
		self->is_known = !is_null;
	}
}

/* These two are for the key last looked up. */
void
sequences_remember(Sequences *self, TupleTableSlot *key, const Datum *sequence, bool is_purged)
{
	row_store(self->row, key, self->key_count);
	memcpy(self->row->tts_values + self->key_count, sequence, sizeof(Datum) * self->count);
	self->row->tts_values[self->key_count + self->count] = BoolGetDatum(is_purged);
	memset(self->row->tts_isnull + self->key_count, false, sizeof(bool) * (self->count + 1));
	if (self->has_side_row)
		writer_update(self->writer, &self->finder->stored->tts_tid, self->row);
	else
		writer_insert(self->writer, self->row);
}

void
sequences_forget(Sequences *self)
{
	if (self->has_side_row)
		writer_delete(self->writer, &self->finder->stored->tts_tid);
}

void
sequences_close(Sequences *self)
{
	if (self->finder != NULL)
		finder_close(self->finder);
	writer_close(self->writer);
}
