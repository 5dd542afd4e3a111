/*
 * Making a value of a column's type from a field.
 *
 * A value that can be read in only one way is read so, unless an option says otherwise.  Text stays
 * as it is; around any other value, spaces do not count.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "format/convert.h"
#include "format/date.h"
#include "format/nested.h"
#include "format/number.h"
#include "util/errors.h"

/* From here on a spreadsheet writes an integer with an exponent, and drops its last digits. */
#define FIRST_MANGLED_INTEGER INT64CONST(100000000000)

static TypeFamily
family_of(Oid type)
{
	switch (type)
	{
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
			return FAMILY_TEXT;
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return FAMILY_INTEGER;
		case NUMERICOID:
		case FLOAT4OID:
		case FLOAT8OID:
			return FAMILY_NUMBER;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return FAMILY_DATE;
		case BOOLOID:
			return FAMILY_BOOLEAN;
		case JSONOID:
		case JSONBOID:
			return FAMILY_JSON;
		default:
			return FAMILY_OTHER;
	}
}

static void
add_attributes(Converter *self, const FormatOptions *options)
{
	self->desc = lookup_rowtype_tupdesc_copy(self->type, -1);
	self->attributes = palloc0(sizeof(Converter *) * self->desc->natts);
	for (int i = 0; i < self->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(self->desc, i);

		if (!attribute->attisdropped)
			self->attributes[i] =
				converter_create(attribute->atttypid, attribute->atttypmod, options);
	}
}

Converter *
converter_create(Oid type, int32 typmod, const FormatOptions *options)
{
	Converter *self = palloc0(sizeof(Converter));

	self->type = type;
	self->family = family_of(type);
	self->stated = self->family == FAMILY_DATE ? options->date_order : options->decimal_separator;
	self->is_of_message = options->is_of_message;
	input_init(&self->input, self->family == FAMILY_INTEGER ? NUMERICOID : type, typmod);
	if (OidIsValid(get_element_type(type)) && get_array_type(get_element_type(type)) == type)
		self->element = converter_create(get_element_type(type), typmod, options);
	self->holds_dates =
		family_of(self->element ? self->element->type : get_range_subtype(type)) == FAMILY_DATE;
	if (get_typtype(type) == TYPTYPE_COMPOSITE)
		add_attributes(self, options);
	if (get_typtype(type) == TYPTYPE_DOMAIN)
	{
		Oid base = getBaseTypeAndTypmod(type, &typmod);

		self->base = converter_create(base, typmod, options);
	}
	return self;
}

static Fit
by_input(Converter *self, const char *text, int length, Datum *value)
{
	return memchr(text, '\0', length) == NULL &&
				   input_try(&self->input, pnstrdup(text, length), value) ?
			   FIT_VALUE :
			   FIT_NONE;
}

static bool
is_word(const char *text, int length, const char *word)
{
	return length == (int) strlen(word) && pg_strncasecmp(text, word, length) == 0;
}

static bool
is_infinity(const char *text, int length)
{
	int sign = *text == '-' || *text == '+';

	return is_word(text + sign, length - sign, "infinity") ||
		   is_word(text + sign, length - sign, "inf");
}

static bool
has_separator(const char *text, int length)
{
	return memchr(text, '.', length) != NULL || memchr(text, ',', length) != NULL;
}

/* Write a number as SQL would. */
static Fit
read_number(const char *text, int length, Convention convention, char **plain)
{
	*plain = palloc(length + NUMBER_EXTRA_BYTES);
	if (convention != CONVENTION_UNKNOWN)
		return number_read(text, length, convention, *plain) ? FIT_VALUE : FIT_NONE;
	if (!number_read(text, length, DECIMAL_POINT, *plain))
		return number_read(text, length, DECIMAL_COMMA, *plain) ? FIT_VALUE : FIT_NONE;
	return number_read(text, length, DECIMAL_COMMA, NULL) && has_separator(text, length) ?
			   FIT_IN_DOUBT :
			   FIT_VALUE;
}

static Fit
integer_datum(const Converter *self, int64 number, Datum *value)
{
	*value = Int64GetDatum(number);
	return self->type == INT8OID ||
				   number == (self->type == INT4OID ? (int32) number : (int16) number) ?
			   FIT_VALUE :
			   FIT_NONE;
}

