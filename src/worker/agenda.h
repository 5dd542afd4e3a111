/*
 * Which datasets of an update are due, and in what order.
 */
#ifndef DLT_AGENDA_H
#define DLT_AGENDA_H

#include "catalog/update.h"

/* One dataset, with any that share a subscription.  Turns are numbers that only grow; 0 is none. */
typedef struct AgendaEntry
{
	int32 dataset_id;
	char *name;
	List *parents; /* these two of AgendaEntry */
	List *children;
	List *source_ids;
	List *dataset_ids; /* its own first */
	List *subscriptions;
	char *pipeline;
	bool runs_once;			  /* it has a once flow that has not run */
	int64 listener_update_id; /* the update, if that is continuous and it has subscriptions */

	uint64 due_turn;	 /* at which it came to need a refresh */
	uint64 running_turn; /* for which it is being refreshed */
	int failures;		 /* these three since it last succeeded */
	int losses;
	int waits;
	TimestampTz tried_at;
	TimestampTz not_before;
	TimestampTz poll_at;
} AgendaEntry;

extern List *agenda_build(const Update *update, List *active, List *old);
extern AgendaEntry *agenda_find(List *agenda, int32 dataset_id);
extern void agenda_continue(List *agenda, AgendaEntry *entry, uint64 turn);
extern void agenda_shorten_back_off(AgendaEntry *entry);
extern void agenda_mark_all(List *agenda);
extern void agenda_mark_source(List *agenda, int32 source_id);
extern List *agenda_skip_below(AgendaEntry *entry);

extern List *agenda_ready(List *agenda, TimestampTz now, int most, TimestampTz *wake_at);
extern bool agenda_is_done(List *agenda);

#endif
