/*
 * The graph, as SVG.
 */
#include "postgres_fe.h"

#include "common/string.h"

#include "cli/report/drawing.h"
#include "cli/report/html.h"
#include "cli/report/label.h"
#include "cli/util/text.h"

#define ARROW 6

void
drawing_write_bands(StringInfo out, const Facts *facts, const Layout *layout)
{
	html(out, "<div class='bands'>");
	array_each(char, layer, &facts->layers)
	{
		int width = 0;

		array_each(Column, column, &layout->columns)
			width += column->layer == layer_index ? column->width + layout->gap : 0;
		html(out, "<div class='band' style='width:%g%%'><h2><span>%s</span></h2></div>",
			 100.0 * width / layout->width, layer);
	}
	html(out, "</div>\n");
}

/* Draw an edge, which curves in the gaps between columns and is straight within them. */
static void
write_edge(StringInfo out, const Layout *layout, const Edge *edge, const char *class)
{
	const Slot *child = layout_box(layout, edge->child);
	const Column *target = layout_column(layout, child);
	bool is_forward = child != array_at(&edge->slots, 0);
	int x = 0;
	int y = 0;

	html(out, "<path class='%s' d='", class);
	array_each(Slot, slot, &edge->slots)
	{
		const Column *column = layout_column(layout, slot);
		int bend = layout->gap / 2;

		if (slot_index == 0)
			html(out, "M%d %d", column->left + column->width, slot->middle);
		else
			html(out, "C%d %d %d %d %d %dH%d", x + bend, y, column->left - bend - ARROW,
				 slot->middle, column->left - ARROW, slot->middle,
				 column->left + (slot->label ? 0 : column->width));
		x = column->left + column->width;
		y = slot->middle;
	}
	html(out, "M%d %dl%d 4l%d 4'/>\n",
		 is_forward ? target->left - ARROW : target->left + target->width + ARROW,
		 child->middle - 4, is_forward ? ARROW : -ARROW, is_forward ? -ARROW : ARROW);
}

static void
write_outline(StringInfo out, const Layout *layout, const Item *item, const char *class)
{
	const Slot *box = layout_box(layout, item);
	const Column *column = layout_column(layout, box);

	html(out, "<rect class='%s' x='%d' y='%d' width='%d' height='%d' rx='6'/>", class, column->left,
		 box->middle - box->height / 2, column->width, box->height);
}

static void
write_box(StringInfo out, const Layout *layout, const Item *item)
{
	const Slot *box = layout_box(layout, item);
	const StateLook *look = &state_looks[item->state];
	int left = layout_column(layout, box)->left;
	int baseline = box->middle + (layout->has_captions ? -3 : 4);

	html(out, "<a class='node %s' href='#open-%s'><title>%s\n%s</title>", look->class, item->anchor,
		 item->vertex.name, label_caption(item));
	write_outline(out, layout, item, "box");
	html(out, "<text class='mark' x='%d' y='%d'>%s</text><text class='label' x='%d' y='%d'",
		 left + LABEL_INDENT / 2 + 1, baseline, look->mark, left + LABEL_INDENT, baseline);

	/* Other scripts may come from a font that is not monospaced. */
	if (!pg_is_ascii(box->label))
		html(out, " textLength='%g' lengthAdjust='spacingAndGlyphs'",
			 text_width(box->label) * LABEL_PITCH);
	html(out, ">%s</text>", box->label);
	if (layout->has_captions)
		html(out, "<text class='caption' x='%d' y='%d'>%s</text>", left + LABEL_INDENT,
			 baseline + 16, label_caption(item));
	html(out, "</a>\n");
}

void
drawing_write_graph(StringInfo out, const Facts *facts, const Layout *layout)
{
	html(out, "<svg class='graph' viewBox='0 0 %d %d' aria-label='Lineage'><g class='edges%s'>\n",
		 layout->width, layout->height, layout->has_captions ? "" : " many");
	array_each(Edge, edge, &layout->edges)
		write_edge(out, layout, edge, "edge");
	html(out, "</g>\n");
	array_each(Item, item, &facts->items)
		write_box(out, layout, item);
	html(out, "</svg>\n");
}

/*
 * Write the item's two anchors, and what is drawn over the graph while either is the target.  A
 * link to its name scrolls the graph to its box.  The box's own link leaves the graph where it is.
 */
void
drawing_write_selection(StringInfo out, const Layout *layout, const Item *item)
{
	const Slot *box = layout_box(layout, item);
	const Column *column = layout_column(layout, box);

	html(out, "<i class='stay' id='open-%s'></i>", item->anchor);
	html(out, "<i class='go' id='%s' style='left:%g%%;top:%g%%;width:%g%%'></i>", item->anchor,
		 100.0 * column->left / layout->width, 100.0 * box->middle / layout->height,
		 100.0 * column->width / layout->width);
	html(out, "<svg class='selection' viewBox='0 0 %d %d'>", layout->width, layout->height);
	array_each(Edge, edge, &layout->edges)
	{
		const char *side = edge->child == item ? "upstream" : "downstream";

		if (edge->parent != item && edge->child != item)
			continue;
		write_edge(out, layout, edge, side);
		write_outline(out, layout, edge->child == item ? edge->parent : edge->child, side);
	}
	write_outline(out, layout, item, "selected");
	html(out, "</svg>\n");
}
