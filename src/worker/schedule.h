/*
 * Schedules: five fields of cron, or an interval.
 */
#ifndef DLT_SCHEDULE_H
#define DLT_SCHEDULE_H

#include "datatype/timestamp.h"

extern TimestampTz schedule_next(const char *schedule, const char *time_zone, TimestampTz last,
								 TimestampTz now);

#endif
