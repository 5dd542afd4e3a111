/*
 * Running the flows of apply_changes that read CHANGES.
 */
#ifndef DLT_MIRRORING_H
#define DLT_MIRRORING_H

#include "pipeline/plan.h"
#include "source/files/new_files.h"
#include "write/writer.h"

typedef struct MirrorInput
{
	const FlowPlan *plan;
	List *cursors;
	NewFiles *new_files; /* NULL if it streams no files */
} MirrorInput;

extern bool mirroring_is_for(const FlowPlan *plan);
extern bool mirroring_joins_flows(List *flows);
extern void mirroring_run(const Dataset *dataset, List *flows, List *inputs, Tally *tally);

#endif
