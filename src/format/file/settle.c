/*
 * Settling how each column's numbers and dates are written.
 *
 * 25/03/2026 shows that 03/04/2026 is in April, and 2,5 that 1.234 is a thousand and more.  A
 * column takes its convention from an option or from the first such value, and keeps it for all
 * later files.  Other columns are no evidence against a valid reading.  If nothing decides a value,
 * its file is refused.
 *
 * A file is read once, and judged at its end, since an error takes back its rows.  It is refused if
 * it has a value in the other convention, unless that is plainly a stray: earlier files settled the
 * column, this one confirms it, and none of its values is in doubt.  So in whatever order a set of
 * files is accepted, it gives the same rows.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "format/file/settle.h"
#include "format/file/typed.h"
#include "format/value/date.h"
#include "format/value/number.h"

/* The mask of the conventions that can be settled for a column of this family. */
int
conventions_of_family(TypeFamily family)
{
	if (family == FAMILY_INTEGER || family == FAMILY_NUMBER)
		return DECIMAL_MARKS;
	return family == FAMILY_DATE ? DATE_ORDERS : 0;
}

/* A phrase for a convention, to follow the word "has". */
const char *
convention_describe(Convention convention)
{
	switch (convention)
	{
		case DECIMAL_POINT:
			return "a decimal point";
		case DECIMAL_COMMA:
			return "a decimal comma";
		case DAY_FIRST:
			return "the day first";
		case MONTH_FIRST:
			return "the month first";
		case YEAR_FIRST:
		case CONVENTION_UNKNOWN:
			break;
	}
	elog(ERROR, "unexpected convention %d", convention);
}

/* The descriptor starts with the matcher's columns. */
Settler *
settler_create(TupleDesc desc, const FormatOptions *options, const Matcher *matcher)
{
	Settler *self = palloc0(sizeof(Settler));

	self->count = matcher_count(matcher);
	self->columns = palloc0(sizeof(SettledColumn) * self->count);
	self->options = options;
	self->matcher = matcher;
	for (int i = 0; i < self->count; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);
		SettledColumn *column = &self->columns[i];

		column->name = NameStr(attribute->attname);
		column->converter = converter_create(attribute->atttypid, attribute->atttypmod, options);
		column->converter->takes_amounts = true;
		column->basis = BASIS_NONE;
	}
	return self;
}

/* Has neither a value nor an option settled the column's convention? */
static bool
is_unsettled(const SettledColumn *column)
{
	return column->basis == BASIS_NONE || column->basis == BASIS_FORMAT;
}

static void
set_origin(const Settler *self, SettledColumn *column, int64 line)
{
	column->origin.file =
		MemoryContextStrdup(GetMemoryChunkContext(self->columns), self->span.name);
	column->origin.line = line;
	column->is_changed = true;
}

static void
settle(const Settler *self, SettledColumn *column, Convention convention, Basis basis, int64 line)
{
	column->convention = convention;
	column->basis = basis;
	column->is_new = true;
	set_origin(self, column, line);
}

/*
 * Forget what the last file showed, and let an option overrule each column's stored convention.
 * The reader is NULL if the records come from quarantine, and then the span has only a name.
 */
void
settler_begin_file(Settler *self, FileSpan span, const FileReader *reader)
{
	self->span = span;
	self->reader = reader;
	self->is_scanned = false;
	for (int i = 0; i < self->count; i++)
	{
		SettledColumn *column = &self->columns[i];
		Convention stated = column->converter->stated;

		column->is_new = column->is_confirmed = false;
		column->suggested = 0;
		column->odd.line = column->doubt.line = column->foreign.line = 0;
		if ((stated & conventions_of_family(column->converter->family)) != 0 &&
			(column->convention != stated || is_unsettled(column)))
			settle(self, column, stated, BASIS_OPTION, 0);
	}
}

static void
note_first(FirstValue *first, const Field *field, int64 line)
{
	int length;
	const char *text;

	if (first->line != 0)
		return;
	text = field_trimmed(field, &length);
	length = pg_mbcliplen(text, length, NAMEDATALEN - 1);
	memcpy(first->text, text, length);
	first->text[length] = '\0';
	first->line = line;
}

/* Take note of a value that needs this convention, and return whether the column has it. */
static bool
agrees(const Settler *self, SettledColumn *column, Convention shown, int64 line)
{
	if (column->basis == BASIS_NONE ||
		(column->basis == BASIS_FORMAT && shown == column->convention))
		settle(self, column, shown, BASIS_VALUE, line);
	column->is_confirmed |= shown == column->convention;
	return shown == column->convention;
}

/*
 * A column that is declared as an integer can hold 1.250 only as 1250.  The value might still be a
 * fraction that does not fit, so it settles its column only if another column has that convention.
 */
