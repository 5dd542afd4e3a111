/*
 * Compiling aggregates to accumulators.
 *
 * They become three steps: one that computes the keys and the aggregates' arguments, one that
 * accumulates them, and one that computes the aggregates from the accumulators.  Those results are
 * to have the very bytes that the server's aggregates give, except that floats are added exactly.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtree.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ivm/compile/accumulator.h"
#include "ivm/compile/call.h"
#include "ivm/step/lookups.h"
#include "ivm/step/packing.h"
#include "util/compat.h"
#include "util/role.h"
#include "util/row.h"

typedef struct Builder
{
	Level *level;
	List *keys;
	List *inputs; /* the keys, and then the arguments */
	List *accumulators;
	List *state; /* a Var for each key and each accumulator, numbered by its position */
	bool has_opaque;
	bool only_grows; /* no value is taken out, so a sum never has to give up decimals */
} Builder;

/* Do all values of a numeric expression have one scale? */
static bool
has_fixed_scale(Node *node)
{
	if (exprTypmod(node) >= 0 || IsA(node, Const))
		return true;
	if (IsA(node, FuncExpr))
	{
		FuncExpr *call = (FuncExpr *) node;

		return call->funcid == F_NUMERIC_INT2 || call->funcid == F_NUMERIC_INT4 ||
			   call->funcid == F_NUMERIC_INT8 ||
			   (call->funcid == F_NUMERIC_MUL && has_fixed_scale(linitial(call->args)) &&
				has_fixed_scale(lsecond(call->args)));
	}
	if (IsA(node, OpExpr))
	{
		OpExpr *op = (OpExpr *) node;
		Oid function = get_opcode(op->opno);

		return (function == F_NUMERIC_ADD || function == F_NUMERIC_SUB ||
				function == F_NUMERIC_MUL) &&
			   has_fixed_scale(linitial(op->args)) && has_fixed_scale(lsecond(op->args));
	}
	return false;
}

/* Do equal values of a key always have the same bytes? */
bool
key_has_one_image(Node *key)
{
	TypeCacheEntry *type = lookup_type_cache(getBaseType(exprType(key)), TYPECACHE_BTREE_OPFAMILY);
	Oid test = get_opfamily_proc(type->btree_opf, type->btree_opintype, type->btree_opintype,
								 BTEQUALIMAGE_PROC);

	if (type->type_id == NUMERICOID)
		return has_fixed_scale(key);
	if (type->type_id == BPCHAROID && exprTypmod(key) < 0)
		return false;
	return OidIsValid(test) &&
		   DatumGetBool(OidFunctionCall1Coll(test, exprCollation(key),
											 ObjectIdGetDatum(type->btree_opintype)));
}

/*
 * Return a node's position in the list, adding it if need be.  The search runs backwards, since a
 * pivot has very many nodes and mostly asks for the last.
 */
static int
position_of(List **list, Node *node)
{
	for (int i = list_length(*list) - 1; i >= 0; i--)
	{
		if (equal(list_nth(*list, i), node))
			return i;
	}
	*list = lappend(*list, node);
	return list_length(*list) - 1;
}

static void
add_state_column(Builder *builder, Oid type, int32 typmod, Oid collation)
{
	builder->state = lappend(
		builder->state, makeVar(1, list_length(builder->state) + 1, type, typmod, collation, 0));
}

/* Find or add an accumulator of an argument, which may be NULL.  Returns its position. */
static int
accumulate(Builder *builder, Accumulator wanted, Node *argument)
{
	Accumulator *added;

	wanted.input = argument ? position_of(&builder->inputs, argument) : -1;
	foreach_ptr(Accumulator, known, builder->accumulators)
	{
		if (known->kind == wanted.kind && known->input == wanted.input &&
			known->function == wanted.function && equal(known->call, wanted.call))
			return list_length(builder->keys) + foreach_current_index(known);
	}
	added = palloc(sizeof(Accumulator));
	*added = wanted;
	added->collation = exprCollation(wanted.kind == ACCUMULATE_EXTREME ? argument : wanted.call);
	builder->accumulators = lappend(builder->accumulators, added);
	add_state_column(builder, wanted.type, -1, added->collation);
	return list_length(builder->state) - 1;
}

