/*
 * Running the flows of apply_changes that read Kafka's messages.
 */
#ifndef DLT_REPLICA_REPLICATOR_H
#define DLT_REPLICA_REPLICATOR_H

#include "kafka/registry.h"
#include "pipeline/plan.h"
#include "source/message/stream.h"
#include "source/read.h"
#include "write/checker.h"

typedef struct Replicator Replicator;

extern Replicator *replicator_begin(const Dataset *dataset, int flow_count, const FlowPlan *plan,
									TupleDesc desc, Checker *checker, Tally *tally);
extern Query *replicator_prepare_query(Replicator *self, RowSink *sink);
extern void replicator_watch(Replicator *self, const MessageStream *stream, QueryInput *query_input,
							 Registry *registry, bool is_replay);
extern Bitmapset *replicator_key_columns(const Replicator *self);
extern bool replicator_put_event(Replicator *self, TupleTableSlot *row);
extern void replicator_end(Replicator *self);

#endif
