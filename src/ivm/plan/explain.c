/*
 * Describing a view's steps.
 *
 * Users see these words.  Two differ from the code's: "rescope" is a partition recompute or a
 * rescan of groups, and "keep" a MATERIALIZE step.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "ivm/plan/explain.h"
#include "ivm/plan/indexes.h"
#include "ivm/step/window.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

typedef struct Explanation
{
	StringInfo out;
	const Dataset *dataset; /* NULL unless its state is that of the plan */
	Bitmapset *shown;
} Explanation;

static char *
count_of(int64 count, const char *noun)
{
	return psprintf(INT64_FORMAT " %s%s", count, noun, count == 1 ? "" : "s");
}

static char *
describe_table(const Step *step)
{
	List *names = NIL;

	foreach_int(number, step->columns)
		names = lappend(names, number == 0 ?
								   "*" :
								   names_join(list_make1(get_attname(step->relid, number, false))));
	return psprintf("changes of %s%s (%s)%s", step->is_only ? "ONLY " : "",
					relation_name(step->relid), strings_join(names, ", "),
					step->quals != NIL ? ", filtered" : "");
}

static char *
describe_select(const Step *step)
{
	if (step->inputs == NIL)
		return "one constant row";
	if (list_length(step->inputs) == 1)
		return step->quals != NIL ? "linear: filter, project" : "linear: project";
	return psprintf("linear: join, project%s",
					step->bands != NIL ? "; a threshold changes only the rows that it passes" : "");
}

static char *
describe_match(const Step *step)
{
	const char *rows = "whether each row has a partner";

	if (step->mode != FLAG_MATCHED)
		rows =
			step->mode == KEEP_MATCHED ? "rows that have a partner" : "rows that have no partner";
	return psprintf("match: %s%s", rows, step->has_extreme ? ", by the extreme of their key" : "");
}

static char *
describe_aggregate(const Step *step)
{
	List *names = list_make1("count");
	bool is_opaque = false;

	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		is_opaque |= accumulator->kind == ACCUMULATE_OPAQUE;
		if (accumulator->kind == ACCUMULATE_SUM)
			names = strings_add(names, "sum");
		else if (accumulator->kind == ACCUMULATE_FLOATS)
			names = strings_add(names, "exact sum");
		else if (accumulator->kind == ACCUMULATE_EXTREME)
			names = strings_add(names, get_func_name(accumulator->function));
		else if (accumulator->kind == ACCUMULATE_OPAQUE)
			names =
				strings_add(names, get_func_name(castNode(Aggref, accumulator->call)->aggfnoid));
	}
	return psprintf("%s: %s by %s%s%s", is_opaque ? "rescope" : "accumulate",
					strings_join(names, ", "), count_of(step->key_count, "key"),
					((Accumulator *) linitial(step->accumulators))->merges ? ", from finer groups" :
																			 "",
					!is_opaque && step_may_rescan(step) ? "; a delete may rescan its group" : "");
}

static const char *
describe_partition_recompute(const Step *step)
{
	if (step->windows == NULL)
		return step->lateral ? "rescope: lateral subquery, for the rows that a change leads to" :
							   "rescope: subquery, for the rows that a change leads to";
	if (step->partition_key == NIL)
		return "rescope: window, over all rows";
	return psprintf("rescope: window, by %s", count_of(list_length(step->partition_key), "key"));
}

static const char *
describe(const Step *step)
{
	switch (step->kind)
	{
		case STEP_TABLE:
			return describe_table(step);
		case STEP_SELECT:
			return describe_select(step);
		case STEP_EXPAND:
			return "linear: expand";
		case STEP_UNION:
			return "linear: union all";
		case STEP_OUTER_JOIN:
			return psprintf("linear: %s join, as matched and padded rows",
							step->join_type == JOIN_FULL ? "full" : "left");
		case STEP_MATCH:
			return describe_match(step);
		case STEP_AGGREGATE:
			return describe_aggregate(step);
		case STEP_MATERIALIZE:
			return step->is_auxiliary ? "keep: the few rows that pass" : "keep: an indexed copy";
		case STEP_PARTITION_RECOMPUTE:
			return describe_partition_recompute(step);
		case STEP_WINDOW:
			return window_describe(step);
		case STEP_TOP:
			return step->limit < 0 ? "top: all rows past an offset" :
									 psprintf("top: %s", count_of(step->limit, "row"));
		case STEP_CLOCK:
			return "the time of the refresh";
		case STEP_RECURSIVE:
			return step->is_distinct ? "semi-naive recursion: union, by counting derivations" :
									   "semi-naive recursion: union all";
		case STEP_RECOMPUTE:
			break;
	}
	if (step_is_constant(step))
		return "constant rows";
	return psprintf("recompute %s, because %s",
					step->is_always ? "at every refresh" : "when its tables change", step->reason);
}

static void
explain_step(Explanation *self, const Step *step, int depth)
{
	const Dataset *dataset = self->dataset;
	List *children = step->inputs;

	check_stack_depth();
	appendStringInfo(self->out, "\n%*s%d. ", 2 * depth, "", step->number + 1);
	if (bms_is_member(step->number, self->shown))
	{
		appendStringInfoString(self->out, "as above");
		return;
	}
	self->shown = bms_add_member(self->shown, step->number);
	appendStringInfoString(self->out, describe(step));
	if (step->state != NULL && dataset != NULL && step->state_number < dataset->state_count)
		appendStringInfo(self->out, " [state in %s.%s, %s]", INTERNAL_SCHEMA, step->state,
						 count_of(dataset->state_rows[step->state_number], "row"));
	else if (step->state != NULL)
		appendStringInfoString(self->out, " [keeps state]");

	/* A recursion shows its base and its recursive term, below which its other inputs appear. */
	if (step->term != NULL)
		children = list_make2(linitial(step->inputs), step->term);
	foreach_ptr(Step, input, children)
		explain_step(self, input, depth + 1);
}

/*
 * Append how the view is refreshed, its steps from the last down, and the indexes it lacks.  The
 * dataset may be NULL.
 */
void
view_explain(StringInfo out, const ViewPlan *plan, const Dataset *dataset, Oid owner)
{
	List *missing = indexes_missing(plan, dataset, owner);
	bool is_built = dataset != NULL && view_plan_fits(plan, dataset->signature);

	if (plan->why_not_incremental == NULL)
		appendStringInfoString(out, "method: incremental");
	else if (plan->root->kind == STEP_RECOMPUTE)
		appendStringInfoString(out, "method: full");
	else
		appendStringInfoString(out, "method: partial");
	explain_step(&(Explanation){out, is_built ? dataset : NULL}, plan->root, 0);
	if (missing != NIL)
		appendStringInfo(out, "\nmissing indexes:\n  %s", strings_join(missing, "\n  "));
}
