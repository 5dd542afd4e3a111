/*
 * The conditions of a join, and the keys that they give for looking up each operand.
 *
 * Equalities are closed under transitivity, as in the planner's equivalence classes: from a = b and
 * b = c, the rows of c can be looked up by a before b has been joined.
 *
 * Conditions are tested in the server's order, on which queries rely to keep a row from a cast or a
 * division that would fail: first those on one operand alone, and among them the cheapest first.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "ivm/join/graph.h"
#include "ivm/step/expr.h"
#include "util/compat.h"

/* One side of an equality, which reads a single operand. */
typedef struct Member
{
	Node *value;
	Oid type; /* as the operator takes it */
	Oid family;
	int operand;
	int class; /* members that must be equal have the same */
} Member;

/* The key's condition, for two other expressions of the same types. */
Node *
probe_key_qual(const ProbeKey *key, Node *value, Node *given)
{
	return (Node *) make_opclause(key->opno, BOOLOID, false, (Expr *) value, (Expr *) given,
								  InvalidOid, key->collation);
}

/* Add a key for an operand, unless no operator suits.  A qual of NULL is made from the comparison.
 */
static ProbeKey *
add_key(JoinGraph *graph, int operand, const Comparison *comparison, Node *qual)
{
	Oid opno = comparison_operator(comparison, comparison->strategy);
	int offset = step_operand_offset(graph->join, operand);
	ProbeKey *key;

	if (!OidIsValid(opno) || !op_strict(opno))
		return NULL;
	key = palloc(sizeof(ProbeKey));
	key->value = expr_shifted(comparison->value, -offset);
	key->given = comparison->other;
	key->opno = opno;
	key->collation = exprCollation(comparison->value);
	key->strategy = comparison->strategy;
	key->is_hashable = key->strategy == BTEqualStrategyNumber &&
					   op_hashjoinable(opno, exprType(comparison->value));
	key->qual = qual ? qual : probe_key_qual(key, comparison->value, comparison->other);
	key->needs = step_operands_read(graph->join, comparison->other);
	key->guards = NIL;
	if (!IsA(expr_unlabeled(key->value), Var))
		key->guards = (List *) expr_shifted((Node *) graph_own_quals(graph, operand), -offset);
	graph->keys[operand] = lappend(graph->keys[operand], key);
	return key;
}

static Member *
find_member(List **members, const Comparison *comparison, int operand)
{
	Member *member;

	foreach_ptr(Member, known, *members)
	{
		if (known->operand == operand && equal(known->value, comparison->value))
			return known;
	}
	member = palloc(sizeof(Member));
	*member = (Member){comparison->value, comparison->value_type, comparison->family, operand,
					   list_length(*members)};
	*members = lappend(*members, member);
	return member;
}

/* Add the keys of one condition.  If it equates two members, merge their equivalence classes. */
static void
add_condition(JoinGraph *graph, Node *qual, List **members)
{
	Member *sides[2] = {NULL, NULL};
	int merged;

	for (int side = 0; side < 2; side++)
	{
		Comparison comparison;
		ProbeKey *key;
		int operand;

		if (!expr_is_comparison(qual, side, &comparison) ||
			!bms_get_singleton_member(step_operands_read(graph->join, comparison.value),
									  &operand) ||
			bms_is_member(operand, step_operands_read(graph->join, comparison.other)))
			continue;
		key = add_key(graph, operand, &comparison, qual);

		/* An equality that has no hash, as of a timestamp with a timestamptz, is not transitive. */
		if (key != NULL && key->is_hashable)
			sides[side] = find_member(members, &comparison, operand);
	}

	if (sides[0] == NULL || sides[1] == NULL || sides[0]->family != sides[1]->family)
		return;
	merged = sides[1]->class;
	foreach_ptr(Member, member, *members)
	{
		if (member->class == merged)
			member->class = sides[0]->class;
	}
}

static bool
has_key_from(const JoinGraph *graph, const Member *member, const Member *other)
{
	foreach_ptr(ProbeKey, key, graph->keys[member->operand])
	{
		if (key->is_hashable && key->given == other->value)
			return true;
	}
	return false;
}

static void
add_implied_keys(JoinGraph *graph, List *members)
{
	foreach_ptr(Member, member, members)
	{
		foreach_ptr(Member, other, members)
		{
			if (member->class == other->class && member->operand != other->operand &&
				!has_key_from(graph, member, other))
				(void) add_key(graph, member->operand,
							   &(Comparison){member->value, other->value, BTEqualStrategyNumber,
											 member->family, member->type, other->type},
							   NULL);
		}
	}
}

/* What each arm of an OR demands of one operand alone, as an OR again; NULL if an arm has nothing.
 */
static Node *
implied_filter(const Step *join, const BoolExpr *choice, int operand)
{
	Bitmapset *own = bms_make_singleton(operand);
	List *arms = NIL;

	foreach_ptr(Expr, arm, choice->args)
	{
		List *parts = NIL;

		foreach_ptr(Node, part, make_ands_implicit(arm))
		{
			if (bms_equal(step_operands_read(join, part), own))
				parts = lappend(parts, part);
		}
		if (parts == NIL)
			return NULL;
		arms = lappend(arms, make_ands_explicit(parts));
	}
	return (Node *) make_orclause(arms);
}

