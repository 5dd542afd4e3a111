/*
 * Comparing a view with its query.
 *
 * A query may have several right results.  If the view differs from the one that the server gives,
 * the query is run again in forms that are just as right but closer to the view: with its ties
 * broken in favour of the view's rows, and with its floats added exactly.  The view is only ever
 * compared with a whole result, so no wrong, lost or doubled row can pass for a tie.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "ivm/output.h"
#include "ivm/step/choice.h"
#include "ivm/verify/leeway.h"
#include "ivm/verify/ties.h"
#include "ivm/verify/verify.h"
#include "util/compat.h"
#include "util/walk.h"

/* By how much of its size a value may differ that comes from floats added in another order. */
#define FLOAT8_TOLERANCE 1e-12
#define FLOAT4_TOLERANCE 5e-7

/* A row is compared with at most so many others that differ from it only in such values. */
#define MAX_WAITING 1000

typedef struct Difference
{
	TupleTableSlot *row;
	int64 weight;
} Difference;

typedef struct Check
{
	const Dataset *dataset;
	const Flow *flow;
	const ViewPlan *plan;
	const Target *target;
	Query *query;

	RowKey *key;		/* the columns that have no tolerance; NULL to compare bytes */
	double *tolerances; /* by column */
	MemoryContext waiting_context;
	List *waiting; /* of Difference, with one hash of the key */
	uint64 key_hash;

	int64 missing;
	int64 extra;
	int64 closest; /* the fewest differences from any form of the query so far, or -1 */
	int64 closest_missing;
} Check;

static double
as_double(Datum value, Oid type)
{
	if (type == FLOAT4OID)
		return DatumGetFloat4(value);
	if (type == NUMERICOID)
		value = DirectFunctionCall1(numeric_float8, value);
	return DatumGetFloat8(value);
}

static bool
are_close(double a, double b, double tolerance)
{
	if (!isfinite(a) || !isfinite(b))
		return a == b || (isnan(a) && isnan(b));
	return fabs(a - b) <= tolerance * Max(fabs(a), fabs(b));
}

static bool
rows_agree(const Check *check, TupleTableSlot *a, TupleTableSlot *b)
{
	if (!row_key_equal(check->key, a, b))
		return false;
	for (int i = 0; i < check->target->desc->natts; i++)
	{
		Oid type;

		if (check->tolerances[i] == 0 || (a->tts_isnull[i] && b->tts_isnull[i]))
			continue;
		type = getBaseType(TupleDescAttr(check->target->desc, i)->atttypid);
		if (a->tts_isnull[i] || b->tts_isnull[i] ||
			!are_close(as_double(a->tts_values[i], type), as_double(b->tts_values[i], type),
					   check->tolerances[i]))
			return false;
	}
	return true;
}

static void
count_difference(Check *check, int64 weight)
{
	if (weight > 0)
		check->missing += weight;
	else
		check->extra -= weight;
}

static void
count_waiting(Check *check)
{
	foreach_ptr(Difference, difference, check->waiting)
		count_difference(check, difference->weight);
	check->waiting = NIL;
	MemoryContextReset(check->waiting_context);
}

/* Cancel a row against those of the other side that it agrees with.  Returns the weight left. */
static int64
cancel(Check *check, const NetRow *net)
{
	int64 weight = net->weight;

	foreach_ptr(Difference, other, check->waiting)
	{
		int64 paired = Min(Max(weight, -weight), Max(other->weight, -other->weight));

		if ((weight > 0) == (other->weight > 0) || paired == 0 ||
			!rows_agree(check, net->row, other->row))
			continue;
		other->weight += weight > 0 ? paired : -paired;
		weight -= weight > 0 ? paired : -paired;
	}
	return weight;
}

