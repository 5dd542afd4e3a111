/*
 * Schedules: five fields of cron, or an interval.
 *
 * When the clocks change, a schedule for certain hours runs once for each, even for one that is
 * skipped or repeated.  One for every hour goes by the time that passes.
 */
#include "postgres.h"

#include "utils/datetime.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "util/compat.h"
#include "util/errors.h"
#include "worker/schedule.h"

/* The longest wait for a 29 February on a given weekday. */
#define MAX_DAYS_AHEAD (40 * 366)

enum
{
	CRON_MINUTE,
	CRON_HOUR,
	CRON_DAY,
	CRON_MONTH,
	CRON_WEEKDAY,
	CRON_FIELDS
};

typedef struct Cron
{
	uint64 allowed[CRON_FIELDS]; /* a bit for each value */
	bool is_starred[CRON_FIELDS];
} Cron;

typedef struct IntervalInput
{
	const char *text;
	Datum value;
} IntervalInput;

static const struct
{
	int first;
	int last;
	const char *names; /* three letters for each value */
} ranges[CRON_FIELDS] = {{0, 59, ""},
						 {0, 23, ""},
						 {1, 31, ""},
						 {1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
						 {0, 7, "sunmontuewedthufrisat"}};

static void
refuse(const char *schedule, const char *detail)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("invalid schedule \"%s\"", schedule), detail ? errdetail("%s", detail) : 0,
		errhint(
			"Give five fields of cron, as in '*/15 6-22 * * mon-fri', or an interval, as in '10 minutes'."));
}

/* Consume a number or a name of the field, and return its value, or -1 if there is none. */
static int
take_value(const char **at, int field)
{
	const char *names = ranges[field].names;
	size_t digits = strspn(*at, "0123456789");
	int value = -1;

	for (size_t i = 0; value < 0 && i < strlen(names); i += 3)
		value = pg_strncasecmp(*at, names + i, 3) == 0 ? ranges[field].first + (int) (i / 3) : -1;
	if (value >= 0)
		*at += 3;
	else if (digits >= 1 && digits <= 2)
	{
		value = (int) strtol(*at, NULL, 10);
		*at += digits;
	}
	return value;
}

static bool
take(const char **at, char c)
{
	bool is_there = **at == c;

	*at += is_there;
	return is_there;
}

/* Parse one field of cron: a list of "*", "a" or "a-b", each with an optional "/step". */
static bool
parse_field(Cron *cron, int field, const char *at)
{
	cron->is_starred[field] = *at == '*';
	do
	{
		bool is_star = take(&at, '*');
		int first = is_star ? ranges[field].first : take_value(&at, field);
		bool is_range = !is_star && take(&at, '-');
		int last = first;
		int step = 1;

		if (is_range)
			last = take_value(&at, field);
		else if (is_star || *at == '/')
			last = ranges[field].last;
		if (take(&at, '/'))
			step = take_value(&at, CRON_MINUTE);

		/* Sunday is both 0 and 7. */
		if (field == CRON_WEEKDAY && last == 0 && first > 0)
			last = 7;
		if (first < ranges[field].first || last < first || last > ranges[field].last || step < 1)
			return false;
		for (int value = first; value <= last; value += step)
			cron->allowed[field] |= UINT64CONST(1)
									<< ((uint32) value % (field == CRON_WEEKDAY ? 7 : 64));
	} while (take(&at, ','));
	return *at == '\0';
}

static bool
parse_cron(const char *schedule, Cron *cron)
{
	char *rest = NULL;
	int field = 0;

	*cron = (Cron){0};
	for (char *word = strtok_r(pstrdup(schedule), " \t", &rest); word != NULL;
		 word = strtok_r(NULL, " \t", &rest))
	{
		if (field == CRON_FIELDS || !parse_field(cron, field++, word))
			return false;
	}
	return field == CRON_FIELDS;
}

static bool
allows(const Cron *cron, int field, int value)
{
	return (cron->allowed[field] >> value) & 1;
}

/* As in cron, a day of the month and a weekday that are both given are alternatives. */
static bool
allows_day(const Cron *cron, const struct pg_tm *time)
{
	bool day = allows(cron, CRON_DAY, time->tm_mday);
	bool weekday =
		allows(cron, CRON_WEEKDAY, j2day(date2j(time->tm_year, time->tm_mon, time->tm_mday)));

	return allows(cron, CRON_MONTH, time->tm_mon) &&
		   (cron->is_starred[CRON_DAY] || cron->is_starred[CRON_WEEKDAY] ? day && weekday :
																		   day || weekday);
}

