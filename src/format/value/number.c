/*
 * Numbers as people write them.
 *
 * Digits may be grouped by threes with the separator that is not the decimal one, or with spaces.
 * Grouping is strict, which is what lets most numbers tell their own convention: only those like
 * 1.234 and 1,234 can be read both ways.
 */
#include "postgres.h"

#include "common/int.h"

#include "format/value/number.h"
#include "format/value/scan.h"

#define GROUP_DIGITS 3
#define SAFE_DIGITS 18 /* so many cannot overflow an int64 */
#define MOST_DIGITS_IN_SPREADSHEET 11

static void
put(Scan *scan, char c)
{
	if (scan->out != NULL)
		*scan->out++ = c;
}

static int
take_digits(Scan *scan)
{
	const char *start = scan->at;

	while (is_at_digit(scan))
		put(scan, *scan->at++);
	return (int) (scan->at - start);
}

/* A dollar after up to three capitals, as in R$; a pound or a yen; or one of U+20A0 to U+20BF. */
static bool
take_currency_sign(Scan *scan)
{
	Scan ahead = *scan;

	while (ahead.at < ahead.end && ahead.at - scan->at < 3 && *ahead.at >= 'A' && *ahead.at <= 'Z')
		ahead.at++;
	if (take(&ahead, "$"))
	{
		*scan = ahead;
		return true;
	}
	ahead = *scan;
	if (take(&ahead, "\xe2\x82") && ahead.at < ahead.end && (uint8) *ahead.at >= 0xA0)
	{
		scan->at = ahead.at + 1;
		return true;
	}
	return take(scan, "\xc2\xa3") || take(scan, "\xc2\xa5");
}

/* Take a common ISO 4217 code.  Other capitals, as in 12 MIO or 12 DEB, may change the value. */
static bool
take_currency_code(Scan *scan)
{
	static const char codes[] = "AED ARS AUD BRL CAD CHF CLP CNY COP CZK DKK EUR GBP HKD HUF IDR "
								"ILS INR JPY KRW MXN NOK NZD PEN PLN RON SEK SGD TRY USD ZAR ";

	for (const char *code = codes; scan->end - scan->at >= 3 && *code != '\0'; code += 4)
	{
		if (memcmp(scan->at, code, 3) == 0)
		{
			scan->at += 3;
			return true;
		}
	}
	return false;
}

/*
 * Take a currency, unless the number has one.  A code needs a space between it and the number,
 * because CAD123 is more likely the name of an article.
 */
static void
take_currency(Scan *scan, bool is_in_front, WrittenNumber *number)
{
	Scan ahead = *scan;
	bool is_apart = take_spaces(&ahead);
	const char *start = ahead.at;
	bool is_sign = take_currency_sign(&ahead);
	Slice currency;

	if (number->currency.data != NULL || (!is_sign && !take_currency_code(&ahead)))
		return;
	currency = (Slice){start, (int) (ahead.at - start)};
	if (is_in_front)
		is_apart = take_spaces(&ahead);
	if (is_sign || is_apart)
	{
		number->currency = currency;
		*scan = ahead;
	}
}

/* Take the groups that follow the first digits, and return how many, or -1 if one is not whole. */
static int
take_groups(Scan *scan, const char *mark, bool *has_spaces, bool *has_padded_group)
{
	for (int groups = 0;; groups++)
	{
		Scan ahead = *scan;
		bool is_space = take_space(&ahead);

		if ((!is_space && !take(&ahead, mark)) || !is_at_digit(&ahead))
			return groups;
		*scan = ahead;
		*has_padded_group |= *scan->at == '0';
		if (take_digits(scan) != GROUP_DIGITS || (groups > 0 && is_space != *has_spaces))
			return -1;
		*has_spaces = is_space;
	}
}

static bool
take_exponent(Scan *scan, int whole_digits, int fraction_digits, WrittenNumber *number)
{
	bool is_negative = take_minus(scan);
	const char *start;
	int64 exponent;

	put(scan, 'e');
	if (is_negative)
		put(scan, '-');
	else
		number->has_plus_in_exponent = take(scan, "+");
	start = scan->at;
	if (!number_to_int64(start, take_digits(scan), &exponent))
		return false;
	number->is_code |= !is_negative && !number->has_plus_in_exponent && fraction_digits == 0;
	number->is_cut = !is_negative && exponent > fraction_digits &&
					 exponent > MOST_DIGITS_IN_SPREADSHEET - whole_digits;
	return true;
}

