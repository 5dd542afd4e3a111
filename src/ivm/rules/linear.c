/*
 * The deltas of linear steps, through which weights simply pass.
 *
 * In a join, each changed input's delta meets the new rows of the inputs before it and the old rows
 * of those after.  Old is new less the delta.  Saying that in two terms leaves the planner plain
 * joins, which it can drive from a delta through indexes.
 */
#include "postgres.h"

#include "ivm/rules/ranges.h"
#include "ivm/rules/reduce.h"
#include "ivm/rules/rules.h"
#include "ivm/step/band.h"
#include "ivm/step/sql.h"
#include "util/compat.h"

/* A join's terms double with each input whose old rows are spelled out as two terms. */
#define MAX_SPLIT_INPUTS 5

typedef struct Terms
{
	Pass *pass;
	const Step *step;
	Delta *delta;
	Bitmapset *changed;
	InputForm *forms;
	Bitmapset *near;  /* the inputs whose present rows are read as INPUT_NEAR */
	bool meets_all;	  /* the input whose delta they have is one row that all the others meet */
	const Band *band; /* of that input, if it has one */
} Terms;

static InputForm
present_form(const Terms *terms, int input)
{
	return bms_is_member(input, terms->near) ? INPUT_NEAR : INPUT_NEW;
}

/* Pass the terms in which the inputs from the given one on have their old rows. */
static void
run_terms(const Terms *terms, int input, int splits)
{
	InputForm *forms = terms->forms;

	if (input == list_length(terms->step->inputs))
	{
		char *sql = sql_for_term(terms->step, forms, terms->band ? terms->band->condition : NULL);

		if (terms->meets_all)
			(void) pass_lookup(terms->pass, terms->step, sql, terms->delta->desc,
							   delta_sink(terms->delta));
		else
			(void) pass_query(terms->pass, sql, terms->delta->desc, delta_sink(terms->delta));
		return;
	}
	forms[input] = present_form(terms, input);
	if (bms_is_member(input, terms->changed) &&
		((Step *) list_nth(terms->step->inputs, input))->is_single)
		forms[input] = INPUT_BEFORE;
	else if (bms_is_member(input, terms->changed))
	{
		if (splits < MAX_SPLIT_INPUTS)
			run_terms(terms, input + 1, splits + 1);
		forms[input] = splits++ < MAX_SPLIT_INPUTS ? INPUT_UNDO : INPUT_OLD;
	}
	run_terms(terms, input + 1, splits);
}

/* A threshold that is or was null has passed all rows. */
static const Band *
usable_band(const Terms *terms, int input)
{
	foreach_ptr(Band, band, terms->step->bands)
	{
		if (band->input == input &&
			pass_query(terms->pass, band->check, CreateTemplateTupleDesc(0), sink_to_nowhere()) > 0)
			return band;
	}
	return NULL;
}

/* Returns tuplestores, for the caller to free. */
static List *
fetch_near_rows(Terms *terms, int input, const Delta *changes)
{
	List *stores = NIL;

	terms->near = NULL;
	for (int i = 0; i < list_length(terms->step->inputs); i++)
	{
		Tuplestorestate *rows = ranges_fetch(terms->pass, terms->step, changes, input, i);

		if (rows == NULL)
			continue;
		stores = lappend(stores, rows);
		terms->near = bms_add_member(terms->near, i);
	}
	return stores;
}

/* Pass the terms that have this input's delta, of which reduced is the useful part, or NULL. */
static void
run_terms_of(Terms *terms, int input, const Delta *reduced)
{
	const Step *changed = list_nth(terms->step->inputs, input);
	const char *was_partial = terms->pass->why_partial;
	int64 rows_before = tuplestore_tuple_count(terms->delta->rows);
	List *near =
		fetch_near_rows(terms, input, reduced ? reduced : pass_delta(terms->pass, changed));

	for (int i = 0; i <= input; i++)
		terms->forms[i] = i < input ? present_form(terms, i) : INPUT_DELTA;
	terms->meets_all = changed->is_single && list_length(terms->step->inputs) > 1;
	terms->band = usable_band(terms, input);
	run_terms(terms, input + 1, 0);
	foreach_ptr(Tuplestorestate, rows, near)
		tuplestore_end(rows);
	if (!terms->meets_all || terms->band != NULL ||
		(terms->pass->why_partial == was_partial &&
		 tuplestore_tuple_count(terms->delta->rows) - rows_before <= (int64) 2 * MANY_ROWS))
		return;

	/* No index would have helped. */
	terms->pass->why_partial = was_partial;
	pass_was_partial(terms->pass, terms->step,
					 psprintf("all of its rows depend on step %d", changed->number + 1));
}

void
select_delta(Pass *pass, const Step *step, Delta *delta)
{
	Terms terms = {pass, step, delta,
				   .forms = palloc0(sizeof(InputForm) * list_length(step->inputs))};
	List *reduced = NIL;

	foreach_ptr(Step, input, step->inputs)
	{
		if (!delta_is_empty(pass_netted_delta(pass, input)))
			terms.changed = bms_add_member(terms.changed, foreach_current_index(input));
	}
	for (int input = -1; (input = bms_next_member(terms.changed, input)) >= 0;)
		reduced = lappend(reduced, delta_reduce(pass, step, terms.changed, input));
	for (int i = 0, input = -1; (input = bms_next_member(terms.changed, input)) >= 0; i++)
		run_terms_of(&terms, input, list_nth(reduced, i));
	foreach_ptr(Delta, rows, reduced)
	{
		if (rows != NULL)
			tuplestore_end(rows->rows);
	}
}

void
expand_delta(Pass *pass, const Step *step, Delta *delta)
{
	if (!delta_is_empty(pass_netted_delta(pass, linitial(step->inputs))))
		(void) pass_query(pass, sql_for_expansion(step, INPUT_DELTA), delta->desc,
						  delta_sink(delta));
}

void
union_delta(const Pass *pass, const Step *step, Delta *delta)
{
	foreach_ptr(Step, input, step->inputs)
		delta_read(pass_delta(pass, input), delta_sink(delta));
}
