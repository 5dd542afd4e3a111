/*
 * Where each box and edge of the graph goes, in pixels.
 */
#ifndef PGDLT_REPORT_LAYOUT_H
#define PGDLT_REPORT_LAYOUT_H

#include "cli/report/facts.h"

typedef struct Column
{
	int layer;
	int left;
	int width;
	Array slots;
} Column;

/* A place in a column: an item's box, or a lane by which edges pass between boxes. */
typedef struct Slot
{
	int id;
	int column;
	int middle;
	int height;
	int room;		   /* its height and the space around it */
	const char *label; /* NULL for a lane */
	Array next;		   /* the slots of the next column that it is joined to */
	Array previous;
	struct Slot *lane; /* that carries its edges through the next column */
} Slot;

typedef struct Edge
{
	const Item *parent;
	const Item *child;
	Array slots; /* that it joins, from left to right */
} Edge;

typedef struct Layout
{
	Array columns;
	Array slots; /* the boxes come first, by their items' indexes */
	Array edges;
	bool has_captions; /* a small graph has room for a second line in each box */
	int gap;		   /* between columns */
	int width;
	int height;
} Layout;

extern Layout layout_make(const Facts *facts);

static inline Slot *
layout_box(const Layout *layout, const Item *item)
{
	return array_at(&layout->slots, item->index);
}

static inline Column *
layout_column(const Layout *layout, const Slot *slot)
{
	return array_at(&layout->columns, slot->column);
}

#endif
