/*
 * The columns that a registered schema describes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "format/debezium/envelope.h"
#include "format/message/columns.h"
#include "format/message/extras.h"
#include "format/message/shape.h"
#include "format/value/decimal.h"
#include "util/compat.h"
#include "util/names.h"

#define DECLARE_HINT "Declare the columns with the option schema."
#define GEOMETRY_PREFIX "io.debezium.data.geometry."
#define POSTGRES_SOURCE "io.debezium.connector.postgresql.Source"

/* Some types cut a value short, and some read it by the settings or the objects of a database. */
static bool
is_portable(Oid type, const char *name)
{
	return type != NAMEOID && type != CHAROID && type != MONEYOID && type != ACLITEMOID &&
		   strncmp(name, "reg", strlen("reg")) != 0;
}

/* Find a type by name.  Anyone may have written the schema, so only the server's plain ones count.
 */
static Oid
find_builtin(const char *name)
{
	Oid type;
	char kind;

	if (strlen(name) >= NAMEDATALEN)
		return InvalidOid;
	type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
						   ObjectIdGetDatum(PG_CATALOG_NAMESPACE));
	kind = get_typtype(type);
	if (kind != TYPTYPE_BASE && kind != TYPTYPE_RANGE && kind != TYPTYPE_MULTIRANGE)
		return InvalidOid;
	return OidIsValid(get_array_type(type)) && is_portable(type, name) ? type : InvalidOid;
}

/* The column type and modifier for a scalar, or InvalidOid for any other type. */
static Oid
scalar_type(const SchemaType *type, int32 *typmod)
{
	static const Oid by_kind[SCHEMA_UNION + 1] = {
		[SCHEMA_NULL] = TEXTOID,   [SCHEMA_BOOLEAN] = BOOLOID, [SCHEMA_INT] = INT4OID,
		[SCHEMA_LONG] = INT8OID,   [SCHEMA_FLOAT] = FLOAT4OID, [SCHEMA_DOUBLE] = FLOAT8OID,
		[SCHEMA_BYTES] = BYTEAOID, [SCHEMA_STRING] = TEXTOID,  [SCHEMA_ENUM] = TEXTOID,
		[SCHEMA_FIXED] = BYTEAOID};
	Oid stated = type->sql_type ? find_builtin(type->sql_type) : InvalidOid;

	*typmod = -1;
	if (OidIsValid(stated))
		return stated;
	if (type->logical.kind == LOGICAL_DECIMAL)
		*typmod = decimal_make_typmod(type->logical.precision, type->logical.scale);
	if (type->logical.kind == LOGICAL_BITS)
	{
		if (type->logical.precision < 1 || type->logical.precision > MaxAttrSize * BITS_PER_BYTE)
			return VARBITOID;
		*typmod = type->logical.precision;
	}
	return OidIsValid(type->logical.type) ? type->logical.type : by_kind[type->kind];
}

/* The type for one of Debezium's structures, or else jsonb. */
static Oid
structure_type(const SchemaType *type, bool is_from_postgres)
{
	/* Another database's point may have a system of coordinates, which ours would lose. */
	if (is_from_postgres && string_equal(type->name, GEOMETRY_PREFIX "Point"))
		return POINTOID;
	if (string_equal(type->name, GEOMETRY_PREFIX "Circle"))
		return CIRCLEOID;
	return string_equal(type->name, GEOMETRY_PREFIX "Line") ? LINEOID : JSONBOID;
}

static void
describe_column(TupleDesc desc, int index, const char *name, const SchemaType *type,
				bool is_from_postgres)
{
	int32 typmod;
	Oid oid;

	type = type_without_null(type);
	if (type->kind != SCHEMA_ARRAY)
		oid = scalar_type(type, &typmod);
	else
		oid = get_array_type(scalar_type(type_without_null(type->items), &typmod));
	if (!OidIsValid(oid))
		oid = structure_type(type, is_from_postgres);
	TupleDescInitEntry(desc, (AttrNumber) (index + 1), name, oid, typmod, 0);
}

/*
 * Name a column for each field.  A name such as _offset, which we use ourselves, loses its
 * underscore, and matches the field all the same.
 */
