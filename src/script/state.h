/*
 * Telling what a deployment has done to a dataset or a view.
 */
#ifndef DLT_SCRIPT_STATE_H
#define DLT_SCRIPT_STATE_H

#include "script/script.h"

typedef struct ItemState ItemState;

/* A row of dlt.deploy, but for the name. */
typedef struct ItemChange
{
	const char *action;
	const char *reason; /* or NULL */
	List *changed;		/* the names of the aspects that differ */
	bool rebuilds;		/* the next refresh loads all its rows again */
} ItemChange;

extern ItemState *item_state_take(const ScriptItem *item);
extern bool item_state_is_emptied(const ItemState *before, const ItemState *after);
extern ItemChange item_state_compare(const ItemState *before, const ItemState *after);

#endif
