/*
 * Strings, all of which are UTF-8.
 */
#include "postgres_fe.h"

#include "common/keywords.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "cli/util/text.h"

#define MAX_COMPARED 200 /* bytes of two names whose distance is wanted */
#define MAX_NEAREST 3

/* Either may be NULL. */
bool
text_equal(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

bool
text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool
text_ends_with(const char *text, const char *suffix)
{
	return strlen(text) >= strlen(suffix) &&
		   strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

/* A text in lower case, as the server folds a name that has no quotes. */
char *
text_lower(const char *text)
{
	char *lower = pg_strdup(text);

	for (char *c = lower; *c != '\0'; c++)
		*c = (char) pg_ascii_tolower(*c);
	return lower;
}

char *
text_replace(const char *text, const char *old, const char *new)
{
	StringInfoData result;

	initStringInfo(&result);
	for (const char *found; (found = strstr(text, old)) != NULL; text = found + strlen(old))
		appendStringInfo(&result, "%.*s%s", (int) (found - text), text, new);
	appendStringInfoString(&result, text);
	return result.data;
}

/* How many columns a text takes on a terminal. */
int
text_width(const char *text)
{
	const char *end = text + strlen(text);
	int width = 0;

	for (int length; text < end; text += length)
	{
		length = pg_encoding_mblen(PG_UTF8, text);
		width += text + length <= end ? abs(pg_encoding_dsplen(PG_UTF8, text)) : 1;
	}
	return width;
}

bool
is_name_byte(char byte)
{
	return IS_HIGHBIT_SET(byte) || isalnum((uint8) byte) || byte == '_';
}

/* Whether it is one word of letters, digits and underscores. */
bool
is_plain_name(const char *text)
{
	const char *end = text;

	while (is_name_byte(*end))
		end++;
	return end > text && *end == '\0';
}

/* A name in double quotes if it needs them, by the rule that gives the names in dlt's views. */
char *
quote_name(const char *name)
{
	int keyword = ScanKeywordLookup(name, &ScanKeywords);

	if (*name != '\0' && !isdigit((uint8) *name) &&
		name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] == '\0' &&
		(keyword < 0 || ScanKeywordCategories[keyword] == UNRESERVED_KEYWORD))
		return pg_strdup(name);
	return psprintf("\"%s\"", text_replace(name, "\"", "\"\""));
}

char *
quote_qualified(const char *schema, const char *name)
{
	return psprintf("%s.%s", quote_name(schema), quote_name(name));
}

/* Split a text at any of these bytes.  Empty parts are left out. */
Array
texts_split(const char *text, const char *separators)
{
	Array parts = {0};

	for (size_t length; *(text += strspn(text, separators)) != '\0'; text += length)
	{
		length = strcspn(text, separators);
		array_add(&parts, pnstrdup(text, length));
	}
	return parts;
}

char *
texts_join(const Array *texts, const char *separator)
{
	StringInfoData joined;

	initStringInfo(&joined);
	array_each(char, text, texts)
		appendStringInfo(&joined, "%s%s", text_index > 0 ? separator : "", text);
	return joined.data;
}

/* The index of a text, or -1. */
int
texts_index(const Array *texts, const char *text)
{
	array_each(char, other, texts)
	{
		if (strcmp(other, text) == 0)
			return other_index;
	}
	return -1;
}

/* Is the word among the choices, which spaces separate? */
bool
is_one_of(const char *word, const char *choices)
{
	Array words = texts_split(choices, " ");

	return texts_index(&words, word) >= 0;
}

/* The Levenshtein distance between two names, by dynamic programming in one row. */
static int
distance(const char *a, const char *b)
{
	int row[MAX_COMPARED + 1];
	int length;

	for (; *a != '\0' && *a == *b; a++)
		b++;
	length = (int) strnlen(b, MAX_COMPARED);
	for (int j = 0; j <= length; j++)
		row[j] = j;
	for (int i = 0; i < MAX_COMPARED && a[i] != '\0'; i++)
	{
		int diagonal = row[0]++;

		for (int j = 1; j <= length; j++)
		{
			int replaced = diagonal + (a[i] != b[j - 1]);

			diagonal = row[j];
			row[j] = Min(replaced, Min(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

/* The few that are most like the text, joined by commas. */
char *
texts_nearest(const Array *texts, const char *text)
{
	int *distances = pg_malloc(sizeof(int) * (texts->count + 1));
	Array nearest = {0};
	int least = PG_INT32_MAX;

	array_each(char, other, texts)
	{
		distances[other_index] = distance(other, text);
		least = Min(least, distances[other_index]);
	}
	for (int slack = 0; slack <= 2; slack++)
	{
		array_each(char, other, texts)
		{
			if (distances[other_index] - slack == least && nearest.count < MAX_NEAREST)
				array_add(&nearest, other);
		}
	}
	pg_free(distances);
	return texts_join(&nearest, ", ");
}