static Node *
state_var(const Builder *builder, int column)
{
	return copyObjectImpl(list_nth(builder->state, column));
}

/*
 * List the operands that can make an expression null.  Built-in arithmetic is null just when one
 * is.
 */
static List *
nullable_operands(Node *node)
{
	OpExpr *op = (OpExpr *) node;
	Node *uncast = strip_implicit_coercions(node);

	if (IsA(uncast, Const) && !((Const *) uncast)->constisnull)
		return NIL;
	if (!IsA(node, OpExpr) || list_length(op->args) != 2 || op->opresulttype != NUMERICOID ||
		op->opno >= FirstGenbkiObjectId || strchr("+-*", get_opname(op->opno)[0]) == NULL)
		return list_make1(node);
	return list_concat_unique(nullable_operands(linitial(op->args)),
							  nullable_operands(lsecond(op->args)));
}

/*
 * Return a cheap expression that is null just when the argument is, to be counted in its place.  A
 * rebuild computes it beside the argument.
 */
static Node *
cheapest_to_count(Node *argument)
{
	List *operands = nullable_operands(argument);
	List *tests = NIL;

	if (list_length(operands) <= 1)
		return operands != NIL ? linitial(operands) : argument;
	foreach_ptr(Node, operand, operands)
		tests = lappend(tests, make_null_test(operand, IS_NOT_NULL));
	return make_case((Node *) make_andclause(tests), makeBoolConst(true, false), NULL);
}

static int
count_column(Builder *builder, Node *argument)
{
	return accumulate(
		builder,
		(Accumulator){.kind = argument ? ACCUMULATE_COUNT : ACCUMULATE_ROWS, .type = INT8OID},
		argument ? cheapest_to_count(argument) : NULL);
}

static Node *
sum_of(Builder *builder, Node *argument)
{
	Oid type = exprType(argument);
	Accumulator sum = {.kind = ACCUMULATE_SUM, .count = count_column(builder, argument)};

	/* Integers are summed in a wider type, as by the server. */
	if (type == INT2OID || type == INT4OID)
		sum.type = INT8OID;
	else if (type == INT8OID)
		sum.type = NUMERICOID;
	else
		sum.type = type;
	if (type == NUMERICOID && !builder->only_grows && !has_fixed_scale(argument))
		sum.scales = accumulate(
			builder, (Accumulator){.kind = ACCUMULATE_SCALES, .type = INT8ARRAYOID}, argument);
	return state_var(builder, accumulate(builder, sum, argument));
}

/*
 * Compute avg() as the server does, by sum over count.  With no values the sum is null, and so is
 * this.
 */
static Node *
average_of(Builder *builder, Node *argument, Oid type)
{
	Node *sum = make_cast(sum_of(builder, argument), type);
	Node *count = make_cast(state_var(builder, count_column(builder, argument)),
							type == NUMERICOID ? NUMERICOID : FLOAT8OID);

	return make_call(type == NUMERICOID ? F_NUMERIC_DIV : F_INTERVAL_DIV, list_make2(sum, count));
}

/*
 * Compute a variance or deviation of integers or numerics, from the exact sums that the server too
 * keeps.
 */
static Node *
variance_of(Builder *builder, Node *argument, const char *name)
{
	Node *value = make_cast(argument, NUMERICOID);
	Node *count = state_var(builder, count_column(builder, value));
	Node *sum = sum_of(builder, value);
	Node *squares = sum_of(builder, make_call(F_NUMERIC_MUL, list_make2(value, value)));

	return make_call(internal_function("variance"),
					 list_make5(count, sum, squares, makeBoolConst(!strstr(name, "pop"), false),
								makeBoolConst(name[0] == 's', false)));
}

