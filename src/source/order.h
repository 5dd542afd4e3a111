/*
 * Reading a dataset's columns in the order of its definition.
 */
#ifndef DLT_ORDER_H
#define DLT_ORDER_H

#include "parser/parse_node.h"

extern void order_mark_stars(Node *statement);
extern Node *order_resolve_marker(ParseState *state, ColumnRef *ref);
extern void order_check_query(ParseState *state, Query *query);

#endif
