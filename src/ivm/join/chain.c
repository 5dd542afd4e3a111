/*
 * Running a join a hop at a time.
 *
 * A chain takes the rows of one operand, its driver, and pushes each through its hops, depth first.
 * All hops work on one wide row that has every operand's columns, so no value is copied.  With a
 * delta as the driver, this is one term of a delta join.
 *
 * A hop looks its partners up with a probe.  Where that cannot be done, or turns out to fetch
 * mostly in vain, the hop spools the rows that reach it, and the server joins them at the end.
 *
 * An operand's old rows are its present ones less its delta.  A hop subtracts the two as it goes,
 * so that the hops after it see each old row once and nothing else.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"

#include "ivm/join/chain.h"
#include "ivm/join/hash.h"
#include "ivm/join/spool.h"
#include "ivm/step/choice.h"
#include "ivm/step/expr.h"
#include "util/budget.h"
#include "util/compat.h"

/* A hop gives up its probe after so many rejected rows, if they far outnumber the useful ones. */
#define MANY_REJECTED 5000
#define REJECTED_FOR_EACH_USED 16

/* A hop at work. */
typedef struct Stage
{
	Chain *chain;
	const Hop *hop;
	struct Stage *next; /* or NULL */
	const Step *operand;
	int offset; /* of the operand's columns in the wide row */

	/* A stage has neither until the first row reaches it.  Once it has a spool, it uses that. */
	Probe *probe;
	Spool *spool;
	Prober *prober;

	ExprContext *context; /* for the given values; reset for each row that arrives */
	List *givens;		  /* of ExprState */
	Datum *given;
	ExprState *quals;

	/* For old rows */
	const RowSet *changes;
	HashScan *change_scan;
	int64 *unseen; /* for each changed row, the copies that came and have yet to be met */

	/* For the row that has arrived */
	int64 weight;
	int64 partners;
	int64 enough; /* partners to know the outcome, if it only counts them */

	int64 used; /* arrivals and partners so far */
} Stage;

struct Chain
{
	Joiner *joiner;
	ChainPlan plan;
	MemoryContext context;
	TupleTableSlot *row;
	int driver_offset;
	int driver_width;
	ExprContext *scratch; /* for conditions; reset after each */
	ExprState *quals;
	Stage *first;
	ProjectionInfo *projection; /* NULL until there is a result */

	/* Results go to the visitor of a nested chain, and otherwise to the sink. */
	RowSink output;
	RowVisitor visit;
	void *visit_arg;
};

static bool advance(Chain *chain, Stage *stage, int64 weight);

static Node *
prepare(const Chain *chain, List *expressions)
{
	return expr_plan((Node *) expressions, chain->row->tts_tupleDescriptor);
}

static inline void
place(Chain *chain, int offset, int width, const Datum *values, const bool *nulls)
{
	for (int i = 0; i < width; i++)
	{
		chain->row->tts_values[offset + i] = values[i];
		chain->row->tts_isnull[offset + i] = nulls[i];
	}
}

static void
prepare_projection(Chain *chain)
{
	MemoryContext previous = MemoryContextSwitchTo(chain->context);
	TupleDesc desc = weighted_desc(ExecTypeFromExprList(chain->plan.targets));
	ExprContext *context = CreateStandaloneExprContext();
	List *entries = NIL;

	foreach_ptr(Expr, target, (List *) prepare(chain, chain->plan.targets))
		entries = lappend(entries,
						  makeTargetEntry(target, foreach_current_index(target) + 1, NULL, false));
	context->ecxt_scantuple = chain->row;
	chain->projection = ExecBuildProjectionInfo(
		entries, context, MakeSingleTupleTableSlot(desc, &TTSOpsVirtual), NULL, NULL);
	MemoryContextSwitchTo(previous);
}

/*
 * Project the wide row, which has passed all hops, and pass it on.  Returns whether more are
 * wanted.
 */
static bool
emit(Chain *chain, int64 weight)
{
	int width = list_length(chain->plan.targets);
	MemoryContext previous;
	TupleTableSlot *result;
	bool wants_more = true;

	if (unlikely(chain->projection == NULL))
		prepare_projection(chain);
	ResetExprContext(chain->projection->pi_exprContext);
	result = ExecProject(chain->projection);
	result->tts_values[width] = Int64GetDatum(weight);
	result->tts_isnull[width] = false;

	previous = MemoryContextSwitchTo(chain->projection->pi_exprContext->ecxt_per_tuple_memory);
	if (chain->visit != NULL)
		wants_more = chain->visit(result->tts_values, result->tts_isnull, chain->visit_arg);
	else
		chain->output.put(result, chain->output.arg);
	MemoryContextSwitchTo(previous);
	return wants_more;
}

