/*
 * The columns that a flow's sources have gained.
 *
 * No row may be read without a column that its dataset is to take in.  But a refresh cannot alter
 * the table itself, since its readers would then wait for all of the refresh.  So the refresh
 * interrupts itself with an error, and its caller rolls back, has growth/ add the columns, and
 * starts again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "catalog/event.h"
#include "cdc/layout.h"
#include "pipeline/gain.h"
#include "pipeline/plan.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/trust.h"
#include "util/walk.h"

/* The Gains that the last interruption was for, and the context that holds them. */
static List *wanted = NIL;
static MemoryContext wanted_context = NULL;

Gain *
gain_create(const Flow *flow, const Leaf *leaf, Form_pg_attribute column)
{
	Gain *gain = palloc(sizeof(Gain));

	*gain = (Gain){flow->dataset_id,
				   flow->id,
				   internal_relation(flow->definition),
				   leaf->number,
				   pstrdup(NameStr(column->attname)),
				   column->atttypid,
				   column->atttypmod};
	gain->type = getBaseTypeAndTypmod(gain->type, &gain->typmod);
	return gain;
}

static Node *
find_output(const Query *query, const char *name)
{
	foreach_node(TargetEntry, target, query_outputs(query))
	{
		if (string_equal(target->resname, name))
			return (Node *) target->expr;
	}
	return NULL;
}

/*
 * Has the query or the table another use for the name?  A null only holds the place of a column
 * that another branch of a UNION gained first.
 */
bool
gain_name_is_taken(const Dataset *dataset, const Query *query, const Leaf *leaf, const char *name)
{
	Node *output = find_output(leaf->level, name);

	if (dataset->has_history && is_period_column(name))
		return true;
	if (output == NULL)
		return find_output(query, name) != NULL;
	if (leaf->level == query || contain_var_clause(output))
		return true;
	output = eval_const_expressions(NULL, output);
	return !IsA(output, Const) || !((Const *) output)->constisnull;
}

/* Would a new column of the flow's query be meant for its table? */
bool
gains_reach_table(const Dataset *dataset, const Flow *flow)
{
	return dataset->kind != DATASET_TOTALS && flow->column_list == NIL &&
		   (flow->kind == FLOW_APPEND || flow->kind == FLOW_SNAPSHOT ||
			flow->kind == FLOW_APPLY_CHANGES);
}

static bool
is_filled(List *flows, const char *name)
{
	foreach_ptr(Flow, flow, flows)
	{
		if (get_attnum(internal_relation(flow->definition), name) > 0 &&
			(flow->column_list == NIL || strings_contain(flow->column_list, name)) &&
			!strings_contain(flow->except_column_list, name))
			return true;
	}
	return false;
}

/*
 * The names of a streaming table's columns that nothing fills, as when their source has dropped
 * them.  This takes no lock.
 */
List *
gain_idle_columns(const Dataset *dataset)
{
	List *names = NIL;
	List *flows;
	HeapTuple tuple;

	if (dataset->kind != DATASET_APPEND && dataset->kind != DATASET_KEYED)
		return NIL;
	flows = flow_list(dataset->id);
	for (AttrNumber number = 1;
		 (tuple = SearchSysCacheCopy2(ATTNUM, ObjectIdGetDatum(dataset->relid),
									  Int16GetDatum(number))) != NULL;
		 number++)
	{
		Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(tuple);
		char *name = NameStr(column->attname);

		if (!column->attisdropped && !column->atthasdef && !column->attidentity &&
			!(dataset->has_history && is_period_column(name)) && !is_filled(flows, name))
			names = lappend(names, name);
	}
	return names;
}

/* May an idle column give up its type and its values, since the flow can read them all again? */
bool
gain_may_retype(const Dataset *dataset, const Flow *flow)
{
	return flow->is_exact && !dataset->has_history && dataset->columns == NULL;
}

/* Why the idle column cannot hold the Gain's values beside its own, or NULL. */
static char *
find_clash(const Dataset *dataset, const Flow *flow, const Gain *gain)
{
	Oid stored = getBaseType(get_atttype(dataset->relid, get_attnum(dataset->relid, gain->name)));

	if (gain_may_retype(dataset, flow) || TypeCategory(stored) == TYPCATEGORY_STRING ||
		can_coerce_type(1, &gain->type, &stored, COERCION_IMPLICIT) ||
		(can_coerce_type(1, &stored, &gain->type, COERCION_IMPLICIT) &&
		 can_coerce_type(1, &gain->type, &stored, COERCION_ASSIGNMENT)))
		return NULL;
	return psprintf("the table's column of that name has type %s; give that another name with "
					"dlt.rename_column, and define the dataset again",
					format_type_be(stored));
}

static char *
find_obstacle(const Dataset *dataset, const Query *query, const Leaf *leaf,
			  Form_pg_attribute column, int earlier_count)
{
	Oid relid = leaf->rte->relid;

	if (pg_class_aclcheck(relid, dataset->owner, ACL_SELECT) != ACLCHECK_OK &&
		pg_attribute_aclcheck(relid, column->attnum, dataset->owner, ACL_SELECT) != ACLCHECK_OK)
		return "the dataset's owner may not read it";
	if (!type_is_trusted(getBaseType(column->atttypid), dataset->owner))
		return "its type belongs to another role, and could run that role's code";
	if (gain_name_is_taken(dataset, query, leaf, NameStr(column->attname)))
		return "its name is taken";
	if (relation_columns(dataset->relid)->natts + earlier_count >= MAX_GROWN_COLUMNS)
		return psprintf("the table has had %d columns", MAX_GROWN_COLUMNS);
	return NULL;
}

