/*
 * Telling the rows of a CSV file from totals, units and footers.
 *
 * A profile keeps running figures for each column.  A line is read, compared with them,
 * and then added as a row or as something else.  It gets points for each sign that it is no row: it
 * holds the sums of the rows, it leaves empty what they all fill, or its label is unlike theirs.
 * Values such as any row has take points away.  One point is chance, as in 10, 20, 30.  More are
 * doubt, which only the user can settle, unless the line both adds up and is marked as totals.
 *
 * Units have a rule of their own: they are words where the rows have numbers.
 */
#include "postgres.h"

#include <math.h>

#include "datatype/timestamp.h"

#include "format/csv/verdict.h"
#include "format/value/number.h"

#define LEVELS 4 /* a sum runs from the last totals of one of so many ranks, or from the top */
#define MARKS 2	 /* each number is read with a decimal point, and with a decimal comma */

#define MAX_DIGITS 18
#define MAX_DURATION_BYTES 12
#define MAX_SIGN_BYTES 6   /* before the first digit: a minus, a currency sign and spaces */
#define MAX_UNIT_BYTES 3   /* after a space, as in 12 EUR */
#define MAX_ROUNDING 0.005 /* of a sum */

#define POINTS_OF_DOUBT 2

/* How seldom chance gives the figures of a line.  The values are points. */
typedef enum Rarity
{
	SUM_NONE = 0,
	SUM_ROUND = 1,	  /* 1, 2, 3; or 10, 20, 30; or a series such as 5, 10, 15 */
	SUM_UNCOMMON = 2, /* 12, 7, 19 */
	SUM_UNLIKELY = 3  /* 12, 15, 20, 47 */
} Rarity;

/* What the first value of a line is like.  The values are points. */
typedef enum Label
{
	LABEL_KEY = -1,		/* a number, a date, or the likes of C and SKU12 among their kind */
	LABEL_NAME = 0,		/* a word that is written as those of the rows are, or none at all */
	LABEL_ODD = 1,		/* in another case, much longer, or the first with a space */
	LABEL_OF_TOTALS = 2 /* a word among numbers, or one with "total" in it */
} Label;

typedef enum ValueClass
{
	CLASS_EMPTY,
	CLASS_WORD,
	CLASS_NUMBER,
	CLASS_CODE, /* starts like a number but is none, as a date does */
	CLASS_COUNT
} ValueClass;

typedef struct Sum
{
	double value[MARKS];
	int64 terms; /* other than zero */
} Sum;

typedef struct Column
{
	/* Of the current line. */
	ValueClass value_class;
	uint64 digits;
	double unit[MARKS]; /* what its last digit counts, with its sign */

	/* Of the rows so far. */
	int64 counts[CLASS_COUNT];
	int longest;
	int shapes; /* of its words */
	bool has_space;
	bool has_negatives;
	uint64 last_digits;
	Sum sum;
	Sum before[LEVELS]; /* the sum when each level restarted */
} Column;

struct Profile
{
	int width;
	Column *columns;
	int64 rows;
	int64 rows_before[LEVELS];
	int64 bare_rows; /* with a single value */
	bool has_totals;
	bool follows_totals; /* no row has come since */

	/* Of the current line. */
	const Field *fields;
	int counts[CLASS_COUNT];
	int gaps;  /* empty fields that every row has filled */
	int first; /* the first field that is not empty, or -1 */
	int level; /* at which it adds up, or -1 */
};

/* How well the current line adds up. */
typedef struct Match
{
	int sums;
	int shares;	 /* averages, or halves of a sum that has taken in subtotals */
	int others;	 /* values that are neither, apart from a label, zeros below zeros, and dashes */
	int64 terms; /* no more than 2 if they can cancel, since such sums come about often */
	Rarity rarity;
	bool is_large; /* a figure has several digits */
} Match;

