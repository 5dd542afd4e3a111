/*
 * The tables that a statement names outright.
 */
#ifndef PGDLT_TABLES_H
#define PGDLT_TABLES_H

#include "cli/project/project.h"

extern bool is_reference(const char *variable);
extern char *take_dotted_name(const Array *tokens, int *index);
extern void find_table_names(Array *found, const Array *tokens, int first);

#endif
