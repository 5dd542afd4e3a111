/*
 * Converting between the columns of a catalog table and the members of its struct.
 *
 * To add a column, add it to the table in the install and update scripts, add its member to the
 * struct, and add one line to the table's CatalogColumns.  A description that does not match its
 * table or its struct raises an error before any row is read or written.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "catalog/column.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

static const struct
{
	Oid type;
	size_t member_size;
} layouts[] = {
	[COLUMN_BOOL] = {BOOLOID, sizeof(bool)},
	[COLUMN_CHAR] = {CHAROID, sizeof(char)},
	[COLUMN_ENUM] = {CHAROID, sizeof(int)},
	[COLUMN_INT32] = {INT4OID, sizeof(int32)},
	[COLUMN_INT64] = {INT8OID, sizeof(int64)},
	[COLUMN_FLOAT8] = {FLOAT8OID, sizeof(double)},
	[COLUMN_TIME] = {TIMESTAMPTZOID, sizeof(int64)},
	[COLUMN_OID] = {OIDOID, sizeof(Oid)},
	[COLUMN_NAMED_OID] = {InvalidOid, sizeof(Oid)},
	[COLUMN_TEXT] = {TEXTOID, sizeof(void *)},
	[COLUMN_STRINGS] = {TEXTARRAYOID, sizeof(void *)},
	[COLUMN_INTEGERS] = {INT4ARRAYOID, sizeof(void *)},
	[COLUMN_INT64S] = {INT8ARRAYOID, sizeof(void *)},
	[COLUMN_JSONB] = {JSONBOID, sizeof(Datum)},
	[COLUMN_BYTEA] = {BYTEAOID, sizeof(Datum)},
};

static bool
column_matches(const CatalogColumn *column, Form_pg_attribute attribute)
{
	if (strcmp(column->name, NameStr(attribute->attname)) != 0 ||
		column->is_nullable == attribute->attnotnull)
		return false;
	if (column->type == COLUMN_CUSTOM)
		return column->size == column->codec->member_size &&
			   attribute->atttypid == column->codec->type;
	if (column->size != layouts[column->type].member_size)
		return false;

	/* The extension's own types have no fixed OIDs. */
	if (column->type == COLUMN_NAMED_OID)
		return attribute->atttypid >= FirstNormalObjectId && attribute->attbyval &&
			   attribute->attlen == sizeof(Oid);
	return attribute->atttypid == layouts[column->type].type;
}

static void
report_mismatch(const CatalogTable *table, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("table %s.%s does not have the columns that dlt expects", INTERNAL_SCHEMA,
				   table->name),
			errdetail_internal("%s", detail));
}

/*
 * Raise an error unless the description fits the real table, whose descriptor is the relcache's.
 *
 * The relcache keeps a descriptor for as long as the table's columns stay the same.  So we hold a
 * reference to the one that has passed, as the type cache does, and it need not be checked again.
 */
void
column_check_all(CatalogTable *table, TupleDesc desc)
{
	bool may_differ = table->is_read_by_any_version && desc->natts <= MAX_CATALOG_COLUMNS;

	if (desc == table->checked_desc)
		return;
	Assert(table->column_count <= MAX_CATALOG_COLUMNS && desc->tdrefcount > 0);
	if (desc->natts != table->column_count && (!may_differ || extension_is_current()))
		report_mismatch(
			table, psprintf("It has %d columns instead of %d.", desc->natts, table->column_count));
	for (int i = 0; i < Min(desc->natts, table->column_count); i++)
	{
		if (!column_matches(&table->columns[i], TupleDescAttr(desc, i)))
			report_mismatch(table,
							psprintf("Column \"%s\" differs in its place, type or nullability.",
									 table->columns[i].name));
	}

	/* Another version's table has passed only for reading. */
	if (desc->natts != table->column_count)
		return;
	if (table->checked_desc != NULL)
	{
		table->checked_desc->tdrefcount--;
		if (table->checked_desc->tdrefcount == 0)
			FreeTupleDesc(table->checked_desc);
	}
	table->checked_desc = desc;
	desc->tdrefcount++;
}

/* The elements of a bigint[], or with 0 none.  The result is never NULL, so it can be enlarged. */
int64 *
int64s_from_array(Datum array, int *length)
{
	Datum *values = NULL;
	int64 *numbers;

	*length = 0;
	if (array == (Datum) 0)
		return palloc(0);
	deconstruct_array(DatumGetArrayTypeP(array), INT8OID, sizeof(int64), FLOAT8PASSBYVAL,
					  TYPALIGN_DOUBLE, &values, NULL, length);
	numbers = palloc(sizeof(int64) * *length);
	for (int i = 0; i < *length; i++)
		numbers[i] = DatumGetInt64(values[i]);
	return numbers;
}

