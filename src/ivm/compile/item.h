/*
 * The tables, views, subqueries and WITH items in FROM.
 */
#ifndef DLT_ITEM_H
#define DLT_ITEM_H

#include "ivm/compile/level.h"

typedef struct FromItem
{
	Step *step;
	List *numbers; /* of the item's columns that the step starts with; 0 is the whole row */
	List *order;   /* of SortKey, over the step's columns */
} FromItem;

extern FromItem item_of_step(Step *step);
extern FromItem item_of_query(Level *level, List *queries, bool with_order);
extern FromItem item_compile(Level *level, List *queries, int rtindex, bool with_order);
extern FromItem item_compile_filtered(Level *level, List *queries, int rtindex, bool with_order,
									  List **conditions);

extern StandIn *stand_in_create(Level *level, const FromItem *item, int width);
extern void stand_in_take_place(const StandIn *stand_in, RangeTblEntry *rte);
extern Query *stand_in_query(const StandIn *stand_in);
extern StandIn *stand_in_of(const Level *level, const RangeTblEntry *rte);

#endif
