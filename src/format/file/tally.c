/*
 * Telling the rows of a CSV file from totals, units and footers.
 *
 * A tally keeps a few running figures for each column, so its size does not depend on the number
 * of rows.  A line is of totals if it holds the sums of the rows above it.  But 10, 20, 30 may be
 * chance, so the line must also differ from those rows: by leaving empty what they all fill, or by
 * a label unlike their values.  Units and footers are told by such differences alone.  Where the
 * evidence falls short the verdict is doubt, which only the user can settle.
 */
#include "postgres.h"

#include <math.h>

#include "format/file/tally.h"

/*
 * A sum may run from any of these levels, each of which restarts after subtotals of its rank.  The
 * first and the last allow for subtotals that passed for rows: the first restarts after each line
 * that adds up, and the last never restarts, but leaves such lines out.
 */
#define LEVELS 6
#define TOP_LEVEL (LEVELS - 1)

#define MARKS 2 /* each number is read with a decimal point, and with a decimal comma */
#define MAX_DIGITS 18
#define MAX_SIGN_BYTES 6   /* before the first digit: a minus, a currency sign and spaces */
#define MAX_UNIT_BYTES 3   /* after a space, as in 12 EUR */
#define PHRASE_BYTES 8	   /* by which a footer is longer than any value above it */
#define MAX_ROUNDING 0.001 /* of a sum */

/* The terms and the significant digits of a sum add up to its weight as evidence. */
#define UNLIKELY_WEIGHT 5
#define CONCLUSIVE_WEIGHT 8

typedef enum Sort
{
	SORT_EMPTY,
	SORT_WORD,
	SORT_NUMBER,
	SORT_CODE, /* starts like a number but is none, as a date does */
	SORTS
} Sort;

typedef struct Sum
{
	double value[MARKS];
	int64 terms; /* other than zero */
} Sum;

typedef struct Column
{
	/* Of the line in hand. */
	Sort sort;
	uint64 digits;
	double unit[MARKS]; /* what its last digit counts, with its sign */

	/* Of the rows so far. */
	int64 counts[SORTS];
	int longest;
	bool has_space;
	bool has_negatives;
	Sum sum;
	Sum before[LEVELS]; /* the sum when each level restarted */
} Column;

struct Tally
{
	int width;
	Column *columns;
	int64 rows;
	int64 rows_before[LEVELS];
	bool has_totals;
	bool follows_totals; /* no row has come since */

	/* Of the line in hand. */
	const Field *fields;
	int counts[SORTS];
	int gaps;  /* empty fields that every row has filled */
	int first; /* the first field that is not empty */
	int level; /* at which it adds up, or -1 */
};

/* How well the line in hand adds up. */
typedef struct Match
{
	int sums;
	int64 terms;
	int digits;
	bool is_large;	 /* a sum has more than one digit */
	bool may_cancel; /* its terms have both signs, so more of them do not make it rarer */
} Match;

Tally *
tally_create(int width)
{
	Tally *tally = palloc0(sizeof(Tally));

	tally->width = width;
	tally->columns = palloc0(sizeof(Column) * width);
	return tally;
}

