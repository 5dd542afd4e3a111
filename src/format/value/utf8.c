/*
 * Taking in text that claims to be UTF-8.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"

#include "format/value/utf8.h"

/* The compiler tests so many bytes with one instruction. */
#define LANES 16

/* Is it all ASCII, with no zero byte? */
static bool
is_ascii(const char *text, int length)
{
	uint8 lanes[LANES] = {0};
	uint8 found = 0;
	int i = 0;

	/* Zero is the one byte of ASCII whose top bit is set by taking 1 away. */
	for (; i + LANES <= length; i += LANES)
	{
		const uint8 *bytes = (const uint8 *) text + i;

		for (int lane = 0; lane < LANES; lane++)
			lanes[lane] |= bytes[lane] | (uint8) (bytes[lane] - 1);
	}
	for (int lane = 0; lane < LANES; lane++)
		found |= lanes[lane];
	for (; i < length; i++)
		found |= (uint8) text[i] | (uint8) (text[i] - 1);
	return !IS_HIGHBIT_SET(found);
}

static bool
convert(const char **text, int *length)
{
	Oid function = FindDefaultConversionProc(PG_UTF8, GetDatabaseEncoding());
	int room = (*length * MAX_CONVERSION_GROWTH) + 1;
	char *result = palloc(room);

	if (!OidIsValid(function) ||
		pg_do_encoding_conversion_buf(function, PG_UTF8, GetDatabaseEncoding(),
									  (uint8 *) unconstify(char *, *text), *length,
									  (uint8 *) result, room, true) != *length)
		return false;
	*text = result;
	*length = (int) strlen(result);
	return true;
}

/*
 * Replace the text by its like in the database's encoding, and return NULL.  If that cannot be
 * done, return what is wrong with it, as words that can follow "it".
 */
const char *
utf8_to_server(const char **text, int *length)
{
	int encoding;
	int valid;

	if (is_ascii(*text, *length))
		return NULL;
	encoding = GetDatabaseEncoding();
	valid = pg_encoding_verifymbstr(PG_UTF8, *text, *length);
	if (valid < *length)
		return (*text)[valid] == '\0' ? "has a zero byte" : "is not valid UTF-8";
	if (encoding == PG_UTF8 || encoding == PG_SQL_ASCII || convert(text, length))
		return NULL;
	return "has a character that the database's encoding lacks";
}