Profile *
profile_create(int width)
{
	Profile *self = palloc0(sizeof(Profile));

	self->width = width;
	self->columns = palloc0(sizeof(Column) * width);
	return self;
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

/* Read a length of time such as 7:30 or 7:30:15, as a count of the largest unit that divides it. */
static ValueClass
read_duration(const Field *field, Column *column)
{
	int length;
	const char *text = field_trimmed(field, &length);
	int64 seconds = 0;
	int64 part = 0;
	int unit = SECS_PER_HOUR;

	for (int i = *text == '-'; i < length; i++)
	{
		if (text[i] == ':' && (length - i == 3 || length - i == 6))
		{
			seconds += part * unit;
			part = 0;
			unit /= SECS_PER_MINUTE;
		}
		else if (text[i] >= '0' && text[i] <= '9' && length <= MAX_DURATION_BYTES)
			part = (part * 10) + (text[i] - '0');
		else
			return CLASS_CODE;
	}
	seconds += part * unit;
	unit = SECS_PER_HOUR;
	while (seconds % unit != 0)
		unit /= SECS_PER_MINUTE;
	column->digits = seconds / unit;
	column->unit[0] = column->unit[1] = *text == '-' ? -unit : unit;
	return CLASS_NUMBER;
}

/*
 * Classify a field, and note any number in the column.  That is only compared with sums, so this is
 * laxer and faster than number.c.
 */
static inline ValueClass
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
		return CLASS_EMPTY;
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
			/* Letters may be a currency before the digits, or a short unit after a space. */
			if (count == 0 && !has_currency_in_front(field))
				return CLASS_WORD;
			if (count == 0)
				continue;
			if (field->value[i - 1] != ' ' || length - i > MAX_UNIT_BYTES)
				return CLASS_CODE;
			break;
		}
		else if (c == '-' && count > 0 && i + 1 < length)
			return CLASS_CODE;
		else if (c == '-' || c == '(' || (c == 0x88 && count == 0)) /* the last is within U+2212 */
			sign = -1;
		else if (count == 0 && i >= MAX_SIGN_BYTES && c != ' ')
			return CLASS_WORD;
	}
	if (count == 0)
		return field_is_blank(field) ? CLASS_EMPTY : CLASS_WORD;
	if (count > MAX_DIGITS)
		return CLASS_CODE;
	column->digits = digits;
	column->unit[0] = sign * units[point < 0 ? 0 : count - point];
	column->unit[1] = sign * units[comma < 0 ? 0 : count - comma];
	return CLASS_NUMBER;
}

/*
 * Make a record the current line.  It has at least the profile's width, and its fields' kinds are
 * set.  Returns false if it is empty, starts with a number, or has a date or the like: as the first
 * line of a file, it is then taken for a row without being compared with others.
 */
bool
profile_read(Profile *self, const Record *record)
{
	self->fields = record->fields;
	self->gaps = 0;
	self->level = self->first = -1;
	memset(self->counts, 0, sizeof(self->counts));
	for (int i = self->width - 1; i >= 0; i--)
	{
		Column *column = &self->columns[i];
		ValueClass value_class = column->value_class = read_field(&record->fields[i], column);

		self->counts[value_class]++;
		if (value_class != CLASS_EMPTY)
			self->first = i;
		else if (column->counts[CLASS_EMPTY] == 0 && self->rows > 0)
			self->gaps++;
	}
	return self->first >= 0 && self->counts[CLASS_CODE] == 0 &&
		   self->columns[0].value_class != CLASS_NUMBER;
}

static inline bool
has_space(const Field *field)
{
	int length;
	const char *text = field_trimmed(field, &length);

	return memchr(text, ' ', length) != NULL;
}

/* A bit for how a word starts and ends: with a capital, a digit or neither. */
static inline int
shape_of(const Field *field)
{
	char first = field->value[0];
	char last = field->value[field->length - 1];

	return 1 << ((first >= 'A' && first <= 'Z') + (2 * (last >= 'A' && last <= 'Z')) +
				 (4 * (last >= '0' && last <= '9')));
}

