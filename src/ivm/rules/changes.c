/*
 * The delta of a table, from its log.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "funcapi.h"
#include "utils/rel.h"

#include "capture/cursor.h"
#include "ivm/rules/rules.h"
#include "util/compat.h"

typedef struct TableReader
{
	const Step *step;
	TupleDesc table_desc;
	ExprState *quals;
	ExprContext *context;
	TupleTableSlot *row;
	Delta *delta;
} TableReader;

static void
take_change(const Change *change, void *arg)
{
	TableReader *reader = arg;
	TupleTableSlot *row = reader->row;

	reader->context->ecxt_scantuple = change->row;
	if (change->row == NULL || !ExecQualAndReset(reader->quals, reader->context))
		return;
	ExecClearTuple(row);
	foreach_int(number, reader->step->columns)
	{
		int i = foreach_current_index(number);

		row->tts_isnull[i] = number > 0 && change->row->tts_isnull[number - 1];
		row->tts_values[i] =
			number > 0 ? change->row->tts_values[number - 1] :
						 HeapTupleGetDatum(heap_form_tuple(
							 reader->table_desc, change->row->tts_values, change->row->tts_isnull));
	}
	delta_put(reader->delta, ExecStoreVirtualTuple(row),
			  change->op == OP_INSERT || change->op == OP_UPDATE_NEW ? 1 : -1);
}

void
table_delta(const Run *run, const Step *step, Delta *delta)
{
	Cursor *cursor = cursor_of(run->cursors, step->relid);
	TableReader reader = {.step = step, .delta = delta};
	EState *estate;
	Relation table;

	if (backlog_rows(&cursor->backlog) == 0)
		return;
	estate = CreateExecutorState();
	table = table_open(step->relid, AccessShareLock);
	reader.table_desc = RelationGetDescr(table);
	reader.quals = ExecPrepareQual(step->quals, estate);
	reader.context = GetPerTupleExprContext(estate);
	reader.row = MakeSingleTupleTableSlot(step->desc, &TTSOpsVirtual);
	cursor_read(cursor, take_change, &reader);
	table_close(table, NoLock);
	FreeExecutorState(estate);
}
