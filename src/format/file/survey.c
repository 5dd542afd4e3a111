/*
 * Settling a value that can be read in two ways, by the other values of its file.
 *
 * 25/03/2026 shows that 03/04/2026 is in April, and 2,5 that 1.234 is a thousand and more.  The
 * value's own column is asked first, then the file.  If they say nothing, or both things, we do not
 * guess.  A survey reads the file once more, so it is taken only when a value is in doubt.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "format/date.h"
#include "format/file/survey.h"

struct Survey
{
	Converter **converters;
	int *evidence; /* for each column, the conventions that some value of it needs */
	int file_evidence;
	int delimiter; /* a comma for JSON */
};

Survey *
survey_take(FileSpan span, const FormatOptions *options, const Matcher *matcher,
			Converter **converters)
{
	Survey *survey = palloc0(sizeof(Survey));
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt survey", ALLOCSET_DEFAULT_SIZES);
	MemoryContext row_context = AllocSetContextCreate(context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous;
	Records *records;
	const Record *record;

	survey->converters = converters;
	survey->evidence = palloc0(sizeof(int) * matcher_count(matcher));
	previous = MemoryContextSwitchTo(context);
	records = records_open(span, options, matcher);
	survey->delimiter = records->sheet ? records->sheet->dialect.delimiter : ',';

	MemoryContextSwitchTo(row_context);
	for (; (record = records_next(records)) != NULL; MemoryContextReset(row_context))
	{
		for (int i = 0; record->flaw == NULL && i < record->count; i++)
		{
			const Field *field = &record->fields[i];

			if (field->column >= 0)
				survey->evidence[field->column] |=
					convert_find_evidence(converters[field->column], field);
		}
	}
	for (int i = 0; i < matcher_count(matcher); i++)
		survey->file_evidence |= survey->evidence[i];
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return survey;
}

static bool
has_short_year(const char *text, int length)
{
	WrittenDate date;
	bool is_in_doubt;

	return date_conventions(text, length, &date, &is_in_doubt) != 0 && date.has_short_year;
}

/* The convention for a field that is in doubt, or an error. */
Convention
survey_settle(const Survey *survey, const Field *field, const char *column, Place place)
{
	bool is_date = survey->converters[field->column]->family == FAMILY_DATE;
	int both = is_date ? DAY_FIRST | MONTH_FIRST : DECIMAL_POINT | DECIMAL_COMMA;
	int evidence = survey->evidence[field->column] & both;
	int length;
	const char *text = field_trimmed(field, &length);
	bool is_short = is_date && has_short_year(text, length);

	/* Semicolons go with decimal commas, whatever a column of coordinates may have. */
	if (evidence == 0 &&
		(survey->delimiter != ';' || (survey->file_evidence & both) != DECIMAL_POINT))
		evidence = survey->file_evidence & both;

	/* Where commas separate fields, a point is a decimal point; but 12.000 is no way to write 12.
	 */
	if (evidence == 0 && survey->converters[field->column]->family == FAMILY_NUMBER &&
		survey->delimiter == ',' && memchr(text, '.', length) != NULL)
		evidence = DECIMAL_POINT;
	if (evidence == 0 || evidence == both || is_short)
		PLACE_ERROR(
			place, is_date ? ERRCODE_INVALID_DATETIME_FORMAT : ERRCODE_INVALID_TEXT_REPRESENTATION,
			psprintf("%s \"%.*s\" in column \"%s\" is ambiguous", is_date ? "date" : "number",
					 pg_mbcliplen(text, length, NAMEDATALEN), text, column),
			is_short	  ? errdetail("Its year has only two digits.") :
			evidence == 0 ? errdetail("No other value in the file shows how it is meant.") :
							errdetail("Other values in the file are written both ways."),
			is_date ? errhint("Set date_format => 'DD/MM/YYYY' or 'MM/DD/YYYY'.") :
					  errhint("Set decimal_separator => ',' or '.'."));
	return evidence;
}
