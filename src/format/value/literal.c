/*
 * Arrays, ranges and composite values in SQL's own spelling, such as {1.5,2} or [2026-01-01,).
 *
 * The server reads these, but it would round their parts and take dates by DateStyle.  So a literal
 * fits only if each part fits by itself, and the server reads that part as we do.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "format/value/convert_types.h"

/* Can the server's input function change a value of this type? */
static bool
may_change(const Converter *self)
{
	if (self->base != NULL)
		return may_change(self->base);
	if (self->type == NUMERICOID || self->type == VARCHAROID)
		return self->input.typmod >= 0;
	if (self->type == INTERVALOID)
		return self->input.typmod >= 0 || !self->rounds_to_micros;
	return self->family == FAMILY_NUMBER || self->family == FAMILY_DATE || self->type == TIMEOID ||
		   self->type == TIMETZOID || literal_needs_care(self);
}

/* Has the type any parts that the server could change? */
bool
literal_needs_care(const Converter *self)
{
	const Converter *part = self->element ? self->element : self->bound;

	return self->desc != NULL || (part != NULL && may_change(part));
}

/* Take the text up to the next of the stops that is neither quoted nor escaped. */
static StringInfo
take_part(const char **at, const char *stops, bool doubles_quotes)
{
	StringInfo part = makeStringInfo();
	bool is_in_quotes = false;
	const char *c;

	for (c = *at; *c != '\0' && (is_in_quotes || strchr(stops, *c) == NULL); c++)
	{
		if ((*c == '\\' && c[1] != '\0') ||
			(*c == '"' && c[1] == '"' && is_in_quotes && doubles_quotes))
			appendStringInfoChar(part, *++c);
		else if (*c == '"')
			is_in_quotes = !is_in_quotes;
		else
			appendStringInfoChar(part, *c);
	}
	*at = c;
	return part;
}

static bool
part_fits(Converter *converter, StringInfo part)
{
	Field field = {FIELD_STRING, .value = part->data, .length = part->len};
	Datum ours;
	Datum servers;
	int16 length;
	bool is_by_value;

	while (converter->base != NULL)
		converter = converter->base;
	if (!may_change(converter) || field_is_blank(&field))
		return true;
	if (convert_field(converter, &field,
					  converter->family == FAMILY_NUMBER ? DECIMAL_POINT : converter->stated,
					  &ours) != FIT_VALUE)
		return false;
	if (converter->family != FAMILY_DATE && converter->type != TIMETZOID)
		return true;
	get_typlenbyval(converter->type, &length, &is_by_value);
	return input_try(&converter->input, part->data, &servers) &&
		   datumIsEqual(ours, servers, is_by_value, length);
}

/* Does each element, bound or attribute fit?  The server has found the literal well formed. */
static bool
all_parts_fit(Converter *self, const char *at)
{
	const char *stops = ",)";
	int attribute = 0;

	if (self->element != NULL)
		stops = "{,}";
	else if (self->bound != NULL)
		stops = "[(,)]{}";

	/* An array may have its bounds in front. */
	at = self->element ? strchr(at, '{') : at + strspn(at, " \t\n\r\v\f");
	while (at != NULL && *at++ != '\0')
	{
		StringInfo part = take_part(&at, stops, self->element == NULL);
		Field field = {.value = part->data, .length = part->len};
		int length;
		const char *word = field_trimmed(&field, &length);
		Converter *converter = self->element ? self->element : self->bound;

		CHECK_FOR_INTERRUPTS();
		while (converter == NULL && attribute < self->desc->natts)
			converter = self->attributes[attribute++];
		if (self->desc == NULL && length > 0 &&
			pg_strcasecmp(pnstrdup(word, length), self->element ? "null" : "empty") == 0)
			continue;
		if (converter != NULL && !part_fits(converter, part))
			return false;
		pfree(part->data);
	}
	return true;
}

Fit
literal_convert(Converter *self, char *text, Datum *value)
{
	if (!input_try(&self->input, text, value))
		return FIT_NONE;
	return pg_strcasecmp(text, "empty") == 0 || all_parts_fit(self, text) ? FIT_VALUE : FIT_NONE;
}