static List *
name_columns(const SchemaType *record, const char *title)
{
	List *names = NIL;

	if (record->members == NIL ||
		list_length(record->members) > MaxHeapAttributeNumber - EXTRA_COUNT)
		ereport(
			ERROR,
			errcode(record->members ? ERRCODE_TOO_MANY_COLUMNS : ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot make columns of the %d fields of %s record \"%s\"",
				   list_length(record->members), title, record->name),
			errhint(DECLARE_HINT));
	foreach_ptr(SchemaField, field, record->members)
	{
		char *name = field_column_name(field->name, (int) strlen(field->name));

		if (*name == '\0')
			ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
					errmsg("a field of %s record \"%s\" has a blank name", title, record->name),
					errhint(DECLARE_HINT));
		names = lappend(names, name + message_has_column(name));
	}

	/* This refuses names that clash. */
	(void) matcher_create(names);
	return names;
}

static const SchemaType *
without_deleted_field(const SchemaType *record)
{
	SchemaType *copy = palloc(sizeof(SchemaType));

	*copy = *record;
	copy->members = NIL;
	foreach_ptr(SchemaField, field, record->members)
	{
		if (strcmp(field->name, DELETED_FIELD) != 0)
			copy->members = lappend(copy->members, field);
	}
	return copy;
}

/* Of a schema's several record types, the one that the option record names. */
static const SchemaType *
find_record(const KnownSchema *schema, const MessageOptions *options)
{
	foreach_ptr(SchemaType, record, schema->records)
	{
		if (message_is_of_type(options, record->name))
			return record;
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("the registered schema has no type \"%s\"", options->record),
			errdetail("Its main type is \"%s\".", schema->root->name),
			errhint("Give the option record the name of one of its types, or declare the columns "
					"with the option schema."));
}

/* The type that has the row's fields, if any does. */
static const SchemaType *
find_row_type(const KnownSchema *schema, const MessageOptions *options)
{
	const SchemaType *type = schema->root;

	/* With Debezium the option may name the table instead. */
	if (schema->records != NIL && options->record != NULL && !options->is_debezium)
		return find_record(schema, options);
	if (type->kind == SCHEMA_UNION && options->record != NULL)
	{
		List *branches = type->members;

		foreach_ptr(SchemaType, branch, branches)
		{
			if (branch->name != NULL && message_is_of_type(options, branch->name))
				type = branch;
		}
	}
	type = type_without_null(type);
	if (options->is_flat)
		return type_has_fields(type) ? without_deleted_field(type) : type;
	if (!options->is_debezium)
		return type;
	type = type_of_field(type, "after");
	if (!type_has_fields(type))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the registered schema is not that of Debezium's change events"),
				errdetail("It has no record in a field named \"after\"."),
				errhint("Leave out the option envelope, or make it 'debezium_flat'."));
	return type;
}

/*
 * Infer the columns from a schema of the options' format, and set the text for the option
 * reader_schema.
 */
TupleDesc
columns_of_schema(const RegisteredSchema *schema, const MessageOptions *options, char **reader)
{
	KnownSchema parsed = {0};
	const char *fault = options->format->parse_schema(&parsed, schema);
	const SchemaType *type = parsed.root;
	const SchemaType *source = type_of_field(type, "source");
	bool is_from_postgres = source != NULL && string_equal(source->name, POSTGRES_SOURCE);
	TupleDesc desc;
	List *names;

	if (type == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the registered schema is not valid: %s", fault),
				errhint("Register a valid %s schema.", options->format->title));
	type = find_row_type(&parsed, options);
	if (!type_has_fields(type))
	{
		desc = CreateTemplateTupleDesc(1);
		describe_column(desc, 0, VALUE_COLUMN, type, false);
		*reader = shape_write_reader(NULL, NIL);
		return desc;
	}
	names = name_columns(type, options->format->title);
	desc = CreateTemplateTupleDesc(list_length(names));
	foreach_ptr(SchemaField, field, type->members)
	{
		int index = foreach_current_index(field);

		describe_column(desc, index, list_nth(names, index), field->type, is_from_postgres);
	}
	*reader = shape_write_reader(type, names);
	return desc;
}
