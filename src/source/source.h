/*
 * The interface between the driver and the kinds of source that a flow can read.
 *
 * The driver knows a source only by its SourceRoutine, as the executor knows a foreign data wrapper
 * by its FdwRoutine.  A new source is a folder with such a routine, and an entry in SOURCE_LIST.
 *
 * A source has a position for each flow.  It stores that in the transaction that writes the rows,
 * so that a crash keeps both or neither.
 */
#ifndef DLT_SOURCE_SOURCE_H
#define DLT_SOURCE_SOURCE_H

#include "executor/tuptable.h"
#include "lib/stringinfo.h"
#include "parser/parse_node.h"

#include "catalog/flow.h"
#include "catalog/quarantine.h"
#include "catalog/update.h"
#include "source/syntax.h"

/* Each source's routine.  A flow reads its sources in this order. */
#define SOURCE_LIST(X) X(table_source) X(file_source) X(kafka_source)

/* These belong to the folders that call the routines. */
struct FlowPlan;
struct FlowRun;
struct Pending;
struct QueryInput;
struct Replay;
struct StreamQuery;

typedef struct SourceRoutine SourceRoutine;

/* What one query reads from one source. */
typedef struct SourcePlan
{
	const SourceRoutine *routine;
	List *calls;   /* all the calls of its function, as read_call() gives them */
	List *streams; /* those that are streams, in the order of their numbers; for tables, Streams */
} SourcePlan;

/* One flow's reading of one source, in one refresh. */
typedef struct SourceScan
{
	const SourcePlan *plan;
	struct FlowRun *run;
	void *shared; /* what prepare() has left for all the flows of the refresh */
	void *state;  /* the routine's own */
} SourceScan;

/* A table, a path or the like that a flow reads, as lineage shows it. */
typedef struct SourceInput
{
	char *name;
	char *server;	  /* the foreign server through which it is read, or NULL */
	bool is_stream;	  /* the flow has a position in it */
	const char *kind; /* as in dlt.lineage */
	char *spelling;	  /* as in a query */
	bool is_plain;	  /* it is just a name in FROM, so a diagram gives its edge no label */
} SourceInput;

/* What the sources keep from one call to the next, such as their connections. */
typedef struct SourceMemos
{
	MemoryContext context; /* in which they keep it */
	List *memos;
} SourceMemos;

/* A callback may be NULL unless it is said to be required. */
struct SourceRoutine
{
	const char *name;
	const char *function; /* by which a query reads it; NULL for tables */
	bool needs_polling;	  /* no commit tells when it has news */
	bool gives_messages;  /* its rows are those of source/message */

	/*
	 * Defining.  The first and the last are required of a source that has a function.
	 *
	 * rewrite_call() turns the call that a user wrote into the item of FROM that is stored.
	 * "previous" is the stored definition that is being replaced, or is NULL.
	 */
	Node *(*rewrite_call)(ParseState *state, const FuncCall *written, const RangeFunction *item,
						  bool is_stream, const Previous *previous);
	void (*end_analysis)(Query *query);
	bool (*call_is_stream)(const FuncExpr *call); /* without this, every call is one */
	void *(*read_call)(Query *level, int rtindex);
	void (*unstream_call)(FuncExpr *call); /* make it give all that the source has now */

	/* Check the owner's rights, and add to the flow's plan.  This changes nothing stored. */
	void (*plan)(struct FlowPlan *plan, const SourcePlan *source, const Dataset *dataset);

	/*
	 * draft() sets the source's own members of a flow that is about to be stored, given its
	 * streams, which may be none.  define() is called once it has been stored and planned.  drop()
	 * removes all that the source has stored for a flow.
	 */
	void (*draft)(Flow *flow, List *streams);
	void (*define)(const Dataset *dataset, const Flow *flow, const SourcePlan *source);
	void (*drop)(const Flow *flow);

	/*
	 * Refreshing.  prepare() sees every flow before any is run, so that they can share one read.
	 * finish() follows them all, and returns whether it has left a part of the backlog.
	 */
	void (*prepare)(void **shared, const Update *update, const Dataset *dataset, const Flow *flow,
					const SourcePlan *source, bool starts_over);
	bool (*finish)(void *shared);

