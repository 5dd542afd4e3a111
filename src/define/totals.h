/*
 * Defining a streaming table of totals, and changing its query without losing them.
 */
#ifndef DLT_DEFINE_TOTALS_H
#define DLT_DEFINE_TOTALS_H

#include "define/request.h"

extern const Request *totals_classify(const Request *request);
extern const Query *totals_streamed_part(const Request *request);
extern char *totals_describe_loss(const Dataset *dataset, const Flow *old_flow,
								  const Request *request);
extern void totals_redefine(Dataset *dataset, const Flow *old_flow, const Query *query);
extern List *totals_keep_settings(const Dataset *dataset, const Flow *old_flow, List *settings);
extern void totals_settle(Dataset *dataset, const char *time_zone);

#endif
