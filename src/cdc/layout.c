/*
 * The form that events take on their way into a target of apply_changes.
 *
 * The layout is the same for all of a target's flows.  Values have the base types of their columns,
 * since an event may lack what a domain demands of a row.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "cdc/layout.h"
#include "cdc/ledger.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/sorter.h"

static void
describe_event(Layout *layout, TupleDesc sequence)
{
	layout->desc = CreateTemplateTupleDesc(layout->given_column + 1);
	for (int i = 0; i < layout->width; i++)
	{
		Form_pg_attribute column = TupleDescAttr(layout->table->desc, i);

		column_copy_base(layout->desc, i, NameStr(column->attname), column);
	}
	for (int i = 0; i < layout->sequence_count; i++)
		TupleDescCopyEntry(layout->desc, layout->width + i + 1, sequence, i + 1);
	TupleDescInitEntry(layout->desc, layout->kind_column + 1, "kind", CHAROID, -1, 0);
	TupleDescInitEntry(layout->desc, layout->given_column + 1, "given", BYTEAOID, -1, 0);
}

/* Describe the events of a target.  ledger_start() must have fixed the types of its sequence. */
Layout *
layout_create(const Dataset *dataset)
{
	Layout *layout = palloc0(sizeof(Layout));
	List *names = list_concat_copy(dataset->keys, dataset->value_columns);
	TupleDesc sequence = ledger_sequence_desc(dataset);
	List *tracked = NIL;

	layout->dataset = dataset;
	layout->key_count = list_length(dataset->keys);
	layout->width = list_length(names);
	layout->sequence_count = sequence->natts;
	layout->kind_column = layout->width + layout->sequence_count;
	layout->given_column = layout->kind_column + 1;
	layout->all_values = bms_add_range(NULL, layout->key_count, layout->width - 1);
	foreach_ptr(char, name, dataset->tracked_columns)
		tracked = lappend_int(tracked, strings_position(names, name));

	if (dataset->has_history)
		names = lappend(lappend(names, START_COLUMN), END_COLUMN);
	layout->table =
		target_create(dataset->relid, names, row_first_columns(layout->key_count), MATCH_VALUE);
	layout->table->order = dataset->has_history ? list_make1_int(layout->width) : NIL;
	describe_event(layout, sequence);

	layout->key_order = sorter_comparators(layout->desc, layout_key_and_sequence(layout));
	layout->sequence_order = layout->key_order + layout->key_count;
	layout->contents = row_key_create(layout->desc, row_first_columns(layout->width), MATCH_IMAGE);
	layout->tracked = row_key_create(layout->desc, tracked, MATCH_VALUE);
	layout->draft = MakeSingleTupleTableSlot(layout->desc, &TTSOpsVirtual);
	return layout;
}

/* Return the positions of the key and sequence columns, by which events are sorted. */
List *
layout_key_and_sequence(const Layout *layout)
{
	List *columns = row_first_columns(layout->key_count);

	for (int i = 0; i < layout->sequence_count; i++)
		columns = lappend_int(columns, layout->width + i);
	return columns;
}

/* An empty slot for layout_keep(). */
TupleTableSlot *
layout_slot(const Layout *layout)
{
	return MakeSingleTupleTableSlot(layout->desc, &TTSOpsVirtual);
}

/*
 * Return a scratch event for the caller to alter: the first columns of another row, then nulls.
 *
 * No value is copied.  A layout has one such slot, so the result lasts until the next draft.
 */
TupleTableSlot *
layout_draft(const Layout *layout, TupleTableSlot *from, int count)
{
	row_store(layout->draft, from, count);
	memset(layout->draft->tts_isnull + count, true, sizeof(bool) * (layout->desc->natts - count));
	return layout->draft;
}

/* Return a draft that has only a key, a sequence and a kind. */
TupleTableSlot *
layout_draft_bare(const Layout *layout, TupleTableSlot *key, const Datum *sequence, EventKind kind)
{
	TupleTableSlot *draft = layout_draft(layout, key, layout->key_count);

	memcpy(draft->tts_values + layout->width, sequence, sizeof(Datum) * layout->sequence_count);
	event_set_kind(layout, draft, kind);
	memset(draft->tts_isnull + layout->width, false, sizeof(bool) * (layout->sequence_count + 1));
	return draft;
}

/* Copy an event, which may be a draft made from the slot that it is copied to. */
void
layout_keep(const Layout *layout, TupleTableSlot *to, TupleTableSlot *event)
{
	/* The draft may point into the destination, which row_store() is about to clear. */
	if (event == layout->draft)
		ExecMaterializeSlot(event);
	row_store(to, event, layout->desc->natts);
	ExecMaterializeSlot(to);
}

Datum *
layout_copy_sequence(const Layout *layout, const Datum *sequence)
{
	Datum *copy = palloc(sizeof(Datum) * layout->sequence_count);

	for (int i = 0; i < layout->sequence_count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(layout->desc, layout->width + i);

		copy[i] = datumCopy(sequence[i], column->attbyval, column->attlen);
	}
	return copy;
}

/*
 * Decode the set of columns that an event gives.  Do not modify the result.
 *
 * The set is stored as a bit for each position, lowest first.  Null stands for all columns, even
 * those that the table has yet to gain.
 */
Bitmapset *
given_from_datum(const Layout *layout, Datum value, bool is_null)
{
	Bitmapset *given = NULL;
	const bytea *bits;
	int count;

	if (is_null)
		return layout->all_values;
	bits = DatumGetByteaPP(value);
	count = Min(layout->width, (int) VARSIZE_ANY_EXHDR(bits) * BITS_PER_BYTE);
	for (int i = layout->key_count; i < count; i++)
	{
		if (VARDATA_ANY(bits)[i / BITS_PER_BYTE] & (1 << (i % BITS_PER_BYTE)))
			given = bms_add_member(given, i);
	}
	return given;
}

Datum
given_to_datum(const Layout *layout, const Bitmapset *given, bool *is_null)
{
	int size = VARHDRSZ + ((layout->width + BITS_PER_BYTE - 1) / BITS_PER_BYTE);
	bytea *bits;

	*is_null = bms_equal(given, layout->all_values);
	if (*is_null)
		return (Datum) 0;
	bits = palloc0(size);
	SET_VARSIZE(bits, size);
	for (int i = -1; (i = bms_next_member(given, i)) >= 0;)
		((uint8 *) VARDATA(bits))[i / BITS_PER_BYTE] |= 1 << (i % BITS_PER_BYTE);
	return PointerGetDatum(bits);
}