	/*
	 * Running one flow.  begin() finds the next batch, which is bounded in a continuous update.
	 * read() puts its rows in the query's inputs, in a subtransaction.  If that fails, the driver
	 * calls rewind() and reads again, to find the row that is to blame.  advance() comes last, and
	 * is told whether the flow has run.
	 */
	void (*begin)(SourceScan *scan);
	bool (*has_news)(const SourceScan *scan);
	void (*read)(SourceScan *scan, struct StreamQuery *query);
	void (*rewind)(SourceScan *scan);
	void (*advance)(SourceScan *scan, bool has_run);

	/*
	 * In the place of has_news(), read() and rewind(), for a source whose batches cannot be written
	 * together with those of others.  It opens table writers itself, and uses isolate_bisect().
	 */
	void (*read_alone)(SourceScan *scan);

	/* Put in an input all that the flow has read so far, as the source has it now. */
	void (*reread)(const Dataset *dataset, const struct FlowPlan *plan, struct QueryInput *input);

	/* Forget the flow's position, for a full refresh. */
	void (*forget)(int32 flow_id);

	/*
	 * Quarantine.  locate_row() says where a row of read() came from, and sets *key to a text by
	 * which replay() can find its stream again.  replay() tries an entry again if it is the
	 * source's own, and returns whether it is to leave.
	 */
	char *(*locate_row)(const SourceScan *scan, int stream, TupleTableSlot *row, char **key);
	bool (*replay)(struct Replay *replay, const SourcePlan *source, Quarantined *entry);

	/*
	 * What a full refresh of the dataset would lose because the source no longer has it, as a
	 * sentence; or NULL.  emptied_ids lists the datasets that are emptied together.
	 */
	char *(*find_loss)(const Dataset *dataset, List *flows, List *emptied_ids);

	/* Add what waits for the flow.  This must write nothing, and wait for no lock. */
	void (*find_pending)(struct Pending *pending, const Dataset *dataset,
						 const struct FlowPlan *plan, const SourcePlan *source, SourceMemos *memos);

	/* Describing.  explain() gets no flow if the caller may not see the flow's state. */
	void (*explain)(StringInfo out, const SourcePlan *source, const Flow *flow);

	/*
	 * The SourceInputs of a stored flow, and those of some calls; both are required of a source
	 * that has a function.  Two inputs are the same if their names are, unless inputs_overlap()
	 * judges.
	 */
	List *(*list_inputs)(const Flow *flow);
	List *(*describe_calls)(List *calls);
	bool (*inputs_overlap)(const char *a, const char *b);

	/*
	 * For a source that a worker stays connected to.  list_subscriptions() names what the flow
	 * listens to; flows that share a name are run together.  rest() is called between jobs.  It
	 * passes the id of each dataset that has news to wake(), and returns a socket to wait on.
	 */
	List *(*list_subscriptions)(const Flow *flow);
	pgsocket (*rest)(void (*wake)(int32 dataset_id));
};

#define SOURCE_DECLARE(routine) extern const SourceRoutine routine;
SOURCE_LIST(SOURCE_DECLARE)

extern List *sources_all(void);
extern const SourceRoutine *sources_find_by_call(const Node *written);
extern const SourceRoutine *sources_find_by_entry(const RangeTblEntry *rte);
extern List *sources_find_calls(const SourceRoutine *routine, Query *query);
extern List *sources_of_query(Query *query, List *streams);
extern List *sources_streams_of(List *sources, const SourceRoutine *routine);
extern List *sources_list_subscriptions(const Flow *flow);
extern pgsocket sources_rest(void (*wake)(int32 dataset_id));
extern void **sources_memo(SourceMemos *memos, const SourceRoutine *routine);

extern void sources_act_for_flow(const Dataset *dataset, const Flow *flow, List *scans,
								 void (*work)(void *), void *arg);
extern const Flow *sources_active_flow(void);
extern SourceScan *sources_active_scan(const SourceRoutine *routine);

#endif
