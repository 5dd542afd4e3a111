/*
 * Running a flow on Kafka's messages.
 */
#ifndef DLT_SOURCE_KAFKA_INGEST_H
#define DLT_SOURCE_KAFKA_INGEST_H

#include "flow/run.h"

extern void ingest_run(SourceScan *source_scan);
extern bool ingest_replay(const Dataset *dataset, List *flows, const FlowPlan *plan,
						  Quarantined *entry, List *registries);

#endif
