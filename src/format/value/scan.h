/*
 * Stepping through the text of a number or a date.
 *
 * A function named "take" moves past what it looks for if that is next, and says whether it was.
 */
#ifndef DLT_FORMAT_VALUE_SCAN_H
#define DLT_FORMAT_VALUE_SCAN_H

#include "mb/pg_wchar.h"

typedef struct Scan
{
	const char *at;
	const char *end;
	char *out; /* where the caller writes what it makes of the text, or NULL */
} Scan;

static inline bool
is_at_digit(const Scan *scan)
{
	return scan->at < scan->end && *scan->at >= '0' && *scan->at <= '9';
}

/* The text is in UTF-8, so beyond ASCII it is only found in a database that keeps those bytes. */
static inline bool
take(Scan *scan, const char *text)
{
	int length = (int) strlen(text);

	if (scan->end - scan->at < length || *scan->at != *text ||
		(length > 1 && memcmp(scan->at, text, length) != 0))
		return false;
	if (IS_HIGHBIT_SET(*text) && GetDatabaseEncoding() != PG_UTF8 &&
		GetDatabaseEncoding() != PG_SQL_ASCII)
		return false;
	scan->at += length;
	return true;
}

static inline bool
take_minus(Scan *scan)
{
	return take(scan, "-") || take(scan, "\xe2\x88\x92");
}

/* Spreadsheets write spaces that do not break. */
static inline bool
take_space(Scan *scan)
{
	return take(scan, " ") || take(scan, "\xc2\xa0") || take(scan, "\xe2\x80\xaf");
}

static inline bool
take_spaces(Scan *scan)
{
	const char *start = scan->at;

	while (take_space(scan))
		continue;
	return scan->at > start;
}

#endif
