/*
 * The names of columns in users' SQL.
 *
 * A bound query no longer tells which columns its author wrote out, so this asks the scanner.  Each
 * text may be NULL.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"

#include "define/mention.h"
#include "source/syntax.h"
#include "util/compat.h"
#include "util/names.h"

/* Does the text have the name anywhere, other than in a string or a comment? */
bool
mention_exists(const char *text, const char *name)
{
	if (text == NULL)
		return false;
	foreach_ptr(Token, token, syntax_scan(text))
	{
		if (string_equal(token->name, name))
			return true;
	}
	return false;
}

/* How many bytes a name takes in the text, with any quotes. */
static size_t
written_length(const char *start, const char *name)
{
	const char *quote = start + 1;

	if (*start != '"')
		return strlen(name);
	while ((quote = strchr(quote, '"'))[1] == '"')
		quote += 2;
	return quote + 1 - start;
}

/* Could the name at this place be a column's, and not that of a function, a table or a type? */
static bool
may_be_column(const char *text, List *tokens, int place)
{
	const Token *before = place > 0 ? list_nth(tokens, place - 1) : NULL;
	const Token *after = place + 1 < list_length(tokens) ? list_nth(tokens, place + 1) : NULL;

	if (before != NULL && (text[before->offset] == ':' || string_equal(before->keyword, "as")))
		return false;
	return after == NULL || strchr("(.'", text[after->offset]) == NULL;
}

/*
 * In a list of declared columns, a column is named at the start of an element or within
 * parentheses, other than those that follow REFERENCES.
 */
static char *
rename_column(const char *text, const char *from, const char *to, bool is_declaration)
{
	List *tokens = syntax_scan(text);
	const char *rest = text;
	StringInfoData result;
	bool starts_element = true;
	bool is_foreign = false;
	int depth = 0;

	initStringInfo(&result);
	foreach_ptr(Token, token, tokens)
	{
		const char *start = text + token->offset;

		if (string_equal(token->name, from) &&
			may_be_column(text, tokens, foreach_current_index(token)) &&
			(!is_declaration || starts_element || (depth > 0 && !is_foreign)))
		{
			appendBinaryStringInfo(&result, rest, (int) (start - rest));
			appendStringInfoString(&result, quote_identifier(to));
			rest = start + written_length(start, from);
		}
		depth += (token->code == '(') - (token->code == ')');
		starts_element = token->code == ',' && depth == 0;
		if (depth == 0 && (token->keyword != NULL || starts_element))
			is_foreign = string_equal(token->keyword, "references");
	}
	appendStringInfoString(&result, rest);
	return result.data;
}

/* An expression over one row, with a column renamed. */
char *
mention_rename(const char *text, const char *from, const char *to)
{
	return text ? rename_column(text, from, to, false) : NULL;
}

/* A list of declared columns, with one renamed. */
char *
mention_rename_declared(const char *text, const char *from, const char *to)
{
	return text ? rename_column(text, from, to, true) : NULL;
}
