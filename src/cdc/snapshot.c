/*
 * Applying a snapshot: all the rows that a target should now have.
 *
 * This is a sort-merge diff: the snapshot's rows and the target's current ones are sorted together
 * by key, and each key is written if they differ.  Snapshots are taken in the order of their
 * versions, so unlike events they need no ledger.  A second one with the same version takes the
 * place of the first.
 *
 * An empty snapshot and an older one are what a load that failed or has only begun leaves behind,
 * and the target may be the only copy of its rows.  So both are refused without allow_loss.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"

#include "cdc/keyed_writer.h"
#include "cdc/ledger.h"
#include "cdc/null_keys.h"
#include "cdc/options.h"
#include "cdc/snapshot.h"
#include "cdc/snapshot_undo.h"
#include "cdc/snapshot_version.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/sorter.h"
#include "util/value.h"
#include "util/walk.h"
#include "write/checker.h"
#include "write/expressions.h"

/* A sorted row has the table's columns and then its origin: one of these, or its tid. */
#define ORIGIN_SNAPSHOT 0
#define ORIGIN_REMOVED (-1) /* by an expectation, which leaves its key as it was */

typedef struct Comparison
{
	const Layout *layout;
	const Flow *flow;
	Tally *tally;
	bool allows_loss;
	bool is_undated; /* the snapshot is empty and has no version, so it borrows the last */
	int64 passed;	 /* rows of the snapshot that no expectation removed */
	bool has_null_keys;
	VersionReader *version_reader;
	SnapshotVersion version;
	Checker *checker;
	Projection *to_row;
	Projection *to_removed;
	TupleDesc desc;
	int origin_column;
	Tuplesortstate *sort;
	TupleTableSlot *draft;
	KeyedWriter *writer;
	Finder *earlier; /* in a history, if the last snapshot had this version too */
	Undo *undo;		 /* in a history whose versions can repeat */

	/* The rows of the key being worked on, any of which may be empty. */
	TupleTableSlot *stored;	 /* from the target */
	TupleTableSlot *given;	 /* from the snapshot */
	TupleTableSlot *removed; /* from the snapshot, but removed by an expectation */
} Comparison;

static Projection *
sorted_projection(const Comparison *self, TupleDesc source, int64 origin)
{
	List *exprs =
		options_row_expressions(self->layout, self->flow, source, origin == ORIGIN_SNAPSHOT);

	for (int i = self->layout->width; i < self->origin_column; i++)
		exprs =
			lappend(exprs, makeNullConst(TupleDescAttr(self->desc, i)->atttypid, -1, InvalidOid));
	exprs = lappend(exprs, makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(origin),
									 false, true));
	return projection_create(exprs, self->desc);
}

static void
sort_given(TupleTableSlot *source, void *arg)
{
	Comparison *self = arg;
	bool passes = checker_passes(self->checker, source, 1, false);
	TupleTableSlot *row = projection_apply(passes ? self->to_row : self->to_removed, source);

	self->tally->rows_in++;
	self->passed += passes;
	snapshot_version_put(self->version_reader, source);
	if (passes)
		options_require_key(self->layout, row, source);
	else if (!layout_has_key(self->layout, row))
		return;
	self->has_null_keys |= passes && layout_key_has_null(self->layout, row);
	tuplesort_puttupleslot(self->sort, row);
}

/* Add the target's current rows to the sort, each with its tid as its origin. */
static void
sort_stored(Comparison *self)
{
	Finder *finder = finder_open(self->layout->table, true);

	while (finder_next(finder))
	{
		if (self->layout->dataset->has_history && !version_is_current(self->layout, finder->row))
			continue;
		row_store(self->draft, finder->row, self->origin_column);
		self->draft->tts_values[self->origin_column] =
			Int64GetDatum(tid_to_int64(&finder->stored->tts_tid));
		self->draft->tts_isnull[self->origin_column] = false;
		tuplesort_puttupleslot(self->sort, self->draft);
	}
	finder_close(finder);
}

