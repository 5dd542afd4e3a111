/*
 * Writing to the state tables that simply hold a step's rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "ivm/rules/rules.h"
#include "ivm/step/state.h"
#include "util/compat.h"
#include "util/role.h"
#include "write/reconcile.h"

typedef struct Application
{
	Reconciler *reconciler;
	Delta *delta;
} Application;

static void
apply_row(const NetRow *net, void *arg)
{
	Application *application = arg;

	reconcile_row(net, application->reconciler);
	if (application->delta != NULL)
		delta_put_netted(net, application->delta);
}

/* Write what is left of the netter's rows to the step's state, and to the delta if there is one. */
void
stored_apply(Pass *pass, const Step *step, const Target *target, Netter *netter, Delta *delta)
{
	Tally tally = {0};
	Application application = {reconcile_begin(target, &tally), delta};

	net_finish(netter, apply_row, &application);
	if (!reconcile_end(application.reconciler))
		delta_out_of_step();
	state_count_rows(pass->dataset, step, &tally);
	if (delta != NULL)
		delta->is_netted = true;
}

void
materialize_delta(Pass *pass, const Step *step, Delta *delta)
{
	Target *target = state_indexed_target(step);
	Netter *netter = net_begin(step->desc, target->key);

	delta_read(pass_delta(pass, linitial(step->inputs)), net_weighted_sink(netter));
	stored_apply(pass, step, target, netter, delta);
}

/*
 * Write all of a step's rows.  They go by way of a tuplestore, so that the query may be parallel.
 */
static void
write_whole(Pass *pass, const Step *step, const Target *target, Writer *writer)
{
	Tuplestorestate *rows;

	/* A window's rows come out of a sort, when its query has ended. */
	if (step->kind == STEP_WINDOW)
	{
		rules_compute_whole(pass, step, writer_sink(writer));
		return;
	}
	rows = tuplestore_begin_heap(false, false, work_mem);
	rules_compute_whole(pass, step, sink_to_tuplestore(rows));
	(void) sink_drain(rows, target->desc, writer_sink(writer));
	tuplestore_end(rows);
}

static void
fill_empty_state(Pass *pass, const Step *step, const Target *target, bool with_indexes)
{
	Tally tally = {0};
	Writer *writer = writer_open(target->relid, target->columns, &tally);

	if (!with_indexes)
		writer_skip_indexes(writer);
	write_whole(pass, step, target, writer);
	writer_close(writer);
	pass->dataset->state_rows[step->state_number] = tally.inserted;
}

/*
 * Truncate a state table, fill it, and rebuild its indexes.  The caller has it locked exclusively.
 * It stays the same table, for the sake of a dump that is waiting for it.
 */
void
stored_reload(Pass *pass, const Step *step)
{
	int guc_level;

	ddl_run_sql("TRUNCATE ONLY %s.%s", INTERNAL_SCHEMA, step->state);
	fill_empty_state(pass, step, state_target(step), false);

	/* The server gives notice if the table has no index. */
	guc_level = NewGUCNestLevel();
	guc_override("client_min_messages", "warning");
	ddl_run_sql("REINDEX TABLE %s.%s", INTERNAL_SCHEMA, step->state);
	AtEOXact_GUC(false, guc_level);
}

/* Compute a step's state whole and write the difference, which also goes to the delta if any. */
void
stored_replace(Pass *pass, const Step *step, Delta *delta)
{
	Target *target = state_target(step);
	Netter *netter;

	if (delta == NULL && finder_target_is_empty(target))
	{
		fill_empty_state(pass, step, target, true);
		return;
	}
	netter = net_begin(target->desc, target->key);
	rules_compute_whole(pass, step, net_sink(netter));
	pass->dataset->state_rows[step->state_number] = reconcile_put_stored(target, netter);
	stored_apply(pass, step, target, netter, delta);
}
