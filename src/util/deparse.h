/*
 * SQL for expressions and queries, that reads back the same under any DateStyle.
 */
#ifndef DLT_DEPARSE_H
#define DLT_DEPARSE_H

#include "nodes/parsenodes.h"

extern char *expression_to_sql(Node *expression, List *context, bool shows_implicit);
extern char *query_to_sql(Query *query);

#endif
