/*
 * The text of a file, in the database's encoding.
 *
 * A byte order mark settles the file's encoding, then the user's option, and failing both it is
 * UTF-8.  iconv converts it, unless the database has the same.  We never choose another
 * encoding than that, but refuse a file that plainly has another.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "format/file/text.h"
#include "format/value/bounds.h"

#define MAX_RECORD_BYTES MEGABYTES(MAX_RECORD_MB)

#define LINE_BREAK_BYTES 2 /* at most */

#define ENCODING_HINT                                                                              \
	"Name the file's encoding with the option encoding, of read_files or of the volume, as in "    \
	"encoding => 'Windows-1252'.  Or save it as UTF-8."

/* A line ends with LF, CR LF or CR.  A byte must follow the text. */
int
text_count_lines(const char *start, int length)
{
	int count = 0;

	for (int i = 0; i < length; i++)
		count += start[i] == '\n' || (start[i] == '\r' && start[i + 1] != '\n');
	return count;
}

static Place
place_at_end(const Text *text)
{
	Place place = text->place;

	place.line += text_count_lines(text_here(text), (int) (text_end(text) - text_here(text)));
	return place;
}

static void
discard(StringInfo string, int count)
{
	memmove(string->data, string->data + count, string->len - count + 1);
	string->len -= count;
}

/*
 * Every byte is valid in an encoding such as Windows-1252, so iconv would garble a file in UTF-8
 * without an error.  But text in another encoding is hardly ever valid UTF-8 from start to end,
 * unless it is all ASCII.  Call for each block, before it is decoded.
 */
static void
refuse_utf8(Text *text, bool has_more)
{
	StringInfo rest = &text->unchecked;
	const char *block = text->raw.data;

	for (int i = 0; i < text->raw.len && text->first_line_beyond_ascii == 0; i++)
	{
		if (IS_HIGHBIT_SET(block[i]))
			text->first_line_beyond_ascii = place_at_end(text).line + text_count_lines(block, i);
	}
	appendBinaryStringInfo(rest, block, text->raw.len);
	discard(rest, pg_encoding_verifymbstr(PG_UTF8, rest->data, rest->len));
	text->may_be_utf8 = rest->len < (has_more ? MAX_MULTIBYTE_CHAR_LEN : 1);
	if (text->may_be_utf8 && !has_more && text->first_line_beyond_ascii > 0)
		PLACE_ERROR(((Place){text->place.file, text->first_line_beyond_ascii}),
					ERRCODE_CHARACTER_NOT_IN_REPERTOIRE,
					psprintf("it looks like UTF-8, but its encoding is set to %s", text->encoding),
					errhint("Read it by a call with encoding => 'UTF-8', or save it as UTF-8 with "
							"a byte order mark, which overrules the option."));
}

/* False at the end. */
static bool
read_block(Text *text)
{
	StringInfo raw = &text->raw;
	int count;

	enlargeStringInfo(raw, BLOCK_BYTES);
	count = bytes_read(text->bytes, raw->data + raw->len, BLOCK_BYTES);
	raw->len += count;
	raw->data[raw->len] = '\0';
	return count == BLOCK_BYTES;
}

/* The encoding of the buffer. */
static int
target_encoding(void)
{
	return GetDatabaseEncoding() == PG_SQL_ASCII ? PG_UTF8 : GetDatabaseEncoding();
}

/* The length of the longest prefix that is valid in the buffer's encoding, zero bytes included. */
static int
count_valid(const char *bytes, int length)
{
	int count = 0;

	for (;; count++)
	{
		count += pg_encoding_verifymbstr(target_encoding(), bytes + count, length - count);
		if (count == length || bytes[count] != '\0')
			return count;
	}
}

/* Move raw bytes to the buffer, as far as they are valid.  False if an invalid one is next. */
static bool
decode(Text *text, bool has_more)
{
	StringInfo to = &text->buffer;
	char *in = text->raw.data;
	size_t left = text->raw.len;

	if (text->iconv == NULL)
	{
		left -= count_valid(in, text->raw.len);
		appendBinaryStringInfo(to, in, text->raw.len - (int) left);
	}
	else
	{
		size_t room = (left + 1) * MAX_CONVERSION_GROWTH;
		char *out;

		enlargeStringInfo(to, (int) room);
		out = to->data + to->len;

		/* At the end, flush a last letter that iconv has kept back in case an accent follows. */
		if (iconv(text->iconv, &in, &left, &out, &room) != (size_t) -1 && !has_more)
			(void) iconv(text->iconv, NULL, NULL, &out, &room);
		*out = '\0';
		to->len += count_valid(to->data + to->len, (int) (out - to->data) - to->len);
		if (to->data + to->len != out)
			return false;
	}
	discard(&text->raw, text->raw.len - (int) left);

	/* A block may end within a character. */
	return left < (has_more ? MAX_MULTIBYTE_CHAR_LEN : 1);
}

