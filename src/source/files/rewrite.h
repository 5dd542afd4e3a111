/*
 * Turning read_files, as users write it, into the call that is stored.
 */
#ifndef DLT_FILE_REWRITE_H
#define DLT_FILE_REWRITE_H

#include "parser/parse_node.h"

#include "source/syntax.h"

extern Node *rewrite_read_files(ParseState *state, const FuncCall *written,
								const RangeFunction *item, bool is_stream,
								const Previous *previous);
extern void rewrite_note_rescued(Query *query);

#endif
