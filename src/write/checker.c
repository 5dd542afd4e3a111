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
#include "utils/fmgrprotos.h"

#include "catalog/definition.h"
#include "catalog/expectation.h"
#include "catalog/quarantine.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/query.h"
#include "util/role.h"
#include "util/row.h"
#include "util/value.h"
#include "util/walk.h"
#include "write/checker.h"
#include "write/terms.h"

typedef struct Rule
{
	Expectation *expectation;
	List *columns;
	ExprState *condition;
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

	/* Rows for quarantine, each followed by its reasons and its weight. */
	Tuplestorestate *set_aside;
	TupleTableSlot *set_aside_row;
	Projection *to_record;
};

typedef struct Recording
{
	Projection *to_record;
	TupleTableSlot *row;
	Datum record;
} Recording;

/* Forget a dataset's counts and quarantine. */
void
expectations_restart(const Dataset *dataset)
{
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
	{
		expectation->passed = expectation->failed = 0;
		expectation_save(expectation);
	}
	(void) quarantine_clear(dataset->id);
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

/* The caller holds the dataset's lock and acts as its owner.  The tally may be NULL. */
Checker *
checker_begin(const Dataset *dataset, const char *flow, TupleDesc row, CheckMode mode, Tally *tally)
{
	Checker *checker = palloc0(sizeof(Checker));

	checker->dataset = dataset;
	checker->flow = flow;
	checker->desc = row;
	checker->mode = mode;
	checker->tally = tally ? tally : palloc0(sizeof(Tally));
	if (mode == CHECK_RECOUNT)
		expectations_restart(dataset);
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
	{
		Query *stored = definition_load(expectation->definition);
		Expr *condition = linitial(terms_bind(stored, row, dataset->relid));
		Rule *rule = palloc0(sizeof(Rule));

		rule->expectation = expectation;
		rule->columns = terms_columns(stored);
		rule->condition = ExecInitQual(list_make1(expression_planner(condition)), NULL);
		checker->rules = lappend(checker->rules, rule);
		if (expectation->action == EXPECT_QUARANTINE && checker->set_aside == NULL &&
			(mode == CHECK_ADD || mode == CHECK_RECOUNT))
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

/* A delete is tested by the rules that read nothing but these columns; by default, by none. */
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

/* All the rules that the last row broke, if one of them asks for quarantine; else NIL. */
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
			errdetail("Failing row contains %s.", row_describe(row, checker->desc->natts)),
			errhint("The condition is: %s", rule->expectation->condition),
			err_generic_string(PG_DIAG_CONSTRAINT_NAME, rule->expectation->name));
}

/* Is the row to be kept?  Call in a short-lived memory context. */
bool
checker_passes(Checker *checker, TupleTableSlot *row, int64 weight, bool is_delete)
{
	bool is_dropped = false;
	bool is_quarantined = false;

	foreach_ptr(Rule, rule, checker->rules)
	{
		ExpectAction action = rule->expectation->action;

		rule->is_broken = false;
		if (is_delete && !rule->tests_deletes)
			continue;
		checker->context->ecxt_scantuple = row;
		if (ExecQualAndReset(rule->condition, checker->context))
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

static Projection *
record_projection(TupleDesc desc)
{
	List *values = NIL;
	List *terms;

	for (int i = 0; i < desc->natts; i++)
		values = lappend(values, column_var(desc, i));
	terms = list_make1(term_to_jsonb(values, column_names(desc)));
	return projection_create(terms, ExecTypeFromExprList(terms));
}

static void
make_record(void *arg)
{
	Recording *recording = arg;

	recording->record = projection_apply(recording->to_record, recording->row)->tts_values[0];
}

/* jsonb refuses some escapes that json allows.  Such a row is shown as strings. */
static Datum
record_of(const Checker *checker, TupleTableSlot *row, const Quarantined *entry)
{
	Recording recording = {checker->to_record, row};
	bool has_escapes = false;

	foreach_ptr(char, value, entry->values)
		has_escapes |= value != NULL && strstr(value, "\\u") != NULL;
	if (!has_escapes)
		make_record(&recording);
	else if (attempt(make_record, &recording) != NULL)
		return DirectFunctionCall2(jsonb_object_two_arg, strings_to_array(entry->names),
								   strings_to_array(entry->values));
	return recording.record;
}

static void
quarantine_row(TupleTableSlot *row, void *arg)
{
	Checker *checker = arg;
	int count = checker->desc->natts;
	Quarantined entry = {.dataset_id = checker->dataset->id, .flow = pstrdup(checker->flow)};
	int64 weight;

	slot_getallattrs(row);
	entry.reasons = strings_from_array(row->tts_values[count]);
	weight = DatumGetInt64(row->tts_values[count + 1]);
	entry.names = column_names(checker->desc);
	for (int i = 0; i < count; i++)
		entry.values =
			lappend(entry.values, row->tts_isnull[i] ?
									  NULL :
									  value_to_text(row->tts_values[i],
													TupleDescAttr(checker->desc, i)->atttypid));
	entry.record = record_of(checker, row, &entry);
	for (; weight > 0; weight--)
		quarantine_add(&entry);
	for (; weight < 0; weight++)
		quarantine_remove_like(&entry);
}

static void
write_quarantine(Checker *checker)
{
	int guc_level = NewGUCNestLevel();

	role_set_portable_styles();
	checker->to_record = record_projection(checker->desc);
	(void) sink_drain(checker->set_aside, checker->set_aside_row->tts_tupleDescriptor,
					  (RowSink){quarantine_row, checker});
	AtEOXact_GUC(false, guc_level);
}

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
