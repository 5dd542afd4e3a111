/*
 * Sequences that apply to all keys of a target.
 *
 * A "cutoff" is the sequence of a truncate or, in a target that takes snapshots, a snapshot's
 * version.  It is stored once, and not for each key.
 *
 * A truncate acts as a delete of every key, just before any event with the same sequence.  A
 * history needs them all, to end the versions of late events.  Otherwise only the latest is kept.
 */
#include "postgres.h"

#include "cdc/cutoffs.h"
#include "cdc/ledger.h"
#include "util/compat.h"
#include "util/sorter.h"
#include "write/writer.h"

typedef struct Saving
{
	Cutoffs *cutoffs;
	Writer *writer;
	TupleTableSlot *first;
	TupleTableSlot *last;
} Saving;

static bool
find_latest(Cutoffs *cutoffs)
{
	finder_seek_range(cutoffs->finder, NULL, InvalidStrategy, NULL);
	return finder_next(cutoffs->finder);
}

static void
open_finder(Cutoffs *cutoffs)
{
	cutoffs->finder = finder_open(cutoffs->target, false);
	if (find_latest(cutoffs))
		cutoffs->latest = layout_copy_sequence(cutoffs->layout, cutoffs->finder->row->tts_values);
}

Cutoffs *
cutoffs_open(const Layout *layout, bool keeps_all)
{
	Cutoffs *cutoffs = palloc0(sizeof(Cutoffs));

	cutoffs->layout = layout;
	cutoffs->keeps_all = keeps_all;
	cutoffs->target = ledger_cutoffs_target(layout);
	cutoffs->row = MakeSingleTupleTableSlot(cutoffs->target->desc, &TTSOpsVirtual);
	open_finder(cutoffs);
	cutoffs->latest_before = cutoffs->latest;
	return cutoffs;
}

/* Return the first stored cutoff after the sequence (or at it, with or_equal), or NULL. */
static const Datum *
find(Cutoffs *cutoffs, const Datum *sequence, bool or_equal)
{
	int least_order = or_equal ? 0 : 1;

	if (cutoffs->latest == NULL ||
		layout_compare(cutoffs->layout, cutoffs->latest, sequence) < least_order)
		return NULL;
	finder_seek_range(cutoffs->finder, NULL, BTGreaterEqualStrategyNumber, sequence);
	while (finder_next(cutoffs->finder))
	{
		if (layout_compare(cutoffs->layout, cutoffs->finder->row->tts_values, sequence) >=
			least_order)
			return cutoffs->finder->row->tts_values;
	}
	return NULL;
}

/* Return the first stored cutoff after the sequence, or NULL.  It lasts until the next call. */
const Datum *
cutoffs_first_after(Cutoffs *cutoffs, const Datum *sequence)
{
	return find(cutoffs, sequence, false);
}

/* Collect a cutoff for cutoffs_save(), unless one that is stored makes it redundant. */
void
cutoffs_add(Cutoffs *cutoffs, const Datum *sequence)
{
	const Datum *stored = find(cutoffs, sequence, true);
	int count = cutoffs->layout->sequence_count;

	if (stored != NULL &&
		(!cutoffs->keeps_all || layout_compare(cutoffs->layout, stored, sequence) == 0))
		return;
	if (cutoffs->added == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(cutoffs));

		cutoffs->added = sorter_begin(cutoffs->target->desc, row_first_columns(count));
		MemoryContextSwitchTo(previous);
	}
	ExecClearTuple(cutoffs->row);
	memcpy(cutoffs->row->tts_values, sequence, sizeof(Datum) * count);
	memset(cutoffs->row->tts_isnull, false, sizeof(bool) * count);
	tuplesort_puttupleslot(cutoffs->added, ExecStoreVirtualTuple(cutoffs->row));
}

/* Take the new cutoffs in ascending order, skipping repeats. */
static void
save_sorted(TupleTableSlot *cutoff, void *arg)
{
	Saving *saving = arg;

	slot_getallattrs(cutoff);
	if (TTS_EMPTY(saving->first))
		slot_getallattrs(ExecCopySlot(saving->first, cutoff));
	else if (layout_compare(saving->cutoffs->layout, saving->last->tts_values,
							cutoff->tts_values) == 0)
		return;
	slot_getallattrs(ExecCopySlot(saving->last, cutoff));
	if (saving->cutoffs->keeps_all)
		writer_insert(saving->writer, cutoff);
}

/* Store the added cutoffs.  Call once, while no finder or writer of the ledger is open. */
void
cutoffs_save(Cutoffs *cutoffs)
{
	const Target *target = cutoffs->target;
	Saving saving = {cutoffs};

	if (cutoffs->added == NULL)
		return;
	Assert(cutoffs->first_added == NULL);
	saving.writer = writer_open(target->relid, target->columns, NULL);
	saving.first = MakeSingleTupleTableSlot(target->desc, &TTSOpsMinimalTuple);
	saving.last = MakeSingleTupleTableSlot(target->desc, &TTSOpsMinimalTuple);
	sorter_finish(cutoffs->added, target->desc, (RowSink){save_sorted, &saving});
	if (!cutoffs->keeps_all)
	{
		if (find_latest(cutoffs))
			writer_update(saving.writer, &cutoffs->finder->stored->tts_tid, saving.last);
		else
			writer_insert(saving.writer, saving.last);
	}
	writer_close(saving.writer);

	cutoffs->first_added = saving.first->tts_values;
	cutoffs->last_added = saving.last->tts_values;

	/* The old finder's snapshot does not see the new rows. */
	finder_close(cutoffs->finder);
	open_finder(cutoffs);
}

void
cutoffs_close(Cutoffs *cutoffs)
{
	finder_close(cutoffs->finder);
}