/* Returns 0 for no numbers, since an empty array is stored as null. */
Datum
int64s_to_array(const int64 *numbers, int length)
{
	Datum *values;

	if (length == 0)
		return (Datum) 0;
	values = palloc(sizeof(Datum) * length);
	for (int i = 0; i < length; i++)
		values[i] = Int64GetDatum(numbers[i]);
	return PointerGetDatum(
		construct_array(values, length, INT8OID, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

static List *
integers_from_array(Datum array)
{
	List *integers = NIL;
	Datum *values;
	int length;

	deconstruct_array(DatumGetArrayTypeP(array), INT4OID, sizeof(int32), true, TYPALIGN_INT,
					  &values, NULL, &length);
	for (int i = 0; i < length; i++)
		integers = lappend_int(integers, DatumGetInt32(values[i]));
	return integers;
}

static Datum
integers_to_array(List *integers)
{
	Datum *values = palloc(sizeof(Datum) * list_length(integers));

	for (int i = 0; i < list_length(integers); i++)
		values[i] = Int32GetDatum(list_nth_int(integers, i));
	return PointerGetDatum(
		construct_array(values, list_length(integers), INT4OID, sizeof(int32), true, TYPALIGN_INT));
}

/* Set the column's member in a struct that was zeroed.  Copies go in the current memory context. */
void
column_load(const CatalogColumn *column, Datum value, bool is_null, void *row)
{
	void *member = (char *) row + column->offset;

	if (is_null)
		value = (Datum) 0;
	switch (column->type)
	{
		case COLUMN_BOOL:
			*(bool *) member = DatumGetBool(value);
			break;
		case COLUMN_CHAR:
			*(char *) member = DatumGetChar(value);
			break;
		case COLUMN_ENUM:
			*(int *) member = (unsigned char) DatumGetChar(value);
			break;
		case COLUMN_INT32:
			*(int32 *) member = is_null ? (int32) column->null_value : DatumGetInt32(value);
			break;
		case COLUMN_INT64:
		case COLUMN_TIME:
			*(int64 *) member = is_null ? column->null_value : DatumGetInt64(value);
			break;
		case COLUMN_FLOAT8:
			*(double *) member = is_null ? 0 : DatumGetFloat8(value);
			break;
		case COLUMN_OID:
		case COLUMN_NAMED_OID:
			*(Oid *) member = DatumGetObjectId(value);
			break;
		case COLUMN_TEXT:
			*(char **) member = is_null ? NULL : TextDatumGetCString(value);
			break;
		case COLUMN_STRINGS:
			*(List **) member = is_null ? NIL : strings_from_array(value);
			break;
		case COLUMN_INTEGERS:
			*(List **) member = is_null ? NIL : integers_from_array(value);
			break;
		case COLUMN_INT64S:
			*(int64 **) member =
				int64s_from_array(value, (int *) ((char *) row + column->length_offset));
			break;
		case COLUMN_JSONB:
		case COLUMN_BYTEA:
			*(Datum *) member = value;
			break;
		case COLUMN_CUSTOM:
			if (!is_null)
				column->codec->load(value, member);
			break;
	}
}

/* The column's value for a struct. */
Datum
column_store(const CatalogColumn *column, const void *row, bool *is_null)
{
	const void *member = (const char *) row + column->offset;
	Datum reference = (Datum) 0;

	*is_null = false;
	switch (column->type)
	{
		case COLUMN_BOOL:
			return BoolGetDatum(*(const bool *) member);
		case COLUMN_CHAR:
			return CharGetDatum(*(const char *) member);
		case COLUMN_ENUM:
			return CharGetDatum((char) *(const int *) member);
		case COLUMN_INT32:
			*is_null = column->is_nullable && *(const int32 *) member == column->null_value;
			return Int32GetDatum(*(const int32 *) member);
		case COLUMN_INT64:
		case COLUMN_TIME:
			*is_null = column->is_nullable && *(const int64 *) member == column->null_value;
			return Int64GetDatum(*(const int64 *) member);
		case COLUMN_FLOAT8:
			return Float8GetDatum(*(const double *) member);
		case COLUMN_OID:
		case COLUMN_NAMED_OID:
			return ObjectIdGetDatum(*(const Oid *) member);
		case COLUMN_TEXT:
			if (*(char *const *) member != NULL)
				reference = CStringGetTextDatum(*(char *const *) member);
			break;
		case COLUMN_STRINGS:
			if (*(List *const *) member != NIL)
				reference = strings_to_array(*(List *const *) member);
			break;
		case COLUMN_INTEGERS:
			if (*(List *const *) member != NIL)
				reference = integers_to_array(*(List *const *) member);
			break;
		case COLUMN_INT64S:
			reference =
				int64s_to_array(*(int64 *const *) member,
								*(const int *) ((const char *) row + column->length_offset));
			break;
		case COLUMN_JSONB:
		case COLUMN_BYTEA:
			reference = *(const Datum *) member;
			break;
		case COLUMN_CUSTOM:
			reference = column->codec->store(member);
			break;
	}

	/* No executor checks these rows, and a dump that had such a null could not be restored. */
	*is_null = reference == (Datum) 0;
	if (*is_null && !column->is_nullable)
		elog(ERROR, "null value for catalog column \"%s\"", column->name);
	return reference;
}
