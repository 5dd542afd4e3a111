/*
 * The format CSV: the records of a file.
 *
 * Empty rows and repeats of the header are passed over.  A row with more or fewer fields than the
 * header has a flaw, since a stray delimiter shifts every value after it.  So has a line of totals
 * or units, or a footer.  No field of such a record is for a column.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "format/csv/dialect.h"
#include "format/csv/verdict.h"
#include "format/file/reader.h"
#include "format/value/bounds.h"

#define LOOKAHEAD_BYTES 8192 /* of the text after a record, to compare it with */
#define LOOKAHEAD_ROWS 200
#define FOOTER_LINES 10

#define ODD_LINES_HINT                                                                             \
	"If such lines are rows, set odd_lines => 'load', and otherwise odd_lines => 'set_aside'."

typedef struct CsvReader
{
	FileReader base; /* without a header, its fields have columns but no names */
	Text *text;
	const FormatOptions *options;
	bool is_empty;
	CsvDialect dialect;
	bool quotes_all;  /* the header quotes every field, so an empty value may be quoted too */
	bool has_columns; /* the columns are known, and not being inferred */

	int least_fields; /* that a row has; 0 before the first */
	int most_fields;
	Profile *profile;
	bool has_rows;
	bool follows_break; /* see LineContext */
} CsvReader;

static Place
place_of(const CsvReader *reader, const Record *record)
{
	return (Place){reader->text->place.file, record->line};
}

static void
refuse_record(const CsvReader *reader, CsvResult result, int lines)
{
	Place place = reader->text->place;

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
		errhint(
			"Write a quote within quotes twice, or set escape => '\\' if a backslash precedes it.  "
			"If quotes mean nothing in the file, set quote => ''."));
}

/* Is the record empty, or a mere decoration? */
static bool
is_blank(const Record *record)
{
	/* DOS ends a file with Ctrl-Z. */
	if (record->length == 1 && *record->text == '\x1a')
		return true;

	/* Reports have rules of dashes. */
	if ((*record->text == '-' || *record->text == '=') && record->count > 1 &&
		record->text[1] == *record->text &&
		strspn(record->text, "-=+ ,;|\t") == (size_t) record->length)
		return true;
	for (int i = 0; i < record->count; i++)
	{
		if (!field_is_blank(&record->fields[i]))
			return false;
	}
	return true;
}

/* Split the next record that is not blank, and move the cursor past it.  False at the end. */
static bool
split_next(CsvReader *reader, Record *record)
{
	Text *text = reader->text;

	while (text_here(text) < text_end(text) || !text->is_complete)
	{
		CsvExtent extent;
		CsvResult result = CSV_NEEDS_MORE;

		/* Files that have been joined keep their byte order marks. */
		if (*text_here(text) == *BYTE_ORDER_MARK &&
			strncmp(text_here(text), BYTE_ORDER_MARK, 3) == 0)
			text->buffer.cursor += 3;

		/* Keep enough text in the buffer for peek() to see the records that follow. */
		if (text->is_complete || text_end(text) - text_here(text) >= LOOKAHEAD_BYTES)
			result = csv_split(&reader->dialect, text_here(text), text_end(text), text->is_complete,
							   record, &extent);
		if (result == CSV_NEEDS_MORE)
		{
			text_fill(text);
			continue;
		}
		if (result != CSV_RECORD)
			refuse_record(reader, result, extent.lines);
		text_check_length(text, record->length);
		record->line = text->place.line;
		text->place.line += extent.lines;
		text->buffer.cursor += extent.length;
		if (!is_blank(record))
			return true;
		reader->follows_break = true;
	}
	return false;
}

