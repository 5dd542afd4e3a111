/*
 * Statistics on deltas, for the planner.
 *
 * By itself the planner assumes 200 distinct values in any column of a tuplestore.  Two deltas of
 * 10,000 rows would then join to 500,000, for which it would rather scan the next table whole.  So
 * when it asks, we count.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "lib/hyperloglog.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"

#include "ivm/statistics.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/row.h"

/* A sample tells little about distinct values, so this is large. */
#define COUNTED_ROWS 300000

typedef struct NamedRows
{
	EphemeralNamedRelationData relation;
	HeapTuple statistics[FLEXIBLE_ARRAY_MEMBER]; /* by column; NULL until asked for */
} NamedRows;

typedef struct Provider
{
	QueryEnvironment *environment;
	get_relation_stats_hook_type next_hook;
} Provider;

static Provider *provider = NULL;

/* As query_name_rows().  Call it again when the rows have changed. */
void
statistics_name_rows(QueryEnvironment *environment, const char *name, Tuplestorestate *rows,
					 TupleDesc desc)
{
	NamedRows *named = palloc0(offsetof(NamedRows, statistics) + sizeof(HeapTuple) * desc->natts);

	query_name_rows(environment, name, rows, desc);
	named->relation = *get_ENR(environment, name);
	unregister_ENR(environment, name);
	register_ENR(environment, &named->relation);
}

/* As pg_statistic has it: below 0, a share of the rows. */
static float4
count_distinct(EphemeralNamedRelation rows, int column)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(rows->md.tupdesc, &TTSOpsMinimalTuple);
	hyperLogLogState counter;
	double distinct;
	int count = 0;

	initHyperLogLog(&counter, 8);
	tuplestore_select_read_pointer(rows->reldata, 0);
	tuplestore_rescan(rows->reldata);
	for (; count < COUNTED_ROWS && tuplestore_gettupleslot(rows->reldata, true, false, slot); count++)
		addHyperLogLog(&counter, row_rough_hash(slot, column, column + 1));
	ExecDropSingleTupleTableSlot(slot);
	distinct = Min(estimateHyperLogLog(&counter), count);
	return (float4) (distinct * 10 > count ? -distinct / count : distinct);
}

static HeapTuple
form_statistics(float4 distinct)
{
	Relation catalog = table_open(StatisticRelationId, AccessShareLock);
	Datum values[Natts_pg_statistic] = {0};
	bool nulls[Natts_pg_statistic] = {0};
	HeapTuple tuple;

	values[Anum_pg_statistic_stadistinct - 1] = Float4GetDatum(distinct);
	for (int i = Anum_pg_statistic_stanumbers1 - 1; i < Natts_pg_statistic; i++)
		nulls[i] = true;
	tuple = heap_form_tuple(RelationGetDescr(catalog), values, nulls);
	table_close(catalog, AccessShareLock);
	return tuple;
}

static HeapTuple
statistics_of(NamedRows *rows, int column)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(rows));

	if (rows->statistics[column] == NULL)
		rows->statistics[column] = form_statistics(count_distinct(&rows->relation, column));
	MemoryContextSwitchTo(previous);
	return rows->statistics[column];
}

static void
leave_tuple(HeapTuple tuple)
{
}

static bool
answer(PlannerInfo *root, RangeTblEntry *rte, AttrNumber column, VariableStatData *data)
{
	EphemeralNamedRelation rows =
		rte->rtekind == RTE_NAMEDTUPLESTORE ? get_ENR(provider->environment, rte->enrname) : NULL;

	if (rows == NULL || column < 1 || column > rows->md.tupdesc->natts)
		return provider->next_hook != NULL && provider->next_hook(root, rte, column, data);
	data->statsTuple = statistics_of((NamedRows *) rows, column - 1);
	data->freefunc = leave_tuple;
	return true;
}

/* Call a function that plans queries on tuplestores that were named here, or on none. */
void
statistics_provide(QueryEnvironment *environment, void (*plan)(void *), void *arg)
{
	Provider own = {environment, get_relation_stats_hook};

	/* No refresh can start within another, so this is never nested. */
	provider = &own;
	get_relation_stats_hook = answer;
	PG_TRY();
	{
		plan(arg);
	}
	PG_FINALLY();
	{
		get_relation_stats_hook = own.next_hook;
		provider = NULL;
	}
	PG_END_TRY();
}
