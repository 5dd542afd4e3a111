/*
 * What a correlated subquery reads.
 */
#ifndef DLT_LEAVES_H
#define DLT_LEAVES_H

#include "ivm/compile/level.h"

/* A table, or a part of the subquery that refers to nothing outside itself. */
typedef struct Leaf
{
	Rows *rows;
	List *numbers; /* of the item's columns that the rows start with */

	/*
	 * A row of the leaf can affect the result only together with rows of these leaves, itself
	 * among them, that meet these conditions.  They also read the level's own columns.
	 */
	List *companions;
	List *conditions;
} Leaf;

typedef struct Leaves
{
	List *leaves;
	List *substitutes;
} Leaves;

extern Leaves *leaves_find(Level *level, Node *node);

#endif
