/*
 * Adapting a message's value to the type of its column.
 *
 * Some values mean nothing until their column is known: a count that has no unit, bytes that may be
 * text or bits, and an object that stands for a point.  Each is rewritten here as its column's type
 * would write it, and is then converted like any other.  Its meaning comes from its schema, from an
 * option or from the column's declaration, and never from its size.
 *
 * Throughout, a function returns false if the value cannot be read.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "format/debezium/envelope.h"
#include "format/debezium/literal.h"
#include "format/document/translate.h"
#include "format/message/adapt.h"
#include "format/value/bounds.h"
#include "format/value/decimal.h"
#include "format/value/json.h"
#include "format/value/matcher.h"
#include "format/value/number.h"
#include "format/value/utf8.h"
#include "util/names.h"

/* Debezium sends a time or a timestamp of up to this precision in milliseconds. */
#define MILLIS_PRECISION 3

/* The default of Debezium's money.fraction.digits. */
#define MONEY_SCALE 2

/* Each level of a nested value is parsed anew, so their number is bounded. */
#define MAX_ADAPTED_DEPTH 32

typedef enum Target
{
	TARGET_BOOLEAN,
	TARGET_NUMBER, /* an integer or a float */
	TARGET_TEXT,
	TARGET_SHORT_TEXT, /* name or "char", whose input functions cut a value short */
	TARGET_JSON,
	TARGET_DECIMAL, /* numeric or money */
	TARGET_TEMPORAL,
	TARGET_BYTEA,
	TARGET_BITS,
	TARGET_GEOMETRY,
	TARGET_HSTORE,
	TARGET_ARRAY,
	TARGET_COMPOSITE,
	TARGET_OTHER
} Target;

struct Adapter
{
	Target target;
	const Converter *column;
	bool comes_as_bytes; /* as a string from Debezium, it can only be the bytes of its text */
	Adapter *element;
	List *attributes; /* their adapters */
	List *keys;		  /* their names, as field_key() gives them */
};

static bool
is_hstore(Oid type)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	bool result;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type);
	result = strcmp(NameStr(((Form_pg_type) GETSTRUCT(tuple))->typname), "hstore") == 0;
	ReleaseSysCache(tuple);
	return result;
}

static Target
find_target(const Converter *column)
{
	switch (column->type)
	{
		case BOOLOID:
			return TARGET_BOOLEAN;
		case NUMERICOID:
		case MONEYOID:
			return TARGET_DECIMAL;
		case DATEOID:
		case TIMEOID:
		case TIMETZOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case INTERVALOID:
			return TARGET_TEMPORAL;
		case NAMEOID:
		case CHAROID:
			return TARGET_SHORT_TEXT;
		case BYTEAOID:
			return TARGET_BYTEA;
		case BITOID:
		case VARBITOID:
			return TARGET_BITS;
		case POINTOID:
		case LINEOID:
		case LSEGOID:
		case BOXOID:
		case PATHOID:
		case POLYGONOID:
		case CIRCLEOID:
			return TARGET_GEOMETRY;
	}
	if (column->family == FAMILY_INTEGER || column->family == FAMILY_NUMBER)
		return TARGET_NUMBER;
	if (column->family == FAMILY_TEXT)
		return TARGET_TEXT;
	if (column->family == FAMILY_JSON)
		return TARGET_JSON;
	if (column->element != NULL)
		return TARGET_ARRAY;
	if (column->desc != NULL)
		return TARGET_COMPOSITE;
	return is_hstore(column->type) ? TARGET_HSTORE : TARGET_OTHER;
}

/*
 * With include.unknown.datatypes, Debezium sends the text of a type that it does not know as bytes.
 * The text of an array, a row or a range is never valid base64, and it knows none of the others.
 */
static bool
comes_as_bytes(Oid type)
{
	return type_is_array(type) || type_is_rowtype(type) || type_is_range(type) ||
		   type_is_multirange(type) || type == TSQUERYOID || type == JSONPATHOID ||
		   type == PG_LSNOID || type == PG_SNAPSHOTOID || type == TXID_SNAPSHOTOID ||
		   type == TIDOID || type == XIDOID || type == XID8OID || type == CIDOID;
}

