/*
 * Refreshing one dataset.
 */
#ifndef DLT_RUN_H
#define DLT_RUN_H

#include "catalog/event.h"
#include "source/kafka/fetch_set.h"
#include "write/writer.h"

extern void run_announce(FetchSet *fetch_set, const Dataset *dataset, List *flows,
						 bool full_refresh);
extern void run_dataset(const Update *update, Dataset *dataset, List *flows, bool full_refresh,
						const FetchSet *fetch_set, Tally *tally);
extern void run_note_success(Dataset *dataset, const Tally *tally);

#endif
