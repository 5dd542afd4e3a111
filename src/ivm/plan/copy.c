/*
 * Copying a finished plan.
 *
 * Compiling leaves far more behind than the plan needs, so it has a memory context of its own, and
 * the plan is then copied out of it.  Every pointer in a Step, and in what that points to, has to
 * be copied here.  The steps of a wide view mostly hand on the same columns, so they share their
 * descriptors and the Vars of their targets.
 */
#include "postgres.h"

#include "capture/readers.h"
#include "ivm/plan/copy.h"
#include "ivm/step/band.h"
#include "ivm/step/window.h"
#include "util/compat.h"

typedef struct Copier
{
	const ViewPlan *plan;
	Step *steps; /* the copies, by number */
	List *descs;
	List *vars; /* for each column number, a list of the Vars that have it */
} Copier;

static void *
copy_struct(const void *original, Size size)
{
	return memcpy(palloc(size), original, size);
}

static char *
copy_string(const char *string)
{
	return string != NULL ? pstrdup(string) : NULL;
}

static Step *
copied_step(const Copier *self, const Step *step)
{
	if (step == NULL)
		return NULL;
	if (step->number < 0 || step->number >= list_length(self->plan->steps) ||
		list_nth(self->plan->steps, step->number) != step)
		elog(ERROR, "a step refers to one that is not in the plan");
	return &self->steps[step->number];
}

static List *
copied_steps(const Copier *self, List *steps)
{
	List *copies = NIL;

	foreach_ptr(Step, step, steps)
		copies = lappend(copies, copied_step(self, step));
	return copies;
}

static TupleDesc
shared_desc(Copier *self, TupleDesc desc)
{
	foreach_ptr(TupleDescData, known, self->descs)
	{
		if (equalTupleDescs(known, desc))
			return known;
	}
	self->descs = lappend(self->descs, CreateTupleDescCopy(desc));
	return llast(self->descs);
}

static Var *
shared_var(Copier *self, const Var *var)
{
	ListCell *alike;

	while (list_length(self->vars) <= var->varattno)
		self->vars = lappend(self->vars, NIL);
	alike = list_nth_cell(self->vars, var->varattno);
	foreach_node(Var, known, (List *) lfirst(alike))
	{
		if (equal(known, var))
			return known;
	}
	lfirst(alike) = lappend(lfirst(alike), copyObjectImpl(var));
	return llast((List *) lfirst(alike));
}

static List *
copy_targets(Copier *self, List *targets)
{
	List *copies = list_copy(targets);

	foreach_ptr(Node, target, targets)
		lfirst(list_nth_cell(copies, foreach_current_index(target))) =
			IsA(target, Var) ? shared_var(self, (Var *) target) : copyObjectImpl(target);
	return copies;
}

static List *
copy_sort_keys(List *keys)
{
	List *copies = NIL;

	foreach_ptr(SortKey, key, keys)
		copies =
			lappend(copies, copy_struct(&(SortKey){copyObject(key->value), copyObject(key->clause)},
										sizeof(SortKey)));
	return copies;
}

static List *
copy_bands(List *bands)
{
	List *copies = NIL;

	foreach_ptr(Band, band, bands)
	{
		Band *copy = copy_struct(band, sizeof(Band));

		copy->values = copyObject(band->values);
		copy->check = pstrdup(band->check);
		copy->condition = pstrdup(band->condition);
		copies = lappend(copies, copy);
	}
	return copies;
}

static List *
copy_accumulators(List *accumulators)
{
	List *copies = NIL;

	foreach_ptr(Accumulator, accumulator, accumulators)
	{
		Accumulator *copy = copy_struct(accumulator, sizeof(Accumulator));

		copy->call = copyObject(accumulator->call);
		copies = lappend(copies, copy);
	}
	return copies;
}

static List *
copy_substitutes(const Copier *self, List *substitutes)
{
	List *copies = NIL;

	foreach_ptr(CteSubstitute, substitute, substitutes)
	{
		CteSubstitute copy = {pstrdup(substitute->name), copied_step(self, substitute->step),
							  list_copy(substitute->columns), copy_sort_keys(substitute->order)};

		copies = lappend(copies, copy_struct(&copy, sizeof(CteSubstitute)));
	}
	return copies;
}