/* Count the current line as a row. */
void
profile_add_row(Profile *self)
{
	for (int i = 0; i < self->width; i++)
	{
		Column *column = &self->columns[i];
		const Field *field = &self->fields[i];

		column->counts[column->value_class]++;
		column->longest = Max(column->longest, field->length);
		if (column->value_class == CLASS_NUMBER)
		{
			for (int mark = 0; mark < MARKS; mark++)
				column->sum.value[mark] += (double) (int64) column->digits * column->unit[mark];
			column->sum.terms += column->digits != 0;
			column->last_digits = column->digits;
			column->has_negatives |= column->unit[0] < 0;
		}
		else if (column->value_class == CLASS_WORD)
		{
			column->shapes |= shape_of(field);
			column->has_space = column->has_space || has_space(field);
		}
	}
	self->rows++;
	self->bare_rows += self->counts[CLASS_EMPTY] == self->width - 1;
	self->follows_totals = false;
}

/* Note that the current line is no row.  After totals, the sums up to their level start afresh. */
void
profile_add_other(Profile *self)
{
	/* The highest level never restarts, so that it can match a grand total. */
	for (int level = 0; level <= Min(self->level, LEVELS - 2); level++)
	{
		self->has_totals = self->follows_totals = true;
		self->rows_before[level] = self->rows;
		for (int i = 0; i < self->width; i++)
			self->columns[i].before[level] = self->columns[i].sum;
	}
}

/*
 * Is the column's number, under either mark, the sum of the rows since a level restarted, divided
 * by a count?  It may be off by so many roundings of its last decimal, since a spreadsheet computes
 * with its exact values, and rounds each only to write it.
 */
static inline bool
is_quotient(const Column *column, int level, int64 count, int64 roundings)
{
	for (int mark = 0; mark < MARKS; mark++)
	{
		double unit = column->unit[mark];
		double sum = column->sum.value[mark] - column->before[level].value[mark];
		double error = fabs(((double) (int64) column->digits * unit * (double) count) - sum);
		double rounding = fabs(unit) < 1 ? fabs(unit) * (double) roundings / 2 : 0;

		/* The first two terms allow for the error of summing in floating point. */
		if (error <= 1e-9 + (1e-12 * fabs(column->sum.value[mark])) +
						 Min(rounding, fabs(sum) * MAX_ROUNDING))
			return true;
	}
	return false;
}

/* Raise the match's rarity for a figure that adds up.  More terms and digits make it rarer. */
static void
rate_figure(Match *match, const Column *column, int64 terms)
{
	Rarity rarity = SUM_UNLIKELY;
	int digits = 0;

	for (uint64 rest = column->digits; rest > 0; rest /= 10)
		digits += digits > 0 || rest % 10 != 0;
	if (column->digits < 10 ||
		(terms <= 2 && (digits == 1 || column->digits * 2 == column->last_digits * 3)))
		rarity = SUM_ROUND;
	else if (match->rarity < SUM_UNCOMMON && (terms == 1 || terms + digits < 5))
		rarity = SUM_UNCOMMON;
	match->rarity = Max(match->rarity, rarity);
	match->terms = Max(match->terms, column->has_negatives ? Min(terms, 2) : terms);
	match->is_large |= column->digits >= 10;
}

/* Compare each number of the current line with its column's sum since a level restarted. */
static Match
match_level(const Profile *self, int level, bool takes_shares)
{
	int64 rows = self->rows - self->rows_before[level];
	Match match = {0};

	for (int i = self->first; i < self->width; i++)
	{
		const Column *column = &self->columns[i];
		int64 terms = column->sum.terms - column->before[level].terms;

		if (column->value_class != CLASS_NUMBER)
			match.others += i > self->first && column->value_class != CLASS_EMPTY &&
							!(self->fields[i].length <= 3 && field_is(&self->fields[i], "-"));
		else if (self->rows == 0 && column->digits == 0)
		{
			/* The totals of a report without rows are zeros. */
			match.sums++;
			match.rarity = SUM_UNCOMMON;
		}
		else if (terms == 0)
			match.others += column->digits != 0;
		else if (is_quotient(column, level, 1, terms > 1 ? terms : 0))
		{
			match.sums++;
			rate_figure(&match, column, terms);
		}
		else if (takes_shares && rows > 1 && column->digits != column->last_digits &&
				 (is_quotient(column, level, rows, rows) ||
				  (terms >= 6 && is_quotient(column, level, 2, terms))))
		{
			/* Many terms make an average no rarer. */
			match.shares++;
			rate_figure(&match, column, is_quotient(column, level, rows, rows) ? 2 : terms / 2);
		}
		else
			match.others++;
	}
	return match;
}