/* From (a = 1 AND b = 2) OR (a = 3 AND b = 4), rows can be dropped by a before b is joined. */
static List *
implied_filters(const Step *join)
{
	List *filters = NIL;

	foreach_ptr(Node, qual, join->quals)
	{
		Bitmapset *reads = is_orclause(qual) ? step_operands_read(join, qual) : NULL;

		if (bms_num_members(reads) < 2)
			continue;
		for (int operand = -1; (operand = bms_next_member(reads, operand)) >= 0;)
		{
			Node *filter = implied_filter(join, (BoolExpr *) qual, operand);

			if (filter != NULL)
				filters = lappend(filters, filter);
		}
	}
	return filters;
}

/* Make the graph of a join.  The conditions' Vars count across the operands' columns. */
JoinGraph *
graph_create(List *operands, List *quals)
{
	JoinGraph *graph = palloc(sizeof(JoinGraph));
	List *members = NIL;

	graph->join = palloc(sizeof(Step));
	*graph->join = (Step){.kind = STEP_SELECT, .number = -1, .inputs = operands, .quals = quals};
	quals = graph->join->quals = list_concat_copy(quals, implied_filters(graph->join));
	graph->reads = palloc(sizeof(Bitmapset *) * list_length(quals));
	graph->keys = palloc0(sizeof(List *) * list_length(operands));

	foreach_ptr(Node, qual, quals)
		graph->reads[foreach_current_index(qual)] = step_operands_read(graph->join, qual);
	if (list_length(operands) > 1)
	{
		foreach_ptr(Node, qual, quals)
			add_condition(graph, qual, &members);
	}
	if (list_length(operands) > 2)
		add_implied_keys(graph, members);
	return graph;
}

static bool
has_equality_on(List *keys, Node *value)
{
	foreach_ptr(ProbeKey, key, keys)
	{
		if (key->is_hashable && equal(key->value, value))
			return true;
	}
	return false;
}

/* The keys by which an operand can be looked up from the joined ones. */
List *
graph_keys(const JoinGraph *graph, const Bitmapset *joined, int operand)
{
	List *keys = NIL;

	foreach_ptr(ProbeKey, key, graph->keys[operand])
	{
		if (bms_is_subset(key->needs, joined) && !has_equality_on(keys, key->value))
			keys = lappend(keys, key);
	}
	return keys;
}

/* Sort conditions by their cost.  Those that cost the same keep their order. */
static List *
cheapest_first(List *quals)
{
	List *sorted = NIL;
	Cost *costs;

	if (list_length(quals) < 2)
		return quals;
	costs = palloc(sizeof(Cost) * list_length(quals));
	foreach_ptr(Node, qual, quals)
	{
		QualCost cost;
		int place = 0;

		cost_qual_eval_node(&cost, eval_const_expressions(NULL, qual), NULL);
		costs[list_length(sorted)] = cost.per_tuple;
		for (int i = 0; i < list_length(sorted); i++)
			place += costs[i] <= cost.per_tuple;
		sorted = list_insert_nth(sorted, place, qual);
	}
	return sorted;
}

/* The conditions that read no other operand than this one. */
List *
graph_own_quals(const JoinGraph *graph, int operand)
{
	Bitmapset *own = bms_make_singleton(operand);
	List *quals = NIL;

	foreach_ptr(Node, qual, graph->join->quals)
	{
		if (bms_is_subset(graph->reads[foreach_current_index(qual)], own))
			quals = lappend(quals, qual);
	}
	return cheapest_first(quals);
}

/*
 * The hop from the joined operands to another.  In HOP_JOIN it tests the conditions that can now be
 * tested for the first time.  In any other mode, all conditions are about the partner.
 */
Hop *
graph_hop(const JoinGraph *graph, const Bitmapset *joined, int operand, HopMode mode)
{
	Bitmapset *available = bms_add_member(bms_copy(joined), operand);
	Hop *hop = palloc0(sizeof(Hop));
	List *others = NIL;

	hop->mode = mode;
	hop->operand = operand;
	hop->joined = bms_copy(joined);
	hop->keys = graph_keys(graph, joined, operand);

	/* A lookup may find rows with other keys, which only the guards of a key should see. */
	foreach_ptr(ProbeKey, key, hop->keys)
	{
		if (key->guards == NIL)
			hop->quals = list_append_unique_ptr(hop->quals, key->qual);
	}
	hop->quals = list_concat_unique_ptr(hop->quals, graph_own_quals(graph, operand));
	foreach_ptr(ProbeKey, key, hop->keys)
		hop->quals = list_append_unique_ptr(hop->quals, key->qual);
	foreach_ptr(Node, qual, graph->join->quals)
	{
		const Bitmapset *reads = graph->reads[foreach_current_index(qual)];

		if (mode != HOP_JOIN || (bms_is_member(operand, reads) && bms_is_subset(reads, available)))
			others = lappend(others, qual);
	}
	hop->quals = list_concat(hop->quals, cheapest_first(list_difference_ptr(others, hop->quals)));
	return hop;
}
