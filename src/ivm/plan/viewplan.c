/*
 * A view's plan: its steps in the order they run, their SQL and state tables, what they need
 * captured, and a signature of all that the stored rows rest on.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "capture/readers.h"
#include "catalog/definition.h"
#include "ivm/compile/compile.h"
#include "ivm/compile/merge.h"
#include "ivm/compile/ranks.h"
#include "ivm/compile/recompute.h"
#include "ivm/depend/fingerprint.h"
#include "ivm/plan/auxiliary.h"
#include "ivm/plan/copy.h"
#include "ivm/plan/viewplan.h"
#include "ivm/step/band.h"
#include "ivm/step/inspect.h"
#include "ivm/step/sql.h"
#include "ivm/step/state.h"
#include "ivm/step/window.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/role.h"
#include "util/walk.h"

/* Raise it when a state table comes to mean something else: each view is then rebuilt once. */
#define STATE_FORMAT 1

/*
 * Bound ranks and merge steps.  If no step then reads a log and some are recomputed, storing their
 * rows gains nothing, so the whole query becomes one RECOMPUTE step.
 */
static Step *
simplify(const ViewPlan *plan, Step *root, Oid owner)
{
	const char *why = NULL;

	ranks_bound(root);
	steps_merge(root);
	foreach_ptr(Step, step, steps_in_order(root))
	{
		if (step->kind == STEP_TABLE)
			return root;
		if (step->kind == STEP_RECOMPUTE && !step_is_constant(step))
			why = step->reason;
	}
	if (why == NULL || root->kind == STEP_RECOMPUTE)
		return root;
	return recompute_on_change(plan->query, owner, why);
}

/*
 * Is one of the functions declared for a domain that some state would store as its base type?  A
 * step's SQL could then call another function of the same name.
 */
static bool
state_would_mislead(Step *root, List *functions)
{
	List *domains = NIL;

	if (root->kind == STEP_RECOMPUTE)
		return false;
	foreach_ptr(Step, step, steps_in_order(root))
		domains = list_concat(domains, state_stripped_domains(step));
	if (domains == NIL)
		return false;
	foreach_oid(function, functions)
	{
		Oid *types;
		int count;

		(void) get_func_signature(function, &types, &count);
		for (int i = 0; i < count; i++)
		{
			if (list_member_oid(domains, types[i]))
				return true;
		}
	}
	return false;
}

static void
add_demand(ViewPlan *plan, const Step *table)
{
	Bitmapset *columns = NULL;

	foreach_node(Var, var, expr_vars((Node *) list_make2(table->targets, table->quals)))
		columns = bms_add_member(columns, var->varattno);
	plan->demands = demand_add(plan->demands, table->relid, NEED_DELTAS, columns);
}

/*
 * Give a step its state table, its SQL and its bands, and add what it needs captured to the plan.
 */
static void
finish_step(ViewPlan *plan, Step *step, int32 dataset_id)
{
	if (step_has_state(step) && (step->kind != STEP_RECOMPUTE || step != plan->root))
	{
		step->state_number = plan->state_count++;
		step->state = state_name(dataset_id, plan->state_count);
	}
	foreach_ptr(Step, input, step->inputs)
		input->reader_count++;
	sql_write_step(step);
	foreach_ptr(Step, trail, step->trails)
		sql_write_step(trail);
	if (step->kind == STEP_SELECT)
		step->bands = bands_find(step);
	if (step->kind == STEP_TABLE)
		add_demand(plan, step);
	foreach_ptr(Demand, demand, step->watched)
		plan->demands = demand_merge(plan->demands, demand);
	if (step->kind == STEP_RECOMPUTE && !step_is_constant(step))
		plan->why_not_incremental = step->reason;
}

/*
 * Compute the plan's signature: a hash of the fingerprint's outline and the steps, and then the
 * fingerprint's details.  Any change to the hashed text has every existing view rebuilt.
 */
