/*
 * One level of a query, while it is being compiled.
 */
#ifndef DLT_LEVEL_H
#define DLT_LEVEL_H

#include "access/htup_details.h"

#include "ivm/step/expr.h"
#include "ivm/step/step.h"

/* The number of a column that any item has if asked, and that is true unless it is padded. */
#define PRESENCE_COLUMN (MaxHeapAttributeNumber + 2)

typedef struct Compiler
{
	Oid owner;
	List *ctes;		  /* those compiled so far */
	List *cte_steps;  /* and what they became */
	List *recursions; /* see recursive.c */
	List *cut_short;  /* the names of recursive items that a subquery may not read to the end */
	List *substitutes;
} Compiler;

typedef struct Level
{
	Compiler *compiler;
	Query *query;
	List *queries; /* this one, and then those around it */
	List *arrival; /* of SortKey: the order of the one subquery that it reads, where that matters */
	bool passes_order; /* its reader wants that order, whose keys then follow the outputs */
	int new_vars;
	const char *why; /* it has to be recomputed; the steps made for it are then thrown away */
} Level;

/* A step, and the Vars that a level's expressions know its columns by. */
typedef struct Rows
{
	Step *step;
	List *columns;
} Rows;

extern void level_fail(Level *level, const char *why);
extern void level_require_stable(Level *level, Node *node);
extern Node *level_expression(Level *level, Node *node);
extern Var *level_new_var(Level *level, Node *like);
extern List *level_new_vars(Level *level, List *like);
extern List *level_sort_keys(Level *level, List *clauses, List *targets);
extern List *sort_key_values(List *keys);
extern bool sort_key_has_default_equality(const SortKey *key);

extern Rows *rows_create(Level *level, Step *step, List *columns);
extern Rows *rows_of(Level *level, Step *step);
extern Rows *rows_materialized(Level *level, const Rows *rows);

#endif
