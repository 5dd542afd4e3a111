/*
 * Having the server compute a WINDOW step's calls over rows that are already in order.
 *
 * The plan is the server's own, less its sort, which would not keep the order of peers.  It is
 * started once and rescanned for each batch of rows.  A batch is either whole partitions, or a
 * stretch of one, which may begin with an anchor: a row that stands for itself and all before it.
 * Running aggregates go on from the anchor's stored values, and so add their floats in the very
 * order that the query does.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "ivm/step/expr.h"
#include "ivm/window/evaluator.h"
#include "util/budget.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/walk.h"

#define ROWS_NAME "dlt_window"
#define QUERY_TEXT "dlt window"

struct Evaluator
{
	const Ordering *ordering;
	Tuplestorestate *rows;
	QueryDesc *query;
	MemoryContext row_context;
	TupleTableSlot *result;

	/* For each call, its stored value at the batch's anchor; only whole numbers are kept. */
	bool has_anchor;
	NullableDatum *at_anchor;
};

/* Rewrite a call so that it goes on from the anchor's stored value; see Carry. */
static WindowFunc *
anchored_function(const Ordering *ordering, const WindowCall *call)
{
	WindowFunc *function = copyObject(call->function);
	Expr *is_anchor =
		(Expr *) column_var(ordering->desc, ordering_extra(ordering, EXTRA_IS_ANCHOR));
	Var *so_far = column_var(ordering->desc, window_call_column(ordering->step, call->carried));

	if (call->carry == CARRY_TOTAL)
		function->aggfilter = (Expr *) make_and_qual((Node *) function->aggfilter,
													 (Node *) make_notclause(is_anchor));
	if (call->carry != CARRY_SEED)
		return function;

	if (function->winfnoid == F_SUM_INT8)
	{
		function->winfnoid = F_SUM_NUMERIC;
		linitial(function->args) = make_cast(linitial(function->args), NUMERICOID);
	}
	linitial(function->args) =
		make_case((Node *) is_anchor, (Node *) so_far, linitial(function->args));
	if (function->aggfilter != NULL)
		function->aggfilter = make_orclause(list_make2(is_anchor, function->aggfilter));
	return function;
}

static List *
sort_clauses(Query *query, List *keys)
{
	List *clauses = NIL;

	foreach_ptr(SortKey, key, keys)
	{
		TargetEntry *target = list_nth(query->targetList, sort_key_column(key));
		SortGroupClause *clause = copyObject(key->clause);

		clause->tleSortGroupRef = target->ressortgroupref = target->resno;
		clauses = lappend(clauses, clause);
	}
	return clauses;
}

/* The planner wants windows numbered from 1, with no gaps. */
static Index
frame_number(const Windowing *window, const WindowFunc *function)
{
	Index number = 1;

	while (list_nth_node(WindowClause, window->frames, number - 1)->winref != function->winref)
		number++;
	return number;
}

/* Make the query that gives each working row, and then the values of the calls. */
static Query *
make_query(const Ordering *ordering)
{
	const Windowing *window = ordering->window;
	Query *query = query_of_name(ROWS_NAME, ordering->desc->natts);
	RangeTblEntry *rows = linitial(query->rtable);

	rows->rtekind = RTE_NAMEDTUPLESTORE;
	rows->enrname = rows->ctename;
	rows->ctename = NULL;
	for (int i = 0; i < ordering->desc->natts; i++)
	{
		Var *var = column_var(ordering->desc, i);

		rows->coltypes = lappend_oid(rows->coltypes, var->vartype);
		rows->coltypmods = lappend_int(rows->coltypmods, var->vartypmod);
		rows->colcollations = lappend_oid(rows->colcollations, var->varcollid);
		(void) query_add_target(query, (Node *) var, false);
	}
	foreach_ptr(WindowCall, call, window->calls)
	{
		WindowFunc *function =
			ordering->is_rebuild ? copyObject(call->function) : anchored_function(ordering, call);

		function->winref = frame_number(window, function);
		(void) query_add_target(query, (Node *) function, false);
	}
	foreach_node(WindowClause, frame, window->frames)
	{
		WindowClause *clause = copyObject(frame);

		clause->winref = foreach_current_index(frame) + 1;
		clause->name = clause->refname = NULL;
		clause->partitionClause = sort_clauses(query, window->partition);
		clause->orderClause = sort_clauses(query, window->order);
		query->windowClause = lappend(query->windowClause, clause);
	}
	query->hasWindowFuncs = true;
	return query;
}

/*
 * Take the sorts out of a plan.  A sort gives the columns that it gets, so no other node has to
 * change.
 */
static void
remove_sorts(Plan *plan)
{
	while (plan->lefttree != NULL)
	{
		if (IsA(plan->lefttree, Sort) || IsA(plan->lefttree, IncrementalSort))
			plan->lefttree = plan->lefttree->lefttree;
		else
			plan = plan->lefttree;
	}
}

