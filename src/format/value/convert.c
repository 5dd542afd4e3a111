/*
 * Making a value of a column's type from a field.
 *
 * A value that can be read in only one way is read so, unless an option says otherwise.  One that
 * the type would change does not fit.  Text stays as it is; around any other value, spaces do not
 * count.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "format/value/convert_types.h"
#include "util/compat.h"
#include "util/errors.h"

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
	Oid subtype = get_range_subtype(type_is_multirange(type) ? get_multirange_range(type) : type);

	self->type = type;
	self->family = family_of(type);
	self->stated = self->family == FAMILY_DATE ? options->date_order : options->decimal_separator;
	self->is_of_message = options->is_of_message;
	self->rounds_to_micros = options->rounds_to_micros;
	self->is_inferred = options->is_inferred;
	input_init(&self->input, self->family == FAMILY_INTEGER ? NUMERICOID : type, typmod);
	if (OidIsValid(get_element_type(type)) && get_array_type(get_element_type(type)) == type)
		self->element = converter_create(get_element_type(type), typmod, options);
	if (OidIsValid(subtype))
		self->bound = converter_create(subtype, -1, options);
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
	if (memchr(text, '\0', length) != NULL)
		return FIT_NONE;
	return input_try(&self->input, pnstrdup(text, length), value) ? FIT_VALUE : FIT_NONE;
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
	if (self->type == TEXTOID && memchr(field->value, '\0', field->length) == NULL)
	{
		*value = PointerGetDatum(cstring_to_text_with_len(field->value, field->length));
		return FIT_VALUE;
	}
	if (by_input(self, field->value, field->length, value) == FIT_NONE)
		return FIT_NONE;

	/* The server cuts off spaces beyond the limit, which is harmless only in char(n). */
	if (self->type == VARCHAROID &&
		(int) VARSIZE_ANY_EXHDR(DatumGetPointer(*value)) < field->length)
		return FIT_NONE;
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

/* The text is not empty, and has no spaces around it. */
static Fit
from_trimmed(Converter *self, const char *text, int length, Convention convention, Datum *value)
{
	Fit fit;

	if (self->family == FAMILY_INTEGER || self->family == FAMILY_NUMBER)
		fit = numeric_from_text(self, text, length, convention, value);
	else if (self->family == FAMILY_DATE)
		fit = temporal_from_date(self, text, length, convention, value);
	else if (self->family == FAMILY_BOOLEAN)
		return to_boolean(text, length, value);
	else if (memchr(text, '\0', length) != NULL)
		return FIT_NONE;
	else if (self->type == TIMEOID || self->type == TIMETZOID)
		return temporal_from_time(self, text, length, value);
	else if (self->type == INTERVALOID)
		return temporal_from_interval(self, text, length, value);
	else if (literal_needs_care(self))
		return literal_convert(self, pnstrdup(text, length), value);
	else
		return by_input(self, text, length, value);

	if (fit == FIT_NONE && self->family != FAMILY_INTEGER &&
		(is_word(text, length, "nan") || is_infinity(text, length)))
		return by_input(self, text, length, value);
	return fit;
}

/*
 * Convert a field of text or JSON.  With CONVENTION_UNKNOWN, a number or a date is read in
 * whichever way it allows, and the converter notes which.  Call in a short-lived memory context.
 */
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
	{
		if (self->element != NULL)
			return nested_to_array(self, field, value);
		return self->desc != NULL ? nested_to_composite(self, field, value) : FIT_NONE;
	}
	if (self->family == FAMILY_BOOLEAN && field->kind == FIELD_BOOLEAN)
	{
		*value = BoolGetDatum(*field->value == 't');
		return FIT_VALUE;
	}
	if (field->kind == FIELD_NUMBER &&
		(self->family == FAMILY_INTEGER || self->family == FAMILY_NUMBER))
		return numeric_from_json(self, field->value, field->length, value);

	/* 120000 is more likely a count of some unit than noon. */
	if (field->kind == FIELD_NUMBER && (self->type == TIMEOID || self->type == TIMETZOID))
		return FIT_NONE;

	text = field_trimmed(field, &length);

	/* To some types, such as name and tsvector, spaces count and the empty string is a value. */
	if (self->is_of_message && self->family == FAMILY_OTHER && !literal_needs_care(self) &&
		(length == 0 || length < field->length) &&
		by_input(self, field->value, field->length, value) == FIT_VALUE)
		return FIT_VALUE;
	if (length == 0)
		return FIT_NULL;
	return from_trimmed(self, text, length, convention, value);
}
