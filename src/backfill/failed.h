/*
 * Keeping the rows on which a flow has failed out of a backfill.
 */
#ifndef DLT_BACKFILL_FAILED_H
#define DLT_BACKFILL_FAILED_H

#include "backfill/stage.h"
#include "source/read.h"

extern void failed_rows_replay(const Dataset *dataset);
extern void failed_rows_keep_out(const Stage *stage, const FlowPlan *plan, QueryInput *input);
extern void failed_rows_forget_replaced(const Stage *stage);

#endif
