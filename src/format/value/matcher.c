/*
 * Matching the names of fields to columns, ignoring case, spaces and underscores.
 *
 * This depends on no locale, so that "AÑO" finds "año" on every server.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "common/string.h"
#include "common/unicode_norm.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "format/value/matcher.h"
#include "util/compat.h"

/* No more than this of a name counts. */
#define MAX_NAME_BYTES 2048

/* An underscore and eight hexadecimal digits. */
#define HASH_SUFFIX_BYTES 9

typedef struct KeyedColumn
{
	const char *key;
	int column;
} KeyedColumn;

struct Matcher
{
	int count;
	KeyedColumn *columns; /* sorted by key */
	KeyedColumn *plain;	  /* likewise, by their keys without accents */

	/* Only for files. */
	TupleDesc desc;
	const Bitmapset *unused;
	int needed;
};

/* For the Latin, Greek and Cyrillic alphabets. */
static pg_wchar
lower_case(pg_wchar c)
{
	if ((c >= 'A' && c <= 'Z') || (c >= 0xC0 && c <= 0xDE && c != 0xD7) ||
		(c >= 0x391 && c <= 0x3AB) || (c >= 0x410 && c <= 0x42F))
		return c + 0x20;
	if (c >= 0x400 && c <= 0x40F)
		return c + 0x50;
	if ((c >= 0x100 && c <= 0x12F) || (c >= 0x132 && c <= 0x137) || (c >= 0x14A && c <= 0x177))
		return c | 1;
	if ((c >= 0x139 && c <= 0x148) || (c >= 0x179 && c <= 0x17E))
		return c + (c & 1);
	return c;
}

static bool
is_space(pg_wchar c)
{
	return c <= ' ' || c == 0xA0 || c == 0x202F || c == 0xFEFF;
}

/* The characters of a name, with accents joined to their letters. */
static pg_wchar *
to_unicode(const char *name, int length, bool *is_ascii)
{
	pg_wchar *characters;

	name = pnstrdup(name, pg_mbcliplen(name, length, MAX_NAME_BYTES));
	*is_ascii = pg_is_ascii(name);
	if (!*is_ascii)
		name = pg_server_to_any(name, (int) strlen(name), PG_UTF8);
	characters = palloc(sizeof(pg_wchar) * (strlen(name) + 1));
	(void) pg_encoding_mb2wchar_with_len(PG_UTF8, name, characters, (int) strlen(name));
	return *is_ascii ? characters : unicode_normalize(UNICODE_NFC, characters);
}

static void
append_utf8(StringInfo string, pg_wchar character)
{
	uint8 bytes[MAX_MULTIBYTE_CHAR_LEN];

	(void) unicode_to_utf8(character, bytes);
	appendBinaryStringInfo(string, (char *) bytes, pg_utf_mblen(bytes));
}

/* In lower case, with underscores for spaces. */
static char *
fold_name(const char *name, int length)
{
	bool is_ascii;
	bool is_after_space = false;
	StringInfoData result;

	initStringInfo(&result);
	for (const pg_wchar *c = to_unicode(name, length, &is_ascii); *c != 0; c++)
	{
		if (!is_space(*c))
		{
			if (is_after_space && result.len > 0)
				appendStringInfoChar(&result, '_');
			append_utf8(&result, lower_case(*c));
		}
		is_after_space = is_space(*c);
	}
	return is_ascii ? result.data : pg_any_to_server(result.data, result.len, PG_UTF8);
}

static char *
clip(const char *name, int most_bytes)
{
	return pnstrdup(name, pg_mbcliplen(name, (int) strlen(name), most_bytes));
}

static char *
drop_underscores(char *name)
{
	char *end = name;

	for (const char *c = name; *c != '\0'; c++)
	{
		if (*c != '_')
			*end++ = *c;
	}
	*end = '\0';
	return name;
}

/* The name that an inferred column gets.  Long ones, as surveys have, stay distinct. */
char *
field_column_name(const char *name, int length)
{
	char *folded = fold_name(name, length);
	char *start;

	if (strlen(folded) < NAMEDATALEN)
		return folded;
	start = clip(folded, NAMEDATALEN - 1 - HASH_SUFFIX_BYTES);
	(void) drop_underscores(folded);
	return psprintf("%s_%08x", start, hash_bytes((uint8 *) folded, (int) strlen(folded)));
}

/* Names match if their keys are the same. */
char *
field_key(const char *name, int length)
{
	return drop_underscores(field_column_name(name, length));
}

