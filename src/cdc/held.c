/*
 * The side table of a target that reads messages.
 *
 * To "hold" an item is to store it here, under a key of the target, until a later batch "releases"
 * it.  Items record what a later message may need and the target's rows do not tell; see HeldKind.
 *
 * The table is made when it is first needed, and is empty most of the time.  Values are stored as
 * text beside the names of their columns, as in quarantine, so the table need not follow a change
 * of the flow's query.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "cdc/held.h"
#include "cdc/ledger.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "write/writer.h"

/* The table's columns after those of the key. */
enum
{
	COL_FLOW_ID,
	COL_KIND,
	COL_POSITION,
	COL_SEQ,
	COL_ENTRY_ID,
	COL_OTHER_KEY,
	COL_NAMES,
	COL_VALUES,
	COL_COUNT
};

static const struct
{
	const char *name;
	Oid type;
} columns[COL_COUNT] = {{"flow_id", INT4OID},		   {"kind", CHAROID},
						{"position", INT8OID},		   {"seq", INT8OID},
						{"entry_id", INT8OID},		   {"other_key", TEXTARRAYOID},
						{"field_names", TEXTARRAYOID}, {"field_values", TEXTARRAYOID}};

struct Held
{
	const Layout *layout;
	int32 flow_id;
	Finder *finder; /* NULL if nothing was held when this was opened */
	Writer *writer; /* NULL until something changes */
	TupleTableSlot *row;
};

static TupleDesc
held_desc(const Layout *layout)
{
	TupleDesc desc = CreateTemplateTupleDesc(layout->key_count + COL_COUNT);

	for (int i = 0; i < layout->key_count; i++)
		column_copy(desc, i, psprintf("key_%d", i + 1), TupleDescAttr(layout->desc, i));
	for (int i = 0; i < COL_COUNT; i++)
		TupleDescInitEntry(desc, (AttrNumber) (layout->key_count + i + 1), columns[i].name,
						   columns[i].type, -1, 0);
	return desc;
}

/* Describe the table, creating it if it is missing. */
static Target *
held_target(const Layout *layout)
{
	TupleDesc desc = held_desc(layout);
	Oid relid = ledger_ensure_table(layout->dataset, ledger_held_name(layout->dataset), desc);

	return ledger_keyed_target(relid, column_names(desc), layout->key_count);
}

/*
 * Open a flow's items.  Reads see them as they are now, and not what is written later through this
 * handle.  The caller holds the dataset's lock.
 */
Held *
held_open(const Layout *layout, int32 flow_id)
{
	Held *self = palloc0(sizeof(Held));
	Oid relid = internal_relation(ledger_held_name(layout->dataset));

	self->layout = layout;
	self->flow_id = flow_id;
	if (OidIsValid(relid))
	{
		Target *target = held_target(layout);

		if (!finder_target_is_empty(target))
		{
			target_ensure_index(target);
			self->finder = finder_open(target, false);
		}
	}
	return self;
}

bool
held_is_empty(const Held *self)
{
	return self->finder == NULL;
}

static HeldItem *
found_item(const Held *self)
{
	const Datum *values = self->finder->row->tts_values + self->layout->key_count;
	HeldItem *item = palloc(sizeof(HeldItem));

	*item = (HeldItem){.kind = DatumGetChar(values[COL_KIND]),
					   .position = DatumGetInt64(values[COL_POSITION]),
					   .seq = DatumGetInt64(values[COL_SEQ]),
					   .other_key = strings_from_array(values[COL_OTHER_KEY]),
					   .entry_id = DatumGetInt64(values[COL_ENTRY_ID]),
					   .names = strings_from_array(values[COL_NAMES]),
					   .values = strings_from_array(values[COL_VALUES]),
					   .tid = self->finder->stored->tts_tid};
	return item;
}

static int
compare_items(const ListCell *a, const ListCell *b)
{
	const HeldItem *first = lfirst(a);
	const HeldItem *second = lfirst(b);

	if (first->position != second->position)
		return first->position < second->position ? -1 : 1;
	if (first->seq != second->seq)
		return first->seq < second->seq ? -1 : 1;

	/* The effects of one message went into quarantine in their order. */
	return (first->entry_id > second->entry_id) - (first->entry_id < second->entry_id);
}