static void
note_grouped_integer(SettledColumn *column, const Field *field, int64 line)
{
	Converter *converter = column->converter;
	bool fits_point;
	Datum value;

	if (converter->family != FAMILY_INTEGER || converter->is_inferred)
		return;
	fits_point = convert_field(converter, field, DECIMAL_POINT, &value) == FIT_VALUE;
	if (fits_point == (convert_field(converter, field, DECIMAL_COMMA, &value) == FIT_VALUE))
		return;
	if (column->suggested == 0)
		column->suggested_line = line;
	column->suggested |= fits_point ? DECIMAL_POINT : DECIMAL_COMMA;
}

static bool
any_column_has(const Settler *self, int convention)
{
	for (int i = 0; i < self->count; i++)
	{
		if (!is_unsettled(&self->columns[i]) && (int) self->columns[i].convention == convention)
			return true;
	}
	return false;
}

static void
scan_field(const Settler *self, Field *field, int64 line)
{
	SettledColumn *column = &self->columns[field->column];
	Converter *converter = column->converter;
	Datum value;

	if (conventions_of_family(converter->family) == 0 || !is_unsettled(column))
		return;
	typed_field_to_json(field);
	converter->shown = 0;
	if (convert_field(converter, field, converter->stated, &value) == FIT_IN_DOUBT)
		note_grouped_integer(column, field, line);
	else if (converter->shown != 0)
		(void) agrees(self, column, converter->shown, line);
}

