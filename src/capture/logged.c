/*
 * Which columns a log holds, as its readers and its table change.
 *
 * The log's row type has an attribute for each, matched by name.  All callers have locked out the
 * table's writers.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "capture/buffer.h"
#include "capture/logged.h"
#include "capture/member.h"
#include "capture/trigger.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/row.h"
#include "util/value.h"

/* Add a column's name or, for a virtual generated one, the names of those it is computed from. */
static List *
add_stored_columns(List *names, Relation table, AttrNumber number)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), number - 1);
	Bitmapset *inputs = NULL;
	int member = -1;

	if (column->attisdropped)
		return names;
	if (column->attgenerated != ATTRIBUTE_GENERATED_VIRTUAL)
		return strings_add(names, NameStr(column->attname));
	pull_varattnos(build_generation_expression(table, number), 1, &inputs);
	while ((member = bms_next_member(inputs, member)) >= 0)
	{
		if (member + FirstLowInvalidHeapAttributeNumber > 0)
			names = add_stored_columns(names, table, member + FirstLowInvalidHeapAttributeNumber);
	}
	return names;
}

/* What must be logged for these columns, where number 0 stands for all of them. */
List *
logged_column_names(Oid relid, const Bitmapset *columns)
{
	Relation table = table_open(relid, AccessShareLock);
	List *names = NIL;

	for (int number = 1; number <= RelationGetNumberOfAttributes(table); number++)
	{
		if (bms_is_member(0, columns) || bms_is_member(number, columns))
			names = add_stored_columns(names, table, number);
	}
	table_close(table, NoLock);
	return names;
}

static char *
attribute_sql(Form_pg_attribute column)
{
	return psprintf("%s %s", quote_identifier(NameStr(column->attname)),
					column_type_sql(getBaseType(column->atttypid), -1, InvalidOid));
}

/* Return SQL for the attributes of a new log's row type.  Adding them later is quadratic. */
char *
logged_first_attributes(Oid relid, int needs, List *names)
{
	TupleDesc desc = relation_columns(relid);
	List *attributes = NIL;

	if (needs & NEED_WHOLE_ROWS)
		names = logged_column_names(relid, bms_make_singleton(0));
	foreach_ptr(char, name, names)
	{
		int column = column_index(desc, name);

		if (column >= 0)
			attributes = lappend(attributes, attribute_sql(TupleDescAttr(desc, column)));
	}
	return strings_join(attributes, ", ");
}

/* As text, the constant default that rows older than a column show; or NULL. */
char *
logged_value_in_older_rows(Oid root, const char *name)
{
	foreach_oid(member, member_list(root))
	{
		TupleDesc desc;
		Datum value;
		bool is_null;
		int index;

		if (get_rel_relkind(member) != RELKIND_RELATION)
			continue;
		desc = relation_columns(member);
		index = column_index(desc, name);
		value = getmissingattr(desc, index + 1, &is_null);
		return is_null ? NULL : value_to_text(value, TupleDescAttr(desc, index)->atttypid);
	}
	return NULL;
}

/*
 * Say up to which batch the log lacks a column, or with 0 that it does not.  The value is kept even
 * then, since the table forgets it in a rewrite.  The caller saves.
 */
void
logged_set_late_column(Source *source, const char *name, int64 last_batch, char *value)
{
	LateColumn *late = palloc(sizeof(LateColumn));

	*late = (LateColumn){pstrdup(name), last_batch, value};
	for (int i = list_length(source->late_columns) - 1; i >= 0; i--)
	{
		if (strcmp(((LateColumn *) list_nth(source->late_columns, i))->name, name) == 0)
			source->late_columns = list_delete_nth_cell(source->late_columns, i);
	}
	if (last_batch > 0 || value != NULL)
		source->late_columns = lappend(source->late_columns, late);
}

/*
 * Record a LateColumn for a new attribute, if needed.  Rows that were logged before it read as null
 * there, which is wrong if the column has a default or was retyped.
 */
static void
note_new_attribute(Source *source, const Log *log, Form_pg_attribute column, bool was_retyped)
{
	int64 last_batch = log_last_id(log);
	char *value = NULL;

	if (!was_retyped)
		value = logged_value_in_older_rows(source->relid, NameStr(column->attname));
	if (!was_retyped && value == NULL && !column->atthasdef && !column->attidentity &&
		get_typdefault(column->atttypid) == NULL)
		last_batch = 0;
	logged_set_late_column(source, NameStr(column->attname), last_batch, value);
}

/*
 * Give the log's row type an attribute for each column to be logged.  One that is no longer
 * wanted stays, and is left null, because a type can only ever have had 1600.
 *
 * Attributes have base types: a domain's later constraints must not stop old batches loading.
 */
