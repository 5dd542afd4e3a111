/*
 * The columns that an Avro schema describes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "format/message/columns.h"
#include "format/message/envelope.h"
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

/* Anyone may have written the schema, so it gets no type but the server's own plain ones. */
static Oid
find_builtin(const char *name)
{
	Oid type = strlen(name) >= NAMEDATALEN ?
				   InvalidOid :
				   GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
								   ObjectIdGetDatum(PG_CATALOG_NAMESPACE));
	char kind = get_typtype(type);

	return (kind == TYPTYPE_BASE || kind == TYPTYPE_RANGE || kind == TYPTYPE_MULTIRANGE) &&
				   OidIsValid(get_array_type(type)) && is_portable(type, name) ?
			   type :
			   InvalidOid;
}

/* InvalidOid if it is no scalar. */
static Oid
scalar_type(const AvroType *type, int32 *typmod)
{
	static const Oid by_kind[AVRO_UNION + 1] = {
		[AVRO_NULL] = TEXTOID,	 [AVRO_BOOLEAN] = BOOLOID, [AVRO_INT] = INT4OID,
		[AVRO_LONG] = INT8OID,	 [AVRO_FLOAT] = FLOAT4OID, [AVRO_DOUBLE] = FLOAT8OID,
		[AVRO_BYTES] = BYTEAOID, [AVRO_STRING] = TEXTOID,  [AVRO_ENUM] = TEXTOID,
		[AVRO_FIXED] = BYTEAOID};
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
structure_type(const AvroType *type, bool is_from_postgres)
{
	/* Another database's point may have a system of coordinates, which ours would lose. */
	if (is_from_postgres && string_equal(type->name, GEOMETRY_PREFIX "Point"))
		return POINTOID;
	if (string_equal(type->name, GEOMETRY_PREFIX "Circle"))
		return CIRCLEOID;
	return string_equal(type->name, GEOMETRY_PREFIX "Line") ? LINEOID : JSONBOID;
}

static void
describe_column(TupleDesc desc, int index, const char *name, const AvroType *type,
				bool is_from_postgres)
{
	int32 typmod;
	Oid oid;

	type = avro_without_null(type);
	if (type->kind != AVRO_ARRAY)
		oid = scalar_type(type, &typmod);
	else
		oid = get_array_type(scalar_type(avro_without_null(type->items), &typmod));
	if (!OidIsValid(oid))
		oid = structure_type(type, is_from_postgres);
	TupleDescInitEntry(desc, (AttrNumber) (index + 1), name, oid, typmod, 0);
}

/* A name that we use ourselves loses its underscore, and matches the field all the same. */
static List *
name_columns(const AvroType *record)
{
	List *names = NIL;

	if (record->members == NIL ||
		list_length(record->members) > MaxHeapAttributeNumber - EXTRA_COUNT)
		ereport(
			ERROR,
			errcode(record->members ? ERRCODE_TOO_MANY_COLUMNS : ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot make columns of the %d fields of Avro record \"%s\"",
				   list_length(record->members), record->name),
			errhint(DECLARE_HINT));
	foreach_ptr(AvroField, field, record->members)
	{
		char *name = field_column_name(field->name, (int) strlen(field->name));

		if (*name == '\0')
			ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
					errmsg("a field of Avro record \"%s\" has a blank name", record->name),
					errhint(DECLARE_HINT));
		names = lappend(names, name + message_has_column(name));
	}

	/* This refuses names that clash. */
	(void) matcher_create(names);
	return names;
}

static const AvroType *
without_deleted_field(const AvroType *record)
{
	AvroType *copy = palloc(sizeof(AvroType));

	*copy = *record;
	copy->members = NIL;
	foreach_ptr(AvroField, field, record->members)
	{
		if (strcmp(field->name, DELETED_FIELD) != 0)
			copy->members = lappend(copy->members, field);
	}
	return copy;
}

/* The type that has the row's fields, if any does. */
static const AvroType *
find_row_type(const AvroType *type, const MessageOptions *options)
{
	foreach_ptr(AvroType, branch, type->kind == AVRO_UNION && options->record ? type->members : NIL)
	{
		if (branch->name != NULL && message_is_of_type(options, branch->name))
			type = branch;
	}
	type = avro_without_null(type);
	if (options->is_flat)
		return avro_has_fields(type) ? without_deleted_field(type) : type;
	if (options->is_debezium && !avro_has_fields(type = avro_field_type(type, "after")))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the registered schema is not that of Debezium's change events"),
				errdetail("It has no record in a field named \"after\"."),
				errhint("Leave out the option envelope, or make it 'debezium_flat'."));
	return type;
}

TupleDesc
avro_columns(const RegisteredSchema *schema, const MessageOptions *options, char **reader)
{
	char *fault;
	const AvroType *type = avro_parse_schema(schema->text, schema->references, &fault);
	const AvroType *source = avro_field_type(type, "source");
	bool is_from_postgres = source != NULL && string_equal(source->name, POSTGRES_SOURCE);
	TupleDesc desc;
	List *names;

	if (type == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the registered schema is not valid: %s", fault),
				errhint("Register a valid Avro schema."));
	if (!avro_has_fields(type = find_row_type(type, options)))
	{
		desc = CreateTemplateTupleDesc(1);
		describe_column(desc, 0, VALUE_COLUMN, type, false);
		*reader = shape_write_reader(NULL, NIL);
		return desc;
	}
	names = name_columns(type);
	desc = CreateTemplateTupleDesc(list_length(names));
	foreach_ptr(AvroField, field, type->members)
	{
		int index = foreach_current_index(field);

		describe_column(desc, index, list_nth(names, index), field->type, is_from_postgres);
	}
	*reader = shape_write_reader(type, names);
	return desc;
}
