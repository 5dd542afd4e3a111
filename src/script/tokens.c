/*
 * The tokens of a script, and reading them one by one.
 *
 * The server's scanner tells where each token starts, and reads names and strings.  Its numbers for
 * tokens are private, so their kinds are told from how they begin.
 */
#include "postgres.h"

#include "common/keywords.h"
#include "miscadmin.h"
#include "parser/scanner.h"
#include "parser/scansup.h"

#include "script/tokens.h"
#include "util/errors.h"

static TokenKind
kind_at(const char *start)
{
	if (*start == '\'' ||
		(*start == '$' && start[1] != '\0' && !isdigit((uint8) start[1]) &&
		 strchr(start + 1, '$')) ||
		((*start == 'e' || *start == 'E') && start[1] == '\''))
		return TOKEN_STRING;
	if (*start == '"')
		return TOKEN_QUOTED;
	if (strchr("bBxXnN", *start) != NULL && start[1] == '\'')
		return TOKEN_OTHER;
	if ((*start == 'u' || *start == 'U') && start[1] == '&' &&
		(start[2] == '\'' || start[2] == '"'))
		return TOKEN_OTHER;
	return isalpha((uint8) *start) || IS_HIGHBIT_SET(*start) || *start == '_' ? TOKEN_WORD :
																				TOKEN_OTHER;
}

static ScriptToken *
add_token(Tokens *tokens, int *room)
{
	if (tokens->count == *room)
	{
		*room *= 2;
		tokens->all = repalloc_huge(tokens->all, sizeof(ScriptToken) * *room);
	}
	return &tokens->all[tokens->count++];
}

/* The scanner's copy of the text has a zero byte after the current token. */
static ScriptToken
read_token(const core_yy_extra_type *extra, int code, const core_YYSTYPE *value, int start)
{
	const char *bytes = extra->scanbuf + start;
	bool is_character = code < 256;
	ScriptToken token = {is_character ? TOKEN_OTHER : kind_at(bytes), NULL, start,
						 start + (is_character ? 1 : (int) strlen(bytes))};

	if (code == ';')
		token.kind = TOKEN_END;
	if (token.kind == TOKEN_STRING || token.kind == TOKEN_QUOTED)
		token.value = value->str;
	else if (token.kind == TOKEN_WORD)
		token.value = downcase_truncate_identifier(bytes, token.end - start, false);
	else
		token.value = pnstrdup(bytes, token.end - start);
	return token;
}

Tokens *
tokens_scan(Blame *blame, Text *text)
{
	Tokens *tokens = palloc0(sizeof(Tokens));
	core_yy_extra_type extra;
	core_yyscan_t scanner =
		scanner_init(text->bytes.data, &extra, &ScanKeywords, ScanKeywordTokens);
	core_YYSTYPE value;
	UserText user_text;
	YYLTYPE start;
	int depth = 0;
	int room = 64;
	int code;

	*tokens = (Tokens){blame, text, palloc(sizeof(ScriptToken) * room)};
	blame->texts = list_make1(text);
	user_text_begin(&user_text, text->bytes.data, "");
	while ((code = core_yylex(&value, &start, scanner)) != 0)
	{
		ScriptToken *token = add_token(tokens, &room);

		CHECK_FOR_INTERRUPTS();
		*token = read_token(&extra, code, &value, start);
		depth = code == ';' ? 0 : depth - (code == ')' || code == ']');
		token->depth = depth;
		depth += code == '(' || code == '[';
	}
	user_text_end(&user_text);
	scanner_finish(scanner);
	blame->texts = NIL;
	*add_token(tokens, &room) = (ScriptToken){TOKEN_END, "", text->bytes.len, text->bytes.len};
	return tokens;
}

/* A token's offset in the script. */
int
token_origin(const Tokens *tokens, int index)
{
	return tokens->text->origins[tokens->all[index].start];
}

