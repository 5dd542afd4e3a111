/*
 * What a correlated subquery reads.
 *
 * Its tables, and its parts that refer to nothing outside themselves, are compiled to steps, whose
 * deltas tell when it has to run again.  Except for plain tables, the subquery is changed to read
 * those steps, so it sees the very rows that the deltas describe.
 *
 * On the way down we collect conditions that a leaf's row must meet to matter.  Leaving one out is
 * always safe.  None may read a side of an outer join from outside that side, since a padded row
 * could meet it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "ivm/compile/compile.h"
#include "ivm/compile/item.h"
#include "ivm/compile/known.h"
#include "ivm/compile/leaves.h"
#include "ivm/compile/semijoin.h"
#include "ivm/compile/single.h"
#include "ivm/compile/table.h"
#include "ivm/compile/times.h"
#include "ivm/step/inspect.h"
#include "util/compat.h"
#include "util/walk.h"

/* One query within the subquery. */
typedef struct Frame
{
	Query *query;
	Leaf **leaves;	/* by range table index */
	List *sublinks; /* those searched so far, as they were */
	List *searched; /* and as they are */
} Frame;

/* Where the search is.  Each step down works on a copy. */
typedef struct Place
{
	Level *level;
	Leaves *found;
	List *frames;  /* the innermost first */
	List *queries; /* theirs, and then the level's */
	List *correlated_ctes;
	List *companions;
	List *conditions;
	List *filtering_sublinks; /* which are conditions by themselves */
} Place;

/* Items that are inner joined, with the sides of outer joins that are never padded. */
typedef struct InnerGroup
{
	List *members;
	List *quals; /* of Node **, so that they can be changed */
	List *padded;
	List *padded_quals; /* for each, its ON clause, or NULL in a full join */
} InnerGroup;

typedef struct Translation
{
	const Place *place;
	bool has_failed;
} Translation;

static void search_query(Place place, Query *query);

static bool
is_closed(const Place *place, Query *query)
{
	return !query_refers_outward(query, place->correlated_ctes != NIL);
}

static Var *
leaf_var(const Place *place, const Frame *frame, const Var *var)
{
	RangeTblEntry *rte = rt_fetch(var->varno, frame->query->rtable);
	Leaf *leaf = frame->leaves[var->varno];

	if (rte->rtekind == RTE_JOIN && var->varattno > 0 && rte->jointype != JOIN_FULL)
	{
		Var *column = list_nth(rte->joinaliasvars, var->varattno - 1);

		return column != NULL && IsA(column, Var) ? leaf_var(place, frame, column) : NULL;
	}
	if (!list_member_ptr(place->companions, leaf))
		return NULL;
	foreach_int(number, leaf->numbers)
	{
		if (number == var->varattno)
			return list_nth(leaf->rows->columns, foreach_current_index(number));
	}
	return NULL;
}

static void
translate_var(Var *var, int outward, void *arg)
{
	Translation *translation = arg;
	List *frames = translation->place->frames;
	Var *column = var;

	if (outward < list_length(frames))
		column = leaf_var(translation->place, list_nth(frames, outward), var);
	if (column != NULL)
		*var = *column;
	var->varlevelsup = 0;
	translation->has_failed |= column == NULL;
}

static bool
has_aggregate(Node *node, void *arg)
{
	return node != NULL && (IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, WindowFunc) ||
							expression_tree_walker(node, has_aggregate, arg));
}

/* An expression over the columns of the companions and the level; NULL if it reads any other. */
static Node *
over_companions(const Place *place, Node *node)
{
	Translation translation = {place};

	if (expr_find(node, T_SubLink) != NIL || has_aggregate(node, NULL))
		return NULL;
	node = copyObject(node);
	expr_visit_vars(node, translate_var, &translation);
	return translation.has_failed ? NULL : node;
}

static Leaf *
add_leaf(Place *place, const FromItem *item)
{
	Leaf *leaf = palloc0(sizeof(Leaf));

	leaf->rows = rows_of(place->level, item->step);
	leaf->numbers = item->numbers;
	place->companions = lappend(list_copy(place->companions), leaf);
	place->found->leaves = lappend(place->found->leaves, leaf);
	return leaf;
}

