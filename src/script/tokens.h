/*
 * The tokens of a script, and reading them one by one.
 */
#ifndef DLT_SCRIPT_TOKENS_H
#define DLT_SCRIPT_TOKENS_H

#include "script/text.h"

typedef enum TokenKind
{
	TOKEN_WORD, /* a keyword, or a name without quotes */
	TOKEN_QUOTED,
	TOKEN_STRING,
	TOKEN_OTHER,
	TOKEN_END
} TokenKind;

typedef struct ScriptToken
{
	TokenKind kind;
	char *value; /* a word in lower case; a name or string without its quotes; else as it stands */
	int start;	 /* these two are offsets in the text */
	int end;
	int depth;	  /* of the parentheses around it, not counting itself */
	bool is_type; /* it stands where a column's type does */
} ScriptToken;

/* The tokens from first up to, and not with, end. */
typedef struct Span
{
	int first;
	int end;
} Span;

typedef struct Tokens
{
	Blame *blame;
	const Text *text;
	ScriptToken *all; /* each statement ends with a TOKEN_END */
	int count;
	int next;
} Tokens;

extern Tokens *tokens_scan(Blame *blame, Text *text);
extern int token_origin(const Tokens *tokens, int index);
extern bool token_is(const Tokens *tokens, int index, const char *words);
extern bool token_is_name(const Tokens *tokens, int index);

extern bool tokens_take(Tokens *tokens, const char *words);
extern void tokens_expect(Tokens *tokens, const char *words);
extern void tokens_refuse(const Tokens *tokens, const char *expected);
extern char *tokens_take_name(Tokens *tokens, const char *what);
extern char *tokens_take_string(Tokens *tokens);
extern Span tokens_take_until(Tokens *tokens, const char *const *stops, const char *what);

#endif
