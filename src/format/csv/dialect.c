/*
 * Working out a CSV file's delimiter, and where its header is.
 *
 * The top of the file is split by each delimiter in turn.  If the columns are known, the header is
 * the row that names the most of them.  Otherwise the right delimiter is the one that gives rows of
 * one width, and the header is the first row that is not plainly a title or a note.
 *
 * Only a line with a single value is passed over without a word.  Any other above the header is
 * reported, or refused if it could be a row of the table, or the real header with a flaw.
 */
#include "postgres.h"

#include "nodes/bitmapset.h"
#include "utils/memutils.h"

#include "format/csv/dialect.h"
#include "format/value/date.h"
#include "format/value/number.h"

#define SAMPLE_ROWS 200
#define HEADER_ROWS 50 /* the header is among these */
#define NOTE_ROWS 10   /* a block of notes ends within so many */

/* Of two that fit equally well the earlier wins, since commas also stand in numbers and text. */
static const int delimiters[] = {'\t', ';', '|', ','};

typedef struct SampledRow
{
	int offset; /* from the cursor */
	int count;	/* of its fields */
	int filled;
	int reach;			 /* its fields up to the last that is filled */
	int matches;		 /* the columns that its fields name */
	bool is_broken;		 /* it has a delimiter, but its quotes keep it from being split */
	int delimiters;		 /* if it takes several lines, their count, in quotes too; else -1 */
	bool has_spaces;	 /* after each delimiter */
	bool is_captioned;	 /* only its first value ends in a colon */
	bool has_data;		 /* a number or a date */
	bool has_only_years; /* its only data are years, which a header may have */
} SampledRow;

typedef struct Sample
{
	CsvDialect dialect;
	SampledRow rows[SAMPLE_ROWS];
	int count;
	int header; /* the likeliest row */
	int score;
	bool is_too_wide; /* in its first row */
} Sample;

static bool
looks_like_data(const Field *field)
{
	int length;
	const char *text = field_trimmed(field, &length);
	WrittenDate date;
	bool is_in_doubt;

	return number_read(text, length, CONVENTION_UNKNOWN, NULL) ||
		   date_conventions(text, length, &date, &is_in_doubt) != 0;
}

static bool
is_year(const Field *field)
{
	int length;
	const char *text = field_trimmed(field, &length);

	return length == 4 && (strncmp(text, "19", 2) == 0 || strncmp(text, "20", 2) == 0) &&
		   isdigit((uint8) text[2]) && isdigit((uint8) text[3]);
}

static bool
has_spaces(const Record *record)
{
	for (int i = 1; i < record->count; i++)
	{
		const Field *field = &record->fields[i];

		if (field->is_quoted || field->length == 0 || *field->value != ' ')
			return false;
	}
	return record->count > 1;
}

static bool
ends_in_colon(const Field *field)
{
	return field->length > 0 && field->value[field->length - 1] == ':';
}

static int
count_delimiters(const CsvDialect *dialect, const Record *record)
{
	int count = 0;

	for (int i = 0; i < record->length; i++)
		count += (uint8) record->text[i] == dialect->delimiter;
	return count;
}

static void
describe_row(SampledRow *row, const Record *record, const Matcher *matcher)
{
	Bitmapset *matched = NULL;

	row->count = record->count;
	row->has_spaces = has_spaces(record);
	row->is_captioned = record->count > 1 && ends_in_colon(&record->fields[0]) &&
						!ends_in_colon(&record->fields[1]);
	for (int i = 0; i < record->count; i++)
	{
		const Field *field = &record->fields[i];
		int column;

		if (field_is_blank(field))
			continue;
		row->filled++;
		row->reach = i + 1;
		if ((!row->has_data || row->has_only_years) && looks_like_data(field))
		{
			row->has_data = true;
			row->has_only_years = i > 0 && is_year(field);
		}
		if (matcher == NULL)
			continue;
		column = matcher_find(matcher, field->value, field->length);
		if (column < 0)
			column = matcher_find_without_accents(matcher, field->value, field->length);
		if (column >= 0)
			matched = bms_add_member(matched, column);
	}
	row->matches = bms_num_members(matched);
}

/*
 * Split the first rows by the sample's dialect.  A line that cannot be split counts as one field.
 */
