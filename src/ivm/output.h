/*
 * Writing a view's rows to its table.
 */
#ifndef DLT_OUTPUT_H
#define DLT_OUTPUT_H

#include "catalog/flow.h"
#include "ivm/delta/pass.h"
#include "write/target.h"
#include "write/writer.h"

extern Target *view_target(const Dataset *dataset, const ViewPlan *plan);
extern void output_replace(const Dataset *dataset, const Flow *flow, const ViewPlan *plan,
						   bool from_state, Tally *tally);
extern bool output_apply(const Dataset *dataset, const Flow *flow, const ViewPlan *plan,
						 const Delta *delta, Tally *tally);
extern void output_compare(const Dataset *dataset, const Flow *flow, const ViewPlan *plan,
						   Query *query, const RowKey *key, NetCallback callback, void *arg);

#endif
