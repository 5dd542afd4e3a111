/*
 * Subqueries that are run for each row.
 */
#ifndef DLT_CORRELATED_H
#define DLT_CORRELATED_H

#include "ivm/compile/join.h"

extern Rows *correlated_sublinks(Level *level, Rows *rows, List *links, List *vars);
extern void correlated_lateral(InnerJoin *join, Query *query, JoinType type, List *vars,
							   List *later);

#endif
