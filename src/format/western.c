/*
 * Whether bytes that are not UTF-8 can be taken for Windows-1252.
 *
 * Nearly any bytes are valid in that encoding, so taking it for granted would turn all others into
 * nonsense without a word.  But real Western text has a look that they lack.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "format/western.h"

/* "ÇÃO" has two letters in a row that are not ASCII.  Words in other scripts have only such. */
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
may_stand_in_word(uint8 byte)
{
	/* An ellipsis, quotes, dashes, spaces, dots, the letters of this range, and ordinals. */
	return is_letter_byte(byte) ||
		   strchr(
			   "\x85\x91\x92\x93\x94\x95\x96\x97\x99\x9a\x9c\x9e\xa0\xaa\xad\xae\xb0\xb4\xb5\xb7\xba",
			   byte) != NULL;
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
		run = is_letter_byte(bytes[i]) ? run + 1 : 0;
		if (!IS_HIGHBIT_SET(bytes[i]))
			continue;
		if (run > MAX_ACCENTED_RUN || starts_utf8(bytes + i, count - i) ||
			(i > 0 && i + 1 < count && is_small_letter(bytes[i - 1]) &&
			 is_small_letter(bytes[i + 1]) && !may_stand_in_word(bytes[i])))
			return i;
	}
	return -1;
}
