/*
 * The text of a file, in the database's encoding.
 *
 * A byte order mark settles the file's encoding, then the user's option, and failing both it is
 * UTF-8.  iconv turns any other into UTF-8, which the server checks and converts for the database.
 * We never choose another encoding than that, but refuse a file that plainly has another.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "format/bounds.h"
#include "format/file/text.h"
#include "format/options.h"

#define MAX_RECORD_BYTES (MAX_RECORD_MB * 1024 * 1024)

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
	raw->len += count = bytes_read(text->bytes, raw->data + raw->len, BLOCK_BYTES);
	raw->data[raw->len] = '\0';
	return count == BLOCK_BYTES;
}

/* Move raw bytes to the UTF-8, as far as they are valid.  False if an invalid one is next. */
static bool
decode(Text *text, bool has_more)
{
	StringInfo to = &text->utf8;
	char *in = text->raw.data;
	size_t left = text->raw.len;
	int failure;

	do
	{
		char *out;
		size_t room;

		enlargeStringInfo(to, BLOCK_BYTES);
		out = to->data + to->len;
		room = to->maxlen - to->len - 1;
		failure = iconv(text->iconv, &in, &left, &out, &room) == (size_t) -1 ? errno : 0;

		/* At the end, flush a last letter that iconv has kept back in case an accent follows. */
		if (failure == 0 && !has_more && iconv(text->iconv, NULL, NULL, &out, &room) == (size_t) -1)
			failure = errno;
		to->len = (int) (out - to->data);
		*out = '\0';
	} while (failure == E2BIG);
	discard(&text->raw, text->raw.len - (int) left);
	return failure == 0 || (failure == EINVAL && has_more);
}

/* Move UTF-8 to the buffer, as far as the database can hold it.  Zero bytes pass as they are. */
static void
take_utf8(Text *text, StringInfo from)
{
	int encoding = GetDatabaseEncoding();
	bool is_direct = encoding == PG_UTF8 || encoding == PG_SQL_ASCII;
	Oid function = is_direct ? InvalidOid : FindDefaultConversionProc(PG_UTF8, encoding);
	StringInfo to = &text->buffer;
	int done = 0;

	if (!is_direct && !OidIsValid(function))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("cannot convert from encoding UTF8 to %s", GetDatabaseEncodingName()));
	for (;;)
	{
		int count;

		if (is_direct)
		{
			count = pg_encoding_verifymbstr(PG_UTF8, from->data + done, from->len - done);
			appendBinaryStringInfo(to, from->data + done, count);
		}
		else
		{
			enlargeStringInfo(to, (from->len - done) * MAX_CONVERSION_GROWTH);
			count = pg_do_encoding_conversion_buf(
				function, PG_UTF8, encoding, (uint8 *) from->data + done, from->len - done,
				(uint8 *) to->data + to->len, to->maxlen - to->len, true);
			to->len += (int) strlen(to->data + to->len);
		}
		if ((done += count) == from->len || from->data[done] != '\0')
			break;
		appendStringInfoChar(to, from->data[done++]);
	}
	discard(from, done);
}

static void
decode_block(Text *text, bool has_more)
{
	StringInfo utf8 = text->iconv ? &text->utf8 : &text->raw;
	bool is_valid;

	if (text->may_be_utf8)
		refuse_utf8(text, has_more);
	is_valid = text->iconv == NULL || decode(text, has_more);
	take_utf8(text, utf8);
	if (utf8->len > 0 && pg_encoding_verifymbchar(PG_UTF8, utf8->data, utf8->len) > 0)
		PLACE_ERROR(place_at_end(text), ERRCODE_UNTRANSLATABLE_CHARACTER,
					psprintf("a character has no equivalent in the database's encoding %s",
							 GetDatabaseEncodingName()),
					errhint("Remove it, or use a database in UTF-8."));

	/* A block may end within a character. */
	if (!is_valid || utf8->len >= (has_more ? MAX_MULTIBYTE_CHAR_LEN : 1))
		PLACE_ERROR(place_at_end(text), ERRCODE_CHARACTER_NOT_IN_REPERTOIRE,
					psprintf("byte 0x%02x is not valid in encoding %s",
							 (uint8) (utf8->len > 0 ? *utf8->data : *text->raw.data),
							 text->encoding),
					errhint(ENCODING_HINT));
	text->is_complete = !has_more;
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

/* UTF-16 without a mark may be valid as UTF-8, but not as a header. */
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

/* The encoding is a name for iconv, or NULL.  The buffer starts with the first block in it. */
Text *
text_open(FileSpan span, const char *encoding)
{
	Text *text = palloc0(sizeof(Text));
	bool has_more;

	text->place = (Place){span.name, 1};
	text->bytes = bytes_open(span);
	initStringInfo(&text->buffer);
	initStringInfo(&text->raw);
	initStringInfo(&text->utf8);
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
	if (strcmp(text->encoding, UTF8_NAME) != 0)
	{
		if ((text->iconv = iconv_open(UTF8_NAME, text->encoding)) == NO_ICONV)
			ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
					errmsg("could not convert from encoding %s: %m", text->encoding));
		text->closer = (MemoryContextCallback){close_iconv, text->iconv};
		MemoryContextRegisterResetCallback(CurrentMemoryContext, &text->closer);
	}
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