/* Take the digits with their separators, and any exponent. */
static bool
take_magnitude(Scan *scan, Convention convention, WrittenNumber *number)
{
	bool starts_with_zero = scan->at < scan->end && *scan->at == '0';
	int digits = take_digits(scan);
	bool may_group = !starts_with_zero && digits > 0 && digits <= GROUP_DIGITS;
	bool has_spaces = false;
	bool has_padded_group = false;
	int groups = 0;
	int fraction = 0;

	if (may_group)
		groups = take_groups(scan, convention == DECIMAL_POINT ? "," : ".", &has_spaces,
							 &has_padded_group);
	if (take(scan, convention == DECIMAL_POINT ? "." : ","))
	{
		put(scan, '.');
		fraction = take_digits(scan);

		/* "12,-" is a price with no cents, and not a negative one. */
		if (fraction == 0 && scan->at < scan->end && *scan->at != 'e' && *scan->at != 'E')
			return false;
	}
	if (groups < 0 || digits + fraction == 0)
		return false;

	number->is_code |= starts_with_zero && digits > 1;
	if (fraction > 0 || (groups > 0 && !has_spaces))
		number->shown = convention;
	if (groups == 0 && (take(scan, "e") || take(scan, "E")))
		return take_exponent(scan, digits, fraction, number);

	/* One mark before three digits, as in 1.234 and 1,234, can be read both ways. */
	if ((groups == 0 && may_group && fraction == GROUP_DIGITS) ||
		(groups == 1 && fraction == 0 && !has_spaces))
		number->shown = DECIMAL_MARKS;
	else if (fraction > 0 || (has_padded_group && !has_spaces))
		number->is_quantity = true;
	else
		number->may_be_text = has_spaces || groups > 2 || (groups == 2 && digits == GROUP_DIGITS);
	return true;
}

/* Take a number with a currency, or with one minus as accountants write it: (12) or 12-. */
static bool
take_amount(Scan *scan, Convention convention, WrittenNumber *number)
{
	char *sign = scan->out;
	bool has_bracket;
	bool is_negative;

	take_currency(scan, true, number);
	has_bracket = take(scan, "(");
	is_negative = has_bracket || take_minus(scan);
	(void) take_spaces(scan);
	take_currency(scan, true, number);
	if (!take_magnitude(scan, convention, number))
		return false;
	take_currency(scan, false, number);
	if (has_bracket && !take(scan, ")"))
		return false;
	if (!is_negative)
		is_negative = take_minus(scan);
	take_currency(scan, false, number);

	if (is_negative && sign != NULL)
	{
		memmove(sign + 1, sign, scan->out - sign);
		scan->out++;
		*sign = '-';
	}
	number->is_amount = true;
	number->is_quantity |= number->currency.data != NULL;
	number->may_be_text = !number->is_quantity;
	return is_negative || number->currency.data != NULL;
}

/*
 * Is it a number under this convention or, if that is unknown, under either?  If so, and plain is
 * not NULL, write it there as SQL would.
 */
bool
number_parse(const char *text, int length, Convention convention, char *plain,
			 WrittenNumber *number)
{
	Scan scan = {text, text + length, plain};

	if (convention == CONVENTION_UNKNOWN)
		return number_parse(text, length, DECIMAL_POINT, plain, number) ||
			   number_parse(text, length, DECIMAL_COMMA, plain, number);

	*number = (WrittenNumber){0};
	if (take_minus(&scan))
		put(&scan, '-');
	else
		number->is_code = take(&scan, "+");
	if (!take_magnitude(&scan, convention, number) || scan.at < scan.end)
	{
		/* What has a digit at each end is no amount. */
		if (length == 0 || (isdigit((uint8) text[0]) && isdigit((uint8) text[length - 1])))
			return false;
		scan = (Scan){text, text + length, plain};
		*number = (WrittenNumber){0};
		if (!take_amount(&scan, convention, number) || scan.at < scan.end)
			return false;
	}
	put(&scan, '\0');
	return true;
}

/* Do as number_parse() does, for a caller that wants only the value. */
bool
number_read(const char *text, int length, Convention convention, char *plain)
{
	WrittenNumber number;

	return number_parse(text, length, convention, plain, &number);
}

/* False unless it is nothing but digits, perhaps after a minus, and in range. */
bool
number_to_int64(const char *text, int length, int64 *result)
{
	bool is_negative = length > 0 && *text == '-';
	int64 negated = 0;

	/* Count downwards, since the least int64 has no positive counterpart. */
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
