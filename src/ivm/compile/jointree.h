/*
 * Flattening a join tree.
 */
#ifndef DLT_JOINTREE_H
#define DLT_JOINTREE_H

#include "ivm/compile/join.h"

typedef enum PartKind
{
	PART_ITEM,		   /* a table or subquery */
	PART_FULL,		   /* a full join */
	PART_LATERAL,	   /* it is run for each row that it refers to */
	PART_LEFT,		   /* the nullable side of a left join */
	PART_LEFT_LATERAL, /* both of those */
} PartKind;

typedef struct Part
{
	PartKind kind;
	Node *tree;
	JoinExpr *join;	 /* the outer join that it is a side of, or that it is */
	List *on;		 /* the conditions of that join */
	List *lateral;	 /* the Vars by which it refers to the parts before it */
	InnerJoin *side; /* LEFT: once it is compiled */
} Part;

typedef struct FlatTree
{
	List *parts; /* each after those that it or its ON clause may read */
	List *conditions;
} FlatTree;

extern Bitmapset *jointree_members(Node *tree);
extern FlatTree jointree_flatten(Level *level, Node *tree, List *above);

#endif
