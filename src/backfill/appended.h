/*
 * Backfilling a table that appends.
 */
#ifndef DLT_BACKFILL_APPENDED_H
#define DLT_BACKFILL_APPENDED_H

#include "backfill/difference.h"

extern void appended_backfill(Stage *stage);
extern DifferenceCounts appended_compare(Stage *stage, Node *range);

#endif
