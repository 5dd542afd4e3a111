/*
 * Trying quarantined rows again.
 */
#ifndef DLT_FLOW_REPLAY_H
#define DLT_FLOW_REPLAY_H

#include "flow/table_writer.h"
#include "util/role.h"

/* While a source's replay() is called, the current role and settings are those of the flow. */
typedef struct Replay
{
	const Dataset *dataset;
	List *flows;
	MemoryContext context;
	Tally tally;

	/* Entries are taken in the order in which they came, so all this changes with their flow. */
	char *flow_name;
	const FlowPlan *plan; /* NULL if the flow has been dropped */
	SourceMemos memos;
	SavedRole saved;

	/* A run of entries of one kind shares a table writer. */
	TableWriter *table_writer; /* or NULL */
	bool takes_records;
	TupleTableSlot *row; /* for rows that an expectation set aside */
	Query *query;		 /* these two for records */
	RowSink sink;
} Replay;

extern int64 replay_entries(const Dataset *dataset, QuarantineVisitor is_chosen, void *arg);
extern void replay_close_writer(Replay *replay);
extern void replay_put_row(Replay *replay, const SourceRoutine *source, int stream,
						   TupleTableSlot *row);
extern bool replay_try_row(Replay *replay, const SourceRoutine *source, int stream,
						   TupleTableSlot *row, Quarantined *entry);

#endif
