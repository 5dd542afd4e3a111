/*
 * What the options of apply_changes make of a flow's events.
 */
#ifndef DLT_EVENTS_H
#define DLT_EVENTS_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

#include "catalog/dataset.h"
#include "catalog/flow.h"

extern TupleDesc events_kept_desc(const Flow *flow, TupleDesc event);
extern List *events_parse_terms(const Flow *flow, TupleDesc event, const char *alias);
extern List *events_sequence_terms(List *terms);
extern List *events_kept_sequence(const Dataset *dataset, const Flow *flow, TupleDesc event,
								  List *terms);

#endif
