/*
 * Looking up the present rows of any step by keys, without a query.
 *
 * A probe gives every row that meets the keys, and perhaps others: whoever asks tests the rows
 * again.  So each kind of probe may ignore the keys that it cannot use.
 *
 * - A table or a state is probed through an index.  Once that has cost as much as reading it whole
 *   would, a small source or any state is loaded into memory.
 * - A union probes each branch.
 * - A join probes one operand, and joins the others to it in a chain of its own.
 * - Whatever is small and has no index is loaded at once.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "ivm/join/chain.h"
#include "ivm/join/estimate.h"
#include "ivm/join/hash.h"
#include "ivm/join/order.h"
#include "ivm/join/scan.h"
#include "ivm/plan/indexes.h"
#include "ivm/step/choice.h"
#include "ivm/step/expr.h"
#include "util/compat.h"

/* With no key to hash, each lookup in memory meets every row, so only this many are loaded. */
#define FEW_ROWS 64

/* How many lookups the order of a nested join is chosen for. */
#define NESTED_LOOKUPS 16

/* What it costs to begin to load a table. */
#define COST_LOAD (10 * COST_DESCENT)

/* A lookup by a query costs more than one of our own: its keys are stored and read back. */
#define COST_BY_QUERY (3 * COST_DESCENT)

/* A probe finds its rows by one of scan, hash, chain and branches. */
struct Probe
{
	Prober *prober;
	const Step *step;
	List *keys;
	KeyScan *scan;
	double load_cost; /* at which the scan gives way to a hash */
	bool is_unique;
	HashScan *hash;
	Chain *chain;
	List *branches;
};

static bool
has_hashable_key(List *keys)
{
	foreach_ptr(ProbeKey, key, keys)
	{
		if (key->is_hashable)
			return true;
	}
	return false;
}

/* Is the step small enough to be loaded for a single lookup? */
static bool
is_small(Pass *pass, const Step *step, List *keys)
{
	const StepSize *size = estimate_size(pass, step);

	return size->scanned <= MANY_ROWS && (size->rows <= FEW_ROWS || has_hashable_key(keys));
}

/* Can a lookup be made of lookups in the step's operands? */
static bool
has_parts(const Step *step)
{
	if (step->kind == STEP_SELECT)
		return step->inputs != NIL && !expression_returns_set((Node *) step->targets);
	if (step->kind == STEP_OUTER_JOIN)
		return step->join_type == JOIN_LEFT;
	return step->kind == STEP_MATCH;
}

/* The keys on one of a step's operands that follow from keys on the step; for estimates. */
static List *
operand_keys(const Step *step, int operand, List *keys)
{
	List *own = NIL;

	foreach_ptr(ProbeKey, key, keys)
	{
		Node *value =
			step->kind == STEP_SELECT ? expr_substitute(key->value, step->targets) : key->value;
		ProbeKey *copy;

		/* The flag of a MATCH step is no operand's. */
		if (step->kind == STEP_MATCH &&
			!expr_reads_only(value, step_vars(linitial(step->inputs), 0)))
			continue;
		if (!bms_equal(step_operands_read(step, value), bms_make_singleton(operand)))
			continue;
		copy = palloc(sizeof(ProbeKey));
		*copy = *key;
		copy->value = expr_shifted(value, -step_operand_offset(step, operand));
		copy->guards = NIL;
		own = lappend(own, copy);
	}
	return own;
}

/* Is the step a left join whose padded rows fail the keys?  Then its inner part has all others. */
static bool
rejects_padding(const Step *step, List *keys)
{
	if (step->kind != STEP_OUTER_JOIN || step->join_type != JOIN_LEFT)
		return false;
	foreach_ptr(ProbeKey, key, operand_keys(step, 1, keys))
	{
		if (IsA(expr_unlabeled(key->value), Var))
			return true;
	}
	return false;
}

static double
part_cost(Joiner *joiner, const Step *step, List *keys)
{
	return fmin(probe_cost(joiner, step, keys),
				is_small(joiner->pass, step, keys) ? COST_DESCENT : INFINITY);
}

