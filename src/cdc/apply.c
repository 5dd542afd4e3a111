/*
 * Applying change events to a table that keeps the latest row per key.
 *
 * Events are sorted by key, sequence and arrival, so each key's winner is its last.  That one is
 * compared with the sequence that the key already has, deleted or not.  The result therefore
 * depends on the set of events alone, except that of two with one sequence the later wins.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"

#include "catalog/definition.h"
#include "cdc/apply.h"
#include "cdc/events.h"
#include "cdc/sequences.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/sorter.h"
#include "write/terms.h"

/*
 * A sorted event has the target's columns, starting with the key; then the sequence; then whether
 * it is a delete, and its arrival.
 */
struct Applier
{
	const Dataset *dataset;
	const Flow *flow;
	Checker *checker;
	Tally *tally;
	Target *target;
	int key_count;
	int sequence_column; /* the first */
	int sequence_count;
	int delete_column;
	bool keeps_sequence;

	Projection *delete_test;
	Projection *sorted_forms[2]; /* of other events, and of deletes */
	TupleDesc sorted_desc;
	Tuplesortstate *sort;
	int64 arrivals;

	SortSupport comparators; /* for the key, and then the sequence */
	RowKey *whole;
	TupleTableSlot *winner;
	Finder *finder;
	Writer *writer;
	Sequences *sequences;
};

static List *
ordering_columns(const Applier *self)
{
	List *columns = row_first_columns(self->key_count);

	for (int i = 0; i < self->sequence_count; i++)
		columns = lappend_int(columns, self->sequence_column + i);
	return columns;
}

static void
prepare_sort(Applier *self, TupleDesc event, List *terms)
{
	TupleDesc side = sequences_desc(self->dataset);
	TupleDesc kept = events_kept_desc(self->flow, event);
	List *values = terms_assign_by_name(event, self->target->desc, self->target->relid);
	List *forms[2] = {NIL, NIL};

	self->sorted_desc = columns_extend(self->target->desc, self->sequence_count + 2);
	foreach_ptr(Node, value, values)
	{
		int i = foreach_current_index(value);
		Form_pg_attribute column = TupleDescAttr(self->target->desc, i);
		Const *null = makeNullConst(column->atttypid, column->atttypmod, column->attcollation);
		const char *name = NameStr(column->attname);
		bool is_excluded = column_index(event, name) >= 0 && column_index(kept, name) < 0;

		forms[false] = lappend(forms[false], is_excluded ? (Node *) null : value);
		forms[true] = lappend(forms[true], i < self->key_count ? value : (Node *) null);
	}
	for (int i = 0; i < self->sequence_count; i++)
		column_copy(self->sorted_desc, self->sequence_column + i, NULL,
					TupleDescAttr(side, self->key_count + i));
	TupleDescInitEntry(self->sorted_desc, self->delete_column + 1, NULL, BOOLOID, -1, 0);
	TupleDescInitEntry(self->sorted_desc, self->delete_column + 2, NULL, INT8OID, -1, 0);

	for (int is_delete = 0; is_delete < 2; is_delete++)
	{
		List *form = forms[is_delete];

		for (int i = 0; i < self->sequence_count; i++)
			form = lappend(
				form, term_assign(list_nth(terms, i), TupleDescAttr(side, self->key_count + i)));
		form = lappend(form, makeBoolConst(is_delete, false));
		form = lappend(form, makeConst(INT8OID, -1, InvalidOid, sizeof(int64), 0, false, true));
		self->sorted_forms[is_delete] = projection_create(form, self->sorted_desc);
	}
	self->sort = sorter_begin(self->sorted_desc,
							  lappend_int(ordering_columns(self), self->delete_column + 1));
}

/*
 * written names the columns that any of the target's flows keeps.  An event sets them all, so that
 * no value is left over from an earlier one.
 */
Applier *
applier_begin(const Dataset *dataset, const Flow *flow, TupleDesc event, List *written,
			  Checker *checker, Tally *tally)
{
	Applier *self = palloc0(sizeof(Applier));
	List *terms = terms_bind(definition_load(flow->terms), event, InvalidOid);
	List *names = list_copy(dataset->keys);
	List *delete_test = list_make1(llast(terms));

	foreach_ptr(char, name, written)
		names = strings_add(names, name);
	*self = (Applier){dataset, flow, checker, tally, .key_count = list_length(dataset->keys)};
	self->target =
		target_create(dataset->relid, names, row_first_columns(self->key_count), MATCH_VALUE);
	self->sequence_column = list_length(names);
	self->sequence_count = list_length(terms) - 1;
	self->delete_column = self->sequence_column + self->sequence_count;
	self->keeps_sequence =
		dataset->sequence_columns != NIL &&
		strings_equal(dataset->sequence_columns, events_kept_sequence(dataset, flow, event, terms));
	self->delete_test = projection_create(delete_test, ExecTypeFromExprList(delete_test));
	prepare_sort(self, event, terms);

	names = list_copy(dataset->keys);
	foreach_node(Var, var, pull_var_clause((Node *) events_sequence_terms(terms), 0))
		names = strings_add(names, NameStr(TupleDescAttr(event, var->varattno - 1)->attname));
	checker_set_delete_columns(checker, names);
	return self;
}

