/*
 * Testing rows against a dataset's expectations.
 *
 * Every rule is tested and counted for every row, and null is a violation.  For a view, a row
 * with a negative weight takes back its counts and its place in quarantine, so that both describe
 * the view's present result.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "catalog/definition.h"
#include "catalog/expectation.h"
#include "catalog/quarantine.h"
#include "util/clock_text.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/query.h"
#include "util/role.h"
#include "util/row.h"
#include "util/value.h"
#include "util/walk.h"
#include "write/checker.h"
#include "write/entry.h"

/* One of the conditions that a rule joins with AND. */
typedef struct RulePart
{
	Bitmapset *columns; /* of the row, counted from 0 */
	ExprState *condition;
} RulePart;

typedef struct Rule
{
	Expectation *expectation;
	List *columns;
	Expr *expression;
	ExprState *condition;
	List *parts; /* NIL until a row has a column that is unknown */
	bool tests_deletes;
	bool is_broken; /* by the last row */
	int64 passed;
	int64 failed;
} Rule;

struct Checker
{
	const Dataset *dataset;
	const char *flow;
	TupleDesc desc;
	CheckMode mode;
	Tally *tally;
	List *rules;
	ExprContext *context;
	int shown;			/* how many of a row's columns are for people to see */
	Bitmapset *unknown; /* the columns that the next row has no value for */

	/* Rows for quarantine, each followed by its reasons and its weight. */
	Tuplestorestate *set_aside;
	TupleTableSlot *set_aside_row;
	Projection *to_record;
};

static void
forget_counts(const Dataset *dataset)
{
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
	{
		expectation->passed = expectation->failed = 0;
		expectation_save(expectation);
	}
}

/* Forget a dataset's counts and quarantine. */
void
expectations_restart(const Dataset *dataset)
{
	forget_counts(dataset);
	(void) quarantine_clear(dataset->id);
}

static bool
is_result_row(Quarantined *entry, void *arg)
{
	return entry->origin == NULL;
}

/* A stream's row on which the flow of totals failed is not counted again, and has no other copy. */
static void
begin_recount(const Dataset *dataset)
{
	if (dataset->kind != DATASET_TOTALS)
	{
		expectations_restart(dataset);
		return;
	}
	forget_counts(dataset);
	(void) quarantine_visit(dataset->id, is_result_row, NULL);
}

static void
begin_setting_aside(Checker *checker)
{
	TupleDesc desc = columns_extend(checker->desc, 2);

	TupleDescInitEntry(desc, desc->natts - 1, NULL, TEXTARRAYOID, -1, 0);
	TupleDescInitEntry(desc, desc->natts, NULL, INT8OID, -1, 0);
	checker->set_aside = tuplestore_begin_heap(false, false, work_mem);
	checker->set_aside_row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
}

/*
 * Load a dataset's expectations, for rows of this shape.  The caller holds the dataset's lock and
 * acts as its owner.  The tally may be NULL.
 */
Checker *
checker_begin(const Dataset *dataset, const char *flow, TupleDesc row, CheckMode mode, Tally *tally)
{
	Checker *checker = palloc0(sizeof(Checker));

	checker->dataset = dataset;
	checker->flow = flow;
	checker->desc = row;
	checker->shown = row->natts;
	checker->mode = mode;
	checker->tally = tally ? tally : palloc0(sizeof(Tally));
	if (mode == CHECK_RECOUNT)
		begin_recount(dataset);
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
	{
		Query *stored = definition_load(expectation->definition);
		Expr *condition = linitial(expressions_bind(stored, row, dataset->relid));
		Rule *rule = palloc0(sizeof(Rule));

		rule->expectation = expectation;
		rule->columns = expressions_columns(stored);
		rule->expression = condition;
		rule->condition =
			ExecInitQual(list_make1(expression_planner(clock_text_instrument(condition))), NULL);
		checker->rules = lappend(checker->rules, rule);
		if (expectation->action == EXPECT_QUARANTINE && checker->set_aside == NULL &&
			(mode == CHECK_ADD || mode == CHECK_RECOUNT || mode == CHECK_AGAIN))
			begin_setting_aside(checker);
	}
	if (checker->rules != NIL)
		checker->context = CreateStandaloneExprContext();
	return checker;
}

