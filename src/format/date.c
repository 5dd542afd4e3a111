/*
 * Dates as people write them.
 *
 * The server would read 03/04/2026 by DateStyle, which says nothing about the file, and would take
 * "today" for a date.  So we find the day, the month and the year, and leave it only the time.
 */
#include "postgres.h"

#include "utils/datetime.h"

#include "format/date.h"

/* As in the server, 69 is 2069 and 70 is 1970. */
#define CENTURY_PIVOT 70

typedef struct Part
{
	int value;
	int digits; /* 0 for the name of a month */
} Part;

typedef struct Scan
{
	const char *at;
	const char *end;
} Scan;

static bool
is_at_digit(const Scan *scan)
{
	return scan->at < scan->end && *scan->at >= '0' && *scan->at <= '9';
}

static bool
take(Scan *scan, const char *text)
{
	int length = (int) strlen(text);
	bool is_there = scan->end - scan->at >= length && *scan->at == *text &&
					(length == 1 || memcmp(scan->at, text, length) == 0);

	scan->at += is_there ? length : 0;
	return is_there;
}

static Part
take_number(Scan *scan, int most_digits)
{
	Part part = {0};

	for (; part.digits < most_digits && is_at_digit(scan); part.digits++)
		part.value = (part.value * 10) + (*scan->at++ - '0');
	return part;
}

/* Three letters or more of a name in English, Spanish or Portuguese.  0 if there is none. */
static int
take_month_name(Scan *scan)
{
	static const char *const names[MONTHS_PER_YEAR][3] = {{"january", "enero", "janeiro"},
														  {"february", "febrero", "fevereiro"},
														  {"march", "marzo", "mar\xc3\xa7o"},
														  {"april", "abril", "abril"},
														  {"may", "mayo", "maio"},
														  {"june", "junio", "junho"},
														  {"july", "julio", "julho"},
														  {"august", "agosto", "agosto"},
														  {"september", "septiembre", "setembro"},
														  {"october", "octubre", "outubro"},
														  {"november", "noviembre", "novembro"},
														  {"december", "diciembre", "dezembro"}};
	const char *start = scan->at;

	while (scan->at < scan->end && (isalpha((uint8) *scan->at) || IS_HIGHBIT_SET(*scan->at)))
		scan->at++;
	for (int i = 0; scan->at - start >= 3 && i < MONTHS_PER_YEAR * 3; i++)
	{
		if (pg_strncasecmp(start, names[i / 3][i % 3], scan->at - start) == 0)
		{
			(void) take(scan, ".");
			return (i / 3) + 1;
		}
	}
	return 0;
}

static bool
take_separator(Scan *scan)
{
	return take(scan, "-") || take(scan, "/") || take(scan, ".") || take(scan, " de ") ||
		   take(scan, ", ") || take(scan, " ");
}

/* Eight digits are a date without separators. */
static void
split_compact(Part whole, Convention order, Part *parts)
{
	bool has_year_last = order != YEAR_FIRST && whole.value % 10000 >= 1900;

	parts[0] = has_year_last ? (Part){whole.value / 1000000, 2} : (Part){whole.value / 10000, 4};
	parts[1] = (Part){whole.value / (has_year_last ? 10000 : 100) % 100, 2};
	parts[2] = has_year_last ? (Part){whole.value % 10000, 4} : (Part){whole.value % 100, 2};
}

static bool
take_parts(Scan *scan, Convention order, Part *parts)
{
	for (int i = 0; i < 3; i++)
	{
		if (i > 0 && !take_separator(scan) && parts[i - 1].digits > 0)
			return false;
		parts[i] = is_at_digit(scan) ? take_number(scan, 8) : (Part){take_month_name(scan), 0};
		if (i == 0 && parts[0].digits == 8)
		{
			split_compact(parts[0], order, parts);
			break;
		}
		if (parts[i].digits == 3 || parts[i].digits > 4 ||
			(parts[i].digits == 0 && parts[i].value == 0))
			return false;
	}
	return true;
}