/*
 * The result of a sum, an average or a variance of floats, from the count of the values, their
 * exact sum and, for a variance, that of their squares.
 */
Node *
float_result(const Aggref *call, Node *count, Node *sum, Node *squares)
{
	const char *name = get_func_name(call->aggfnoid);

	if (aggregate_rule(call) == RULE_VARIANCE)
		return make_call(internal_function("float_variance"),
						 list_make5(count, sum, squares, makeBoolConst(!strstr(name, "pop"), false),
									makeBoolConst(name[0] == 's', false)));
	if (aggregate_rule(call) == RULE_AVERAGE)
		name = "float_average";
	else
		name = call->aggtype == FLOAT4OID ? "real_sum" : "float_sum";
	return make_call(internal_function(name), list_make2(count, sum));
}

static Node *
floats_of(Builder *builder, Node *argument, const Aggref *call)
{
	Node *value = make_cast(argument, FLOAT8OID);
	int count = count_column(builder, value);
	Accumulator exact = {.kind = ACCUMULATE_FLOATS, .type = BYTEAOID, .count = count};
	Node *sum = state_var(builder, accumulate(builder, exact, value));
	Node *squares = NULL;

	exact.kind = ACCUMULATE_SQUARES;
	if (aggregate_rule(call) == RULE_VARIANCE)
		squares = state_var(builder, accumulate(builder, exact, value));
	return float_result(call, state_var(builder, count), sum, squares);
}

/* bool_and() is false if any value is, and bool_or() true if any is. */
static Node *
boolean_of(Builder *builder, Node *argument, bool is_and)
{
	Node *decides = is_and ? (Node *) make_notclause((Expr *) argument) : argument;
	Node *values = state_var(builder, count_column(builder, argument));
	Node *deciding = state_var(
		builder, count_column(builder, make_case(decides, makeBoolConst(true, false), NULL)));

	return make_case(make_call(F_INT8GT, list_make2(values, make_int8(0))),
					 make_call(is_and ? F_INT8EQ : F_INT8GT, list_make2(deciding, make_int8(0))),
					 NULL);
}

/*
 * Return the sort operator of an aggregate such as min(), or InvalidOid.  One with an initial state
 * does not count, since its result need not be one of its values.
 */
static Oid
sort_operator_of(Oid aggregate)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(aggregate));

	if (!heap_attisnull(tuple, Anum_pg_aggregate_agginitval, NULL))
		return InvalidOid;
	return ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop;
}

static Node *
first_argument(const Aggref *call)
{
	return call->args != NIL ? (Node *) linitial_node(TargetEntry, call->args)->expr : NULL;
}

/* Which rule accumulates the aggregate, DISTINCT aside. */
AggregateRule
aggregate_rule(const Aggref *call)
{
	const char *name = call->aggfnoid < FirstGenbkiObjectId ? get_func_name(call->aggfnoid) : "";
	bool is_float = call->aggtype == FLOAT4OID || call->aggtype == FLOAT8OID;

	if (call->aggkind != AGGKIND_NORMAL || list_length(call->aggargtypes) > 1 ||
		(call->aggorder != NIL && is_float))
		return RULE_OPAQUE;
	if (strcmp(name, "count") == 0)
		return RULE_COUNT;
	if (strcmp(name, "sum") == 0)
		return RULE_SUM;
	if (strcmp(name, "avg") == 0)
		return RULE_AVERAGE;
	if (strncmp(name, "var", 3) == 0 || strncmp(name, "stddev", 6) == 0)
		return RULE_VARIANCE;
	if (call->aggfnoid == F_BOOL_AND || call->aggfnoid == F_EVERY || call->aggfnoid == F_BOOL_OR)
		return RULE_BOOLEAN;
	if (OidIsValid(sort_operator_of(call->aggfnoid)) && call->args != NIL &&
		getBaseType(exprType(first_argument(call))) == call->aggtype && call->aggtype != RECORDOID)
		return RULE_EXTREME;
	return RULE_OPAQUE;
}

