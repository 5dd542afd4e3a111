/*
 * The Avro schema that a sink gives its rows.
 *
 * Every field may be null and defaults to that, so adding or dropping a column is a compatible
 * change.  What Avro has no type for is a string, with a property that names ours.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "format/avro/layout.h"
#include "format/avro/schema.h"
#include "format/value/decimal.h"
#include "format/value/wire.h"
#include "util/compat.h"
#include "util/names.h"

#define LOGICAL(base, name) "{\"type\":\"" base "\",\"logicalType\":\"" name "\"}"

typedef struct NativeType
{
	Oid type;
	AvroForm form;
	const char *schema;
} NativeType;

static const NativeType native_types[] = {
	{BOOLOID, FORM_BOOLEAN, "\"boolean\""},
	{INT2OID, FORM_INT, "{\"type\":\"int\",\"connect.type\":\"int16\"}"},
	{INT4OID, FORM_INT, "\"int\""},
	{INT8OID, FORM_LONG, "\"long\""},
	{FLOAT4OID, FORM_FLOAT, "\"float\""},
	{FLOAT8OID, FORM_DOUBLE, "\"double\""},
	{DATEOID, FORM_DATE, LOGICAL("int", "date")},
	{TIMEOID, FORM_TIME, LOGICAL("long", "time-micros")},
	{TIMESTAMPOID, FORM_TIMESTAMP, LOGICAL("long", "local-timestamp-micros")},
	{TIMESTAMPTZOID, FORM_TIMESTAMP, LOGICAL("long", "timestamp-micros")},
	{UUIDOID, FORM_STRING, LOGICAL("string", "uuid")},
	{BYTEAOID, FORM_BYTES, "\"bytes\""},
	{TEXTOID, FORM_STRING, "\"string\""}};

static const NativeType *
find_native(Oid type)
{
	for (size_t i = 0; i < lengthof(native_types); i++)
	{
		if (native_types[i].type == type)
			return &native_types[i];
	}
	return NULL;
}

static AvroForm
choose_form(AvroColumn *column, int32 typmod)
{
	Oid type = column->type;

	if (find_native(type) != NULL)
		return find_native(type)->form;
	if (type == NUMERICOID && decimal_read_typmod(typmod, &column->precision, &column->scale) &&
		decimal_make_typmod(column->precision, column->scale) >= 0)
		return FORM_DECIMAL;
	if (type == JSONOID || type == JSONBOID || type_is_rowtype(type) || type_is_array(type))
		return FORM_JSON;
	return FORM_STRING;
}

static AvroColumn *
describe_column(Form_pg_attribute attribute)
{
	AvroColumn *column = palloc0(sizeof(AvroColumn));
	int32 typmod = attribute->atttypmod;

	column->name = pstrdup(NameStr(attribute->attname));
	column->name_length = (int) strlen(column->name);
	column->type = getBaseTypeAndTypmod(attribute->atttypid, &typmod);
	column->is_array = type_is_array(column->type);
	if (column->is_array)
		column->type = getBaseTypeAndTypmod(get_element_type(column->type), &typmod);
	column->form = choose_form(column, typmod);
	input_init(&column->input, column->type, -1);
	return column;
}

/* A list of AvroColumns. */
List *
avro_layout(TupleDesc desc)
{
	List *columns = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			columns = lappend(columns, describe_column(TupleDescAttr(desc, i)));
	}
	return columns;
}

static bool
is_name_character(char c)
{
	return !IS_HIGHBIT_SET(c) && (isalnum((uint8) c) || c == '_');
}

/*
 * Make a valid Avro name by putting underscores for other characters.  With has_parts, dots stay
 * and double quotes go.
 */