/* A Gain for each column of a starred table that the flow's query does not read. */
List *
gains_of_tables(const Dataset *dataset, const Flow *flow, Query *query)
{
	List *gains = NIL;

	if (flow->stars == NIL || !gains_reach_table(dataset, flow))
		return NIL;
	foreach_ptr(Leaf, leaf, stars_list_leaves(query, flow->stars))
	{
		Bitmapset *read;
		TupleDesc desc;

		if (!leaf->is_starred || leaf->rte->rtekind != RTE_RELATION)
			continue;
		read = query_columns_read(leaf->level, leaf->rtindex);
		desc = relation_columns(leaf->rte->relid);
		for (int i = 0; i < desc->natts; i++)
		{
			Form_pg_attribute column = TupleDescAttr(desc, i);
			Gain *gain;

			if (column->attisdropped || bms_is_member(i + 1, read) ||
				strings_contain(flow->except_column_list, NameStr(column->attname)))
				continue;
			gain = gain_create(flow, leaf, column);
			gain->obstacle = find_obstacle(dataset, query, leaf, column, list_length(gains));
			gain->returns = get_attnum(dataset->relid, gain->name) > 0 &&
							strings_contain(gain_idle_columns(dataset), gain->name);
			if (gain->returns && gain->obstacle == NULL)
				gain->obstacle = find_clash(dataset, flow, gain);
			gains = lappend(gains, gain);
		}
	}
	return gains;
}

/* Those Gains of a dataset's FlowPlans that must be added before it is refreshed. */
List *
gains_to_add(const Dataset *dataset, List *flows)
{
	List *gains = NIL;

	foreach_ptr(FlowPlan, plan, flows)
	{
		foreach_ptr(Gain, gain, plan->gained)
		{
			if (gain->obstacle == NULL && (dataset->adds_columns || gain->returns))
				gains = lappend(gains, gain);
		}
	}
	return gains;
}

static List *
copy_gains(List *gains)
{
	List *copies = NIL;

	foreach_ptr(Gain, gain, gains)
	{
		Gain *copy = palloc(sizeof(Gain));

		*copy = *gain;
		copy->name = pstrdup(gain->name);
		copy->reader = gain->reader ? pstrdup(gain->reader) : NULL;
		copy->old_value = gain->old_value ? pstrdup(gain->old_value) : NULL;
		copies = lappend(copies, copy);
	}
	return copies;
}

/* Unless the list is empty, raise the error that asks for these Gains, all of one dataset. */
void
gains_interrupt(List *gains)
{
	MemoryContext previous;

	if (gains == NIL)
		return;
	if (wanted_context == NULL)
		wanted_context = AllocSetContextCreate(TopMemoryContext, "dlt gains", ALLOCSET_SMALL_SIZES);
	(void) gains_take();
	previous = MemoryContextSwitchTo(wanted_context);
	wanted = copy_gains(gains);
	MemoryContextSwitchTo(previous);
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("a source has gained or widened column \"%s\"", ((Gain *) linitial(gains))->name),
		errhint("Refresh the dataset, which takes the column in, and try again."));
}

/* Return and forget the Gains of the last interruption.  Call before a refresh, and after its
 * error. */
List *
gains_take(void)
{
	List *gains = copy_gains(wanted);

	wanted = NIL;
	if (wanted_context != NULL)
		MemoryContextReset(wanted_context);
	return gains;
}

static void
tell_left_out(const Update *update, const Dataset *dataset, const Gain *gain)
{
	char *message = psprintf("new column \"%s\" of its source is left out", gain->name);

	if ((dataset->adds_columns || gain->returns) && gain->obstacle != NULL)
		event_warn(update, dataset, "column left out", message,
				   psprintf("That is because %s.", gain->obstacle),
				   "Remove the cause, or name the columns in the query.");
	else
		event_add(
			update, dataset, "info", "column left out",
			psprintf("%s; to take it in, define the dataset with new_columns => 'add'", message),
			NULL);
}

/* Add an event for each Gain that has had none.  Call once the flow has saved all else. */
void
gains_leave_out(const Update *update, const Dataset *dataset, const Flow *flow, List *gains)
{
	Flow *stored = NULL;

	foreach_ptr(Gain, gain, gains)
	{
		if (strings_contain(flow->left_out, gain->name) ||
			list_length(flow->left_out) >= MAX_GROWN_COLUMNS)
			continue;

		/* The plan's copy of the flow may be out of date by now. */
		if (stored == NULL)
			stored = flow_by_name(dataset->id, flow->name);
		if (strings_contain(stored->left_out, gain->name))
			continue;
		stored->left_out = lappend(stored->left_out, gain->name);
		tell_left_out(update, dataset, gain);
	}
	if (stored == NULL)
		return;
	flow_save(stored);
	plan_invalidate(dataset);
}
