/*
 * Splitting CSV into records and fields.
 *
 * This is RFC 4180 with any line break.  A quote within a field that does not start with one is an
 * ordinary character.  Anything but spaces after a closing quote is refused, since a quote that
 * was never meant to open a field would otherwise swallow the lines up to the next one.
 * Within quotes, an escape character makes a quote or another such character an ordinary one, as in
 * Spark.  Before anything else it is itself ordinary.
 *
 * COPY's parser would not do: it reads one dialect, known beforehand, and stops at a ragged line.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "format/csv/split.h"
#include "format/file/text.h"
#include "format/value/bounds.h"
#include "format/value/options.h"

void
csv_dialect_init(CsvDialect *dialect, int delimiter, const FormatOptions *options)
{
	*dialect = (CsvDialect){delimiter, options->quote, options->escape};
	dialect->ends_field['\0'] = dialect->ends_field['\n'] = dialect->ends_field['\r'] = true;
	if (delimiter != NO_CHARACTER)
		dialect->ends_field[delimiter] = true;
}

/* Within quotes, do this character and the next stand for the next alone? */
static inline bool
is_escaping(const CsvDialect *dialect, const char *at)
{
	return (*at == dialect->quote && at[1] == *at) ||
		   ((uint8) *at == dialect->escape && (at[1] == *at || at[1] == dialect->quote));
}

/* The next quote or escape character, or NULL. */
static const char *
find_special(const CsvDialect *dialect, const char *at, const char *end)
{
	if (dialect->escape == NO_CHARACTER)
		return memchr(at, dialect->quote, end - at);
	while (at < end && *at != dialect->quote && *at != dialect->escape)
		at++;
	return at < end ? at : NULL;
}

static void
unescape(const CsvDialect *dialect, Field *field)
{
	char *copy = palloc(field->length);
	int length = 0;

	for (int i = 0; i < field->length; i++)
	{
		const char *at = field->value + i;

		/* Keep only the second byte of an escape, and of a CR LF in a file whose lines end so. */
		if (is_escaping(dialect, at) || (dialect->has_crlf && at[0] == '\r' && at[1] == '\n'))
			i++;
		copy[length++] = field->value[i];
	}
	field->value = copy;
	field->length = length;
}

/*
 * Read a quoted field from after its opening quote.  Return its end, or NULL if it is not closed.
 */
static const char *
split_quoted(const CsvDialect *dialect, const char *start, const char *end, Field *field,
			 CsvExtent *extent)
{
	const char *stop = start;
	bool has_escapes = false;
	int lines;

	while ((stop = find_special(dialect, stop, end)) != NULL)
	{
		bool is_pair = is_escaping(dialect, stop);

		if (!is_pair && *stop == dialect->quote)
			break;
		has_escapes |= is_pair;
		stop += is_pair ? 2 : 1;
	}
	if (stop == NULL)
		return NULL;
	field->value = start;
	field->length = (int) (stop - start);
	lines = text_count_lines(start, field->length);
	extent->lines += lines;
	if (has_escapes || (lines > 0 && dialect->has_crlf))
		unescape(dialect, field);
	for (stop++; *stop == ' ' && dialect->delimiter != ' ';)
		stop++;
	return stop;
}

/*
 * Skip to the first delimiter or control character, or else to within eight bytes of the end.
 *
 * This tests a word at a time (SWAR), as "haszero" and "hasless" do in Anderson's Bit Twiddling
 * Hacks.  A borrow can flag a byte falsely, but only above one that is flagged rightly.
 */
static inline const char *
skip_ordinary(const CsvDialect *dialect, const char *at, const char *end)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);

	for (uint64 word; end - at >= (int) sizeof(word); at += sizeof(word))
	{
		uint64 other;
		uint64 hits;

		memcpy(&word, at, sizeof(word));
#ifdef WORDS_BIGENDIAN
		word = pg_bswap64(word);
#endif
		other = word ^ (ones * (uint8) dialect->delimiter);
		hits = (((other - ones) & ~other) | ((word - (ones * ' ')) & ~word)) & (ones << 7);
		if (hits != 0)
			return at + (pg_rightmost_one_pos64(hits) / BITS_PER_BYTE);
	}
	return at;
}

static const char *
split_plain(const CsvDialect *dialect, const char *start, const char *end, Field *field)
{
	const char *stop = skip_ordinary(dialect, start, end);

	for (;; stop++)
	{
		while (!dialect->ends_field[(uint8) *stop])
			stop++;

		/* The zero byte after the text ends the loop above.  Any other is part of the field. */
		if (*stop != '\0' || stop == end)
			break;
	}
	field->value = start;
	field->length = (int) (stop - start);
	return stop;
}

/*
 * Split the record at the start of some text, which a zero byte follows.  This sets only the
 * fields' values and is_quoted.  After CSV_STRAY_QUOTE, the extent's lines tell where that quote
 * is.
 */
CsvResult
csv_split(const CsvDialect *dialect, const char *start, const char *end, bool is_complete,
		  Record *record, CsvExtent *extent)
{
	const char *at = start;

	record->count = extent->lines = 0;
	for (;; at++)
	{
		Field *field;

		if (record->count == MAX_RECORD_FIELDS)
			return CSV_TOO_WIDE;
		field = record_add_field(record);
		at += dialect->has_space && record->count > 1 && *at == ' ';
		field->is_quoted = (uint8) *at == dialect->quote;
		at = field->is_quoted ? split_quoted(dialect, at + 1, end, field, extent) :
								split_plain(dialect, at, end, field);
		if (at == NULL)
			return is_complete ? CSV_OPEN_QUOTE : CSV_NEEDS_MORE;
		if ((uint8) *at != dialect->delimiter)
			break;
	}

	/* A CR at the end may be half of a line break. */
	if (at + 1 >= end && !is_complete)
		return CSV_NEEDS_MORE;
	if (at < end && *at != '\n' && *at != '\r')
		return CSV_STRAY_QUOTE;
	record->text = start;
	record->length = (int) (at - start);
	extent->length = record->length;
	if (at < end)
	{
		extent->length += at[0] == '\r' && at[1] == '\n' ? 2 : 1;
		extent->lines++;
	}
	return CSV_RECORD;
}