Adapter *
adapter_create(const Converter *column)
{
	Adapter *self = palloc0(sizeof(Adapter));

	if (column->base != NULL)
		column = column->base;
	self->column = column;
	self->target = find_target(column);
	self->comes_as_bytes = comes_as_bytes(column->type);
	if (self->target == TARGET_ARRAY)
		self->element = adapter_create(column->element);
	for (int i = 0; self->target == TARGET_COMPOSITE && i < column->desc->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(column->desc, i)->attname);

		if (column->attributes[i] == NULL)
			continue;
		self->attributes = lappend(self->attributes, adapter_create(column->attributes[i]));
		self->keys = lappend(self->keys, field_key(name, (int) strlen(name)));
	}
	return self;
}

/* False if adapt_field() would leave every value of plain JSON as it is. */
bool
adapter_is_needed(const Adapter *self, const MessageOptions *options)
{
	if (self->target == TARGET_ARRAY)
		return adapter_is_needed(self->element, options);
	if (self->column->type == NUMERICOID)
		return options->decimal_encoding == WIRE_BASE64;
	return self->target != TARGET_BOOLEAN && self->target != TARGET_NUMBER &&
		   self->target != TARGET_TEXT && self->target != TARGET_JSON &&
		   self->target != TARGET_OTHER;
}

static bool
in_doubt(Adapting *state, const char *doubt)
{
	state->doubt = doubt;
	return false;
}

/* Replace the field by a string.  The text is NULL if there is none to be had. */
static bool
set_string(Field *field, const char *text)
{
	StringInfoData json;

	if (text == NULL)
		return false;
	initStringInfo(&json);
	json_put_string(&json, text, (int) strlen(text));
	json_set_field(field, json.data, json.len);
	return true;
}

/* Avro promotes bytes to a string of UTF-8. */
static bool
set_text_of_bytes(Field *field, Slice bytes)
{
	return utf8_to_server(&bytes.data, &bytes.length) == NULL &&
		   set_string(field, pnstrdup(bytes.data, bytes.length));
}

static bool
set_bytes(Field *field, const Logical *logical, Slice bytes)
{
	StringInfoData json;

	initStringInfo(&json);
	if (!logical_put_bytes(&json, logical, bytes.data, bytes.length))
		return false;
	json_set_field(field, json.data, json.len);
	return true;
}

/* Is it a value of Debezium's, whose schema gives no more than its type on the wire? */
static bool
has_lost_its_type(const Adapting *state, const SchemaType *type)
{
	return state->options->is_debezium && state->options->format->drops_connect_types &&
		   type != NULL && type->logical.kind == LOGICAL_NONE;
}

/* How many of a plain number make a second in this column, or 0 if nothing says. */
static int64
find_unit(const Converter *column, const Adapting *state, Typing typing)
{
	int32 precision = column->input.typmod;

	if (column->type == INTERVALOID)
		return typing == TYPING_BY_COLUMN ? MICROS : 0;
	if (state->options->timestamp_unit != 0 || typing != TYPING_BY_COLUMN || precision < 0)
		return state->options->timestamp_unit;
	if (precision > MILLIS_PRECISION ||
		(column->type == TIMEOID && state->event != NULL && envelope_is_from_mysql(state->event)))
		return MICROS;
	return MILLIS;
}

/* Rewrite a plain number as the date or time that it counts since 1970 or midnight. */
static bool
adapt_count(const Converter *column, Adapting *state, Typing typing, Field *field)
{
	Logical logical = {LOGICAL_DATE};
	StringInfoData json;
	int64 count;

	/* Only Debezium is known to count days; elsewhere 20260304 is a date as it stands. */
	if (column->type == DATEOID && typing != TYPING_BY_COLUMN)
		return true;
	if (column->type == TIMETZOID || !number_to_int64(field->value, field->length, &count))
		return false;
	if (column->type != DATEOID)
	{
		logical.kind = column->family == FAMILY_DATE ? LOGICAL_INSTANT : LOGICAL_TIME;
		logical.per_second = find_unit(column, state, typing);

		/* Zero is the same in any unit. */
		if (logical.per_second == 0 && count == 0)
			logical.per_second = MICROS;
		if (logical.per_second == 0 && typing == TYPING_BY_COLUMN)
			return in_doubt(state, "is ambiguous without timestamp_unit or a precision");
		if (logical.per_second == 0)
			return false;
	}
	initStringInfo(&json);
	logical_put_integer(&json, &logical, count);
	json_set_field(field, json.data, json.len);
	return field->kind == FIELD_STRING;
}

