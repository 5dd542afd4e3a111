/*
 * Putting the hops of a join in order.
 *
 * The order is left-deep and starts from the changed rows.  It is found by a beam search: of the
 * ways to join n operands, the cheapest few are extended to n + 1.  For up to six operands that is
 * the planner's dynamic programming, and for very many it is greedy.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "ivm/join/estimate.h"
#include "ivm/join/order.h"
#include "ivm/step/choice.h"
#include "ivm/step/expr.h"
#include "util/compat.h"

/* The beam is this wide, divided by the square of the number of operands. */
#define SEARCH_EFFORT 1024

/* What is known of looking one operand up by some keys. */
typedef struct Access
{
	List *keys;
	double fanout;	   /* rows found by each lookup */
	double each_cost;  /* of a lookup through indexes */
	double whole_cost; /* of reading the operand whole instead */
} Access;

/* An order of some of the operands. */
typedef struct Prefix
{
	const struct Prefix *before;
	int operand; /* the last */
	Bitmapset *joined;
	double rows;
	double cost;
	double rank; /* the cost, and a guess at that of the remaining hops */
} Prefix;

typedef struct Search
{
	Joiner *joiner;
	const JoinGraph *graph;
	int count;
	List **accesses; /* for each operand, those that have been worked out */
	List *filters;	 /* the operands read by each condition that gives no key */
} Search;

/* Do the keys have an equality on each column of the step's own key? */
static bool
covers_key(const Step *step, List *keys)
{
	Bitmapset *columns = NULL;

	foreach_ptr(ProbeKey, key, keys)
	{
		Node *value = expr_unlabeled(key->value);

		if (key->strategy == BTEqualStrategyNumber && IsA(value, Var))
			columns = bms_add_member(columns, ((Var *) value)->varattno - 1);
	}
	foreach_int(column, step->key)
	{
		if (!bms_is_member(column, columns))
			return false;
	}
	return step->has_key;
}

/* How many of an operand's rows are expected to meet the keys for one row of the others. */
double
order_fanout(Joiner *joiner, const JoinGraph *graph, int operand, List *keys)
{
	const Step *step = list_nth(graph->join->inputs, operand);
	const StepSize *size = estimate_size(joiner->pass, step);
	double combinations = 1;
	double limit = size->scanned;
	double rows = size->rows;

	foreach_ptr(ProbeKey, key, keys)
	{
		double distinct;

		if (key->strategy != BTEqualStrategyNumber)
		{
			rows *= UNKNOWN_SHARE;
			continue;
		}
		distinct = estimate_distinct(joiner->pass, graph->join, key->qual);
		combinations *= distinct;
		limit = Max(limit, distinct);
	}

	/* The columns of a composite key go together, so they have no more values than it has rows. */
	rows /= Min(combinations, limit);
	return covers_key(step, keys) ? Min(rows, 1) : rows;
}

static bool
same_keys(List *a, List *b)
{
	return list_length(a) == list_length(b) &&
		   (a == NIL || memcmp(a->elements, b->elements, sizeof(ListCell) * a->length) == 0);
}

static const Access *
get_access(Search *search, const Bitmapset *joined, int operand)
{
	const Step *step = list_nth(search->graph->join->inputs, operand);
	List *keys = graph_keys(search->graph, joined, operand);
	Access *access;

	foreach_ptr(Access, known, search->accesses[operand])
	{
		if (same_keys(known->keys, keys))
		{
			list_free(keys);
			return known;
		}
	}
	access = palloc(sizeof(Access));
	access->keys = keys;
	access->fanout = order_fanout(search->joiner, search->graph, operand, keys);
	access->each_cost = probe_cost(search->joiner, step, keys);
	access->whole_cost =
		COST_QUERY + estimate_size(search->joiner->pass, step)->scanned * COST_SCAN_ROW;
	search->accesses[operand] = lappend(search->accesses[operand], access);
	return access;
}

/*
 * Extend a prefix by one more operand, which costs the lesser of looking it up and reading it
 * whole.
 */
static Prefix *
extend(Search *search, const Prefix *before, int operand, int remaining)
{
	const Access *access = get_access(search, before->joined, operand);
	Prefix *prefix = palloc(sizeof(Prefix));
	double found = before->rows * access->fanout;

	/* A hop that no row reaches costs nothing. */
	double whole_cost = access->whole_cost * Min(before->rows, 1) + before->rows * COST_SCAN_ROW;

	prefix->before = before;
	prefix->operand = operand;
	prefix->joined = bms_add_member(bms_copy(before->joined), operand);
	prefix->cost =
		before->cost + fmin(before->rows * access->each_cost, whole_cost) + found * COST_FETCH;
	prefix->rows = found;
	foreach_ptr(Bitmapset, reads, search->filters)
	{
		if (bms_is_member(operand, reads) && bms_is_subset(reads, prefix->joined))
			prefix->rows *= UNKNOWN_SHARE;
	}
	prefix->rank = prefix->cost + prefix->rows * remaining * COST_DESCENT;
	return prefix;
}

/*
 * Add a prefix to the beam, which is sorted by rank, holds only the best prefix for each set of
 * operands, and is cut to a width.
 */
