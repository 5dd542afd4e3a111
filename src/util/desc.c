/*
 * The columns of tuple descriptors.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "util/compat.h"
#include "util/desc.h"

/* Return the index of the named column, counted from 0, or -1 if there is none. */
int
column_index(TupleDesc desc, const char *name)
{
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (!column->attisdropped && strcmp(NameStr(column->attname), name) == 0)
			return i;
	}
	return -1;
}

List *
column_names(TupleDesc desc)
{
	List *names = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			names = lappend(names, pstrdup(NameStr(TupleDescAttr(desc, i)->attname)));
	}
	return names;
}

/* A type as CREATE TABLE takes it. */
char *
column_type_sql(Oid type, int32 typmod, Oid collation)
{
	char *sql =
		format_type_extended(type, typmod, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);

	if (OidIsValid(collation) && collation != get_typcollation(type))
		return psprintf("%s COLLATE %s", sql, generate_collation_name(collation));
	return sql;
}

/* Give column index (from 0) of a descriptor the type and collation of another column. */
void
column_copy(TupleDesc to, int index, const char *name, Form_pg_attribute from)
{
	TupleDescInitEntry(to, index + 1, name, from->atttypid, from->atttypmod, 0);
	TupleDescInitEntryCollation(to, index + 1, from->attcollation);
}

/* Like column_copy(), but a domain is replaced by its base type. */
void
column_copy_base(TupleDesc to, int index, const char *name, Form_pg_attribute from)
{
	int32 typmod = from->atttypmod;
	Oid type = getBaseTypeAndTypmod(from->atttypid, &typmod);

	TupleDescInitEntry(to, index + 1, name, type, typmod, 0);
	TupleDescInitEntryCollation(to, index + 1, from->attcollation);
}

TupleDesc
columns_first(TupleDesc desc, int count)
{
	TupleDesc first = CreateTemplateTupleDesc(count);

	for (int i = 0; i < count; i++)
		TupleDescCopyEntry(first, i + 1, desc, i + 1);
	return first;
}

/* A copy of the descriptor with room for more columns, which the caller fills in. */
TupleDesc
columns_extend(TupleDesc desc, int extra)
{
	TupleDesc extended = CreateTemplateTupleDesc(desc->natts + extra);

	for (int i = 0; i < desc->natts; i++)
		TupleDescCopyEntry(extended, i + 1, desc, i + 1);
	return extended;
}

/* Return a copy of the descriptor with more columns, which are unnamed and of type bigint. */
TupleDesc
columns_add_int64(TupleDesc desc, int extra)
{
	TupleDesc extended = columns_extend(desc, extra);

	for (int i = desc->natts; i < extended->natts; i++)
		TupleDescInitEntry(extended, (AttrNumber) (i + 1), NULL, INT8OID, -1, 0);
	return extended;
}

/* The columns of a descriptor, and then those of another whose names are new. */
TupleDesc
columns_merge(TupleDesc desc, TupleDesc more)
{
	foreach_ptr(char, name, column_names(more))
	{
		if (column_index(desc, name) >= 0)
			continue;
		desc = columns_extend(desc, 1);
		column_copy(desc, desc->natts - 1, name, TupleDescAttr(more, column_index(more, name)));
	}
	return desc;
}