static CteSubstitute *
add_substitute(const Place *place, const Leaf *leaf, List *order, int width)
{
	CteSubstitute *substitute = cte_substitute_create(
		place->level, &(FromItem){leaf->rows->step, leaf->numbers, order}, width);

	place->found->substitutes = lappend(place->found->substitutes, substitute);
	return substitute;
}

/* Move a time window on one of these leaves into that leaf, which then has deltas for it. */
static bool
move_into_leaf(const Place *place, List *leaves, Node *condition)
{
	foreach_ptr(Leaf, leaf, leaves)
	{
		List *columns = leaf->rows->columns;

		if (!expr_reads_only(condition, columns))
			continue;
		leaf->rows =
			join_project(join_create(place->level, list_make1(leaf->rows), list_make1(condition)),
						 columns, columns);
		return true;
	}
	return false;
}

static void
add_conditions(Place *place, List *new_leaves, Node **quals)
{
	List *conditions = expr_conjuncts(*quals);
	List *moved = NIL;

	foreach_ptr(Node, condition, conditions)
	{
		Node *translated = over_companions(place, condition);

		if (IsA(condition, SubLink))
			place->filtering_sublinks = lappend(list_copy(place->filtering_sublinks), condition);
		else if (translated != NULL && condition_is_plain(translated))
			place->conditions = lappend(list_copy(place->conditions), translated);
		else if (translated != NULL && times_find(translated) != NIL &&
				 move_into_leaf(place, new_leaves, translated))
			moved = lappend(moved, condition);
	}
	if (moved != NIL)
		*quals = (Node *) make_ands_explicit(list_difference_ptr(conditions, moved));
}

static bool
is_leaf(const Place *place, const RangeTblEntry *rte)
{
	List *queries;

	if (rte->rtekind == RTE_CTE)
		return cte_substitute_of(place->level, rte) != NULL ||
			   !list_member_ptr(place->correlated_ctes,
								query_find_cte(place->queries, rte, &queries));
	return rte->rtekind == RTE_RELATION ||
		   (rte->rtekind == RTE_SUBQUERY && is_closed(place, rte->subquery));
}

/*
 * Have the subquery read a leaf's step, through a CTE substitute.  A plain table is read as it is.
 */
static void
read_step_instead(const Place *place, int rtindex, List *order)
{
	Frame *frame = linitial(place->frames);
	RangeTblEntry *rte = rt_fetch(rtindex, frame->query->rtable);
	Leaf *leaf = frame->leaves[rtindex];

	if (rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW &&
		leaf->rows->step->kind == STEP_TABLE)
	{
		List *conditions = leaf->conditions;

		leaf->rows = table_narrow(place->level, leaf->rows, &conditions, leaf->rows->columns);
		return;
	}
	if (rte->rtekind == RTE_RELATION &&
		(frame->query->constraintDeps != NIL ||
		 bms_is_member(0, query_columns_read(frame->query, rtindex))))
		level_fail(place->level, "a subquery uses the whole row or the key of a view or table");
	leaf->rows = rows_for_lookups(place->level, leaf->rows);
	cte_substitute_take_place(add_substitute(place, leaf, order, list_length(rte->eref->colnames)),
							  rte);
}

static void
flatten(Node *tree, InnerGroup *group)
{
	JoinExpr *join = (JoinExpr *) tree;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
		group->members = lappend_int(group->members, ((RangeTblRef *) tree)->rtindex);
	else if (IsA(tree, FromExpr))
	{
		foreach_ptr(Node, item, ((FromExpr *) tree)->fromlist)
			flatten(item, group);
		group->quals = lappend(group->quals, &((FromExpr *) tree)->quals);
	}
	else if (join->jointype == JOIN_INNER)
	{
		flatten(join->larg, group);
		flatten(join->rarg, group);
		group->quals = lappend(group->quals, &join->quals);
	}
	else if (join->jointype == JOIN_FULL)
	{
		group->padded = lappend(lappend(group->padded, join->larg), join->rarg);
		group->padded_quals = lappend(lappend(group->padded_quals, NULL), NULL);
	}
	else
	{
		flatten(join->jointype == JOIN_LEFT ? join->larg : join->rarg, group);
		group->padded =
			lappend(group->padded, join->jointype == JOIN_LEFT ? join->rarg : join->larg);
		group->padded_quals = lappend(group->padded_quals, &join->quals);
	}
}

/*
 * Make leaves of a group's items, collect its conditions, and search on.  Returns the place within
 * it.
 */
