/*
 * The delta of a semijoin or an antijoin on keys.
 *
 * Changed rows are judged by the keys that there are now.  The old rows change sides where a key
 * has appeared or vanished.  Finding those keys takes no state: a key that gained n rows is new if
 * it has just n, and one that lost rows is gone if it has none.  So no more than n + 1 are read.
 *
 * With an inequality, each key comes once, with its extreme.  The old rows that change sides are
 * then those between the old extreme and the new.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/join/order.h"
#include "ivm/parallel/exchange.h"
#include "ivm/plan/indexes.h"
#include "ivm/rules/rules.h"
#include "ivm/step/choice.h"
#include "ivm/step/expr.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/desc.h"

/* Exact for any number of rows that there can be, and far quicker than a sum of bigints. */
#define NET_WEIGHT "pg_catalog.sum(w::pg_catalog.float8)::pg_catalog.int8"

/* With fewer rows than this for each key, it pays to look for rows before counting the key's. */
#define FEW_ROWS_PER_KEY 0.8

typedef struct Flips
{
	const Step *step;
	Delta *delta;
	RowSink chain;
	TupleTableSlot *key; /* with its gain, and a weight of 1 or -1 */
} Flips;

/* Changed keys, each with the further of its two extremes, and then the nearer. */
typedef struct Moves
{
	Delta *bounded;
	Delta *unbounded; /* keys that appeared or vanished, whose nearer extreme is null */
} Moves;

/* Test the first input's changed rows against the keys as they are now. */
static void
judge_changed_rows(Joiner *joiner, const Delta *changes, Delta *delta)
{
	ChainPlan plan = plan_match(joiner->step, joiner->step->inputs);
	Exchange *exchange = exchange_begin(
		joiner, &plan, (double) tuplestore_tuple_count(changes->rows), delta_sink(delta));

	delta_read(changes, exchange_input(exchange));
	exchange_end(exchange);
}

/* Takes a key with the number of rows that it gained or lost as its weight. */
static void
take_changed_key(TupleTableSlot *row, void *arg)
{
	Flips *flips = arg;
	TupleTableSlot *key = flips->key;
	int width = row->tts_tupleDescriptor->natts - 1;
	int64 gain = row_weight(row);

	row_store(key, row, width);

	/* The key has appeared or vanished if it now has no more rows than this; see HOP_FEW. */
	key->tts_values[width] = Int64GetDatum(Max(gain, 0));
	key->tts_values[width + 1] = Int64GetDatum(gain > 0 ? 1 : -1);
	key->tts_isnull[width] = key->tts_isnull[width + 1] = false;
	flips->chain.put(key, flips->chain.arg);
}

/* Takes an old row whose key appeared, with a positive weight, or vanished. */
static void
take_flipped_row(TupleTableSlot *row, void *arg)
{
	const Flips *flips = arg;
	int64 weight = row_weight(row);

	if (flips->step->mode == FLAG_MATCHED)
	{
		Datum *flag = &row->tts_values[flips->step->desc->natts - 1];

		*flag = BoolGetDatum(false);
		delta_put(flips->delta, row, -weight);
		*flag = BoolGetDatum(true);
	}
	delta_put(flips->delta, row, flips->step->mode == KEEP_UNMATCHED ? -weight : weight);
}

/* The conditions that each column of one operand of the join equals that of another. */
static List *
same_keys(List *columns, List *others)
{
	List *quals = NIL;

	foreach_node(Var, var, columns)
		quals = lappend(
			quals, make_opclause(lookup_type_cache(var->vartype, TYPECACHE_EQ_OPR)->eq_opr, BOOLOID,
								 false, (Expr *) var, list_nth(others, foreach_current_index(var)),
								 InvalidOid, var->varcollid));
	return quals;
}

/*
 * The chain from changed keys to the old rows that change sides.  Its operands are the step's rows,
 * the changed keys with their gains, and the present keys.
 */
