/*
 * Appending messages that leave values out as unchanged.
 */
#ifndef DLT_REPLICA_OMISSIONS_H
#define DLT_REPLICA_OMISSIONS_H

#include "pipeline/plan.h"
#include "source/message/stream.h"
#include "source/read.h"

typedef struct Omissions Omissions;

extern bool omissions_may_come(const FlowPlan *plan);
extern Omissions *omissions_begin(const Dataset *dataset, const FlowPlan *plan, Query *query);
extern void omissions_watch(Omissions *self, const MessageStream *stream, QueryInput *query_input);
extern TupleTableSlot *omissions_mark(Omissions *self, TupleTableSlot *result);

#endif
