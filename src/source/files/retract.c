/*
 * Taking back a row that was loaded before its file had the end of it.
 *
 * The cut record goes through the flow's query again, and what comes out is undone: in quarantine,
 * in the expectations' counts, and in the table, whose readers see an ordinary delete.  A target of
 * apply_changes needs no delete, since the whole event overrides one of the same key and sequence.
 *
 * Wherever that would not be exact the refresh fails, so a cut row never stands beside its whole.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/member.h"
#include "catalog/definition.h"
#include "catalog/quarantine.h"
#include "flow/failed_row.h"
#include "flow/run.h"
#include "flow/table_writer.h"
#include "source/files/retract.h"
#include "source/read.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/role.h"
#include "util/walk.h"

typedef struct Undo
{
	const FlowRun *run;
	const CutRow *cut;
	TableWriter *table_writer; /* nothing is put in, but it has the casts and the expectations */
	Query *query;
	List *given;  /* the names of the columns that the query gives */
	List *steady; /* those of them that come out the same each time */

	Bitmapset *streams; /* those that took the row to the query, rather than to quarantine */

	MemoryContext context;
	List *rows; /* what the query has given, in slots of the table writer's form */
} Undo;

/* For finding the entry of a cut row on which the flow failed. */
typedef struct FailedSearch
{
	Undo *undo;
	int stream;
	TupleTableSlot *row;
} FailedSearch;

/* A row of the table. */
typedef struct Location
{
	Oid member;
	ItemPointerData tid;
} Location;

static void
refuse(const Undo *self, const char *detail)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("%s was loaded before its end was written, and cannot be taken back from %s",
			   place_describe(self->cut->place), self->run->dataset->name),
		errdetail("%s", detail),
		errhint("Refresh with full_refresh => true.  Or undo that row by hand, and move its line "
				"and the rest to a new file, removing this one.  Setting min_age prevents this."));
}

static void
keep_row(TupleTableSlot *row, void *arg)
{
	Undo *self = arg;
	TupleTableSlot *cast = projection_apply(self->table_writer->casts, row);
	MemoryContext previous = MemoryContextSwitchTo(self->context);
	TupleTableSlot *copy = MakeSingleTupleTableSlot(self->table_writer->desc, &TTSOpsVirtual);

	self->rows = lappend(self->rows, ExecCopySlot(copy, cast));
	MemoryContextSwitchTo(previous);
}

static void
put_in_query_input(TupleTableSlot *row, void *query_input)
{
	query_input_put(query_input, row, 0);
}

static void
run_query_into(const Undo *self, const Query *query, FileSpan span, RowSink sink)
{
	for (int stream = -1; (stream = bms_next_member(self->streams, stream)) >= 0;)
	{
		QueryInput *query_input = query_input_open(query, &file_source, stream, sink);

		cut_read(self->cut, span, stream, (RowSink){put_in_query_input, query_input});
		query_input_close(query_input);
	}
}

/* What the query makes of the record in one of the cut's two spans. */
static List *
run_query(Undo *self, FileSpan span)
{
	self->rows = NIL;
	run_query_into(self, self->query, span, (RowSink){keep_row, self});
	return self->rows;
}

/* Are the rows' bytes the same in the column of this name?  Their other columns may differ. */
static bool
agree_on(TupleTableSlot *a, TupleTableSlot *b, const char *name)
{
	int a_column = column_index(a->tts_tupleDescriptor, name);
	int b_column = column_index(b->tts_tupleDescriptor, name);
	Form_pg_attribute column = TupleDescAttr(a->tts_tupleDescriptor, a_column);
	bool a_is_null;
	bool b_is_null;
	Datum a_value = slot_getattr(a, a_column + 1, &a_is_null);
	Datum b_value = slot_getattr(b, b_column + 1, &b_is_null);

	if (a_is_null || b_is_null)
		return a_is_null && b_is_null;
	return datum_image_eq(a_value, b_value, column->attbyval, column->attlen);
}

static bool
agree_on_all(TupleTableSlot *a, TupleTableSlot *b, List *names)
{
	foreach_ptr(char, name, names)
	{
		if (!agree_on(a, b, name))
			return false;
	}
	return true;
}

