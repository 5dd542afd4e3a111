/*
 * The records of a CSV file.
 *
 * Empty rows and repeats of the header are passed over.  A row with more or fewer fields than the
 * header is flagged, since a stray delimiter shifts every value after it.  So is a last row of
 * totals, which would double every sum.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/bitmapset.h"

#include "format/bounds.h"
#include "format/file/sheet.h"
#include "format/number.h"

static void
refuse_record(const Sheet *sheet, CsvResult result, int lines)
{
	Place place = sheet->text->place;

	if (result == CSV_TOO_WIDE)
		PLACE_ERROR(place, ERRCODE_TOO_MANY_COLUMNS,
					psprintf("a record has more fields than the limit of %d", MAX_RECORD_FIELDS),
					errhint("Check the option delimiter."));
	if (result == CSV_OPEN_QUOTE)
		PLACE_ERROR(place, ERRCODE_BAD_COPY_FILE_FORMAT, "a quote is never closed",
					errhint("If the file is still being written, refresh later.  If quotes mean "
							"nothing in it, set quote => ''."));
	PLACE_ERROR(
		place, ERRCODE_BAD_COPY_FILE_FORMAT, "text follows a closing quote",
		lines > 0 ? errdetail("The quote closes in line " INT64_FORMAT ".", place.line + lines) : 0,
		errhint("Write a quote within quotes twice, or check the options delimiter and "
				"quote.  If quotes mean nothing in the file, set quote => ''."));
}

/* DOS ends a file with Ctrl-Z. */
static bool
is_blank(const Record *record)
{
	if (record->length == 1 && *record->text == '\x1a')
		return true;
	for (int i = 0; i < record->count; i++)
	{
		if (!field_is_blank(&record->fields[i]))
			return false;
	}
	return true;
}

/* Has the text that is read so far nothing but empty rows from there on? */
static bool
only_blanks_follow(const Sheet *sheet, const char *at)
{
	while (isspace((uint8) *at) || (uint8) *at == sheet->dialect.delimiter)
		at++;
	return at == text_end(sheet->text);
}

static bool
is_label_of_totals(const char *text, int length)
{
	static const char *const labels[] = {"total", "totals",		  "totales",	"totais",	 "suma",
										 "soma",  "totalgeneral", "totalgeral", "grandtotal"};
	const char *key = field_key(text, length - (text[length - 1] == ':'));

	for (size_t i = 0; i < lengthof(labels); i++)
	{
		if (strcmp(key, labels[i]) == 0)
			return true;
	}
	return false;
}

/* A label such as "Total", and then only numbers. */
static bool
has_totals(const Record *record)
{
	int filled = 0;

	for (int i = 0; i < record->count; i++)
	{
		int length;
		const char *text = field_trimmed(&record->fields[i], &length);

		if (length > 0 && (filled++ == 0 ? !is_label_of_totals(text, length) :
										   number_conventions(text, length) == 0))
			return false;
	}
	return filled > 1;
}

/* Split the next record that is not empty, and say whether a line break ends it. */
static bool
split_next(Sheet *sheet, Record *record, bool *is_ended)
{
	Text *text = sheet->text;

	while (text_here(text) < text_end(text) || !text->is_complete)
	{
		CsvExtent extent;
		CsvResult result = csv_split(&sheet->dialect, text_here(text), text_end(text),
									 text->is_complete, record, &extent);

		/* Totals are told by being last, so that must be known. */
		if (result == CSV_NEEDS_MORE ||
			(result == CSV_RECORD && !text->is_complete &&
			 only_blanks_follow(sheet, text_here(text) + extent.length) && has_totals(record)))
		{
			text_fill(text);
			continue;
		}
		if (result != CSV_RECORD)
			refuse_record(sheet, result, extent.lines);
		text_check_length(text, record->length);
		record->line = text->place.line;
		text->place.line += extent.lines;
		text->buffer.cursor += extent.length;
		*is_ended = extent.length > record->length;
		if (!is_blank(record))
			return true;
	}
	return false;
}

static bool
is_all_quoted(const Record *record)
{
	for (int i = 0; i < record->count; i++)
	{
		if (!record->fields[i].is_quoted)
			return false;
	}
	return true;
}

static void
match_header(Sheet *sheet, const Record *record, const Matcher *matcher)
{
	Place place = {sheet->text->place.file, record->line};
	Bitmapset *matched = NULL;

	for (int i = 0; i < sheet->width; i++)
	{
		Field *field = &sheet->header[i];
		const char *name = field->name ? field->name : psprintf("column_%d", i + 1);

		field->column = matcher_find(matcher, name, (int) strlen(name));
		if (field->column >= 0 && bms_is_member(field->column, matched))
			PLACE_ERROR(
				place, ERRCODE_DUPLICATE_COLUMN, psprintf("the header has \"%s\" twice", name),
				errhint("Rename one, or match by position with header => false and skip_rows."));
		if (field->column >= 0)
			matched = bms_add_member(matched, field->column);
	}
	if (matched == NULL)
		PLACE_ERROR(place, ERRCODE_BAD_COPY_FILE_FORMAT, "found no header that names the columns",
					errdetail("The first row is: %.*s",
							  pg_mbcliplen(record->text, record->length, 200), record->text),
					errhint("Check the options schema, format, delimiter and skip_rows.  If there "
							"is no header, set header => false."));
}

