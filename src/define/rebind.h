/*
 * Binding a stored query again, to what its tables have become.
 */
#ifndef DLT_REBIND_H
#define DLT_REBIND_H

#include "nodes/parsenodes.h"

#include "catalog/dataset.h"
#include "catalog/flow.h"

extern char *rebind_sql(Oid view);
extern char *rebind_sql_of(Query *query);
extern bool rebind_text_is_current(const Dataset *dataset, const Flow *flow, const Query *stored);
extern Query *rebind_parse(Query *old, const char *text, bool has_other_types);
extern bool rebind_calls(Query *query, Oid function);
extern List *rebind_functions(Query *query);
extern void rebind_check_functions(List *chosen, Query *query);
extern void rebind_check_trust(Query *old, Query *new);
extern void rebind_check_type(Oid type);
extern void rebind_detach(Oid view);
extern void rebind_replace(Oid view, Query *query);

#endif