/* Find the level at which most of the line's numbers are sums, and of those the lowest. */
static Match
find_match(Profile *self, bool takes_shares)
{
	Match best = {0};

	for (int level = 0; level < LEVELS; level++)
	{
		Match match;

		/* A level that restarted together with the one below it has the same sums. */
		if (level > 0 && self->rows_before[level] == self->rows_before[level - 1])
			continue;
		match = match_level(self, level, takes_shares);
		if (match.sums > best.sums)
			self->level = level;
		if (level == 0 || match.sums > best.sums || (best.sums == 0 && match.shares > best.shares))
			best = match;
	}
	return best;
}

/* Is the field a word, in a column that mostly has numbers or dates? */
static bool
is_stray_word(const Column *column)
{
	int64 values = column->counts[CLASS_NUMBER] + column->counts[CLASS_CODE];

	return column->value_class == CLASS_WORD && values > 0 &&
		   values >= 2 * column->counts[CLASS_WORD];
}

/* Does the line start with a stray word, other than a key such as B2? */
static bool
label_is_stray(const Profile *self)
{
	const Field *field = &self->fields[self->first];

	return is_stray_word(&self->columns[self->first]) &&
		   (has_space(field) ||
			strpbrk(pnstrdup(field->value, field->length), "0123456789") == NULL);
}

/* Has the line "total" in a word?  That alone does not make it totals, since it may be a name. */
static bool
says_total(const Profile *self)
{
	for (int i = 0; i < self->width; i++)
	{
		const Field *field = &self->fields[i];

		if (self->columns[i].value_class == CLASS_WORD &&
			strcasestr(pnstrdup(field->value, field->length), "total") != NULL)
			return true;
	}
	return false;
}

/* Is the line's first value more than twice as long as any in its column? */
static bool
label_is_long(const Profile *self)
{
	int longest = self->columns[self->first].longest;

	return longest > 0 && self->fields[self->first].length > (2 * longest) + 1;
}

/* Compare the line's first value with those above it in its column. */
static Label
rate_label(const Profile *self)
{
	const Field *field = &self->fields[self->first];
	const Column *column = &self->columns[self->first];

	if (self->counts[CLASS_WORD] <= 2 && (says_total(self) || label_is_stray(self)))
		return LABEL_OF_TOTALS;
	if (column->value_class == CLASS_NUMBER)
		return self->first > 0 && self->gaps > 0 ? LABEL_NAME : LABEL_KEY;
	if (label_is_long(self))
		return LABEL_ODD;
	if (column->value_class == CLASS_CODE)
		return LABEL_KEY;
	if (self->rows > 0 &&
		((column->shapes & shape_of(field)) == 0 || (!column->has_space && has_space(field))))
		return LABEL_ODD;
	if (field->length > 2 && !isdigit((uint8) field->value[field->length - 1]))
		return LABEL_NAME;
	return LABEL_KEY;
}

/* Has the line a figure where the rows have only words, or one as large as many rows together? */
static bool
has_misplaced_figure(const Profile *self)
{
	for (const Column *column = self->columns; column < self->columns + self->width; column++)
	{
		int mark = fabs(column->unit[1]) < 1; /* the comma, if that gives it a fraction */

		if ((column->value_class == CLASS_NUMBER || column->value_class == CLASS_CODE) &&
			self->rows > 0 && column->counts[CLASS_WORD] == self->rows)
			return true;
		if (column->value_class == CLASS_NUMBER && self->level < 0 && column->sum.terms > 3 &&
			!column->has_negatives &&
			(double) column->digits * column->unit[mark] >= column->sum.value[mark])
			return true;
	}
	return false;
}

