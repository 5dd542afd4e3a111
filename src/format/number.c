/*
 * Numbers as people write them.
 *
 * Digits may be grouped by threes with the separator that is not the decimal one, or with spaces.
 * Grouping is strict, which is what lets most numbers tell their own convention: only those like
 * 1.234 and 1,234 can be read both ways.
 */
#include "postgres.h"

#include "common/int.h"
#include "mb/pg_wchar.h"

#include "format/number.h"

#define GROUP_DIGITS 3
#define SAFE_DIGITS 18 /* so many cannot overflow an int64 */

typedef struct Scan
{
	const char *at;
	const char *end;
	char *out; /* NULL if the number is only being checked */
} Scan;

static void
put(Scan *scan, char c)
{
	if (scan->out != NULL)
		*scan->out++ = c;
}

static bool
take(Scan *scan, char c)
{
	bool is_there = scan->at < scan->end && *scan->at == c;

	scan->at += is_there;
	return is_there;
}

static bool
take_utf8(Scan *scan, const char *character)
{
	size_t length = strlen(character);
	bool is_there = scan->at < scan->end && IS_HIGHBIT_SET(*scan->at) &&
					GetDatabaseEncoding() == PG_UTF8 && (size_t) (scan->end - scan->at) >= length &&
					memcmp(scan->at, character, length) == 0;

	scan->at += is_there ? length : 0;
	return is_there;
}

static int
take_digits(Scan *scan)
{
	const char *start = scan->at;

	while (scan->at < scan->end && *scan->at >= '0' && *scan->at <= '9')
		put(scan, *scan->at++);
	return (int) (scan->at - start);
}

static void
take_sign(Scan *scan)
{
	if (take(scan, '-') || take_utf8(scan, "\xe2\x88\x92"))
		put(scan, '-');
	else
		(void) take(scan, '+');
}

/* Spreadsheets group with spaces that do not break. */
static bool
take_group_separator(Scan *scan, Convention convention)
{
	return take(scan, convention == DECIMAL_POINT ? ',' : '.') || take(scan, ' ') ||
		   take_utf8(scan, "\xc2\xa0") || take_utf8(scan, "\xe2\x80\xaf");
}

/* Is it a number under this convention?  If so, and plain is not NULL, write it as SQL would. */
bool
number_read(const char *text, int length, Convention convention, char *plain)
{
	Scan scan = {text, text + length, plain};
	bool may_group;
	int digits;

	take_sign(&scan);
	may_group = scan.at < scan.end && *scan.at != '0';
	digits = take_digits(&scan);
	may_group &= digits > 0 && digits <= GROUP_DIGITS;
	while (may_group && take_group_separator(&scan, convention))
	{
		if (take_digits(&scan) != GROUP_DIGITS)
			return false;
	}
	if (take(&scan, convention == DECIMAL_POINT ? '.' : ','))
	{
		put(&scan, '.');
		digits += take_digits(&scan);
	}
	if (digits > 0 && (take(&scan, 'e') || take(&scan, 'E')))
	{
		put(&scan, 'e');
		take_sign(&scan);
		digits = take_digits(&scan);
	}
	put(&scan, '\0');
	return digits > 0 && scan.at == scan.end;
}

/* Those under which it is a number. */
int
number_conventions(const char *text, int length)
{
	return (number_read(text, length, DECIMAL_POINT, NULL) ? DECIMAL_POINT : 0) |
		   (number_read(text, length, DECIMAL_COMMA, NULL) ? DECIMAL_COMMA : 0);
}

/* False unless it is nothing but digits, perhaps after a minus, and in range. */
bool
number_to_int64(const char *text, int length, int64 *result)
{
	bool is_negative = length > 0 && *text == '-';
	int64 negated = 0;

	for (int i = is_negative; i < length; i++)
	{
		int digit = (uint8) (text[i] - '0');

		if (digit > 9)
			return false;
		if (i < SAFE_DIGITS)
			negated = (negated * 10) - digit;
		else if (pg_mul_s64_overflow(negated, 10, &negated) ||
				 pg_sub_s64_overflow(negated, digit, &negated))
			return false;
	}
	*result = negated;
	return length > is_negative && (is_negative || !pg_sub_s64_overflow(0, negated, result));
}
