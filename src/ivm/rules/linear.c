/*
 * The deltas of linear steps, through which weights simply pass.
 *
 * A join is maintained as a delta join, by the product rule: d(A B) = dA B_old + A_new dB.
 *
 * So its delta has a join term for each changed input.  That input's delta meets the new rows of
 * the inputs before it and the old rows of those after.  Any order of the inputs gives the same
 * sum, so it is chosen for speed:
 *
 * - The largest comes first.  Its old rows are then never needed, so its delta can be streamed, and
 *   the items of a new order find in the orders' delta alone that they had no order before.
 * - Inputs of one row come last.  A change of one meets all rows, in a query of its own.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "capture/cursor.h"
#include "ivm/join/estimate.h"
#include "ivm/join/order.h"
#include "ivm/parallel/exchange.h"
#include "ivm/rules/rules.h"
#include "ivm/step/band.h"
#include "ivm/step/choice.h"
#include "ivm/step/expr.h"
#include "ivm/step/sql.h"
#include "util/compat.h"

/* A delta is streamed unnetted only if each of its rows is expected to lead to at most so many. */
#define MAX_STREAMED_FANOUT 4

typedef struct JoinTerms
{
	Pass *pass;
	const Step *step;
	Delta *delta;
	Joiner *joiner;
	JoinGraph *graph;
	Bitmapset *old_inputs; /* the changed inputs whose terms are still to come */
} JoinTerms;

/* Choose the input whose join term comes next: the largest, and those of one row last. */
static int
next_input(const JoinTerms *terms)
{
	int best = -1;
	double most_rows = 0;

	if (bms_get_singleton_member(terms->old_inputs, &best))
		return best;
	for (int i = -1; (i = bms_next_member(terms->old_inputs, i)) >= 0;)
	{
		const Step *input = list_nth(terms->step->inputs, i);
		double rows = input->is_single ? 0 : 1 + estimate_size(terms->pass, input)->scanned;

		if (best < 0 || (rows > 0 && (most_rows == 0 || choice(rows > most_rows))))
		{
			best = i;
			most_rows = rows;
		}
	}
	return best;
}

/*
 * Return the band of a one-row input, or NULL.  It is of no use if a threshold is or was null,
 * since that has passed all rows.
 */
static const Band *
usable_band(const JoinTerms *terms, int input)
{
	foreach_ptr(Band, band, terms->step->bands)
	{
		if (band->input == input &&
			pass_query(terms->pass, band->check, CreateTemplateTupleDesc(0), sink_to_nowhere()) > 0)
			return band;
	}
	return NULL;
}

/*
 * Run the join term of an input that has one row, as a query.  All rows of the others meet that
 * row, unless a band limits them.
 */
static void
run_join_term_of_single(const JoinTerms *terms, int input)
{
	Pass *pass = terms->pass;
	const Step *step = terms->step;
	InputForm *forms = palloc(sizeof(InputForm) * list_length(step->inputs));
	const char *was_partial = pass->why_partial;
	Statement statement = {.desc = terms->delta->desc, .sink = delta_sink(terms->delta)};
	const Band *band;

	foreach_ptr(Step, other, step->inputs)
	{
		int i = foreach_current_index(other);

		forms[i] = INPUT_NEW;
		if (i != input && !bms_is_member(i, terms->old_inputs))
			continue;
		Assert(other->is_single);
		forms[i] = i == input ? INPUT_DELTA : INPUT_BEFORE;
		(void) pass_netted_delta(pass, other);
	}
	band = usable_band(terms, input);
	statement.sql = sql_for_join_term(step, forms, band ? band->condition : NULL);
	pass_run_lookup(pass, step, 0, &statement);

	if (band != NULL ||
		(pass->why_partial == was_partial && statement.rows <= 2 * (uint64) MANY_ROWS))
		return;

	/* No index would have helped. */
	pass->why_partial = was_partial;
	pass_was_partial(pass, step,
					 psprintf("all of its rows depend on step %d",
							  ((Step *) list_nth(step->inputs, input))->number + 1));
}

/* A guess at the size of a delta that has not been computed. */
static double
logged_rows(const Pass *pass, const Step *step)
{
	double rows = 0;

	if (pass->deltas[step->number] != NULL)
		return (double) tuplestore_tuple_count(pass->deltas[step->number]->rows);
	if (step->kind == STEP_TABLE)
		return (double) backlog_rows(&cursor_of(pass->cursors, step->relid)->backlog);

	/* Both inputs of an outer join read its left side, so following them would double each time. */
	foreach_ptr(Step, input, step_operands(step))
	{
		if (pass->may_change[input->number])
			rows += logged_rows(pass, input);
	}
	return rows;
}

/* How many of so many logged rows are expected to pass the step's filter, if it is a table. */
static double
passing_rows(Pass *pass, const Step *step, double rows)
{
	if (step->kind != STEP_TABLE || pass->deltas[step->number] != NULL || rows < MANY_ROWS)
		return rows;
	return rows * estimate_size(pass, step)->rows / estimate_size(pass, step)->scanned;
}

