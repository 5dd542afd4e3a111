/*
 * Parting a subquery from the conditions that tie it to the row.
 */
#ifndef DLT_UNTIE_H
#define DLT_UNTIE_H

#include "ivm/compile/level.h"

typedef struct Untied
{
	Level *level;
	Query *query;
	List *columns; /* the level's Vars for the query's outputs */
	List *inner;   /* those outputs, where they are plain columns that were added */
	List *conditions;
} Untied;

extern bool expr_is_correlated(Node *node);
extern Node *untie_expression(Untied *untied, Node *expression);
extern bool untie_conditions(Untied *untied, bool with_outputs);
extern Rows *untied_compile(const Untied *untied);

#endif