/* 12.0 is an integer, and 12.5 is not rounded to one. */
static Fit
to_integer(Converter *self, char *plain, bool is_from_json, Datum *value)
{
	bool has_exponent = strchr(plain, 'e') != NULL;
	const char *fraction;
	int64 number;

	if (has_exponent && !input_try(&self->input, plain, value))
		return FIT_NONE;
	if (has_exponent)
		plain = DatumGetCString(DirectFunctionCall1(numeric_out, *value));
	fraction = plain + strcspn(plain, ".");
	if ((*fraction != '\0' && fraction[1 + strspn(fraction + 1, "0")] != '\0') ||
		!number_to_int64(plain, (int) (fraction - plain), &number) ||
		(has_exponent && !is_from_json &&
		 (number >= FIRST_MANGLED_INTEGER || number <= -FIRST_MANGLED_INTEGER)))
		return FIT_NONE;
	return integer_datum(self, number, value);
}

static Fit
to_number(Converter *self, const char *text, int length, Convention convention, bool is_from_json,
		  Datum *value)
{
	int64 integer;
	char *plain;
	Fit fit;

	if (self->family == FAMILY_INTEGER && number_to_int64(text, length, &integer))
		return integer_datum(self, integer, value);
	if (self->family == FAMILY_NUMBER && is_from_json)
		return input_try(&self->input, pnstrdup(text, length), value) ? FIT_VALUE : FIT_NONE;
	if (self->is_of_message && convention == CONVENTION_UNKNOWN)
	{
		if (!is_from_json && memchr(text, ',', length) != NULL)
			return FIT_NONE;
		convention = DECIMAL_POINT;
	}
	fit = read_number(text, length, is_from_json ? DECIMAL_POINT : convention, &plain);
	if (fit == FIT_VALUE && self->family == FAMILY_INTEGER)
		return to_integer(self, plain, is_from_json, value);
	if (fit == FIT_VALUE)
		return input_try(&self->input, plain, value) ? FIT_VALUE : FIT_NONE;
	if (self->family == FAMILY_NUMBER &&
		(is_word(text, length, "nan") || is_infinity(text, length)))
		return by_input(self, text, length, value);
	return fit;
}

static Fit
read_date(const char *text, int length, Convention convention, WrittenDate *date)
{
	bool is_in_doubt = false;

	if (convention != CONVENTION_UNKNOWN ? !date_read(text, length, convention, date) :
										   date_conventions(text, length, date, &is_in_doubt) == 0)
		return FIT_NONE;
	if (memchr(date->rest, '\0', date->rest_length) != NULL)
		return FIT_NONE;
	return is_in_doubt ? FIT_IN_DOUBT : FIT_VALUE;
}

/* False if the type would have to round it. */
static bool
from_iso(const Converter *self, const IsoTime *time, Datum *value)
{
	if (self->type == DATEOID)
	{
		*value = DateADTGetDatum(time->day);
		return true;
	}
	if (self->input.typmod >= 0 && self->input.typmod < time->precision)
		return false;
	*value = TimestampGetDatum(iso_time_to_timestamp(time, self->type == TIMESTAMPTZOID));
	if (self->type == TIMESTAMPTZOID && !time->has_zone)
		*value = DirectFunctionCall1(timestamp_timestamptz, *value);
	return true;
}

static Fit
to_date_or_time(Converter *self, const char *text, int length, Convention convention, Datum *value)
{
	IsoTime time = {0};
	WrittenDate date;
	Fit fit;

	if (date_read_iso(text, length, &time) && from_iso(self, &time, value))
		return FIT_VALUE;
	fit = read_date(text, length, convention, &date);
	if (fit == FIT_NONE && (is_infinity(text, length) || date_is_remote(text, length)))
		return by_input(self, text, length, value);
	if (fit != FIT_VALUE)
		return fit;

	time = (IsoTime){date2j(date.year, date.month, date.day) - POSTGRES_EPOCH_JDATE};
	if (date_read_plain_time(&date, &time.time) && from_iso(self, &time, value))
		return FIT_VALUE;
	return input_try(&self->input, date_to_iso(&date), value) ? FIT_VALUE : FIT_NONE;
}

/* The first five mean nothing else, so a column of them is inferred to be boolean. */
#define PLAIN_BOOLEAN_WORDS 5

static const struct
{
	const char *word;
	bool value;
} boolean_words[] = {{"true", true},		{"false", false},	  {"verdadero", true},
					 {"verdadeiro", true},	{"falso", false},	  {"v", true},
					 {"s", true},			{"si", true},		  {"sim", true},
					 {"s\xc3\xad", true},	{"s\xc3\x8d", true},  {"nao", false},
					 {"n\xc3\xa3o", false}, {"n\xc3\x83o", false}};

static int
find_boolean_word(const char *text, int length)
{
	for (int i = 0; i < (int) lengthof(boolean_words); i++)
	{
		if (is_word(text, length, boolean_words[i].word))
			return i;
	}
	return -1;
}

