/*
 * Compiling aggregates to accumulators.
 *
 * A grouped query becomes three steps: one that computes the keys and the aggregates' arguments,
 * one that accumulates them, and one that computes the query's outputs and HAVING from the
 * accumulators.  Those outputs are to have the very bytes that the server's aggregates give.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtree.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ivm/aggregate.h"
#include "util/compat.h"
#include "util/row.h"

typedef struct Builder
{
	List *keys;
	List *inputs; /* the keys, and then the arguments */
	List *accumulators;
	List *state; /* a Var for each key and each accumulator */
	const char *why;
} Builder;

/* Do all values of a numeric expression have one scale? */
static bool
has_fixed_scale(Node *node)
{
	if (exprTypmod(node) >= 0 || IsA(node, Const))
		return true;
	if (IsA(node, FuncExpr))
	{
		Oid function = ((FuncExpr *) node)->funcid;

		return function == F_NUMERIC_INT2 || function == F_NUMERIC_INT4 ||
			   function == F_NUMERIC_INT8;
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
static bool
has_one_image(Node *key)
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

static int
position_of(List **list, Node *node)
{
	foreach_ptr(Node, member, *list)
	{
		if (equal(member, node))
			return foreach_current_index(member);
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

/* Returns the accumulator's column in the state.  The argument may be NULL. */
static int
accumulate(Builder *builder, Accumulator wanted, Node *argument)
{
	Accumulator *added;

	wanted.input = argument ? position_of(&builder->inputs, argument) : -1;
	foreach_ptr(Accumulator, known, builder->accumulators)
	{
		if (known->kind == wanted.kind && known->input == wanted.input &&
			known->function == wanted.function)
			return list_length(builder->keys) + foreach_current_index(known);
	}
	added = palloc(sizeof(Accumulator));
	*added = wanted;
	builder->accumulators = lappend(builder->accumulators, added);
	add_state_column(builder, wanted.type, -1,
					 wanted.kind == ACCUMULATE_EXTREME ? exprCollation(argument) : InvalidOid);
	return list_length(builder->state) - 1;
}

static Node *
state_var(const Builder *builder, int column)
{
	return copyObjectImpl(list_nth(builder->state, column));
}

static int
count_column(Builder *builder, Node *argument)
{
	return accumulate(
		builder,
		(Accumulator){.kind = argument ? ACCUMULATE_COUNT : ACCUMULATE_ROWS, .type = INT8OID},
		argument);
}

static Node *
cast_to(Node *value, Oid type)
{
	return coerce_to_target_type(NULL, value, exprType(value), type, -1, COERCION_EXPLICIT,
								 COERCE_EXPLICIT_CAST, -1);
}

static Node *
sum_of(Builder *builder, Node *argument)
{
	Oid type = exprType(argument);
	Accumulator sum = {.kind = ACCUMULATE_SUM,
					   .count = count_column(builder, argument),
					   .scales = -1};

	sum.type = type == INT2OID || type == INT4OID ? INT8OID : type == INT8OID ? NUMERICOID : type;
	if (type == NUMERICOID && !has_fixed_scale(argument))
		sum.scales = accumulate(
			builder, (Accumulator){.kind = ACCUMULATE_SCALES, .type = INT8ARRAYOID}, argument);
	return state_var(builder, accumulate(builder, sum, argument));
}

/* The server divides just so.  With no values the sum is null, and so is this. */
static Node *
average_of(Builder *builder, Node *argument, Oid type)
{
	Node *value = type == FLOAT8OID ? cast_to(argument, type) : argument;
	Node *sum = cast_to(sum_of(builder, value), type);
	Node *count = cast_to(state_var(builder, count_column(builder, value)),
						  type == NUMERICOID ? NUMERICOID : FLOAT8OID);
	Oid divide = type == NUMERICOID ? F_NUMERIC_DIV :
				 type == FLOAT8OID	? F_FLOAT8DIV :
									  F_INTERVAL_DIV;

	return (Node *) makeFuncExpr(divide, type, list_make2(sum, count), InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

/* All of our accumulators pass over nulls, so FILTER can turn rows into those. */
static Node *
only_when(Expr *condition, Node *value)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	if (condition == NULL)
		return value;
	when->expr = condition;
	when->result = value ? (Expr *) value : (Expr *) makeBoolConst(true, false);
	choice->casetype = exprType((Node *) when->result);
	choice->casecollid = exprCollation((Node *) when->result);
	choice->args = list_make1(when);
	choice->defresult = (Expr *) makeNullConst(choice->casetype, exprTypmod((Node *) when->result),
											   choice->casecollid);
	return (Node *) choice;
}

static Oid
sort_operator_of(Oid aggregate)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(aggregate));

	return ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop;
}

/* The aggregate's result as an expression over the state; NULL if it cannot be had so. */
static Node *
compile_call(Builder *builder, const Aggref *call)
{
	const char *name = get_func_name(call->aggfnoid);
	bool is_builtin = call->aggfnoid < FirstGenbkiObjectId;
	Node *argument = call->args ? (Node *) linitial_node(TargetEntry, call->args)->expr : NULL;
	Oid sort_operator = sort_operator_of(call->aggfnoid);

	if (call->aggdistinct != NIL || call->aggorder != NIL || list_length(call->args) > 1)
		return NULL;
	if (argument != NULL && exprType(argument) == UNKNOWNOID)
		argument = cast_to(argument, TEXTOID);
	argument = only_when(call->aggfilter, argument);

	if (is_builtin && strcmp(name, "count") == 0)
		return state_var(builder, count_column(builder, argument));
	if (is_builtin && strcmp(name, "sum") == 0)
		return sum_of(builder, argument);
	if (is_builtin && strcmp(name, "avg") == 0)
		return average_of(builder, argument, call->aggtype);
	if (OidIsValid(sort_operator) && argument != NULL &&
		getBaseType(exprType(argument)) == call->aggtype)
		return state_var(builder, accumulate(builder,
											 (Accumulator){.kind = ACCUMULATE_EXTREME,
														   .type = call->aggtype,
														   .count = count_column(builder, argument),
														   .function = call->aggfnoid,
														   .sort_operator = sort_operator},
											 argument));
	return NULL;
}

/* A column that depends on a grouped primary key may be used ungrouped.  Group by it too. */
static bool
add_dependent_keys(Node *node, List **keys)
{
	if (node == NULL || IsA(node, Aggref) || list_member(*keys, node))
		return false;
	if (IsA(node, Var))
		*keys = lappend(*keys, node);
	return expression_tree_walker(node, add_dependent_keys, keys);
}

static Node *
read_from_state(Node *node, Builder *builder)
{
	Node *result;

	if (node == NULL || IsA(node, Const))
		return node;
	if (list_member(builder->keys, node))
		return state_var(builder, position_of(&builder->keys, node));
	if (IsA(node, GroupingFunc))
		return (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), 0, false, true);
	if (!IsA(node, Aggref))
		return expression_tree_mutator(node, read_from_state, builder);
	if ((result = compile_call(builder, (Aggref *) node)) != NULL)
		return result;
	builder->why =
		psprintf("it has the aggregate %s(%s)", get_func_name(((Aggref *) node)->aggfnoid),
				 ((Aggref *) node)->aggdistinct ? "DISTINCT ..." :
				 ((Aggref *) node)->aggorder	? "... ORDER BY ..." :
												  "");
	return node;
}

static void
add_keys(Builder *builder, const Grouping *grouping)
{
	bool may_mix = false;

	builder->keys = list_copy(grouping->keys);
	(void) add_dependent_keys((Node *) list_make2(grouping->targets, grouping->having),
							  &builder->keys);
	builder->inputs = list_copy(builder->keys);
	foreach_ptr(Node, key, builder->keys)
	{
		if (!type_can_match_by_value(exprType(key)))
			builder->why =
				psprintf("its groups have a column of type %s, which has no hash function",
						 format_type_be(exprType(key)));
		add_state_column(builder, exprType(key), exprTypmod(key), exprCollation(key));
		may_mix |= !has_one_image(key);
	}
	(void) count_column(builder, NULL);
	if (may_mix)
		(void) accumulate(builder, (Accumulator){.kind = ACCUMULATE_MIXED, .type = BOOLOID}, NULL);
}

/* from is a SELECT step without targets.  Returns NULL, and why, if accumulating cannot do. */
Step *
aggregate_compile(const Step *from, const Grouping *grouping, const char **why)
{
	Builder builder = {0};
	List *targets;
	List *having;
	Step *input;
	Step *step;

	add_keys(&builder, grouping);
	targets = (List *) read_from_state((Node *) grouping->targets, &builder);
	having = (List *) read_from_state((Node *) grouping->having, &builder);
	input = step_select(from->inputs, from->functions, from->width, from->quals, builder.inputs);
	if (!step_is_storable(input))
		builder.why = "it groups or aggregates an anonymous record";
	if (Max(list_length(builder.state), list_length(builder.inputs)) > MaxHeapAttributeNumber)
		builder.why = "its groups have more columns than a table can";
	if (builder.why != NULL)
	{
		*why = builder.why;
		return NULL;
	}

	step = step_create(STEP_AGGREGATE, list_make1(input), builder.state);
	step->key_count = list_length(builder.keys);
	step->accumulators = builder.accumulators;
	step->has_key = true;
	step->key = row_first_columns(list_length(grouping->keys));
	return step_select(list_make1(step), NIL, step->desc->natts, having, targets);
}

/* Can ordinary deletes leave a group that has to be computed again from its rows? */
bool
aggregate_may_rescan(const Step *step)
{
	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		if (accumulator->kind == ACCUMULATE_EXTREME ||
			(accumulator->kind == ACCUMULATE_SUM &&
			 (accumulator->type == FLOAT4OID || accumulator->type == FLOAT8OID)))
			return true;
	}
	return false;
}