/* A key without its accents, in UTF-8. */
static const char *
drop_accents(const char *key)
{
	StringInfoData result;
	bool is_ascii;

	if (pg_is_ascii(key))
		return key;
	initStringInfo(&result);
	for (const pg_wchar *c =
			 unicode_normalize(UNICODE_NFD, to_unicode(key, (int) strlen(key), &is_ascii));
		 *c != 0; c++)
	{
		/* These are Unicode's combining diacritical marks. */
		if (*c < 0x300 || *c > 0x36F)
			append_utf8(&result, lower_case(*c));
	}
	return result.data;
}

static int
compare_keys(const void *a, const void *b)
{
	return strcmp(((const KeyedColumn *) a)->key, ((const KeyedColumn *) b)->key);
}

/* The columns are given by name.  Two that no field could tell apart are an error. */
Matcher *
matcher_create(List *columns)
{
	Matcher *matcher = palloc(sizeof(Matcher));
	KeyedColumn *sorted = palloc(sizeof(KeyedColumn) * list_length(columns));
	KeyedColumn *plain = palloc(sizeof(KeyedColumn) * list_length(columns));

	foreach_ptr(char, name, columns)
		sorted[foreach_current_index(name)] =
			(KeyedColumn){field_key(name, (int) strlen(name)), foreach_current_index(name)};
	qsort(sorted, list_length(columns), sizeof(KeyedColumn), compare_keys);
	for (int i = 1; i < list_length(columns); i++)
	{
		if (compare_keys(&sorted[i - 1], &sorted[i]) == 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("columns \"%s\" and \"%s\" would match the same field",
						   (char *) list_nth(columns, Min(sorted[i - 1].column, sorted[i].column)),
						   (char *) list_nth(columns, Max(sorted[i - 1].column, sorted[i].column))),
					errhint("Fields match columns ignoring case, spaces and underscores."));
	}
	*matcher = (Matcher){list_length(columns), sorted, plain};
	for (int i = 0; i < matcher->count; i++)
		plain[i] = (KeyedColumn){drop_accents(sorted[i].key), sorted[i].column};
	qsort(plain, matcher->count, sizeof(KeyedColumn), compare_keys);
	return matcher;
}

int
matcher_count(const Matcher *matcher)
{
	return matcher->count;
}

static int
find_key(const Matcher *matcher, const char *key)
{
	const KeyedColumn *found = bsearch(&(KeyedColumn){key}, matcher->columns, matcher->count,
									   sizeof(KeyedColumn), compare_keys);

	return found ? found->column : -1;
}

/* The position of the column for a field, or -1.  Call in a short-lived memory context. */
int
matcher_find(const Matcher *matcher, const char *name, int length)
{
	int column = find_key(matcher, field_key(name, length));

	/* The parser has cut short any long name in a schema. */
	if (column < 0 && length >= NAMEDATALEN)
		column =
			find_key(matcher, drop_underscores(clip(fold_name(name, length), NAMEDATALEN - 1)));
	return column;
}

/* The only column whose name differs from the field's by no more than accents, or -1. */
int
matcher_find_without_accents(const Matcher *matcher, const char *name, int length)
{
	KeyedColumn wanted = {drop_accents(field_key(name, length))};
	const KeyedColumn *found =
		bsearch(&wanted, matcher->plain, matcher->count, sizeof(KeyedColumn), compare_keys);

	if (found == NULL || (found > matcher->plain && compare_keys(found - 1, found) == 0) ||
		(found + 1 < matcher->plain + matcher->count && compare_keys(found, found + 1) == 0))
		return -1;
	return found->column;
}

/* Give the columns' types, and the positions of those that the query does not use. */
void
matcher_set_wanted(Matcher *matcher, TupleDesc desc, const Bitmapset *unused)
{
	matcher->desc = desc;
	matcher->unused = unused;
}

/* The column at a position, or NULL if a format need not read it. */
const FormData_pg_attribute *
matcher_wanted(const Matcher *matcher, int column)
{
	return bms_is_member(column, matcher->unused) ? NULL : TupleDescAttr(matcher->desc, column);
}

/* Say that the next file needs only so many columns, since its folders give the last ones. */
void
matcher_set_needed(Matcher *matcher, int count)
{
	matcher->needed = count;
}

/* Do so many fields, taken by position, fill the columns? */
bool
matcher_takes_width(const Matcher *matcher, int width)
{
	return width == matcher->count || (width == matcher->needed && width > 0);
}