/* Is a line that adds up so unlike the rows that it can be set aside without asking? */
static bool
is_surely_totals(const Profile *self, Match match, Label label)
{
	bool has_terms = match.terms > 1 || self->has_totals;

	if (label == LABEL_OF_TOTALS)
		return self->gaps > 0 || (has_terms && match.others == 0);

	/* Otherwise it must leave out more than it has beside its sums. */
	if (!has_terms || self->gaps <= match.others || self->columns[0].value_class == CLASS_NUMBER)
		return false;
	return self->has_totals || (match.rarity == SUM_UNLIKELY && match.terms > 2) ||
		   (label == LABEL_ODD && (match.is_large || label_is_long(self))) ||
		   (self->counts[CLASS_WORD] + match.others == 0 && self->gaps + match.sums > 2);
}

/* Judge a line that has sums, or shares of sums. */
static Verdict
judge_totals(const Profile *self, LineContext context, Match match)
{
	Label label = rate_label(self);
	bool is_report = self->has_totals || context.has_odd_lines;
	int points = (int) match.rarity + (int) label;

	if (match.sums > 0 && is_surely_totals(self, match, label))
		return LINE_IS_NO_ROW;
	if (self->gaps > 0 || has_misplaced_figure(self))
		points += match.is_large && self->columns[0].value_class != CLASS_NUMBER ? 2 : 1;

	/* Other values speak for a row, the more so if they outnumber the sums. */
	if (match.others > 0)
		points -= match.terms < 2 || match.others > 2 * (match.sums + match.shares) ? 2 : 1;

	/* Totals seldom stand above their rows, and are likelier in a file known to have some. */
	if (context.is_first && self->rows > 0)
		points--;
	else if (match.is_large && is_report)
		points++;
	if (points < POINTS_OF_DOUBT)
		return LINE_IS_ROW;

	/* Amid the rows there are many chances to add up, so it takes a mark or a further point. */
	if (match.sums > 0 &&
		(label == LABEL_OF_TOTALS || (label == LABEL_ODD && match.is_large && match.terms > 1) ||
		 (points > POINTS_OF_DOUBT && match.terms > (self->gaps > 0 || is_report ? 1 : 2))))
		return LINE_IN_DOUBT;
	return LINE_IN_DOUBT_AT_EDGE;
}

/* Judge a line whose words may stand above numbers, as those of units or of another header do. */
static Verdict
judge_units(const Profile *self, LineContext context)
{
	bool is_at_top = context.is_first || context.follows_break;
	const Field *last = NULL;
	bool is_varied = false; /* unlike a row of n/a */
	int strays = 0;

	for (int i = 0; i < self->width; i++)
	{
		const Field *field = &self->fields[i];

		if (!is_stray_word(&self->columns[i]))
			continue;
		is_varied |= last != NULL && (last->length != field->length ||
									  memcmp(last->value, field->value, field->length) != 0);
		last = field;
		strays++;
	}
	if (strays == 0)
		return LINE_IS_ROW;
	if (is_at_top && self->counts[CLASS_EMPTY] > 0 &&
		self->counts[CLASS_EMPTY] + strays == self->width)
		return LINE_IS_NO_ROW;
	if (context.doubts_words)
		return is_varied || context.is_first ? LINE_IN_DOUBT : LINE_IS_ROW;

	/* Where types are known, a word or a whole line that does not fit is rescued and reported. */
	return is_at_top && is_varied && strays < self->counts[CLASS_WORD] ? LINE_IN_DOUBT :
																		 LINE_IS_ROW;
}

