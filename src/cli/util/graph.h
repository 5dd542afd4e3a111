/*
 * Directed graphs.  A graph is an array of structs that each start with a Vertex.
 */
#ifndef PGDLT_GRAPH_H
#define PGDLT_GRAPH_H

#include "cli/util/array.h"

typedef struct Vertex
{
	const char *name;
	Array parents; /* what it reads */
	Array children;
	int visit; /* private to graph.c, like the next */
	int next_parent;
} Vertex;

typedef enum Direction
{
	UPSTREAM,
	DOWNSTREAM
} Direction;

extern void graph_link(Vertex *parent, Vertex *child);
extern Array graph_reach(const Array *starts, Direction direction);
extern Array graph_sort(const Array *starts, Array *cycles);

#endif
