/*
 * The tokens of a dataset's file.
 *
 * Lint has no server to ask, so this tells quotes, comments and variables from the rest, by the
 * rules of dlt.deploy.  A file that passes is closed in itself: joined to others in one script, it
 * cannot swallow the next.
 */
#include "postgres_fe.h"

#include "lib/stringinfo.h"

#include "cli/project/finding.h"
#include "cli/project/scan.h"
#include "cli/util/text.h"

typedef struct Scanner
{
	Entry *dataset;
	Array *tokens;
	Array open; /* the parentheses around here */
	const char *at;
	int line;
	bool has_failed;
} Scanner;

static void
advance(Scanner *self, size_t count)
{
	for (; count > 0 && *self->at != '\0'; count--)
		self->line += *self->at++ == '\n';
}

static void
refuse_unclosed(Scanner *self, int line, const char *what)
{
	if (!self->has_failed)
		finding_add(FINDING_UNREADABLE, self->dataset->file, line, "Close it.",
					"%s on this line is never closed.", what);
	self->has_failed = true;
}

static void
refuse_template(Scanner *self)
{
	finding_add(FINDING_UNREADABLE, self->dataset->file, self->line,
				"Write ${ref_<layer>.<schema>.<name>} for ref, ${src_<schema>.<table>} for source, "
				"and ${name} for var.",
				"This is a template of dbt's, and pgdlt has none.");
	self->has_failed = true;
}

static Token *
add_token(Scanner *self, TokenKind kind, const char *value)
{
	Token *token = pg_malloc(sizeof(Token));

	*token = (Token){kind, value, self->line};
	array_add(self->tokens, token);
	return token;
}

static const char *
take_variable(Scanner *self, bool is_text)
{
	Reference *reference = pg_malloc(sizeof(Reference));
	size_t length = strcspn(self->at + 2, "}\n");

	*reference = (Reference){pnstrdup(self->at + 2, length), (int) (self->at - self->dataset->text),
							 self->line, is_text};
	if (self->at[length + 2] != '}')
		refuse_unclosed(self, self->line, "A \"${\"");
	array_add(&self->dataset->references, reference);
	advance(self, length + 3);
	return reference->name;
}

/* Returns what is between the quotes. */
static char *
take_quoted(Scanner *self, bool has_escapes)
{
	char quote = *self->at++;
	int line = self->line;
	StringInfoData value;

	initStringInfo(&value);
	while (*self->at != '\0' && (*self->at != quote || self->at[1] == quote))
	{
		if (text_starts_with(self->at, "${"))
			appendStringInfo(&value, "${%s}", take_variable(self, true));
		else
		{
			appendStringInfoChar(&value, *self->at);
			advance(self, *self->at == quote || (has_escapes && *self->at == '\\') ? 2 : 1);
		}
	}
	if (*self->at == '\0')
		refuse_unclosed(self, line, "A quote");
	advance(self, 1);
	return value.data;
}

static void
skip_block_comment(Scanner *self)
{
	int line = self->line;
	int depth = 0;

	do
	{
		int step = text_starts_with(self->at, "/*") - text_starts_with(self->at, "*/");

		depth += step;
		advance(self, step != 0 ? 2 : 1);
	} while (depth > 0 && *self->at != '\0');
	if (depth > 0)
		refuse_unclosed(self, line, "A comment");
}

static void
take_dollar(Scanner *self)
{
	size_t length = 1;
	const char *end;

	(void) add_token(self, TOKEN_OTHER, "");
	while (is_name_byte(self->at[length]))
		length++;
	if (self->at[length++] != '$' || isdigit((uint8) self->at[1]))
		advance(self, 1);
	else if ((end = strstr(self->at + length, pnstrdup(self->at, length))) != NULL)
		advance(self, end - self->at + length);
	else
		refuse_unclosed(self, self->line, "A dollar quote");
}

static void
take_word(Scanner *self)
{
	size_t length = 0;

	while (is_name_byte(self->at[length]) ||
		   (self->at[length] == '$' && self->at[length + 1] != '{'))
		length++;
	(void) add_token(self, isdigit((uint8) *self->at) ? TOKEN_OTHER : TOKEN_WORD,
					 text_lower(pnstrdup(self->at, length)));
	advance(self, length);
}

