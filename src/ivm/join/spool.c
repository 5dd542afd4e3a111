/*
 * A hop that the server's executor makes, for all of its rows at once.
 *
 * This is the way that always works: for partitioned tables, for conditions that only other kinds
 * of index can serve, for large tables with no index, and for deltas that do not fit in memory. The
 * rows that reach the hop are stored, with just the columns that are still needed, and one query
 * joins them to the operand.
 */
#include "postgres.h"

#include <math.h>

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "ivm/join/estimate.h"
#include "ivm/join/spool.h"
#include "ivm/plan/indexes.h"
#include "ivm/step/expr.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/names.h"

/* With fewer rows than this for each key, a scan may well be faster than the lookups. */
#define LEAST_ROWS_PER_LOOKUP 4

struct Spool
{
	Joiner *joiner;
	const Step *join;
	const Hop *hop;
	List *stored;  /* Vars for the columns of the wide row that are stored */
	List *results; /* and for those that the query gives */
	Tuplestorestate *rows;
	TupleTableSlot *slot;

	TupleTableSlot *wide_row;
	SpoolCallback callback;
	void *arg;
};

/* The columns that the hops after this one and the targets read. */
static List *
columns_read_later(const ChainPlan *plan, const Hop *own)
{
	List *expressions = list_make1(plan->targets);
	bool is_later = false;

	foreach_ptr(Hop, hop, plan->hops)
	{
		if (is_later)
			expressions = lappend(expressions, hop->quals);
		if (is_later && hop->mode == HOP_FEW)
			expressions =
				lappend(expressions, makeVar(1, (AttrNumber) (hop->column + 1), INT8OID, -1, 0, 0));
		is_later |= hop == own;
	}
	return expr_vars((Node *) expressions);
}

/* Vars for the columns of some operands, as far as they are among the wanted ones. */
static List *
columns_of(const Step *join, const Bitmapset *operands, List *wanted, int also)
{
	Bitmapset *numbers = also >= 0 ? bms_make_singleton(also + 1) : NULL;
	List *columns = NIL;

	foreach_node(Var, var, wanted)
		numbers = bms_add_member(numbers, var->varattno);
	for (int i = -1; (i = bms_next_member(operands, i)) >= 0;)
	{
		foreach_node(Var, var, step_vars(list_nth(join->inputs, i), step_operand_offset(join, i)))
		{
			if (bms_is_member(var->varattno, numbers))
				columns = lappend(columns, var);
		}
	}
	return columns;
}

Spool *
spool_create(Joiner *joiner, const ChainPlan *plan, const Hop *hop)
{
	Spool *spool = palloc0(sizeof(Spool));
	List *later = columns_read_later(plan, hop);
	Bitmapset *given = bms_copy(hop->joined);

	Assert(hop->mode != HOP_LEFT);
	spool->joiner = joiner;
	spool->join = plan->join;
	spool->hop = hop;
	spool->stored =
		columns_of(plan->join, hop->joined, list_concat_copy(later, expr_vars((Node *) hop->quals)),
				   hop->mode == HOP_FEW ? hop->column : -1);

	if (hop->mode == HOP_JOIN)
		given = bms_add_member(given, hop->operand);
	else if (hop->mode == HOP_FLAG)
		given = bms_add_member(given, step_operand_of(plan->join, hop->column));
	spool->results = columns_of(plan->join, given, later, -1);

	spool->rows = tuplestore_begin_heap(false, false, work_mem);
	spool->slot = MakeSingleTupleTableSlot(weighted_desc(ExecTypeFromExprList(spool->stored)),
										   &TTSOpsVirtual);
	return spool;
}

void
spool_put(Spool *spool, TupleTableSlot *wide_row, int64 weight)
{
	TupleTableSlot *slot = ExecClearTuple(spool->slot);
	int count = list_length(spool->stored);

	foreach_node(Var, var, spool->stored)
	{
		slot->tts_values[foreach_current_index(var)] = wide_row->tts_values[var->varattno - 1];
		slot->tts_isnull[foreach_current_index(var)] = wide_row->tts_isnull[var->varattno - 1];
	}
	slot->tts_values[count] = Int64GetDatum(weight);
	slot->tts_isnull[count] = false;
	tuplestore_puttupleslot(spool->rows, ExecStoreVirtualTuple(slot));
}

static char *
quals_sql(const Spool *spool)
{
	List *parts = NIL;

	foreach_ptr(Node, qual, spool->hop->quals)
		parts = lappend(parts, sql_expression(qual, step_width(spool->join)));
	return parts != NIL ? strings_join(parts, " AND ") : "true";
}

/*
 * Write the query of a HOP_FEW.  Without an index, a lookup for each row would be a scan for each,
 * so partners are then counted in one join. The caller has seen to it that the rows are distinct
 * keys.
 */