/* Write a row's values as a version.  It is current unless it ends at this snapshot. */
static void
put_version(Comparison *self, ItemPointer tid, TupleTableSlot *values, Datum start, bool ends)
{
	int width = self->layout->width;

	row_store(self->draft, values, width);
	self->draft->tts_values[width] = start;
	self->draft->tts_isnull[width] = false;
	self->draft->tts_values[width + 1] = self->version.value;
	self->draft->tts_isnull[width + 1] = !ends;
	if (ends && self->undo != NULL)
		undo_restore(self->undo, self->draft);
	keyed_writer_put(self->writer, tid, self->draft);
}

/* Give a stored version the snapshot's values, and have it be current. */
static void
continue_version(Comparison *self, ItemPointer tid, TupleTableSlot *version)
{
	const Datum *start = event_sequence(self->layout, version);

	if (self->undo != NULL && layout_compare(self->layout, start, &self->version.value) < 0)
		undo_remember(self->undo, version);
	put_version(self, tid, self->given, *start, false);
}

/*
 * Look for a version that the replaced snapshot ended, but that this snapshot continues.  If there
 * is one, Comparison.earlier is left at it.
 */
static bool
find_version_to_reopen(Comparison *self)
{
	const Layout *layout = self->layout;
	const Datum *version = &self->version.value;
	TupleTableSlot *row;

	if (self->earlier == NULL || TTS_EMPTY(self->given))
		return false;
	finder_seek_range(self->earlier, self->given, BTLessStrategyNumber, version);
	row = self->earlier->row;
	return finder_next(self->earlier) && !version_is_current(layout, row) &&
		   layout_compare(layout, version_end(layout, row), version) == 0 &&
		   row_key_equal(layout->tracked, row, self->given);
}

/* Return the tid of the key's version that an undated snapshot ended where it began, or NULL. */
static ItemPointer
find_ended_at_once(Comparison *self)
{
	if (self->earlier == NULL)
		return NULL;
	finder_seek_range(self->earlier, self->given, BTEqualStrategyNumber, &self->version.value);
	return finder_next(self->earlier) ? &self->earlier->stored->tts_tid : NULL;
}

/* Write a changed key of a history.  The tid is that of its current version, or NULL. */
static void
write_history(Comparison *self, ItemPointer tid)
{
	const Layout *layout = self->layout;
	const Datum *start = event_sequence(layout, self->stored);
	bool is_given = !TTS_EMPTY(self->given);
	bool reopens;

	/* A change of untracked columns alone starts no version. */
	if (tid != NULL && is_given && row_key_equal(layout->tracked, self->stored, self->given))
	{
		continue_version(self, tid, self->stored);
		return;
	}
	if (tid != NULL &&
		(self->is_undated || layout_compare(layout, start, &self->version.value) < 0))
	{
		put_version(self, tid, self->stored, *start, true);
		tid = NULL;
	}

	/* Any current version that is left came from the snapshot that this one replaces. */
	reopens = find_version_to_reopen(self);
	if (tid != NULL && (!is_given || reopens))
		keyed_writer_delete(self->writer, tid);
	if (reopens)
		continue_version(self, &self->earlier->stored->tts_tid, self->earlier->row);
	else if (is_given)
		put_version(self, tid ? tid : find_ended_at_once(self), self->given, self->version.value,
					false);
}

/* Refuse a snapshot of which no row passed, unless loss is allowed.  Call when it deletes rows. */
static void
refuse_if_empty(const Comparison *self)
{
	if (self->passed > 0 || self->allows_loss)
		return;
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot apply an empty snapshot to %s", self->layout->dataset->name),
		self->tally->rows_in == 0 ?
			errdetail("The source has no rows, so every key would be deleted.") :
			errdetail("Expectations removed all of the source's rows."),
		errhint(
			"Refresh when the source has been loaded.  If it is meant to be empty, add allow_loss => true."));
}

