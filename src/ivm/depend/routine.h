/*
 * What a user's function runs.
 */
#ifndef DLT_ROUTINE_H
#define DLT_ROUTINE_H

#include "nodes/pg_list.h"

/* The body of a function that is not written in C. */
typedef struct Body
{
	Node *tree; /* if it is in standard SQL; else it is a string, and has the other fields */
	char *text;
	List *words;	 /* all that could be a name, also in its strings and comments */
	List *tokens;	 /* names and punctuation, without those */
	List *schemas;	 /* that it names */
	bool is_dynamic; /* it may put names together as it runs */
} Body;

extern Body *routine_body(Oid function);
extern List *routine_parts(Oid aggregate);
extern List *routines_named(const char *name, List *schemas);
extern bool routine_is_interpreted(Oid function);
extern const char *routine_find_lookup(Oid function);
extern List *schemas_on_path(void);
extern bool schema_is_lasting(Oid schema);

#endif
