/*
 * Rows of a source on which a flow failed, on their way into quarantine and out again.
 *
 * Quarantine keeps such a row whole, as its source gave it, so that a mended query may read other
 * columns.  Before the row's own fields comes a pair of ours: the source's name, and the key that
 * its locate_row() gave.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "flow/failed_row.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/value.h"
#include "util/walk.h"
#include "write/entry.h"

/* Set a source's row aside.  Call in a short-lived memory context. */
void
failed_row_quarantine(const Flow *flow, const SourceRoutine *source, char *key, char *origin,
					  TupleTableSlot *row, char *reason)
{
	Quarantined entry = entry_of_whole_row(row, true);

	entry.dataset_id = flow->dataset_id;
	entry.flow = flow->name;
	entry.reasons = list_make1(reason);
	entry.names = lcons(pstrdup(source->name), entry.names);
	entry.values = lcons(key, entry.values);
	entry.origin = origin;
	quarantine_add(&entry);
}

/* The entry's key if it is a failed row of this source; else NULL. */
char *
failed_row_key(const Quarantined *entry, const SourceRoutine *source)
{
	if (entry->origin == NULL || strcmp(linitial(entry->names), source->name) != 0)
		return NULL;
	return linitial(entry->values);
}

/* The table's id among the captured ones.  Unlike its name or OID, that outlasts a restore. */
char *
failed_row_key_of_table(Oid relid)
{
	const Source *source = source_by_relid(relid);

	return psprintf("%d", source != NULL ? source->id : 0);
}

/* Is a table's failed row from this one, or from a dropped one whose name this has taken? */
bool
failed_row_is_from_table(const Quarantined *entry, Oid relid)
{
	const char *key = failed_row_key(entry, &table_source);

	if (source_by_id(pg_strtoint32(key)) == NULL)
		return strcmp(entry->origin, relation_name(relid)) == 0;
	return strcmp(key, failed_row_key_of_table(relid)) == 0;
}

/* Has a failed row's entry exactly the values of this row? */
bool
failed_row_equals(const Quarantined *entry, TupleTableSlot *row)
{
	return strings_equal(list_copy_tail(entry->values, 1), entry_of_whole_row(row, false).values);
}

/* The numbers of the columns that the query reads from an input.  0 stands for all. */
Bitmapset *
failed_row_columns(const QueryInput *input)
{
	const StreamQuery *query = input->query;
	Bitmapset *columns = NULL;

	foreach_ptr(Stream, stream, query->streams)
	{
		if (list_nth(query->input_of_stream, foreach_current_index(stream)) == input)
			columns =
				bms_add_members(columns, query_columns_read(stream->level, stream->table_index));
	}
	return columns;
}

/*
 * Make a failed row's entry a row for this input.  This raises a data exception if a value no
 * longer fits its column, or if the query reads a column that the source has gained since.
 */
TupleTableSlot *
failed_row_read(const Quarantined *entry, const QueryInput *input)
{
	TupleTableSlot *row =
		ExecStoreAllNullTuple(MakeSingleTupleTableSlot(input->desc, &TTSOpsVirtual));
	const Bitmapset *wanted = failed_row_columns(input);
	List *names = list_copy_tail(entry->names, 1);

	for (int i = 0; i < input->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(input->desc, i);
		int field = strings_position(names, NameStr(column->attname));
		char *value;

		if (column->attisdropped)
			continue;
		if (field < 0 && (bms_is_member(i + 1, wanted) || bms_is_member(0, wanted)))
			ereport(
				ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the row was set aside without column \"%s\"", NameStr(column->attname)));
		value = field < 0 ? NULL : list_nth(entry->values, field + 1);
		row->tts_isnull[i] = value == NULL;
		if (value != NULL)
			row->tts_values[i] = value_from_text(value, column->atttypid, column->atttypmod);
	}
	return row;
}
