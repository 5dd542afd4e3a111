/*
 * Backfilling a target of apply_changes.
 */
#ifndef DLT_BACKFILL_TARGET_H
#define DLT_BACKFILL_TARGET_H

#include "backfill/stage.h"

extern char *target_why_not(const FlowPlan *plan);
extern void target_backfill(Stage *stage);

#endif