static double
stored_cost(Joiner *joiner, const Step *step, List *keys)
{
	const IndexChoice *choice = index_choose(joiner, step, keys);
	List *values = NIL;

	if (choice != NULL)
		return COST_DESCENT + choice->rows * COST_FETCH;
	if (keys == NIL || joiner_table(joiner, step)->table != NULL)
		return INFINITY;

	foreach_ptr(ProbeKey, key, keys)
		values = lappend(values, key->value);
	return indexes_serve(step, values) ? COST_BY_QUERY : INFINITY;
}

/* What one lookup by way of indexes costs; infinity if the step would have to be read whole. */
double
probe_cost(Joiner *joiner, const Step *step, List *keys)
{
	double cost = 0;

	check_stack_depth();
	if (step_is_stored(step))
		return stored_cost(joiner, step, keys);
	if (step->kind == STEP_UNION)
	{
		foreach_ptr(Step, branch, step->inputs)
			cost += part_cost(joiner, branch, keys);
		return cost;
	}
	if (rejects_padding(step, keys))
		return probe_cost(joiner, linitial(step->inputs), keys);
	if (!has_parts(step))
		return INFINITY;

	/* The lookup begins in the cheapest operand that it may, and then descends into each other. */
	cost = INFINITY;
	foreach_ptr(Step, operand, step_operands(step))
	{
		List *own = operand_keys(step, foreach_current_index(operand), keys);

		if ((step->kind == STEP_SELECT || foreach_current_index(operand) == 0) &&
			(own != NIL || list_length(step_operands(step)) == 1))
			cost = fmin(cost, part_cost(joiner, operand, own));
	}
	return cost + (list_length(step_operands(step)) - 1) * COST_DESCENT;
}

/* The row of given values, as an operand of a nested join. */
static Step *
given_operand(List *keys)
{
	List *values = NIL;

	foreach_ptr(ProbeKey, key, keys)
		values = lappend(values, make_null_like(key->given));
	return step_select(NIL, NIL, values);
}

/* The keys as conditions that compare the step's targets with a row of given values. */
static List *
key_quals(List *keys, List *targets, List *given)
{
	List *quals = NIL;

	foreach_ptr(ProbeKey, key, keys)
	{
		quals = list_concat_unique(quals, (List *) expr_substitute((Node *) key->guards, targets));
		quals = lappend(quals, probe_key_qual(key, expr_substitute(key->value, targets),
											  list_nth(given, foreach_current_index(key))));
	}
	return quals;
}

static ChainPlan
plan_inner_join(Joiner *joiner, const Step *step, List *keys)
{
	Step *given = given_operand(keys);
	List *quals = key_quals(keys, step->targets, step_vars(given, step_width(step)));
	JoinGraph *graph =
		graph_create(lappend(list_copy(step->inputs), given), list_concat_copy(step->quals, quals));
	int driver = list_length(step->inputs);

	return (ChainPlan){graph->join, driver, graph_own_quals(graph, driver),
					   order_hops(joiner, graph, driver, NESTED_LOOKUPS, NULL), step->targets};
}

/* An outer join or a semijoin: look up the first operand by the keys, and the second from that. */
static ChainPlan
plan_two_sides(const Step *step, List *keys)
{
	Step *given = given_operand(keys);
	List *operands = lappend(list_copy(step_operands(step)), given);
	ChainPlan plan = plan_match(step, operands);
	List *quals = NIL;
	JoinGraph *graph;

	foreach_ptr(Node, qual, key_quals(keys, plan.targets, step_vars(given, step_width(step))))
	{
		Bitmapset *read = bms_del_member(step_operands_read(plan.join, qual), 2);

		if (bms_equal(read, bms_make_singleton(0)))
			quals = lappend(quals, qual);
	}
	graph = graph_create(plan.join->inputs, quals);
	plan.driver = 2;
	plan.hops = lcons(graph_hop(graph, bms_make_singleton(plan.driver), 0, HOP_JOIN), plan.hops);
	return plan;
}

