/*
 * Taking in text that claims to be UTF-8.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"

#include "format/utf8.h"

static bool
is_ascii(const char *text, int length)
{
	for (int i = 0; i < length; i++)
	{
		if (IS_HIGHBIT_SET(text[i]))
			return false;
	}
	return true;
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
	int valid = pg_encoding_verifymbstr(PG_UTF8, *text, *length);
	int encoding = GetDatabaseEncoding();

	if (valid < *length)
		return (*text)[valid] == '\0' ? "has a zero byte" : "is not valid UTF-8";
	if (encoding == PG_UTF8 || encoding == PG_SQL_ASCII || is_ascii(*text, *length) ||
		convert(text, length))
		return NULL;
	return "has a character that the database's encoding lacks";
}
