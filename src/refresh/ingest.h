/*
 * Running a flow on Kafka's messages.
 */
#ifndef DLT_PIPELINE_INGEST_H
#define DLT_PIPELINE_INGEST_H

#include "catalog/event.h"
#include "catalog/quarantine.h"
#include "pipeline/plan.h"
#include "source/kafka/fetch_set.h"
#include "write/writer.h"

extern void ingest_run(const Update *update, const Dataset *dataset, List *flows,
					   const FlowPlan *plan, const FetchSet *fetch_set, Tally *tally);
extern bool ingest_replay(const Dataset *dataset, List *flows, const FlowPlan *plan,
						  Quarantined *entry, List *registries);

#endif