/*
 * Run an input's join term, with a chain that gives these targets to the sink.  was_old says that
 * an earlier term may have read the input's old rows, and so have its netted delta in memory.
 */
static void
run_chain(const JoinTerms *terms, int input, List *targets, RowSink sink, bool was_old)
{
	const Step *driver = list_nth(terms->step->inputs, input);
	double rows = Max(logged_rows(terms->pass, driver), 1);
	double most_rows;
	ChainPlan plan = {terms->graph->join, input, graph_own_quals(terms->graph, input),
					  order_hops(terms->joiner, terms->graph, input, rows, &most_rows), targets};
	const RowSet *changes = was_old ? joiner_changes(terms->joiner, driver) : NULL;
	Exchange *exchange;

	foreach_ptr(Hop, hop, plan.hops)
		hop->reads_old_rows = bms_is_member(hop->operand, terms->old_inputs);
	Assert(!bms_is_member(input, terms->old_inputs));
	exchange = exchange_begin(terms->joiner, &plan, passing_rows(terms->pass, driver, rows), sink);

	/* Stream the delta unnetted only if rows that cancel would not multiply in the join. */
	if (changes != NULL)
		row_set_read(changes, exchange_input(exchange));
	else if (pass_can_stream(terms->pass, driver) && most_rows <= rows * MAX_STREAMED_FANOUT)
		pass_stream(terms->pass, driver, exchange_input(exchange));
	else
		delta_read(pass_netted_delta(terms->pass, driver), exchange_input(exchange));
	exchange_end(exchange);
}

/* As run_chain(), for targets with set-returning functions, which only a query can expand. */
static void
run_chain_with_sets(const JoinTerms *terms, int input, bool was_old)
{
	const Step *step = terms->step;
	List *columns = expr_vars((Node *) step->targets);
	Delta *joined = delta_create(ExecTypeFromExprList(columns));

	run_chain(terms, input, columns, delta_sink(joined), was_old);
	pass_name_rows(terms->pass, step, "joined", joined->rows, joined->desc);
	if (!delta_is_empty(joined))
		(void) pass_query(terms->pass,
						  psprintf("SELECT %s, w FROM %s %s", step->targets_sql,
								   sql_rows_name("joined", step),
								   sql_alias("i", lappend(sql_var_names(columns), "w"))),
						  terms->delta->desc, delta_sink(terms->delta));
	tuplestore_end(joined->rows);
}

static void
run_join_term(const JoinTerms *terms, int input, bool was_old)
{
	const Step *step = terms->step;

	if (((Step *) list_nth(step->inputs, input))->is_single && list_length(step->inputs) > 1)
		run_join_term_of_single(terms, input);
	else if (expression_returns_set((Node *) step->targets))
		run_chain_with_sets(terms, input, was_old);
	else
		run_chain(terms, input, step->targets, delta_sink(terms->delta), was_old);
}

/* Compute the deltas of the inputs whose terms are to come, and forget those that are empty. */
static void
drop_unchanged_inputs(JoinTerms *terms)
{
	for (int i = -1; (i = bms_next_member(terms->old_inputs, i)) >= 0;)
	{
		const Step *input = list_nth(terms->step->inputs, i);

		if (delta_is_empty(pass_delta(terms->pass, input)))
			terms->old_inputs = bms_del_member(terms->old_inputs, i);
	}
}

/* Compute the delta of a filter, projection or inner join, as the sum of its join terms. */
void
select_delta(Pass *pass, const Step *step, Delta *delta)
{
	JoinTerms terms = {pass, step, delta, joiner_begin(pass, step)};
	bool is_first = true;

	terms.graph = graph_create(step->inputs, step->quals);
	foreach_ptr(Step, input, step->inputs)
	{
		if (pass->may_change[input->number] &&
			!(input->is_single && delta_is_empty(pass_netted_delta(pass, input))))
			terms.old_inputs = bms_add_member(terms.old_inputs, foreach_current_index(input));
	}

	while (!bms_is_empty(terms.old_inputs))
	{
		int input = next_input(&terms);

		terms.old_inputs = bms_del_member(terms.old_inputs, input);

		/*
		 * The first input's delta may be streamed, but the others' are needed for their old rows.
		 */
		if (is_first)
			drop_unchanged_inputs(&terms);
		run_join_term(&terms, input, !is_first);
		is_first = false;
	}
	joiner_end(terms.joiner);
}

void
expand_delta(Pass *pass, const Step *step, Delta *delta)
{
	if (!delta_is_empty(pass_netted_delta(pass, linitial(step->inputs))))
		(void) pass_query(pass, sql_for_expansion(step, INPUT_DELTA), delta->desc,
						  delta_sink(delta));
}

void
union_delta(Pass *pass, const Step *step, Delta *delta)
{
	foreach_ptr(Step, input, step->inputs)
		pass_stream(pass, input, delta_sink(delta));
}
