/*
 * Making and taking apart the conditions that say which rows a backfill replaces.
 */
#ifndef DLT_BACKFILL_RANGE_H
#define DLT_BACKFILL_RANGE_H

#include "backfill/stage.h"

/* Values of some columns of a table, which are being collected. */
typedef struct KeySet
{
	TupleDesc desc;
	Tuplestorestate *rows;
	TupleTableSlot *row;
	Bitmapset *with_nulls; /* the positions in which some row has a null */
} KeySet;

extern Node *range_from_condition(const Stage *stage, const Query *search, List *relids);
extern Bitmapset *range_columns(Node *range);
extern Node *range_renumber(Node *range, const AttrNumber *numbers, int count);
extern List *range_parts(Node *range);
extern Node *range_of_parts(List *parts);
extern bool range_can_run_as(Node *part, const Dataset *dataset, const Flow *flow);

extern KeySet *key_set_create(Stage *stage, List *names);
extern void key_set_add(KeySet *keys, TupleTableSlot *row, List *positions);
extern Node *key_set_range(const KeySet *keys, const Stage *stage);

#endif
