/*
 * Running queries and DDL.
 */
#ifndef DLT_QUERY_H
#define DLT_QUERY_H

#include "executor/execdesc.h"
#include "executor/tuptable.h"
#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"
#include "utils/snapshot.h"
#include "utils/tuplestore.h"

/* Takes one row.  It is called in a memory context that is reset before the next. */
typedef void (*RowCallback)(TupleTableSlot *row, void *arg);

typedef struct RowSink
{
	RowCallback put;
	void *arg;
	bool only_collects; /* it writes to no table, so the query may run in parallel */
} RowSink;

typedef void (*QueryInspector)(QueryDesc *query, void *arg);

extern void snapshot_push_current(void);
extern Snapshot snapshot_register_current(void);

extern Query *query_parse(const char *sql, QueryEnvironment *environment);
extern uint64 query_run(const Query *query, QueryEnvironment *environment, RowSink sink);
extern uint64 query_run_sql(const char *sql, QueryEnvironment *environment, RowSink sink);
extern uint64 query_run_as_of(const char *sql, Snapshot snapshot, RowSink sink);
extern uint64 query_execute(PlannedStmt *plan, const char *text, QueryEnvironment *environment,
							RowSink sink, QueryInspector inspector, void *arg);
extern List *query_fetch_text(const char *sql);
extern void query_borrow_rows(Query *query, QueryEnvironment *environment,
							  QueryEnvironment *lender);
extern void query_name_rows(QueryEnvironment *environment, const char *name, Tuplestorestate *rows,
							TupleDesc desc);
extern void sink_put(RowSink sink, MemoryContext row_context, TupleTableSlot *row);
extern RowSink sink_to_nowhere(void);
extern RowSink sink_to_tuplestore(Tuplestorestate *rows);
extern uint64 sink_drain(Tuplestorestate *rows, TupleDesc desc, RowSink sink);

extern void ddl_run(Node *statement, const char *text);
extern void ddl_run_sql(const char *format, ...) pg_attribute_printf(1, 2);
extern bool ddl_is_ours(void);

#endif
