/*
 * A row as an entry for quarantine.
 *
 * An entry has the row twice: each value as text, which loses nothing and is what a replay reads,
 * and a record in jsonb for people.  Dropped columns are left out of both.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/guc.h"

#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/role.h"
#include "util/value.h"
#include "util/walk.h"
#include "write/entry.h"

typedef struct Recording
{
	Projection *to_record;
	TupleTableSlot *row;
	Datum record;
} Recording;

/* An entry with just the names and values of these first columns.  Call with portable styles set.
 */
Quarantined
entry_of_row(TupleTableSlot *row, TupleDesc desc)
{
	Quarantined entry = {0};

	slot_getallattrs(row);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		char *value = NULL;

		if (column->attisdropped)
			continue;
		if (!row->tts_isnull[i])
			value = value_to_text(row->tts_values[i], column->atttypid);
		entry.names = lappend(entry.names, pstrdup(NameStr(column->attname)));
		entry.values = lappend(entry.values, value);
	}
	return entry;
}

/* A projection from rows that start with these columns to their records. */
Projection *
entry_prepare_record(TupleDesc desc)
{
	List *values = NIL;
	List *record;

	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			values = lappend(values, column_var(desc, i));
	}
	record = list_make1(expression_to_jsonb(values, column_names(desc)));
	return projection_create(record, ExecTypeFromExprList(record));
}

static void
make_record(void *arg)
{
	Recording *recording = arg;

	recording->record = projection_apply(recording->to_record, recording->row)->tts_values[0];
}

/* Give an entry the record of its first so many fields.  That lasts until the projection's next
 * use. */
void
entry_add_record(Quarantined *entry, Projection *to_record, TupleTableSlot *row, int shown)
{
	Recording recording = {to_record, row};

	/* jsonb refuses some escapes and huge numbers that json allows.  Such a row is shown as
	 * strings. */
	if (attempt(make_record, &recording) == NULL)
		entry->record = recording.record;
	else
		entry->record = DirectFunctionCall2(jsonb_object_two_arg,
											strings_to_array(list_copy_head(entry->names, shown)),
											strings_to_array(list_copy_head(entry->values, shown)));
}

/* The entry for a single row, under any settings.  Call in a short-lived memory context. */
Quarantined
entry_of_whole_row(TupleTableSlot *row, bool has_record)
{
	TupleDesc desc = row->tts_tupleDescriptor;
	int guc_level = NewGUCNestLevel();
	Quarantined entry;

	guc_use_portable_styles();
	entry = entry_of_row(row, desc);
	if (has_record)
		entry_add_record(&entry, entry_prepare_record(desc), row, list_length(entry.names));
	AtEOXact_GUC(false, guc_level);
	return entry;
}
