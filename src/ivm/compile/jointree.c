/*
 * Flattening a join tree.
 *
 * The sides of inner joins, and the preserved sides of left joins, become the parts of one join.
 * Each nullable side is then a part that can be joined as soon as its ON clause has its columns,
 * since (A LEFT JOIN B) JOIN C is (A JOIN C) LEFT JOIN B unless the condition on C reads B.
 *
 * An outer join is reduced to an inner one if a condition above it rejects its padded rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "parser/parsetree.h"

#include "ivm/compile/jointree.h"
#include "util/compat.h"

static void flatten(Level *level, Node *tree, const Bitmapset *needed, FlatTree *flat);

/* The range table entries of a part of the join tree, its joins included. */
Bitmapset *
jointree_members(Node *tree)
{
	JoinExpr *join = (JoinExpr *) tree;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
		return bms_make_singleton(((RangeTblRef *) tree)->rtindex);
	return bms_add_member(bms_join(jointree_members(join->larg), jointree_members(join->rarg)),
						  join->rtindex);
}

/* The Vars by which a part of the join tree refers to other parts. */
static List *
outside_vars(Level *level, Node *tree)
{
	Bitmapset *members = jointree_members(tree);
	List *vars = NIL;

	for (int rtindex = -1; (rtindex = bms_next_member(members, rtindex)) >= 0;)
	{
		RangeTblEntry *rte = rt_fetch(rtindex, level->query->rtable);
		Node *content;

		if (rte->rtekind == RTE_RELATION || rte->rtekind == RTE_JOIN ||
			(rte->rtekind == RTE_SUBQUERY && !rte->lateral))
			continue;
		content =
			(Node *) list_make4(rte->subquery, rte->functions, rte->values_lists, rte->tablefunc);
		foreach_node(Var, var, expr_vars(level_expression(level, (Node *) expr_vars(content))))
		{
			if (!bms_is_member(var->varno, members))
				vars = lappend(vars, var);
		}
	}
	return vars;
}

static Part *
add_part(FlatTree *flat, PartKind kind, Node *tree, List *lateral)
{
	Part *part = palloc(sizeof(Part));

	*part = (Part){kind, tree, .lateral = lateral};
	flat->parts = lappend(flat->parts, part);
	return part;
}

static List *
conditions_of(Level *level, Node *quals)
{
	return expr_conjuncts(level_expression(level, quals));
}

static void
flatten_inner_join(Level *level, List *sides, Node *quals, const Bitmapset *needed, FlatTree *flat)
{
	List *conditions = conditions_of(level, quals);

	needed = bms_union(needed, find_nonnullable_rels((Node *) conditions));
	foreach_ptr(Node, side, sides)
		flatten(level, side, needed, flat);
	flat->conditions = list_concat(flat->conditions, conditions);
}

static void
flatten_join(Level *level, JoinExpr *join, const Bitmapset *needed, FlatTree *flat)
{
	bool pads_left = (join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL) &&
					 !bms_overlap(needed, jointree_members(join->larg));
	bool pads_right = (join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL) &&
					  !bms_overlap(needed, jointree_members(join->rarg));
	Part *part;

	if (!pads_left && !pads_right)
	{
		flatten_inner_join(level, list_make2(join->larg, join->rarg), join->quals, needed, flat);
		return;
	}
	if (pads_left && pads_right)
		part = add_part(flat, PART_FULL, (Node *) join, NIL);
	else
	{
		Node *nullable = pads_left ? join->larg : join->rarg;
		List *lateral = outside_vars(level, nullable);

		flatten(level, pads_left ? join->rarg : join->larg, needed, flat);
		part = add_part(flat, lateral != NIL ? PART_LEFT_LATERAL : PART_LEFT, nullable, lateral);
	}
	part->join = join;
	part->on = conditions_of(level, join->quals);
}

/*
 * Add a join tree's parts and conditions to the flat one.  needed has the entries whose padded rows
 * would be rejected further up.
 */
static void
flatten(Level *level, Node *tree, const Bitmapset *needed, FlatTree *flat)
{
	RTEKind kind = RTE_JOIN;
	List *lateral = NIL;

	check_stack_depth();
	if (IsA(tree, FromExpr))
	{
		flatten_inner_join(level, ((FromExpr *) tree)->fromlist, ((FromExpr *) tree)->quals, needed,
						   flat);
		return;
	}
	if (IsA(tree, RangeTblRef))
		kind = rt_fetch(((RangeTblRef *) tree)->rtindex, level->query->rtable)->rtekind;
	if (kind != RTE_JOIN || castNode(JoinExpr, tree)->jointype != JOIN_INNER)
		lateral = outside_vars(level, tree);

	if (lateral != NIL || kind == RTE_FUNCTION || kind == RTE_VALUES || kind == RTE_TABLEFUNC)
		(void) add_part(flat, PART_LATERAL, tree, lateral);
	else if (kind == RTE_JOIN)
		flatten_join(level, castNode(JoinExpr, tree), needed, flat);
	else
		(void) add_part(flat, PART_ITEM, tree, NIL);
}

/*
 * Flatten a tree that refers to nothing outside itself.  Only rows that meet the conditions above
 * matter.
 */
FlatTree
jointree_flatten(Level *level, Node *tree, List *above)
{
	FlatTree flat = {0};

	flatten(level, tree, find_nonnullable_rels((Node *) above), &flat);
	return flat;
}