/* Look through the whole file for values that settle the columns that are unsettled. */
static void
scan_file(Settler *self)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt conventions", ALLOCSET_DEFAULT_SIZES);
	MemoryContext row_context = AllocSetContextCreate(context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	FileReader *reader = reader_open(self->span, self->options, self->matcher);
	const Record *record;

	MemoryContextSwitchTo(row_context);
	for (; (record = reader_next(reader)) != NULL; MemoryContextReset(row_context))
	{
		for (int i = 0; i < record->count; i++)
		{
			if (record->fields[i].column >= 0)
				scan_field(self, &record->fields[i], record->line);
		}
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	for (int i = 0; i < self->count; i++)
	{
		SettledColumn *column = &self->columns[i];

		if (column->basis == BASIS_NONE && any_column_has(self, column->suggested))
			settle(self, column, column->suggested, BASIS_VALUE, column->suggested_line);
	}
	self->is_scanned = true;
}

/*
 * Does the format suggest that a value such as 1.250 has a decimal point?  Not in a column of
 * integers, since no program writes 12 as 12.000, and not if another column has decimal commas.
 */
static bool
format_shows_point(const Settler *self, const SettledColumn *column, const Field *field)
{
	const FormatRoutine *format = self->reader->format;

	if (format->implies_decimal_point == NULL ||
		!format->implies_decimal_point(self->reader, field))
		return false;
	return column->converter->family == FAMILY_NUMBER &&
		   memchr(field->value, '.', field->length) != NULL && !any_column_has(self, DECIMAL_COMMA);
}

static bool
is_of_dates(const SettledColumn *column)
{
	return column->converter->family == FAMILY_DATE;
}

static void
refuse_doubt(const Settler *self, const SettledColumn *column, const FirstValue *value,
			 const char *detail)
{
	bool is_date = is_of_dates(column);

	PLACE_ERROR(((Place){self->span.name, value->line}),
				is_date ? ERRCODE_INVALID_DATETIME_FORMAT : ERRCODE_INVALID_TEXT_REPRESENTATION,
				psprintf("%s \"%s\" in column \"%s\" is ambiguous", is_date ? "date" : "number",
						 value->text, column->name),
				errdetail("%s", detail),
				errhint("Set %s.  That holds for all columns, so read any that differs as text.",
						is_date ? "date_format => 'DD/MM/YYYY' or 'MM/DD/YYYY'" :
								  "decimal_separator => ',' or '.'"));
}

/*
 * Return the convention for a value that can be read in two ways, or raise an error.  If its column
 * is unsettled, the whole file is first scanned, once, for a value that settles it.
 */
static Convention
resolve_doubt(Settler *self, SettledColumn *column, const Field *field, int64 line)
{
	const char *refusal = NULL;

	note_first(&column->doubt, field, line);
	if ((column->converter->shown & YEAR_FIRST) != 0)
		refusal = "Its year has only two digits.";
	else if (column->basis == BASIS_FORMAT && format_shows_point(self, column, field))
		return column->convention;
	else if (is_unsettled(column))
	{
		if (!self->is_scanned)
			scan_file(self);
		if (column->basis == BASIS_NONE && format_shows_point(self, column, field))
			settle(self, column, DECIMAL_POINT, BASIS_FORMAT, line);
		else if (is_unsettled(column))
			refusal = "No other value of the column shows how it is meant.";
	}
	if (refusal != NULL)
	{
		FirstValue value = {0};

		note_first(&value, field, line);
		refuse_doubt(self, column, &value, refusal);
	}
	return column->convention;
}

/*
 * The convention for an ambiguous value from quarantine, whose file is not at hand: the one that it
 * was read by then, or else the one that is settled now.  CONVENTION_UNKNOWN if there is neither.
 */
static Convention
recall_doubt(const SettledColumn *column, const Field *field)
{
	if ((column->converter->shown & YEAR_FIRST) != 0)
		return CONVENTION_UNKNOWN;
	if ((field->settled & conventions_of_family(column->converter->family)) != 0)
		return field->settled;
	return is_unsettled(column) ? CONVENTION_UNKNOWN : column->convention;
}

static void
note_currency(const Settler *self, SettledColumn *column, const Field *field, int64 line)
{
	Slice currency = column->converter->currency;

	if (column->currency == NULL)
	{
		column->currency = MemoryContextStrdup(GetMemoryChunkContext(self->columns),
											   pnstrdup(currency.data, currency.length));
		column->is_changed = true;
		if (column->origin.file == NULL)
			set_origin(self, column, line);
	}
	else if ((int) strlen(column->currency) != currency.length ||
			 memcmp(column->currency, currency.data, currency.length) != 0)
		note_first(&column->foreign, field, line);
}

/*
 * Convert a field by its column's convention, and note in the field how any doubt was resolved.
 * Call in a short-lived memory context.
 */
Fit
settler_convert(Settler *self, Field *field, int64 line, Datum *value)
{
	SettledColumn *column = &self->columns[field->column];
	Converter *converter = column->converter;
	Fit fit;

	converter->shown = 0;
	converter->currency.data = NULL;
	fit = convert_field(converter, field, converter->stated, value);
	if (converter->currency.data != NULL)
		note_currency(self, column, field, line);
	if (fit == FIT_IN_DOUBT)
	{
		field->settled = self->reader != NULL ? resolve_doubt(self, column, field, line) :
												recall_doubt(column, field);
		return field->settled ? convert_field(converter, field, field->settled, value) : fit;
	}
	if (converter->shown == 0 || agrees(self, column, converter->shown, line))
		return fit;
	note_first(&column->odd, field, line);
	return FIT_CONTRARY;
}

static void
refuse_contradiction(const Settler *self, const SettledColumn *column)
{
	bool is_date = is_of_dates(column);
	Convention other = conventions_of_family(column->converter->family) & ~column->convention;
	const char *own = convention_describe(column->convention);

	PLACE_ERROR(
		((Place){self->span.name, column->odd.line}),
		is_date ? ERRCODE_INVALID_DATETIME_FORMAT : ERRCODE_INVALID_TEXT_REPRESENTATION,
		psprintf("%s \"%s\" has %s, but column \"%s\" has %s", is_date ? "date" : "number",
				 column->odd.text, convention_describe(other), column->name, own),
		column->basis == BASIS_FORMAT ?
			errdetail("It has been read so, with no value to show it, since %s.",
					  place_describe(column->origin)) :
			errdetail("That was settled by %s.", column->basis == BASIS_OPTION ?
													 "an option that has since been removed" :
													 place_describe(column->origin)),
		errhint("Mend the file, or set %s, after which values that contradict it do not fit.  "
				"Read files that are written in another way with a flow of their own.",
				is_date ? "date_format" : "decimal_separator"));
}

/*
 * Was the column settled by a value that had been cut short?  A file that ends in the middle of
 * 1,234 shows a decimal comma, which the whole value does not.
 */
static bool
was_settled_by_cut(const Settler *self, const SettledColumn *column)
{
	return column->basis == BASIS_VALUE && !column->is_new && !column->is_confirmed &&
		   column->doubt.line == column->origin.line &&
		   strcmp(column->origin.file, self->span.name) == 0;
}

/*
 * Refuse the file if it is at odds with what is settled.  is_later_part says that the file has
 * grown, and that only its new records were read.
 */
void
settler_end_file(const Settler *self, bool is_later_part)
{
	for (int i = 0; i < self->count; i++)
	{
		const SettledColumn *column = &self->columns[i];

		if (column->odd.line != 0 &&
			(column->is_new || !column->is_confirmed || column->doubt.line != 0))
			refuse_contradiction(self, column);
		if (is_later_part && was_settled_by_cut(self, column))
			refuse_doubt(self, column, &column->doubt,
						 "Only its beginning, which was loaded before, showed how it is meant.");
		if (column->foreign.line != 0 && column->converter->is_inferred)
			PLACE_ERROR(((Place){self->span.name, column->foreign.line}),
						ERRCODE_INVALID_TEXT_REPRESENTATION,
						psprintf("amount \"%s\" is in another currency than column \"%s\", which "
								 "is in %s",
								 column->foreign.text, column->name, column->currency),
						errhint("Give the option schema, with the column as text to keep the "
								"currencies, or as numeric to drop them."));
	}
}
