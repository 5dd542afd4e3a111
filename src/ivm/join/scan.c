/*
 * Looking a table's rows up through an index.
 *
 * Changes come in runs with one key, such as the items of an order, so the outcome of the last
 * lookup is remembered if it was one row or none.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "ivm/join/estimate.h"
#include "ivm/join/finger.h"
#include "ivm/join/scan.h"
#include "util/budget.h"
#include "util/compat.h"

typedef enum Outcome
{
	OUTCOME_UNKNOWN,
	OUTCOME_NO_ROW,
	OUTCOME_ONE_ROW /* which is still in the slot */
} Outcome;

/* Where the argument of a scan key comes from. */
typedef struct Argument
{
	int position; /* among the given values; -1 for a constant */
	bool is_varlena;
} Argument;

struct KeyScan
{
	Joiner *joiner;
	const Step *step;
	MemoryContext context;
	IndexScanDesc scan;
	Finger *finger;	  /* or NULL */
	bool uses_finger; /* for the present lookup */
	bool is_unique;
	int key_count;
	ScanKeyData *keys;
	Argument *arguments;
	bool can_remember; /* all given values are passed by value */
	Outcome last;

	TupleTableSlot *stored;
	ExprState *quals;
	ExprContext *expression_context;
	int width;
	int *columns; /* for each of the step's, the table's, counted from 0 */
	int last_column;
	Datum *values;
	bool *nulls;

	int64 lookups;
	int64 descents;
	int64 fetches;
	int64 *rejected;
};

static void
prepare_key(KeyScan *scan, int i, Relation index, const IndexCondition *condition)
{
	const ProbeKey *key = condition->key;
	Datum constant = condition->position < 0 ? castNode(Const, key->given)->constvalue : (Datum) 0;
	int strategy;
	Oid value_type;
	Oid given_type;
	int16 length;
	bool is_by_value;

	get_op_opfamily_properties(key->opno, index->rd_opfamily[condition->column], false, &strategy,
							   &value_type, &given_type);
	ScanKeyEntryInitialize(&scan->keys[i], 0, (AttrNumber) (condition->column + 1),
						   (StrategyNumber) strategy, given_type, key->collation,
						   get_opcode(key->opno), constant);
	get_typlenbyval(exprType(key->given), &length, &is_by_value);
	scan->arguments[i] = (Argument){condition->position, length == -1};
	scan->can_remember &= is_by_value || condition->position < 0;
}

static void
prepare_columns(KeyScan *scan, const Step *step)
{
	scan->width = step->desc->natts;
	scan->columns = palloc(sizeof(int) * scan->width);
	scan->values = palloc(sizeof(Datum) * scan->width);
	scan->nulls = palloc(sizeof(bool) * scan->width);
	for (int i = 0; i < scan->width; i++)
	{
		scan->columns[i] = step->kind == STEP_TABLE ? list_nth_int(step->columns, i) - 1 : i;
		scan->last_column = Max(scan->last_column, scan->columns[i] + 1);
	}
}

/*
 * Begin lookups through an index.  Rows that the step's own conditions reject are added to
 * *rejected.
 */
KeyScan *
key_scan_begin(Joiner *joiner, const Step *step, const IndexChoice *choice, int64 *rejected)
{
	const StepTable *table = joiner_table(joiner, step);
	KeyScan *scan = palloc0(sizeof(KeyScan));

	scan->joiner = joiner;
	scan->step = step;
	scan->context = CurrentMemoryContext;
	scan->is_unique = choice->is_unique;
	scan->rejected = rejected;
	scan->key_count = list_length(choice->conditions);
	scan->keys = palloc(sizeof(ScanKeyData) * scan->key_count);
	scan->arguments = palloc(sizeof(Argument) * scan->key_count);
	scan->can_remember = true;
	foreach_ptr(IndexCondition, condition, choice->conditions)
		prepare_key(scan, foreach_current_index(condition), choice->index, condition);
	prepare_columns(scan, step);

	scan->stored = table_slot_create(table->table, NULL);
	if (table->quals != NIL)
	{
		scan->quals = ExecInitQual(table->quals, NULL);
		scan->expression_context = CreateStandaloneExprContext();
		scan->expression_context->ecxt_scantuple = scan->stored;
	}
	scan->scan = index_beginscan(table->table, choice->index, joiner_snapshot(joiner), NULL,
								 scan->key_count, 0);
	scan->finger = finger_create(table->table, choice, joiner_snapshot(joiner));
	return scan;
}