/* This runs for every field, and its numbers are only compared, so it is laxer than number.c. */
static inline Sort
read_field(const Field *field, Column *column)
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
		else if (((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '/' || c == ':')
		{
			if (count == 0)
				return SORT_WORD;
			if (field->value[i - 1] != ' ' || field->length - i > MAX_UNIT_BYTES)
				return SORT_CODE;
			break;
		}
		else if (c == '.')
			point = count;
		else if (c == ',')
			comma = count;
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
 * Take in hand a line, which has at least the tally's width and has its fields' kinds set.  Returns
 * whether it has too little in it to be plainly a row without comparing it with others.
 */
bool
tally_read(Tally *tally, const Record *record)
{
	Column *column = tally->columns;
	const Field *field = tally->fields = record->fields;

	tally->gaps = 0;
	tally->level = -1;
	memset(tally->counts, 0, sizeof(tally->counts));
	for (int left = tally->width; left > 0; left--, column++, field++)
	{
		Sort sort = column->sort = read_field(field, column);

		tally->counts[sort]++;
		if (sort == SORT_EMPTY && column->counts[SORT_EMPTY] == 0 && tally->rows > 0)
			tally->gaps++;
	}
	tally->first = tally->counts[SORT_EMPTY] == tally->width ? -1 : 0;
	while (tally->first >= 0 && tally->columns[tally->first].sort == SORT_EMPTY)
		tally->first++;
	return tally->first >= 0 && tally->counts[SORT_CODE] == 0 &&
		   tally->columns[0].sort != SORT_NUMBER;
}

/* Is the column's number the sum of the rows since a level restarted, under either mark? */
static bool
is_sum(const Column *column, int level, int64 terms)
{
	for (int mark = 0; mark < MARKS; mark++)
	{
		double unit = column->unit[mark];
		double sum = column->sum.value[mark] - column->before[level].value[mark];
		double error = fabs(((double) (int64) column->digits * unit) - sum);
		double slack = 1e-9 + (1e-12 * fabs(column->sum.value[mark]));

		if (error > slack + (fabs(sum) * MAX_ROUNDING))
			continue;

		/* A spreadsheet adds up its values, and only then rounds them to write them. */
		if (error <= slack ||
			(fabs(unit) < 1 && terms > 1 && error <= slack + (fabs(unit) * (double) terms / 2)))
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

/* Find the level at which most of the line's numbers are sums, and of those the lowest. */
static Match
match_sums(Tally *tally)
{
	Match best = {0};

	for (int level = 0; level < LEVELS; level++)
	{
		Match match = {0};

		/* Of levels that have the same rows, 1 stands for 0, and otherwise the lowest. */
		if (level != 1 &&
			tally->rows_before[level] == tally->rows_before[level == 0 ? 1 : level - 1])
			continue;
		for (int i = 0; i < tally->width; i++)
		{
			const Column *column = &tally->columns[i];
			int64 terms;

			if (column->sort != SORT_NUMBER)
				continue;
			terms = column->sum.terms - column->before[level].terms;
			if (terms == 0 || !is_sum(column, level, terms))
				continue;
			match.sums++;
			match.terms = Max(match.terms, terms);
			match.is_large |= column->digits >= 10;
			match.may_cancel |= column->has_negatives;
			match.digits += count_significant(column->digits);
		}
		if (match.sums > best.sums || (match.sums > 0 && match.sums == best.sums && level == 1))
		{
			best = match;
			tally->level = level;
		}
	}
	return best;
}

static bool
has_space(const Field *field)
{
	int length;
	const char *text = field_trimmed(field, &length);

	for (int i = 0; i < length; i++)
	{
		if (text[i] == ' ')
			return true;
	}
	return false;
}

/* Is the field a word, in a column that mostly has numbers or dates? */
static bool
intrudes(const Column *column)
{
	int64 values = column->counts[SORT_NUMBER] + column->counts[SORT_CODE];

	return column->sort == SORT_WORD && values > 0 && values >= 2 * column->counts[SORT_WORD];
}

/* Does the line start with a word that intrudes, other than a key such as B2? */
static bool
label_intrudes(const Tally *tally)
{
	const Field *field = &tally->fields[tally->first];

	return intrudes(&tally->columns[tally->first]) &&
		   (has_space(field) ||
			strpbrk(pnstrdup(field->value, field->length), "0123456789") == NULL);
}

/* How unlike its column's values a field is, from 0 to 3: by having a space, and by its length. */
static int
oddity(const Tally *tally, int position)
{
	const Column *column = &tally->columns[position];
	const Field *field = &tally->fields[position];

	if (column->sort == SORT_EMPTY || column->sort == SORT_NUMBER || column->longest == 0)
		return 0;
	return (!column->has_space && has_space(field)) + (field->length > (2 * column->longest) + 1) +
		   (field->length > (4 * column->longest) + 1);
}

static int
greatest_oddity(const Tally *tally)
{
	int greatest = 0;

	for (int i = 0; i < tally->width; i++)
		greatest = Max(greatest, oddity(tally, i));
	return greatest;
}

/* Has the line a number or a date where the rows have only words? */
static bool
has_misplaced_value(const Tally *tally)
{
	for (const Column *column = tally->columns; column < tally->columns + tally->width; column++)
	{
		if ((column->sort == SORT_NUMBER || column->sort == SORT_CODE) &&
			column->counts[SORT_WORD] == tally->rows)
			return true;
	}
	return false;
}

/* The word makes no line one of totals by itself, since it may be a name.  It only tips the scale.
 */
static bool
says_total(const Tally *tally)
{
	for (int i = 0; i < tally->width; i++)
	{
		const Field *field = &tally->fields[i];

		for (int at = 0; tally->columns[i].sort == SORT_WORD && at + 5 <= field->length; at++)
		{
			if ((field->value[at] | 0x20) == 't' &&
				pg_strncasecmp(field->value + at, "total", 5) == 0)
				return true;
		}
	}
	return false;
}

static int64
weigh(Match match)
{
	if (match.terms < 3 || !match.is_large)
		return 0;
	return (match.may_cancel ? 2 : match.terms) + match.digits;
}

/* Is the only sum the 3 of a column that numbers its rows? */
static bool
counts_to_three(const Tally *tally, Match match)
{
	for (int i = 0; match.sums == 1 && tally->rows == 2 && i < tally->width; i++)
	{
		const Column *column = &tally->columns[i];

		if (column->sort == SORT_NUMBER && column->digits == 3 && column->sum.value[0] == 3)
			return true;
	}
	return false;
}

/* Judge a line that adds up. */
static Verdict
judge_totals(const Tally *tally, Match match)
{
	int gaps = tally->gaps;
	int words = tally->counts[SORT_WORD];
	int others = tally->width - tally->counts[SORT_EMPTY] - match.sums;
	int odd = greatest_oddity(tally);
	int64 weight = weigh(match);
	bool is_unlikely = weight >= UNLIKELY_WEIGHT;
	bool is_conclusive = weight >= CONCLUSIVE_WEIGHT && match.digits >= 3;
	bool is_second = tally->level == 0 || tally->level == TOP_LEVEL || tally->has_totals;
	bool has_terms = match.terms > 1 || tally->has_totals;
	bool has_key = tally->columns[0].sort == SORT_NUMBER;

	/* Its label speaks for totals. */
	if (words <= 2 && (says_total(tally) || (has_terms && label_intrudes(tally))))
	{
		if (gaps > 0 || (has_terms && words == 1 && tally->counts[SORT_CODE] == 0))
			return LINE_IS_NO_ROW;
		if (has_terms || others == 1)
			return LINE_IN_DOUBT;
	}

	/* It has little but sums, and leaves out what rows have. */
	if (gaps > 0 && others <= gaps)
	{
		bool is_unlike_rows = odd > 0 || (others == 0 && gaps + match.sums > 2);

		if (is_conclusive || (has_terms && !has_key && (is_unlike_rows || tally->has_totals)))
			return LINE_IS_NO_ROW;
		if (is_unlikely || (!has_key && (has_terms || odd > 0) && !counts_to_three(tally, match)))
			return LINE_IN_DOUBT;
	}
	if (gaps > 0 && is_conclusive)
		return LINE_IN_DOUBT;
	if (gaps > 0 && others <= gaps + 1 && has_terms && (tally->first > 0 || odd > 1) &&
		!counts_to_three(tally, match))
		return LINE_IN_DOUBT;

	/* It looks like a row, so only a sum that chance would hardly give tells against it. */
	if (is_conclusive || (is_unlikely && others <= gaps + 1))
		return LINE_IN_DOUBT_AT_EDGE;
	if (match.terms < 2 || has_key || (!match.is_large && !tally->has_totals))
		return LINE_IS_ROW;
	if (others <= 1 && ((is_second && (odd > 0 || !match.may_cancel)) || odd > 1 ||
						(odd > 0 && match.digits >= 3)))
		return LINE_IN_DOUBT_AT_EDGE;
	return others == 2 && odd > 0 && (is_second || is_unlikely) ? LINE_IN_DOUBT_AT_EDGE :
																  LINE_IS_ROW;
}

/* Judge a line that has only words.  Those of units, or of another header, stand above numbers. */
static Verdict
judge_units(const Tally *tally, Setting setting)
{
	bool is_at_top = setting.is_first || setting.follows_break;
	const Field *last = NULL;
	bool is_varied = false; /* unlike a row of n/a */
	int intruders = 0;

	for (int i = 0; i < tally->width; i++)
	{
		const Field *field = &tally->fields[i];

		if (!intrudes(&tally->columns[i]))
			continue;
		is_varied |= last != NULL && (last->length != field->length ||
									  memcmp(last->value, field->value, field->length) != 0);
		last = field;
		intruders++;
	}
	if (intruders == 0)
		return LINE_IS_ROW;
	if (is_at_top && intruders == tally->counts[SORT_WORD] && tally->counts[SORT_EMPTY] > 0)
		return LINE_IS_NO_ROW;
	if ((is_at_top && (is_varied || tally->first > 0)) ||
		(setting.has_no_types && (is_varied || setting.is_first)))
		return LINE_IN_DOUBT;
	return oddity(tally, tally->first) > 1 ? LINE_IN_DOUBT_AT_EDGE : LINE_IS_ROW;
}

/* Judge a line that has one word or phrase and nothing else, as footers and headings do. */
static Verdict
judge_phrase(const Tally *tally, Setting setting)
{
	const Field *field = &tally->fields[tally->first];
	int longest = tally->columns[tally->first].longest;
	int odd = oddity(tally, tally->first);

	if (tally->follows_totals || (label_intrudes(tally) && has_space(field)))
		return LINE_IS_NO_ROW;
	if (label_intrudes(tally))
		return setting.has_no_types ? LINE_IN_DOUBT_AT_EDGE : LINE_IS_ROW;
	if (odd > 0 && odd + tally->gaps > 2)
		return LINE_IN_DOUBT;
	if (odd > 1 || (odd > 0 && (tally->width > 2 || field->length > longest + PHRASE_BYTES)) ||
		(tally->gaps > 1 && has_space(field) && field->length > longest))
		return LINE_IN_DOUBT_AT_EDGE;
	return LINE_IS_ROW;
}

/* Judge a line that has a label and figures that do not add up, such as an average or a count. */
static Verdict
judge_summary(const Tally *tally, Setting setting)
{
	int filled = tally->width - tally->counts[SORT_EMPTY];
	bool is_intruder = label_intrudes(tally);

	if (tally->counts[SORT_WORD] == 1 && tally->counts[SORT_CODE] == 0 &&
		(is_intruder || filled < tally->width) && says_total(tally))
	{
		if (is_intruder)
			return LINE_IS_NO_ROW;
		return tally->gaps > 0 ? LINE_IN_DOUBT : LINE_IN_DOUBT_AT_EDGE;
	}
	if (tally->gaps > 0 && (is_intruder || tally->follows_totals))
		return LINE_IN_DOUBT_AT_EDGE;
	if (tally->gaps > 0 && filled <= tally->gaps + 1 &&
		(has_misplaced_value(tally) ||
		 (oddity(tally, tally->first) > 1 && (tally->counts[SORT_WORD] == 1 || tally->gaps > 1))))
		return LINE_IN_DOUBT_AT_EDGE;
	if (is_intruder && filled == 2 && setting.has_no_types && !setting.is_first)
		return LINE_IN_DOUBT_AT_EDGE;
	return LINE_IS_ROW;
}

/* A shortcut for most rows: one amid others that has its key, a date or a code, and no gap. */
static bool
is_plainly_row(const Tally *tally, Setting setting)
{
	return tally->gaps == 0 && !setting.may_be_last && !setting.is_first &&
		   tally->columns[0].sort == SORT_NUMBER && tally->counts[SORT_CODE] > 0;
}

/* Judge the line in hand.  Unless it is a row, *resemblance is set to what it looks like. */
Verdict
tally_judge(Tally *tally, Setting setting, const char **resemblance)
{
	const int *counts = tally->counts;
	bool has_label = tally->first >= 0 && tally->columns[tally->first].sort == SORT_WORD;
	Verdict verdict = LINE_IS_ROW;
	Verdict other = LINE_IS_ROW;
	Match match = {0};

	if (is_plainly_row(tally, setting))
		return LINE_IS_ROW;
	if (counts[SORT_NUMBER] > 0 && (tally->gaps > 0 || setting.may_be_last || setting.is_first ||
									(counts[SORT_WORD] > 0 && counts[SORT_WORD] <= 2)))
		match = match_sums(tally);
	if (match.sums > 0)
	{
		verdict = judge_totals(tally, match);
		*resemblance = "a row of totals";
		if (verdict == LINE_IS_ROW && match.terms < 2)
			tally->level = -1;
	}
	else if (has_label && counts[SORT_NUMBER] + counts[SORT_CODE] == 0)
	{
		verdict = judge_units(tally, setting);
		*resemblance = counts[SORT_WORD] == tally->width ? "a header or units" : "units or a note";
	}
	if (tally->width > 1 && counts[SORT_EMPTY] == tally->width - 1 && counts[SORT_NUMBER] == 0)
		other = judge_phrase(tally, setting);
	else if (has_label && tally->width > 1)
		other = judge_summary(tally, setting);
	if (other <= verdict)
		return verdict;
	*resemblance = "a footer or a heading";
	return other;
}

/* Start the sums afresh, at the levels up to this one. */
static void
restart(Tally *tally, int highest)
{
	for (int level = 0; level <= Min(highest, TOP_LEVEL - 1); level++)
	{
		tally->rows_before[level] = tally->rows;
		for (int i = 0; i < tally->width; i++)
			tally->columns[i].before[level] = tally->columns[i].sum;
	}
}

static inline void
add_number(Sum *sum, const Column *column)
{
	if (column->sort != SORT_NUMBER)
		return;
	for (int mark = 0; mark < MARKS; mark++)
		sum->value[mark] += (double) (int64) column->digits * column->unit[mark];
	sum->terms += column->digits != 0;
}

/* Count the line in hand as a row. */
void
tally_add_row(Tally *tally)
{
	for (int i = 0; i < tally->width; i++)
	{
		Column *column = &tally->columns[i];
		const Field *field = &tally->fields[i];

		column->counts[column->sort]++;
		column->longest = Max(column->longest, field->length);
		add_number(&column->sum, column);
		column->has_negatives |= column->unit[0] < 0;
		if (!column->has_space && column->sort != SORT_NUMBER)
			column->has_space = has_space(field);
	}
	tally->rows++;
	tally->follows_totals = false;
	if (tally->level < 0)
		return;
	restart(tally, 0);
	tally->rows_before[TOP_LEVEL]++;
	for (Column *column = tally->columns; column < tally->columns + tally->width; column++)
		add_number(&column->before[TOP_LEVEL], column);
}

/* Note that the line in hand is no row. */
void
tally_add_other(Tally *tally)
{
	if (tally->level < 0)
		return;
	tally->has_totals = tally->follows_totals = true;
	restart(tally, Max(tally->level, 1));
}