static bool
set_date(WrittenDate *date, Part year, Part month, Part day)
{
	date->has_short_year = year.digits == 2;
	date->year = year.value + (!date->has_short_year	  ? 0 :
							   year.value < CENTURY_PIVOT ? 2000 :
															1900);
	date->month = month.value;
	date->day = day.value;
	return (year.digits == 2 || year.digits == 4) && month.digits <= 2 && day.digits >= 1 &&
		   day.digits <= 2 && date->year > 0 && date->month >= 1 &&
		   date->month <= MONTHS_PER_YEAR && date->day >= 1 &&
		   date->day <= day_tab[isleap(date->year)][date->month - 1];
}

/* Does it start with a date in this order?  A long year in front, or a month's name, overrules it.
 */
bool
date_read(const char *text, int length, Convention order, WrittenDate *date)
{
	Scan scan = {text, text + length};
	Part parts[3];

	if (!take_parts(&scan, order, parts))
		return false;
	if (scan.at < scan.end && !take(&scan, "T") && !take(&scan, ", ") && !take(&scan, " "))
		return false;
	date->rest = scan.at;
	date->rest_length = (int) (scan.end - scan.at);

	if (parts[0].digits == 4 ||
		(order == YEAR_FIRST && parts[0].digits > 0 && parts[2].digits != 4))
		return set_date(date, parts[0], parts[1], parts[2]);
	if (parts[0].digits == 0 || (order == MONTH_FIRST && parts[1].digits > 0))
		return set_date(date, parts[2], parts[0], parts[1]);
	return (order == DAY_FIRST || parts[1].digits == 0) &&
		   set_date(date, parts[2], parts[1], parts[0]);
}

/*
 * Under which of DAY_FIRST and MONTH_FIRST it is a date; or YEAR_FIRST, if only so.  Unless that
 * leaves doubt, this gives the date.
 */
int
date_conventions(const char *text, int length, WrittenDate *date, bool *is_in_doubt)
{
	WrittenDate other;
	int conventions = date_read(text, length, DAY_FIRST, date) ? DAY_FIRST : 0;

	/* ISO dates are by far the most common. */
	*is_in_doubt = false;
	if (conventions != 0 && length >= 10 && text[4] == '-' && isdigit((uint8) text[1]) &&
		isdigit((uint8) text[2]))
		return DAY_FIRST | MONTH_FIRST;
	if (date_read(text, length, MONTH_FIRST, &other))
	{
		*is_in_doubt = conventions != 0 && other.month != date->month;
		conventions |= MONTH_FIRST;
		*date = other;
	}
	if (conventions == 0 && date_read(text, length, YEAR_FIRST, date))
		conventions = YEAR_FIRST;
	*is_in_doubt |= conventions != 0 && date->has_short_year;
	return conventions;
}

/* Read what follows a date, if that is nothing or just hours, minutes and whole seconds. */
bool
date_read_plain_time(const WrittenDate *date, TimeOffset *time)
{
	Scan scan = {date->rest, date->rest + date->rest_length};
	Part hours = take_number(&scan, 2);
	Part minutes = take(&scan, ":") ? take_number(&scan, 2) : (Part){0};
	Part seconds = take(&scan, ":") ? take_number(&scan, 2) : (Part){0, 2};

	*time = (hours.value * USECS_PER_HOUR) + (minutes.value * USECS_PER_MINUTE) +
			(seconds.value * USECS_PER_SEC);
	return date->rest_length == 0 ||
		   (scan.at == scan.end && hours.digits > 0 && minutes.digits == 2 && seconds.digits == 2 &&
			hours.value < HOURS_PER_DAY && minutes.value < MINS_PER_HOUR &&
			seconds.value < SECS_PER_MINUTE);
}

/* With whatever followed it, in which "p. m." becomes "pm". */
char *
date_to_iso(const WrittenDate *date)
{
	char *rest = pnstrdup(date->rest, date->rest_length);
	char *letter = strpbrk(rest, "aApP");

	if (letter != NULL &&
		(pg_strcasecmp(letter + 1, ".m.") == 0 || pg_strcasecmp(letter + 1, ". m.") == 0))
		strlcpy(letter + 1, "m", 2);
	return psprintf("%04d-%02d-%02d %s", date->year, date->month, date->day, rest);
}