/* Put the given values in the scan keys, and return whether any differs from before. */
static bool
set_arguments(KeyScan *scan, const Datum *given)
{
	bool has_changed = !scan->can_remember;

	for (int i = 0; i < scan->key_count; i++)
	{
		const Argument *argument = &scan->arguments[i];
		Datum value;

		if (argument->position < 0)
			continue;
		value = given[argument->position];
		if (argument->is_varlena)
			value = PointerGetDatum(PG_DETOAST_DATUM(value));
		has_changed |= value != scan->keys[i].sk_argument;
		scan->keys[i].sk_argument = value;
	}
	return has_changed;
}

static void
begin_lookup(KeyScan *scan)
{
	scan->lookups++;
	scan->uses_finger = scan->finger && finger_seek(scan->finger, scan->keys[0].sk_argument);
	if (scan->uses_finger)
		return;
	scan->descents++;
	index_rescan(scan->scan, scan->keys, scan->key_count, NULL, 0);
}

static inline bool
fetch_stored_row(KeyScan *scan)
{
	if (scan->uses_finger)
		return finger_next(scan->finger, scan->stored);
	return index_getnext_slot(scan->scan, ForwardScanDirection, scan->stored);
}

/* Fetch the next row that meets the step's conditions into scan->values. */
static bool
fetch_row(KeyScan *scan, bool is_first)
{
	/* An index keeps some of what it allocates from one call to the next. */
	MemoryContext previous = MemoryContextSwitchTo(scan->context);
	bool is_found;

	if (is_first)
		begin_lookup(scan);
	while ((is_found = fetch_stored_row(scan)))
	{
		CHECK_FOR_INTERRUPTS();
		budget_tick();
		scan->fetches++;
		if (scan->quals == NULL || ExecQualAndReset(scan->quals, scan->expression_context))
			break;
		(*scan->rejected)++;
	}
	MemoryContextSwitchTo(previous);
	if (!is_found)
		return false;

	slot_getsomeattrs(scan->stored, scan->last_column);
	for (int i = 0; i < scan->width; i++)
	{
		scan->values[i] = scan->stored->tts_values[scan->columns[i]];
		scan->nulls[i] = scan->stored->tts_isnull[scan->columns[i]];
	}
	return true;
}

/*
 * Visit the step's rows that the index has for the given values, of which none is null.  Returns
 * false if the visitor did.  Call in a short-lived memory context.
 */
bool
key_scan_run(KeyScan *scan, const Datum *given, RowVisitor visit, void *arg)
{
	if (set_arguments(scan, given) || scan->last == OUTCOME_UNKNOWN)
	{
		if (!fetch_row(scan, true))
			scan->last = OUTCOME_NO_ROW;
		else
			scan->last = scan->is_unique ? OUTCOME_ONE_ROW : OUTCOME_UNKNOWN;
	}

	if (scan->last == OUTCOME_NO_ROW)
		return true;
	do
	{
		if (!visit(scan->values, scan->nulls, arg))
			return false;
	} while (scan->last == OUTCOME_UNKNOWN && fetch_row(scan, false));
	return true;
}

/* What the lookups so far have cost. */
double
key_scan_cost(const KeyScan *scan)
{
	return (double) scan->descents * COST_DESCENT + (double) scan->fetches * COST_FETCH;
}

/*
 * Have a few lookups fetched nearly all rows of a large source?  Parallel processes add up their
 * fetches, so call it once.
 */
static bool
has_read_whole(const KeyScan *scan)
{
	Joiner *joiner = scan->joiner;
	int64 fetches = scan->fetches;

	if (scan->step->kind != STEP_TABLE || fetches <= scan->lookups * SCANNED_ROWS_PER_KEY)
		return false;
	if (joiner->shared_fetches != NULL)
		fetches =
			(int64) pg_atomic_add_fetch_u64(&joiner->shared_fetches[scan->step->number], fetches);
	return fetches > MANY_ROWS && estimate_stored_rows(joiner->pass, scan->step) > MANY_ROWS &&
		   (double) fetches >= estimate_stored_rows(joiner->pass, scan->step) * NEARLY_ALL;
}

void
key_scan_end(KeyScan *scan)
{
	if (has_read_whole(scan))
		scan->joiner->pass->table_read_whole = scan->step->relid;
	if (scan->finger != NULL)
		finger_end(scan->finger);
	index_endscan(scan->scan);
	ExecDropSingleTupleTableSlot(scan->stored);
}
