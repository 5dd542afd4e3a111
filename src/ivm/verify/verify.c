/*
 * Comparing a view with its query.
 *
 * A query may have several right results.  If the view differs from the one that the server gives,
 * the query is run again in forms that are just as right but closer to the view: with its ties
 * broken in favour of the view's rows, and with its floats added exactly.  The view is then
 * compared with a whole result, so no wrong, lost or doubled row can pass for a tie.
 *
 * The order that a view gave to tied rows cannot always be told from what it shows.  If ties are
 * met that may explain the difference, the columns that do not depend on them are still compared
 * with the query, the others with the view's state, and that state with the sources.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "ivm/output.h"
#include "ivm/step/choice.h"
#include "ivm/verify/leeway.h"
#include "ivm/verify/order.h"
#include "ivm/verify/probe.h"
#include "ivm/verify/ties.h"
#include "ivm/verify/verify.h"
#include "ivm/verify/witness.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/walk.h"

/* By how much of its size a value may differ that comes from floats added in another order. */
#define FLOAT8_TOLERANCE 1e-12
#define FLOAT4_TOLERANCE 5e-7

/* A row is compared with at most so many others that differ from it only in such values. */
#define MAX_WAITING 1000

typedef struct Difference
{
	TupleTableSlot *row;
	uint64 lists; /* a hash of the columns that list rows in any order */
	int64 weight;
} Difference;

typedef struct Counts
{
	int64 missing;
	int64 extra;
} Counts;

typedef struct Check
{
	const Dataset *dataset;
	const Flow *flow;
	const ViewPlan *plan;
	const Target *target;
	Query *query; /* NULL for the view's steps */
	List *tied;	  /* the calls whose results may vary with the order of tied rows */

	RowKey *key;		/* the columns that have no tolerance; NULL to compare bytes */
	int *leeway;		/* by column */
	double *tolerances; /* by column */
	bool has_tolerance;
	MemoryContext waiting_context;
	List *waiting; /* of Difference, with one hash of the key */
	uint64 key_hash;
	Counts of_key;
	uint64 balance; /* of the key's rows: the sum of their lists, each times its weight */

	Counts counts;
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
		check->of_key.missing += weight;
	else
		check->of_key.extra -= weight;
}

static void
count_waiting(Check *check)
{
	foreach_ptr(Difference, difference, check->waiting)
		count_difference(check, difference->weight);

	/* A key may have more rows than can wait.  Without floats, their balance tells all. */
	if (check->key == NULL || check->has_tolerance || check->balance != 0)
	{
		check->counts.missing += check->of_key.missing;
		check->counts.extra += check->of_key.extra;
	}
	check->of_key = (Counts){0};
	check->balance = 0;
	check->waiting = NIL;
	MemoryContextReset(check->waiting_context);
}