/* Count the rows of one table that agree with a row, up to a limit, and note the last one found. */
static int
search_member(Oid member, TupleTableSlot *row, List *names, int limit, Location *found)
{
	Relation table = table_open(member, AccessShareLock);
	Snapshot snapshot = snapshot_register_current();
	TableScanDesc scan = table_beginscan_strat(table, snapshot, 0, NULL, true, false);
	TupleTableSlot *stored = table_slot_create(table, NULL);
	int count = 0;

	/* The row was loaded lately, so it is most likely near the end. */
	while (count < limit && table_scan_getnextslot(scan, BackwardScanDirection, stored))
	{
		CHECK_FOR_INTERRUPTS();
		if (!agree_on_all(row, stored, names))
			continue;
		*found = (Location){member, stored->tts_tid};
		count++;
	}
	ExecDropSingleTupleTableSlot(stored);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(table, NoLock);
	return count;
}

static int
search_table(Oid relid, TupleTableSlot *row, List *names, int limit, Location *found)
{
	List *members = member_list(relid);
	int count = 0;

	for (int i = list_length(members) - 1; i >= 0 && count < limit; i--)
	{
		if (get_rel_relkind(list_nth_oid(members, i)) == RELKIND_RELATION)
			count += search_member(list_nth_oid(members, i), row, names, limit - count, found);
	}
	return count;
}

/* Of rows that are equal any will do.  Where a column such as now() differs, it must be the one. */
static void
delete_row(const Undo *self, TupleTableSlot *row)
{
	Oid relid = self->run->dataset->relid;
	Location found;
	Writer *statement;
	Writer *writer;

	if (search_table(relid, row, self->given, 1, &found) == 0 &&
		(self->steady == NIL || list_length(self->steady) == list_length(self->given) ||
		 search_table(relid, row, self->steady, 2, &found) != 1))
		refuse(self, "The table has no row that is known to have come from it.");
	writer = statement = writer_open(relid, NIL, self->run->tally);
	if (found.member != relid)
		writer = writer_open_partition(statement, found.member, CMD_DELETE);
	writer_delete(writer, &found.tid);
	if (writer != statement)
		writer_close(writer);
	writer_close(statement);
}

/* Is the cut event overridden by one of the whole ones? */
static bool
is_overridden(const Undo *self, TupleTableSlot *event, List *wholes)
{
	const Dataset *dataset = self->run->dataset;
	const Flow *flow = self->run->plan->flow;
	List *names =
		list_concat_copy(dataset->keys, expressions_columns(definition_load(flow->terms)));
	Checker *checker =
		checker_begin(dataset, flow->name, self->table_writer->desc, CHECK_FILTER, NULL);
	bool found = false;

	foreach_ptr(TupleTableSlot, whole, wholes)
		found |= agree_on_all(event, whole, names) && checker_passes(checker, whole, 1, false);
	checker_end(checker);
	return found;
}

static bool
is_of_cut_line(const Undo *self, const Quarantined *entry)
{
	const CutRow *cut = self->cut;

	return entry->origin != NULL && strcmp(entry->flow, self->run->plan->flow->name) == 0 &&
		   strcmp(entry->origin,
				  psprintf("%s:" INT64_FORMAT, cut->as_loaded.name, cut->place.line)) == 0;
}

static bool
is_rejected_record(Quarantined *entry, void *arg)
{
	const Undo *self = arg;

	return is_of_cut_line(self, entry) && entry->raw != (Datum) 0 &&
		   VARSIZE_ANY_EXHDR(DatumGetByteaPP(entry->raw)) == (Size) self->cut->length;
}

static bool
is_failed_row(Quarantined *entry, void *arg)
{
	const FailedSearch *search = arg;
	const char *key = failed_row_key(entry, &file_source);

	return key != NULL && pg_strtoint32(key) == search->stream &&
		   is_of_cut_line(search->undo, entry) && failed_row_equals(entry, search->row);
}

/* Take the row out of quarantine if the flow failed on it.  Its stream then has nothing to undo. */
static void
remove_failed_row(TupleTableSlot *row, void *arg)
{
	FailedSearch *search = arg;
	Undo *undo = search->undo;

	search->row = row;
	if (quarantine_visit(undo->run->dataset->id, is_failed_row, search) > 0)
		undo->streams = bms_del_member(undo->streams, search->stream);
}

