/*
 * Which of a query's inputs pass all their columns on, by way of *.
 */
#ifndef DLT_SOURCE_STARS_H
#define DLT_SOURCE_STARS_H

#include "nodes/parsenodes.h"

/* A table or a function in some FROM clause. */
typedef struct Leaf
{
	int number;
	Query *level;
	int rtindex;
	RangeTblEntry *rte;
	bool is_starred;
} Leaf;

extern List *stars_find(Query *query, const char *text);
extern List *stars_list_leaves(Query *query, List *stars);

#endif
