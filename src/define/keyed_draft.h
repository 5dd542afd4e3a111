/*
 * Working out a flow of apply_changes from a request.
 */
#ifndef DLT_DEFINE_KEYED_DRAFT_H
#define DLT_DEFINE_KEYED_DRAFT_H

#include "define/request.h"
#include "source/message/stream.h"

/* What a request wants of its target. */
typedef struct KeyedDraft
{
	List *keys;
	bool has_history;
	bool takes_events;	/* rather than snapshots */
	bool has_positions; /* it is ordered by those of its messages */
	List *sequence;		/* its expressions */
	char *sequence_by;	/* and their text, or NULL */
	Query *terms;		/* to store with the flow; may be NULL */

	/* What the sequence of a flow that reads messages is, and what it was. */
	MessageOrder order;
	MessageOrder old_order;
} KeyedDraft;

extern const char *keyed_source_alias(Query *query);
extern KeyedDraft *keyed_draft(const Request *request, const Dataset *dataset, Flow *flow,
							   const Flow *old_flow, List *other_flows);

#endif
