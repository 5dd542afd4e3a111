/*
 * Parsing a user's query, STREAM and CHANGES included.
 */
#ifndef DLT_SYNTAX_H
#define DLT_SYNTAX_H

#include "nodes/parsenodes.h"

extern Query *syntax_analyze(const char *text, const char *previous);

#endif