/* How many tokens from there on are these words or signs, between spaces; or 0.  "?" is any. */
static int
match(const Tokens *tokens, int index, const char *words)
{
	int count = 0;

	for (; *words != '\0'; count++)
	{
		size_t length = strcspn(words, " ");
		const ScriptToken *token = index + count >= 0 && index + count < tokens->count ?
									   &tokens->all[index + count] :
									   NULL;

		if (token == NULL || token->kind == TOKEN_END)
			return 0;
		if (*words != '?' &&
			((token->kind != TOKEN_WORD && token->kind != TOKEN_OTHER) ||
			 pg_strncasecmp(token->value, words, length) != 0 || token->value[length] != '\0'))
			return 0;
		words += length + (words[length] == ' ');
	}
	return count;
}

/* The index may be out of range. */
bool
token_is(const Tokens *tokens, int index, const char *words)
{
	return match(tokens, index, words) > 0;
}

bool
token_is_name(const Tokens *tokens, int index)
{
	return index < tokens->count &&
		   (tokens->all[index].kind == TOKEN_WORD || tokens->all[index].kind == TOKEN_QUOTED);
}

bool
tokens_take(Tokens *tokens, const char *words)
{
	int count = match(tokens, tokens->next, words);

	tokens->next += count;
	return count > 0;
}

/* Raise an error at the next token. */
void
tokens_refuse(const Tokens *tokens, const char *expected)
{
	const ScriptToken *token = &tokens->all[tokens->next];

	tokens->blame->offset = token_origin(tokens, tokens->next);
	ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
			token->kind == TOKEN_END ?
				errmsg("expected %s, but the statement ends", expected) :
				errmsg("expected %s, but found \"%s\"", expected, token->value));
}

void
tokens_expect(Tokens *tokens, const char *words)
{
	if (!tokens_take(tokens, words))
		tokens_refuse(tokens, isalpha((uint8) *words) ? words : psprintf("\"%s\"", words));
}

char *
tokens_take_name(Tokens *tokens, const char *what)
{
	if (!token_is_name(tokens, tokens->next))
		tokens_refuse(tokens, what);
	return tokens->all[tokens->next++].value;
}

/* Spark also writes strings in double quotes, and the scanner has cut those short as names. */
char *
tokens_take_string(Tokens *tokens)
{
	const ScriptToken *token = &tokens->all[tokens->next];
	const char *bytes = tokens->text->bytes.data;
	StringInfoData string;

	if (token->kind != TOKEN_STRING && token->kind != TOKEN_QUOTED)
		tokens_refuse(tokens, "a string");
	tokens->next++;
	if (token->kind == TOKEN_STRING)
		return token->value;
	initStringInfo(&string);
	for (int i = token->start + 1; i < token->end - 1; i += bytes[i] == '"' ? 2 : 1)
		appendStringInfoChar(&string, bytes[i]);
	return string.data;
}

static bool
is_stop(const Tokens *tokens, const char *const *stops)
{
	for (; stops != NULL && *stops != NULL; stops++)
	{
		if (token_is(tokens, tokens->next, *stops) && !token_is(tokens, tokens->next - 1, "."))
			return true;
	}
	return false;
}

/*
 * Take all up to the end of the statement, the parenthesis that closes around it, or one of the
 * stops outside parentheses.  The stops end with a NULL.  With what, that must be at least one
 * token.
 */
Span
tokens_take_until(Tokens *tokens, const char *const *stops, const char *what)
{
	Span span = {tokens->next};
	int depth = token_is(tokens, span.first, ")") ? PG_INT32_MAX : tokens->all[span.first].depth;

	while (tokens->all[tokens->next].kind != TOKEN_END &&
		   tokens->all[tokens->next].depth >= depth &&
		   (tokens->all[tokens->next].depth > depth || !is_stop(tokens, stops)))
		tokens->next++;
	span.end = tokens->next;
	if (span.end == span.first && what != NULL)
		tokens_refuse(tokens, what);
	return span;
}
