/*
 * The plan of a streaming table whose query aggregates.
 *
 * Each arriving row is added to the accumulators of its group, by the rules that views have.  Those
 * are kept in a state table, and are the only copy, since the rows may be gone tomorrow.  The
 * dataset's own table is a "picture" of the state, which can be drawn again at any time.
 *
 * Unlike a view's, this state outlives its plan.  So each key and each aggregate has a name in the
 * catalog, and each aggregate has accumulators of its own, in columns that are named after it.
 * Nothing else of the plan may bear on what is stored.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "ivm/compile/accumulator.h"
#include "ivm/depend/fingerprint.h"
#include "ivm/step/inspect.h"
#include "ivm/step/packing.h"
#include "totals/shape.h"
#include "totals/tables.h"
#include "totals/totals.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/role.h"
#include "util/walk.h"

typedef struct Compilation
{
	const Dataset *dataset;
	const Shape *shape;
	Totals *totals;
	int key_count;
	List *inputs;
	List *shared_inputs; /* the same, with NULL for each that is a DISTINCT measure's own */
	List *accumulators;
	List *columns;		   /* a Var for each position */
	List *measure_results; /* for each measure */
	List *parts;		   /* the value of each of the shape's keys, calls and groupings */
} Compilation;

/* These are stored, in the names of columns. */
static const char *const accumulator_names[] = {
	[ACCUMULATE_COUNT] = "count",	  [ACCUMULATE_SUM] = "sum",
	[ACCUMULATE_FLOATS] = "floats",	  [ACCUMULATE_SQUARES] = "squares",
	[ACCUMULATE_EXTREME] = "extreme",
};

static Var *
add_column(Compilation *self, const char *name, Oid type, Oid collation)
{
	self->totals->names = lappend(self->totals->names, pstrdup(name));
	self->columns = lappend(self->columns, makeVar(1, (AttrNumber) (list_length(self->columns) + 1),
												   type, -1, collation, 0));
	return llast(self->columns);
}

static int
add_input(Compilation *self, Node *value, bool is_shared)
{
	int known = is_shared ? exprs_position(self->shared_inputs, value) : -1;

	if (known >= 0)
		return known;
	self->inputs = lappend(self->inputs, value);
	self->shared_inputs = lappend(self->shared_inputs, is_shared ? value : NULL);
	return list_length(self->inputs) - 1;
}

static Node *
relabel(Node *value, Oid type, int32 typmod)
{
	return applyRelabelType(value, type, typmod, exprCollation(value), COERCE_IMPLICIT_CAST, -1,
							false);
}

/* A value as it is stored: without the domain or the length that a migration may change. */
static Node *
as_stored(Node *value)
{
	return relabel(value, getBaseType(exprType(value)), -1);
}

static Node *
add_key(Compilation *self, const char *name, Node *key)
{
	Node *stored = as_stored(key);

	(void) add_input(self, stored, false);
	self->key_count++;
	return relabel((Node *) add_column(self, name, exprType(stored), exprCollation(key)),
				   exprType(key), exprTypmod(key));
}

/* A key's bit in the number of a grouping set goes by its name, and so survives a new order. */
static int
key_bit(const Compilation *self, int key)
{
	const char *name = list_nth(self->dataset->totals_names, key);

	return 1 << (pg_strtoint32(name + strlen(KEY_PREFIX)) - 1);
}

static void
add_keys(Compilation *self)
{
	Totals *totals = self->totals;

	foreach_ptr(Node, key, self->shape->keys)
		self->parts =
			lappend(self->parts,
					add_key(self, list_nth(self->dataset->totals_names, self->key_count), key));
	totals->has_empty_set = self->key_count == 0;
	totals->sets = self->shape->sets;
	if (totals->sets == NIL)
		return;

	/* The adder fills in this key, once for each set. */
	(void) add_key(self, SETS_NAME, make_int4(0));
	foreach_ptr(Bitmapset, set, totals->sets)
	{
		int number = 0;

		for (int key = -1; (key = bms_next_member(set, key)) >= 0;)
			number |= key_bit(self, key);
		totals->set_numbers = lappend_int(totals->set_numbers, number);
		totals->has_empty_set |= number == 0;
	}
}

/* Rows are counted by an input of their own, which is null in those that only carry a value. */
static void
add_row_count(Compilation *self)
{
	Accumulator *rows = palloc(sizeof(Accumulator));

	*rows = (Accumulator){.kind = ACCUMULATE_ROWS,
						  .input = add_input(self, makeBoolConst(true, false), false),
						  .type = INT8OID,
						  .column = self->key_count};
	self->accumulators = list_make1(rows);
	(void) add_column(self, ROWS_NAME, INT8OID, InvalidOid);
}