bool
checker_has_expectations(const Checker *checker)
{
	return checker->rules != NIL;
}

/* Have deletes tested by the rules that read only these columns.  By default no rule tests them. */
void
checker_set_delete_columns(Checker *checker, List *names)
{
	foreach_ptr(Rule, rule, checker->rules)
	{
		rule->tests_deletes = true;
		foreach_ptr(char, column, rule->columns)
			rule->tests_deletes &= strings_contain(names, column);
	}
}

/* Keep so many of a row's last columns out of errors and records.  Quarantine still stores them. */
void
checker_hide_columns(Checker *checker, int count)
{
	checker->shown = checker->desc->natts - count;
}

/*
 * Say that the next row's nulls in the named columns stand for unknown values.  The parts of a rule
 * that read those are not tested.  Call in a short-lived memory context.
 */
void
checker_set_unchanged(Checker *checker, TupleTableSlot *row, List *names)
{
	foreach_ptr(char, name, names)
	{
		int column = name != NULL ? column_index(checker->desc, name) : -1;

		if (column >= 0 && slot_attisnull(row, column + 1))
			checker->unknown = bms_add_member(checker->unknown, column);
	}
}

/* Append a RulePart for each conjunct of the condition. */
static List *
split_condition(List *parts, Expr *condition)
{
	RulePart *part;

	if (is_andclause(condition))
	{
		foreach_ptr(Expr, argument, ((BoolExpr *) condition)->args)
			parts = split_condition(parts, argument);
		return parts;
	}
	part = palloc0(sizeof(RulePart));
	foreach_node(Var, var, pull_var_clause((Node *) condition, 0))
		part->columns = bms_add_member(part->columns, var->varattno - 1);
	part->condition = ExecInitQual(list_make1(expression_planner(condition)), NULL);
	return lappend(parts, part);
}

/* Does the row in the checker's context meet the rule, as far as can be told? */
static bool
meets(Checker *checker, Rule *rule, const Bitmapset *unknown)
{
	if (unknown == NULL)
		return ExecQualAndReset(rule->condition, checker->context);
	if (rule->parts == NIL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(checker));

		rule->parts = split_condition(NIL, rule->expression);
		MemoryContextSwitchTo(previous);
	}
	foreach_ptr(RulePart, part, rule->parts)
	{
		if (!bms_overlap(part->columns, unknown) &&
			!ExecQualAndReset(part->condition, checker->context))
			return false;
	}
	return true;
}

/* Return the names of all rules that the last row broke, or NIL if none asks for quarantine. */
List *
checker_quarantine_reasons(const Checker *checker)
{
	List *reasons = NIL;
	bool is_wanted = false;

	foreach_ptr(Rule, rule, checker->rules)
	{
		if (!rule->is_broken)
			continue;
		reasons = lappend(reasons, rule->expectation->name);
		is_wanted |= rule->expectation->action == EXPECT_QUARANTINE;
	}
	return is_wanted ? reasons : NIL;
}

/* Collect a row for quarantine, which checker_end() writes. */
static void
set_aside(Checker *checker, TupleTableSlot *row, int64 weight)
{
	TupleTableSlot *copy = checker->set_aside_row;
	int count = checker->desc->natts;

	row_store(copy, row, count);
	copy->tts_values[count] = strings_to_array(checker_quarantine_reasons(checker));
	copy->tts_values[count + 1] = Int64GetDatum(weight);
	copy->tts_isnull[count] = copy->tts_isnull[count + 1] = false;
	tuplestore_puttupleslot(checker->set_aside, copy);
}

static void
fail(const Checker *checker, const Rule *rule, TupleTableSlot *row)
{
	checker->tally->has_failed_expectation = true;
	ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
			errmsg("row of %s violates expectation \"%s\"", checker->dataset->name,
				   rule->expectation->name),
			errdetail("Failing row contains %s.", row_describe(row, checker->shown)),
			errhint("The condition is: %s", rule->expectation->condition),
			err_generic_string(PG_DIAG_CONSTRAINT_NAME, rule->expectation->name));
}

