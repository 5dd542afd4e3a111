/*
 * The record of updates and events.
 */
#ifndef DLT_EVENT_H
#define DLT_EVENT_H

#include "datatype/timestamp.h"

#include "catalog/dataset.h"

/* One call of refresh. */
typedef struct Update
{
	int64 id;
	TimestampTz started_at;
	char *role;
	char *pipeline;
	char *selector;
	bool full_refresh;
} Update;

extern Update *update_begin(const char *selector, bool full_refresh);
extern void update_record_success(const Update *update);
extern void update_record_failure(const Update *update, const Dataset *dataset,
								  const ErrorData *error);

extern void event_add(const Update *update, const Dataset *dataset, const char *level,
					  const char *event, const char *message, const char *details);
extern bool event_was_added_since(const Dataset *dataset, const char *event, TimestampTz since);

#endif