/* Add the accumulators of an aggregate, and return its result. */
static Node *
add_measure(Compilation *self, const char *name, const Aggref *call)
{
	Measure *measure = palloc(sizeof(Measure));
	bool is_distinct = call->aggdistinct != NIL;
	List *own_columns = list_make1(list_nth(self->columns, self->key_count));
	List *accumulators;
	List *arguments;
	List *inputs = NIL;
	Node *result = accumulators_of_call(call, &accumulators, &arguments);

	if (accumulators == NIL)
		return expr_substitute(result, own_columns);
	*measure = (Measure){pstrdup(name), list_length(self->columns), list_length(accumulators),
						 .value = -1};
	foreach_ptr(Node, argument, arguments)
		inputs = lappend_int(inputs, add_input(self, argument, !is_distinct));
	if (is_distinct)
	{
		measure->value = add_input(self, as_stored(aggregate_argument(call)), false);
		measure->inputs = bms_make_singleton(measure->value);
		foreach_int(input, inputs)
			measure->inputs = bms_add_member(measure->inputs, input);
	}
	foreach_ptr(Accumulator, accumulator, accumulators)
	{
		accumulator->input = list_nth_int(inputs, accumulator->input);
		accumulator->column = list_length(self->columns);
		if (accumulator->count > 0)
			accumulator->count += measure->first - 1;
		own_columns = lappend(
			own_columns, add_column(self,
									psprintf("%s_%s_%d", name, accumulator_names[accumulator->kind],
											 list_length(own_columns)),
									accumulator->type, accumulator->collation));
	}
	self->accumulators = list_concat(self->accumulators, accumulators);
	self->totals->measures = lappend(self->totals->measures, measure);
	self->measure_results = lappend(self->measure_results, expr_substitute(result, own_columns));
	return llast(self->measure_results);
}

/* An aggregate that appears several times has one name. */
static Node *
compile_call(Compilation *self, const char *name, const Aggref *call)
{
	foreach_ptr(Measure, measure, self->totals->measures)
	{
		if (strcmp(measure->name, name) == 0)
			return list_nth(self->measure_results, foreach_current_index(measure));
	}
	return add_measure(self, name, call);
}

/* GROUPING() has a bit for each of its arguments that the group's set lacks. */
static Node *
compile_grouping(const Compilation *self, const GroupingFunc *function)
{
	Node *value = make_int4(0);

	if (self->totals->sets == NIL)
		return value;
	foreach_int(reference, function->refs)
	{
		Node *bit =
			make_call(F_INT4AND,
					  list_make2(list_nth(self->columns, self->key_count - 1),
								 make_int4(key_bit(self, shape_find_key(self->shape, reference)))));
		Node *is_lacking = make_call(F_INT4EQ, list_make2(bit, make_int4(0)));

		value =
			make_call(F_INT4PL, list_make2(make_call(F_INT4MUL, list_make2(value, make_int4(2))),
										   make_case(is_lacking, make_int4(1), make_int4(0))));
	}
	return value;
}

/*
 * A test that the group knows all the measures that an expression reads; or NULL if it reads none.
 * Without it, coalesce() and its kind would make an unknown measure look like an empty one.
 */
static Node *
test_known(const Compilation *self, Node *node)
{
	List *tests = NIL;

	foreach_ptr(Measure, measure, self->totals->measures)
	{
		List *own = measure_columns(measure, self->columns);

		if (vars_read(own, node) != NIL)
			tests = lappend(tests, make_null_test(linitial(own), IS_NOT_NULL));
	}
	return tests == NIL ? NULL : (Node *) make_ands_explicit(tests);
}

/* An output that reads an unknown measure is null, and a condition that does hides no group. */
static void
compile_results(const Compilation *self)
{
	Totals *totals = self->totals;

	foreach_ptr(Node, output, (List *) expr_substitute((Node *) self->shape->outputs, self->parts))
	{
		Node *is_known = IsA(output, Var) ? NULL : test_known(self, output);

		totals->outputs =
			lappend(totals->outputs, is_known ? make_case(is_known, output, NULL) : output);
	}
	foreach_ptr(Node, condition,
				(List *) expr_substitute((Node *) self->shape->conditions, self->parts))
	{
		Node *is_known = test_known(self, condition);

		totals->conditions = lappend(
			totals->conditions,
			is_known ? make_case(is_known, condition, makeBoolConst(true, false)) : condition);
	}
}