static bool
adapt_temporal(const Converter *column, Adapting *state, Typing typing, const SchemaType *type,
			   Field *field)
{
	const char *remote;

	if (field->kind == FIELD_NUMBER && column->type == DATEOID && has_lost_its_type(state, type))
		return in_doubt(state, "is a number, and its schema does not say that it counts days");

	/* A count that has a unit of its own is still a number only if it is out of range. */
	if (field->kind == FIELD_NUMBER)
		return (type == NULL || type->logical.kind == LOGICAL_NONE) &&
			   adapt_count(column, state, typing, field);
	if (field->kind != FIELD_STRING || field->length == 0 || column->family != FAMILY_DATE)
		return true;

	/* With time.precision.mode = isostring, Debezium ends a date with a Z. */
	if (typing == TYPING_BY_COLUMN && column->type == DATEOID &&
		field->value[field->length - 1] == 'Z')
		(void) set_string(field, pnstrdup(field->value, field->length - 1));
	if ((remote = literal_of_remote_date(field)) != NULL)
		(void) set_string(field, remote);
	return true;
}

/* A string that no schema describes may be a number or base64, and "1234" is both. */
static bool
adapt_decimal_string(const Converter *column, Adapting *state, Typing typing, Field *field)
{
	WireEncoding encoding = state->options->decimal_encoding;
	Logical logical = {LOGICAL_DECIMAL, .scale = MONEY_SCALE};
	bool has_scale;
	Slice bytes;

	if (encoding == WIRE_TEXT || (encoding == WIRE_UNSTATED && typing != TYPING_BY_COLUMN) ||
		field_is(field, "Infinity") || !translate_base64(field, &bytes) || bytes.length == 0)
		return true;
	has_scale = column->type == MONEYOID ||
				decimal_read_typmod(column->input.typmod, &logical.precision, &logical.scale);
	if (encoding == WIRE_BASE64)
		return has_scale ? set_bytes(field, &logical, bytes) :
						   in_doubt(state, "is in base64, and its type has no scale");
	if (!number_read(field->value, field->length, DECIMAL_POINT, NULL))
		return in_doubt(state, "is in base64, which needs decimal_encoding => 'base64'");

	/* Debezium sends an unconstrained numeric as an object or as text, never as bare base64. */
	return !has_scale || in_doubt(state, "is ambiguous without decimal_encoding");
}

static bool
adapt_number(const Adapter *self, Adapting *state, Typing typing, Field *field)
{
	static const SchemaType variable = {SCHEMA_RECORD, {LOGICAL_VARIABLE_DECIMAL}};
	bool has_schema = typing == TYPING_DECODED || typing == TYPING_CONNECT;

	if (typing == TYPING_BY_COLUMN && json_is_object(field) && !translate_field(&variable, field))
		return false;

	/* With decimal.handling.mode = string, Debezium has its own words for the infinities. */
	if (field->kind == FIELD_STRING &&
		(field_is(field, "POSITIVE_INFINITY") || field_is(field, "NEGATIVE_INFINITY")))
		return set_string(field, field_is(field, "POSITIVE_INFINITY") ? "Infinity" : "-Infinity");
	if (self->target == TARGET_DECIMAL && !has_schema && field->kind == FIELD_STRING &&
		!adapt_decimal_string(self->column, state, typing, field))
		return false;
	return self->column->type != MONEYOID || field_is_blank(field) ||
		   set_string(field, literal_of_money(field));
}