static struct pg_tm
to_local(TimestampTz moment, pg_tz *zone)
{
	struct pg_tm time = {0};
	fsec_t fraction;
	int offset;

	(void) timestamp2tm(moment, &offset, &time, &fraction, NULL, zone);
	return time;
}

/* Return the first scheduled time on this local day that is later than "after", or 0. */
static TimestampTz
first_on_day(const Cron *cron, struct pg_tm day, pg_tz *zone, TimestampTz after)
{
	for (int minute = 0; minute < HOURS_PER_DAY * MINS_PER_HOUR; minute++)
	{
		TimestampTz moment;
		int offset;

		day.tm_hour = minute / MINS_PER_HOUR;
		day.tm_min = minute % MINS_PER_HOUR;
		day.tm_sec = 0;
		if (!allows(cron, CRON_HOUR, day.tm_hour) || !allows(cron, CRON_MINUTE, day.tm_min))
			continue;
		offset = DetermineTimeZoneOffset(&day, zone);
		if (tm2timestamp(&day, 0, &offset, &moment) == 0 && moment > after)
			return moment;
	}
	return 0;
}

/* Return the first scheduled time after now, or 0 if there is none. */
static TimestampTz
next_by_cron(const Cron *cron, pg_tz *zone, TimestampTz now)
{
	struct pg_tm day = to_local(now, zone);
	int today = date2j(day.tm_year, day.tm_mon, day.tm_mday);
	TimestampTz next = 0;

	/* An hourly schedule steps through real minutes, so that it runs in a repeated hour too. */
	if (cron->is_starred[CRON_HOUR])
	{
		for (int i = 1; i <= MINS_PER_HOUR; i++)
		{
			TimestampTz moment = (now / USECS_PER_MINUTE + i) * USECS_PER_MINUTE;
			struct pg_tm time = to_local(moment, zone);

			if (allows_day(cron, &time) && allows(cron, CRON_HOUR, time.tm_hour) &&
				allows(cron, CRON_MINUTE, time.tm_min))
				return moment;
		}
	}
	for (int i = 0; next == 0 && i <= MAX_DAYS_AHEAD; i++)
	{
		j2date(today + i, &day.tm_year, &day.tm_mon, &day.tm_mday);
		next = allows_day(cron, &day) ? first_on_day(cron, day, zone, now) : 0;
	}
	return next;
}

static void
read_interval(void *arg)
{
	IntervalInput *input = arg;

	input->value = DirectFunctionCall3(interval_in, CStringGetDatum(input->text), InvalidOid,
									   Int32GetDatum(-1));
}

static TimestampTz
add_interval(TimestampTz moment, Datum interval)
{
	return DatumGetTimestampTz(
		DirectFunctionCall2(timestamptz_pl_interval, TimestampTzGetDatum(moment), interval));
}

/*
 * When to run after now, or an error if that is no schedule.  An interval keeps to the rhythm of
 * the last time that was due, if there is one and it has not been missed.
 */
TimestampTz
schedule_next(const char *schedule, const char *time_zone, TimestampTz last, TimestampTz now)
{
	IntervalInput input = {schedule};
	pg_tz *zone = pg_tzset(time_zone);
	const Interval *interval;
	TimestampTz next;
	Cron cron;

	if (parse_cron(schedule, &cron))
	{
		if ((next = next_by_cron(&cron, zone ? zone : session_timezone, now)) == 0)
			refuse(schedule, "There is no such day.");
		return next;
	}
	if (strchr(schedule, '*') != NULL || attempt(read_interval, &input) != NULL)
		refuse(schedule, NULL);
	interval = DatumGetIntervalP(input.value);
	if (interval->month < 0 || interval->day < 0 || interval->time < 0)
		refuse(schedule, "No part of an interval may be negative.");
	next = add_interval(now, input.value);
	if (next < now + USECS_PER_SEC || TIMESTAMP_NOT_FINITE(next))
		refuse(schedule, "An interval must be finite, and at least a second.");
	return last != 0 && add_interval(last, input.value) > now ? add_interval(last, input.value) :
																next;
}
