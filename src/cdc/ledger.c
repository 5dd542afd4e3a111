/*
 * The internal tables of a target of apply_changes.
 *
 * A late event can find its place only among the earlier events of its key.  The "ledger" is the
 * table of those events that the target's own rows do not imply.  Its rows are laid out as in
 * layout.h, but have no values unless the target is a history.  A target that takes snapshots has
 * no ledger.
 *
 * The "cutoffs" are sequences that apply to all keys; see cutoffs.c.  Their table also fixes the
 * types of the target's sequence.  held.c and snapshot_undo.c each make a further table when they
 * need it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "cdc/ledger.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "write/writer.h"

static char *
ledger_name(const Dataset *dataset)
{
	return psprintf("ledger_%d", dataset->id);
}

static char *
cutoffs_name(const Dataset *dataset)
{
	return psprintf("cutoffs_%d", dataset->id);
}

/* See snapshot_undo.c. */
char *
ledger_undo_name(const Dataset *dataset)
{
	return psprintf("undo_%d", dataset->id);
}

/* See held.c. */
char *
ledger_held_name(const Dataset *dataset)
{
	return psprintf("held_%d", dataset->id);
}

/* Return the names of all the internal tables that a target may have.  Not all need exist. */
List *
ledger_table_names(const Dataset *dataset)
{
	return list_make4(ledger_name(dataset), cutoffs_name(dataset), ledger_undo_name(dataset),
					  ledger_held_name(dataset));
}

/* Has ledger_start() been called for the target? */
bool
ledger_is_started(const Dataset *dataset)
{
	return OidIsValid(internal_relation(cutoffs_name(dataset)));
}

/* Was the target started for events, rather than for snapshots? */
bool
ledger_takes_events(const Dataset *dataset)
{
	return OidIsValid(internal_relation(ledger_name(dataset)));
}

static Oid
find_table(const Dataset *dataset, const char *name)
{
	Oid relid = internal_relation(name);

	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("a table that holds the sequences of %s is missing", dataset->name),
				errhint("Drop the dataset and define it again."));
	return relid;
}

static List *
numbered(const char *prefix, int count)
{
	List *names = NIL;

	for (int i = 1; i <= count; i++)
		names = lappend(names, psprintf("%s_%d", prefix, i));
	return names;
}

static int
stored_width(const Layout *layout)
{
	return layout->dataset->has_history ? layout->width : layout->key_count;
}

static List *
ledger_columns(const Layout *layout)
{
	List *names = numbered("key", layout->key_count);

	names = list_concat(names, numbered("value", stored_width(layout) - layout->key_count));
	names = list_concat(names, numbered("sequence", layout->sequence_count));
	return lappend(lappend(names, "kind"), "given");
}

/*
 * Create a table that is dropped with the dataset.  One without a primary key is updated in place,
 * so its pages leave room for HOT updates.
 */
static Oid
create_table(const Dataset *dataset, const char *name, TupleDesc desc, List *primary_key)
{
	Oid relid = relation_create_internal(
		name, desc, primary_key ? psprintf(", PRIMARY KEY (%s)", names_join(primary_key)) : "",
		primary_key ? "" : "WITH (fillfactor = 70)");

	relation_attach_to(relid, dataset->relid);
	return relid;
}

static void
create_ledger(const Dataset *dataset)
{
	Layout *layout = layout_create(dataset);
	List *names = ledger_columns(layout);
	List *key = numbered("key", layout->key_count);
	TupleDesc desc = CreateTemplateTupleDesc(list_length(names));

	foreach_ptr(char, name, names)
	{
		int i = foreach_current_index(name);
		int from = i < stored_width(layout) ? i : i - stored_width(layout) + layout->width;

		column_copy(desc, i, name, TupleDescAttr(layout->desc, from));
	}

	/* Without history a key has few entries.  Leaving the sequence out allows HOT updates. */
	if (!dataset->has_history)
		relation_try_index(create_table(dataset, ledger_name(dataset), desc, NIL),
						   psprintf("(%s)", names_join(key)));
	else
		(void) create_table(dataset, ledger_name(dataset), desc,
							list_concat(key, numbered("sequence", layout->sequence_count)));
}

/* Create or replace the tables of an empty target, whose sequence is to have these types. */
void
ledger_start(const Dataset *dataset, TupleDesc sequence, bool takes_events)
{
	List *names = numbered("sequence", sequence->natts);
	TupleDesc desc = CreateTemplateTupleDesc(sequence->natts);

	foreach_ptr(char, name, names)
		column_copy_base(desc, foreach_current_index(name), name,
						 TupleDescAttr(sequence, foreach_current_index(name)));
	(void) create_table(dataset, cutoffs_name(dataset), desc, names);
	if (takes_events)
		create_ledger(dataset);
}

/* If the current ledger row is an upsert, give it its version's values from column first on. */
static void
fill_entry(const Layout *layout, Finder *entries, Finder *versions, Writer *writer, int first)
{
	TupleTableSlot *draft = layout_draft(layout, entries->row, layout->desc->natts);
	int count = layout->width - first;
	EventKind kind = event_kind(layout, draft);

	finder_seek_range(versions, draft, BTLessEqualStrategyNumber, event_sequence(layout, draft));
	if (!(kind_is_upsert(kind) || kind_is_ended(kind)) || !finder_next(versions) ||
		memchr(versions->row->tts_isnull + first, false, count) == NULL)
		return;
	memcpy(draft->tts_values + first, versions->row->tts_values + first, sizeof(Datum) * count);
	memcpy(draft->tts_isnull + first, versions->row->tts_isnull + first, sizeof(bool) * count);
	writer_update(writer, &entries->stored->tts_tid, draft);
}

