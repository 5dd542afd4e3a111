/*
 * The rows of dlt_internal.event and dlt_internal.update, for the files of this folder.
 */
#ifndef DLT_CATALOG_EVENT_ROW_H
#define DLT_CATALOG_EVENT_ROW_H

#include "datatype/timestamp.h"

#include "catalog/column.h"

/* Each class has dlt.max_events to itself, so that a flood of one spares the others.  Stored. */
typedef enum EventClass
{
	CLASS_ROUTINE = 'r', /* a refresh or an update went as it should */
	CLASS_WARNING = 'w', /* of a refresh or an update; also an error that repeats another */
	CLASS_ERROR = 'e',
	CLASS_CHANGE = 'c' /* what somebody did, such as a definition, a purge or a reset */
} EventClass;

/* catalog.sql describes the fields. */
typedef struct EventRow
{
	int64 id;
	TimestampTz at;
	int64 update_id; /* or 0 */
	Oid role;
	int32 dataset_id; /* or 0 */
	const char *dataset;
	const char *level;
	const char *event;
	const char *message;
	Datum details; /* jsonb, or 0 */
	EventClass class;
	int64 serial;
} EventRow;

extern CatalogTable event_table;
extern CatalogTable update_table;

extern bool event_is_error(const EventRow *event);
extern const char *event_sqlstate(const EventRow *event);

#endif
