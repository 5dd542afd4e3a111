/*
 * Dates as people write them.
 *
 * The server would read 03/04/2026 by DateStyle, which says nothing about the file, and would take
 * "today" for a date.  It also reads GMT+1 as POSIX does, as an hour west.  So we leave it only the
 * names of zones.
 */
#include "postgres.h"

#include "utils/date.h"
#include "utils/datetime.h"

#include "format/value/date.h"
#include "format/value/scan.h"

/* As in the server, 69 is 2069 and 70 is 1970. */
#define CENTURY_PIVOT 70

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

typedef struct Part
{
	int value;
	int digits; /* 0 for the name of a month */
} Part;

static inline Part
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
	if (scan->at - start < 3)
		return 0;
	for (int i = 0; i < MONTHS_PER_YEAR * 3; i++)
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
	int front = whole.value / 10000;
	int back = whole.value % 10000;

	/* No month and day make a number as high as 1900. */
	if (order != YEAR_FIRST && back >= 1900)
	{
		parts[0] = (Part){front / 100, 2};
		parts[1] = (Part){front % 100, 2};
		parts[2] = (Part){back, 4};
	}
	else
	{
		parts[0] = (Part){front, 4};
		parts[1] = (Part){back / 100, 2};
		parts[2] = (Part){back % 100, 2};
	}
}

