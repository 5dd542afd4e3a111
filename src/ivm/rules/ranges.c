/*
 * Reading the partners of a delta by ranges of keys, in place of a lookup for each row.
 *
 * With serial keys, what changes is mostly the newest rows and the oldest.  The keys of such a
 * delta fill a few ranges, and scanning those is several times as fast as descending an index for
 * each. The ranges cover every key of the delta, so the rows in them can stand in for the whole
 * table in any join with it.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "ivm/plan/indexes.h"
#include "ivm/rules/ranges.h"
#include "ivm/step/expr.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/role.h"
#include "util/row.h"

#define MAX_RANGES 8

/* A key this near to a range extends it. */
#define MAX_GAP 256

/* For each row of the delta, the most keys that the ranges may span and rows that they may hold. */
#define KEYS_PER_CHANGE 3
#define ROWS_PER_CHANGE 8

typedef struct KeyRange
{
	int64 low;
	int64 high;
} KeyRange;

typedef struct KeyRanges
{
	int count;
	KeyRange ranges[MAX_RANGES];
} KeyRanges;

typedef struct Partners
{
	Tuplestorestate *rows;
	TupleTableSlot *slot;
} Partners;

/* Counted within the operand, if the expression is one of its integer columns; else -1. */
static int
integer_column(const Step *join, int operand, const Node *value)
{
	const Var *var = (const Var *) value;

	if (!IsA(value, Var) || step_operand_of(join, var->varattno - 1) != operand ||
		(var->vartype != INT2OID && var->vartype != INT4OID && var->vartype != INT8OID))
		return -1;
	return var->varattno - 1 - step_operand_offset(join, operand);
}

static inline uint64
distance(int64 low, int64 high)
{
	return low < high ? (uint64) high - (uint64) low : 0;
}

/* False if that would take too many ranges. */
static bool
add_key(KeyRanges *keys, int64 key)
{
	for (int i = keys->count - 1; i >= 0; i--)
	{
		KeyRange *range = &keys->ranges[i];

		if (distance(key, range->low) > MAX_GAP || distance(range->high, key) > MAX_GAP)
			continue;
		*range = (KeyRange){Min(range->low, key), Max(range->high, key)};
		return true;
	}
	if (keys->count == MAX_RANGES)
		return false;
	keys->ranges[keys->count++] = (KeyRange){key, key};
	return true;
}

/* False unless the column's values fill a few ranges.  Scattered ones show that at once. */
static bool
find_ranges(const Delta *delta, int column, KeyRanges *keys)
{
	TupleTableSlot *row = MakeSingleTupleTableSlot(delta->desc, &TTSOpsMinimalTuple);
	int length = TupleDescAttr(delta->desc, column)->attlen;
	bool fits = true;
	uint64 span = 0;

	keys->count = 0;
	tuplestore_select_read_pointer(delta->rows, 0);
	tuplestore_rescan(delta->rows);
	while (fits && tuplestore_gettupleslot(delta->rows, true, false, row))
	{
		bool is_null;
		Datum key = slot_getattr(row, column + 1, &is_null);

		CHECK_FOR_INTERRUPTS();
		fits = is_null || add_key(keys, length == sizeof(int64) ? DatumGetInt64(key) :
										length == sizeof(int32) ? DatumGetInt32(key) :
																  DatumGetInt16(key));
	}
	ExecDropSingleTupleTableSlot(row);
	for (int i = 0; i < keys->count; i++)
		span += distance(keys->ranges[i].low, keys->ranges[i].high);
	return fits && span <= (uint64) tuplestore_tuple_count(delta->rows) * KEYS_PER_CHANGE;
}

static char *
ranges_sql(const KeyRanges *keys, const char *column)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "false");
	for (int i = 0; i < keys->count; i++)
		appendStringInfo(&sql,
						 " OR %s OPERATOR(pg_catalog.>=) '" INT64_FORMAT "'::pg_catalog.int8"
						 " AND %s OPERATOR(pg_catalog.<=) '" INT64_FORMAT "'::pg_catalog.int8",
						 column, keys->ranges[i].low, column, keys->ranges[i].high);
	return sql.data;
}

static void
keep_if_it_passes(TupleTableSlot *row, void *arg)
{
	Partners *partners = arg;
	int count = partners->slot->tts_tupleDescriptor->natts;
	bool is_null;

	if (!DatumGetBool(slot_getattr(row, count + 1, &is_null)) || is_null)
		return;
	row_store(partners->slot, row, count);
	tuplestore_puttupleslot(partners->rows, partners->slot);
}

/* NULL if they have more rows than the limit, as when a key between the changed ones has many. */
static Tuplestorestate *
read_ranges(const Step *table, int column, const KeyRanges *keys, int64 limit)
{
	char *sql = sql_for_unfiltered(table, ranges_sql(keys, sql_table_column(table, column)));
	Partners partners = {tuplestore_begin_heap(false, false, work_mem),
						 MakeSingleTupleTableSlot(table->desc, &TTSOpsVirtual)};
	int guc_level = NewGUCNestLevel();
	uint64 count;

	/* For a limit it would scan the table, expecting to meet such rows early. */
	role_set("enable_seqscan", "off");
	count = query_run_sql(psprintf("%s LIMIT " INT64_FORMAT, sql, limit + 1), NULL,
						  (RowSink){keep_if_it_passes, &partners});
	AtEOXact_GUC(false, guc_level);
	if (count <= (uint64) limit)
		return partners.rows;
	tuplestore_end(partners.rows);
	return NULL;
}

/*
 * Of the join's operand "partner", a part that has all the rows which the delta of operand "input"
 * can meet; or NULL if there is no gain.  Queries read it as INPUT_NEAR.  The caller frees it.
 */
Tuplestorestate *
ranges_fetch(const Pass *pass, const Step *join, const Delta *delta, int input, int partner)
{
	const Step *table = list_nth(step_operands(join), partner);
	int64 changes = tuplestore_tuple_count(delta->rows);

	if (table->kind != STEP_TABLE || partner == input || changes <= SMALL_DELTA)
		return NULL;
	for (int i = 0; i < 2 * list_length(join->quals); i++)
	{
		Tuplestorestate *rows;
		Comparison comparison;
		KeyRanges keys;
		int column;
		int key;

		if (!expr_is_comparison(list_nth(join->quals, i / 2), i % 2, &comparison) ||
			comparison.strategy != BTEqualStrategyNumber ||
			(key = integer_column(join, input, comparison.other)) < 0 ||
			(column = integer_column(join, partner, comparison.value)) < 0 ||
			!indexes_serve_range(table, column) || !find_ranges(delta, key, &keys))
			continue;
		if ((rows = read_ranges(table, column, &keys, changes * ROWS_PER_CHANGE)) != NULL)
			pass_name_rows(pass, table, sql_near_kind(partner), rows, table->desc);
		return rows;
	}
	return NULL;
}
