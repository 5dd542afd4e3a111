/*
 * Building a view's state tables.
 *
 * Each is indexed and analyzed as soon as it is filled, since the steps after it read it.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "capture/cursor.h"
#include "ivm/build.h"
#include "ivm/plan/indexes.h"
#include "ivm/rules/rules.h"
#include "ivm/step/state.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/role.h"

/*
 * Should the state be truncated and loaded afresh?  If so, this has locked it exclusively.  For a
 * large table that is several times as fast as writing the difference.  Nothing but a dump reads
 * state, and we do not wait for one.
 */
static bool
can_reload(const Pass *pass, const Step *step)
{
	return pass->dataset->state_rows[step->state_number] > MANY_ROWS &&
		   ConditionalLockRelationOid(internal_relation(step->state), AccessExclusiveLock);
}

static void
build_state(Pass *pass, const Step *step)
{
	bool is_new = !view_plan_fits(pass->plan, pass->dataset->signature) || !state_fits(step);
	bool is_reloaded = !is_new && can_reload(pass, step);
	bool was_empty = pass->dataset->state_rows[step->state_number] == 0;

	if (is_new)
		state_create(step, pass->dataset);
	if (is_reloaded)
		stored_reload(pass, step);
	else
		stored_replace(pass, step, NULL);
	rules_index_state(step);

	/* The statistics tell which columns are best indexed for the other steps. */
	if (is_new || is_reloaded || was_empty)
		state_analyze(step);
	indexes_create_on_state(pass->plan, step, is_new);
}

static bool
may_have_changed(const Pass *pass, const Step *step, const Bitmapset *changed)
{
	foreach_ptr(Step, input, step->inputs)
	{
		if (bms_is_member(input->number, changed))
			return true;
	}
	if (pass->cursors != NIL && step->kind == STEP_TABLE)
		return backlog_rows(&cursor_of(pass->cursors, step->relid)->backlog) > 0;
	return pass->cursors == NIL || (step->inputs == NIL && !step_is_constant(step));
}

static void
build_all(void *arg)
{
	Pass *pass = arg;
	Bitmapset *changed = NULL;

	foreach_ptr(Step, step, pass->plan->steps)
	{
		if (!may_have_changed(pass, step, changed))
			continue;
		changed = bms_add_member(changed, step->number);
		if (step->state != NULL)
			build_state(pass, step);
	}
}

/*
 * Build a view's state tables from scratch, in a subtransaction.
 *
 * changed_only is NIL, or has cursors up to which the state is known to be right.  State that their
 * changes do not reach is then left alone.
 *
 * Returns NULL; or the error, with no state left.  A subquery's state has all of its rows, and so
 * may meet an error in one that the query itself filters out.
 */
ErrorData *
states_build(Dataset *dataset, const ViewPlan *plan, List *changed_only)
{
	Pass pass = {dataset, plan, changed_only, .environment = create_queryEnv()};
	ErrorData *error;

	if (dataset->state_count != plan->state_count)
	{
		dataset->state_count = plan->state_count;
		dataset->state_rows = palloc0(sizeof(int64) * plan->state_count);
	}
	error = plan->state_count > 0 ? attempt(build_all, &pass) : NULL;
	if (error != NULL)
		dataset->state_count = 0;
	states_drop(dataset->id, dataset->state_count);
	return error;
}
