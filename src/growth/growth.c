/*
 * Adding the columns that a flow's sources have gained.
 *
 * The flow is defined again, by its owner and under its own settings, with its stored query and
 * the new columns.  That locks out the table's readers until commit, so it has a transaction to
 * itself where it can.  Each list of Gains here is of one dataset.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "catalog/event.h"
#include "define/define.h"
#include "growth/growth.h"
#include "growth/splice.h"
#include "pipeline/gain.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/retry.h"
#include "util/role.h"
#include "util/task.h"
#include "util/value.h"

/*
 * How long a task waits for the table's readers.  It needs a limit, since one of them might be
 * waiting for the task's caller, which the server would not see as a deadlock.
 */
#define TASK_TIMEOUT_MS 60000

/* A task's argument is an array of text: its timeout, and then these for each Gain. */
enum
{
	PACKED_NUMBERS,
	PACKED_NAME,
	PACKED_READER,
	PACKED_OLD_VALUE,
	PACKED_FIELDS
};

PGDLLEXPORT void dlt_add_columns(const char *argument);

/* Has the flow the stored query that the Gain was found for?  This takes no lock. */
static bool
is_for_flow(const Gain *gain, const Flow *flow)
{
	return gain->flow_id == flow->id && gain->definition == internal_relation(flow->definition);
}

static List *
gains_of_flow(List *gains, const Flow *flow)
{
	List *own = NIL;

	foreach_ptr(Gain, gain, gains)
	{
		if (is_for_flow(gain, flow))
			own = lappend(own, gain);
	}
	return own;
}

static void
define_with(const Dataset *dataset, const Flow *flow, Query *query, List *gains)
{
	Request request = {.name = dataset->name,
					   .kind = dataset->kind,
					   .how_to_reset = "define it again with reset => true",
					   .flow_name = flow->is_default ? NULL : flow->name,
					   .query_text = flow->query,
					   .query = query,
					   .is_growth = true,
					   .takes_snapshots = flow->kind == FLOW_SNAPSHOT,
					   .keys = dataset->keys,
					   .sequence_by = flow->sequence_by};
	Dataset *defined;

	foreach_ptr(Gain, gain, gains)
	{
		if (gain->old_value != NULL && !strings_contain(flow->left_out, gain->name))
			request.old_values = lappend(lappend(request.old_values, gain->name), gain->old_value);
	}
	(void) define_dataset(&request);

	/* What its user wrote has not changed. */
	defined = dataset_by_id(dataset->id);
	defined->script_digest = dataset->script_digest;
	dataset_save(defined);
}

static void
grow_flow(const Dataset *dataset, const Flow *flow, List *gains)
{
	Spliced spliced;
	SavedRole saved;

	role_enter(dataset->owner, flow->settings, &saved);
	spliced = splice_columns(definition_load(flow->definition), gains);
	if (spliced.added == NIL && spliced.widened == NIL)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("cannot add column \"%s\" to %s", ((Gain *) linitial(gains))->name,
					   dataset->name),
				errdetail("Its query has another use for that name, or takes columns by position."),
				errhint("Name the columns in the query, or use new_columns => 'ignore'."));
	define_with(dataset, flow, spliced.query, spliced.added);
	foreach_ptr(Gain, gain, list_concat_copy(spliced.added, spliced.widened))
	{
		bool is_new = list_member_ptr(spliced.added, gain);
		char *type = format_type_with_typemod(gain->type, gain->typmod);

		event_add(NULL, dataset, "info", is_new ? "column added" : "column widened",
				  is_new ? psprintf("flow %s has gained column \"%s\", of type %s", flow->name,
									gain->name, type) :
						   psprintf("flow %s now reads column \"%s\" as type %s", flow->name,
									gain->name, type),
				  NULL);
	}
	role_leave(&saved);
}

