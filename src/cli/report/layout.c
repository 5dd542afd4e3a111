/*
 * Where each box and edge of the graph goes.
 *
 * Each layer has a run of columns to itself, as many as its longest chain needs.  An edge crosses a
 * column by a lane, which all the edges from one box share.
 */
#include "postgres_fe.h"

#include "cli/report/label.h"
#include "cli/report/layout.h"
#include "cli/report/place.h"

#define MAX_CAPTIONED 60 /* items */

/* This bounds dot's time.  Edges that get no lanes pass behind the boxes. */
#define MAX_LANES 1200

/* Heights, and the room that each takes with the space around it. */
#define LANE_ROOM 6
#define BOX_HEIGHT 24
#define BOX_ROOM 32
#define CAPTIONED_HEIGHT 44
#define CAPTIONED_ROOM 72

static Slot *
add_slot(Layout *layout, int column, int room)
{
	Slot *slot = pg_malloc(sizeof(Slot));

	*slot = (Slot){.id = layout->slots.count, .column = column, .room = room};
	array_add(&layout->slots, slot);
	array_add(&layout_column(layout, slot)->slots, slot);
	return slot;
}

/* Each item's column, by its index: the first of its layer that is after its parents there. */
static int *
add_columns(Layout *layout, const Facts *facts)
{
	int *columns = pg_malloc0(sizeof(int) * facts->items.count);
	Array sorted = graph_sort(&facts->items, NULL);

	for (int layer = 0; layer < facts->layers.count; layer++)
	{
		int first = layout->columns.count;

		array_each(Item, item, &sorted)
		{
			if (item->layer != layer)
				continue;
			columns[item->index] = first;
			array_each(Item, parent, &item->vertex.parents)
			{
				if (parent->layer == layer)
					columns[item->index] = Max(columns[item->index], columns[parent->index] + 1);
			}
			while (layout->columns.count <= columns[item->index])
			{
				Column *column = pg_malloc0(sizeof(Column));

				column->layer = layer;
				array_add(&layout->columns, column);
			}
		}
	}
	return columns;
}

static void
add_boxes(Layout *layout, const Facts *facts)
{
	const int *columns = add_columns(layout, facts);
	const char **labels = labels_choose(facts);

	array_each(Item, item, &facts->items)
	{
		Slot *box = add_slot(layout, columns[item->index],
							 layout->has_captions ? CAPTIONED_ROOM : BOX_ROOM);
		Column *column = layout_column(layout, box);
		int width =
			label_box_width(labels[item->index], layout->has_captions ? label_caption(item) : NULL);

		box->height = layout->has_captions ? CAPTIONED_HEIGHT : BOX_HEIGHT;
		box->label = labels[item->index];
		column->width = Max(column->width, width);
	}
	array_each(Column, column, &layout->columns)
	{
		column->left = layout->width + layout->gap / 2;
		layout->width += column->width + layout->gap;
	}
}

static void
join(Slot *left, Slot *right)
{
	array_add_unique(&left->next, right);
	array_add_unique(&right->previous, left);
}

/* Lead the edge from one box to another that is not left of it, by lanes if there are any left. */
static void
route(Layout *layout, Edge *edge, Slot *from, Slot *to, int max_slots)
{
	Slot *last = from;
	bool has_lanes = layout->slots.count + to->column - from->column <= max_slots;

	array_add(&edge->slots, from);
	while (last->column + 1 < to->column && (last->lane != NULL || has_lanes))
	{
		if (last->lane == NULL)
		{
			last->lane = add_slot(layout, last->column + 1, LANE_ROOM);
			join(last, last->lane);
		}
		last = last->lane;
		array_add(&edge->slots, last);
	}
	if (last->column + 1 == to->column)
		join(last, to);
	array_add(&edge->slots, to);
}

static void
add_edges(Layout *layout, const Facts *facts)
{
	array_each(Item, child, &facts->items)
	{
		array_each(Item, parent, &child->vertex.parents)
		{
			Edge *edge = pg_malloc(sizeof(Edge));
			Slot *from = layout_box(layout, parent);
			Slot *to = layout_box(layout, child);
			bool is_forward = from->column <= to->column;

			*edge = (Edge){.parent = parent, .child = child};
			route(layout, edge, is_forward ? from : to, is_forward ? to : from,
				  facts->items.count + MAX_LANES);
			array_add(&layout->edges, edge);
		}
	}
}

/* There must be an item. */
Layout
layout_make(const Facts *facts)
{
	Layout layout = {.has_captions = facts->items.count <= MAX_CAPTIONED};

	layout.gap = layout.has_captions ? 48 : 88;
	add_boxes(&layout, facts);
	add_edges(&layout, facts);
	place_slots(&layout);
	return layout;
}
