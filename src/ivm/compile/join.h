/*
 * An inner join that is being put together.
 */
#ifndef DLT_JOIN_H
#define DLT_JOIN_H

#include "ivm/compile/level.h"

typedef struct InnerJoin
{
	Level *level;
	List *inputs; /* of Rows */
	List *quals;
} InnerJoin;

extern InnerJoin *join_create(Level *level, List *inputs, List *quals);
extern InnerJoin *join_of(Level *level, Rows *rows);
extern List *join_columns(const InnerJoin *join);
extern List *join_take_quals(InnerJoin *join, List *columns);
extern Rows *join_project(const InnerJoin *join, List *targets, List *columns);
extern Rows *join_compute(const InnerJoin *join, List *targets);
extern Rows *join_collapse(const InnerJoin *join, List *later);
extern InnerJoin *join_split(InnerJoin *join, Node *reader, bool with_neighbours);
extern Rows *join_take(InnerJoin *join, Node *reader, bool with_neighbours, List *later);
extern Rows *rows_for_lookups(Level *level, Rows *rows);

#endif
