/*
 * Removing datasets and their parts.
 */
#ifndef DLT_DROP_H
#define DLT_DROP_H

#include "catalog/dataset.h"
#include "catalog/expectation.h"
#include "catalog/flow.h"

extern void drop_position(const Flow *flow);
extern void drop_flow(const Flow *flow);
extern void drop_flow_keeping_rows(const Dataset *dataset, const Flow *flow);
extern void drop_expectation(const Expectation *expectation);
extern void drop_internal_tables(const Dataset *dataset);
extern void drop_from_catalog(const Dataset *dataset);
extern void drop_table(const Dataset *dataset, bool cascade);
extern void drop_and_record(const Dataset *dataset, bool cascade);
extern void drop_dangling_datasets(void);

#endif
