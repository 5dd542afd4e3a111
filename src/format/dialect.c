/*
 * Working out a CSV file's delimiter, and where its header is.
 *
 * The top of the file is split by each delimiter in turn.  If the columns are known, the header is
 * the row that names the most of them, which leaves nothing to chance.  Otherwise we go by shape:
 * the right delimiter gives rows of one width, and the header is the first row to fill that.
 */
#include "postgres.h"

#include "nodes/bitmapset.h"
#include "utils/memutils.h"

#include "format/date.h"
#include "format/dialect.h"
#include "format/number.h"

#define SAMPLE_ROWS 200
#define HEADER_ROWS 50 /* the header is among these */

/* Of two that fit equally well the earlier wins, since commas also stand in numbers and text. */
static const int delimiters[] = {'\t', ';', '|', ','};

typedef struct SampledRow
{
	int offset; /* from the cursor */
	int count;	/* of its fields */
	int filled;
	int width;	 /* up to the last that is filled */
	int matches; /* with columns */
	bool starts_blank;
	bool has_data; /* a number or a date */
} SampledRow;

typedef struct Sample
{
	CsvDialect dialect;
	SampledRow rows[SAMPLE_ROWS];
	int count;
	int header; /* the likeliest row */
	int score;
} Sample;

static bool
looks_like_data(const Field *field)
{
	int length;
	const char *text = field_trimmed(field, &length);
	WrittenDate date;
	bool is_in_doubt;

	return number_conventions(text, length) != 0 ||
		   date_conventions(text, length, &date, &is_in_doubt) != 0;
}

static void
describe_row(SampledRow *row, const Record *record, const Matcher *matcher)
{
	Bitmapset *matched = NULL;

	row->count = record->count;
	row->starts_blank = field_is_blank(&record->fields[0]);
	for (int i = 0; i < record->count; i++)
	{
		const Field *field = &record->fields[i];
		int column;

		if (field_is_blank(field))
			continue;
		row->filled++;
		row->width = i + 1;
		row->has_data = row->has_data || looks_like_data(field);
		if (matcher != NULL && (column = matcher_find(matcher, field->value, field->length)) >= 0)
			matched = bms_add_member(matched, column);
	}
	row->matches = bms_num_members(matched);
}

/* A line that cannot be split counts as one field. */
static void
take_sample(Sample *sample, const Text *text, const Matcher *matcher, int most_rows)
{
	Record record = record_create();
	const char *at = text_here(text);

	for (sample->count = 0; sample->count < most_rows && at < text_end(text);)
	{
		SampledRow *row = &sample->rows[sample->count];
		CsvExtent extent;
		CsvResult result =
			csv_split(&sample->dialect, at, text_end(text), text->is_complete, &record, &extent);

		*row = (SampledRow){(int) (at - text_here(text))};
		if (result == CSV_RECORD)
			describe_row(row, &record, sample->count < HEADER_ROWS ? matcher : NULL);
		else if (result == CSV_NEEDS_MORE && sample->count > 0)
			break;
		else
		{
			row->count = row->filled = row->width = 1;
			extent.length = (int) strcspn(at, "\n\r") + 1;
		}
		at += extent.length;
		sample->count++;
	}
}

static void
judge_by_names(Sample *sample, const Matcher *matcher)
{
	int first = -1;

	sample->score = sample->header = 0;
	for (int i = 0; i < sample->count; i++)
	{
		const SampledRow *row = &sample->rows[i];

		/* A row of data may happen to hold a column's name, but not half of them. */
		first = first < 0 && row->filled > 0 ? i : first;
		if (row->matches > sample->score &&
			(i == first || row->matches * 2 >= Min(matcher_count(matcher), row->filled)))
		{
			sample->score = row->matches;
			sample->header = i;
		}
	}
	sample->score =
		(sample->score * 2) + (sample->score > 0 && sample->rows[sample->header].count > 1);
}

/* The number of fields that most rows have, if they have several; and how many rows do. */
static int
commonest_count(const Sample *sample, int *rows)
{
	int commonest = 1;

	*rows = 0;
	for (int i = 0; i < sample->count; i++)
	{
		int same = 0;

		for (int j = i; j < sample->count; j++)
			same += sample->rows[j].filled > 0 && sample->rows[j].count == sample->rows[i].count;
		if (sample->rows[i].count > 1 && same > *rows)
		{
			commonest = sample->rows[i].count;
			*rows = same;
		}
	}
	return commonest;
}

/* Is it as wide and as full as most of the rows below it?  A header's first cell may be empty. */
static bool
could_be_header(const Sample *sample, int index, int count)
{
	const SampledRow *row = &sample->rows[index];
	int balance = 0;

	for (int i = index + 1; i < sample->count; i++)
	{
		const SampledRow *below = &sample->rows[i];

		if (below->filled > 0)
			balance +=
				below->filled > row->filled + row->starts_blank || below->width > row->width ? -1 :
																							   1;
	}
	return row->filled > 0 && balance >= 0 && (count == 1 || row->width > 1);
}

/* Notes about an export can be as wide as a narrow table, and then an empty row sets them off. */
static int
header_after_notes(const Sample *sample, int index, int count)
{
	for (int i = index + 1; i + 2 < Min(sample->count, index + 12); i++)
	{
		const SampledRow *rows = &sample->rows[i];

		if (rows[0].filled == 0 && rows[1].filled > 0)
			return !rows[1].has_data && rows[2].has_data && could_be_header(sample, i + 1, count) ?
					   i + 1 :
					   index;
	}
	return index;
}

