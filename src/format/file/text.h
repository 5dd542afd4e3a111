/*
 * The text of a file, in the database's encoding.
 */
#ifndef DLT_TEXT_H
#define DLT_TEXT_H

#include <iconv.h>

#include "lib/stringinfo.h"

#include "format/file/bytes.h"
#include "format/file/place.h"
#include "format/value/options.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The buffer's cursor is where the reader is, and the reader keeps the place's line in step. */
typedef struct Text
{
	StringInfoData buffer; /* it may hold zero bytes, and one follows its end */
	Place place;
	bool is_complete; /* the buffer has all that is left */

	ByteStream *bytes;
	const char *encoding;
	iconv_t iconv; /* NULL if the file is in the database's encoding */
	MemoryContextCallback closer;
	StringInfoData raw; /* yet to be decoded */

	/* For telling whether a file that iconv decodes is really in UTF-8. */
	bool may_be_utf8;
	StringInfoData unchecked;
	int64 first_line_beyond_ascii; /* or 0 */
} Text;

extern Text *text_open(FileSpan span, const FormatOptions *options);
extern void text_check_length(const Text *text, int length);
extern void text_fill(Text *text);
extern void text_advance(Text *text, int count);
extern void text_skip_lines(Text *text, int64 count);
extern int text_count_lines(const char *start, int length);

static inline const char *
text_here(const Text *text)
{
	return text->buffer.data + text->buffer.cursor;
}

static inline const char *
text_end(const Text *text)
{
	return text->buffer.data + text->buffer.len;
}

#endif
