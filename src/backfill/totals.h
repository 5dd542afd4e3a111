/*
 * Backfilling totals, below a table that has been backfilled.
 */
#ifndef DLT_BACKFILL_TOTALS_H
#define DLT_BACKFILL_TOTALS_H

#include "backfill/stage.h"

extern const char *totals_backfill(Stage *stage);

#endif