/* Gains that a definition has overtaken are passed over.  The next refresh will look again. */
static void
grow_dataset(void *gains)
{
	const Dataset *dataset = dataset_by_id(((Gain *) linitial(gains))->dataset_id);

	if (dataset == NULL || (dataset = dataset_lock(dataset)) == NULL)
		return;
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		List *own = gains_of_flow(gains, flow);

		/* Without the option, only a column that the table has already is taken in. */
		foreach_ptr(Gain, gain, list_copy(own))
		{
			if (!dataset->adds_columns && get_attnum(dataset->relid, gain->name) <= 0)
				own = list_delete_ptr(own, gain);
		}
		if (own != NIL)
			grow_flow(dataset, flow, own);
	}
}

/* Add the columns in this transaction. */
void
grow_columns(List *gains)
{
	retry_run(grow_dataset, gains);
}

/* The same in a transaction that is about to commit, which would rather fail than delay anyone. */
void
grow_columns_briefly(List *gains, int timeout_ms)
{
	int guc_level = NewGUCNestLevel();

	guc_override("lock_timeout", psprintf("%d", timeout_ms));
	retry_run_briefly(grow_dataset, gains);
	AtEOXact_GUC(false, guc_level);
}

/* A first character tells an empty text from none. */
static char *
pack_optional(const char *text)
{
	return text != NULL ? psprintf("=%s", text) : "";
}

static char *
unpack_optional(char *packed)
{
	return *packed != '\0' ? packed + 1 : NULL;
}

static char *
pack(List *gains, int timeout_ms)
{
	List *texts = list_make1(psprintf("%d", timeout_ms));

	foreach_ptr(Gain, gain, gains)
	{
		List *numbers = list_make5_int(gain->dataset_id, gain->flow_id, (int) gain->definition,
									   gain->leaf, (int) gain->type);

		texts = list_concat(
			texts,
			list_make4(
				nodeToString(lappend_int(lappend_int(numbers, gain->typmod), gain->trailing)),
				gain->name, pack_optional(gain->reader), pack_optional(gain->old_value)));
	}
	return value_to_text(strings_to_array(texts), TEXTARRAYOID);
}

static Gain *
unpack_gain(List *texts, int first)
{
	List *numbers = stringToNode(list_nth(texts, first + PACKED_NUMBERS));
	Gain *gain = palloc(sizeof(Gain));

	*gain = (Gain){list_nth_int(numbers, 0),
				   list_nth_int(numbers, 1),
				   (Oid) list_nth_int(numbers, 2),
				   list_nth_int(numbers, 3),
				   list_nth(texts, first + PACKED_NAME),
				   (Oid) list_nth_int(numbers, 4),
				   list_nth_int(numbers, 5),
				   list_nth_int(numbers, 6),
				   unpack_optional(list_nth(texts, first + PACKED_READER)),
				   unpack_optional(list_nth(texts, first + PACKED_OLD_VALUE))};
	return gain;
}

void
dlt_add_columns(const char *argument)
{
	List *texts = strings_from_array(value_from_text(pstrdup(argument), TEXTARRAYOID, -1));
	List *gains = NIL;

	for (int i = 1; i < list_length(texts); i += PACKED_FIELDS)
		gains = lappend(gains, unpack_gain(texts, i));
	grow_columns_briefly(gains, pg_strtoint32(linitial(texts)));
}

/*
 * Have a task add the columns, and return whether it has.  It may get no worker or no lock, or meet
 * an error, which the caller will then meet in its turn.
 */
bool
grow_columns_in_task(List *gains)
{
	const Dataset *dataset = dataset_by_id(((Gain *) linitial(gains))->dataset_id);

	if (dataset == NULL || CheckRelationOidLockedByMe(dataset->relid, AccessShareLock, true))
		return false;
	task_run("dlt new columns", "dlt_add_columns",
			 pack(gains, LockTimeout > 0 ? Min(LockTimeout, TASK_TIMEOUT_MS) : TASK_TIMEOUT_MS));
	AcceptInvalidationMessages();
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		if (gains_of_flow(gains, flow) != NIL)
			return false;
	}
	return true;
}
