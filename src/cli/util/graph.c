/*
 * Directed graphs.  Nothing here recurses, so a chain may be of any length.
 */
#include "postgres_fe.h"

#include "cli/util/graph.h"

/* Each walk marks vertices with a new number, so no marks need clearing. */
static int last_visit = 0;

void
graph_link(Vertex *parent, Vertex *child)
{
	if (array_contains(&child->parents, parent))
		return;
	array_add(&child->parents, parent);
	array_add(&parent->children, child);
}

static void
reach(Array *reached, const Array *vertices)
{
	array_each(Vertex, vertex, vertices)
	{
		if (vertex->visit != last_visit)
			array_add(reached, vertex);
		vertex->visit = last_visit;
	}
}

/* The starts, and all that lies in that direction from them. */
Array
graph_reach(const Array *starts, Direction direction)
{
	Array reached = {0};

	last_visit++;
	reach(&reached, starts);
	array_each(Vertex, vertex, &reached)
		reach(&reached, direction == UPSTREAM ? &vertex->parents : &vertex->children);
	return reached;
}

static void
enter(Array *path, Vertex *vertex)
{
	if (vertex->visit == last_visit)
		return;
	vertex->visit = last_visit;
	vertex->next_parent = 0;
	array_add(path, vertex);
}

/* The end of the path, from the vertex on. */
static Array *
cycle_from(const Array *path, const Vertex *first)
{
	Array *cycle = pg_malloc0(sizeof(Array));

	array_each(Vertex, vertex, path)
	{
		if (vertex == first || cycle->count > 0)
			array_add(cycle, vertex);
	}
	return cycle;
}

/*
 * The starts and all that is upstream of them, each after its parents: a topological sort by
 * depth-first search.  If cycles is not NULL, it gets an array for each edge that closes a cycle,
 * in which each vertex reads the next and the last reads the first.
 */
Array
graph_sort(const Array *starts, Array *cycles)
{
	Array sorted = {0};
	Array path = {0};

	last_visit++;
	array_each(Vertex, start, starts)
	{
		enter(&path, start);
		while (path.count > 0)
		{
			Vertex *vertex = path.items[path.count - 1];
			Vertex *parent = array_at(&vertex->parents, vertex->next_parent++);

			if (parent == NULL)
			{
				vertex->next_parent = -1;
				array_add(&sorted, vertex);
				path.count--;
			}
			else if (parent->visit != last_visit)
				enter(&path, parent);
			else if (parent->next_parent >= 0 && cycles != NULL)
				array_add(cycles, cycle_from(&path, parent));
		}
	}
	return sorted;
}
