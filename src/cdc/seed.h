/*
 * The order of a seed's events among those of its target's live flows.
 */
#ifndef DLT_CDC_SEED_H
#define DLT_CDC_SEED_H

#include "catalog/flow.h"
#include "cdc/layout.h"

/* What the live flows of a target are ordered by. */
typedef enum LiveOrder
{
	LIVE_BY_SEQUENCE, /* their sequence_by, or there are none */
	LIVE_BY_TIME,	  /* the times of a table's changes */
	LIVE_BY_POSITION  /* the positions of messages */
} LiveOrder;

extern Node *seed_first_sequence(Oid type);
extern LiveOrder seed_live_order(const Layout *layout);
extern void seed_check_sequence(const Layout *layout, LiveOrder order, const Datum *sequence);
extern bool seed_has_positive_sequence(const Dataset *dataset);

#endif
