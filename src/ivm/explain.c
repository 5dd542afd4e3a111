/*
 * Describing a view's steps.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "ivm/aggregate.h"
#include "ivm/explain.h"
#include "ivm/indexes.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

static char *
describe_table(const Step *step)
{
	List *names = NIL;

	foreach_int(number, step->columns)
		names = lappend(names, number == 0 ?
								   "*" :
								   names_join(list_make1(get_attname(step->relid, number, false))));
	return psprintf("changes of %s (%s)", relation_name(step->relid), strings_join(names, ", "));
}

static char *
describe_select(const Step *step)
{
	List *parts = NIL;

	if (list_length(step->inputs) > 1)
		parts = lappend(parts, "join");
	else if (step->quals != NIL)
		parts = lappend(parts, "filter");
	if (step->functions != NIL)
		parts = lappend(parts, "expand");
	return psprintf("linear: %s", strings_join(lappend(parts, "project"), ", "));
}

static char *
describe_aggregate(const Step *step)
{
	List *names = list_make1("count");

	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		if (accumulator->kind == ACCUMULATE_SUM)
			names = strings_add(names, "sum");
		else if (accumulator->kind == ACCUMULATE_EXTREME)
			names = strings_add(names, get_func_name(accumulator->function));
	}
	return psprintf("accumulate: %s by %d %s%s", strings_join(names, ", "), step->key_count,
					step->key_count == 1 ? "key" : "keys",
					aggregate_may_rescan(step) ? "; a delete may rescan its group" : "");
}

static char *
describe(const Step *step)
{
	switch (step->kind)
	{
		case STEP_TABLE:
			return describe_table(step);
		case STEP_SELECT:
			return describe_select(step);
		case STEP_UNION:
			return "linear: union all";
		case STEP_AGGREGATE:
			return describe_aggregate(step);
		case STEP_RECOMPUTE:
			break;
	}
	if (step_is_constant(step))
		return "constant rows";
	return psprintf("recompute %s, because %s",
					step->is_always ? "at every refresh" : "when its tables change", step->reason);
}

static void
explain_step(StringInfo out, const Step *step, int depth)
{
	appendStringInfo(out, "\n%*s%d. %s", 2 * depth, "", step->number + 1, describe(step));
	if (step->state != NULL && OidIsValid(internal_relation(step->state)))
		appendStringInfo(out, " [state in %s.%s]", INTERNAL_SCHEMA, step->state);
	else if (step->state != NULL)
		appendStringInfoString(out, " [keeps state]");
	foreach_ptr(Step, input, step->inputs)
		explain_step(out, input, depth + 1);
}

/* Append how the view is refreshed, its steps from the last down, and the indexes it lacks. */
void
view_explain(StringInfo out, const ViewPlan *plan, Oid owner)
{
	List *missing = indexes_missing(plan, owner);

	appendStringInfo(out, "method: %s",
					 plan->why_not_incremental == NULL	? "incremental" :
					 plan->root->kind == STEP_RECOMPUTE ? "full" :
														  "partial");
	explain_step(out, plan->root, 0);
	if (missing != NIL)
		appendStringInfo(out, "\nmissing indexes:\n  %s", strings_join(missing, "\n  "));
}