Evaluator *
evaluator_begin(const Ordering *ordering)
{
	Evaluator *self = palloc0(sizeof(Evaluator));
	QueryEnvironment *environment = create_queryEnv();
	PlannedStmt *plan = pg_plan_query(make_query(ordering), QUERY_TEXT, 0, NULL);

	self->ordering = ordering;
	self->rows = tuplestore_begin_heap(false, false, work_mem);
	self->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	self->result = MakeSingleTupleTableSlot(ordering->step->desc, &TTSOpsVirtual);
	self->at_anchor = palloc0(sizeof(NullableDatum) * list_length(ordering->window->calls));

	remove_sorts(plan->planTree);
	query_name_rows(environment, ROWS_NAME, self->rows, ordering->desc);
	self->query = CreateQueryDesc(plan, QUERY_TEXT, GetActiveSnapshot(), InvalidSnapshot,
								  None_Receiver, NULL, environment, 0);
	ExecutorStart(self->query, 0);
	budget_watch_plan(self->query->planstate);
	return self;
}

/* Add a working row to the batch. */
void
evaluator_put(Evaluator *self, TupleTableSlot *row)
{
	tuplestore_puttupleslot(self->rows, row);
}

int64
evaluator_row_count(const Evaluator *self)
{
	return tuplestore_tuple_count(self->rows);
}

/* Empty the batch without computing it. */
void
evaluator_clear(Evaluator *self)
{
	tuplestore_clear(self->rows);
}

static void
note_anchor(Evaluator *self, TupleTableSlot *row)
{
	const Ordering *ordering = self->ordering;

	self->has_anchor = true;
	for (int i = 0; i < list_length(ordering->window->calls); i++)
	{
		int column = window_call_column(ordering->step, i);

		self->at_anchor[i] = (NullableDatum){row->tts_values[column], row->tts_isnull[column]};
	}
}

/* Turn what a call has counted within the batch into its value within the partition. */
static NullableDatum
count_on(const Evaluator *self, const WindowCall *call, int number, NullableDatum own)
{
	NullableDatum so_far = self->at_anchor[call->carried];
	int64 added = own.isnull ? 0 : DatumGetInt64(own.value);

	if (call->carry == CARRY_NONE || call->carry == CARRY_SEED || so_far.isnull)
		return own;
	if (call->carry == CARRY_RANK && added == 1)
		return self->at_anchor[number];

	/* The anchor has a number of its own in the batch. */
	if (call->carry != CARRY_TOTAL)
		added--;
	return (NullableDatum){Int64GetDatum(DatumGetInt64(so_far.value) + added), false};
}

/* Is a row of the step within the bound that its readers put on a rank, if they do? */
bool
window_row_is_read(const Step *step, TupleTableSlot *row)
{
	const Windowing *window = step->window;

	return window->bound < 0 ||
		   DatumGetInt64(row->tts_values[window_call_column(step, window->bound)]) <=
			   ((WindowCall *) list_nth(window->calls, window->bound))->cap;
}

/* Form the step's row from the query's: count on from the anchor, and apply the caps. */
static void
form_result(Evaluator *self, TupleTableSlot *row)
{
	const Ordering *ordering = self->ordering;
	TupleTableSlot *result = self->result;
	int first = window_call_column(ordering->step, 0);

	row_store(result, row, first);
	foreach_ptr(WindowCall, call, ordering->window->calls)
	{
		int i = foreach_current_index(call);
		NullableDatum value = {row->tts_values[ordering->desc->natts + i],
							   row->tts_isnull[ordering->desc->natts + i]};

		if (self->has_anchor)
			value = count_on(self, call, i, value);
		if (call->cap != NO_CAP && DatumGetInt64(value.value) > call->cap)
			value.value = Int64GetDatum(call->cap + 1);
		result->tts_values[first + i] = value.value;
		result->tts_isnull[first + i] = value.isnull;
	}
	if (window_row_is_read(ordering->step, result))
		return;
	foreach_ptr(WindowCall, call, ordering->window->calls)
		result->tts_isnull[first + foreach_current_index(call)] |= call->cap == NO_CAP;
}

/* Pass on the batch's rows in their order, and empty it. */
void
evaluator_run(Evaluator *self, ResultCallback callback, void *arg)
{
	MemoryContext query_context = self->query->estate->es_query_cxt;
	MemoryContext previous = MemoryContextSwitchTo(query_context);
	int is_anchor = ordering_extra(self->ordering, EXTRA_IS_ANCHOR);

	self->has_anchor = false;
	ExecReScan(self->query->planstate);
	for (;;)
	{
		TupleTableSlot *row = ExecProcNode(self->query->planstate);

		if (TupIsNull(row))
			break;
		MemoryContextSwitchTo(self->row_context);
		slot_getallattrs(row);
		if (!self->ordering->is_rebuild && DatumGetBool(row->tts_values[is_anchor]))
			note_anchor(self, row);
		form_result(self, row);
		callback(row, self->result, arg);
		MemoryContextSwitchTo(query_context);
		MemoryContextReset(self->row_context);
	}
	MemoryContextSwitchTo(previous);
	evaluator_clear(self);
}

void
evaluator_end(Evaluator *self)
{
	ExecutorFinish(self->query);
	ExecutorEnd(self->query);
	FreeQueryDesc(self->query);
	tuplestore_end(self->rows);
	MemoryContextDelete(self->row_context);
}