/* Return a key's HeldItems, in the order of their messages.  The row starts with the key. */
List *
held_read(Held *self, TupleTableSlot *key)
{
	List *items = NIL;

	if (self->finder == NULL)
		return NIL;
	finder_seek(self->finder, key);
	while (finder_next_of_key(self->finder, key))
	{
		if (DatumGetInt32(self->finder->row->tts_values[self->layout->key_count + COL_FLOW_ID]) ==
			self->flow_id)
			items = lappend(items, found_item(self));
	}
	list_sort(items, compare_items);
	return items;
}

static Writer *
open_writer(Held *self)
{
	if (self->writer == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));
		Target *target = held_target(self->layout);

		self->writer = writer_open(target->relid, target->columns, NULL);
		self->row = MakeSingleTupleTableSlot(target->desc, &TTSOpsVirtual);
		MemoryContextSwitchTo(previous);
	}
	return self->writer;
}

static void
insert_item(Held *self, TupleTableSlot *key, const HeldItem *item)
{
	Writer *writer = open_writer(self);
	Datum *values = self->row->tts_values + self->layout->key_count;

	row_store(self->row, key, self->layout->key_count);
	values[COL_FLOW_ID] = Int32GetDatum(self->flow_id);
	values[COL_KIND] = CharGetDatum(item->kind);
	values[COL_POSITION] = Int64GetDatum(item->position);
	values[COL_SEQ] = Int64GetDatum(item->seq);
	values[COL_ENTRY_ID] = Int64GetDatum(item->entry_id);
	values[COL_OTHER_KEY] = strings_to_array(item->other_key);
	values[COL_NAMES] = strings_to_array(item->names);
	values[COL_VALUES] = strings_to_array(item->values);
	memset(self->row->tts_isnull + self->layout->key_count, false, sizeof(bool) * COL_COUNT);
	writer_insert(writer, self->row);
}

/* Store those of a key's items that are new, and remove those that have been released. */
void
held_write(Held *self, TupleTableSlot *key, List *items)
{
	foreach_ptr(HeldItem, item, items)
	{
		if (item->is_released && tid_is_valid(&item->tid))
			writer_delete(open_writer(self), &item->tid);
		else if (!item->is_released && !tid_is_valid(&item->tid))
			insert_item(self, key, item);
	}
}

/* Remove the items of all flows for a key.  Call at most once for each key. */
void
held_forget_key(Held *self, TupleTableSlot *key)
{
	if (self->finder == NULL)
		return;
	finder_seek(self->finder, key);
	while (finder_next_of_key(self->finder, key))
		writer_delete(open_writer(self), &self->finder->stored->tts_tid);
}

/* Remove the flow's items of deletions.c.  This reads the whole table. */
void
held_forget_deletions(Held *self)
{
	Finder *finder = finder_open(held_target(self->layout), true);

	while (finder_next(finder))
	{
		const Datum *values = finder->row->tts_values + self->layout->key_count;
		HeldKind kind = DatumGetChar(values[COL_KIND]);

		if (DatumGetInt32(values[COL_FLOW_ID]) == self->flow_id &&
			(kind == HELD_DELETE || kind == HELD_TRUNCATE || kind == HELD_ROW ||
			 kind == HELD_FORGOTTEN))
			writer_delete(open_writer(self), &finder->stored->tts_tid);
	}
	finder_close(finder);
}

void
held_close(Held *self)
{
	finder_close(self->finder);
	if (self->writer != NULL)
		writer_close(self->writer);
}

/* Follow a column of a locked target in the values that it holds. */
void
held_rename_column(const Dataset *dataset, const char *from, const char *to)
{
	MemoryContext row_context;
	Target *target;
	Finder *finder;
	Writer *writer;
	TupleTableSlot *row;
	int names = list_length(dataset->keys) + COL_NAMES;

	if (!OidIsValid(internal_relation(ledger_held_name(dataset))))
		return;
	PushActiveSnapshot(GetLatestSnapshot());
	row_context = AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	target = held_target(layout_create(dataset));
	finder = finder_open(target, true);
	writer = writer_open(target->relid, target->columns, NULL);
	row = MakeSingleTupleTableSlot(target->desc, &TTSOpsVirtual);
	while (finder_next(finder))
	{
		MemoryContext previous = MemoryContextSwitchTo(row_context);

		row_store(row, finder->row, target->desc->natts);
		if (!row->tts_isnull[names])
		{
			row->tts_values[names] = strings_to_array(
				strings_replace(strings_from_array(row->tts_values[names]), from, to));
			writer_update(writer, &finder->stored->tts_tid, row);
		}
		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
	}
	writer_close(writer);
	finder_close(finder);
	MemoryContextDelete(row_context);
	PopActiveSnapshot();
}
