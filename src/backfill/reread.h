/*
 * Running a flow's query again on rows that it has had.
 */
#ifndef DLT_BACKFILL_REREAD_H
#define DLT_BACKFILL_REREAD_H

#include "backfill/stage.h"
#include "flow/table_writer.h"

extern char *reread_why_not(const FlowPlan *plan);
extern void reread_range(const Stage *stage, const FlowPlan *plan, TableWriter *writer, Node *range,
						 RowSink sink);
extern void reread_parents(const Stage *stage, const FlowPlan *plan, bool are_former, RowSink sink);

#endif