bool
convert_is_boolean_word(const char *text, int length)
{
	int index = find_boolean_word(text, length);

	return index >= 0 && index < PLAIN_BOOLEAN_WORDS;
}

static Fit
to_boolean(const char *text, int length, Datum *value)
{
	int index = find_boolean_word(text, length);
	bool result = index >= 0 && boolean_words[index].value;

	if (index < 0 &&
		(memchr(text, '\0', length) != NULL || !parse_bool(pnstrdup(text, length), &result)))
		return FIT_NONE;
	*value = BoolGetDatum(result);
	return FIT_VALUE;
}

static Fit
to_text(Converter *self, const Field *field, Datum *value)
{
	if (self->type != TEXTOID || memchr(field->value, '\0', field->length) != NULL)
		return by_input(self, field->value, field->length, value);
	*value = PointerGetDatum(cstring_to_text_with_len(field->value, field->length));
	return FIT_VALUE;
}

typedef struct DomainValue
{
	Converter *converter;
	Datum value;
	bool is_null;
} DomainValue;

static void
check_domain(void *arg)
{
	DomainValue *checked = arg;
	Converter *self = checked->converter;

	domain_check(checked->value, checked->is_null, self->type, &self->domain_cache,
				 self->input.function.fn_mcxt);
}

static Fit
to_domain(Converter *self, const Field *field, Datum *value)
{
	Fit fit = convert_field(self->base, field, self->base->stated, value);

	if (fit != FIT_VALUE && fit != FIT_NULL)
		return fit;
	return attempt(check_domain, &(DomainValue){self, *value, fit == FIT_NULL}) ? FIT_NONE : fit;
}

/* Would the server read the dates in this array or range the same under any DateStyle? */
static bool
has_plain_dates(const char *text, int length)
{
	return (memchr(text, '/', length) == NULL && memchr(text, '-', length) != NULL) ||
		   is_word(text, length, "{}") || is_word(text, length, "empty") ||
		   (int) strspn(pnstrdup(text, length), "[](),infinity") == length;
}

/* Call in a short-lived memory context. */
Fit
convert_field(Converter *self, const Field *field, Convention convention, Datum *value)
{
	const char *text;
	int length;

	if (self->base != NULL)
		return to_domain(self, field, value);
	if (field->kind == FIELD_NULL)
		return FIT_NULL;
	if (self->family == FAMILY_JSON && field->kind != FIELD_TEXT)
		return by_input(self, field->json, field->json_length, value);
	if (field->kind == FIELD_UNREADABLE)
		return FIT_NONE;
	if (self->family == FAMILY_TEXT)
		return to_text(self, field, value);
	if (field->kind == FIELD_NESTED)
		return self->element ? nested_to_array(self, field, value) :
			   self->desc	 ? nested_to_composite(self, field, value) :
							   FIT_NONE;
	if (self->family == FAMILY_BOOLEAN && field->kind == FIELD_BOOLEAN)
	{
		*value = BoolGetDatum(*field->value == 't');
		return FIT_VALUE;
	}

	text = field_trimmed(field, &length);

	/* To some types, such as name and tsvector, spaces count and the empty string is a value. */
	if (self->is_of_message && self->family == FAMILY_OTHER && !self->holds_dates &&
		(length == 0 || length < field->length) &&
		by_input(self, field->value, field->length, value) == FIT_VALUE)
		return FIT_VALUE;
	if (length == 0)
		return FIT_NULL;
	if (self->family == FAMILY_INTEGER || self->family == FAMILY_NUMBER)
		return to_number(self, text, length, convention, field->kind == FIELD_NUMBER, value);
	if (self->family == FAMILY_DATE)
		return to_date_or_time(self, text, length, convention, value);
	if (self->family == FAMILY_BOOLEAN)
		return to_boolean(text, length, value);
	if (self->holds_dates && !has_plain_dates(text, length))
		return FIT_NONE;
	return by_input(self, text, length, value);
}

/* The one convention that a field fits, if it fits just one. */
Convention
convert_find_evidence(const Converter *self, const Field *field)
{
	int conventions = 0;
	bool is_in_doubt = false;
	WrittenDate date;
	const char *text;
	int length;

	if (field->kind != FIELD_TEXT && field->kind != FIELD_STRING)
		return CONVENTION_UNKNOWN;
	text = field_trimmed(field, &length);
	if (self->family == FAMILY_INTEGER || self->family == FAMILY_NUMBER)
		conventions = number_conventions(text, length);
	else if (self->family == FAMILY_DATE)
		conventions = date_conventions(text, length, &date, &is_in_doubt);
	return is_in_doubt || (conventions & (conventions - 1)) != 0 ? CONVENTION_UNKNOWN : conventions;
}