static List *
copy_ranges(List *ranges)
{
	List *copies = NIL;

	foreach_ptr(RangeOffset, range, ranges)
	{
		RangeOffset *copy = copy_struct(range, sizeof(RangeOffset));

		copy->offset = copyObject(range->offset);
		copies = lappend(copies, copy);
	}
	return copies;
}

static Windowing *
copy_windowing(const Windowing *window)
{
	Windowing *copy = copy_struct(window, sizeof(Windowing));

	copy->partition = copy_sort_keys(window->partition);
	copy->order = copy_sort_keys(window->order);
	copy->tie_columns = list_copy(window->tie_columns);
	copy->minor_tie_columns = list_copy(window->minor_tie_columns);
	copy->frames = copyObject(window->frames);
	copy->behind.ranges = copy_ranges(window->behind.ranges);
	copy->ahead.ranges = copy_ranges(window->ahead.ranges);
	copy->calls = NIL;
	foreach_ptr(WindowCall, call, window->calls)
	{
		WindowCall *own = copy_struct(call, sizeof(WindowCall));

		own->function = copyObject(call->function);
		copy->calls = lappend(copy->calls, own);
	}
	return copy;
}

static List *
copy_demands(List *demands)
{
	List *copies = NIL;

	foreach_ptr(Demand, demand, demands)
	{
		Demand *copy = copy_struct(demand, sizeof(Demand));

		copy->columns = NIL;
		foreach_ptr(char, name, demand->columns)
			copy->columns = lappend(copy->columns, pstrdup(name));
		copies = lappend(copies, copy);
	}
	return copies;
}

static void
copy_step(Copier *self, const Step *step, Step *copy)
{
	*copy = *step;
	copy->inputs = copied_steps(self, step->inputs);
	copy->desc = shared_desc(self, step->desc);
	copy->key = list_copy(step->key);
	copy->state = copy_string(step->state);
	copy->fixed_sql = copy_string(step->fixed_sql);
	copy->quals = copyObject(step->quals);
	copy->targets = copy_targets(self, step->targets);
	copy->quals_sql = copy_string(step->quals_sql);
	copy->targets_sql = copy_string(step->targets_sql);
	copy->columns = list_copy(step->columns);
	copy->bands = copy_bands(step->bands);
	copy->sides = copied_steps(self, step->sides);
	copy->accumulators = copy_accumulators(step->accumulators);
	copy->sublinks = copyObject(step->sublinks);
	copy->lateral = copyObject(step->lateral);
	copy->windows = copyObject(step->windows);
	copy->body_sql = copy_string(step->body_sql);
	copy->substitutes = copy_substitutes(self, step->substitutes);
	copy->partition_key = list_copy(step->partition_key);
	copy->window = step->window != NULL ? copy_windowing(step->window) : NULL;
	copy->order = copy_sort_keys(step->order);
	copy->term = copied_step(self, step->term);
	copy->loop = copied_step(self, step->loop);
	copy->query = copyObject(step->query);
	copy->reason = copy_string(step->reason);
	copy->watched = copy_demands(step->watched);

	copy->trails = NIL;
	foreach_ptr(Step, trail, step->trails)
	{
		copy->trails = lappend(copy->trails, palloc(sizeof(Step)));
		copy_step(self, trail, llast(copy->trails));
	}
}

/* Copy a plan into the current memory context.  Its query and conditions are shared, not copied. */
ViewPlan *
view_plan_copy(const ViewPlan *plan)
{
	Copier self = {plan, palloc(sizeof(Step) * list_length(plan->steps))};
	ViewPlan *copy = copy_struct(plan, sizeof(ViewPlan));

	foreach_ptr(Step, step, plan->steps)
		copy_step(&self, step, &self.steps[step->number]);
	copy->root = copied_step(&self, plan->root);
	copy->steps = copied_steps(&self, plan->steps);
	copy->demands = copy_demands(plan->demands);
	copy->relations = list_copy(plan->relations);
	copy->types = list_copy(plan->types);
	copy->signature = pstrdup(plan->signature);
	copy->short_signature = copy_string(plan->short_signature);
	copy->why_not_incremental = copy_string(plan->why_not_incremental);
	return copy;
}