static void
take_difference(const NetRow *net, void *arg)
{
	Check *check = arg;
	MemoryContext previous;
	Difference *difference;
	int64 weight;

	if (net->key_hash != check->key_hash)
		count_waiting(check);
	check->key_hash = net->key_hash;
	weight = cancel(check, net);
	if (weight == 0 || check->key == NULL || list_length(check->waiting) == MAX_WAITING)
	{
		count_difference(check, weight);
		return;
	}
	previous = MemoryContextSwitchTo(check->waiting_context);
	difference = palloc(sizeof(Difference));
	difference->row =
		ExecCopySlot(MakeSingleTupleTableSlot(check->target->desc, &TTSOpsVirtual), net->row);
	difference->weight = weight;
	check->waiting = lappend(check->waiting, difference);
	MemoryContextSwitchTo(previous);
}

static void
compare(void *arg)
{
	Check *check = arg;

	check->missing = check->extra = 0;
	check->waiting = NIL;
	output_compare(check->dataset, check->flow, check->plan, check->query, check->key,
				   take_difference, check);
	count_waiting(check);
	if (check->closest < 0 || check->missing + check->extra < check->closest)
	{
		check->closest = check->missing + check->extra;
		check->closest_missing = check->missing;
	}
}

/*
 * Set the key and the tolerances by how each column may vary.  Returns, for each, a Var if the
 * table must hold the very bytes that the query gives, and else NULL.
 */
static List *
allow_leeway(Check *check, Query *query)
{
	TupleDesc desc = check->target->desc;
	TupleDesc given = query_result_desc(query);
	int *leeway = palloc(sizeof(int) * desc->natts);
	List *compared = NIL;
	List *exact = NIL;

	check->tolerances = palloc0(sizeof(double) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
	{
		Oid type = getBaseType(TupleDescAttr(desc, i)->atttypid);
		bool is_number = type == FLOAT4OID || type == FLOAT8OID || type == NUMERICOID;

		leeway[i] = leeway_of_column(query, i + 1);
		if (is_number && (leeway[i] & LEEWAY_FLOAT4))
			check->tolerances[i] = FLOAT4_TOLERANCE;
		else if (is_number && (leeway[i] & LEEWAY_FLOAT8))
			check->tolerances[i] = FLOAT8_TOLERANCE;
		else
			compared = lappend_int(compared, i);
		exact = lappend(exact, check->tolerances[i] == 0 && TupleDescAttr(desc, i)->atttypid ==
																TupleDescAttr(given, i)->atttypid ?
								   column_var(given, i) :
								   NULL);
	}
	check->key = row_key_create(desc, compared, MATCH_VALUE);
	foreach_int(i, compared)
	{
		if (!(leeway[i] & LEEWAY_EQUAL))
			check->key->types[foreach_current_index(i)] = NULL;
	}
	return exact;
}

/* The query with its views expanded, so that all of its levels can be seen. */
static Query *
expanded(const Query *query)
{
	Query *copy = copyObjectImpl(query);

	AcquireRewriteLocks(copy, true, false);
	return linitial_node(Query, QueryRewrite(copy));
}

/* Breaking ties computes the view's columns for rows that it does not show, which may fail. */
static void
compare_other_forms(Check *check)
{
	Query *query = expanded(check->plan->query);
	List *shown = allow_leeway(check, query);

	foreach_ptr(Query, form, list_append_unique(list_make1(leeway_add_exactly(query)), query))
	{
		check->query = copyObject(form);
		ties_attempt(check->query, shown, check->target, compare, check);
		if (check->closest == 0)
			break;
	}
}

/*
 * Count the rows that the view lacks and those that it has too many, beside the closest result of
 * its query.  The caller acts as the owner.
 */
void
view_compare(const Dataset *dataset, const Flow *flow, const ViewPlan *plan, int64 *missing,
			 int64 *extra)
{
	Check check = {dataset, flow, plan, view_target(dataset, plan), plan->query, .closest = -1};

	check.waiting_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt differences", ALLOCSET_DEFAULT_SIZES);

	/* The query as it stands is the cheapest to run, and usually settles it. */
	if (choice(true))
		compare(&check);
	if (check.closest != 0)
		compare_other_forms(&check);
	if (check.closest < 0)
	{
		check.query = plan->query;
		compare(&check);
	}
	*missing = check.closest_missing;
	*extra = check.closest - check.closest_missing;
}
