/*
 * The delta of a table, from its log.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "funcapi.h"
#include "utils/rel.h"

#include "ivm/rules/rules.h"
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
	List *taps;
} TableReader;

static void
put_change(const TableReader *reader, const StepReader *tap, const Change *change)
{
	TupleTableSlot *row = ExecClearTuple(tap->row);

	foreach_int(number, tap->step->columns)
	{
		int i = foreach_current_index(number);

		row->tts_isnull[i] = number > 0 && change->row->tts_isnull[number - 1];
		row->tts_values[i] =
			number > 0 ? change->row->tts_values[number - 1] :
						 HeapTupleGetDatum(heap_form_tuple(
							 reader->table_desc, change->row->tts_values, change->row->tts_isnull));
	}
	delta_put(tap->delta, ExecStoreVirtualTuple(row),
			  change->op == OP_INSERT || change->op == OP_UPDATE_NEW ? 1 : -1);
}

static void
take_change(const Change *change, void *arg)
{
	TableReader *reader = arg;

	ResetExprContext(reader->context);
	reader->context->ecxt_scantuple = change->row;
	foreach_ptr(StepReader, tap, change->row != NULL ? reader->taps : NIL)
	{
		if (ExecQual(tap->quals, reader->context))
			put_change(reader, tap, change);
	}
}

/* Fill the deltas of all steps that read the cursor's table, in one pass over its log. */
void
table_deltas(const Pass *pass, const Cursor *cursor)
{
	EState *estate = CreateExecutorState();
	Relation table = table_open(cursor->relid, AccessShareLock);
	TableReader reader = {RelationGetDescr(table), GetPerTupleExprContext(estate)};

	foreach_ptr(Step, step, pass->plan->steps)
	{
		StepReader *tap;

		if (step->kind != STEP_TABLE || step->relid != cursor->relid)
			continue;
		tap = palloc(sizeof(StepReader));
		*tap = (StepReader){step, ExecPrepareQual(step->quals, estate),
							MakeSingleTupleTableSlot(step->desc, &TTSOpsVirtual),
							pass_delta(pass, step)};
		reader.taps = lappend(reader.taps, tap);
	}
	if (reader.taps != NIL)
		cursor_read(cursor, take_change, &reader);
	table_close(table, NoLock);
	FreeExecutorState(estate);
}