/* Put a row of the operand into the wide row, and test it against the hop's conditions. */
static inline bool
is_partner(Stage *stage, const Datum *values, const bool *nulls)
{
	CHECK_FOR_INTERRUPTS();
	budget_tick();
	place(stage->chain, stage->offset, stage->operand->desc->natts, values, nulls);
	if (ExecQualAndReset(stage->quals, stage->chain->scratch))
		return true;
	stage->prober->rejected++;
	return false;
}

static bool
join_row(const Datum *values, const bool *nulls, void *arg)
{
	Stage *stage = arg;

	if (!is_partner(stage, values, nulls))
		return true;
	stage->partners++;
	return advance(stage->chain, stage->next, stage->weight);
}

static bool
count_row(const Datum *values, const bool *nulls, void *arg)
{
	Stage *stage = arg;

	stage->partners += is_partner(stage, values, nulls);
	return stage->partners < stage->enough;
}

/* As join_row(), but pass over a present row that came with the delta. */
static bool
join_row_unless_new(const Datum *values, const bool *nulls, void *arg)
{
	Stage *stage = arg;
	MemoryContext previous = MemoryContextSwitchTo(stage->chain->scratch->ecxt_per_tuple_memory);
	const SetRow *change = row_set_find(stage->changes, values, nulls);

	MemoryContextSwitchTo(previous);
	ResetExprContext(stage->chain->scratch);
	if (change == NULL || stage->unseen[change->number] == 0)
		return join_row(values, nulls, stage);
	stage->unseen[change->number]--;
	return true;
}

/* Join the operand's old rows: those present, less those that came, plus those that went. */
static void
join_old_rows(Stage *stage)
{
	const SetRow *change;
	bool has_new_rows = false;
	bool knows_present_row = false;

	/* Join the rows that went, and note those that came, so that the probe passes over them. */
	hash_scan_seek(stage->change_scan, stage->given);
	while ((change = hash_scan_next(stage->change_scan)) != NULL)
	{
		if (!is_partner(stage, change->values, change->nulls))
			continue;
		stage->partners++;
		if (change->weight < 0)
			(void) advance(stage->chain, stage->next, -change->weight * stage->weight);
		else if (probe_is_unique(stage->probe))
			knows_present_row = true; /* there can be no other, so the table need not be read */
		else
		{
			stage->unseen[change->number] = change->weight;
			has_new_rows = true;
		}
	}
	if (knows_present_row)
		return;
	(void) probe_run(stage->probe, stage->given, has_new_rows ? join_row_unless_new : join_row,
					 stage);

	/* A new row whose bytes differ from the stored ones still has to be taken off. */
	hash_scan_rewind(stage->change_scan);
	while (has_new_rows && (change = hash_scan_next(stage->change_scan)) != NULL)
	{
		int64 unseen = stage->unseen[change->number];

		stage->unseen[change->number] = 0;
		if (unseen > 0 && is_partner(stage, change->values, change->nulls))
			(void) advance(stage->chain, stage->next, -unseen * stage->weight);
	}
}

/* False if one of the values is null, so that there is no partner. */
static inline bool
compute_given(Stage *stage)
{
	foreach_ptr(ExprState, state, stage->givens)
	{
		bool is_null;

		stage->given[foreach_current_index(state)] = ExecEvalExpr(state, stage->context, &is_null);
		if (is_null)
			return false;
	}
	return true;
}

static void
count_partners(Stage *stage, int64 enough)
{
	stage->enough = enough;
	if (compute_given(stage))
		(void) probe_run(stage->probe, stage->given, count_row, stage);
}