static void
sign(ViewPlan *plan, Fingerprint *fingerprint)
{
	StringInfoData text;
	char *first_part;

	initStringInfo(&text);
	appendStringInfo(&text, "%d\n%s", STATE_FORMAT, fingerprint->outline.data);
	foreach_ptr(Step, step, plan->steps)
	{
		appendStringInfo(&text, "\n%d %d %d %s %s", step->kind, step->is_always, step->desc->natts,
						 step->targets_sql, step->kind == STEP_TABLE ? "" : step->quals_sql);
		if (step->keeps_earliest)
			appendStringInfoString(&text, " earliest");
		if (step->is_only)
			appendStringInfoString(&text, " only");
		if (step->kind == STEP_WINDOW)
			appendStringInfoString(&text, window_signature(step));
		foreach_oid(domain, state_stripped_domains(step))
			fingerprint_add_detail(fingerprint, format_type_be_qualified(domain));
	}
	first_part =
		psprintf(UINT64_FORMAT, hash_bytes_extended((unsigned char *) text.data, text.len, 0));
	plan->relations = fingerprint->relations;
	plan->types = fingerprint->types;
	plan->rests_on_any_type = fingerprint->may_name_any_type;
	plan->signature = psprintf("%s/" UINT64_FORMAT, first_part, fingerprint->details);
	plan->short_signature = fingerprint->outline_is_partial ? NULL : first_part;
}

/*
 * Do rows that were stored under a signature, which may be NULL, fit the plan?  Version 0.1.0
 * stored only its first part.  That is trusted unless it could have missed a change to a user's
 * object.
 */
bool
view_plan_fits(const ViewPlan *plan, const char *signature)
{
	return signature != NULL && (string_equal(signature, plan->signature) ||
								 string_equal(signature, plan->short_signature));
}

/* Compile a view in a scratch memory context, and copy the plan into the caller's. */
static ViewPlan *
compile(Query *query, const Dataset *dataset, List *conditions, bool bypasses_auxiliary)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "dlt compiler", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	ViewPlan *plan = palloc0(sizeof(ViewPlan));
	const char *why_full = dataset->policy == POLICY_FULL ? "its refresh policy is full" : NULL;
	Fingerprint *fingerprint;
	int guc_level = NewGUCNestLevel();

	/* Constants go through text, also into the signature. */
	guc_override("DateStyle", "ISO");
	plan->query = query;
	plan->conditions = conditions;
	fingerprint = fingerprint_take(lcons(query, list_copy(conditions)));
	foreach_ptr(Node, condition, conditions)
	{
		char *why = inspect_why_unstable(condition);

		if (why_full == NULL && why != NULL)
			why_full = psprintf("in an expectation, %s", why);
	}
	if (why_full != NULL)
		plan->root = recompute_always(query, why_full);
	else
		plan->root = simplify(plan, steps_compile(query, dataset->owner), dataset->owner);
	if (state_would_mislead(plan->root, fingerprint->functions))
		plan->root = recompute_on_change(query, dataset->owner,
										 "it calls a function on a domain that refuses nulls");
	if (dataset->extracts != NIL)
		auxiliary_views_insert(steps_in_order(plan->root), dataset->extracts);
	plan->steps = steps_in_order(plan->root);
	foreach_ptr(Step, step, plan->steps)
	{
		finish_step(plan, step, dataset->id);
		if (step->is_auxiliary && bypasses_auxiliary)
			step->fixed_sql = sql_for_step(linitial(step->inputs));
	}
	sign(plan, fingerprint);
	AtEOXact_GUC(false, guc_level);

	MemoryContextSwitchTo(previous);
	plan = view_plan_copy(plan);
	MemoryContextDelete(scratch);
	plan->result = query_result_desc(query);
	plan->statements = statement_cache_create();
	return plan;
}

/* Compile a view to its plan.  The caller acts as the owner, under the flow's settings. */
ViewPlan *
view_compile(Query *query, const Dataset *dataset, List *conditions)
{
	return compile(query, dataset, conditions, false);
}

/*
 * The view again, with the auxiliary views that the dataset now has, and fit only for a rebuild.
 * Its joins read the tables themselves, so the server plans them as it would the query.
 */
ViewPlan *
view_compile_for_rebuild(const ViewPlan *plan, const Dataset *dataset)
{
	return compile(view_plan_with_query(plan)->query, dataset, plan->conditions, true);
}

/*
 * Return the plan with its query, which is loaded from the catalog if need be.  A cached plan may
 * leave it there: it can be larger than all of the steps, and a refresh from changes does without
 * it.
 */
const ViewPlan *
view_plan_with_query(const ViewPlan *plan)
{
	ViewPlan *whole;

	if (plan->query != NULL)
		return plan;
	whole = palloc(sizeof(ViewPlan));
	*whole = *plan;
	whole->query = definition_load(plan->definition);
	return whole;
}

/* As view_compile(), for a query that is no view's. */
ViewPlan *
view_compile_query(Query *query, int32 dataset_id, Oid owner)
{
	return view_compile(query, &(Dataset){.id = dataset_id, .owner = owner, .policy = POLICY_AUTO},
						NIL);
}
