/*
 * Tables as a source: STREAM(t) and CHANGES(t).
 */
#ifndef DLT_SOURCE_TABLE_TABLE_H
#define DLT_SOURCE_TABLE_TABLE_H

#include "source/read.h"

extern List *table_open_cursors(const Dataset *dataset, const FlowPlan *plan);
extern void table_source_read(SourceScan *scan, StreamQuery *query);
extern void table_source_reread(const Dataset *dataset, const struct FlowPlan *plan,
								QueryInput *input);
extern bool table_backlog_alters_rows(const Cursor *cursor);
extern bool table_has_lost_rows(const Cursor *cursor, List *streams);
extern char *table_source_find_loss(const Dataset *dataset, List *flows, List *emptied_ids);

#endif
