/*
 * Whether bytes that are not UTF-8 can be taken for Windows-1252.
 *
 * Nearly any bytes are valid in that encoding, so taking it for granted would turn all others into
 * nonsense without a word.  But real Western text has a look that they lack.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "format/file/western.h"

/* "Sí…”" has three different bytes in a row that are not ASCII.  Other scripts have only such. */
#define MAX_ACCENTED_RUN 3

static bool
is_letter_byte(uint8 byte)
{
	return byte >= 0xC0;
}

static bool
is_small_letter(uint8 byte)
{
	return byte >= 'a' && byte <= 'z';
}

/* DOS and Macintosh code pages have their small accented letters where this one has signs. */
static bool
is_misplaced_sign(const uint8 *at, bool has_next)
{
	/* Apostrophes, an ellipsis, spaces, dots, ordinals, and the few letters among the signs. */
	static const char within_words[] = "\x85\x92\x9a\x9c\x9e\xa0\xaa\xad\xb0\xb4\xb5\xb7\xba";

	/* Low quotes, daggers, lone accents and the like. */
	static const char never_after_words[] = "\x82\x83\x84\x87\x88\x89\x8b\x8e\x98\xa1\xa2\xa4\xc6";

	if (!is_small_letter(at[-1]))
		return false;
	return strchr(never_after_words, *at) != NULL ||
		   (has_next && is_small_letter(at[1]) && !is_letter_byte(*at) &&
			strchr(within_words, *at) == NULL);
}

/* These bytes start the UTF-8 of Western letters and signs. */
static bool
starts_utf8(const uint8 *bytes, int count)
{
	return (*bytes == 0xC2 || *bytes == 0xC3 || *bytes == 0xE2) &&
		   pg_encoding_verifymbchar(PG_UTF8, (const char *) bytes, count) > 0;
}

/* The offset of the first byte that makes it doubtful, or -1. */
int
western_find_doubt(const char *text, int count)
{
	const uint8 *bytes = (const uint8 *) text;
	int run = 0;

	for (int i = 0; i < count; i++)
	{
		run = !IS_HIGHBIT_SET(bytes[i]) ? 0 : run + (run == 0 || bytes[i] != bytes[i - 1]);
		if (!IS_HIGHBIT_SET(bytes[i]))
			continue;
		if (run > MAX_ACCENTED_RUN || starts_utf8(bytes + i, count - i) ||
			(i > 0 && is_misplaced_sign(bytes + i, i + 1 < count)))
			return i;
	}
	return -1;
}
