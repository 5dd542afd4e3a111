/*
 * Running queries and DDL.
 *
 * Every query sees the active snapshot and all that this transaction has written so far.  A
 * refresh relies on that: it pushes one snapshot, and only the command id moves after.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "util/budget.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/query.h"
#include "util/role.h"
#include "util/twin.h"
#include "util/walk.h"

typedef struct SinkReceiver
{
	DestReceiver receiver;
	RowSink sink;
	MemoryContext row_context;
} SinkReceiver;

typedef struct TextRows
{
	MemoryContext context;
	List *rows;
} TextRows;

static int ddl_depth = 0;

/* Make the snapshot that a query would get the active one.  The caller pops it. */
void
snapshot_push_current(void)
{
	CommandCounterIncrement();
	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
}

/* The snapshot that a query would get, for a scan of our own.  The caller unregisters it. */
Snapshot
snapshot_register_current(void)
{
	Snapshot snapshot;

	snapshot_push_current();
	snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	return snapshot;
}

/* Pass a row to a sink in the given context, and then reset that. */
void
sink_put(RowSink sink, MemoryContext row_context, TupleTableSlot *row)
{
	MemoryContext previous = MemoryContextSwitchTo(row_context);

	budget_tick();
	sink.put(row, sink.arg);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(row_context);
}

static bool
receive_slot(TupleTableSlot *slot, DestReceiver *receiver)
{
	SinkReceiver *self = (SinkReceiver *) receiver;

	sink_put(self->sink, self->row_context, slot);
	return true;
}

static void
receiver_start(DestReceiver *receiver, int operation, TupleDesc desc)
{
}

static void
receiver_end(DestReceiver *receiver)
{
}

/* Analyze one SELECT that we generated. */
Query *
query_parse(const char *sql, QueryEnvironment *environment)
{
	RawStmt *raw = linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT));

	return parse_analyze_fixedparams(raw, sql, NULL, 0, environment);
}

/* Run a plan under the active snapshot, and return how many rows it gave. */
static uint64
execute_plan(PlannedStmt *plan, const char *text, QueryEnvironment *environment, RowSink sink,
			 QueryInspector inspector, void *arg)
{
	SinkReceiver receiver = {{receive_slot, receiver_start, receiver_end, receiver_end, DestNone},
							 sink};
	QueryDesc *desc;
	uint64 count;

	receiver.row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	desc = CreateQueryDesc(plan, text, GetActiveSnapshot(), InvalidSnapshot, &receiver.receiver,
						   NULL, environment, inspector ? INSTRUMENT_ROWS : 0);
	ExecutorStart(desc, 0);
	budget_watch_plan(desc->planstate);
	ExecutorRun(desc, ForwardScanDirection, 0);
	count = desc->estate->es_processed;
	ExecutorFinish(desc);
	if (inspector != NULL)
		inspector(desc, arg);
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
	return count;
}

/* Run a planned SELECT.  If there is an inspector, it sees each plan node's rows at the end. */
uint64
query_execute(PlannedStmt *plan, const char *text, QueryEnvironment *environment, RowSink sink,
			  QueryInspector inspector, void *arg)
{
	uint64 count;

	snapshot_push_current();
	count = execute_plan(plan, text, environment, sink, inspector, arg);
	PopActiveSnapshot();
	return count;
}

/* Rewrite, plan and run a query, which is scribbled on.  The snapshot may be NULL. */
static uint64
execute(Query *query, const char *text, QueryEnvironment *environment, Snapshot snapshot,
		RowSink sink)
{
	PlannedStmt *plan;
	uint64 count;

	if (snapshot != NULL)
		PushActiveSnapshot(snapshot);
	else
		snapshot_push_current();
	AcquireRewriteLocks(query, true, false);
	query = linitial_node(Query, QueryRewrite(query));
	plan = pg_plan_query(query, text, sink.only_collects ? CURSOR_OPT_PARALLEL_OK : 0, NULL);
	count = execute_plan(plan, text, environment, sink, NULL, NULL);
	PopActiveSnapshot();
	return count;
}

/* Run the query, or parse the SQL if the query is NULL, in a memory context of its own. */
static uint64
run(const Query *query, const char *sql, QueryEnvironment *environment, Snapshot snapshot,
	RowSink sink)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt query", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	uint64 count = execute(query ? copyObjectImpl(query) : query_parse(sql, environment), sql,
						   environment, snapshot, sink);

	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return count;
}

/* Run an analyzed SELECT as the current role, and return how many rows it gave. */
uint64
query_run(const Query *query, QueryEnvironment *environment, RowSink sink)
{
	return run(query, "dlt flow", environment, NULL, sink);
}

