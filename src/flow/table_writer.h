/* Writing new and replayed rows to a streaming table. */
#ifndef DLT_FLOW_TABLE_WRITER_H
#define DLT_FLOW_TABLE_WRITER_H

#include "cdc/apply.h"
#include "pipeline/plan.h"
#include "replica/omissions.h"
#include "replica/replicator.h"
#include "totals/adder.h"
#include "write/expressions.h"
#include "write/router.h"

/* Gets a row of TableWriter.desc, and whether the expectations have let it pass. */
typedef void (*TakeRow)(TupleTableSlot *row, bool passes, void *arg);

typedef struct TableWriter
{
	TupleDesc desc; /* of the rows that expectations see */
	Checker *checker;
	Writer *writer; /* one of these five */
	Router *router;
	Applier *applier;
	Replicator *replicator;
	Adder *adder; /* then there is neither a desc nor a checker */
	TakeRow take;
	void *take_arg;

	const Dataset *dataset;
	const FlowPlan *plan; /* NULL if the flow has been dropped */
	Tally *tally;
	int unchanged_column; /* of an appended row; or -1 */

	/* For the rows of a query. */
	Projection *casts;
	int delete_column;	  /* or -1 */
	Omissions *omissions; /* or NULL */
} TableWriter;

extern TableWriter *table_writer_begin(const Dataset *dataset, List *flows, const char *flow_name,
									   CheckMode mode, Tally *tally);
extern TableWriter *table_writer_begin_diverted(const Dataset *dataset, List *flows,
												const char *flow_name, CheckMode mode, TakeRow take,
												void *arg);
extern bool table_writer_put(TableWriter *self, TupleTableSlot *row, bool is_delete);
extern Query *table_writer_prepare_query(TableWriter *self, const Query *query, RowSink *sink);
extern void table_writer_watch(TableWriter *self, QueryInput *input);
extern QueryInput *table_writer_open_input(TableWriter *self, const SourceRoutine *source,
										   int stream, Registry *registry, bool is_replay);
extern void table_writer_read_streams(TableWriter *self, List *scans);
extern void table_writer_end(TableWriter *self);

#endif
