/*
 * Running figures for the columns of a CSV file, to compare each line with.
 *
 * A line is first taken in hand, and then added as a row or as something else.  The size of a
 * profile does not depend on the number of rows.
 */
#include "postgres.h"

#include <math.h>

#include "format/file/profile.h"
#include "format/number.h"

#define MAX_DIGITS 18
#define MAX_SIGN_BYTES 6   /* before the first digit: a minus, a currency sign and spaces */
#define MAX_UNIT_BYTES 3   /* after a space, as in 12 EUR */
#define MAX_ROUNDING 0.001 /* of a sum */
#define MAX_ROUNDING_OF_AVERAGE 0.005

Profile *
profile_create(int width)
{
	Profile *profile = palloc0(sizeof(Profile));

	profile->width = width;
	profile->columns = palloc0(sizeof(ProfiledColumn) * width);
	return profile;
}

/* Is it an amount such as R$ 12 or EUR 12?  Most words are told without being parsed. */
static inline bool
has_currency_in_front(const Field *field)
{
	const char *text = field->value;

	return field->length > 3 && (uint8) text[field->length - 1] <= '9' &&
		   (text[1] == '$' || text[2] == '$' || text[3] == ' ') &&
		   number_read(text, field->length, CONVENTION_UNKNOWN, NULL);
}

/* A length of time such as 7:30 or 7:30:15 is a number of minutes. */
static ValueSort
read_duration(const Field *field, ProfiledColumn *column)
{
	int length;
	const char *text = field_trimmed(field, &length);
	int colons = 0;
	uint64 part = 0;

	column->digits = 0;
	for (int i = *text == '-'; i < length; i++)
	{
		if (text[i] == ':' && (length - i == 3 || length - i == 6))
		{
			column->digits = (column->digits + part) * 60;
			part = 0;
			colons++;
		}
		else if (isdigit((uint8) text[i]) && length <= MAX_DIGITS)
			part = (part * 10) + (text[i] - '0');
		else
			return SORT_CODE;
	}
	column->digits += part;
	column->unit[0] = column->unit[1] = (*text == '-' ? -1.0 : 1.0) / (colons == 2 ? 60 : 1);

	/* 8:00 is as round a figure as 8 is. */
	for (; colons > 0 && column->digits % 60 == 0; colons--)
	{
		column->digits /= 60;
		column->unit[0] = column->unit[1] *= 60;
	}
	return SORT_NUMBER;
}