/* Make one hop for the wide row, by its probe, and go on.  Returns whether more rows are wanted. */
static bool
run_hop(Stage *stage)
{
	TupleTableSlot *row = stage->chain->row;
	const Hop *hop = stage->hop;
	bool goes_on = true;

	switch (hop->mode)
	{
		case HOP_JOIN:
			if (!compute_given(stage))
				return true;
			if (!hop->reads_old_rows)
				return probe_run(stage->probe, stage->given, join_row, stage);
			join_old_rows(stage);
			return true;
		case HOP_LEFT:
			if (compute_given(stage) && !probe_run(stage->probe, stage->given, join_row, stage))
				return false;
			goes_on = stage->partners == 0;
			memset(row->tts_isnull + stage->offset, true, stage->operand->desc->natts);
			break;
		case HOP_SEMI:
		case HOP_ANTI:
			count_partners(stage, 1);
			goes_on = (stage->partners > 0) == (hop->mode == HOP_SEMI);
			break;
		case HOP_FLAG:
			count_partners(stage, 1);
			row->tts_values[hop->column] = BoolGetDatum(stage->partners > 0);
			row->tts_isnull[hop->column] = false;
			break;
		case HOP_FEW:
			count_partners(stage, DatumGetInt64(row->tts_values[hop->column]) + 1);
			goes_on = stage->partners < stage->enough;
			break;
	}
	return !goes_on || advance(stage->chain, stage->next, stage->weight);
}

/* Get the stage ready to look partners up, if that can be done without a query. */
static bool
open_probe(Stage *stage)
{
	Chain *chain = stage->chain;
	const Hop *hop = stage->hop;
	List *givens = NIL;

	if (hop->reads_old_rows && stage->changes == NULL)
		return false;
	stage->probe = probe_open(stage->prober, stage->operand, hop->keys);
	if (stage->probe == NULL)
		return false;

	foreach_ptr(ProbeKey, key, hop->keys)
		givens = lappend(givens, key->given);
	stage->givens = ExecInitExprList((List *) prepare(chain, givens), NULL);
	stage->given = palloc(sizeof(Datum) * list_length(givens));
	stage->quals = ExecInitQual((List *) prepare(chain, hop->quals), NULL);
	stage->context = CreateStandaloneExprContext();
	stage->context->ecxt_scantuple = chain->row;
	if (hop->reads_old_rows)
	{
		stage->change_scan = hash_scan_begin(chain->joiner, stage->changes, hop->keys);
		stage->unseen = palloc0(sizeof(int64) * stage->changes->count);
	}
	return true;
}

static inline bool
probe_is_wasteful(const Stage *stage)
{
	return stage->prober->rejected > MANY_REJECTED &&
		   stage->prober->rejected > stage->used * REJECTED_FOR_EACH_USED;
}

/* Give a stage of an outermost chain a probe or a spool.  The latter may take over at any row. */
static void
equip(Stage *stage)
{
	Chain *chain = stage->chain;
	MemoryContext previous = MemoryContextSwitchTo(chain->context);

	/* A stage that already has a probe comes here only because that proved wasteful. */
	if (stage->probe != NULL || choice(false) || !open_probe(stage))
		stage->spool = spool_create(chain->joiner, &chain->plan, stage->hop);
	MemoryContextSwitchTo(previous);
}

/* Take the wide row through a stage and those after it.  Returns whether more rows are wanted. */
static bool
advance(Chain *chain, Stage *stage, int64 weight)
{
	MemoryContext previous;
	bool wants_more;

	if (stage == NULL)
		return emit(chain, weight);

	if (chain->visit == NULL && stage->spool == NULL &&
		(stage->probe == NULL || probe_is_wasteful(stage)))
		equip(stage);
	if (stage->spool != NULL)
	{
		spool_put(stage->spool, chain->row, weight);
		return true;
	}

	check_stack_depth();
	ResetExprContext(stage->context);
	previous = MemoryContextSwitchTo(stage->context->ecxt_per_tuple_memory);
	stage->weight = weight;
	stage->partners = 0;
	wants_more = run_hop(stage);
	stage->used += 1 + stage->partners;
	MemoryContextSwitchTo(previous);
	return wants_more;
}

static TupleDesc
wide_desc(const Step *join)
{
	TupleDesc desc = CreateTemplateTupleDesc(step_width(join));
	int column = 0;

	foreach_ptr(Step, operand, join->inputs)
	{
		for (int i = 0; i < operand->desc->natts; i++)
			TupleDescCopyEntry(desc, (AttrNumber) ++column, operand->desc, (AttrNumber) (i + 1));
	}
	return desc;
}