static void
end_statement(Scanner *self)
{
	if (self->open.count > 0)
		refuse_unclosed(self, ((Token *) self->open.items[self->open.count - 1])->line,
						"A parenthesis");
	(void) add_token(self, TOKEN_END, ";");
}

static void
take_sign(Scanner *self)
{
	char sign = *self->at;

	if (sign == ';')
		end_statement(self);
	else if (sign == '(' || sign == '[')
		array_add(&self->open, add_token(self, TOKEN_OTHER, "("));
	else if (sign != ')' && sign != ']')
		(void) add_token(self, TOKEN_OTHER, pnstrdup(self->at, 1));
	else if (self->open.count > 0)
	{
		((Token *) self->open.items[--self->open.count])->closing = self->tokens->count;
		(void) add_token(self, TOKEN_OTHER, ")");
	}
	else
	{
		finding_add(FINDING_UNREADABLE, self->dataset->file, self->line, "Remove it, or open one.",
					"A \"%c\" on this line closes nothing.", sign);
		self->has_failed = true;
	}
	advance(self, 1);
}

static void
take_name(Scanner *self)
{
	bool has_backticks = *self->at == '`';
	Token *token = add_token(self, TOKEN_QUOTED, NULL);

	token->value = take_quoted(self, false);
	if (has_backticks && is_plain_name(token->value))
		token->value = text_lower(token->value);
}

static void
scan_next(Scanner *self)
{
	bool has_escapes = pg_strncasecmp(self->at, "e'", 2) == 0;

	if (isspace((uint8) *self->at))
		advance(self, 1);
	else if (text_starts_with(self->at, "--"))
		advance(self, strcspn(self->at, "\n"));
	else if (text_starts_with(self->at, "/*"))
		skip_block_comment(self);
	else if (text_starts_with(self->at, "${"))
		(void) add_token(self, TOKEN_VARIABLE, take_variable(self, false));
	else if (text_starts_with(self->at, "{{") || text_starts_with(self->at, "{%"))
		refuse_template(self);
	else if (*self->at == '$')
		take_dollar(self);
	else if (*self->at == '"' || *self->at == '`')
		take_name(self);
	else if (*self->at == '\'' || has_escapes)
	{
		(void) add_token(self, TOKEN_OTHER, "");
		advance(self, has_escapes);
		pg_free(take_quoted(self, has_escapes));
	}
	else if (is_name_byte(*self->at))
		take_word(self);
	else
		take_sign(self);
}

/*
 * Fill in the tokens, of which the last ends a statement, and the dataset's references.  False,
 * with a finding, if something is left open.
 */
bool
scan_file(Entry *dataset, Array *tokens)
{
	Scanner self = {dataset, tokens, .at = dataset->text, .line = 1};

	while (*self.at != '\0' && !self.has_failed)
		scan_next(&self);
	end_statement(&self);
	if (self.has_failed)
		dataset->references.count = 0;
	return !self.has_failed;
}

/* The token at an index.  Out of range that is the last one, which ends a statement. */
const Token *
token_at(const Array *tokens, int index)
{
	return tokens->items[index >= 0 && index < tokens->count ? index : tokens->count - 1];
}

static bool
is_word(const Token *token, const char *word, size_t length)
{
	return (token->kind == TOKEN_WORD || token->kind == TOKEN_OTHER) &&
		   strncmp(token->value, word, length) == 0 && token->value[length] == '\0';
}

/* Pass over these words or signs, which spaces separate, if they are next. */
bool
tokens_take(const Array *tokens, int *index, const char *words)
{
	int next = *index;

	for (size_t length; *words != '\0'; words += length + (words[length] == ' '))
	{
		length = strcspn(words, " ");
		if (!is_word(token_at(tokens, next++), words, length))
			return false;
	}
	*index = next;
	return true;
}

bool
token_is(const Array *tokens, int index, const char *words)
{
	return tokens_take(tokens, &index, words);
}

/* Whether the token is one of the words. */
bool
token_is_any(const Array *tokens, int index, const char *words)
{
	for (size_t length; *words != '\0'; words += length + (words[length] == ' '))
	{
		length = strcspn(words, " ");
		if (is_word(token_at(tokens, index), words, length))
			return true;
	}
	return false;
}

bool
token_is_name(const Array *tokens, int index)
{
	TokenKind kind = token_at(tokens, index)->kind;

	return kind == TOKEN_WORD || kind == TOKEN_QUOTED;
}