static char *
make_name(const char *name, bool has_parts)
{
	bool is_at_start = true;
	StringInfoData result;

	initStringInfo(&result);
	for (const char *c = name; *c != '\0'; c += pg_encoding_mblen(GetDatabaseEncoding(), c))
	{
		bool ends_part = has_parts && *c == '.' && !is_at_start;

		if (is_at_start && isdigit((uint8) *c))
			appendStringInfoChar(&result, '_');
		if (*c != '"' || !has_parts)
		{
			appendStringInfoChar(&result, ends_part || is_name_character(*c) ? *c : '_');
			is_at_start = ends_part;
		}
	}
	if (is_at_start)
		appendStringInfoChar(&result, '_');
	return result.data;
}

/* The full name of the schema. */
char *
avro_layout_name(const char *record, bool is_key)
{
	char *name = make_name(record, true);
	const char *dot = strrchr(name, '.');

	return psprintf("%s%s%s", name, avro_is_primitive_name(dot ? dot + 1 : name) ? "_" : "",
					is_key ? "_key" : "");
}

/* The name of a type in pg_catalog, which every database has; or NULL. */
static char *
builtin_name(Oid type)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	Form_pg_type form;
	char *name;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type);
	form = (Form_pg_type) GETSTRUCT(tuple);
	name = form->typnamespace == PG_CATALOG_NAMESPACE ? pstrdup(NameStr(form->typname)) : NULL;
	ReleaseSysCache(tuple);
	return name;
}

static void
put_property(StringInfo out, const char *name, const char *value)
{
	if (value == NULL)
		return;
	appendStringInfo(out, ",\"%s\":", name);
	escape_json(out, value);
}

static void
put_type(StringInfo out, const AvroColumn *column)
{
	if (find_native(column->type) != NULL)
		appendStringInfoString(out, find_native(column->type)->schema);
	else if (column->form == FORM_DECIMAL)
		appendStringInfo(
			out, "{\"type\":\"bytes\",\"logicalType\":\"decimal\",\"precision\":%d,\"scale\":%d}",
			column->precision, column->scale);
	else
	{
		appendStringInfoString(out, "{\"type\":\"string\"");
		put_property(out, "logicalType", column->form == FORM_JSON ? "json" : NULL);
		put_property(out, TYPE_PROPERTY, builtin_name(column->type));
		appendStringInfoChar(out, '}');
	}
}

static void
put_field(StringInfo out, const AvroColumn *column, const char *name)
{
	appendStringInfo(out, "{\"name\":\"%s\",\"type\":[\"null\",%s", name,
					 column->is_array ? "{\"type\":\"array\",\"items\":[\"null\"," : "");
	put_type(out, column);
	appendStringInfo(out, "%s],\"default\":null", column->is_array ? "]}" : "");
	put_property(out, COLUMN_PROPERTY, strcmp(name, column->name) != 0 ? column->name : NULL);
	appendStringInfoChar(out, '}');
}

/*
 * Write the schema.  A column whose name is valid in Avro keeps it, and the others get underscores
 * until theirs are unique.
 */
char *
avro_layout_schema(const char *name, List *columns, bool is_key)
{
	List *taken = is_key ? list_make1(RECORD_FIELD) : NIL;
	List *own_names = NIL;
	StringInfoData out;

	foreach_ptr(AvroColumn, column, columns)
		own_names = lappend(own_names, unconstify(char *, column->name));
	initStringInfo(&out);
	appendStringInfo(&out, "{\"type\":\"record\",\"name\":\"%s\",\"fields\":[%s", name,
					 is_key ? "{\"name\":\"" RECORD_FIELD "\",\"type\":\"string\"}" : "");
	foreach_ptr(AvroColumn, column, columns)
	{
		char *field = make_name(column->name, false);

		while (strings_contain(taken, field) ||
			   (strcmp(field, column->name) != 0 && strings_contain(own_names, field)))
			field = psprintf("%s_", field);
		if (taken != NIL)
			appendStringInfoChar(&out, ',');
		taken = lappend(taken, field);
		put_field(&out, column, field);
	}
	appendStringInfoString(&out, "]}");
	return out.data;
}
