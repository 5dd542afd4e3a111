/*
 * Finding the row on which a flow's query or its table fails.
 */
#ifndef DLT_FLOW_ISOLATE_H
#define DLT_FLOW_ISOLATE_H

#include "flow/run.h"

/* Write some rows in a subtransaction.  If that fails because of a row, return the error. */
typedef ErrorData *(*TryRows)(const ListCell *rows, int count, void *arg);

/* Deal with a row that fails alone. */
typedef void (*RejectRow)(const ListCell *row, ErrorData *error, void *arg);

/* About how much is held in memory to be bisected. */
#define ISOLATE_PART_BYTES (INT64CONST(8) * 1024 * 1024)

extern bool isolate_is_row_fault(const Dataset *dataset, const Tally *tally,
								 const ErrorData *error);
extern void isolate_bisect(const ListCell *rows, int count, TryRows try_rows, RejectRow reject,
						   void *arg);
extern void isolate_add_detail(ErrorData *error, const char *sentence);
extern void isolate_run(List *runs, void (*write_all)(void *runs));

#endif
