/*
 * The state of a recursion that has UNION without ALL.
 *
 * This has the effect of DRed, delete and rederive (Gupta, Mumick and Subrahmanian, SIGMOD 1993),
 * but counts derivations by iteration, and so never searches backwards for another derivation.
 *
 * A candidate is a row that the base or the recursive term gives in some iteration. It is stored
 * with the number of times that it is given there. Of the candidates with equal values, one is the
 * member of the result, and the term is applied to members alone.
 *
 * A member stays as long as its values are given in its own iteration or an earlier one. What a
 * cycle makes of the member comes later, so the rows of a cycle never keep each other alive.
 * Iterations are settled in rising order. Values that lose their earliest candidate are in doubt,
 * and wait for the iteration of their next.
 *
 * The server's member is always of the earliest iteration. Where that shows, as when 1.0 wins over
 * a later 1.00, the step keeps the earliest too. Elsewhere a shorter way to a row moves nothing,
 * and a member may have a count of 0.
 *
 * Readers of the step see only members, and never the count. Its delta leaves out all else.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "ivm/rules/candidates.h"
#include "ivm/step/sql.h"
#include "ivm/step/state.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/role.h"

/* The columns after the values, counted from the first of them. */
enum
{
	ITERATION,
	COUNT,
	IS_MEMBER
};

struct Candidates
{
	Pass *pass;
	const Step *step;
	int width;	   /* of the values */
	RowKey *value; /* compares them as UNION does */
	RowKey *image; /* and by their bytes */
	Relation table;
	Relation index; /* on a hash of the values, and the iteration */
	IndexScanDesc scan;
	TupleTableSlot *stored; /* the row that the scan is at */
	TupleTableSlot *written;
	Writer *writer;
	Tally tally;

	RowQueue *doubts;
	TupleTableSlot *doubt;

	int32 iteration; /* that is being settled */
	uint64 last_hash;
	Delta *members;
};

static int
hashed_columns(const Step *step)
{
	return Min(step->iteration, MAX_HASHED_COLUMNS);
}

static bool
is_our_index(const Step *step, Relation index)
{
	Form_pg_index form = index->rd_index;
	FuncExpr *call;

	if (index->rd_rel->relam != BTREE_AM_OID || !form->indisvalid || form->indnatts != 2 ||
		form->indkey.values[0] != InvalidAttrNumber || index->rd_indoption[1] != 0 ||
		form->indkey.values[1] != step->iteration + 1 || RelationGetIndexPredicate(index) != NIL)
		return false;
	call = linitial(RelationGetIndexExpressions(index));
	if (!IsA(call, FuncExpr) || call->funcid != internal_function("value_hash") ||
		list_length(call->args) != hashed_columns(step))
		return false;
	foreach_ptr(Var, var, call->args)
	{
		if (!IsA(var, Var) || var->varattno != foreach_current_index(var) + 1)
			return false;
	}
	return true;
}

/*
 * Find the index on the hash of the values and the iteration.  Returns InvalidOid if it is missing.
 */
static Oid
find_index(const Step *step)
{
	Relation table = table_open(internal_relation(step->state), AccessShareLock);
	Oid found = InvalidOid;

	foreach_oid(oid, RelationGetIndexList(table))
	{
		Relation index = index_open(oid, AccessShareLock);

		if (is_our_index(step, index))
			found = oid;
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return found;
}

/* Create that index, unless the state has it. */
void
candidates_create_index(const Step *step)
{
	if (!OidIsValid(find_index(step)))
		relation_try_index(internal_relation(step->state),
						   psprintf("(%s.value_hash(%s), c%d)", INTERNAL_SCHEMA,
									sql_select_list(sql_names('c', 0, hashed_columns(step))),
									step->iteration + 1));
}

Candidates *
candidates_open(Pass *pass, const Step *step)
{
	Candidates *self = palloc(sizeof(Candidates));
	Target *target = state_target(step);
	List *values = row_first_columns(step->iteration);

	*self = (Candidates){pass, step, step->iteration};
	candidates_create_index(step);
	if (!OidIsValid(find_index(step)))
		delta_out_of_step();
	self->value = row_key_create(step->desc, values, MATCH_VALUE);
	self->image = row_key_create(step->desc, values, MATCH_IMAGE);
	self->table = table_open(target->relid, AccessShareLock);
	self->index = index_open(find_index(step), AccessShareLock);

	/* The dataset's lock keeps other writers out, and each iteration must see the one before. */
	self->scan = index_beginscan(self->table, self->index, SnapshotSelf, NULL, 2, 0);
	self->stored = table_slot_create(self->table, NULL);
	self->written = MakeSingleTupleTableSlot(target->desc, &TTSOpsVirtual);
	self->writer = writer_open(target->relid, target->columns, &self->tally);
	self->doubts = row_queue_create(step->term->desc, step->iteration);
	self->doubt = MakeSingleTupleTableSlot(weighted_desc(step->term->desc), &TTSOpsVirtual);
	return self;
}

/* Have find_next() give the candidates with the row's values, from an iteration on, in order. */
static void
seek(Candidates *self, TupleTableSlot *row, int32 iteration)
{
	ScanKeyData keys[2];
	MemoryContext previous;

	slot_getallattrs(row);
	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ,
				UInt64GetDatum(row_key_hash(self->value, row->tts_values, row->tts_isnull)));
	ScanKeyInit(&keys[1], 2, BTGreaterEqualStrategyNumber, F_INT4GE, Int32GetDatum(iteration));

	/* A scan keeps what it allocates, and we are called in contexts that do not last. */
	previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));
	index_rescan(self->scan, keys, lengthof(keys), NULL, 0);
	MemoryContextSwitchTo(previous);
}