/* Split the next record from *at on that is not empty, as far as the buffer goes, and move *at. */
static bool
peek(const CsvReader *reader, const char **at, Record *record)
{
	const Text *text = reader->text;
	CsvExtent extent;

	while (*at < text_end(text) && csv_split(&reader->dialect, *at, text_end(text),
											 text->is_complete, record, &extent) == CSV_RECORD)
	{
		*at += extent.length;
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
take_header(CsvReader *reader, const Record *record, const Matcher *matcher)
{
	reader->base.header = palloc0(sizeof(Field) * record->count);
	reader->base.has_header = true;
	reader->base.header_line = record->line;
	reader->most_fields = record->count;
	reader->quotes_all = is_all_quoted(record);
	for (int i = 0; i < record->count; i++)
	{
		Field *field = &reader->base.header[i];
		int length;
		const char *name = field_trimmed(&record->fields[i], &length);

		field->value = pnstrdup(name, length);
		field->length = (int) strlen(field->value);
		field->column = -1;
		if (length > 0)
		{
			field->name = field->value;
			reader->base.width = i + 1;
		}
	}
	reader_rename_repeats(&reader->base);
	if (matcher != NULL && !reader_match_header(&reader->base, matcher, reader->text->place.file))
		PLACE_ERROR(place_of(reader, record), ERRCODE_BAD_COPY_FILE_FORMAT,
					"found no header that names the columns",
					errdetail("The first row is: %.*s",
							  pg_mbcliplen(record->text, record->length, 200), record->text),
					errhint("Check the options schema, format, delimiter and skip_rows.  If there "
							"is no header, set header => false."));
}

/* The number of fields that most rows at the top have, by Boyer and Moore's majority vote. */
static int
usual_width(const CsvReader *reader, Record *record)
{
	const char *at = text_here(reader->text);
	int width = 0;
	int lead = 0;

	for (int i = 0; i < LOOKAHEAD_ROWS && peek(reader, &at, record); i++)
	{
		width = lead == 0 ? record->count : width;
		lead += record->count == width ? 1 : -1;
	}
	return width;
}

static FileReader *
csv_reader_open(FileSpan span, const FormatOptions *options, const Matcher *matcher)
{
	CsvReader *reader = palloc0(sizeof(CsvReader));
	Text *text = text_open(span, options);
	Record *record = &reader->base.record;

	*record = record_create();
	reader->text = text;
	reader->options = options;
	reader->has_columns = matcher != NULL;
	if (!dialect_detect(text, options, matcher, &reader->dialect, &reader->base.skipped_line))
		reader->is_empty = true;
	else if (options->has_header)
	{
		reader->is_empty = !split_next(reader, record);
		if (!reader->is_empty)
			take_header(reader, record, matcher);
	}
	else
	{
		/* Fields go to columns by position. */
		int width = usual_width(reader, record);

		if (matcher != NULL && !matcher_takes_width(matcher, width))
			width = matcher_count(matcher);
		reader->most_fields = reader->base.width = width;
		reader->base.header = palloc0(sizeof(Field) * reader->base.width);
		for (int i = 0; i < reader->base.width; i++)
			reader->base.header[i].column = matcher ? i : -1;
	}
	reader->profile = profile_create(reader->base.width);
	return &reader->base;
}

static bool
is_name(const Field *field, const Field *name)
{
	int length;
	const char *text = field_trimmed(field, &length);

	return length == name->length && pg_strncasecmp(text, name->value, length) == 0;
}

static bool
is_in_header(const CsvReader *reader, const Field *field)
{
	int length;
	const char *text = field_trimmed(field, &length);

	if (length == 0 || isdigit((uint8) *text))
		return false;
	for (int i = 0; i < reader->base.width; i++)
	{
		if (length == reader->base.header[i].length && is_name(field, &reader->base.header[i]))
			return true;
	}
	return false;
}

/* Is the record the header again, as in joined files?  In one column it could be a value. */
static bool
repeats_header(const CsvReader *reader, const Record *record)
{
	if (!reader->options->has_header || reader->base.width < 2 ||
		record->count < reader->base.width)
		return false;
	for (int i = 0; i < reader->base.width; i++)
	{
		if (!is_name(&record->fields[i], &reader->base.header[i]))
			return false;
	}
	return true;
}

/* Refuse a record that is mostly the header's names in other places: its rows would be misread. */
static void
refuse_other_header(const CsvReader *reader, const Record *record)
{
	int names = 0;

	if (!is_in_header(reader, record->fields))
		return;
	for (int i = 0; i < record->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		names += is_in_header(reader, &record->fields[i]);
	}
	if (names > 1 && names * 2 > record->count)
		PLACE_ERROR(
			place_of(reader, record), ERRCODE_BAD_COPY_FILE_FORMAT,
			"it has a second header, which differs from the first",
			errhint("Split the file there.  If the line is a row, set odd_lines => 'load'."));
}

/* Set each field's kind, name and column.  Returns whether one beyond the header has a value. */
static bool
label_fields(const CsvReader *reader, Record *record)
{
	const char *null_string = reader->options->null_string;
	bool overflows = false;

	/* Quotes tell an empty string from a null, unless the file quotes everything. */
	bool quotes_tell = !reader->quotes_all || !is_all_quoted(record);

	for (int i = 0; i < record->count; i++)
	{
		Field *field = &record->fields[i];
		bool is_null = field->length == 0 || (null_string != NULL && field_is(field, null_string));

		field->kind = is_null && !(field->is_quoted && quotes_tell) ? FIELD_NULL : FIELD_TEXT;
		field->name = i < reader->base.width ? reader->base.header[i].name : NULL;
		field->column = i < reader->base.width ? reader->base.header[i].column : -1;
		overflows |= i >= reader->base.width && !field_is_blank(field);
	}
	return overflows;
}

/* Should a line that may be no row be set aside?  Unless odd_lines says, this raises an error. */
static bool
settle_doubt(const CsvReader *reader, const Record *record, const char *resemblance)
{
	bool may_be_header = !reader->has_rows && !reader->has_columns && reader->options->has_header;

	if (reader->options->odd_lines == ODD_LINES_UNSTATED)
		PLACE_ERROR(
			place_of(reader, record), ERRCODE_BAD_COPY_FILE_FORMAT,
			"could not tell whether this line is a row",
			errdetail("It looks like %s: %.*s", resemblance,
					  pg_mbcliplen(record->text, record->length, 200), record->text),
			errhint(
				ODD_LINES_HINT "%s",
				may_be_header ?
					"  If it is the header, set skip_rows.  If a word in it means no value, set null_string." :
					""));
	return reader->options->odd_lines == ODD_LINES_SET_ASIDE;
}

/*
 * Settle how many fields a row has, given the first that has enough.  Some programs end each row
 * with a delimiter that the header lacks.  But if only some rows have it, those have been shifted.
 */
static void
count_fields(CsvReader *reader, const Record *first, bool overflows)
{
	const char *at = text_here(reader->text);
	int rows = 1;
	Record next;

	reader->least_fields = reader->base.width;
	if (first->count <= reader->most_fields || overflows)
		return;
	for (next = record_create(); rows < LOOKAHEAD_ROWS && peek(reader, &at, &next); rows++)
	{
		if (next.count >= reader->base.width && next.count < first->count &&
			!repeats_header(reader, &next))
			return;
	}
	if (rows > 1 || !settle_doubt(reader, first, "a row that a stray delimiter has shifted"))
		reader->least_fields = reader->most_fields = first->count;
}

/* Profile the rows that follow, as far as the buffer goes or up to a repeat of the header. */
static Profile *
profile_below(const CsvReader *reader)
{
	const char *at = text_here(reader->text);
	Profile *profile = profile_create(reader->base.width);
	Record next = record_create();

	for (int i = 0; i < LOOKAHEAD_ROWS && peek(reader, &at, &next); i++)
	{
		if (repeats_header(reader, &next))
			break;
		if (next.count < reader->base.width || label_fields(reader, &next))
			continue;
		(void) profile_read(profile, &next);
		profile_add_row(profile);
	}
	return profile;
}

/* Is the current record the last row?  A few half-empty lines, such as footers, may follow it. */
static bool
is_last(const CsvReader *reader)
{
	const char *at = text_here(reader->text);
	Record next = record_create();

	for (int lines = 0; peek(reader, &at, &next); lines++)
	{
		int filled = 0;

		for (int i = 0; i < next.count; i++)
			filled += !field_is_blank(&next.fields[i]);
		if (lines == FOOTER_LINES || filled == reader->base.width ||
			filled * 2 > reader->base.width + 1)
			return false;
	}
	return true;
}

/*
 * Judge a record of the right width, and add it to the profile.  Return NULL if it is a row, and
 * otherwise a phrase for what it looks like.
 */
static const char *
judge(CsvReader *reader, const Record *record)
{
	const Text *text = reader->text;
	bool has_odd_lines = reader->options->odd_lines == ODD_LINES_SET_ASIDE;
	bool is_near_end = text->is_complete && text_end(text) - text_here(text) < LOOKAHEAD_BYTES;
	LineContext context = {.is_at_edge = !reader->has_rows || is_near_end,
						   .is_first = !reader->has_rows,
						   .follows_break = reader->follows_break,
						   .has_odd_lines = has_odd_lines,
						   .doubts_words = has_odd_lines ||
										   (!reader->has_columns && reader->options->has_header)};
	const char *resemblance = NULL;
	Verdict verdict = LINE_IS_ROW;
	bool needs_comparison = profile_read(reader->profile, record);

	if (!context.is_first)
		verdict = profile_judge(reader->profile, context, &resemblance);
	else if (needs_comparison)
	{
		/* The first line has no rows above it, so compare it with those below. */
		Profile *below = profile_below(reader);

		(void) profile_read(below, record);
		verdict = profile_judge(below, context, &resemblance);
	}
	if (verdict == LINE_IN_DOUBT_AT_EDGE)
		verdict = context.is_first || is_last(reader) ? LINE_IN_DOUBT : LINE_IS_ROW;
	if (verdict == LINE_IS_NO_ROW ||
		(verdict == LINE_IN_DOUBT && settle_doubt(reader, record, resemblance)))
	{
		profile_add_other(reader->profile);
		return resemblance;
	}
	profile_add_row(reader->profile);
	reader->has_rows = true;
	return NULL;
}

/* Label the record's fields, and set its flaw. */
static void
examine(CsvReader *reader, Record *record)
{
	bool overflows = label_fields(reader, record);
	bool loads_all = reader->options->odd_lines == ODD_LINES_LOAD;

	if (!loads_all)
		refuse_other_header(reader, record);
	if (reader->least_fields == 0 && record->count >= reader->base.width)
		count_fields(reader, record, overflows);
	record->flaw = NULL;
	record->is_no_row = false;
	if (overflows || record->count < reader->base.width ||
		(!loads_all &&
		 (record->count < reader->least_fields || record->count > reader->most_fields)))
		record->flaw = psprintf("it has %d fields, and not %d", record->count,
								Max(reader->base.width, reader->least_fields));
	else if (!loads_all)
	{
		const char *resemblance = judge(reader, record);

		record->is_no_row = resemblance != NULL;
		if (record->is_no_row)
			record->flaw = psprintf("it looks like %s", resemblance);
	}
	if (record->flaw != NULL && !loads_all)
	{
		for (int i = 0; i < record->count; i++)
			record->fields[i].column = -1;
	}
	reader->follows_break = record->flaw != NULL;
}

/* A program that puts commas between fields writes decimal points, and has no need to quote them.
 */
static bool
csv_implies_decimal_point(const FileReader *file, const Field *field)
{
	const CsvReader *reader = (const CsvReader *) file;

	return reader->dialect.delimiter == ',' && (!field->is_quoted || reader->quotes_all);
}

static bool
csv_reader_next(FileReader *file)
{
	CsvReader *reader = (CsvReader *) file;
	Record *record = &file->record;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (reader->is_empty || !split_next(reader, record))
			return false;
		if (!repeats_header(reader, record))
			break;
		reader->follows_break = true;
	}

	/*
	 * A short last record with no line break has been cut off.  But a phrase alone on that line is
	 * a footer, and is flagged like any short row.
	 */
	if (record->text + record->length == text_end(reader->text) &&
		record->count < reader->base.width &&
		(record->count > 1 || memchr(record->text, ' ', record->length) == NULL))
		PLACE_ERROR(
			place_of(reader, record), ERRCODE_BAD_COPY_FILE_FORMAT,
			"it ends in the middle of a record",
			errhint(
				"If it is still being written, refresh later or set min_age.  If it is whole, end it with a line break."));
	examine(reader, record);
	return true;
}

extern const FormatRoutine csv_format;

const FormatRoutine csv_format = {
	.name = "csv",
	.extensions = {".csv", ".tsv"},
	.is_default = true,
	.hides_truncation = true,
	.open = csv_reader_open,
	.next = csv_reader_next,
	.implies_decimal_point = csv_implies_decimal_point,
};