/* Make a chain in the current memory context.  If prober is NULL, each stage gets its own. */
static Chain *
create_chain(Joiner *joiner, const ChainPlan *plan, Prober *prober)
{
	Chain *chain = palloc(sizeof(Chain));
	Stage **link = &chain->first;

	*chain = (Chain){joiner, *plan, CurrentMemoryContext};
	chain->row =
		ExecStoreAllNullTuple(MakeSingleTupleTableSlot(wide_desc(plan->join), &TTSOpsVirtual));
	chain->driver_offset = step_operand_offset(plan->join, plan->driver);
	chain->driver_width = ((Step *) list_nth(plan->join->inputs, plan->driver))->desc->natts;
	chain->scratch = CreateStandaloneExprContext();
	chain->scratch->ecxt_scantuple = chain->row;
	chain->quals = ExecInitQual((List *) prepare(chain, plan->quals), NULL);

	foreach_ptr(Hop, hop, plan->hops)
	{
		Stage *stage = *link = palloc0(sizeof(Stage));

		stage->chain = chain;
		stage->hop = hop;
		stage->operand = list_nth(plan->join->inputs, hop->operand);
		stage->offset = step_operand_offset(plan->join, hop->operand);
		stage->prober = prober ? prober : palloc0(sizeof(Prober));
		stage->prober->joiner = joiner;
		if (hop->reads_old_rows)
			stage->changes = joiner_changes(joiner, stage->operand);
		link = &stage->next;
	}
	return chain;
}

/* Begin a chain whose results go to a sink of weighted rows.  No delta may be being read. */
Chain *
chain_begin(Joiner *joiner, const ChainPlan *plan, RowSink output)
{
	MemoryContext previous = MemoryContextSwitchTo(
		AllocSetContextCreate(joiner->context, "dlt chain", ALLOCSET_DEFAULT_SIZES));
	Chain *chain = create_chain(joiner, plan, NULL);

	chain->output = output;
	MemoryContextSwitchTo(previous);
	return chain;
}

static void
take_driver_row(TupleTableSlot *row, void *arg)
{
	Chain *chain = arg;
	int64 weight = row_weight(row);

	place(chain, chain->driver_offset, chain->driver_width, row->tts_values, row->tts_isnull);
	if (chain->quals == NULL || ExecQualAndReset(chain->quals, chain->scratch))
		(void) advance(chain, chain->first, weight);
}

/* Return the sink that takes the driver's weighted rows. */
RowSink
chain_input(Chain *chain)
{
	return (RowSink){take_driver_row, chain, chain->output.only_collects};
}

static void
take_spooled_row(int64 weight, void *arg)
{
	Stage *stage = arg;

	(void) advance(stage->chain, stage->next, weight);
}

/* Do rows wait in spools?  If not, the sink has had all results so far. */
bool
chain_holds_rows(const Chain *chain)
{
	for (const Stage *stage = chain->first; stage != NULL; stage = stage->next)
	{
		if (stage->spool != NULL)
			return true;
	}
	return false;
}

/* Join the rows that wait in spools, and free the chain. */
void
chain_end(Chain *chain)
{
	MemoryContext previous = MemoryContextSwitchTo(chain->context);

	for (Stage *stage = chain->first; stage != NULL; stage = stage->next)
	{
		elog(DEBUG2,
			 "dlt joins step %d to step %d: " INT64_FORMAT " rows came or went on, " INT64_FORMAT
			 " were fetched in vain",
			 stage->operand->number + 1,
			 ((Step *) list_nth(chain->plan.join->inputs, chain->plan.driver))->number + 1,
			 stage->used, stage->prober->rejected);
		prober_close(stage->prober);
		if (stage->spool != NULL)
			spool_join(stage->spool, chain->row, take_spooled_row, stage);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(chain->context);
}

/* A chain that is run for each lookup in a join, or NULL if one of its hops would need a query. */
Chain *
chain_open_nested(Prober *prober, const ChainPlan *plan)
{
	Chain *chain = create_chain(prober->joiner, plan, prober);

	for (Stage *stage = chain->first; stage != NULL; stage = stage->next)
	{
		if (!open_probe(stage))
			return NULL;
	}
	return chain;
}

/* Visit a nested chain's results for one row of its driver.  Returns false if the visitor did. */
bool
chain_visit(Chain *chain, const Datum *given, RowVisitor visit, void *arg)
{
	Assert(!chain_holds_rows(chain));
	chain->visit = visit;
	chain->visit_arg = arg;
	memcpy(chain->row->tts_values + chain->driver_offset, given,
		   sizeof(Datum) * chain->driver_width);
	memset(chain->row->tts_isnull + chain->driver_offset, false, chain->driver_width);
	return !ExecQualAndReset(chain->quals, chain->scratch) || advance(chain, chain->first, 1);
}