static void
refuse_null(const Applier *self, TupleTableSlot *event, const char *what)
{
	ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
			errmsg("event for %s has a null %s", self->dataset->name, what),
			errdetail("Failing row contains %s.",
					  row_describe(event, event->tts_tupleDescriptor->natts)),
			errhint("Remove such events with dlt.expect_or_drop or dlt.expect_or_quarantine."));
}

/* False if an expectation removed the event.  Call in a short-lived memory context. */
bool
applier_put(Applier *self, TupleTableSlot *event)
{
	TupleTableSlot *test = projection_apply(self->delete_test, event);
	bool is_delete = !test->tts_isnull[0] && DatumGetBool(test->tts_values[0]);
	TupleTableSlot *sorted;

	if (!checker_passes(self->checker, event, 1, is_delete))
		return false;
	sorted = projection_apply(self->sorted_forms[is_delete], event);
	for (int i = 0; i < self->key_count; i++)
	{
		if (sorted->tts_isnull[i])
			refuse_null(self, event,
						psprintf("key \"%s\"", (char *) list_nth(self->dataset->keys, i)));
	}
	if (memchr(sorted->tts_isnull + self->sequence_column, true, self->sequence_count) != NULL)
		refuse_null(self, event, psprintf("sequence \"%s\"", self->flow->sequence_by));
	sorted->tts_values[self->delete_column + 1] = Int64GetDatum(self->arrivals++);
	tuplesort_puttupleslot(self->sort, sorted);
	return true;
}

static int
compare(SortSupport comparators, const Datum *a, const Datum *b, int count)
{
	int order = 0;

	for (int i = 0; order == 0 && i < count; i++)
		order = ApplySortComparator(a[i], false, b[i], false, &comparators[i]);
	return order;
}

/* Returns whether that changed the table. */
static bool
write_row(Applier *self, TupleTableSlot *event, bool is_delete, bool is_stored)
{
	ItemPointer tid = &self->finder->stored->tts_tid;

	if (is_delete ? !is_stored : is_stored && row_key_equal(self->whole, self->finder->row, event))
		return false;
	if (is_delete)
		writer_delete(self->writer, tid);
	else if (is_stored)
		writer_update(self->writer, tid, event);
	else
		writer_insert(self->writer, event);
	return true;
}

static void
apply_winner(Applier *self, TupleTableSlot *event)
{
	Sequences *known = self->sequences;
	const Datum *sequence = event->tts_values + self->sequence_column;
	bool is_delete = DatumGetBool(event->tts_values[self->delete_column]);
	bool is_stored = finder_find_key(self->finder, event);
	int order = 1;

	sequences_look_up(known, event, is_stored ? self->finder->stored : NULL);
	if (known->is_known)
		order = compare(self->comparators + self->key_count, sequence, known->values,
						self->sequence_count);
	if (order < 0 || (order == 0 && known->is_purged))
	{
		self->tally->late++;
		return;
	}
	if (write_row(self, event, is_delete, is_stored) && order == 0)
		self->tally->tied++;
	if (self->keeps_sequence && !is_delete)
		sequences_forget(known);
	else if (order > 0 || !known->has_side_row)
		sequences_remember(known, event, sequence, false);
}

static void
take_sorted(TupleTableSlot *event, void *arg)
{
	Applier *self = arg;

	slot_getsomeattrs(event, self->key_count);
	if (!TTS_EMPTY(self->winner))
	{
		slot_getallattrs(self->winner);
		if (compare(self->comparators, self->winner->tts_values, event->tts_values,
					self->key_count) != 0)
			apply_winner(self, self->winner);
	}
	ExecCopySlot(self->winner, event);
}

/* Write the events that were put, probing the key's index in its own order. */
void
applier_end(Applier *self)
{
	const Target *target = self->target;

	if (self->arrivals == 0)
	{
		tuplesort_end(self->sort);
		return;
	}
	target_ensure_index(target);
	self->comparators = sorter_comparators(self->sorted_desc, ordering_columns(self));
	self->whole = row_key_create(target->desc, row_first_columns(target->desc->natts), MATCH_IMAGE);
	self->winner = MakeSingleTupleTableSlot(self->sorted_desc, &TTSOpsMinimalTuple);
	self->finder = finder_open(target, false);
	self->writer = writer_open(target->relid, target->columns, self->tally);
	self->keeps_sequence &= !writer_may_alter_rows(self->writer);
	self->sequences = sequences_open(self->dataset);

	sorter_finish(self->sort, self->sorted_desc, (RowSink){take_sorted, self});
	slot_getallattrs(self->winner);
	apply_winner(self, self->winner);

	sequences_close(self->sequences);
	finder_close(self->finder);
	writer_close(self->writer);
}
