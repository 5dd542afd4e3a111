/*
 * Taking the text that may quote a row out of events and updates.
 */
#ifndef DLT_REDACT_H
#define DLT_REDACT_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#define REDACTED_ERROR "the text of this error was removed by a purge"

extern void redact_records(List *datasets);
extern bool redact_is_due(TimestampTz failed_at);

#endif
