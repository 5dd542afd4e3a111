/*
 * Making a date, a time, a timestamp or an interval from text.
 *
 * The server's input functions round, and drop a time or a zone that the type has no room for. Here
 * such a value does not fit, unless an option asks for rounding to microseconds.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"

#include "format/value/convert_types.h"
#include "format/value/date.h"

/* Would the column round the time's fraction? */
static bool
is_rounded(const Converter *self, const IsoTime *time)
{
	if (self->input.typmod >= 0 && self->input.typmod < MAX_TIMESTAMP_PRECISION)
		return time->precision > self->input.typmod;
	return time->precision > MAX_TIMESTAMP_PRECISION && !self->rounds_to_micros;
}

/*
 * Would a type that has no zone lose this time's?  UTC does not count in a message, whose producer
 * marks any time so, or in a declared date, which many programs write as midnight in UTC.
 */
static bool
loses_zone(const Converter *self, const IsoTime *time)
{
	bool is_utc = time->zone == 0 && time->zone_name == NULL;

	return time->has_zone &&
		   !(is_utc && (self->is_of_message || (self->type == DATEOID && !self->is_inferred)));
}

/* IST is used in India, Ireland and Israel, and the server would choose one of them. */
static bool
has_several_meanings(const char *zone_name)
{
	static const char *const names[] = {"AST", "BST", "CST", "IST"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (pg_strcasecmp(zone_name, names[i]) == 0)
			return true;
	}
	return false;
}

