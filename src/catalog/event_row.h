/*
 * The columns of dlt_internal.event, for the files of this folder.
 */
#ifndef DLT_EVENT_ROW_H
#define DLT_EVENT_ROW_H

enum
{
	EVENT_ID,
	EVENT_AT,
	EVENT_UPDATE_ID,
	EVENT_ROLE,
	EVENT_DATASET_ID,
	EVENT_DATASET,
	EVENT_LEVEL,
	EVENT_EVENT,
	EVENT_MESSAGE,
	EVENT_DETAILS,
	EVENT_CLASS,
	EVENT_SERIAL
};

/* Each class has dlt.max_events to itself, so that a flood of one spares the others.  Stored. */
typedef enum EventClass
{
	CLASS_ROUTINE = 'r', /* a refresh or an update went as it should */
	CLASS_WARNING = 'w', /* of a refresh or an update; also an error that repeats another */
	CLASS_ERROR = 'e',
	CLASS_CHANGE = 'c' /* what somebody did, such as a definition, a purge or a reset */
} EventClass;

#endif
