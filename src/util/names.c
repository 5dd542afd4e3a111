/*
 * Names as users type them, and lists of strings.  Such lists hold plain C strings.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/value.h"
#include "parser/scansup.h"
#include "port/pg_crc32c.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "util/compat.h"
#include "util/names.h"

#define NEAREST_COUNT 3

/* Is the text a dotted name, rather than a query? */
bool
name_is_plain(const char *text)
{
	List *parts;

	return SplitIdentifierString(pstrdup(text), '.', &parts) && parts != NIL;
}

/* The parts of a dotted name, read as SQL reads identifiers. */
List *
name_split(const char *name)
{
	List *parts;
	bool is_valid = SplitIdentifierString(pstrdup(name), '.', &parts) && parts != NIL;

	if (!is_valid || strings_contain(parts, "") || list_length(parts) > 3)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid name \"%s\"", name),
				errhint("Write name or schema.name, with double quotes as in SQL."));
	return parts;
}

RangeVar *
name_to_range_var(const char *name)
{
	List *nodes = NIL;

	foreach_ptr(char, part, name_split(name))
		nodes = lappend(nodes, makeString(part));
	return makeRangeVarFromNameList(nodes);
}

/*
 * The column that a name in an array argument means, or NULL.  Array syntax swallows the quotes
 * of '{"Id"}', so the name as it stands is tried before the name as SQL would read it.
 */
char *
name_of_column(const char *name, List *columns)
{
	List *parts;

	if (strings_contain(columns, name))
		return pstrdup(name);
	if (SplitIdentifierString(pstrdup(name), '.', &parts) && list_length(parts) == 1 &&
		strings_contain(columns, linitial(parts)))
		return linitial(parts);
	return NULL;
}

/* A foreign server of that wrapper, by its name as it is or in lower case; or NULL. */
ForeignServer *
name_to_server(const char *name, const char *wrapper)
{
	ForeignServer *server = GetForeignServerByName(name, true);

	if (server == NULL)
		server = GetForeignServerByName(downcase_identifier(name, (int) strlen(name), false, false),
										true);
	if (server == NULL || strcmp(GetForeignDataWrapper(server->fdwid)->fdwname, wrapper) != 0)
		return NULL;
	return server;
}

static int
edit_distance(const char *a, const char *b)
{
	return varstr_levenshtein(a, (int) Min(strlen(a), 255), b, (int) Min(strlen(b), 255), 1, 1, 1,
							  true);
}

/* The few candidates that are spelled most like the name, joined by commas; NULL if none. */
char *
names_nearest(const char *name, List *candidates)
{
	List *nearest = NIL;

	while (list_length(nearest) < NEAREST_COUNT)
	{
		char *best = NULL;
		int best_distance = INT_MAX;

		foreach_ptr(char, candidate, candidates)
		{
			const char *dot = strchr(candidate, '.');
			int distance = edit_distance(name, candidate);

			if (dot != NULL)
				distance = Min(distance, edit_distance(name, dot + 1));
			if (distance < best_distance && !strings_contain(nearest, candidate))
			{
				best = candidate;
				best_distance = distance;
			}
		}
		if (best == NULL)
			break;
		nearest = lappend(nearest, best);
	}
	return nearest == NIL ? NULL : strings_join(nearest, ", ");
}

/* Return the string's index in the list, counted from 0, or -1 if it is not there. */
int
strings_position(List *strings, const char *string)
{
	foreach_ptr(char, member, strings)
	{
		if (string_equal(member, string))
			return foreach_current_index(member);
	}
	return -1;
}

bool
strings_contain(List *strings, const char *string)
{
	return strings_position(strings, string) >= 0;
}

/* Are two strings equal?  Either may be NULL, which equals only NULL. */
bool
string_equal(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

bool
strings_equal(List *a, List *b)
{
	if (list_length(a) != list_length(b))
		return false;
	for (int i = 0; i < list_length(a); i++)
	{
		if (!string_equal(list_nth(a, i), list_nth(b, i)))
			return false;
	}
	return true;
}

/* Copy a list and its strings, any of which may be NULL. */
List *
strings_copy(List *strings)
{
	List *copy = NIL;

	foreach_ptr(char, string, strings)
		copy = lappend(copy, string ? pstrdup(string) : NULL);
	return copy;
}

/* Append a copy of the string, unless it is there. */
List *
strings_add(List *strings, const char *string)
{
	return strings_contain(strings, string) ? strings : lappend(strings, pstrdup(string));
}

/* A new list without the string. */
List *
strings_remove(List *strings, const char *string)
{
	List *rest = NIL;

	foreach_ptr(char, member, strings)
	{
		if (strcmp(member, string) != 0)
			rest = lappend(rest, member);
	}
	return rest;
}

List *
strings_replace(List *strings, const char *from, const char *to)
{
	List *result = NIL;

	foreach_ptr(char, string, strings)
		result = lappend(result, string_equal(string, from) ? pstrdup(to) : string);
	return result;
}

char *
strings_join(List *strings, const char *separator)
{
	StringInfoData joined;

	initStringInfo(&joined);
	foreach_ptr(char, string, strings)
		appendStringInfo(&joined, "%s%s", foreach_current_index(string) > 0 ? separator : "",
						 string);
	return joined.data;
}

/* Identifiers, quoted and joined by commas. */
char *
names_join(List *names)
{
	List *quoted = NIL;

	foreach_ptr(char, name, names)
		quoted = lappend(quoted, pstrdup(quote_identifier(name)));
	return strings_join(quoted, ", ");
}

/* Here and in the next, a NULL pointer is a null element. */
Datum
strings_to_array(List *strings)
{
	int count = list_length(strings);
	int lower_bound = 1;
	Datum *values = palloc0(sizeof(Datum) * count);
	bool *nulls = palloc(sizeof(bool) * count);

	for (int i = 0; i < count; i++)
	{
		nulls[i] = list_nth(strings, i) == NULL;
		if (!nulls[i])
			values[i] = CStringGetTextDatum(list_nth(strings, i));
	}
	return PointerGetDatum(construct_md_array(values, nulls, 1, &count, &lower_bound, TEXTOID, -1,
											  false, TYPALIGN_INT));
}

List *
strings_from_array(Datum array)
{
	List *strings = NIL;
	Datum *values;
	bool *nulls;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls,
					  &count);
	for (int i = 0; i < count; i++)
		strings = lappend(strings, nulls[i] ? NULL : TextDatumGetCString(values[i]));
	return strings;
}

/* Do two lists have the same strings, in any order?  Neither may have repeats. */
bool
strings_same_set(List *a, List *b)
{
	bool is_same = list_length(a) == list_length(b);

	foreach_ptr(char, string, a)
		is_same &= strings_contain(b, string);
	return is_same;
}

/* Convert a string to UTF-8.  In a SQL_ASCII database its bytes stay as they are. */
const char *
string_as_utf8(const char *string)
{
	if (GetDatabaseEncoding() == PG_SQL_ASCII)
		return string;
	return pg_server_to_any(string, (int) strlen(string), PG_UTF8);
}

/* Return the CRC-32C of a string in UTF-8.  It is stored, so must not depend on the encoding. */
uint32
string_checksum(const char *string)
{
	const char *bytes = string_as_utf8(string);
	pg_crc32c sum;

	INIT_CRC32C(sum);
	COMP_CRC32C(sum, bytes, strlen(bytes));
	FIN_CRC32C(sum);
	return sum;
}