static void
take_header(Sheet *sheet, const Record *record, const Matcher *matcher)
{
	sheet->header = palloc0(sizeof(Field) * record->count);
	sheet->header_line = record->line;
	sheet->quotes_all = is_all_quoted(record);
	for (int i = 0; i < record->count; i++)
	{
		Field *field = &sheet->header[i];
		int length;
		const char *name = field_trimmed(&record->fields[i], &length);

		field->value = pnstrdup(record->fields[i].value, record->fields[i].length);
		field->length = (int) strlen(field->value);
		field->name = length > 0 ? pnstrdup(name, length) : NULL;
		field->column = -1;
		sheet->width = length > 0 ? i + 1 : sheet->width;
	}
	if (matcher != NULL)
		match_header(sheet, record, matcher);
}

/* The matcher is NULL if the columns are not known.  The record is only for scratch. */
Sheet *
sheet_open(Text *text, const FormatOptions *options, const Matcher *matcher, Record *record)
{
	Sheet *sheet = palloc0(sizeof(Sheet));
	bool is_ended;

	sheet->text = text;
	sheet->options = options;
	sheet->is_empty =
		!dialect_detect(text, options, matcher, &sheet->dialect, &sheet->skipped_line) ||
		(options->has_header && !split_next(sheet, record, &is_ended));
	if (options->has_header && !sheet->is_empty)
		take_header(sheet, record, matcher);
	else if (matcher != NULL && !sheet->is_empty)
	{
		sheet->width = matcher_count(matcher);
		sheet->header = palloc0(sizeof(Field) * sheet->width);
		for (int i = 0; i < sheet->width; i++)
			sheet->header[i].column = i;
	}
	return sheet;
}

/* As when files have been joined.  In a single column it could be a value. */
static bool
repeats_header(const Sheet *sheet, const Record *record)
{
	if (!sheet->options->has_header || sheet->width < 2 || record->count < sheet->width)
		return false;
	for (int i = 0; i < sheet->width; i++)
	{
		const Field *field = &record->fields[i];
		int mark = i == 0 && strncmp(record->text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;

		if (field->length - mark != sheet->header[i].length ||
			memcmp(field->value + mark, sheet->header[i].value, sheet->header[i].length) != 0)
			return false;
	}
	return true;
}

static void
label_fields(const Sheet *sheet, Record *record)
{
	const char *null_string = sheet->options->null_string;
	bool quotes_tell = !sheet->quotes_all || !is_all_quoted(record);
	bool is_too_long = false;

	for (int i = 0; i < record->count; i++)
	{
		Field *field = &record->fields[i];
		bool is_null = field->length == 0 || (null_string != NULL && field_is(field, null_string));

		field->kind = is_null && !(field->is_quoted && quotes_tell) ? FIELD_NULL : FIELD_TEXT;
		field->name = i < sheet->width ? sheet->header[i].name : NULL;
		field->column = i < sheet->width ? sheet->header[i].column : -1;
		is_too_long |= i >= sheet->width && !field_is_blank(field);
	}
	record->flaw = NULL;
	if (sheet->width > 0 && (is_too_long || record->count < sheet->width))
		record->flaw = psprintf("it has %d fields, and not %d", record->count, sheet->width);
	else if (sheet->text->is_complete && only_blanks_follow(sheet, text_here(sheet->text)) &&
			 has_totals(record))
		record->flaw = "it looks like a row of totals";
}

/* False at the end.  Call in a short-lived memory context. */
bool
sheet_next(Sheet *sheet, Record *record)
{
	bool is_ended;

	do
	{
		CHECK_FOR_INTERRUPTS();
		if (sheet->is_empty || !split_next(sheet, record, &is_ended))
			return false;
	} while (repeats_header(sheet, record));

	/* A phrase alone on the last line is a footer, and is flagged like any short row. */
	if (!is_ended && record->count < sheet->width &&
		(record->count > 1 || memchr(record->text, ' ', record->length) == NULL))
		PLACE_ERROR(
			((Place){sheet->text->place.file, record->line}), ERRCODE_BAD_COPY_FILE_FORMAT,
			"it ends in the middle of a record",
			errhint(
				"If it is still being written, refresh later or set min_age.  If it is whole, end it with a line break."));
	label_fields(sheet, record);
	return true;
}