/* Give such a name the offset that it has in the flow's own time zone.  False if it has none. */
static bool
resolve_in_own_zone(IsoTime *time)
{
	pg_time_t instant =
		((pg_time_t) time->day + POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
	long offset;
	int is_dst;

	if (!pg_interpret_timezone_abbrev(time->zone_name, &instant, &offset, &is_dst,
									  session_timezone))
		return false;
	time->zone = (int) offset;
	time->zone_name = NULL;
	return true;
}

/* Have the server look up the zone's name, or supply the flow's own zone. */
static Fit
by_zone_name(Converter *self, const char *day, const IsoTime *time, Datum *value)
{
	int seconds = (int) (time->time / USECS_PER_SEC);
	char *text =
		psprintf("%s %02d:%02d:%02d.%06d %s", day, seconds / SECS_PER_HOUR,
				 seconds / SECS_PER_MINUTE % MINS_PER_HOUR, seconds % SECS_PER_MINUTE,
				 (int) (time->time % USECS_PER_SEC), time->zone_name ? time->zone_name : "");

	return input_try(&self->input, text, value) ? FIT_VALUE : FIT_NONE;
}

static Fit
to_timestamp_with_zone(Converter *self, IsoTime *time, Datum *value)
{
	TimestampTz instant;

	/* An inferred column has had zones, so the flow's own would be a guess. */
	if (!time->has_zone && self->is_inferred)
		return FIT_NONE;
	if (time->zone_name != NULL && has_several_meanings(time->zone_name) &&
		!resolve_in_own_zone(time))
		return FIT_NONE;
	if (time->zone_name != NULL)
	{
		int year;
		int month;
		int day;

		j2date(time->day + POSTGRES_EPOCH_JDATE, &year, &month, &day);
		return by_zone_name(self, psprintf("%04d-%02d-%02d", year, month, day), time, value);
	}
	if (!time->has_zone)
	{
		struct pg_tm tm;
		fsec_t fraction;

		if (timestamp2tm(iso_time_to_timestamp(time, false), NULL, &tm, &fraction, NULL, NULL) != 0)
			return FIT_NONE;
		time->zone = -DetermineTimeZoneOffset(&tm, session_timezone);
	}
	instant = iso_time_to_timestamp(time, true);
	*value = TimestampTzGetDatum(instant);
	return IS_VALID_TIMESTAMP(instant) ? FIT_VALUE : FIT_NONE;
}

static Fit
to_date_or_timestamp(Converter *self, IsoTime *time, Datum *value)
{
	if (is_rounded(self, time) || (self->type != TIMESTAMPTZOID && loses_zone(self, time)))
		return FIT_NONE;
	if (self->type == DATEOID)
	{
		*value = DateADTGetDatum(time->day);
		return time->time == 0 && time->precision == 0 ? FIT_VALUE : FIT_NONE;
	}

	/* Dates reach much further than timestamps, whose count would overflow. */
	if (time->day > TIMESTAMP_END_JULIAN - POSTGRES_EPOCH_JDATE)
		return FIT_NONE;
	if (self->type == TIMESTAMPTZOID)
		return to_timestamp_with_zone(self, time, value);
	*value = TimestampGetDatum(iso_time_to_timestamp(time, false));
	return IS_VALID_TIMESTAMP(DatumGetTimestamp(*value)) ? FIT_VALUE : FIT_NONE;
}

/* For date, timestamp and timestamptz. */
Fit
temporal_from_date(Converter *self, const char *text, int length, Convention convention,
				   Datum *value)
{
	bool is_in_doubt = false;
	bool is_date;
	int conventions = 0;
	WrittenDate date;
	IsoTime time;

	if (date_read_iso(text, length, &time))
		return to_date_or_timestamp(self, &time, value);
	if (convention == CONVENTION_UNKNOWN)
	{
		conventions = date_conventions(text, length, &date, &is_in_doubt);
		is_date = conventions != 0;
	}
	else
		is_date = date_read(text, length, convention, &date);
	if (!is_date || !time_read(date.rest, date.rest_length, &time))
		return FIT_NONE;

	if (is_in_doubt)
	{
		self->shown = date.has_short_year ? DATE_ORDERS | YEAR_FIRST : DATE_ORDERS;
		return FIT_IN_DOUBT;
	}
	if (conventions != DATE_ORDERS)
		self->shown = conventions & DATE_ORDERS;
	time.day = date2j(date.year, date.month, date.day) - POSTGRES_EPOCH_JDATE;
	return to_date_or_timestamp(self, &time, value);
}

/* For time and timetz. */
Fit
temporal_from_time(Converter *self, const char *text, int length, Datum *value)
{
	TimeTzADT *zoned;
	IsoTime time;

	if (!time_read(text, length, &time) || is_rounded(self, &time))
		return FIT_NONE;
	if (self->type == TIMEOID)
	{
		*value = TimeADTGetDatum(time.time);
		return loses_zone(self, &time) ? FIT_NONE : FIT_VALUE;
	}
	if (time.zone_name != NULL && has_several_meanings(time.zone_name))
		return FIT_NONE;
	if (time.zone_name != NULL || !time.has_zone)
		return by_zone_name(self, "", &time, value);
	zoned = palloc0(sizeof(TimeTzADT));
	zoned->time = time.time;
	zoned->zone = -time.zone;
	*value = TimeTzADTPGetDatum(zoned);
	return FIT_VALUE;
}

/* The digits that follow the last point, less any zeros at their end. */
static int
precision_of(const char *text)
{
	const char *point = strrchr(text, '.');
	int digits = point ? (int) strspn(point + 1, "0123456789") : 0;

	while (digits > 0 && point[digits] == '0')
		digits--;
	return digits;
}

/* An interval's modifier may drop whole fields, so the text is read both with it and without. */
Fit
temporal_from_interval(Converter *self, const char *text, int length, Datum *value)
{
	char *string = pnstrdup(text, length);
	TypeInput unrestricted = self->input;
	Datum whole;

	if (!input_try(&self->input, string, value) ||
		(precision_of(string) > MAX_INTERVAL_PRECISION && !self->rounds_to_micros))
		return FIT_NONE;

	/* A bare number counts the modifier's own unit, as 5 does in "interval day". */
	if (self->input.typmod < 0 || (int) strspn(string, "-0123456789") == length)
		return FIT_VALUE;
	unrestricted.typmod = -1;
	return input_try(&unrestricted, string, &whole) &&
				   DatumGetBool(DirectFunctionCall2(interval_eq, whole, *value)) ?
			   FIT_VALUE :
			   FIT_NONE;
}