static void
write_key(Comparison *self)
{
	bool is_stored = !TTS_EMPTY(self->stored);
	ItemPointerData tid = tid_from_int64(
		is_stored ? DatumGetInt64(self->stored->tts_values[self->origin_column]) : 0);

	Assert(is_stored || !TTS_EMPTY(self->given));
	refuse_if_empty(self);
	if (self->version.is_null && (self->layout->dataset->has_history || self->tally->rows_in > 0))
		snapshot_version_refuse_null(self->layout, self->flow);
	self->tally->tied += self->version.is_repeated;
	if (self->layout->dataset->has_history)
		write_history(self, is_stored ? &tid : NULL);
	else if (TTS_EMPTY(self->given))
		keyed_writer_delete(self->writer, &tid);
	else
		keyed_writer_put(self->writer, &tid, self->given);
}

/* Write the current key if the snapshot and the target differ on it. */
static void
end_key(Comparison *self)
{
	bool differs;

	if (TTS_EMPTY(self->given))
		differs = !TTS_EMPTY(self->stored) && TTS_EMPTY(self->removed);
	else
		differs = TTS_EMPTY(self->stored) ||
				  !row_key_equal(self->layout->contents, self->stored, self->given);
	if (differs)
		write_key(self);
	ExecClearTuple(self->stored);
	ExecClearTuple(self->given);
	ExecClearTuple(self->removed);
}

static void
take_sorted(TupleTableSlot *row, void *arg)
{
	Comparison *self = arg;
	TupleTableSlot *slot = self->given;
	int64 origin;

	/* Any row of the current key will do to compare keys. */
	if (TTS_EMPTY(slot))
		slot = self->stored;
	if (TTS_EMPTY(slot))
		slot = self->removed;

	slot_getallattrs(row);
	if (!TTS_EMPTY(slot) && !layout_same_key(self->layout, slot, row))
		end_key(self);
	origin = DatumGetInt64(row->tts_values[self->origin_column]);
	if (origin == ORIGIN_SNAPSHOT && !TTS_EMPTY(self->given))
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("snapshot for %s has key %s more than once", self->layout->dataset->name,
					   row_describe(row, self->layout->key_count)),
				errhint("Give one row for each key, as with DISTINCT ON, or add columns to keys."));
	if (origin == ORIGIN_SNAPSHOT)
		slot = self->given;
	else if (origin == ORIGIN_REMOVED)
		slot = self->removed;
	else
		slot = self->stored;
	slot_getallattrs(ExecCopySlot(slot, row));
}

/* Run the query, test its rows, add them to the sort, and work out the snapshot's version. */
static void
sort_snapshot(Comparison *self, const Query *query)
{
	const Layout *layout = self->layout;
	TupleDesc source = query_result_desc(query);

	self->origin_column = layout->table->desc->natts;
	self->desc = CreateTemplateTupleDesc(self->origin_column + 1);
	for (int i = 0; i < self->origin_column; i++)
		column_copy_base(self->desc, i, NameStr(TupleDescAttr(layout->table->desc, i)->attname),
						 TupleDescAttr(layout->table->desc, i));
	TupleDescInitEntry(self->desc, self->origin_column + 1, NULL, INT8OID, -1, 0);
	self->draft = MakeSingleTupleTableSlot(self->desc, &TTSOpsVirtual);
	self->sort = sorter_begin(self->desc, row_first_columns(layout->key_count));

	/* As on a view, the expectations describe what there is now. */
	self->checker =
		checker_begin(layout->dataset, self->flow->name, source, CHECK_RECOUNT, self->tally);
	self->to_row = sorted_projection(self, source, ORIGIN_SNAPSHOT);
	self->to_removed = sorted_projection(self, source, ORIGIN_REMOVED);
	self->version_reader = snapshot_version_begin(layout, self->flow, source);
	(void) query_run(query, NULL, (RowSink){sort_given, self});
	checker_end(self->checker);
	self->version = snapshot_version_end(self->version_reader);
}

/* Delete the finder's version if it began after the snapshot, or reopen it if it ended after it. */
static void
rewind_version(Comparison *self, Finder *finder)
{
	const Layout *layout = self->layout;
	const Datum *period = event_sequence(layout, finder->row);

	if (layout_compare(layout, period, &self->version.value) > 0)
		keyed_writer_delete(self->writer, &finder->stored->tts_tid);
	else if (!version_is_current(layout, finder->row) &&
			 layout_compare(layout, version_end(layout, finder->row), &self->version.value) > 0)
		put_version(self, &finder->stored->tts_tid, finder->row, *period, false);
}

