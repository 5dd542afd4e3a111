/*
 * Removing groups from totals.
 */
#ifndef DLT_TOTALS_FORGET_H
#define DLT_TOTALS_FORGET_H

#include "catalog/flow.h"
#include "totals/totals.h"
#include "write/writer.h"

extern void forget_groups(Dataset *dataset, const Flow *flow, const Totals *totals,
						  Tuplestorestate *tids, TupleDesc desc, Tally *tally);

#endif
