/*
 * Backfilling a table that appends.
 */
#ifndef DLT_BACKFILL_APPENDED_H
#define DLT_BACKFILL_APPENDED_H

#include "backfill/stage.h"

extern void appended_backfill(Stage *stage);
extern bool appended_lacks_rows(Stage *stage, Node *range);

#endif