static void
sync_row_type(Source *source, const Log *log, TupleDesc table_desc)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(log->row_type, -1);
	List *logged = column_names(desc);
	List *changes = NIL;
	SavedRole saved;

	role_enter_internal(&saved);
	guc_use_portable_styles();
	foreach_ptr(char, name, column_names(desc))
	{
		int column = column_index(table_desc, name);

		if (column >= 0 && getBaseType(TupleDescAttr(table_desc, column)->atttypid) ==
							   TupleDescAttr(desc, column_index(desc, name))->atttypid)
			continue;
		changes = lappend(changes, psprintf("DROP ATTRIBUTE %s CASCADE", quote_identifier(name)));
		logged = strings_remove(logged, name);
	}
	foreach_ptr(char, name, source->columns)
	{
		Form_pg_attribute column = TupleDescAttr(table_desc, column_index(table_desc, name));

		if (strings_contain(logged, name))
			continue;
		changes = lappend(changes, psprintf("ADD ATTRIBUTE %s", attribute_sql(column)));
		note_new_attribute(source, log, column, column_index(desc, name) >= 0);
	}
	if (changes != NIL)
	{
		/* A row logged before this must not be netted with its other form after. */
		buffer_end_netting(log);
		ddl_run_sql("ALTER TYPE %s %s", format_type_be_qualified(log->row_type),
					strings_join(changes, ", "));
	}
	role_leave(&saved);
}

/*
 * Log what the readers need of the table as it now is.  The caller has locked writers out.
 *
 * For a stream that is every column, since its query may change while rows are waiting.
 */
void
logged_sync_columns(Source *source)
{
	Relation table;
	Log log;

	if (!log_find(source->id, &log))
		return;
	buffer_flush_all();
	table = table_open(source->relid, AccessShareLock);
	source->needs = 0;
	source->columns = NIL;
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		source->needs |= reader->needs & ~NEED_FULL_REFRESH;
		foreach_ptr(char, name, reader->columns)
		{
			if (column_index(RelationGetDescr(table), name) >= 0)
				source->columns = strings_add(source->columns, name);
		}
	}
	if (source->needs & NEED_WHOLE_ROWS)
		source->columns = logged_column_names(source->relid, bms_make_singleton(0));
	sync_row_type(source, &log, RelationGetDescr(table));
	table_close(table, NoLock);

	CacheInvalidateRelcacheByRelid(log.table);
	source_save(source);
}

/* Drop a column's attribute.  If the table has a column of that name, it gets a new and empty one.
 */
void
logged_renew_column(Source *source, const char *name)
{
	SavedRole saved;
	Log log;

	if (!log_find(source->id, &log))
		return;
	buffer_flush_all();
	if (column_index(lookup_rowtype_tupdesc_copy(log.row_type, -1), name) >= 0)
	{
		role_enter_internal(&saved);
		ddl_run_sql("ALTER TYPE %s DROP ATTRIBUTE %s CASCADE",
					format_type_be_qualified(log.row_type), quote_identifier(name));
		role_leave(&saved);
	}
	logged_sync_columns(source);
}

/*
 * The table's column has just been dropped.  The same command may have added another of that name,
 * which must not get the old one's values.
 */
void
logged_drop_column(Source *source, const char *name)
{
	Log log;

	if (!log_find(source->id, &log))
		return;

	/* A view can only have read it as part of a whole row. */
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		if (reader->needs == NEED_DELTAS && strings_contain(reader->columns, name))
			capture_mark(source->id, MARK_REWRITTEN);
	}
	logged_renew_column(source, name);
}

static List *
rename_in(List *names, const char *from, const char *to)
{
	return strings_contain(names, from) ? strings_add(strings_remove(names, from), to) : names;
}

/* The table's column has just been renamed, under a lock that excludes everyone. */
void
logged_rename_column(Source *source, const char *from, const char *to)
{
	SavedRole saved;
	Log log;

	if (!log_find(source->id, &log) ||
		column_index(lookup_rowtype_tupdesc_copy(log.row_type, -1), from) < 0)
		return;
	role_enter_internal(&saved);
	ddl_run_sql("ALTER TYPE %s RENAME ATTRIBUTE %s TO %s", format_type_be_qualified(log.row_type),
				quote_identifier(from), quote_identifier(to));
	role_leave(&saved);

	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		reader->columns = rename_in(reader->columns, from, to);
		reader_save(reader);
	}
	foreach_ptr(LateColumn, late, source->late_columns)
	{
		if (strcmp(late->name, from) == 0)
			late->name = pstrdup(to);
	}
	logged_sync_columns(source);
}
