/*
 * Deleting old events and updates.
 */
#ifndef DLT_RETENTION_H
#define DLT_RETENTION_H

#include "catalog/event_row.h"

extern void retention_delete_expired(void);
extern void retention_trim_events(EventClass class, int64 serial);
extern void retention_trim_updates(int64 update_id);

#endif
