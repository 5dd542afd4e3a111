/*
 * Sequences that bear on all keys of a target: those of its truncates, or its snapshots' versions.
 *
 * A truncate acts as a delete of every key, just before any event with the same sequence.  A
 * history needs them all, to end the versions of late events.  Otherwise only the latest is kept.
 */
#include "postgres.h"

#include "cdc/ledger.h"
#include "cdc/marks.h"
#include "util/compat.h"
#include "util/sorter.h"
#include "write/writer.h"

typedef struct Saving
{
	Marks *marks;
	Writer *writer;
	TupleTableSlot *first;
	TupleTableSlot *last;
} Saving;

static bool
find_latest(Marks *marks)
{
	finder_seek_range(marks->finder, NULL, InvalidStrategy, NULL);
	return finder_next(marks->finder);
}

static void
open_finder(Marks *marks)
{
	marks->finder = finder_open(marks->target, false);
	if (find_latest(marks))
		marks->latest = layout_copy_sequence(marks->layout, marks->finder->row->tts_values);
}

Marks *
marks_open(const Layout *layout, bool keeps_all)
{
	Marks *marks = palloc0(sizeof(Marks));

	marks->layout = layout;
	marks->keeps_all = keeps_all;
	marks->target = ledger_marks_target(layout);
	marks->row = MakeSingleTupleTableSlot(marks->target->desc, &TTSOpsVirtual);
	open_finder(marks);
	marks->latest_before = marks->latest;
	return marks;
}

/* The first stored mark after the sequence, or also at it; or NULL. */
static const Datum *
find(Marks *marks, const Datum *sequence, bool or_equal)
{
	int least_order = or_equal ? 0 : 1;

	if (marks->latest == NULL ||
		layout_compare(marks->layout, marks->latest, sequence) < least_order)
		return NULL;
	finder_seek_range(marks->finder, NULL, BTGreaterEqualStrategyNumber, sequence);
	while (finder_next(marks->finder))
	{
		if (layout_compare(marks->layout, marks->finder->row->tts_values, sequence) >= least_order)
			return marks->finder->row->tts_values;
	}
	return NULL;
}

/* NULL if there is none.  The result lasts until the next call. */
const Datum *
marks_first_after(Marks *marks, const Datum *sequence)
{
	return find(marks, sequence, false);
}

/* This takes effect at marks_save(), unless it would make no difference. */
void
marks_add(Marks *marks, const Datum *sequence)
{
	const Datum *stored = find(marks, sequence, true);
	int count = marks->layout->sequence_count;

	if (stored != NULL &&
		(!marks->keeps_all || layout_compare(marks->layout, stored, sequence) == 0))
		return;
	if (marks->added == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(marks));

		marks->added = sorter_begin(marks->target->desc, row_first_columns(count));
		MemoryContextSwitchTo(previous);
	}
	ExecClearTuple(marks->row);
	memcpy(marks->row->tts_values, sequence, sizeof(Datum) * count);
	memset(marks->row->tts_isnull, false, sizeof(bool) * count);
	tuplesort_puttupleslot(marks->added, ExecStoreVirtualTuple(marks->row));
}

static void
save_sorted(TupleTableSlot *mark, void *arg)
{
	Saving *saving = arg;

	slot_getallattrs(mark);
	if (TTS_EMPTY(saving->first))
		slot_getallattrs(ExecCopySlot(saving->first, mark));
	else if (layout_compare(saving->marks->layout, saving->last->tts_values, mark->tts_values) == 0)
		return;
	slot_getallattrs(ExecCopySlot(saving->last, mark));
	if (saving->marks->keeps_all)
		writer_insert(saving->writer, mark);
}

/* Call once, while no finder or writer of the ledger is open. */
void
marks_save(Marks *marks)
{
	const Target *target = marks->target;
	Saving saving = {marks};

	if (marks->added == NULL)
		return;
	saving.writer = writer_open(target->relid, target->columns, NULL);
	saving.first = MakeSingleTupleTableSlot(target->desc, &TTSOpsMinimalTuple);
	saving.last = MakeSingleTupleTableSlot(target->desc, &TTSOpsMinimalTuple);
	sorter_finish(marks->added, target->desc, (RowSink){save_sorted, &saving});
	if (!marks->keeps_all && find_latest(marks))
		writer_update(saving.writer, &marks->finder->stored->tts_tid, saving.last);
	else if (!marks->keeps_all)
		writer_insert(saving.writer, saving.last);
	writer_close(saving.writer);

	marks->first_added = saving.first->tts_values;
	marks->last_added = saving.last->tts_values;
	finder_close(marks->finder);
	open_finder(marks);
}

void
marks_close(Marks *marks)
{
	finder_close(marks->finder);
}