/* The table's rows are found by the outputs that are keys, if those are all of the keys. */
static ViewPlan *
plan_picture(const Compilation *self, const Query *query, List *expectations)
{
	ViewPlan *picture = palloc0(sizeof(ViewPlan));
	Step *root = step_create(STEP_SELECT, NIL, self->totals->outputs);
	const Fingerprint *fingerprint =
		fingerprint_take(lcons(copyObjectImpl(query), list_copy(expectations)));

	root->has_key = true;
	foreach_ptr(Node, key, list_copy_head(self->parts, list_length(self->shape->keys)))
	{
		int output = exprs_position(self->totals->outputs, key);

		root->has_key &= output >= 0;
		root->key = list_append_unique_int(root->key, output);
	}
	picture->root = root;
	picture->result = query_result_desc(query);
	picture->signature = psprintf("%u/" UINT64_FORMAT, string_checksum(fingerprint->outline.data),
								  fingerprint->details);
	return picture;
}

static void
check_expectations(const Dataset *dataset, List *expectations)
{
	char *why = inspect_why_unstable((Node *) expectations);

	if (why != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot keep an expectation on the totals of %s, because %s", dataset->name,
					   why),
				errhint("Put it on the table that they are made from, or on a view of them."));
}

/*
 * Plan the query under the names that the dataset has for its keys and aggregates.  expectations
 * lists their stored conditions.  This does not look at the state, which may be missing.
 */
Totals *
totals_compile(const Dataset *dataset, const Query *query, List *expectations)
{
	const Shape *shape = shape_take(query);
	Totals *totals = palloc0(sizeof(Totals));
	Compilation self = {dataset, shape, totals};

	if (list_length(dataset->totals_names) !=
		list_length(shape->keys) + (shape->sets != NIL) + list_length(shape->calls))
		tables_refuse(dataset, "its query no longer has the keys and aggregates that were stored");
	check_expectations(dataset, expectations);
	add_keys(&self);
	add_row_count(&self);
	foreach_node(Aggref, call, shape->calls)
	{
		char *name = list_nth(dataset->totals_names, self.key_count + foreach_current_index(call));

		self.parts = lappend(self.parts, compile_call(&self, name, call));
	}
	if (list_length(self.accumulators) > MAX_UNPACKED)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s has too many aggregates", dataset->name),
				errdetail("They need %d accumulators, and a group has room for %d.",
						  list_length(self.accumulators), MAX_UNPACKED),
				errhint("Share them out among several streaming tables."));
	foreach_node(GroupingFunc, function, shape->groupings)
		self.parts = lappend(self.parts, compile_grouping(&self, function));
	compile_results(&self);

	totals->step = step_create(
		STEP_AGGREGATE, list_make1(step_create(STEP_SELECT, NIL, self.inputs)), self.columns);
	totals->step->key_count = self.key_count;
	totals->step->accumulators = self.accumulators;
	totals->picture = plan_picture(&self, query, expectations);
	totals->description = shape_describe(shape);
	totals->rows = shape_to_rows(shape, self.inputs);
	return totals;
}

/* Does the table hold just what this plan makes of the state?  If not, it has to be drawn anew. */
bool
totals_are_shown(const Dataset *dataset, const Totals *totals)
{
	return string_equal(dataset->signature, totals->picture->signature) &&
		   dataset->totals_unfilled == NIL;
}

/* Is the output of this name computed from the keys alone? */
bool
totals_column_is_key(const Totals *totals, const char *name)
{
	return expr_reads_only(list_nth(totals->outputs, column_index(totals->picture->result, name)),
						   list_copy_head(step_vars(totals->step, 0), totals->step->key_count));
}

/* The names of the outputs that read a measure which the old groups have yet to get. */
List *
totals_unfilled_outputs(const Dataset *dataset, const Totals *totals)
{
	List *unfilled = NIL;
	List *outputs = NIL;

	foreach_ptr(Measure, measure, totals->measures)
	{
		if (strings_contain(dataset->totals_unfilled, measure->name))
			unfilled = list_concat(unfilled, measure_columns(measure, step_vars(totals->step, 0)));
	}
	foreach_ptr(Node, output, totals->outputs)
	{
		if (vars_read(unfilled, output) != NIL)
			outputs = lappend(outputs, list_nth(column_names(totals->picture->result),
												foreach_current_index(output)));
	}
	return outputs;
}

void
totals_explain(StringInfo out, const Dataset *dataset, const Totals *totals)
{
	List *waiting = totals_unfilled_outputs(dataset, totals);

	appendStringInfo(out, "%s [the only copy is in %s.%s]", totals->description, INTERNAL_SCHEMA,
					 tables_name(dataset, NULL));
	if (waiting != NIL)
		appendStringInfo(out, "\n  the next refresh fills (%s) where the source still has the rows",
						 names_join(waiting));
}