static void
judge_by_shape(Sample *sample, const FormatOptions *options, const Matcher *matcher)
{
	int rows;
	int count = commonest_count(sample, &rows);
	int filled_rows = 0;
	int header = 0;

	for (int i = 0; i < sample->count; i++)
		filled_rows += sample->rows[i].filled > 0;
	while (options->has_header && header < sample->count && !could_be_header(sample, header, count))
		header++;
	sample->header = options->has_header ? header_after_notes(sample, header, count) : 0;
	sample->score = rows;

	if (matcher != NULL)
		sample->score += count == matcher_count(matcher) ? SAMPLE_ROWS : 0;
	else if (header == sample->count ||
			 (sample->header > 0 && sample->rows[sample->header].has_data) ||
			 (rows * 2 <= filled_rows && (header > 0 || !options->has_header)))
	{
		/* It only splits some values of a single column. */
		sample->score = 0;
		sample->header = 0;
	}
}

static void
judge(Sample *sample, int delimiter, const Text *text, const FormatOptions *options,
	  const Matcher *matcher, int most_rows)
{
	bool by_names = matcher != NULL && options->has_header;

	csv_dialect_init(&sample->dialect, delimiter, options->quote);
	take_sample(sample, text, by_names ? matcher : NULL,
				by_names ? Min(most_rows, HEADER_ROWS) : most_rows);
	if (by_names)
		judge_by_names(sample, matcher);
	else
		judge_by_shape(sample, options, matcher);
}

static void
choose(Sample *best, int delimiter, const Text *text, const FormatOptions *options,
	   const Matcher *matcher, int most_rows)
{
	Sample *sample = palloc(sizeof(Sample));

	judge(best, delimiter, text, options, matcher, most_rows);
	if (delimiter != NO_CHARACTER ||
		(matcher != NULL && !options->has_header && matcher_count(matcher) == 1))
		return;
	for (size_t i = 0; i < lengthof(delimiters); i++)
	{
		if (delimiters[i] == options->quote)
			continue;
		judge(sample, delimiters[i], text, options, matcher, most_rows);
		if (sample->score > best->score)
			*best = *sample;
	}
}

/* Go to the first line that is not empty, with some lines in the buffer.  False if there is none.
 */
static bool
go_to_content(Text *text)
{
	for (;;)
	{
		int blanks = (int) strspn(text_here(text), " \t");
		int length = (int) (text_end(text) - text_here(text));

		if (blanks < length && (text_here(text)[blanks] == '\n' || text_here(text)[blanks] == '\r'))
			text_skip_lines(text, 1);
		else if (text->is_complete || text_count_lines(text_here(text), length) >= 3)
			return blanks < length;
		else
			text_fill(text);
	}
}

/* Excel obeys a first line such as "sep=;". */
static int
take_separator_line(Text *text, const FormatOptions *options)
{
	const char *line = text_here(text);
	int delimiter;

	if (pg_strncasecmp(line, "sep=", 4) != 0 || line[4] == '\0' || IS_HIGHBIT_SET(line[4]) ||
		strchr("\n\r", line[4]) != NULL || line[4] == options->quote ||
		strchr("\n\r", line[5]) == NULL)
		return options->delimiter;
	delimiter = options->delimiter != NO_CHARACTER ? options->delimiter : line[4];
	text_skip_lines(text, 1);
	return delimiter;
}

/* Notes may stand above the header, but what looks like its rows is not passed over unasked. */
static void
refuse_rows_above(const Sample *sample, const Text *text)
{
	const SampledRow *header = &sample->rows[sample->header];
	bool is_set_off = false;

	for (int i = sample->header - 1; i >= 0 && header->filled > 1; i--)
	{
		const SampledRow *row = &sample->rows[i];

		is_set_off |= row->filled == 0 && header->filled == 2;
		if (row->has_data && row->filled >= header->filled && !is_set_off)
			PLACE_ERROR(
				((Place){text->place.file,
						 text->place.line + text_count_lines(text_here(text), row->offset)}),
				ERRCODE_BAD_COPY_FILE_FORMAT, "it has data above its header",
				errhint("Move the header to the top, or leave those lines out with skip_rows."));
	}
}

/* Learn from the header, at the cursor, how the rest is written. */
static void
note_habits(const Text *text, CsvDialect *dialect)
{
	Record record = record_create();
	CsvExtent extent;

	if (csv_split(dialect, text_here(text), text_end(text), true, &record, &extent) != CSV_RECORD)
		return;
	dialect->has_crlf = extent.length == record.length + 2;
	dialect->has_space = record.count > 1;
	for (int i = 1; i < record.count; i++)
		dialect->has_space &= !record.fields[i].is_quoted && record.fields[i].length > 0 &&
							  *record.fields[i].value == ' ';
}

/*
 * Set the dialect, and move the text to the header, or to the first row if there is to be none.
 * The matcher is NULL if the columns are not known.  False if the file is empty.
 */
bool
dialect_detect(Text *text, const FormatOptions *options, const Matcher *matcher,
			   CsvDialect *dialect)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt dialect", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Sample *best = palloc(sizeof(Sample));
	int delimiter = go_to_content(text) ? take_separator_line(text, options) : NO_CHARACTER;
	bool has_content = go_to_content(text);

	if (has_content)
	{
		/* Mostly the first row names all of the columns. */
		choose(best, delimiter, text, options, matcher, 1);
		if (matcher == NULL || best->rows[0].matches < matcher_count(matcher))
			choose(best, delimiter, text, options, matcher, SAMPLE_ROWS);
		if (matcher == NULL && options->skip_rows > 0)
			best->header = 0;
		refuse_rows_above(best, text);
		text_advance(text, best->rows[best->header].offset);
		*dialect = best->dialect;
		note_habits(text, dialect);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return has_content;
}
