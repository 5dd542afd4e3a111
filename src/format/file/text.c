/*
 * The text of a file, in the database's encoding.
 *
 * A byte order mark settles the file's encoding, then the user's option.  Failing both it is
 * UTF-16 if it starts like it, and otherwise the first block that is not ASCII decides between
 * UTF-8 and Windows-1252.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "format/bounds.h"
#include "format/file/text.h"
#include "format/file/western.h"
#include "format/options.h"

#define MAX_RECORD_BYTES (MAX_RECORD_MB * 1024 * 1024)

#define LINE_BREAK_BYTES 2 /* at most */

#define ENCODING_HINT "Name its encoding with the option encoding, or save it as UTF-8."

/* A line ends with LF, CR LF or CR.  A byte must follow the text. */
int
text_count_lines(const char *start, int length)
{
	int count = 0;

	for (int i = 0; i < length; i++)
		count += start[i] == '\n' || (start[i] == '\r' && start[i + 1] != '\n');
	return count;
}

/* The place at the end of the buffer, and then of so many raw bytes. */
static Place
place_ahead(const Text *text, int raw_bytes)
{
	Place place = text->place;

	place.line += text_count_lines(text_here(text), (int) (text_end(text) - text_here(text))) +
				  text_count_lines(text->utf8.data, text->utf8.len) +
				  text_count_lines(text->raw.data, raw_bytes);
	return place;
}

static void
discard(StringInfo string, int count)
{
	memmove(string->data, string->data + count, string->len - count + 1);
	string->len -= count;
}

/* False at the end. */
static bool
read_block(Text *text)
{
	StringInfo raw = &text->raw;
	int count;

	enlargeStringInfo(raw, BLOCK_BYTES);
	raw->len += count = bytes_read(text->bytes, raw->data + raw->len, BLOCK_BYTES);
	raw->data[raw->len] = '\0';
	return count == BLOCK_BYTES;
}