/* Is it an aggregate of floats that is computed from exact sums? */
bool
aggregate_sums_floats(const Aggref *call)
{
	AggregateRule rule = aggregate_rule(call);

	return (rule == RULE_SUM || rule == RULE_AVERAGE || rule == RULE_VARIANCE) &&
		   (call->aggtype == FLOAT4OID || call->aggtype == FLOAT8OID);
}

/*
 * Add an aggregate that cannot be updated from a delta, and that the server computes again from the
 * group's rows.  Returns its result.
 */
static Node *
opaque_result(Builder *builder, const Aggref *call)
{
	Aggref *own = copyObjectImpl(call);
	List *key_vars = list_copy_head(builder->state, list_length(builder->keys));
	List *values;
	List *vars = NIL;

	/* Direct arguments are constant within a group, and may read its key. */
	if (!expr_reads_only(expr_replace((Node *) own->aggdirectargs, builder->keys,
									  make_nulls_like(builder->keys)),
						 NIL))
		level_fail(builder->level,
				   "an ordered-set aggregate has a direct argument that is not grouped");
	own->aggdirectargs =
		(List *) expr_replace((Node *) own->aggdirectargs, builder->keys, key_vars);
	own->args = call_guard_arguments(own->args, own->aggfilter);
	values = call_inputs((Node *) list_make2(own->args, own->aggfilter));
	foreach_ptr(Node, value, values)
		vars = lappend(vars, makeVar(1, (AttrNumber) (position_of(&builder->inputs, value) + 1),
									 exprType(value), exprTypmod(value), exprCollation(value), 0));
	own->args = (List *) expr_replace((Node *) own->args, values, vars);
	own->aggfilter = (Expr *) expr_replace((Node *) own->aggfilter, values, vars);
	if (expr_find((Node *) own, T_SubLink) != NIL)
		level_fail(builder->level, "an aggregate has a subquery in a direct argument");
	level_require_stable(builder->level, (Node *) own);
	builder->has_opaque = true;
	return state_var(builder, accumulate(builder,
										 (Accumulator){.kind = ACCUMULATE_OPAQUE,
													   .type = call->aggtype,
													   .call = (Node *) own},
										 NULL));
}

/* The one argument of an aggregate that is not opaque, null where FILTER rejects the row. */
Node *
aggregate_argument(const Aggref *call)
{
	Node *argument = first_argument(call);

	if (argument != NULL && exprType(argument) == UNKNOWNOID)
		argument = make_cast(argument, TEXTOID);
	if (call->aggfilter == NULL)
		return argument;
	return make_case((Node *) call->aggfilter, argument ? argument : makeBoolConst(true, false),
					 NULL);
}

/* The aggregate's result, as an expression over the state. */
static Node *
compile_call(Builder *builder, const Aggref *call)
{
	Node *argument = aggregate_argument(call);

	if (call->aggdistinct == NIL && aggregate_sums_floats(call))
		return floats_of(builder, argument, call);
	switch (call->aggdistinct != NIL ? RULE_OPAQUE : aggregate_rule(call))
	{
		case RULE_COUNT:
			if (argument != NULL && exprType(argument) == RECORDOID)
				argument = make_case(make_null_test(argument, IS_NOT_NULL),
									 makeBoolConst(true, false), NULL);
			return state_var(builder, count_column(builder, argument));
		case RULE_SUM:
			return sum_of(builder, argument);
		case RULE_AVERAGE:
			return average_of(builder, argument, call->aggtype);
		case RULE_VARIANCE:
			return variance_of(builder, argument, get_func_name(call->aggfnoid));
		case RULE_BOOLEAN:
			return boolean_of(builder, argument, call->aggfnoid != F_BOOL_OR);
		case RULE_EXTREME:
			return state_var(
				builder,
				accumulate(builder,
						   (Accumulator){.kind = ACCUMULATE_EXTREME,
										 .type = call->aggtype,
										 .count = count_column(builder, argument),
										 .function = call->aggfnoid,
										 .sort_operator = sort_operator_of(call->aggfnoid)},
						   argument));
		case RULE_OPAQUE:
			break;
	}
	return opaque_result(builder, call);
}