static void
decode_block(Text *text, bool has_more)
{
	if (text->may_be_utf8)
		refuse_utf8(text, has_more);
	text->is_complete = !has_more;
	if (decode(text, has_more))
		return;
	if (target_encoding() != PG_UTF8)
		PLACE_ERROR(place_at_end(text), ERRCODE_UNTRANSLATABLE_CHARACTER,
					psprintf("a character is not valid in encoding %s, or has no equivalent in the "
							 "database's encoding %s",
							 text->encoding, GetDatabaseEncodingName()),
					errhint(ENCODING_HINT "  A database in UTF-8 can hold any character."));
	PLACE_ERROR(place_at_end(text), ERRCODE_CHARACTER_NOT_IN_REPERTOIRE,
				psprintf("byte 0x%02x is not valid in encoding %s", (uint8) *text->raw.data,
						 text->encoding),
				errhint(ENCODING_HINT));
}

/* Take a byte order mark from the start, and return the encoding that it names, or NULL. */
static const char *
take_mark(StringInfo raw)
{
	static const struct
	{
		const char *bytes;
		int length;
		const char *encoding;
	} marks[] = {{BYTE_ORDER_MARK, 3, UTF8_NAME},
				 {"\xff\xfe\0\0", 4, "UTF-32LE"},
				 {"\0\0\xfe\xff", 4, "UTF-32BE"},
				 {"\xff\xfe", 2, "UTF-16LE"},
				 {"\xfe\xff", 2, "UTF-16BE"}};

	for (size_t i = 0; i < lengthof(marks); i++)
	{
		if (raw->len >= marks[i].length && memcmp(raw->data, marks[i].bytes, marks[i].length) == 0)
		{
			discard(raw, marks[i].length);
			return marks[i].encoding;
		}
	}
	return NULL;
}

/* UTF-16 without a byte order mark may be valid UTF-8, but its zero bytes give it away. */
static void
refuse_zero_in_first_line(const Text *text)
{
	const char *line = text->raw.data + strspn(text->raw.data, "\n\r");
	const char *stop = line + strcspn(line, "\n\r");

	if (*stop == '\0' && stop < text->raw.data + text->raw.len)
		PLACE_ERROR(
			text->place, ERRCODE_CHARACTER_NOT_IN_REPERTOIRE,
			"it has a zero byte, so its encoding is not UTF-8",
			errdetail("Without a byte order mark, UTF-16 needs the name UTF-16LE or UTF-16BE."),
			errhint(ENCODING_HINT));
}

static void
close_iconv(void *descriptor)
{
	(void) iconv_close(descriptor);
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
		if (stop == text_end(text))
			count = 0;
		else
		{
			stop += stop[0] == '\r' && stop[1] == '\n' ? 2 : 1;
			count--;
		}
		text_advance(text, (int) (stop - text_here(text)));
	}
}

/* Open a file by the options encoding and skip_rows.  The buffer starts with some text in it. */
Text *
text_open(FileSpan span, const FormatOptions *options)
{
	Text *text = palloc0(sizeof(Text));
	const char *encoding = options->encoding;
	const char *target = encoding_iconv_name(target_encoding());
	bool has_more;

	text->place = (Place){span.name, 1};
	text->bytes = bytes_open(span);
	initStringInfo(&text->buffer);
	initStringInfo(&text->raw);
	initStringInfo(&text->unchecked);
	has_more = read_block(text);
	text->encoding = take_mark(&text->raw);
	if (text->encoding == NULL && encoding == NULL)
	{
		refuse_zero_in_first_line(text);
		text->encoding = UTF8_NAME;
	}
	else if (text->encoding == NULL)
	{
		text->encoding = encoding;
		text->may_be_utf8 = strcmp(encoding, UTF8_NAME) != 0;
	}
	if (strcmp(text->encoding, target) != 0)
	{
		text->iconv = iconv_open(target, text->encoding);
		if (text->iconv == NO_ICONV)
			ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
					errmsg("could not convert from encoding %s: %m", text->encoding));
		text->closer = (MemoryContextCallback){close_iconv, text->iconv};
		MemoryContextRegisterResetCallback(CurrentMemoryContext, &text->closer);
	}
	decode_block(text, has_more);
	text_skip_lines(text, options->skip_rows);
	return text;
}

/* Refuse a record that is too long.  Call while the cursor is at its start. */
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
 * Read more text, because the record at the cursor does not end in the buffer.  Pointers into the
 * buffer become invalid.  The unread text at least doubles, up to the limit, so a caller that scans
 * the record from its start each time still takes linear time.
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