/* The bytes that a string stands for, by binary_encoding or else in base64. */
static bool
decode_binary(const Adapting *state, const Field *field, Slice *bytes)
{
	if (state->options->binary_encoding == WIRE_HEX)
		return translate_hex(field->value, field->length, bytes);
	return translate_base64(field, bytes);
}

static bool
adapt_bytea(Adapting *state, Typing typing, Field *field)
{
	static const Logical none = {LOGICAL_NONE};
	Slice bytes;

	if (typing == TYPING_BY_COLUMN || state->options->binary_encoding != WIRE_UNSTATED)
		return decode_binary(state, field, &bytes) && set_bytes(field, &none, bytes);

	/* PostgreSQL's own text for bytes starts with \x, whereas most programs write base64. */
	if (typing == TYPING_PLAIN)
		return field->length == 0 || !translate_base64(field, &bytes) ||
			   in_doubt(state, "is ambiguous without binary_encoding");

	/* Debezium's schemas do not say which binary.handling.mode has made a string of bytes. */
	if (state->options->is_debezium)
		return in_doubt(state, "is ambiguous without binary_encoding");

	/* Avro promotes a string to its bytes in UTF-8. */
	return translate_utf8(field, &bytes) && set_bytes(field, &none, bytes);
}

/* Debezium leaves out leading zeros.  The column knows how many bits it has, or else the schema. */
static bool
set_bits(const Converter *column, const SchemaType *type, Field *field, Slice bytes)
{
	int width = 0;

	if (column->type == BITOID)
		width = column->input.typmod;
	else if (column->type != VARBITOID && type != NULL && type->logical.precision < PG_INT32_MAX)
		width = type->logical.precision;
	return set_string(field, literal_of_bits(bytes, width));
}

static bool
adapt_bits(const Converter *column, Typing typing, Field *field)
{
	Slice bytes;

	if (field->kind == FIELD_BOOLEAN)
		return set_string(field, *field->value == 't' ? "1" : "0");
	if (typing != TYPING_BY_COLUMN)
		return true;
	return translate_base64(field, &bytes) && set_bits(column, NULL, field, bytes);
}

static bool
is_short_enough(const Converter *column, const Field *field)
{
	return field->length <= (column->type == NAMEOID ? NAMEDATALEN - 1 : 1);
}

/* Adapt a field that holds what its schema calls bytes, written in hex. */
static bool
adapt_bytes(const Adapter *self, const SchemaType *type, Field *field)
{
	Slice bytes;

	if (self->target == TARGET_BYTEA || self->target == TARGET_JSON)
		return true;
	if (self->target == TARGET_BOOLEAN || self->target == TARGET_NUMBER ||
		self->target == TARGET_DECIMAL || self->target == TARGET_TEMPORAL ||
		!translate_hex(field->value + 2, field->length - 2, &bytes))
		return false;
	if (self->target == TARGET_BITS || (type != NULL && type->logical.kind == LOGICAL_BITS))
		return set_bits(self->column, type, field, bytes);
	return set_text_of_bytes(field, bytes) &&
		   (self->target != TARGET_SHORT_TEXT || is_short_enough(self->column, field));
}

/* A string that holds JSON is the text of a json or text column, and describes any other value. */
static void
unwrap_json(const Adapter *self, const Adapting *state, Field *field)
{
	Field inner;

	if (field->kind != FIELD_STRING || self->target == TARGET_TEXT)
		return;

	/* As text, JSON's null stays apart from SQL's. */
	if (self->target == TARGET_JSON && state->depth == 0)
		field->kind = FIELD_TEXT;
	else if (json_read(field->value, field->length, &inner, NULL))
		*field = inner;
}