static bool
open_parts(Probe *probe)
{
	const Step *step = probe->step;
	ChainPlan plan;

	if (step->kind == STEP_UNION)
	{
		foreach_ptr(Step, branch, step->inputs)
			probe->branches =
				lappend(probe->branches, probe_open(probe->prober, branch, probe->keys));
		return !list_member_ptr(probe->branches, NULL);
	}

	if (step->kind == STEP_SELECT)
		plan = plan_inner_join(probe->prober->joiner, step, probe->keys);
	else
		plan = plan_two_sides(step, probe->keys);
	probe->chain = chain_open_nested(probe->prober, &plan);
	return probe->chain != NULL;
}

static bool
open_scan(Probe *probe)
{
	Prober *prober = probe->prober;
	const IndexChoice *index = index_choose(prober->joiner, probe->step, probe->keys);
	const StepSize *size = estimate_size(prober->joiner->pass, probe->step);

	if (index == NULL)
		return false;
	probe->scan = key_scan_begin(prober->joiner, probe->step, index, &prober->rejected);
	probe->is_unique = index->is_unique;
	prober->scans = lappend(prober->scans, probe->scan);

	/* A refresh that read a large source whole could not be called incremental. */
	if (size->largest_source > MANY_ROWS || !has_hashable_key(probe->keys))
		probe->load_cost = INFINITY;
	else
		probe->load_cost = choice(true) ? COST_LOAD + size->scanned * COST_SCAN_ROW : 0;
	return true;
}

/* Load the step's rows, unless they are too many.  The probe then uses only those. */
static bool
open_hash(Probe *probe)
{
	Joiner *joiner = probe->prober->joiner;
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(probe));
	const RowSet *rows = joiner_load(joiner, probe->step);

	if (rows != NULL)
		probe->hash = hash_scan_begin(joiner, rows, probe->keys);
	probe->load_cost = INFINITY;
	MemoryContextSwitchTo(previous);
	return rows != NULL;
}

/*
 * Prepare to look a step's rows up by keys.  Returns NULL if that is best left to a query.  The
 * probe lasts as long as the current memory context.
 */
Probe *
probe_open(Prober *prober, const Step *step, List *keys)
{
	Probe *probe;
	bool is_open = false;

	check_stack_depth();
	if (rejects_padding(step, keys))
		return probe_open(prober, linitial(step->inputs), keys);

	probe = palloc(sizeof(Probe));
	*probe = (Probe){prober, step, keys};
	if (step_is_stored(step))
		is_open = open_scan(probe);
	else if (!isinf(probe_cost(prober->joiner, step, keys)))
		is_open = open_parts(probe);
	if (!is_open && is_small(prober->joiner->pass, step, keys))
		is_open = open_hash(probe);
	return is_open ? probe : NULL;
}

/* Can at most one of the step's present rows meet the keys? */
bool
probe_is_unique(const Probe *probe)
{
	return probe->is_unique;
}

/*
 * Visit the rows for the given values, of which there is one for each key and none is null.
 * Returns false if the visitor did.  Call in a short-lived memory context.
 */
bool
probe_run(Probe *probe, const Datum *given, RowVisitor visit, void *arg)
{
	/* Use the index until it has cost as much as loading would, and go on with it if that fails. */
	if (probe->hash == NULL && probe->scan != NULL &&
		(key_scan_cost(probe->scan) < probe->load_cost || !open_hash(probe)))
		return key_scan_run(probe->scan, given, visit, arg);

	if (probe->hash != NULL)
	{
		const SetRow *row;

		hash_scan_seek(probe->hash, given);
		while ((row = hash_scan_next(probe->hash)) != NULL)
		{
			if (!visit(row->values, row->nulls, arg))
				return false;
		}
		return true;
	}
	if (probe->chain != NULL)
		return chain_visit(probe->chain, given, visit, arg);

	foreach_ptr(Probe, branch, probe->branches)
	{
		if (!probe_run(branch, given, visit, arg))
			return false;
	}
	return true;
}

void
prober_close(Prober *prober)
{
	foreach_ptr(KeyScan, scan, prober->scans)
		key_scan_end(scan);
	prober->scans = NIL;
}