/* Append as much as is valid, and return how much that is.  Zero bytes pass as they are. */
static int
convert(const char *from, int length, int from_encoding, int to_encoding, StringInfo to)
{
	Oid function = InvalidOid;
	int done = 0;

	if (from_encoding != to_encoding &&
		!OidIsValid(function = FindDefaultConversionProc(from_encoding, to_encoding)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("cannot convert from encoding %s to %s", pg_encoding_to_char(from_encoding),
					   pg_encoding_to_char(to_encoding)));
	enlargeStringInfo(to, length * (OidIsValid(function) ? MAX_CONVERSION_GROWTH : 1));
	for (;;)
	{
		int count;

		if (OidIsValid(function))
		{
			count = pg_do_encoding_conversion_buf(
				function, from_encoding, to_encoding, (uint8 *) from + done, length - done,
				(uint8 *) to->data + to->len, to->maxlen - to->len, true);
			to->len += (int) strlen(to->data + to->len);
		}
		else
		{
			count = pg_encoding_verifymbstr(from_encoding, from + done, length - done);
			appendBinaryStringInfo(to, from + done, count);
		}
		if ((done += count) == length || from[done] != '\0')
			return done;
		appendStringInfoChar(to, from[done++]);
	}
}

static pg_wchar
utf16_unit(const Text *text, int offset)
{
	const uint8 *bytes = (const uint8 *) text->raw.data + offset;

	return text->encoding == ENCODING_UTF16BE ? bytes[0] << 8 | bytes[1] : bytes[1] << 8 | bytes[0];
}

static int
convert_utf16(const Text *text, StringInfo to)
{
	int done = 0;

	while (done + 2 <= text->raw.len)
	{
		pg_wchar code = utf16_unit(text, done);
		uint8 bytes[MAX_MULTIBYTE_CHAR_LEN];

		if (is_utf16_surrogate_first(code) && done + 4 <= text->raw.len &&
			is_utf16_surrogate_second(utf16_unit(text, done + 2)))
			code = surrogate_pair_to_codepoint(code, utf16_unit(text, done += 2));
		else if (is_utf16_surrogate_first(code) || is_utf16_surrogate_second(code))
			break;
		done += 2;
		(void) unicode_to_utf8(code, bytes);
		appendBinaryStringInfo(to, (char *) bytes, pg_utf_mblen(bytes));
	}
	return done;
}

static bool
is_ascii(const char *bytes, int count)
{
	uint64 bits = 0;
	int i = 0;

	for (uint64 word; i + (int) sizeof(word) <= count; i += sizeof(word))
	{
		memcpy(&word, bytes + i, sizeof(word));
		bits |= word;
	}
	for (; i < count; i++)
		bits |= (uint8) bytes[i];
	return (bits & UINT64CONST(0x8080808080808080)) == 0;
}

/* A block may end within a character. */
static bool
is_used_up(const Text *text, int done, bool has_more)
{
	return text->raw.len - done < (has_more ? MAX_MULTIBYTE_CHAR_LEN : 1);
}

/* Append the raw bytes as UTF-8, and return how many were valid. */
static int
decode(Text *text, StringInfo to, bool has_more)
{
	StringInfo raw = &text->raw;
	int length = to->len;
	int done;

	if (text->encoding == ENCODING_UTF16LE || text->encoding == ENCODING_UTF16BE)
		return convert_utf16(text, to);
	if (text->encoding == ENCODING_UNKNOWN)
	{
		done = convert(raw->data, raw->len, PG_UTF8, PG_UTF8, to);
		if (is_used_up(text, done, has_more))
		{
			text->encoding = is_ascii(raw->data, done) ? ENCODING_UNKNOWN : PG_UTF8;
			return done;
		}
		to->len = length;
		to->data[length] = '\0';
		text->encoding = PG_WIN1252;
		text->is_guessed = true;
	}
	if (text->is_guessed && (done = western_find_doubt(raw->data, raw->len)) >= 0)
		PLACE_ERROR(place_ahead(text, done), ERRCODE_CHARACTER_NOT_IN_REPERTOIRE,
					"its encoding is in doubt",
					errdetail("It is not UTF-8 throughout, and does not look like Windows-1252."),
					errhint(ENCODING_HINT));
	return convert(raw->data, raw->len, text->encoding, PG_UTF8, to);
}

static void
decode_block(Text *text, bool has_more)
{
	int encoding = GetDatabaseEncoding();
	bool is_direct = encoding == PG_UTF8 || encoding == PG_SQL_ASCII;
	int done = decode(text, is_direct ? &text->buffer : &text->utf8, has_more);

	if (!is_used_up(text, done, has_more))
		PLACE_ERROR(place_ahead(text, 0), ERRCODE_CHARACTER_NOT_IN_REPERTOIRE,
					psprintf("byte 0x%02x is not valid in encoding %s",
							 (uint8) text->raw.data[done],
							 text->encoding < 0 ? "UTF-16" : pg_encoding_to_char(text->encoding)),
					errhint(ENCODING_HINT));
	discard(&text->raw, done);
	text->is_complete = !has_more;
	if (is_direct)
		return;

	done =
		text->utf8.len - convert(text->utf8.data, text->utf8.len, PG_UTF8, encoding, &text->buffer);
	resetStringInfo(&text->utf8);
	if (done > 0)
		PLACE_ERROR(place_ahead(text, 0), ERRCODE_UNTRANSLATABLE_CHARACTER,
					psprintf("a character has no equivalent in the database's encoding %s",
							 GetDatabaseEncodingName()),
					errhint("Remove it, or use a database in UTF-8."));
}

static bool
take_mark(Text *text, const char *mark, int encoding)
{
	if (strncmp(text->raw.data, mark, strlen(mark)) != 0)
		return false;
	discard(&text->raw, (int) strlen(mark));
	text->encoding = encoding;
	return true;
}

static void
recognize_encoding(Text *text)
{
	const char *start = text->raw.data;

	if (text->raw.len >= 4 &&
		(memcmp(start, "\xff\xfe\0\0", 4) == 0 || memcmp(start, "\0\0\xfe\xff", 4) == 0))
		PLACE_ERROR(text->place, ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, "its encoding is UTF-32",
					errhint("Save it as UTF-8."));
	if (take_mark(text, BYTE_ORDER_MARK, PG_UTF8) ||
		take_mark(text, "\xff\xfe", ENCODING_UTF16LE) ||
		take_mark(text, "\xfe\xff", ENCODING_UTF16BE))
		return;
	if (text->encoding == ENCODING_UTF16 ||
		(text->encoding == ENCODING_UNKNOWN && text->raw.len >= 4 &&
		 (start[0] == '\0') != (start[1] == '\0') && (start[2] == '\0') == (start[0] == '\0') &&
		 (start[3] == '\0') == (start[1] == '\0')))
		text->encoding = *start == '\0' ? ENCODING_UTF16BE : ENCODING_UTF16LE;
}

/* The buffer starts with the first block in it. */
Text *
text_open(FileSpan span, int encoding)
{
	Text *text = palloc0(sizeof(Text));
	bool has_more;

	text->place = (Place){span.name, 1};
	text->bytes = bytes_open(span);
	text->encoding = encoding;
	initStringInfo(&text->buffer);
	initStringInfo(&text->raw);
	initStringInfo(&text->utf8);
	has_more = read_block(text);
	recognize_encoding(text);
	decode_block(text, has_more);
	return text;
}

/* Call for each record, while the cursor is at its start. */
void
text_check_length(const Text *text, int length)
{
	if (length > MAX_RECORD_BYTES)
		PLACE_ERROR(
			text->place, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
			psprintf("a record is longer than the limit of %d MB", MAX_RECORD_MB),
			errhint("Look for a quote that is not closed.  JSON must be one object for each "
					"row, in lines or in an array."));
}

/*
 * The record at the cursor does not end in the buffer, so read on.  That moves the text.  It grows
 * by as much as it has, so the caller may start the record over each time.
 */
void
text_fill(Text *text)
{
	int pending;

	discard(&text->buffer, text->buffer.cursor);
	text->buffer.cursor = 0;
	pending = text->buffer.len;
	text_check_length(text, pending - LINE_BREAK_BYTES);
	while (!text->is_complete &&
		   text->buffer.len <= Min(2 * pending, MAX_RECORD_BYTES + LINE_BREAK_BYTES))
		decode_block(text, read_block(text));
}

/* Move the cursor, which must not stop between a CR and its LF. */
void
text_advance(Text *text, int count)
{
	text->place.line += text_count_lines(text_here(text), count);
	text->buffer.cursor += count;
}

void
text_skip_lines(Text *text, int64 count)
{
	while (count > 0)
	{
		const char *stop = text_here(text);

		while (stop < text_end(text) && *stop != '\n' && *stop != '\r')
			stop++;
		if (stop + 1 >= text_end(text) && !text->is_complete)
		{
			text_fill(text);
			continue;
		}
		count = stop == text_end(text) ? 0 : count - 1;
		if (stop < text_end(text))
			stop += stop[0] == '\r' && stop[1] == '\n' ? 2 : 1;
		text_advance(text, (int) (stop - text_here(text)));
	}
}