/* Adapt one of the elements of an array, or of the members of an object for a composite type. */
static bool
adapt_part(const Adapter *self, Adapting *state, Typing typing, const SchemaType *type, Field *part)
{
	int position;

	if (self->target == TARGET_ARRAY)
	{
		bool is_dimension = json_is_array(part) && self->element->target != TARGET_JSON &&
							self->element->target != TARGET_ARRAY;

		/* An element that held JSON was unwrapped when it was decoded. */
		type = type && type->kind == SCHEMA_ARRAY ? type_without_null(type->items) : NULL;
		if (type != NULL && type->logical.kind == LOGICAL_JSON)
			return adapt_field(self->element, state, TYPING_PLAIN, NULL, part);
		return adapt_field(is_dimension ? self : self->element, state, typing, type, part);
	}
	position = strings_position(self->keys, field_key(part->name, (int) strlen(part->name)));
	return position < 0 || adapt_field(list_nth(self->attributes, position), state, typing,
									   type_of_field(type, part->name), part);
}

static bool
adapt_nested(const Adapter *self, Adapting *state, Typing typing, const SchemaType *type,
			 Field *field)
{
	bool is_array = self->target == TARGET_ARRAY;
	StringInfoData json;
	Record parts;

	check_stack_depth();
	if (is_array ? !json_elements(field, &parts) : !json_members(field, &parts))
		return true;
	if (++state->depth > MAX_ADAPTED_DEPTH)
		return false;
	initStringInfo(&json);
	appendStringInfoChar(&json, is_array ? '[' : '{');
	for (int i = 0; i < parts.count; i++)
	{
		Field *part = &parts.fields[i];

		CHECK_FOR_INTERRUPTS();
		if (i > 0)
			appendStringInfoChar(&json, ',');
		if (!is_array)
		{
			json_put_string(&json, part->name, (int) strlen(part->name));
			appendStringInfoChar(&json, ':');
		}
		if (!adapt_part(self, state, typing, type, part))
			return false;
		appendBinaryStringInfo(&json, part->json, part->json_length);
		if (json.len > MEGABYTES(MAX_DECODED_MB))
			return in_doubt(state, "is too large");
	}
	appendStringInfoChar(&json, is_array ? ']' : '}');
	state->depth--;
	json_set_field(field, json.data, json.len);
	return true;
}

/*
 * Make the field one that its column can convert.  The type is the one that its schema gives it,
 * or NULL.  Call in a short-lived memory context.
 */
bool
adapt_field(const Adapter *self, Adapting *state, Typing typing, const SchemaType *type,
			Field *field)
{
	bool is_bare = typing == TYPING_BY_COLUMN ||
				   (type != NULL && type->kind == SCHEMA_STRING && has_lost_its_type(state, type));
	Slice bytes;

	if ((type != NULL && type->logical.kind == LOGICAL_JSON) ||
		(is_bare && (self->target == TARGET_JSON || self->target == TARGET_HSTORE)))
	{
		unwrap_json(self, state, field);
		typing = TYPING_PLAIN;
		type = NULL;
	}
	if (field->kind == FIELD_NULL)
		return true;
	if ((typing == TYPING_DECODED || typing == TYPING_CONNECT) && logical_is_bytes(field))
		return adapt_bytes(self, type, field);
	if (typing == TYPING_BY_COLUMN && self->comes_as_bytes && decode_binary(state, field, &bytes))
		return set_text_of_bytes(field, bytes);

	switch (self->target)
	{
		case TARGET_NUMBER:
		case TARGET_DECIMAL:
			return adapt_number(self, state, typing, field);
		case TARGET_TEMPORAL:
			return adapt_temporal(self->column, state, typing, type, field);
		case TARGET_BYTEA:
			return adapt_bytea(state, typing, field);
		case TARGET_BITS:
			return adapt_bits(self->column, typing, field);
		case TARGET_SHORT_TEXT:
			return is_short_enough(self->column, field);
		case TARGET_GEOMETRY:
			return !json_is_object(field) ||
				   set_string(field, literal_of_geometry(field, self->column->type));
		case TARGET_HSTORE:
			return !json_is_object(field) || set_string(field, literal_of_hstore(field));
		case TARGET_ARRAY:
		case TARGET_COMPOSITE:
			return adapt_nested(self, state, typing, type, field);
		case TARGET_BOOLEAN:
		case TARGET_TEXT:
		case TARGET_JSON:
		case TARGET_OTHER:
			break;
	}
	return true;
}
