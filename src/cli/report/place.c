/*
 * How far down its column each slot goes.
 *
 * Graphviz orders and places the slots; it is told nothing but their numbers and sizes.  To keep
 * edges straight it spreads a large graph over screens of nothing, so such a graph is then
 * squeezed and left to settle.
 */
#include "postgres_fe.h"

#include "lib/stringinfo.h"

#include "cli/report/dot.h"
#include "cli/report/place.h"

#define MARGIN 16
#define MAX_SLACK 300 /* by which the graph may be taller than its fullest column */
#define SETTLING_ROUNDS 8

/* These bound dot's time. */
#define MAX_JOINS 2000
#define MAX_THOROUGH 400 /* slots and joins */

/* Slots that touch, and so move together. */
typedef struct Stack
{
	int count;
	int room;
	double top;
} Stack;

/*
 * The graph in dot's language.  A chain of extra nodes, one in each column, keeps those in order.
 */
static char *
describe(const Layout *layout)
{
	StringInfoData dot;
	int joins = 0;

	initStringInfo(&dot);
	appendStringInfoString(&dot,
						   "digraph {\nrankdir=LR; splines=none; nodesep=0.02;\n"
						   "node [shape=box, fixedsize=true, label=\"\", width=1, height=0.02];\n");
	array_each(Column, column, &layout->columns)
	{
		appendStringInfo(&dot, "{ rank=same; c%d;\n", column_index);
		array_each(Slot, slot, &column->slots)
			appendStringInfo(&dot, "n%d [height=%.3f];\n", slot->id, slot->room / 72.0);
		appendStringInfoString(&dot, "}\n");
		if (column_index > 0)
			appendStringInfo(&dot, "c%d -> c%d [weight=0];\n", column_index - 1, column_index);
	}
	array_each(Slot, slot, &layout->slots)
	{
		array_each(Slot, next, &slot->next)
		{
			if (next == slot->lane || joins++ < MAX_JOINS)
				appendStringInfo(&dot, "n%d -> n%d [weight=%d];\n", slot->id, next->id,
								 next == slot->lane && slot->label == NULL ? 4 : 1);
		}
	}
	if (layout->slots.count + joins > MAX_THOROUGH)
		appendStringInfo(&dot, "nslimit=0.2; nslimit1=1; mclimit=%g;\n",
						 layout->slots.count + joins > MAX_JOINS ? 0.1 : 0.5);
	appendStringInfoString(&dot, "}\n");
	return dot.data;
}

static int
compare_middles(const void *a, const void *b)
{
	const Slot *first = *(Slot *const *) a;
	const Slot *second = *(Slot *const *) b;

	return first->middle != second->middle ? first->middle - second->middle :
											 first->id - second->id;
}

static int
fullest_column(const Layout *layout)
{
	int most = 0;

	array_each(Column, column, &layout->columns)
	{
		int room = 0;

		array_each(Slot, slot, &column->slots)
			room += slot->room;
		most = Max(most, room);
	}
	return most;
}

/*
 * Move a column's slots as little as will do, so that none overlap and all are within the height.
 *
 * This pools adjacent violators, as in isotonic regression: a slot that overlaps the stack above
 * joins it, and that stack moves to the mean of its slots' wishes.
 */
static void
separate(const Column *column, int height)
{
	Stack *stacks = pg_malloc(sizeof(Stack) * column->slots.count);
	int count = 0;
	int next = 0;

	qsort(column->slots.items, column->slots.count, sizeof(void *), compare_middles);
	array_each(Slot, slot, &column->slots)
	{
		Stack stack = {1, slot->room, slot->middle - slot->room / 2.0};

		for (;;)
		{
			Stack above;

			stack.top = Max(MARGIN, Min(stack.top, MARGIN + height - stack.room));
			if (count == 0 || stacks[count - 1].top + stacks[count - 1].room <= stack.top)
				break;
			above = stacks[--count];
			stack.top = (above.top * above.count + (stack.top - above.room) * stack.count) /
						(above.count + stack.count);
			stack.count += above.count;
			stack.room += above.room;
		}
		stacks[count++] = stack;
	}
	for (int i = 0; i < count; i++)
	{
		for (int top = (int) stacks[i].top; stacks[i].count-- > 0;)
		{
			Slot *slot = column->slots.items[next++];

			slot->middle = top + slot->room / 2;
			top += slot->room;
		}
	}
	pg_free(stacks);
}

/* Move each slot to the barycentre of those that it is joined to, which flattens the edges. */
static void
settle(const Column *column, int height)
{
	array_each(Slot, slot, &column->slots)
	{
		int count = slot->previous.count + slot->next.count;
		double sum = 0;

		array_each(Slot, other, &slot->previous)
			sum += other->middle;
		array_each(Slot, other, &slot->next)
			sum += other->middle;
		if (count > 0)
			slot->middle = (int) (sum / count);
	}
	separate(column, height);
}

/* Set each slot's middle, and the layout's height. */
void
place_slots(Layout *layout)
{
	double *y = pg_malloc0(sizeof(double) * layout->slots.count);
	int least = fullest_column(layout);
	double top;
	double bottom;
	bool is_squeezed;
	int height;

	dot_place(describe(layout), layout->slots.count, y);
	top = bottom = y[0];
	array_each(Slot, slot, &layout->slots)
	{
		top = Min(top, y[slot->id] - slot->room / 2.0);
		bottom = Max(bottom, y[slot->id] + slot->room / 2.0);
	}
	is_squeezed = !layout->has_captions || bottom - top > least + MAX_SLACK;
	height = is_squeezed ? least : Max(least, (int) (bottom - top));
	array_each(Column, column, &layout->columns)
	{
		array_each(Slot, slot, &column->slots)
			slot->middle = MARGIN + (int) ((y[slot->id] - top) * height / (bottom - top));
		separate(column, height);
	}
	if (is_squeezed)
	{
		for (int round = 0; round < SETTLING_ROUNDS; round++)
		{
			array_each(Column, column, &layout->columns)
				settle(column, height);
		}
	}
	layout->height = height + 2 * MARGIN;
	pg_free(y);
}