static Place
search_group(Place place, const InnerGroup *group)
{
	Frame *frame = linitial(place.frames);
	List *leaves = NIL;
	List *orders = NIL;

	foreach_int(rtindex, group->members)
	{
		FromItem item = {0};

		if (is_leaf(&place, rt_fetch(rtindex, frame->query->rtable)))
		{
			item = item_compile(place.level, place.queries, rtindex, true);
			leaves = lappend(leaves, frame->leaves[rtindex] = add_leaf(&place, &item));
		}
		orders = lappend(orders, item.order);
	}
	foreach_ptr(void, quals, group->quals)
		add_conditions(&place, leaves, quals);

	foreach_int(rtindex, group->members)
	{
		RangeTblEntry *rte = rt_fetch(rtindex, frame->query->rtable);
		Leaf *leaf = frame->leaves[rtindex];

		if (leaf != NULL)
		{
			leaf->companions = place.companions;
			leaf->conditions = place.conditions;
			read_step_instead(&place, rtindex, list_nth(orders, foreach_current_index(rtindex)));
		}
		else if (rte->rtekind == RTE_SUBQUERY)
			search_query(place, rte->subquery);
	}
	foreach_ptr(Node, side, group->padded)
	{
		Node **on = list_nth(group->padded_quals, foreach_current_index(side));
		InnerGroup inner = {.quals = on ? list_make1(on) : NIL};

		flatten(side, &inner);
		(void) search_group(place, &inner);
	}
	return place;
}

/* What a row of a sublink's subquery must meet to change the sublink's value. */
static List *
sublink_conditions(const Place *place, const SubLink *link, List *columns)
{
	SubLink translated = {.testexpr =
							  link->testexpr ? over_companions(place, link->testexpr) : NULL};
	BooleanTest *test = makeNode(BooleanTest);

	if (link->subLinkType == ROWCOMPARE_SUBLINK || translated.testexpr == NULL ||
		!condition_is_plain(translated.testexpr))
		return NIL;
	test->arg = (Expr *) expr_sublink_test(&translated, columns);
	if (link->subLinkType == ANY_SUBLINK && list_member_ptr(place->filtering_sublinks, link))
		return expr_conjuncts((Node *) test->arg);
	test->booltesttype = link->subLinkType == ANY_SUBLINK ? IS_NOT_FALSE : IS_NOT_TRUE;
	return list_make1(test);
}

/* Make a leaf of an uncorrelated sublink.  It may be run for many rows, so it is materialized. */
static void
add_closed_sublink(Place place, SubLink *link)
{
	Level *level = place.level;
	Query *query = castNode(Query, link->subselect);
	FromItem item = {0};
	Query *instead;
	Leaf *leaf;

	if (link->subLinkType == EXISTS_SUBLINK)
		item.step = step_if_any(level, compile_existence(level, place.queries, query));
	else
		item = item_of_query(level, lcons(query, list_copy(place.queries)),
							 link->subLinkType == ARRAY_SUBLINK);
	if (step_stored_in(item.step) == NULL && !step_is_constant(item.step))
		item.step = step_materialize(item.step);
	leaf = add_leaf(&place, &item);
	leaf->companions = place.companions;
	leaf->conditions =
		list_concat_copy(place.conditions, sublink_conditions(&place, link, leaf->rows->columns));
	instead =
		cte_substitute_query(add_substitute(&place, leaf, item.order, list_length(item.numbers)));

	/* A set operation takes its names from its first branch. */
	foreach_node(TargetEntry, target, instead->targetList)
		target->resname = list_nth_node(TargetEntry, query->targetList, target->resno - 1)->resname;
	link->subselect = (Node *) instead;
}

/* EXISTS (SELECT * ...) must not have every column captured, nor run again when one changes. */
static void
drop_unread_columns(const SubLink *link)
{
	Query *query = castNode(Query, link->subselect);

	if (link->subLinkType != EXISTS_SUBLINK)
		return;
	query_drop_needless_limit(query);
	if (query_only_filters(query) && !has_aggregate((Node *) query->targetList, NULL) &&
		expr_find((Node *) query->targetList, T_SubLink) == NIL)
		query_drop_outputs(query);
}