/* Does anything but AM or PM follow its time? */
bool
date_has_zone(const WrittenDate *date)
{
	const char *after = date_to_iso(date) + strlen("YYYY-MM-DD");

	after += strspn(after, " 0123456789:.");
	return *after != '\0' && pg_strcasecmp(after, "am") != 0 && pg_strcasecmp(after, "pm") != 0;
}

/* Two digits, after a separator unless that is 0.  Negative if they are not there. */
static inline int
take_pair(Scan *scan, char separator)
{
	const char *at = scan->at + (separator != '\0');

	if (scan->end - at < 2 || (separator != '\0' && *scan->at != separator) ||
		(uint8) (at[0] - '0') > 9 || (uint8) (at[1] - '0') > 9)
		return -1;
	scan->at = at + 2;
	return ((at[0] - '0') * 10) + (at[1] - '0');
}

static bool
take_iso_day(Scan *scan, IsoTime *time)
{
	int century = take_pair(scan, '\0');
	int rest = take_pair(scan, '\0');
	int month = take_pair(scan, '-');
	int day = take_pair(scan, '-');
	int year = (century * 100) + rest;

	if (century < 0 || rest < 0 || year == 0 || month < 1 || month > MONTHS_PER_YEAR || day < 1 ||
		day > day_tab[isleap(year)][month - 1])
		return false;
	time->day = date2j(year, month, day) - POSTGRES_EPOCH_JDATE;
	return true;
}

static bool
take_iso_time(Scan *scan, IsoTime *time)
{
	int hours = take_pair(scan, *scan->at == 'T' ? 'T' : ' ');
	int minutes = take_pair(scan, ':');
	int seconds = take_pair(scan, ':');

	time->time =
		(hours * USECS_PER_HOUR) + (minutes * USECS_PER_MINUTE) + (seconds * USECS_PER_SEC);
	if (take(scan, "."))
	{
		for (int unit = USECS_PER_SEC / 10, place = 1; unit > 0 && is_at_digit(scan);
			 unit /= 10, place++, scan->at++)
		{
			time->time += (*scan->at - '0') * unit;
			time->precision = *scan->at != '0' ? place : time->precision;
		}
	}
	return hours >= 0 && hours < HOURS_PER_DAY && minutes >= 0 && minutes < MINS_PER_HOUR &&
		   seconds >= 0 && seconds < SECS_PER_MINUTE;
}

static bool
take_iso_zone(Scan *scan, IsoTime *time)
{
	bool is_west = *scan->at == '-';
	int hours;
	int minutes;

	time->has_zone = true;
	if (take(scan, "Z"))
		return true;
	hours = take_pair(scan, is_west ? '-' : '+');
	minutes = scan->at < scan->end ? take_pair(scan, ':') : 0;
	time->zone = ((hours * MINS_PER_HOUR) + minutes) * (is_west ? -1 : 1);
	return hours >= 0 && hours <= MAX_TZDISP_HOUR && minutes >= 0 && minutes < MINS_PER_HOUR;
}

/* A quick way with what programs write.  False does not mean that it is no date. */
bool
date_read_iso(const char *text, int length, IsoTime *time)
{
	Scan scan = {text, text + length};

	*time = (IsoTime){0};
	return take_iso_day(&scan, time) && (scan.at == scan.end || take_iso_time(&scan, time)) &&
		   (scan.at == scan.end || take_iso_zone(&scan, time)) && scan.at == scan.end;
}

/* Does it start as the server writes a date after the year 9999, or before Christ? */
bool
date_is_remote(const char *text, int length)
{
	Scan scan = {text, text + length};
	Part year = take_number(&scan, 7);
	int month = take_pair(&scan, '-');
	int day = take_pair(&scan, '-');

	return month > 0 && day > 0 &&
		   (year.value > 9999 || (year.digits == 4 && memcmp(scan.end - 3, " BC", 3) == 0));
}
