/*
 * Parsing a user's query, STREAM and CHANGES included.
 */
#ifndef DLT_SYNTAX_H
#define DLT_SYNTAX_H

#include "nodes/parsenodes.h"

/* The stored query that a new one is to replace. */
typedef struct Previous
{
	const char *definition;
	bool infers_anew; /* the types that it inferred do not hold any more */
} Previous;

typedef struct Token
{
	int code;
	int offset;
	const char *keyword; /* or NULL */
	bool is_name;		 /* it could start a table's name */
	const char *name;	 /* if so, as the server reads it; else NULL */
} Token;

extern List *syntax_scan(const char *text);
extern Query *syntax_analyze(const char *text, const Previous *previous);

#endif