/* Could the query give nothing now for a record that it once made a row of? */
static bool
filter_may_vary(Query *query)
{
	foreach_node(Query, level, query_levels(query))
	{
		if (contain_mutable_functions((Node *) level->jointree))
			return true;
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			if (rte->rtekind == RTE_RELATION && rte->inFromCl)
				return true;
		}
	}
	return false;
}

static void
find_columns(Undo *self)
{
	foreach_node(TargetEntry, output, query_outputs(self->run->plan->query))
	{
		if (column_index(self->table_writer->desc, output->resname) < 0)
			continue;
		self->given = lappend(self->given, output->resname);
		if (!contain_mutable_functions((Node *) output->expr))
			self->steady = lappend(self->steady, output->resname);
	}
}

/* Take back the rows' counts and their places in quarantine.  Return those that were kept. */
static List *
undo_expectations(const Undo *self, List *rows)
{
	List *kept = NIL;

	foreach_ptr(TupleTableSlot, row, rows)
	{
		if (checker_passes(self->table_writer->checker, row, -1, false))
			kept = lappend(kept, row);
		else if (checker_quarantine_reasons(self->table_writer->checker) != NIL &&
				 list_length(self->steady) < self->table_writer->desc->natts)
			refuse(self, "It is in quarantine, where it cannot be told from other rows.");
	}
	return kept;
}

static void
undo_rows(Undo *self)
{
	const FlowRun *run = self->run;
	bool is_keyed = run->dataset->kind == DATASET_KEYED;
	List *wholes = NIL;
	RowSink unused;
	List *rows;

	self->table_writer =
		table_writer_begin(run->dataset, run->flows, run->plan->flow->name, CHECK_ADD, run->tally);
	self->query = table_writer_prepare_query(self->table_writer, run->plan->query, &unused);
	find_columns(self);
	rows = run_query(self, self->cut->as_loaded);
	if (rows == NIL && filter_may_vary(self->query))
		refuse(self, "The query gives no row for it now, but may have given one then.");
	rows = undo_expectations(self, rows);
	if (is_keyed)
		wholes = run_query(self, self->cut->as_it_is);
	table_writer_end(self->table_writer);

	foreach_ptr(TupleTableSlot, row, rows)
	{
		if (!is_keyed)
			delete_row(self, row);
		else if (!is_overridden(self, row, wholes))
			refuse(self, "The whole row gives no event with the same key and sequence.");
	}
}

/* Totals give the row up, if the query makes the same of it as it did then. */
static void
undo_totals(const Undo *self)
{
	const FlowPlan *plan = self->run->plan;
	Adder *adder = adder_begin(self->run->dataset, plan->flow, plan->totals, self->run->tally);

	if (filter_may_vary(plan->query) || contain_mutable_functions((Node *) plan->query->targetList))
		refuse(self, "The query may have counted it otherwise then than it would now.");
	run_query_into(self, plan->query, self->cut->as_loaded, adder_sink(adder, -1));
	if (!adder_end(adder))
		refuse(self, "A minimum, a maximum or an aggregate with DISTINCT has counted it.");
}

/* A CutHandler.  The caller holds the dataset's lock, and has no writer open on it. */
void
retract_cut_row(const CutRow *cut, void *run)
{
	Undo self = {.run = run, .cut = cut, .context = CurrentMemoryContext};
	const Dataset *dataset = self.run->dataset;
	SavedRole saved;

	role_enter(dataset->owner, self.run->plan->flow->settings, &saved);
	self.streams = bms_copy(cut->streams);
	for (int stream = -1; (stream = bms_next_member(cut->streams, stream)) >= 0;)
		cut_read(cut, cut->as_loaded, stream,
				 (RowSink){remove_failed_row, &(FailedSearch){&self, stream}});
	if (quarantine_visit(dataset->id, is_rejected_record, &self) < bms_num_members(self.streams))
	{
		if (dataset->kind == DATASET_TOTALS)
			undo_totals(&self);
		else
			undo_rows(&self);
	}
	role_leave(&saved);

	/* The table has changed, even if the whole row should have to wait for the next refresh. */
	self.run->tally->method = streaming_method(dataset);
}