/* Go to the next candidate with the row's values.  Returns its iteration, or else NO_TURN. */
static int64
find_next(Candidates *self, TupleTableSlot *row)
{
	for (;;)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));
		bool is_found = index_getnext_slot(self->scan, ForwardScanDirection, self->stored);

		MemoryContextSwitchTo(previous);
		CHECK_FOR_INTERRUPTS();
		if (!is_found)
			return NO_TURN;
		if (row_key_equal(self->value, self->stored, row))
			return DatumGetInt32(self->stored->tts_values[self->width + ITERATION]);
	}
}

static int64
stored_count(const Candidates *self)
{
	return DatumGetInt64(self->stored->tts_values[self->width + COUNT]);
}

static bool
stored_is_member(const Candidates *self)
{
	return DatumGetBool(self->stored->tts_values[self->width + IS_MEMBER]);
}

/* A row of the state with the values and the iteration of another. */
static TupleTableSlot *
complete(Candidates *self, TupleTableSlot *row, int64 count, bool is_member)
{
	TupleTableSlot *written = self->written;

	row_store(written, row, self->width + COUNT);
	written->tts_values[self->width + COUNT] = Int64GetDatum(count);
	written->tts_values[self->width + IS_MEMBER] = BoolGetDatum(is_member);
	written->tts_isnull[self->width + COUNT] = written->tts_isnull[self->width + IS_MEMBER] = false;
	return written;
}

/* Note that a row has become a member, with a weight of 1, or ceased to be one, with -1. */
static void
announce(Candidates *self, TupleTableSlot *row, int64 weight)
{
	delta_put(self->members, complete(self, row, 0, true), weight);
}

static void
update_stored(Candidates *self, int64 count, bool is_member)
{
	if (is_member != stored_is_member(self))
		announce(self, self->stored, is_member ? 1 : -1);
	writer_update(self->writer, &self->stored->tts_tid,
				  complete(self, self->stored, count, is_member));
}

static void
delete_stored(Candidates *self)
{
	if (stored_is_member(self))
		announce(self, self->stored, -1);
	writer_delete(self->writer, &self->stored->tts_tid);
}

/* Have the row's values looked at again when an iteration is settled, unless that is NO_TURN. */
static void
add_doubt(Candidates *self, TupleTableSlot *row, int64 iteration)
{
	RowSink sink = row_queue_sink(self->doubts);
	TupleTableSlot *doubt = self->doubt;

	if (iteration == NO_TURN)
		return;
	row_store(doubt, row, self->width);
	doubt->tts_values[self->width] = Int32GetDatum((int32) iteration);
	doubt->tts_values[self->width + 1] = Int64GetDatum(1);
	doubt->tts_isnull[self->width] = doubt->tts_isnull[self->width + 1] = false;
	sink.put(doubt, sink.arg);
}

/* Go to the earliest candidate with the row's values.  Returns its iteration, or else NO_TURN. */
static int64
find_earliest(Candidates *self, TupleTableSlot *row)
{
	seek(self, row, 0);
	return find_next(self, row);
}

/* Go to the row's own candidate in the present iteration, if there is one. */
static bool
find_same(Candidates *self, TupleTableSlot *row)
{
	seek(self, row, self->iteration);
	while (find_next(self, row) == self->iteration)
	{
		if (row_key_equal(self->image, self->stored, row))
			return true;
	}
	return false;
}

