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

/* If jsonb cannot hold the row, show the entry's first so many fields as strings. */
static void
make_record_or_strings(Recording *recording, const Quarantined *entry, int shown)
{
	if (attempt(make_record, recording) != NULL)
		recording->record = DirectFunctionCall2(
			jsonb_object_two_arg, strings_to_array(list_copy_head(entry->names, shown)),
			strings_to_array(list_copy_head(entry->values, shown)));
}

/* Give an entry the record of its first so many fields.  That lasts until the projection's next
 * use. */
void
entry_add_record(Quarantined *entry, Projection *to_record, TupleTableSlot *row, int shown)
{
	Recording recording = {to_record, row};
	bool has_escapes = false;

	foreach_ptr(char, value, entry->values)
		has_escapes |= value != NULL && strstr(value, "\\u") != NULL;

	/* jsonb refuses some escapes that json allows. */
	if (has_escapes)
		make_record_or_strings(&recording, entry, shown);
	else
		make_record(&recording);
	entry->record = recording.record;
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
	{
		Recording recording = {entry_prepare_record(desc), row};

		/* The flow may have failed on the very value that jsonb refuses, such as a huge number. */
		make_record_or_strings(&recording, &entry, list_length(entry.names));
		entry.record = recording.record;
	}
	AtEOXact_GUC(false, guc_level);
	return entry;
}