/*
 * Add the group's keys and the count of its rows.  finer_rows is NULL, or the count of a finer
 * group's rows.
 */
static void
add_keys(Builder *builder, List *keys, Node *finer_rows)
{
	bool may_mix = false;

	builder->keys = list_concat_unique(NIL, keys);
	builder->inputs = list_copy(builder->keys);
	foreach_ptr(Node, key, builder->keys)
	{
		if (!type_can_match_by_value(exprType(key)))
			level_fail(builder->level,
					   psprintf("its groups have a column of type %s, which has no hash function",
								format_type_be(exprType(key))));
		add_state_column(builder, exprType(key), exprTypmod(key), exprCollation(key));
		may_mix |= !key_has_one_image(key);
	}
	(void) accumulate(
		builder,
		(Accumulator){.kind = ACCUMULATE_ROWS, .type = INT8OID, .merges = finer_rows != NULL},
		finer_rows);
	if (may_mix)
		(void) accumulate(builder, (Accumulator){.kind = ACCUMULATE_MIXED, .type = BOOLOID}, NULL);
}

/*
 * Make the aggregate step.
 *
 * An opaque aggregate rescans its group at every change, so its input is materialized, and no
 * source needs an index for it.  So is the input of one that may rescan, if no index could have its
 * key.
 */
static void
make_step(Groups *groups, const Builder *builder, const InnerJoin *from)
{
	Rows *input = join_compute(from, builder->inputs);
	int key_count = list_length(builder->keys);
	Step *step = step_create(STEP_AGGREGATE, NIL,
							 packing_lay_out(list_copy_head(builder->state, key_count),
											 builder->accumulators, &groups->values));
	bool looks_up_groups;
	bool materializes_input = false;

	step->key_count = key_count;
	step->accumulators = builder->accumulators;
	step->has_key = true;
	step->key = row_first_columns(key_count);
	step->is_single = key_count == 0;

	looks_up_groups = step_may_rescan(step) && key_count > 0;
	if (builder->has_opaque)
		materializes_input = step_stored_in(input->step) == NULL;
	else if (looks_up_groups)
		materializes_input =
			!lookups_are_possible(input->step, list_truncate(step_vars(input->step, 0), key_count));
	if (materializes_input)
		input = rows_materialized(from->level, input);
	else if (looks_up_groups)
		input = rows_for_lookups(from->level, input);
	step->inputs = list_make1(input->step);
	groups->rows = rows_of(from->level, step);
}

Groups *
groups_compile(const InnerJoin *from, List *keys, List *calls)
{
	Builder builder = {.level = from->level};
	Groups *groups = palloc0(sizeof(Groups));

	add_keys(&builder, keys, NULL);
	groups->keys = builder.keys;
	foreach_node(Aggref, call, calls)
		groups->results = lappend(groups->results, compile_call(&builder, call));
	make_step(groups, &builder, from);
	return groups;
}

/*
 * Compile one call that is not opaque, DISTINCT aside, for groups that only gain rows.  Returns its
 * result.  Position 0 is the count of the group's rows, and *accumulators gets those after it.
 *
 * Totals store these by their kinds and their order, so neither may change.
 */
Node *
accumulators_of_call(const Aggref *call, List **accumulators, List **inputs)
{
	Builder builder = {.only_grows = true};
	Aggref plain = *call;
	Node *result;

	Assert(aggregate_rule(call) != RULE_OPAQUE);
	plain.aggdistinct = NIL;
	add_keys(&builder, NIL, NULL);
	result = compile_call(&builder, &plain);
	*accumulators = list_copy_tail(builder.accumulators, 1);
	*inputs = builder.inputs;
	return result;
}