/* The scan is at a candidate.  Go to the member, if it is that one or a later one. */
static bool
find_member(Candidates *self, TupleTableSlot *row)
{
	while (!stored_is_member(self))
	{
		if (find_next(self, row) == NO_TURN)
			return false;
	}
	return true;
}

/*
 * Remove the candidate that the scan is at, whose count has reached 0, and put its values in doubt.
 * Unless the iteration matters, a member stays for now with a count of 0.
 */
static void
remove_candidate(Candidates *self, TupleTableSlot *row)
{
	if (stored_is_member(self) && !self->step->keeps_earliest)
		update_stored(self, 0, true);
	else
		delete_stored(self);
	add_doubt(self, row, self->iteration);
}

/* Store a new candidate of the present iteration, and decide whether it is its values' member. */
static void
add_candidate(Candidates *self, TupleTableSlot *row, int64 count)
{
	int64 earliest = find_earliest(self, row);

	/* This includes NO_TURN, for values that had no candidate at all. */
	bool is_member = earliest > self->iteration;

	/* A later candidate may be the member.  It gives way only if the iteration matters. */
	if (is_member && earliest != NO_TURN && find_member(self, row))
	{
		if (self->step->keeps_earliest)
			update_stored(self, stored_count(self), false);
		else
			is_member = false;
	}
	if (is_member)
		announce(self, row, 1);
	writer_insert(self->writer, complete(self, row, count, is_member));
}

/* Let scans see what has been written, and let it be written again. */
static void
publish(Candidates *self)
{
	writer_flush(self->writer);
	CommandCounterIncrement();
}

/* Takes a row that is given more or less often in this iteration.  Equal values come together. */
static void
take_change(const NetRow *net, void *arg)
{
	Candidates *self = arg;
	bool is_stored;
	int64 count;

	/* The scan must see what was just written for equal values. */
	if (net->key_hash == self->last_hash)
		publish(self);
	self->last_hash = net->key_hash;

	is_stored = find_same(self, net->row);
	count = net->weight + (is_stored ? stored_count(self) : 0);
	if (count < 0)
		delta_out_of_step();
	if (!is_stored)
		add_candidate(self, net->row, count);
	else if (count > 0)
		update_stored(self, count, stored_is_member(self));
	else
		remove_candidate(self, net->row);
}

/*
 * Decide values that are in doubt.  If they have a candidate in an earlier iteration, they stay as
 * they are.  If their first is in a later one, they wait for that.  A member that is still not
 * given in its own iteration goes; and values that are given now but have no member get one.
 */
static void
take_doubt(const NetRow *net, void *arg)
{
	Candidates *self = arg;
	TupleTableSlot *row = net->row;
	int64 earliest = find_earliest(self, row);

	if (earliest < self->iteration)
		return;
	if (earliest > self->iteration)
		add_doubt(self, row, earliest);
	else if (stored_count(self) == 0)
	{
		delete_stored(self);
		add_doubt(self, row, find_next(self, row));
	}
	else if (!find_member(self, row))
	{
		(void) find_earliest(self, row);
		update_stored(self, stored_count(self), true);
	}
}

/* The first iteration that a doubt waits for; or NO_TURN. */
int64
candidates_next_iteration(const Candidates *self)
{
	return row_queue_next_turn(self->doubts);
}

/* Net a queue's rows for the present iteration, and pass them to the callback. */
static void
take_turn(Candidates *self, RowQueue *queue, NetCallback callback)
{
	Netter *netter;

	if (row_queue_next_turn(queue) != self->iteration)
		return;
	netter = net_begin(self->step->term->desc, self->value);
	row_queue_take(queue, self->iteration, net_weighted_sink(netter));
	net_finish(netter, callback, self);
	publish(self);
}

/*
 * Apply the queue's changes for an iteration, when all earlier ones are settled.  The members that
 * come or go are put in the delta; some of those that go may be of later iterations.
 */
void
candidates_settle(Candidates *self, RowQueue *changes, int64 iteration, Delta *members)
{
	Assert(iteration != NO_TURN);
	self->iteration = (int32) iteration;
	self->members = members;
	take_turn(self, changes, take_change);
	take_turn(self, self->doubts, take_doubt);
}

void
candidates_close(Candidates *self)
{
	row_queue_free(self->doubts);
	writer_close(self->writer);
	ExecDropSingleTupleTableSlot(self->stored);
	index_endscan(self->scan);
	index_close(self->index, AccessShareLock);
	table_close(self->table, NoLock);
	state_count_rows(self->pass->dataset, self->step, &self->tally);
}
