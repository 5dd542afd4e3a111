/*
 * The columns that the schemas of messages describe.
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
#include "util/desc.h"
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
				   list_length(record->members), title, record->name ? record->name : ""),
			errhint(DECLARE_HINT));
	foreach_ptr(SchemaField, field, record->members)
	{
		char *name = field_column_name(field->name, (int) strlen(field->name));

		if (*name == '\0')
			ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
					errmsg("a field of %s record \"%s\" has a blank name", title,
						   record->name ? record->name : ""),
					errhint(DECLARE_HINT));
		names = lappend(names, name + message_has_column(name));
	}

	/* This refuses names that clash. */
	(void) matcher_create(names);
	return names;
}

static const SchemaType *
without_field(const SchemaType *record, const char *name)
{
	SchemaType *copy = palloc(sizeof(SchemaType));

	*copy = *record;
	copy->members = NIL;
	foreach_ptr(SchemaField, field, record->members)
	{
		if (strcmp(field->name, name) != 0)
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
	return NULL;
}

/* The type that has the row's fields, if any does. */
static const SchemaType *
find_row_type(const SchemaType *type, const MessageOptions *options)
{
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
		return type_has_fields(type) ? without_field(type, DELETED_FIELD) : type;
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

static TupleDesc
describe_fields(const SchemaType *record, List *names, bool is_from_postgres)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(names));

	foreach_ptr(SchemaField, field, record->members)
	{
		int index = foreach_current_index(field);

		describe_column(desc, index, list_nth(names, index), field->type, is_from_postgres);
	}
	return desc;
}

/* One column for a value of this type. */
TupleDesc
columns_of_value(const char *name, const SchemaType *type)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);

	describe_column(desc, 0, name, type, false);
	return desc;
}

/* The columns of a descriptor, and then those of another that no field could confuse with them. */
TupleDesc
columns_add_unmatched(TupleDesc desc, TupleDesc more)
{
	const Matcher *matcher = matcher_create(column_names(desc));
	List *names = column_names(more);

	foreach_ptr(char, name, names)
	{
		if (matcher_find(matcher, name, (int) strlen(name)) >= 0)
			continue;
		if (desc->natts >= MaxHeapAttributeNumber - EXTRA_COUNT)
			ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
					errmsg("cannot make columns of more than %d fields", desc->natts),
					errhint(DECLARE_HINT));
		desc = columns_extend(desc, 1);
		column_copy(desc, desc->natts - 1, name, TupleDescAttr(more, foreach_current_index(name)));
	}
	return desc;
}

/* Do keys fill columns in all messages, and not only in tombstones? */
bool
columns_need_key(const MessageOptions *options)
{
	return message_format_has_fields(options->key_format) || options->key_column != NULL;
}

/* Add the columns that only keys fill.  The key's type is NULL if no schema describes it. */
static TupleDesc
add_key_columns(TupleDesc desc, const SchemaType *key, const MessageOptions *options)
{
	static const SchemaType text = {SCHEMA_STRING};
	static const SchemaType bytes = {SCHEMA_BYTES};
	const MessageFormatRoutine *format = options->key_format;

	if (format != NULL && !message_format_has_fields(format))
		key = format->value_type == BYTEAOID ? &bytes : &text;
	if (key == NULL)
		return desc;
	key = type_without_null(key);
	if (type_has_fields(key))
	{
		key = without_field(without_field(key, RECORD_FIELD), ROUTED_TABLE_FIELD);
		if (key->members == NIL)
			return desc;
		return columns_add_unmatched(
			desc, describe_fields(key, name_columns(key, options->format->title), false));
	}
	if (options->key_column == NULL || *options->key_column == '\0' ||
		message_has_column(options->key_column))
		return desc;
	return columns_add_unmatched(desc, columns_of_value(options->key_column, key));
}

/* The one column of a format that has no fields. */
TupleDesc
columns_of_raw_format(const MessageFormatRoutine *format)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, VALUE_COLUMN, format->value_type, -1, 0);
	return desc;
}

/* Parse a schema that columns are to be taken from.  It must be of a format that we have. */
KnownSchema
columns_parse_schema(const RegisteredSchema *schema)
{
	const MessageFormatRoutine *format = message_format_by_schema_type(schema->type);
	KnownSchema parsed = {0};
	const char *fault = format->parse_schema(&parsed, schema);

	if (parsed.root == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the registered schema is not valid: %s", fault),
				errhint("Register a valid %s schema.", format->title));
	return parsed;
}

/* Does it take the messages to tell which of the schema's types they have? */
bool
columns_have_choice(const KnownSchema *schema, const MessageOptions *options)
{
	return list_length(schema->records) > 1 && options->record == NULL && !options->is_debezium;
}

/*
 * The type of the values: the one that the option record names, or else one of those that have been
 * seen, by their names and with the schema's root first.
 */
const SchemaType *
columns_choose_type(const KnownSchema *schema, const MessageOptions *options, List *seen)
{
	/* With Debezium the option record may name the table instead. */
	if (schema->records != NIL && options->record != NULL && !options->is_debezium)
		return find_record(schema, options);
	if (strings_contain(seen, schema->root->name))
		return schema->root;
	foreach_ptr(char, name, seen)
	{
		foreach_ptr(SchemaType, record, schema->records)
		{
			if (strcmp(record->name, name) == 0)
				return record;
		}
	}
	return schema->root;
}

/* Does the type of a message's value describe a row, with the envelope that the options name? */
bool
columns_can_be_taken(const SchemaType *value, const MessageOptions *options)
{
	value = type_without_null(value);
	if (options->is_debezium && !options->is_flat)
		value = type_of_field(value, "after");
	return type_has_fields(value) ? value->members != NIL : !options->is_debezium;
}

/* Infer the columns from the types of values and of keys.  The second may be NULL. */
Inferred
columns_of_types(const SchemaType *value, const SchemaType *key, const MessageOptions *options)
{
	const SchemaType *source = type_of_field(type_without_null(value), "source");
	const SchemaType *row = find_row_type(value, options);
	Inferred result = {NULL};

	if (type_has_fields(row))
	{
		List *names = name_columns(row, options->format->title);

		result.desc = describe_fields(
			row, names, source != NULL && string_equal(source->name, POSTGRES_SOURCE));
		result.reader = shape_write_reader(row, names, options->is_debezium);
		if (row->name != NULL)
			result.records = list_make1(pstrdup(row->name));
	}
	else
		result =
			(Inferred){columns_of_value(VALUE_COLUMN, row), shape_write_reader(NULL, NIL, false)};
	result.desc = add_key_columns(result.desc, key, options);
	return result;
}