uint64
query_run_sql(const char *sql, QueryEnvironment *environment, RowSink sink)
{
	elog(DEBUG2, "dlt runs: %s", sql);
	return run(NULL, sql, environment, NULL, sink);
}

/* Run SQL under exactly this snapshot: the one exception to the rule at the top of the file. */
uint64
query_run_as_of(const char *sql, Snapshot snapshot, RowSink sink)
{
	return run(NULL, sql, NULL, snapshot, sink);
}

static void
collect_text(TupleTableSlot *row, void *arg)
{
	TextRows *result = arg;
	MemoryContext previous = MemoryContextSwitchTo(result->context);
	List *fields = NIL;

	slot_getallattrs(row);
	for (int i = 0; i < row->tts_nvalid; i++)
		fields =
			lappend(fields, row->tts_isnull[i] ? NULL : TextDatumGetCString(row->tts_values[i]));
	result->rows = lappend(result->rows, fields);
	MemoryContextSwitchTo(previous);
}

/* Run a small query on pg_catalog alone, whose columns are text.  Each row is a list of strings. */
List *
query_fetch_text(const char *sql)
{
	TextRows result = {CurrentMemoryContext, NIL};
	SavedRole saved;

	role_enter(GetUserId(), NIL, &saved);
	(void) query_run_sql(sql, NULL, (RowSink){collect_text, &result});
	role_leave(&saved);
	return result.rows;
}

/* Let queries read a tuplestore by name.  The planner is told its present size. */
void
query_name_rows(QueryEnvironment *environment, const char *name, Tuplestorestate *rows,
				TupleDesc desc)
{
	EphemeralNamedRelation relation = palloc0(sizeof(EphemeralNamedRelationData));

	relation->md.name = pstrdup(name);
	relation->md.tupdesc = desc;
	relation->md.enrtype = ENR_NAMED_TUPLESTORE;
	relation->md.enrtuples = (double) tuplestore_tuple_count(rows);
	relation->reldata = rows;
	unregister_ENR(environment, name);
	register_ENR(environment, relation);
}

/* Give an environment those named rows of another that the query reads and that it lacks. */
void
query_borrow_rows(Query *query, QueryEnvironment *environment, QueryEnvironment *lender)
{
	foreach_node(Query, level, query_levels(query))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			if (rte->rtekind == RTE_NAMEDTUPLESTORE && get_ENR(environment, rte->enrname) == NULL)
				register_ENR(environment, get_ENR(lender, rte->enrname));
		}
	}
}

static void
store_row(TupleTableSlot *row, void *rows)
{
	tuplestore_puttupleslot(rows, row);
}

RowSink
sink_to_tuplestore(Tuplestorestate *rows)
{
	return (RowSink){store_row, rows, true};
}

static void
ignore_row(TupleTableSlot *row, void *arg)
{
}

/* For a query whose rows are only counted. */
RowSink
sink_to_nowhere(void)
{
	return (RowSink){ignore_row};
}

/* Pass every row of a tuplestore to the sink. */
uint64
sink_drain(Tuplestorestate *rows, TupleDesc desc, RowSink sink)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	uint64 count = 0;

	tuplestore_select_read_pointer(rows, 0);
	tuplestore_rescan(rows);
	for (; tuplestore_gettupleslot(rows, true, false, slot); count++)
	{
		CHECK_FOR_INTERRUPTS();
		sink_put(sink, row_context, slot);
	}
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextDelete(row_context);
	return count;
}

static void
run_utility(Node *statement, const char *text)
{
	PlannedStmt *wrapper = makeNode(PlannedStmt);

	wrapper->commandType = CMD_UTILITY;
	wrapper->utilityStmt = statement;
	wrapper->stmt_location = -1;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	ddl_depth++;
	PG_TRY();
	{
		ProcessUtility(wrapper, text, true, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
	}
	PG_FINALLY();
	{
		ddl_depth--;
	}
	PG_END_TRY();
	PopActiveSnapshot();
	CommandCounterIncrement();
}

/* Run a raw utility statement as the current role.  Our event triggers stand aside. */
void
ddl_run(Node *statement, const char *text)
{
	if (!dry_run_is_on() || !twin_stand_in(statement, text, run_utility))
		run_utility(statement, text);
}

void
ddl_run_sql(const char *format, ...)
{
	StringInfoData sql;
	int needed;

	initStringInfo(&sql);
	do
	{
		va_list args;

		va_start(args, format);
		needed = appendStringInfoVA(&sql, format, args);
		va_end(args);
		enlargeStringInfo(&sql, needed);
	} while (needed > 0);

	foreach_node(RawStmt, raw, raw_parser(sql.data, RAW_PARSE_DEFAULT))
		ddl_run(raw->stmt, sql.data);
}

bool
ddl_is_ours(void)
{
	return ddl_depth > 0;
}
