/*
 * Taking apart a query that aggregates a stream.
 */
#ifndef DLT_TOTALS_SHAPE_H
#define DLT_TOTALS_SHAPE_H

#include "nodes/parsenodes.h"

typedef struct Shape
{
	List *scopes; /* in a copy of the query; see stream_find_aggregation() */

	/* Expressions of the level that aggregates. */
	List *keys;
	List *calls;	 /* of Aggref, once for each time that one appears */
	List *groupings; /* of GroupingFunc */
	List *sets;		 /* a Bitmapset of keys for each grouping set; NIL if there is only one */

	/* In these, Vars count across the keys, the calls and the groupings. */
	List *outputs;
	List *conditions;
} Shape;

/* The level that aggregates. */
static inline Query *
shape_level(const Shape *shape)
{
	return linitial(linitial(shape->scopes));
}

static inline Query *
shape_query(const Shape *shape)
{
	return linitial(llast(shape->scopes));
}

extern Shape *shape_take(const Query *query);
extern int shape_find_key(const Shape *shape, int reference);
extern char *shape_describe(const Shape *shape);
extern Query *shape_to_rows(const Shape *shape, List *values);

#endif