/* Test and count a row, and return whether it is to be kept.  Call in a short-lived context. */
bool
checker_passes(Checker *checker, TupleTableSlot *row, int64 weight, bool is_delete)
{
	bool is_dropped = false;
	bool is_quarantined = false;
	const Bitmapset *unknown = checker->unknown;

	checker->unknown = NULL;
	foreach_ptr(Rule, rule, checker->rules)
	{
		ExpectAction action = rule->expectation->action;

		rule->is_broken = false;
		if (is_delete && !rule->tests_deletes)
			continue;
		checker->context->ecxt_scantuple = row;
		if (meets(checker, rule, unknown))
		{
			rule->passed += weight;
			continue;
		}
		rule->is_broken = true;
		rule->failed += weight;
		if (action == EXPECT_FAIL && weight > 0 && checker->mode != CHECK_FILTER)
			fail(checker, rule, row);
		is_dropped |= action == EXPECT_DROP || action == EXPECT_QUARANTINE;
		is_quarantined |= action == EXPECT_QUARANTINE;
	}
	if (is_quarantined && checker->set_aside != NULL)
		set_aside(checker, row, weight);
	if (is_dropped && weight > 0)
		checker->tally->dropped += weight;
	return !is_dropped;
}

/* Give an entry the record of the columns that are for people to see. */
static void
add_record(Checker *checker, TupleTableSlot *row, Quarantined *entry)
{
	if (checker->to_record == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(checker));

		checker->to_record = entry_prepare_record(columns_first(checker->desc, checker->shown));
		MemoryContextSwitchTo(previous);
	}
	entry_add_record(entry, checker->to_record, row, checker->shown);
}

/* Make a quarantine entry without reasons or record.  Call after guc_use_portable_styles(). */
static Quarantined
begin_entry(const Checker *checker, TupleTableSlot *row)
{
	Quarantined entry = entry_of_row(row, checker->desc);

	entry.dataset_id = checker->dataset->id;
	entry.flow = pstrdup(checker->flow);
	return entry;
}

/* Make a row's quarantine entry, without reasons.  Its record lasts until the next call. */
Quarantined
checker_make_entry(Checker *checker, TupleTableSlot *row, bool has_record)
{
	int guc_level = NewGUCNestLevel();
	Quarantined entry;

	guc_use_portable_styles();
	entry = begin_entry(checker, row);
	if (has_record)
		add_record(checker, row, &entry);
	AtEOXact_GUC(false, guc_level);
	return entry;
}

static void
quarantine_row(TupleTableSlot *row, void *arg)
{
	Checker *checker = arg;
	int count = checker->desc->natts;
	Quarantined entry = begin_entry(checker, row);
	int64 weight = DatumGetInt64(row->tts_values[count + 1]);

	entry.reasons = strings_from_array(row->tts_values[count]);
	add_record(checker, row, &entry);
	for (; weight > 0; weight--)
		quarantine_add(&entry);
	for (; weight < 0; weight++)
		quarantine_remove_like(&entry);
}

static void
write_quarantine(Checker *checker)
{
	int guc_level = NewGUCNestLevel();

	guc_use_portable_styles();
	(void) sink_drain(checker->set_aside, checker->set_aside_row->tts_tupleDescriptor,
					  (RowSink){quarantine_row, checker});
	AtEOXact_GUC(false, guc_level);
}

/* Write the quarantined rows and the counts, if the mode calls for that. */
void
checker_end(Checker *checker)
{
	if (checker->set_aside != NULL)
	{
		if (tuplestore_tuple_count(checker->set_aside) > 0)
			write_quarantine(checker);
		tuplestore_end(checker->set_aside);
	}
	if (checker->mode != CHECK_ADD && checker->mode != CHECK_RECOUNT)
		return;
	foreach_ptr(Rule, rule, checker->rules)
	{
		if (rule->passed == 0 && rule->failed == 0)
			continue;
		rule->expectation->passed += rule->passed;
		rule->expectation->failed += rule->failed;
		expectation_save(rule->expectation);
	}
}