/* Cancel a row against those of the other side that it agrees with.  Returns the weight left. */
static int64
cancel(Check *check, const NetRow *net, uint64 lists)
{
	int64 weight = net->weight;

	foreach_ptr(Difference, other, check->waiting)
	{
		int64 paired = Min(Max(weight, -weight), Max(other->weight, -other->weight));

		if ((weight > 0) == (other->weight > 0) || paired == 0 || lists != other->lists ||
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
	uint64 lists = check->key != NULL ? order_hash_lists(check->leeway, net->row, 0) : 0;
	int64 weight;

	if (net->key_hash != check->key_hash)
		count_waiting(check);
	check->key_hash = net->key_hash;
	check->balance += lists * (uint64) net->weight;
	weight = cancel(check, net, lists);
	if (weight == 0 || check->key == NULL || list_length(check->waiting) == MAX_WAITING)
	{
		count_difference(check, weight);
		return;
	}
	previous = MemoryContextSwitchTo(check->waiting_context);
	difference = palloc(sizeof(Difference));
	difference->row =
		ExecCopySlot(MakeSingleTupleTableSlot(check->target->desc, &TTSOpsVirtual), net->row);
	difference->lists = lists;
	difference->weight = weight;
	check->waiting = lappend(check->waiting, difference);
	MemoryContextSwitchTo(previous);
}

static void
compare(void *arg)
{
	Check *check = arg;

	check->counts = check->of_key = (Counts){0};
	check->balance = 0;
	check->waiting = NIL;
	output_compare(check->dataset, check->flow, check->plan, check->query, check->key,
				   take_difference, check);
	count_waiting(check);
	if (check->closest < 0 || check->counts.missing + check->counts.extra < check->closest)
	{
		check->closest = check->counts.missing + check->counts.extra;
		check->closest_missing = check->counts.missing;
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

	check->leeway = leeway;
	check->has_tolerance = false;
	check->tolerances = palloc0(sizeof(double) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
	{
		Oid type = getBaseType(TupleDescAttr(desc, i)->atttypid);
		bool is_number = type == FLOAT4OID || type == FLOAT8OID || type == NUMERICOID;
		bool is_cast = TupleDescAttr(desc, i)->atttypid != TupleDescAttr(given, i)->atttypid;

		leeway[i] = leeway_of_column(query, i + 1, check->tied);
		if (leeway[i] & LEEWAY_ORDER)
		{
			leeway[i] |= is_cast ? LEEWAY_ANY : 0;
			exact = lappend(exact, NULL);
			continue;
		}
		if (is_number && (leeway[i] & LEEWAY_FLOAT4))
			check->tolerances[i] = FLOAT4_TOLERANCE;
		else if (is_number && (leeway[i] & LEEWAY_FLOAT8))
			check->tolerances[i] = FLOAT8_TOLERANCE;
		else
			compared = lappend_int(compared, i);
		check->has_tolerance |= check->tolerances[i] != 0;
		exact = lappend(exact, check->tolerances[i] == 0 && !is_cast ? column_var(given, i) : NULL);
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

/*
 * Compare with the forms of the query that break ties as the view did.  That computes the view's
 * columns for rows that it does not show, which may fail; such a form is passed over.
 */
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

/* Compare with the closest form of the query. */
static void
compare_closest(Check *check)
{
	compare_other_forms(check);
	if (check->closest >= 0)
		return;
	check->query = check->plan->query;
	compare(check);
}

/* The names of the columns that depend on the order of tied rows. */
static List *
tied_columns(const Check *check, Query *query, List *tied)
{
	List *names = NIL;

	for (int i = 0; i < check->target->desc->natts; i++)
	{
		if (leeway_of_column(query, i + 1, tied) & LEEWAY_ORDER)
			names = lappend(names, NameStr(TupleDescAttr(check->target->desc, i)->attname));
	}
	return names;
}

/*
 * Tell the user what could not be compared.  If columns is NIL, it is the rows that depend on ties.
 */
static void
tell_not_compared(const Check *check, List *columns, const char *outcome)
{
	ereport(NOTICE, errcode(ERRCODE_SUCCESSFUL_COMPLETION),
			columns == NIL ?
				errmsg("could not compare the rows of %s with its query", check->dataset->name) :
				errmsg_plural("could not compare column %s of %s exactly with its query",
							  "could not compare columns %s of %s exactly with its query",
							  list_length(columns), names_join(columns), check->dataset->name),
			errdetail("The result depends on the order of tied rows. %s", outcome),
			errhint("Add a unique column to the ORDER BY."));
}

/*
 * For a view that differs from all forms of its query, keep only the differences that ties cannot
 * explain.
 */
static void
allow_for_ties(Check *check)
{
	Query *query = expanded(check->plan->query);
	Ties ties = probe_ties(query);
	bool rows_vary = ties.picks_rows || leeway_of_rows(query, ties.calls);
	List *columns = rows_vary ? NIL : tied_columns(check, query, ties.calls);
	Verdict verdict = STATE_MAY_BE_RIGHT;
	Check again = *check;

	if (!rows_vary && columns == NIL)
		return;
	again.closest = 0;
	if (witness_exists(check->dataset, check->plan))
	{
		again.query = NULL;
		again.closest = -1;
		compare(&again);
		if (again.closest == 0)
			verdict = witness_check(check->dataset, check->plan);
	}
	if (again.closest == 0 && !rows_vary)
	{
		again.tied = ties.calls;
		again.closest = -1;
		compare_closest(&again);
	}

	if (again.closest > 0)
	{
		/* The tie-broken query may tell more exactly which rows are wrong. */
		if (again.closest < check->closest)
			*check = again;
	}
	else if (verdict == STATE_MAY_BE_RIGHT && rows_vary)
		tell_not_compared(check, NIL, "The rows that are counted may only be another choice.");
	else if (verdict != STATE_IS_WRONG)
	{
		tell_not_compared(check, columns,
						  verdict == STATE_IS_RIGHT ?
							  "It was compared with the view's state, and that with the sources." :
							  "The view keeps no record of the order that it chose.");
		check->closest = check->closest_missing = 0;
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
		compare_closest(&check);
	if (check.closest != 0)
		allow_for_ties(&check);
	*missing = check.closest_missing;
	*extra = check.closest - check.closest_missing;
}
