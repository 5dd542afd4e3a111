/*
 * Dates as people write them.
 */
#ifndef DLT_FORMAT_VALUE_DATE_H
#define DLT_FORMAT_VALUE_DATE_H

#include "datatype/timestamp.h"

#include "format/value/options.h"

/* The orders that a date with a year of four digits can leave in doubt. */
#define DATE_ORDERS (DAY_FIRST | MONTH_FIRST)

typedef struct WrittenDate
{
	int year;
	int month;
	int day;
	bool has_short_year; /* so that only the user can tell which part is the year */
	const char *rest;	 /* the time and its zone, if any */
	int rest_length;
} WrittenDate;

/* A day, a time of day and perhaps a zone. */
typedef struct IsoTime
{
	int32 day; /* as a date counts them */
	TimeOffset time;
	int precision; /* the digits after the point, less any zeros at the end */
	bool has_zone;
	int zone;			   /* in seconds east */
	const char *zone_name; /* if it has that in place of an offset */
} IsoTime;

static inline Timestamp
iso_time_to_timestamp(const IsoTime *time, bool in_utc)
{
	return (time->day * USECS_PER_DAY) + time->time - (in_utc ? time->zone * USECS_PER_SEC : 0);
}

extern bool date_read_iso(const char *text, int length, IsoTime *time);
extern bool date_read(const char *text, int length, Convention order, WrittenDate *date);
extern int date_conventions(const char *text, int length, WrittenDate *date, bool *is_in_doubt);
extern bool time_read(const char *text, int length, IsoTime *time);

#endif