/* Judge a line that has one word or phrase and nothing else, as footers and headings do. */
static Verdict
judge_phrase(const Profile *self)
{
	bool is_phrase = has_space(&self->fields[self->first]);
	Label label = rate_label(self);
	bool is_odd = label == LABEL_ODD || label == LABEL_OF_TOTALS;

	if (self->follows_totals || (is_phrase && label_is_stray(self)))
		return LINE_IS_NO_ROW;

	/* The line may be a row that has only its key, unless that is unlike the other keys. */
	if ((self->bare_rows > 0 && !is_odd) ||
		(self->width == 2 && label != LABEL_OF_TOTALS && !label_is_long(self)))
		return LINE_IS_ROW;
	if (is_phrase && is_odd && self->gaps > 1)
		return LINE_IN_DOUBT;
	return is_phrase || is_odd ? LINE_IN_DOUBT_AT_EDGE : LINE_IS_ROW;
}

/* Judge a line that has a label and figures that need not add up, such as a count. */
static Verdict
judge_summary(const Profile *self, LineContext context)
{
	int values = self->width - self->counts[CLASS_EMPTY] - 1; /* beside the label */
	bool is_stray = label_is_stray(self);

	if (self->counts[CLASS_WORD] == 1 && self->counts[CLASS_CODE] == 0 && values > 0 &&
		(is_stray || self->counts[CLASS_EMPTY] > 0 || self->rows == 0) && says_total(self))
	{
		if (is_stray)
			return LINE_IS_NO_ROW;
		return self->gaps > 0 ? LINE_IN_DOUBT : LINE_IN_DOUBT_AT_EDGE;
	}
	if (self->gaps > 0 && (is_stray || self->follows_totals || has_misplaced_figure(self) ||
						   (values <= self->gaps && label_is_long(self))))
		return LINE_IN_DOUBT_AT_EDGE;
	if (is_stray && context.doubts_words && (values <= 1 || label_is_long(self)))
		return LINE_IN_DOUBT_AT_EDGE;
	return LINE_IS_ROW;
}

/* Judge the current line.  Unless it is a row, *resemblance is set to what it looks like. */
Verdict
profile_judge(Profile *self, LineContext context, const char **resemblance)
{
	const int *counts = self->counts;
	bool has_label = self->first >= 0 && self->columns[self->first].value_class == CLASS_WORD;
	Verdict verdict = LINE_IS_ROW;
	Verdict footer = LINE_IS_ROW;
	Match match = {0};

	/* Most rows are amid others, and have their key and no gap. */
	if (self->first < 0 ||
		(self->gaps == 0 && !context.is_at_edge && self->columns[0].value_class == CLASS_NUMBER &&
		 (counts[CLASS_CODE] > 0 || counts[CLASS_WORD] == 0)))
		return LINE_IS_ROW;
	if (counts[CLASS_NUMBER] > 0 && (self->gaps > 0 || context.is_at_edge ||
									 (counts[CLASS_WORD] > 0 && counts[CLASS_WORD] <= 2)))
		match = find_match(self, context.is_at_edge);
	if (match.sums + match.shares > 0)
	{
		verdict = judge_totals(self, context, match);
		*resemblance = match.sums > 0 ? "a row of totals" : "a row of totals or averages";
	}
	else if ((has_label && counts[CLASS_NUMBER] + counts[CLASS_CODE] == 0) ||
			 (context.is_first && self->first > 0 && self->gaps > 0))
	{
		verdict = judge_units(self, context);
		*resemblance = counts[CLASS_WORD] == self->width ? "a header or units" : "units or a note";
	}
	if (self->width > 1 && counts[CLASS_EMPTY] == self->width - 1 && counts[CLASS_NUMBER] == 0)
		footer = judge_phrase(self);
	else if (has_label)
		footer = judge_summary(self, context);

	/* The verdict with more evidence against a row wins. */
	if (footer <= verdict)
		return verdict;
	*resemblance = counts[CLASS_NUMBER] > 0 ? "totals or a footer" : "a footer or a heading";
	return footer;
}