static char *
few_partners_sql(const Spool *spool, const char *select, const char *partners, const char *quals)
{
	const Hop *hop = spool->hop;
	const Step *operand = list_nth(spool->join->inputs, hop->operand);

	if (operand->desc->natts == 0 || indexes_serve(operand, step_vars(operand, 0)))
		return psprintf("%s WHERE NOT EXISTS (SELECT FROM %s WHERE %s OFFSET a%d)", select,
						partners, quals, hop->column + 1);
	return psprintf("%s LEFT JOIN %s ON %s GROUP BY %s "
					"HAVING pg_catalog.count(a%d) OPERATOR(pg_catalog.<=) a%d",
					select, partners, quals,
					sql_select_list(lappend(sql_var_names(spool->stored), "w")),
					step_operand_offset(spool->join, hop->operand) + 1, hop->column + 1);
}

/* The hop's results and their weights, with the operand in one form. */
static char *
hop_sql(const Spool *spool, InputForm form)
{
	const Hop *hop = spool->hop;
	char *partners = sql_operand(spool->join, hop->operand, form);
	char *quals = quals_sql(spool);
	char *exists = psprintf("EXISTS (SELECT FROM %s WHERE %s)", partners, quals);
	List *outputs = sql_var_names(spool->results);
	char *select;

	/* The flag's operand is the join's last, and the targets always read it. */
	if (hop->mode == HOP_FLAG)
		llast(outputs) = exists;
	outputs = lappend(
		outputs, form == INPUT_NEW ? "w" : psprintf("w OPERATOR(pg_catalog.*) w%d", hop->operand));
	select = psprintf("SELECT %s FROM %s %s", sql_select_list(outputs),
					  sql_rows_name("spool", spool->joiner->step),
					  sql_alias("s", lappend(sql_var_names(spool->stored), "w")));

	if (hop->mode == HOP_JOIN)
		return psprintf("%s, %s WHERE %s", select, partners, quals);
	if (hop->mode == HOP_FEW)
		return few_partners_sql(spool, select, partners, quals);
	if (hop->mode == HOP_FLAG)
		return select;
	return psprintf("%s WHERE %s%s", select, hop->mode == HOP_ANTI ? "NOT " : "", exists);
}

static void
give_result(Spool *spool, TupleTableSlot *row, int64 weight)
{
	foreach_node(Var, var, spool->results)
	{
		spool->wide_row->tts_values[var->varattno - 1] =
			row->tts_values[foreach_current_index(var)];
		spool->wide_row->tts_isnull[var->varattno - 1] =
			row->tts_isnull[foreach_current_index(var)];
	}
	spool->callback(weight, spool->arg);
}

static void
take_result(TupleTableSlot *row, void *spool)
{
	give_result(spool, row, row_weight(row));
}

static void
take_netted_result(const NetRow *net, void *spool)
{
	give_result(spool, net->row, net->weight);
}

static void
join_present_rows(const Spool *spool, TupleDesc desc, RowSink sink)
{
	Joiner *joiner = spool->joiner;
	const Step *operand = list_nth(spool->join->inputs, spool->hop->operand);
	bool has_index = !isinf(probe_cost(joiner, operand, spool->hop->keys));
	int64 keys = tuplestore_tuple_count(spool->rows);
	Statement statement = {hop_sql(spool, INPUT_NEW), desc, sink};

	/* If each key has many rows, the planner would scan the table even for a single key. */
	statement.avoids_scans =
		has_index && operand->kind == STEP_TABLE &&
		(double) keys * LEAST_ROWS_PER_LOOKUP < estimate_size(joiner->pass, operand)->scanned;
	pass_run_lookup(joiner->pass, joiner->step, has_index ? keys : 0, &statement);
}

/* Join the stored rows to the operand, put each result in the wide row, and free the spool. */
void
spool_join(Spool *spool, TupleTableSlot *wide_row, SpoolCallback callback, void *arg)
{
	Pass *pass = spool->joiner->pass;
	const Step *step = spool->joiner->step;
	const Step *operand = list_nth(spool->join->inputs, spool->hop->operand);
	TupleDesc desc = ExecTypeFromExprList(spool->results);
	RowSink sink = {take_result, spool};
	Netter *netter = NULL;

	spool->wide_row = wide_row;
	spool->callback = callback;
	spool->arg = arg;
	pass_name_rows(pass, step, "spool", spool->rows, spool->slot->tts_tupleDescriptor);

	/* Old rows are the present ones less the delta.  Unless netted, they multiply with each hop. */
	if (spool->hop->reads_old_rows)
	{
		netter = net_begin(desc, NULL);
		(void) pass_netted_delta(pass, operand);
		if (pass_query(pass, hop_sql(spool, INPUT_UNDO), weighted_desc(desc),
					   net_weighted_sink(netter)) > 0)
			sink = net_weighted_sink(netter);
	}
	join_present_rows(spool, weighted_desc(desc), sink);
	if (netter != NULL)
		net_finish(netter, take_netted_result, spool);
	tuplestore_end(spool->rows);
}