static List *
keep_if_good(List *beam, Prefix *prefix, int width)
{
	int place = 0;

	for (; place < list_length(beam); place++)
	{
		const Prefix *other = list_nth(beam, place);

		if (choice(prefix->rank < other->rank))
			break;
		if (bms_equal(other->joined, prefix->joined))
			return beam;
	}
	beam = list_insert_nth(beam, place, prefix);
	for (int i = place + 1; i < list_length(beam); i++)
	{
		if (bms_equal(((Prefix *) list_nth(beam, i))->joined, prefix->joined))
			return list_delete_nth_cell(beam, i);
	}
	return list_truncate(beam, width);
}

/*
 * The operands that may come next.  As in the planner, one that no condition ties to the joined
 * ones comes only if there is no other: were it to have more rows than expected, they would
 * multiply.
 */
static Bitmapset *
next_operands(const Search *search, const Bitmapset *joined)
{
	Bitmapset *left = bms_difference(bms_add_range(NULL, 0, search->count - 1), joined);
	Bitmapset *tied = NULL;

	for (int i = -1; (i = bms_next_member(left, i)) >= 0;)
	{
		bool is_tied = ((Step *) list_nth(search->graph->join->inputs, i))->is_single;

		foreach_ptr(ProbeKey, key, search->graph->keys[i])
			is_tied |= key->needs != NULL && bms_is_subset(key->needs, joined);
		foreach_ptr(Bitmapset, reads, search->filters)
			is_tied |= bms_is_member(i, reads) && bms_overlap(reads, joined);
		if (is_tied)
			tied = bms_add_member(tied, i);
	}
	return tied != NULL ? tied : left;
}

static List *
list_filters(const JoinGraph *graph)
{
	List *filters = NIL;

	foreach_ptr(Node, qual, graph->join->quals)
	{
		Bitmapset *reads = graph->reads[foreach_current_index(qual)];
		bool gives_key = false;

		for (int operand = -1; (operand = bms_next_member(reads, operand)) >= 0;)
		{
			foreach_ptr(ProbeKey, key, graph->keys[operand])
				gives_key |= key->qual == qual;
		}
		if (!gives_key)
			filters = lappend(filters, reads);
	}
	return filters;
}

/*
 * The hops of an inner join that start from so many rows of the driver.  most_rows, which may be
 * NULL, gets how many rows are expected after the hop that has most.
 */
List *
order_hops(Joiner *joiner, const JoinGraph *graph, int driver, double rows, double *most_rows)
{
	int count = list_length(graph->join->inputs);
	int width = Max(SEARCH_EFFORT / (count * count), 1);
	Search search = {joiner, graph, count, palloc0(sizeof(List *) * count), list_filters(graph)};
	Prefix start = {NULL, driver, bms_make_singleton(driver), rows};
	List *beam = list_make1(&start);
	List *hops = NIL;

	if (count == 2 && most_rows == NULL)
		return list_make1(graph_hop(graph, start.joined, 1 - driver, HOP_JOIN));

	for (int remaining = count - 2; remaining >= 0; remaining--)
	{
		List *longer = NIL;

		CHECK_FOR_INTERRUPTS();
		foreach_ptr(Prefix, prefix, beam)
		{
			Bitmapset *candidates = next_operands(&search, prefix->joined);

			for (int i = -1; (i = bms_next_member(candidates, i)) >= 0;)
				longer = keep_if_good(longer, extend(&search, prefix, i, remaining), width);
		}
		beam = longer;
	}

	for (const Prefix *prefix = linitial(beam); prefix->before != NULL; prefix = prefix->before)
	{
		hops = lcons(graph_hop(graph, prefix->before->joined, prefix->operand, HOP_JOIN), hops);
		rows = Max(rows, prefix->rows);
	}
	if (most_rows != NULL)
		*most_rows = rows;
	return hops;
}

static HopMode
hop_mode_of(const Step *step)
{
	if (step->kind == STEP_OUTER_JOIN)
		return HOP_LEFT;
	if (step->mode == FLAG_MATCHED)
		return HOP_FLAG;
	return step->mode == KEEP_MATCHED ? HOP_SEMI : HOP_ANTI;
}

/*
 * The chain that gives the rows of a MATCH step or a left join from those of its first operand.
 * The list begins with the step's own two operands.
 */
ChainPlan
plan_match(const Step *step, List *operands)
{
	List *targets = step_vars(step, 0);
	JoinGraph *graph;
	Hop *hop;

	/* The flag needs a column to be put in. */
	if (hop_mode_of(step) == HOP_FLAG)
		operands = lappend(list_copy(operands),
						   step_select(NIL, NIL, list_make1(makeBoolConst(false, true))));
	graph = graph_create(operands, step->quals);
	hop = graph_hop(graph, bms_make_singleton(0), 1, hop_mode_of(step));
	if (hop->mode == HOP_FLAG)
	{
		hop->column = step_width(graph->join) - 1;
		llast_node(Var, targets)->varattno = (AttrNumber) (hop->column + 1);
	}
	return (ChainPlan){graph->join, 0, NIL, list_make1(hop), targets};
}