static bool
search_sublinks(Node *node, Place *place)
{
	SubLink *link = (SubLink *) node;
	Frame *frame = place->frames != NIL ? linitial(place->frames) : NULL;

	if (node == NULL)
		return false;
	if (!IsA(node, SubLink))
		return expression_tree_walker(node, search_sublinks, place);

	/* Copies of a GROUP BY key have to stay equal. */
	if (frame != NULL && frame->query->groupClause != NIL &&
		!list_member_ptr(place->filtering_sublinks, link))
	{
		int known = exprs_position(frame->sublinks, node);

		if (known >= 0)
		{
			*link = *(SubLink *) copyObjectImpl(list_nth(frame->searched, known));
			return false;
		}
		frame->sublinks = lappend(frame->sublinks, copyObject(link));
		frame->searched = lappend(frame->searched, link);
	}
	drop_unread_columns(link);
	if (is_closed(place, (Query *) link->subselect))
		add_closed_sublink(*place, link);
	else
		search_query(*place, (Query *) link->subselect);
	return search_sublinks(link->testexpr, place);
}

/* Refuse a whole row that has a name twice: deparsing makes the names unique, which would show. */
static void
refuse_repeated_names(Level *level, Query *query)
{
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		List *names = rte->rtekind != RTE_RELATION ? rte->eref->colnames : NIL;

		if (list_length(list_concat_unique(NIL, names)) < list_length(names) &&
			bms_is_member(0, query_columns_read(query, foreach_current_index(rte) + 1)))
			level_fail(level, "a subquery uses a whole row that has a name twice");
	}
}

/* Does a recursive item read a table, a view or another WITH item? */
static bool
reads_other_rows(const CommonTableExpr *cte)
{
	foreach_node(Query, level, query_levels(castNode(Query, cte->ctequery)))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			if (rte->rtekind == RTE_RELATION || (rte->rtekind == RTE_CTE && !rte->self_reference))
				return true;
		}
	}
	return false;
}

static void
search_query(Place place, Query *query)
{
	Frame frame = {query, palloc0(sizeof(Leaf *) * (list_length(query->rtable) + 1))};
	const char *why = known_why_not(query);
	List *ctes = NIL;
	InnerGroup group = {0};
	Place within;

	check_stack_depth();
	place.frames = lcons(&frame, list_copy(place.frames));
	place.queries = lcons(query, list_copy(place.queries));
	if (why != NULL)
	{
		level_fail(place.level, why);
		return;
	}
	refuse_repeated_names(place.level, query);
	foreach_node(CommonTableExpr, cte, query->cteList)
	{
		if (is_closed(&place, (Query *) cte->ctequery))
			continue;
		if (!cte->cterecursive)
			search_query(place, (Query *) cte->ctequery);
		else if (reads_other_rows(cte))
			level_fail(place.level, "a recursion in a correlated subquery reads a table");
		place.correlated_ctes = lappend(list_copy(place.correlated_ctes), cte);
		ctes = lappend(ctes, cte);
	}

	flatten((Node *) query->jointree, &group);
	if (query->setOperations)
	{
		foreach_node(RangeTblEntry, rte, query->rtable)
		{
			if (rte->rtekind != RTE_SUBQUERY)
				continue;
			if (is_closed(&place, rte->subquery))
			{
				/* A branch has to stay a subquery. */
				SubLink branch = {.subLinkType = EXPR_SUBLINK, .subselect = (Node *) rte->subquery};

				add_closed_sublink(place, &branch);
				rte->subquery = (Query *) branch.subselect;
			}
			else
				search_query(place, rte->subquery);
		}
	}
	within = search_group(place, &group);

	/* Grouping sets pad rows too. */
	(void) query_tree_walker(query, search_sublinks, query->groupingSets ? &place : &within,
							 QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES);
	query->cteList = ctes;
}

/*
 * Find the leaves of a subquery of the level, or of a list of its sublinks.  The node is changed in
 * place.
 */
Leaves *
leaves_find(Level *level, Node *node)
{
	Place place = {.level = level, .found = palloc0(sizeof(Leaves)), .queries = level->queries};

	if (IsA(node, Query))
		search_query(place, (Query *) node);
	else
		(void) search_sublinks(node, &place);

	/* Any use of the time that is left may change any row. */
	if (inspect_follows_clock(node))
		(void) add_leaf(&place,
						&(FromItem){step_clock(list_make2(make_call(F_NOW, NIL),
														  make_call(F_STATEMENT_TIMESTAMP, NIL)))});
	else
		level_require_stable(level, node);
	return place.found;
}