/* The column of the groups that has one of their keys. */
Node *
groups_key_column(const Groups *groups, Node *key)
{
	return list_nth(groups->rows->columns, exprs_position(groups->keys, key));
}

/*
 * Group by some of the keys of finer groups, by merging their accumulators, which must be neither
 * opaque nor packed.  The results are theirs, and then those of further calls over their columns.
 */
Groups *
groups_coarsen(Level *level, const Groups *finer, List *keys, List *more_calls)
{
	Builder builder = {.level = level};
	Groups *groups = palloc0(sizeof(Groups));
	const Step *step = finer->rows->step;
	List *key_columns = NIL;
	List *own_vars = list_copy_head(finer->values, step->key_count); /* by the finer position */

	groups->keys = list_concat_unique(NIL, keys);
	foreach_ptr(Node, key, groups->keys)
		key_columns = lappend(key_columns, groups_key_column(finer, key));
	add_keys(&builder, key_columns, list_nth(finer->rows->columns, step->key_count));
	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		Accumulator own = *accumulator;
		Node *column = list_nth(finer->rows->columns, accumulator->column);

		Assert(own.kind != ACCUMULATE_OPAQUE && own.element == 0);
		own.merges = true;
		if (own.count > 0)
			own.count = list_nth_node(Var, own_vars, own.count)->varattno - 1;
		if (own.scales > 0)
			own.scales = list_nth_node(Var, own_vars, own.scales)->varattno - 1;
		own_vars = lappend(own_vars, own.kind == ACCUMULATE_MIXED ?
										 NULL :
										 state_var(&builder, accumulate(&builder, own, column)));
	}
	groups->results = (List *) expr_substitute((Node *) finer->results, own_vars);
	foreach_node(Aggref, call, more_calls)
		groups->results = lappend(groups->results, compile_call(&builder, call));
	make_step(groups, &builder, join_of(level, finer->rows));
	return groups;
}

/*
 * Project groups to some of their keys and then some results.  The level knows those by the Vars in
 * columns.
 */
Rows *
groups_project(Level *level, const Groups *groups, List *keys, List *results, List *columns)
{
	List *targets = NIL;

	foreach_ptr(Node, key, keys)
		targets = lappend(
			targets, copyObjectImpl(list_nth(groups->values, exprs_position(groups->keys, key))));
	targets = list_concat(targets, (List *) expr_substitute((Node *) results, groups->values));
	return rows_create(level, step_select(list_make1(groups->rows->step), NIL, targets), columns);
}

/*
 * Compile an aggregation whose rows have the keys and then the calls, known by the Vars in columns.
 */
Rows *
accumulators_compile(const InnerJoin *from, List *keys, List *calls, List *columns)
{
	Groups *groups = groups_compile(from, keys, calls);

	return groups_project(from->level, groups, keys, groups->results, columns);
}

/* Find the built-in aggregate of this name for exactly this type.  InvalidOid if there is none. */
Oid
aggregate_for_type(const char *name, Oid type)
{
	return LookupFuncName(list_make2(makeString("pg_catalog"), makeString(pstrdup(name))), 1, &type,
						  true);
}

/* A plain call, which is fit only to be accumulated or deparsed.  The argument may be NULL. */
Aggref *
make_aggregate(Oid function, Node *argument)
{
	Aggref *call = makeNode(Aggref);

	call->aggfnoid = function;
	call->aggtype = get_func_rettype(function);
	call->aggkind = AGGKIND_NORMAL;
	if (argument == NULL)
		return call;
	call->args = list_make1(makeTargetEntry((Expr *) argument, 1, NULL, false));
	call->aggargtypes = list_make1_oid(exprType(argument));
	if (IsPolymorphicType(call->aggtype))
		call->aggtype = exprType(argument);
	if (call->aggtype == exprType(argument))
		call->aggcollid = exprCollation(argument);
	return call;
}
