/*
 * Subquery unnesting: pulling the correlated conditions out of a subquery.
 */
#ifndef DLT_IVM_COMPILE_UNNEST_H
#define DLT_IVM_COMPILE_UNNEST_H

#include "ivm/compile/level.h"

typedef struct Unnested
{
	Level *level;
	Query *query;
	List *columns; /* the level's Vars for the query's outputs */
	List *inner;   /* those outputs, where they are plain columns that were added */
	List *conditions;
} Unnested;

extern bool expr_is_correlated(Node *node);
extern Node *unnest_expression(Unnested *unnested, Node *expression);
extern bool unnest_conditions(Unnested *unnested, bool with_outputs);
extern Rows *unnested_compile(const Unnested *unnested);

#endif
