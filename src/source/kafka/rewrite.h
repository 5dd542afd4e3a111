/*
 * Turning read_kafka, as users write it, into the call that is stored.
 */
#ifndef DLT_SOURCE_KAFKA_REWRITE_H
#define DLT_SOURCE_KAFKA_REWRITE_H

#include "parser/parse_node.h"

#include "source/syntax.h"

extern Node *rewrite_read_kafka(ParseState *state, const FuncCall *written,
								const RangeFunction *item, bool is_stream,
								const Previous *previous);

#endif
