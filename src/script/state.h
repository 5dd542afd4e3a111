/*
 * Telling what a deployment has done to a dataset or a view.
 */
#ifndef DLT_SCRIPT_STATE_H
#define DLT_SCRIPT_STATE_H

#include "script/script.h"

typedef struct ItemState ItemState;

extern ItemState *item_state_take(const ScriptItem *item);
extern bool item_state_is_emptied(const ItemState *before, const ItemState *after);
extern const char *item_state_compare(const ItemState *before, const ItemState *after,
									  const char **reason);

#endif