static void
take_sample(Sample *sample, const Text *text, const Matcher *matcher, int most_rows)
{
	Record record = record_create();
	const char *at = text_here(text);

	sample->is_too_wide = false;
	for (sample->count = 0; sample->count < most_rows && at < text_end(text);)
	{
		SampledRow *row = &sample->rows[sample->count];
		CsvExtent extent;
		CsvResult result =
			csv_split(&sample->dialect, at, text_end(text), text->is_complete, &record, &extent);

		*row = (SampledRow){(int) (at - text_here(text)), .delimiters = -1};
		sample->is_too_wide |= result == CSV_TOO_WIDE && sample->count == 0;
		if (result == CSV_RECORD)
		{
			describe_row(row, &record, sample->count < HEADER_ROWS ? matcher : NULL);

			/* Has it a line break other than the one that ends it? */
			if (extent.lines > (extent.length > record.length))
				row->delimiters = count_delimiters(&sample->dialect, &record);
		}
		else if (result == CSV_NEEDS_MORE && sample->count > 0)
			break;
		else
		{
			row->count = row->filled = row->reach = 1;
			extent.length = (int) strcspn(at, "\n\r") + 1;
			row->is_broken = memchr(at, sample->dialect.delimiter, extent.length - 1) != NULL;
		}
		at += extent.length;
		sample->count++;
	}
}

/*
 * Take the row that names the most columns for the header, and score the dialect by their number.
 */
