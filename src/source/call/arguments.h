/*
 * What the calls of the sources' functions, such as read_files, have in common.
 */
#ifndef DLT_SOURCE_ARGUMENTS_H
#define DLT_SOURCE_ARGUMENTS_H

#include "access/tupdesc.h"
#include "parser/parse_node.h"

#define ON_ERROR "on_error"
#define ADDED_COLUMNS_OPTION "added_columns"

typedef struct Arguments
{
	char *first;   /* the one that needs no name */
	char *schema;  /* these two may be NULL */
	List *options; /* the others: names and values in turn, in the order of the names */
} Arguments;

extern bool call_is_of(const Node *node, const char *function);
extern Arguments arguments_read(ParseState *state, const FuncCall *written, const char *first);
extern void arguments_add(Arguments *arguments, char *name, char *value);
extern void arguments_set(Arguments *arguments, char *name, char *value);
extern const char *options_find(List *options, const char *name);
extern int options_count_added(List *options);
extern Node *call_make(const FuncCall *written, const RangeFunction *item, List *texts,
					   TupleDesc desc);
extern FuncExpr *call_of_entry(const RangeTblEntry *rte, const char *name);
extern TupleDesc call_desc(const RangeTblEntry *rte);
extern bool on_error_quarantines(const char *value);
extern bool call_quarantines(const FuncExpr *call);

#endif
