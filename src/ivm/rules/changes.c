/*
 * The delta of a table, from its log.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "funcapi.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "ivm/rules/rules.h"
#include "util/budget.h"
#include "util/compat.h"

/* One step that reads the table. */
typedef struct StepReader
{
	const Step *step;
	ExprState *quals;
	TupleTableSlot *row;
	Delta *delta;
} StepReader;

typedef struct TableReader
{
	TupleDesc table_desc;
	ExprContext *context;
	List *steps; /* of StepReader */
} TableReader;

static void
put_change(const TableReader *reader, const StepReader *own, const Change *change)
{
	TupleTableSlot *row = ExecClearTuple(own->row);

	foreach_int(number, own->step->columns)
	{
		int i = foreach_current_index(number);

		/* Number 0 is the whole row. */
		row->tts_isnull[i] = number > 0 && change->row->tts_isnull[number - 1];
		if (number > 0)
			row->tts_values[i] = change->row->tts_values[number - 1];
		else
			row->tts_values[i] = HeapTupleGetDatum(heap_form_tuple(
				reader->table_desc, change->row->tts_values, change->row->tts_isnull));
	}
	delta_put(own->delta, ExecStoreVirtualTuple(row),
			  change->op == OP_INSERT || change->op == OP_UPDATE_NEW ? 1 : -1);
}

static void
take_change(const Change *change, void *arg)
{
	TableReader *reader = arg;

	budget_tick();
	ResetExprContext(reader->context);
	reader->context->ecxt_scantuple = change->row;
	if (change->row == NULL)
		return;
	foreach_ptr(StepReader, own, reader->steps)
	{
		if (own->step->is_only && change->is_of_child)
			continue;
		if (ExecQual(own->quals, reader->context))
			put_change(reader, own, change);
	}
}

static StepReader *
step_reader(const Step *step, Delta *delta, EState *estate)
{
	StepReader *reader = palloc(sizeof(StepReader));

	*reader = (StepReader){step, ExecPrepareQual(step->quals, estate),
						   MakeSingleTupleTableSlot(step->desc, &TTSOpsVirtual), delta};
	return reader;
}

/*
 * Read a table's delta from its log: an inserted or new row weighs 1, and a deleted or old row -1.
 * The other steps that read the same table get their deltas too, so that the log is read once.
 */
void
table_delta(Pass *pass, const Step *step, Delta *delta)
{
	EState *estate = CreateExecutorState();
	Relation table = table_open(step->relid, AccessShareLock);
	TableReader reader = {RelationGetDescr(table), GetPerTupleExprContext(estate),
						  list_make1(step_reader(step, delta, estate))};

	foreach_ptr(Step, other, pass->plan->steps)
	{
		MemoryContext previous;

		if (other == step || other->kind != STEP_TABLE || other->relid != step->relid)
			continue;
		Assert(pass->deltas[other->number] == NULL);
		previous = MemoryContextSwitchTo(GetMemoryChunkContext(pass->deltas));
		pass->deltas[other->number] = delta_create(other->desc);
		MemoryContextSwitchTo(previous);
		reader.steps =
			lappend(reader.steps, step_reader(other, pass->deltas[other->number], estate));
	}
	cursor_read(cursor_of(pass->cursors, step->relid), take_change, &reader);
	table_close(table, NoLock);
	FreeExecutorState(estate);
}