static void
score_by_names(Sample *sample, const Matcher *matcher)
{
	bool is_first = true;
	int matches = 0;

	sample->header = 0;
	for (int i = 0; i < sample->count; i++)
	{
		const SampledRow *row = &sample->rows[i];

		/* A row of data may happen to hold a column's name, but not half of them. */
		if (row->matches > matches &&
			(is_first || row->matches * 2 >= Min(matcher_count(matcher), row->filled)))
		{
			matches = row->matches;
			sample->header = i;
		}
		if (row->matches > 1 && row->matches == row->filled)
			break;
		is_first &= row->filled == 0;
	}

	/* Among equals, a delimiter that splits the header is better than one that it lacks. */
	sample->score = (matches * 2) + (matches > 0 && sample->rows[sample->header].count > 1);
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

/* The first row from this one on that is not empty, or NULL. */
static const SampledRow *
next_filled(const Sample *sample, const SampledRow *row)
{
	while (row < sample->rows + sample->count && row->filled == 0)
		row++;
	return row < sample->rows + sample->count ? row : NULL;
}

/* The next row that is not empty, if it could be a header; else NULL. */
static const SampledRow *
names_below(const Sample *sample, const SampledRow *row)
{
	const SampledRow *below = next_filled(sample, row + 1);

	return below && below->filled > 1 && (!below->has_data || below->has_only_years) ? below : NULL;
}

/* Is the row a title or a note, rather than the header? */
static bool
is_note(const Sample *sample, int index)
{
	const SampledRow *row = &sample->rows[index];
	const SampledRow *names = names_below(sample, row);
	const SampledRow *data = names ? next_filled(sample, names + 1) : NULL;

	/* Prose such as "Sales, March" has spaces after its commas, unlike the header below it. */
	if (data != NULL && data->has_data && row->has_spaces && !names->has_spaces)
		return true;
	for (int i = index + 1; i < Min(sample->count, index + NOTE_ROWS); i++)
	{
		const SampledRow *below = &sample->rows[i];

		/* A row of words below has twice as many values, or just more if this one has data. */
		if (row->filled < below->filled && !below->has_data &&
			(row->filled * 2 <= below->filled || row->has_data))
			return true;
	}
	return row->filled <= 1;
}

/* Is this one column, whose values have commas as "Pérez, Ana" and 1,5 do, below a plain name? */
static bool
splits_one_column(const Sample *sample)
{
	const SampledRow *row = &sample->rows[sample->header];

	return sample->dialect.delimiter == ',' && sample->rows[0].count == 1 &&
		   (row->has_data || row->has_spaces);
}

/*
 * With no names to go by, take the first row that is no note for the header, and score the dialect
 * by how many rows have the commonest width.  A score of 0 means that the file has one column.
 */
static void
score_by_shape(Sample *sample, const FormatOptions *options, const Matcher *matcher)
{
	bool is_at_top = !options->has_header || options->skip_rows >= 0;
	int count = commonest_count(sample, &sample->score);
	int filled_rows = 0;

	for (int i = 0; i < sample->count; i++)
		filled_rows += sample->rows[i].filled > 0;
	sample->header = 0;
	if (!is_at_top)
	{
		while (sample->header < sample->count && is_note(sample, sample->header))
			sample->header++;
		if (sample->header == sample->count)
			sample->header = 0;
	}

	if (matcher != NULL)
		sample->score += matcher_takes_width(matcher, count) ? SAMPLE_ROWS : 0;
	else if (splits_one_column(sample) || (sample->score * 2 <= filled_rows &&
										   (sample->rows[0].count == 1 || !options->has_header)))
		sample->score = sample->header = 0;
}

static void
try_delimiter(Sample *sample, int delimiter, const Text *text, const FormatOptions *options,
			  const Matcher *matcher, int most_rows)
{
	bool by_names = matcher != NULL && options->has_header;

	csv_dialect_init(&sample->dialect, delimiter, options);
	take_sample(sample, text, by_names ? matcher : NULL,
				by_names ? Min(most_rows, HEADER_ROWS) : most_rows);
	if (by_names)
		score_by_names(sample, matcher);
	else
		score_by_shape(sample, options, matcher);
}

/* Sample the text by the given delimiter or, if there is none, by each in turn.  Keep the best. */
static void
choose_delimiter(Sample *best, int delimiter, const Text *text, const FormatOptions *options,
				 const Matcher *matcher, int most_rows)
{
	Sample *sample = palloc(sizeof(Sample));

	try_delimiter(best, delimiter, text, options, matcher, most_rows);
	if (delimiter != NO_CHARACTER ||
		(matcher != NULL && !options->has_header && matcher_count(matcher) == 1))
		return;
	for (size_t i = 0; i < lengthof(delimiters); i++)
	{
		if (delimiters[i] == options->quote)
			continue;
		try_delimiter(sample, delimiters[i], text, options, matcher, most_rows);

		/* If nothing else fits, have the reader meet the limit or the faulty quote. */
		if (sample->score > best->score ||
			((sample->is_too_wide || sample->rows[0].is_broken) && best->score == 0))
			*best = *sample;
	}
}

static bool
has_lines(const Text *text, int count)
{
	for (const char *at = text_here(text); count > 0 && at < text_end(text); at++)
		count -= text_count_lines(at, 1);
	return count == 0;
}

/* Go to the first line that is not empty, and buffer a few lines.  False if there is none. */
static bool
go_to_content(Text *text)
{
	for (;;)
	{
		int blanks = (int) strspn(text_here(text), " \t");
		int length = (int) (text_end(text) - text_here(text));

		if (blanks < length && (text_here(text)[blanks] == '\n' || text_here(text)[blanks] == '\r'))
			text_skip_lines(text, 1);
		else if (text->is_complete || has_lines(text, 3))
			return blanks < length;
		else
			text_fill(text);
	}
}

/* Pass over a first line such as "sep=;", which Excel obeys.  Return the delimiter, if known. */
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

static Place
place_of(const Text *text, const SampledRow *row)
{
	return (Place){text->place.file,
				   text->place.line + text_count_lines(text_here(text), row->offset)};
}

/* Check the header and what is above it.  Return the first line above with several values, or 0. */
static int64
check_top(const Sample *sample, const Text *text, bool has_header)
{
	const SampledRow *header = &sample->rows[sample->header];
	int64 line = 0;

	for (const SampledRow *row = sample->rows; row <= header; row++)
	{
		/* A name may have a line break, so an open quote shows by two rows' delimiters. */
		bool takes_in_row =
			has_header && row->delimiters >= 2 * (header->count - 1) && row->matches < row->filled;

		if (takes_in_row || (row < header && row->is_broken))
			PLACE_ERROR(
				place_of(text, row), ERRCODE_BAD_COPY_FILE_FORMAT,
				"a quote is not closed in its line, or text follows a closing quote",
				errhint("Mend it, or check the options quote and escape.  If a name is meant to "
						"have a line break, give all names in the option schema.  Leave out "
						"a title with skip_rows."));
		if (row == header || row->filled <= 1)
			continue;
		if (row->has_data && row->filled >= header->filled)
			PLACE_ERROR(
				place_of(text, row), ERRCODE_BAD_COPY_FILE_FORMAT, "it has data above its header",
				errhint("Move the header to the top, or leave those lines out with skip_rows."));
		if (line == 0)
			line = place_of(text, row).line;
	}
	return line;
}

/* Does a wider table, with names of its own, start further down, as below a block of notes? */
static bool
has_wider_table_below(const Sample *sample, const SampledRow *header)
{
	for (const SampledRow *row = header + 1; row < sample->rows + Min(sample->count, HEADER_ROWS);
		 row++)
	{
		const SampledRow *next = next_filled(sample, row + 1);

		if (row->filled <= header->filled || row->has_data || next == NULL ||
			next->count != row->count)
			continue;
		if (next->has_data && (row->count > header->count || row[-1].filled == 0))
			return true;

		/* In a table of words, only their place tells the names from a row that is shifted. */
		if (row->reach > header->reach && (row == header + 1 || row[-1].filled == 0))
			return true;
	}
	return false;
}

/* Is the row set off from the names below it by spaces, a colon, or an empty line? */
static bool
is_like_title(const Sample *sample, const SampledRow *row)
{
	const SampledRow *names = names_below(sample, row);

	return row->is_captioned ||
		   (names != NULL && ((row->has_spaces && !names->has_spaces) ||
							  (names > row + 1 && next_filled(sample, names + 1) == names + 1)));
}

/* Refuse a guessed header that is in doubt, since a row of data would be lost as the header. */
static void
check_guessed_header(const Sample *sample, const Text *text)
{
	const SampledRow *header = &sample->rows[sample->header];
	const SampledRow *below = next_filled(sample, header + 1);
	const char *reason = NULL;

	if (header->has_data && !header->has_only_years)
		reason = "It has a number or a date.";
	else if (is_like_title(sample, header))
		reason = "It is set off like a title, by spaces, a colon or an empty line.";
	else if (has_wider_table_below(sample, header))
		reason = "A line below it has more names.";
	else if (sample->header > 0 && header[-1].filled > 0 && (below == NULL || !below->has_data) &&
			 text_here(text)[header[-1].offset] == sample->dialect.delimiter)
		reason = "The line above it could be a header whose first column has no name.";
	if (reason != NULL)
		PLACE_ERROR(
			place_of(text, header), ERRCODE_BAD_COPY_FILE_FORMAT,
			"could not tell whether this line is the header", errdetail("%s", reason),
			errhint("If there is no header, set header => false.  Otherwise set skip_rows to "
					"the number of lines above it, even if that is 0."));
}

/* Learn from the header, at the cursor, how the rest is written. */
static void
detect_style(const Text *text, CsvDialect *dialect)
{
	Record record = record_create();
	CsvExtent extent;

	if (csv_split(dialect, text_here(text), text_end(text), true, &record, &extent) != CSV_RECORD)
		return;
	dialect->has_crlf = extent.length == record.length + 2;
	dialect->has_space = has_spaces(&record);
}

/*
 * Set the dialect, and move the text to the header, or to the first row if there is to be none.
 * The matcher is NULL if the columns are not known.  False if the file is empty.  If a line with
 * several values is passed over, *skipped_line is set to the first.
 */
bool
dialect_detect(Text *text, const FormatOptions *options, const Matcher *matcher,
			   CsvDialect *dialect, int64 *skipped_line)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt dialect", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Sample *best = palloc(sizeof(Sample));
	int delimiter = NO_CHARACTER;
	bool has_content;

	if (go_to_content(text))
		delimiter = take_separator_line(text, options);
	has_content = go_to_content(text);
	if (has_content)
	{
		/* The first row usually names all of the columns, which spares sampling the rest. */
		choose_delimiter(best, delimiter, text, options, matcher, 1);
		if (matcher == NULL || best->rows[0].matches < matcher_count(matcher))
			choose_delimiter(best, delimiter, text, options, matcher, SAMPLE_ROWS);
		*skipped_line = check_top(best, text, options->has_header);
		if (matcher == NULL && options->has_header && options->skip_rows < 0)
			check_guessed_header(best, text);
		text_advance(text, best->rows[best->header].offset);
		*dialect = best->dialect;
		detect_style(text, dialect);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return has_content;
}