static bool
take_parts(Scan *scan, Convention order, Part *parts)
{
	for (int i = 0; i < 3; i++)
	{
		/* The name of a month needs no separator after it. */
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

/* Fill in the date, and return whether there is such a day. */
static bool
set_date(WrittenDate *date, Part year, Part month, Part day)
{
	date->has_short_year = year.digits == 2;
	date->year = year.value;
	if (date->has_short_year)
		date->year += year.value < CENTURY_PIVOT ? 2000 : 1900;
	date->month = month.value;
	date->day = day.value;
	return (year.digits == 2 || year.digits == 4) && month.digits <= 2 && day.digits >= 1 &&
		   day.digits <= 2 && date->year > 0 && date->month >= 1 &&
		   date->month <= MONTHS_PER_YEAR && date->day >= 1 &&
		   date->day <= day_tab[isleap(date->year)][date->month - 1];
}

/*
 * Does the text start with a date in this order?  A year of four digits in front, or the name of a
 * month, overrules the order.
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
 * Return the mask of DAY_FIRST and MONTH_FIRST under which the text is a date; failing both,
 * YEAR_FIRST or 0.  *date is the date unless *is_in_doubt is set.
 */
int
date_conventions(const char *text, int length, WrittenDate *date, bool *is_in_doubt)
{
	WrittenDate other;
	int conventions = date_read(text, length, DAY_FIRST, date) ? DAY_FIRST : 0;

	*is_in_doubt = false;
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

/* Take the seconds' fraction.  Round it to microseconds, but never into the next second or day. */
static void
take_fraction(Scan *scan, IsoTime *time)
{
	int unit = USECS_PER_SEC;

	for (int place = 1; is_at_digit(scan); place++, scan->at++)
	{
		unit /= 10;
		time->time += (TimeOffset) (*scan->at - '0') * unit;
		if (place == MAX_TIMESTAMP_PRECISION + 1 && *scan->at >= '5' &&
			time->time < USECS_PER_SEC - 1)
			time->time++;
		if (*scan->at != '0')
			time->precision = place;
	}
}

/* The letter is in lower case, and either case matches it. */
static inline bool
is_at_letter(const Scan *scan, char letter)
{
	return scan->at < scan->end && (*scan->at == letter || *scan->at == letter - 'a' + 'A');
}

/* Take a word in any case, unless more letters follow it. */
static inline bool
take_word(Scan *scan, const char *word)
{
	int length = (int) strlen(word);

	if (!is_at_letter(scan, *word) || scan->end - scan->at < length ||
		(length > 1 && pg_strncasecmp(scan->at, word, length) != 0) ||
		(scan->end - scan->at > length && isalpha((uint8) scan->at[length])))
		return false;
	scan->at += length;
	return true;
}

/* The hours that AM or PM adds, or -1 if neither is there. */
static int
take_half_of_day(Scan *scan)
{
	static const char *const words[] = {"am", "a.m.", "a. m.", "pm", "p.m.", "p. m."};

	(void) take_spaces(scan);
	if (!is_at_letter(scan, 'a') && !is_at_letter(scan, 'p'))
		return -1;
	for (size_t i = 0; i < lengthof(words); i++)
	{
		if (take_word(scan, words[i]))
			return *words[i] == 'p' ? HOURS_PER_DAY / 2 : 0;
	}
	return -1;
}

/* 9:05, 09:05:30.25, 090530 or 9 pm.  As in the server, 24:00 and a leap second are times too. */
static bool
take_clock(Scan *scan, IsoTime *time)
{
	Part hours = take_number(scan, 2);
	bool has_colons = take(scan, ":");
	Part minutes = take_number(scan, 2);
	Part seconds = {0};
	bool has_seconds;
	int half;

	has_seconds = has_colons ? take(scan, ":") : is_at_digit(scan);
	if (has_seconds)
	{
		seconds = take_number(scan, 2);
		if (seconds.digits == 0)
			return false;
		if (take(scan, ".") || take(scan, ","))
			take_fraction(scan, time);
	}
	half = scan->at < scan->end ? take_half_of_day(scan) : -1;
	if (hours.digits == 0 || (minutes.digits == 0 && (has_colons || half < 0)) ||
		(!has_colons && (minutes.digits == 1 || seconds.digits == 1)) ||
		(half >= 0 && hours.value > HOURS_PER_DAY / 2))
		return false;
	if (half >= 0)
		hours.value = (hours.value % (HOURS_PER_DAY / 2)) + half;
	time->time += (hours.value * USECS_PER_HOUR) + (minutes.value * USECS_PER_MINUTE) +
				  (seconds.value * USECS_PER_SEC);
	return minutes.value < MINS_PER_HOUR && seconds.value <= SECS_PER_MINUTE &&
		   time->time <= USECS_PER_DAY;
}

/* What follows the sign in +1, +01, +0100, +01:00 or +00:53:28. */
static bool
take_offset(Scan *scan, int sign, IsoTime *time)
{
	Part hours = take_number(scan, 4);
	int minutes = 0;
	int seconds = 0;

	if (hours.digits > 2)
	{
		minutes = hours.value % 100;
		hours.value /= 100;
	}
	else if (scan->at < scan->end && *scan->at == ':')
	{
		minutes = take_pair(scan, ':');
		if (scan->at < scan->end && *scan->at == ':')
			seconds = take_pair(scan, ':');
	}
	time->zone = sign * ((hours.value * SECS_PER_HOUR) + (minutes * SECS_PER_MINUTE) + seconds);
	return hours.digits > 0 && hours.value <= MAX_TZDISP_HOUR && minutes >= 0 &&
		   minutes < MINS_PER_HOUR && seconds >= 0 && seconds < SECS_PER_MINUTE;
}

/*
 * Is the rest empty, or a name that repeats the offset?  Java adds [Europe/Madrid], JavaScript
 * (CET) and Go CET.  The offset decides.
 */
static bool
is_remark_on_offset(Scan *scan)
{
	int length;

	(void) take_spaces(scan);
	length = (int) (scan->end - scan->at);
	if (length == 0 || (*scan->at == '[' && scan->end[-1] == ']') ||
		(*scan->at == '(' && scan->end[-1] == ')' && isalpha((uint8) scan->at[1])))
		return true;
	return length >= 3 &&
		   (int) strspn(pnstrdup(scan->at, length), "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == length;
}

/*
 * The rest as the name of a zone, or NULL if the server could take it for something else: for a
 * keyword such as "Monday", or for a rule of POSIX such as CET+1, which has digits.  That
 * also keeps out Etc/GMT+1, which is west by its definition and east to most who write it.
 */
static char *
rest_as_zone_name(const Scan *scan)
{
	int length = (int) (scan->end - scan->at);
	char *name = pnstrdup(scan->at, length);
	char *lower = pnstrdup(scan->at, length);
	int value;

	if (!isalpha((uint8) *name) || (int) strlen(name) < length)
		return NULL;
	for (int i = 0; i < length; i++)
		lower[i] = (char) pg_ascii_tolower(lower[i]);
	if ((int) strspn(lower, strchr(name, '/') ? LOWER_CASE "/_-" : LOWER_CASE) < length)
		return NULL;
	return DecodeSpecial(0, lower, &value) == UNKNOWN_FIELD ? name : NULL;
}

/* Read the rest, which is not empty, as a zone.  Every offset has the sign of ISO 8601. */
static bool
read_zone(Scan *scan, IsoTime *time)
{
	bool is_utc;

	time->has_zone = true;
	if (take_word(scan, "z"))
		return is_remark_on_offset(scan);
	is_utc = take_word(scan, "utc") || take_word(scan, "gmt") || take_word(scan, "ut");
	(void) take_spaces(scan);
	if (take(scan, "+"))
		return take_offset(scan, 1, time) && is_remark_on_offset(scan);
	if (take_minus(scan))
		return take_offset(scan, -1, time) && is_remark_on_offset(scan);
	if (is_utc)
		return scan->at == scan->end;
	time->zone_name = rest_as_zone_name(scan);
	return time->zone_name != NULL;
}

/* Read a time of day, perhaps with a zone, and set the day to 0.  Empty text is midnight. */
bool
time_read(const char *text, int length, IsoTime *time)
{
	Scan scan = {text, text + length};

	*time = (IsoTime){0};
	(void) take_spaces(&scan);
	return length == 0 ||
		   (take_clock(&scan, time) && (scan.at == scan.end || read_zone(&scan, time)));
}

/*
 * Read a date as programs write it, and as the server does after the year 9999 or before Christ.
 * False does not mean that it is no date; a zone's name is left to time_read(), for one.
 */
bool
date_read_iso(const char *text, int length, IsoTime *time)
{
	bool is_bc = length > 3 && memcmp(text + length - 3, " BC", 3) == 0;
	Scan scan = {text, text + length - (is_bc ? 3 : 0)};
	Part written_year = take_number(&scan, 7);
	int year = is_bc ? 1 - written_year.value : written_year.value;
	int month = take_pair(&scan, '-');
	int day = take_pair(&scan, '-');

	if (written_year.digits < 4 || written_year.value == 0 || month < 1 ||
		month > MONTHS_PER_YEAR || day < 1 || day > day_tab[isleap(year)][month - 1] ||
		!IS_VALID_JULIAN(year, month, day) ||
		(scan.at < scan.end && !take(&scan, "T") && !take(&scan, " ")) ||
		!time_read(scan.at, (int) (scan.end - scan.at), time))
		return false;
	time->day = date2j(year, month, day) - POSTGRES_EPOCH_JDATE;
	return time->zone_name == NULL && IS_VALID_DATE(time->day);
}