static ChainPlan
plan_flips(Joiner *joiner, bool has_changed_rows)
{
	const Step *step = joiner->step;
	Step *rows = linitial(step->inputs);
	Step *keys = lsecond(step->inputs);
	Step *gains = step_select(list_make1(keys), NIL, lappend(step_vars(keys, 0), make_int8(0)));
	List *operands = list_make3(rows, gains, keys);
	int gain_column = step_width(step);
	JoinGraph *to_rows = graph_create(operands, step->quals);
	JoinGraph *to_keys = graph_create(
		operands, same_keys(step_vars(keys, gain_column + 1), step_vars(keys, rows->desc->natts)));
	Hop *find = graph_hop(to_rows, bms_make_singleton(1), 0, HOP_JOIN);
	Hop *count = graph_hop(to_keys, bms_make_singleton(1), 2, HOP_FEW);
	ChainPlan plan = {to_rows->join, 1, graph_own_quals(to_rows, 1), list_make2(count, find),
					  step_vars(rows, 0)};

	find->reads_old_rows = has_changed_rows;
	count->column = gain_column;
	if (step->mode == FLAG_MATCHED)
		plan.targets = lappend(plan.targets, makeBoolConst(true, false));

	/* Keys are counted for each row found only through an index; see few_partners_sql(). */
	if (choice(order_fanout(joiner, to_rows, 0, find->keys) < FEW_ROWS_PER_KEY) &&
		indexes_serve(keys, step_vars(keys, 0)))
	{
		count->joined = bms_add_member(count->joined, 0);
		plan.hops = list_make2(find, count);
	}
	return plan;
}

/* The keys' delta, netted by value, in memory; or NULL if it cannot be had that way. */
static RowSet *
net_keys(const Step *keys, const Delta *changes)
{
	RowSet *set;

	for (int i = 0; i < keys->desc->natts; i++)
	{
		if (!type_can_match_by_value(TupleDescAttr(keys->desc, i)->atttypid))
			return NULL;
	}
	set = row_set_create(keys->desc, MATCH_VALUE);
	delta_read(changes, row_set_netting_sink(set));
	return set->is_full ? NULL : set;
}

/* The keys' delta, netted by value, as a query. */
static char *
netted_keys_sql(const Step *keys)
{
	List *columns = column_names(keys->desc);

	return psprintf("SELECT %s FROM %s%s%s HAVING " NET_WEIGHT " OPERATOR(pg_catalog.<>) 0",
					sql_select_list(lappend(list_copy(columns), NET_WEIGHT)),
					sql_rows_name("delta", keys), columns != NIL ? " GROUP BY " : "",
					sql_select_list(columns));
}

/* Add to the delta the old rows whose key has appeared or vanished. */
static void
add_flipped_rows(Joiner *joiner, bool has_changed_rows, Delta *delta)
{
	const Step *keys = lsecond(joiner->step->inputs);
	const Delta *changes = pass_named_delta(joiner->pass, keys);
	const RowSet *netted = net_keys(keys, changes);
	ChainPlan plan = plan_flips(joiner, has_changed_rows);
	Flips flips = {joiner->step, delta};
	double rows = (double) (netted ? netted->count : tuplestore_tuple_count(changes->rows));
	Exchange *exchange = exchange_begin(
		joiner, &plan, rows, (RowSink){take_flipped_row, &flips, delta_sink(delta).only_collects});
	RowSink sink = {take_changed_key, &flips};

	flips.chain = exchange_input(exchange);
	flips.key = MakeSingleTupleTableSlot(weighted_desc(changes->desc), &TTSOpsVirtual);
	if (netted != NULL)
		row_set_read(netted, sink);
	else
		(void) pass_query(joiner->pass, netted_keys_sql(keys), changes->desc, sink);
	exchange_end(exchange);
}

/* Which argument of the step's inequality reads the extreme. */
static int
extreme_side(const Step *step)
{
	OpExpr *inequality = llast(step->quals);

	return bms_is_member(1, step_operands_read(step, linitial(inequality->args))) ? 0 : 1;
}

/* The greatest or the least of a group's values in a column, also if its type has no max(). */
static char *
extreme_sql(const char *column, Oid type, bool is_max)
{
	if (type_is_array_domain(type))
		return psprintf("pg_catalog.%s(%s)", is_max ? "max" : "min", column);
	return psprintf("(pg_catalog.array_agg(%s ORDER BY %s %s))[1]", column, column,
					is_max ? "DESC" : "ASC");
}

/*
 * Write the query for the rows of Moves.  A weight is positive if the further extreme is the new
 * one.
 */
