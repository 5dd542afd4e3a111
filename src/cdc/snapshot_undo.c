/*
 * The values that the last snapshot overwrote in a history.
 *
 * A change of untracked columns updates a version in place.  If the snapshot that did so is then
 * replaced by one that ends the version, it must end with the values that it had before.  So those
 * are kept, one row for each key, until a snapshot with a later version comes.
 *
 * The table is made when it is first needed.  Its rows are laid out as the history's, but have the
 * number of columns that they know in the place of the end.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "cdc/ledger.h"
#include "cdc/snapshot_undo.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/relation.h"
#include "util/role.h"
#include "write/writer.h"

struct Undo
{
	const Layout *layout;
	Finder *finder; /* NULL if nothing was kept before this snapshot */
	Writer *writer; /* NULL until something is */
	TupleTableSlot *row;
};

static TupleDesc
undo_desc(const Layout *layout)
{
	TupleDesc desc = CreateTemplateTupleDesc(layout->width + 2);

	for (int i = 0; i < layout->width; i++)
		column_copy(desc, i, psprintf("column_%d", i + 1), TupleDescAttr(layout->desc, i));
	column_copy(desc, layout->width, "start", TupleDescAttr(layout->desc, layout->width));
	TupleDescInitEntry(desc, (AttrNumber) (layout->width + 2), "width", INT4OID, -1, 0);
	return desc;
}

static Oid
undo_table(const Dataset *dataset)
{
	return internal_relation(ledger_undo_name(dataset));
}

/* Describe the table, after creating it or adding the columns that the history has gained. */
static Target *
undo_target(const Layout *layout)
{
	const char *name = ledger_undo_name(layout->dataset);
	TupleDesc desc = undo_desc(layout);
	Oid relid = ledger_ensure_table(layout->dataset, name, desc);

	for (int i = relation_columns(relid)->natts - 2; i < layout->width; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		SavedRole saved;

		role_enter_internal(&saved);
		ddl_run_sql("ALTER TABLE %s.%s ADD %s %s", INTERNAL_SCHEMA, name, NameStr(column->attname),
					column_type_sql(column->atttypid, column->atttypmod, column->attcollation));
		role_leave(&saved);
	}
	return ledger_keyed_target(relid, column_names(desc), layout->key_count);
}

/* Open the table for a snapshot.  Unless that replaces the last one, the table is emptied. */
Undo *
undo_open(const Layout *layout, bool is_repeated)
{
	Undo *self = palloc0(sizeof(Undo));
	Oid relid = undo_table(layout->dataset);

	self->layout = layout;
	if (OidIsValid(relid) && is_repeated)
	{
		Target *target = undo_target(layout);

		target_ensure_index(target);
		self->finder = finder_open(target, false);
	}
	else if (OidIsValid(relid))
		table_delete_all(relid, true, NULL);
	return self;
}

static bool
find_kept(const Undo *self, TupleTableSlot *version)
{
	return self->finder != NULL && finder_find_key(self->finder, version);
}

/* Keep the values of a version that began before this snapshot and is about to be overwritten. */
void
undo_remember(Undo *self, TupleTableSlot *version)
{
	int width = self->layout->width;

	if (find_kept(self, version))
		return;
	if (self->writer == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));
		Target *target = undo_target(self->layout);

		self->writer = writer_open(target->relid, target->columns, NULL);
		self->row = MakeSingleTupleTableSlot(target->desc, &TTSOpsVirtual);
		MemoryContextSwitchTo(previous);
	}
	row_store(self->row, version, width + 1);
	self->row->tts_values[width + 1] = Int32GetDatum(width);
	self->row->tts_isnull[width + 1] = false;
	writer_insert(self->writer, self->row);
}

/* Give a virtual slot the values that its version had before.  They last until the next call. */
void
undo_restore(Undo *self, TupleTableSlot *version)
{
	const TupleTableSlot *kept;
	int count;

	if (!find_kept(self, version))
		return;
	kept = self->finder->row;
	count = DatumGetInt32(kept->tts_values[self->layout->width + 1]);
	memcpy(version->tts_values, kept->tts_values, sizeof(Datum) * count);
	memcpy(version->tts_isnull, kept->tts_isnull, sizeof(bool) * count);
}

void
undo_close(Undo *self)
{
	if (self->writer != NULL)
		writer_close(self->writer);
	finder_close(self->finder);
}

static void
prune_rows(const Layout *layout)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Target *target = undo_target(layout);
	Finder *kept = finder_open(target, true);
	Finder *versions = finder_open(layout->table, false);
	Writer *writer = writer_open(target->relid, NIL, NULL);

	while (finder_next(kept))
	{
		MemoryContext previous = MemoryContextSwitchTo(row_context);

		finder_seek_range(versions, kept->row, BTEqualStrategyNumber,
						  event_sequence(layout, kept->row));
		if (!finder_next(versions))
			writer_delete(writer, &kept->stored->tts_tid);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
	}
	writer_close(writer);
	finder_close(versions);
	finder_close(kept);
	MemoryContextDelete(row_context);
}

/* Forget the values of versions that have been deleted.  Any dataset may be given. */
void
undo_prune(const Dataset *dataset)
{
	if (OidIsValid(undo_table(dataset)))
		prune_rows(layout_create(dataset));
}
