/*
 * Starting the task that tells Kafka how far this database's flows have read.
 */
#ifndef DLT_CATALOG_REPORTER_H
#define DLT_CATALOG_REPORTER_H

#include "catalog/dataset.h"

/* The task's argument: the transaction that it waits for, and whether it logs what goes wrong. */
#define REPORTER_ARGUMENT "%u %d"

extern void reporter_note_reading(bool is_continuous, bool has_moved);
extern void reporter_note_failure(const Dataset *dataset);

#endif