/* Take a history back to an older snapshot's version, which that snapshot then replaces. */
static void
rewind_history(Comparison *self)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Finder *finder = finder_open(self->layout->table, true);

	self->writer = keyed_writer_open(self->layout, self->tally);
	while (finder_next(finder))
	{
		MemoryContext previous = MemoryContextSwitchTo(row_context);

		rewind_version(self, finder);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
	}
	finder_close(finder);
	keyed_writer_close(self->writer);
	MemoryContextDelete(row_context);
	undo_prune(self->layout->dataset);
	self->version.is_repeated = true;
}

/* The key and the tracked columns. */
static RowKey *
identifying_columns(const Layout *layout)
{
	List *columns = row_first_columns(layout->key_count);

	for (int i = 0; i < layout->tracked->count; i++)
		columns = lappend_int(columns, layout->tracked->columns[i]);
	return row_key_create(layout->table->desc, columns, MATCH_VALUE);
}

static void
write_differences(Comparison *self)
{
	const Layout *layout = self->layout;

	if (layout->dataset->has_history && self->version.is_repeated)
	{
		target_ensure_index(layout->table);
		self->earlier = finder_open(layout->table, false);
	}
	if (layout->dataset->has_history && self->flow->terms != NULL && !self->version.is_null)
		self->undo = undo_open(layout, self->version.is_repeated);
	layout->table->compared = identifying_columns(layout);
	self->writer = keyed_writer_open(layout, self->tally);
	self->stored = MakeSingleTupleTableSlot(self->desc, &TTSOpsMinimalTuple);
	self->given = MakeSingleTupleTableSlot(self->desc, &TTSOpsMinimalTuple);
	self->removed = MakeSingleTupleTableSlot(self->desc, &TTSOpsMinimalTuple);
	sorter_finish(self->sort, self->desc, (RowSink){take_sorted, self});
	end_key(self);
	if (self->undo != NULL)
		undo_close(self->undo);
	finder_close(self->earlier);
	keyed_writer_close(self->writer);
}

/*
 * Does the update's allow_loss cover this dataset?  It covers those that were selected, and not
 * those upstream of them.  In a continuous update it ends with the dataset's first refresh.
 */
static bool
allows_loss(const Update *update, const Dataset *dataset)
{
	if (!update->allow_loss ||
		(update->is_continuous && dataset->last_refresh >= update->started_at))
		return false;
	if (update->selected_ids != NIL)
		return list_member_int(update->selected_ids, dataset->id);
	return string_equal(update->pipeline, dataset_pipeline(dataset));
}

/*
 * Make the target match the query's rows.
 *
 * The caller holds the dataset's lock and acts as its owner.  For a full refresh it has deleted the
 * target's rows, and counted them in the tally, but has left the last version for us to check.
 */
void
snapshot_apply(const Update *update, const Dataset *dataset, const Flow *flow, const Query *query,
			   bool is_full, Tally *tally)
{
	Comparison self = {layout_create(dataset), flow, tally, allows_loss(update, dataset)};

	sort_snapshot(&self, query);
	if (is_full && tally->deleted > 0)
		refuse_if_empty(&self);
	if (self.version.is_older && !self.allows_loss)
		snapshot_version_refuse_older(self.layout, flow, &self.version);
	if (self.has_null_keys)
		null_keys_admit_rows(self.layout);

	if (is_full)
	{
		ledger_empty(dataset);
		self.version.is_repeated = false;
	}
	else if (self.version.is_older && dataset->has_history)
		rewind_history(&self);
	else if (self.version.is_null && self.version.last != NULL && tally->rows_in == 0 &&
			 self.allows_loss)
	{
		self.is_undated = true;
		self.version = (SnapshotVersion){*self.version.last};
	}
	snapshot_version_save(self.layout, &self.version);
	sort_stored(&self);
	write_differences(&self);
	tally->method = METHOD_APPLY_CHANGES;
}
