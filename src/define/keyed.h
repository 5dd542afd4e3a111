/*
 * The part of a definition that only a target of apply_changes has.
 */
#ifndef DLT_KEYED_H
#define DLT_KEYED_H

#include "define/declared.h"
#include "define/define.h"
#include "source/messages.h"

/* What a request wants of its target. */
typedef struct KeyedDraft
{
	List *keys;
	bool has_history;
	bool takes_events; /* rather than snapshots */
	List *sequence;	   /* its expressions */
	Query *terms;	   /* to store with the flow; may be NULL */

	/* What the sequence of a flow that reads messages is, and what it was. */
	MessageOrder order;
	MessageOrder old_order;
} KeyedDraft;

extern KeyedDraft *keyed_draft(const Request *request, const Dataset *dataset, Flow *flow,
							   const Flow *old_flow, List *other_flows);
extern char *keyed_describe_misfit(const KeyedDraft *draft, const Dataset *dataset);
extern char *keyed_describe_loss(const KeyedDraft *draft, const Dataset *dataset,
								 const Flow *old_flow, const Query *query);
extern bool keyed_keeps_primary_key(const KeyedDraft *draft, const Dataset *dataset);
extern List *keyed_period_columns(const KeyedDraft *draft, const Dataset *dataset,
								  bool starts_afresh);
extern bool keyed_set_tracking(const Request *request, Dataset *dataset);
extern void keyed_settle(Dataset *dataset);
extern void keyed_follow_swap(const Dataset *dataset);

#endif