static char *
moves_sql(const Step *step)
{
	const Step *keys = lsecond(step->inputs);
	List *columns = column_names(keys->desc);
	char *extreme = llast(columns);
	List *key = list_copy_head(columns, list_length(columns) - 1);
	Oid type = TupleDescAttr(keys->desc, keys->desc->natts - 1)->atttypid;
	Comparison comparison;
	bool is_max;
	char *ends;

	(void) expr_is_comparison(llast(step->quals), extreme_side(step), &comparison);
	is_max = comparison_is_greater(&comparison);
	ends = psprintf("%s, CASE WHEN pg_catalog.count(*) OPERATOR(pg_catalog.>) 1 "
					"THEN %s END, (pg_catalog.array_agg(w ORDER BY %s %s))[1]",
					extreme_sql(extreme, type, is_max), extreme_sql(extreme, type, !is_max),
					extreme, is_max ? "DESC" : "ASC");
	return psprintf(
		"SELECT %s FROM (%s) %s%s%s HAVING pg_catalog.count(*) OPERATOR(pg_catalog.>) 0",
		sql_select_list(lappend(list_copy(key), ends)), netted_keys_sql(keys),
		sql_alias("n", lappend(columns, "w")), key != NIL ? " GROUP BY " : "",
		sql_select_list(key));
}

static void
take_move(TupleTableSlot *row, void *arg)
{
	const Moves *moves = arg;
	int64 weight = row_weight(row);
	bool is_bounded = !slot_attisnull(row, row->tts_tupleDescriptor->natts - 1);

	delta_put(is_bounded ? moves->bounded : moves->unbounded, row, weight);
}

/* Join moves to the old rows that meet the conditions, which then change sides. */
static void
flip_rows(Joiner *joiner, List *operands, List *quals, const Delta *moves, bool has_changed_rows,
		  Delta *delta)
{
	JoinGraph *graph = graph_create(operands, quals);
	Hop *find = graph_hop(graph, bms_make_singleton(1), 0, HOP_JOIN);
	ChainPlan plan = {graph->join, 1, graph_own_quals(graph, 1), list_make1(find),
					  step_vars(linitial(operands), 0)};
	Flips flips = {joiner->step, delta};
	Chain *chain;

	find->reads_old_rows = has_changed_rows;
	if (joiner->step->mode == FLAG_MATCHED)
		plan.targets = lappend(plan.targets, makeBoolConst(true, false));
	chain = chain_begin(joiner, &plan, (RowSink){take_flipped_row, &flips});
	delta_read(moves, chain_input(chain));
	chain_end(chain);
}

/*
 * Add to the delta the old rows that a key's extreme has passed in moving: those that meet the
 * inequality with the further of its two values, and not with the nearer.
 */
static void
add_passed_rows(Joiner *joiner, bool has_changed_rows, Delta *delta)
{
	const Step *step = joiner->step;
	Step *keys = lsecond(step->inputs);
	List *columns = step_vars(keys, 0);
	Step *moved = step_select(list_make1(keys), NIL, lappend(columns, llast(columns)));
	List *operands = list_make2(linitial(step->inputs), moved);
	Moves moves = {delta_create(moved->desc), delta_create(moved->desc)};
	OpExpr *not_near = copyObjectImpl(llast(step->quals));
	ListCell *extreme = list_nth_cell(not_near->args, extreme_side(step));

	lfirst(extreme) = expr_shifted(lfirst(extreme), 1);
	not_near->opno = get_negator(not_near->opno);
	not_near->opfuncid = get_opcode(not_near->opno);

	(void) pass_named_delta(joiner->pass, keys);
	(void) pass_query(joiner->pass, moves_sql(step), moves.bounded->desc,
					  (RowSink){take_move, &moves});
	if (!delta_is_empty(moves.bounded))
		flip_rows(joiner, operands, lappend(list_copy(step->quals), not_near), moves.bounded,
				  has_changed_rows, delta);
	if (!delta_is_empty(moves.unbounded))
		flip_rows(joiner, operands, step->quals, moves.unbounded, has_changed_rows, delta);
	tuplestore_end(moves.bounded->rows);
	tuplestore_end(moves.unbounded->rows);
}

/*
 * Compute the delta of a MATCH step: the changed rows against the new keys, plus the old rows
 * against the changed keys.
 */
void
match_delta(Pass *pass, const Step *step, Delta *delta)
{
	const Delta *changes = pass_netted_delta(pass, linitial(step->inputs));
	bool has_changed_keys = !delta_is_empty(pass_delta(pass, lsecond(step->inputs)));
	Joiner *joiner = joiner_begin(pass, step);

	if (!delta_is_empty(changes))
		judge_changed_rows(joiner, changes, delta);
	if (has_changed_keys && step->has_extreme)
		add_passed_rows(joiner, !delta_is_empty(changes), delta);
	else if (has_changed_keys)
		add_flipped_rows(joiner, !delta_is_empty(changes), delta);
	joiner_end(joiner);
}