/*
 * Copy new columns from the versions into the ledger.  A default has given the old versions values,
 * which they would otherwise lose when history.c computes them again.
 */
void
ledger_fill_values(const Layout *layout, int first)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Target *target = ledger_target(layout);
	Finder *entries = finder_open(target, true);
	Finder *versions = finder_open(layout->table, false);
	Writer *writer = writer_open(target->relid, target->columns, NULL);

	while (finder_next(entries))
	{
		MemoryContext previous = MemoryContextSwitchTo(row_context);

		fill_entry(layout, entries, versions, writer, first);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
	}
	writer_close(writer);
	finder_close(versions);
	finder_close(entries);
	MemoryContextDelete(row_context);
}

/* Add columns to a history's ledger, after its value_columns have grown from old_count. */
void
ledger_add_values(const Dataset *dataset, int old_count)
{
	TupleDesc table = relation_columns(dataset->relid);
	bool has_default = false;
	Layout *layout;
	SavedRole saved;

	if (!dataset->has_history || !ledger_takes_events(dataset))
		return;
	layout = layout_create(dataset);
	role_enter_internal(&saved);
	for (int i = layout->key_count + old_count; i < layout->width; i++)
	{
		Form_pg_attribute column = TupleDescAttr(layout->desc, i);
		Form_pg_attribute own = TupleDescAttr(table, column_index(table, NameStr(column->attname)));

		ddl_run_sql("ALTER TABLE %s.%s ADD value_%d %s", INTERNAL_SCHEMA, ledger_name(dataset),
					i - layout->key_count + 1,
					column_type_sql(column->atttypid, column->atttypmod, column->attcollation));
		has_default |= own->atthasdef || own->atthasmissing || own->attidentity ||
					   own->atttypid != column->atttypid;
	}
	role_leave(&saved);
	if (has_default)
		ledger_fill_values(layout, layout->key_count + old_count);
}

TupleDesc
ledger_sequence_desc(const Dataset *dataset)
{
	return relation_columns(find_table(dataset, cutoffs_name(dataset)));
}

static TupleDesc
add_column(TupleDesc desc, const char *name, Form_pg_attribute from)
{
	desc = columns_extend(desc, 1);
	column_copy_base(desc, desc->natts - 1, name, from);
	return desc;
}

/*
 * Describe each column, in any of the internal tables, whose type comes from the target's table or
 * from its sequence.  A name means the same in all of those tables.
 */
TupleDesc
ledger_column_types(const Dataset *dataset, TupleDesc sequence)
{
	TupleDesc table = relation_columns(dataset->relid);
	TupleDesc desc = add_column(CreateTemplateTupleDesc(0), "start", TupleDescAttr(sequence, 0));
	List *names = list_concat(numbered("key", list_length(dataset->keys)),
							  numbered("value", list_length(dataset->value_columns)));

	foreach_ptr(char, name, list_concat_copy(dataset->keys, dataset->value_columns))
	{
		int i = foreach_current_index(name);
		int index = column_index(table, name);

		if (index < 0)
			continue;
		desc = add_column(desc, list_nth(names, i), TupleDescAttr(table, index));
		desc = add_column(desc, psprintf("column_%d", i + 1), TupleDescAttr(table, index));
	}
	foreach_ptr(char, name, numbered("sequence", sequence->natts))
		desc = add_column(desc, name, TupleDescAttr(sequence, foreach_current_index(name)));
	return desc;
}

/* Return the OID of one of the tables that are made on demand, creating it if it is missing. */
Oid
ledger_ensure_table(const Dataset *dataset, const char *name, TupleDesc desc)
{
	Oid relid = internal_relation(name);

	if (!OidIsValid(relid))
	{
		relid = relation_create_internal(name, desc, "", "");
		relation_attach_to(relid, dataset->relid);
	}
	return relid;
}

/* Describe one of these tables, whose key is the first key_count of the named columns. */
Target *
ledger_keyed_target(Oid relid, List *names, int key_count)
{
	Target *target = target_create(relid, names, row_first_columns(key_count), MATCH_VALUE);

	target->is_state = true;
	return target;
}

Target *
ledger_target(const Layout *layout)
{
	const Dataset *dataset = layout->dataset;
	Target *target = ledger_keyed_target(find_table(dataset, ledger_name(dataset)),
										 ledger_columns(layout), layout->key_count);

	if (dataset->has_history)
		target->order = list_copy_tail(layout_key_and_sequence(layout), layout->key_count);
	return target;
}

Target *
ledger_cutoffs_target(const Layout *layout)
{
	Oid relid = find_table(layout->dataset, cutoffs_name(layout->dataset));
	Target *target = ledger_keyed_target(relid, numbered("sequence", layout->sequence_count), 0);

	target->order = row_first_columns(layout->sequence_count);
	return target;
}

/* Delete all rows of the target's internal tables, under the active snapshot. */
void
ledger_empty(const Dataset *dataset)
{
	foreach_ptr(char, name, ledger_table_names(dataset))
	{
		if (OidIsValid(internal_relation(name)))
			table_delete_all(internal_relation(name), true, NULL);
	}
}