/* This runs for every field, and its numbers are only compared, so it is laxer than number.c. */
static inline ValueSort
read_field(const Field *field, ProfiledColumn *column)
{
	static const double units[MAX_DIGITS + 1] = {1,		1e-1,  1e-2,  1e-3,	 1e-4,	1e-5,  1e-6,
												 1e-7,	1e-8,  1e-9,  1e-10, 1e-11, 1e-12, 1e-13,
												 1e-14, 1e-15, 1e-16, 1e-17, 1e-18};
	int length = field->length;
	int point = -1;
	int comma = -1;
	uint64 digits = 0;
	double sign = 1;
	int count = 0;

	if (field->kind == FIELD_NULL)
		return SORT_EMPTY;
	for (int i = 0; i < length; i++)
	{
		uint8 c = field->value[i];

		if (c >= '0' && c <= '9')
		{
			digits = (digits * 10) + (c - '0');
			count++;
		}
		else if (c == '.')
			point = count;
		else if (c == ',')
			comma = count;
		else if (c == ':' && count > 0)
			return read_duration(field, column);
		else if (((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '/' || c == ':')
		{
			if (count == 0 && !has_currency_in_front(field))
				return SORT_WORD;
			if (count == 0)
				continue;
			if (field->value[i - 1] != ' ' || field->length - i > MAX_UNIT_BYTES)
				return SORT_CODE;
			break;
		}
		else if (c == '-' && count > 0 && i + 1 < field->length)
			return SORT_CODE;
		else if (c == '-' || c == '(' || (c == 0x88 && count == 0)) /* the last is within U+2212 */
			sign = -1;
		else if (count == 0 && i >= MAX_SIGN_BYTES && c != ' ')
			return SORT_WORD;
	}
	if (count == 0)
		return field_is_blank(field) ? SORT_EMPTY : SORT_WORD;
	if (count > MAX_DIGITS)
		return SORT_CODE;
	column->digits = digits;
	column->unit[0] = sign * units[point < 0 ? 0 : count - point];
	column->unit[1] = sign * units[comma < 0 ? 0 : count - comma];
	return SORT_NUMBER;
}

/*
 * Take in hand a line, which has at least the profile's width and has its fields' kinds set.
 * Returns whether it has too little in it to be plainly a row without comparing it with others.
 */
bool
profile_read(Profile *profile, const Record *record)
{
	ProfiledColumn *column = profile->columns;
	const Field *field = profile->fields = record->fields;

	profile->gaps = 0;
	profile->level = -1;
	memset(profile->counts, 0, sizeof(profile->counts));
	for (int left = profile->width; left > 0; left--, column++, field++)
	{
		ValueSort sort = column->sort = read_field(field, column);

		profile->counts[sort]++;
		if (sort == SORT_EMPTY && column->counts[SORT_EMPTY] == 0 && profile->rows > 0)
			profile->gaps++;
	}
	profile->first = profile->counts[SORT_EMPTY] == profile->width ? -1 : 0;
	while (profile->first >= 0 && profile->columns[profile->first].sort == SORT_EMPTY)
		profile->first++;
	return profile->first >= 0 && profile->counts[SORT_CODE] == 0 &&
		   profile->columns[0].sort != SORT_NUMBER;
}

/*
 * Is the column's number, under either mark, the sum of the rows since a level restarted, divided
 * by a count?  It may be off by so many roundings of its last decimal, since a spreadsheet computes
 * with its exact values, and rounds each only to write it.
 */
static inline bool
is_quotient(const ProfiledColumn *column, int level, int64 count, int64 roundings)
{
	double most_rounding = count == 1 ? MAX_ROUNDING : MAX_ROUNDING_OF_AVERAGE;

	for (int mark = 0; mark < MARKS; mark++)
	{
		double unit = column->unit[mark];
		double sum = column->sum.value[mark] - column->before[level].value[mark];
		double error = fabs(((double) (int64) column->digits * unit * (double) count) - sum);
		double slack = 1e-9 + (1e-12 * fabs(column->sum.value[mark]));

		if (error > slack + (fabs(sum) * most_rounding))
			continue;
		if (error <= slack ||
			(fabs(unit) < 1 && error <= slack + (fabs(unit) * (double) (count * roundings) / 2)))
			return true;
	}
	return false;
}

static int
count_significant(uint64 digits)
{
	int count = 0;

	for (; digits > 0; digits /= 10)
		count += count > 0 || digits % 10 != 0;
	return count;
}

static Match
match_level(const Profile *profile, int level, bool takes_averages)
{
	int64 rows = profile->rows - profile->rows_before[level];
	Match match = {0};

	for (int i = 0; i < profile->width; i++)
	{
		const ProfiledColumn *column = &profile->columns[i];
		int64 terms = column->sum.terms - column->before[level].terms;
		int digits;

		if (column->sort != SORT_NUMBER)
			continue;
		if (terms == 0)
		{
			match.sums += column->digits == 0 && profile->rows == 0;
			match.others += column->digits != 0;
			continue;
		}

		/* Where all rows have the same number, the next one has their average too. */
		if (is_quotient(column, level, 1, terms > 1 ? terms : 0))
			match.sums++;
		else if (takes_averages && rows > 1 && column->digits != column->last_digits &&
				 is_quotient(column, level, rows, 1))
		{
			match.averages++;
			terms = Min(terms, 2); /* more of them make an average no rarer */
		}
		else
		{
			match.others++;
			continue;
		}
		digits = count_significant(column->digits);
		match.terms = Max(match.terms, terms);
		match.digits += digits;
		match.is_large |= column->digits >= 10;
		match.may_cancel |= column->has_negatives;
		match.is_irregular |=
			terms > 2 || (digits > 1 && column->digits * 2 != column->last_digits * 3);
	}
	return match;
}

/* Find the level at which most of the line's numbers are sums, and of those the lowest. */
Match
profile_match(Profile *profile, bool takes_averages)
{
	Match best = match_level(profile, 1, takes_averages);

	profile->level = best.sums > 0 ? 1 : -1;
	for (int level = 0; level < LEVELS; level++)
	{
		Match match;

		/* Of levels that have the same rows, 1 stands for 0, and otherwise the lowest. */
		if (level == 1 ||
			profile->rows_before[level] == profile->rows_before[level == 0 ? 1 : level - 1])
			continue;
		match = match_level(profile, level, takes_averages);
		if (match.sums > best.sums)
			profile->level = level;
		if (match.sums > best.sums || (best.sums == 0 && match.averages > best.averages))
			best = match;
	}
	profile->terms = best.terms;
	for (int i = profile->first + 1; best.sums + best.averages > 0 && i < profile->width; i++)
	{
		ValueSort sort = profile->columns[i].sort;

		best.others +=
			sort == SORT_CODE || (sort == SORT_WORD && !field_is(&profile->fields[i], "-"));
	}
	return best;
}

/* Is one of the line's numbers as large as several rows together, as totals with a flaw are? */
bool
profile_is_outweighed(const Profile *profile)
{
	for (const ProfiledColumn *column = profile->columns;
		 column < profile->columns + profile->width; column++)
	{
		int mark = fabs(column->unit[1]) < 1;

		if (column->sort == SORT_NUMBER && column->sum.terms > 3 && !column->has_negatives &&
			(double) column->digits * column->unit[mark] >= column->sum.value[mark])
			return true;
	}
	return false;
}

/* Start the sums afresh, at the levels up to this one. */
static void
restart(Profile *profile, int highest)
{
	for (int level = 0; level <= Min(highest, TOP_LEVEL - 1); level++)
	{
		profile->rows_before[level] = profile->rows;
		for (int i = 0; i < profile->width; i++)
			profile->columns[i].before[level] = profile->columns[i].sum;
	}
}

/* The column has a number in hand. */
static inline void
add_number(Sum *sum, const ProfiledColumn *column)
{
	for (int mark = 0; mark < MARKS; mark++)
		sum->value[mark] += (double) (int64) column->digits * column->unit[mark];
	sum->terms += column->digits != 0;
}

/* Count the line in hand as a row. */
void
profile_add_row(Profile *profile)
{
	for (int i = 0; i < profile->width; i++)
	{
		ProfiledColumn *column = &profile->columns[i];
		const Field *field = &profile->fields[i];

		column->counts[column->sort]++;
		column->longest = Max(column->longest, field->length);
		if (column->sort == SORT_NUMBER)
		{
			add_number(&column->sum, column);
			column->last_digits = column->digits;
			column->has_negatives |= column->unit[0] < 0;
		}
		else if (column->sort == SORT_WORD && !column->has_space)
			column->has_space = field_has_space(field);
	}
	if (profile->first >= 0)
		profile->label_shapes |= field_shape(&profile->fields[profile->first]);
	profile->rows++;
	profile->follows_totals = false;

	/* A row that adds up may be subtotals after all, unless it only repeats a figure. */
	if (profile->level < 0 || profile->terms < 2)
		return;
	restart(profile, 0);
	profile->rows_before[TOP_LEVEL]++;
	for (ProfiledColumn *column = profile->columns; column < profile->columns + profile->width;
		 column++)
	{
		if (column->sort == SORT_NUMBER)
			add_number(&column->before[TOP_LEVEL], column);
	}
}

/* Note that the line in hand is no row. */
void
profile_add_other(Profile *profile)
{
	if (profile->level < 0)
		return;
	profile->has_totals = profile->follows_totals = true;
	restart(profile, Max(profile->level, 1));
}
