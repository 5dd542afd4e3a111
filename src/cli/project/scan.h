/*
 * The tokens of a dataset's file.
 */
#ifndef PGDLT_SCAN_H
#define PGDLT_SCAN_H

#include "cli/project/project.h"

typedef enum TokenKind
{
	TOKEN_WORD,
	TOKEN_QUOTED, /* a name */
	TOKEN_VARIABLE,
	TOKEN_OTHER,
	TOKEN_END /* of a statement */
} TokenKind;

typedef struct Token
{
	TokenKind kind;
	const char *value; /* a name as the server reads it; that of a variable; a sign; else empty */
	int line;
	int closing; /* for an opening parenthesis, the index of its partner */
} Token;

extern bool scan_file(Entry *dataset, Array *tokens);
extern const Token *token_at(const Array *tokens, int index);
extern bool token_is(const Array *tokens, int index, const char *words);
extern bool token_is_any(const Array *tokens, int index, const char *words);
extern bool token_is_name(const Array *tokens, int index);
extern bool tokens_take(const Array *tokens, int *index, const char *words);

#endif
