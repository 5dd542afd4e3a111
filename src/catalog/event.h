/*
 * The record of events.
 */
#ifndef DLT_EVENT_H
#define DLT_EVENT_H

#include "catalog/update.h"

extern void update_record_success(Update *update);
extern void update_record_failure(const Update *update, const Dataset *dataset,
								  const ErrorData *error);

extern void event_add(const Update *update, const Dataset *dataset, const char *level,
					  const char *event, const char *message, const char *details);
extern void event_warn(const Update *update, const Dataset *dataset, const char *event,
					   const char *message, const char *detail, const char *hint);
extern void event_add_error(const Update *update, const Dataset *dataset, const ErrorData *error,
							TimestampTz failed_at);
extern bool event_was_added_since(const Dataset *dataset, const char *event, TimestampTz since);

#endif
