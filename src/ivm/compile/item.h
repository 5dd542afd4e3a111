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

extern CteSubstitute *cte_substitute_create(Level *level, const FromItem *item, int width);
extern void cte_substitute_take_place(const CteSubstitute *substitute, RangeTblEntry *rte);
extern Query *cte_substitute_query(const CteSubstitute *substitute);
extern CteSubstitute *cte_substitute_of(const Level *level, const RangeTblEntry *rte);

#endif
