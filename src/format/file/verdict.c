/*
 * Telling the rows of a CSV file from totals, units and footers.
 *
 * A line is of totals if it holds the sums of the rows above it.  But 10, 20, 30 may be chance, so
 * the line gets points: for how rare its sums are, and for how unlike the rows it is, by its label
 * or by leaving empty what they all fill.  Units and footers are told by such differences alone.
 * Where the evidence falls short the verdict is doubt, which only the user can settle.
 */
#include "postgres.h"

#include "format/file/verdict.h"

/* With so many points a line that adds up is in doubt: as the first or last, or anywhere. */
#define POINTS_AT_EDGE 2
#define POINTS_ANYWHERE 3

/* How seldom chance gives the figures of a line.  The values are points. */
typedef enum Rarity
{
	SUM_SMALL = -1,	   /* 1, 2, 3 */
	SUM_ROUND = 0,	   /* 10, 20, 30 */
	SUM_UNCOMMON = 1,  /* 12, 7, 19 */
	SUM_UNLIKELY = 3,  /* 12, 15, 20, 47 */
	SUM_CONCLUSIVE = 5 /* more terms and digits than that */
} Rarity;

/* What the first value of a line is like.  The values are points. */
typedef enum Label
{
	LABEL_KEY = 0,	  /* a number, a date, or the likes of C and SKU12 among their kind */
	LABEL_NAME = 1,	  /* a word that is written as those of the rows are, or none at all */
	LABEL_ODD = 3,	  /* in another case, much longer, or the first with a space */
	LABEL_TELLING = 5 /* a word among numbers, or one with "total" in it */
} Label;

/* Is a word among numbers a cause for doubt, and not just a value that does not fit? */
static bool
is_wary(Setting setting)
{
	return setting.has_no_types || setting.has_odd_lines;
}

/* Is the field a word, in a column that mostly has numbers or dates? */
static bool
intrudes(const ProfiledColumn *column)
{
	int64 values = column->counts[SORT_NUMBER] + column->counts[SORT_CODE];

	return column->sort == SORT_WORD && values > 0 && values >= 2 * column->counts[SORT_WORD];
}

/* Does the line start with a word that intrudes, other than a key such as B2? */
static bool
label_intrudes(const Profile *profile)
{
	const Field *field = &profile->fields[profile->first];

	return intrudes(&profile->columns[profile->first]) &&
		   (field_has_space(field) ||
			strpbrk(pnstrdup(field->value, field->length), "0123456789") == NULL);
}

/* The word makes no line one of totals by itself, since it may be a name. */
static bool
says_total(const Profile *profile)
{
	for (int i = 0; i < profile->width; i++)
	{
		const Field *field = &profile->fields[i];

		for (int at = 0; profile->columns[i].sort == SORT_WORD && at + 5 <= field->length; at++)
		{
			if ((field->value[at] | 0x20) == 't' &&
				pg_strncasecmp(field->value + at, "total", 5) == 0)
				return true;
		}
	}
	return false;
}

/* Is the line's first value more than twice as long as any in its column? */
static bool
label_is_long(const Profile *profile)
{
	const ProfiledColumn *column = &profile->columns[profile->first];

	return column->sort != SORT_NUMBER && column->longest > 0 &&
		   profile->fields[profile->first].length > (2 * column->longest) + 1;
}

/* Is the line's first value a phrase, where the rows have short values or single words? */
static bool
label_is_phrase(const Profile *profile)
{
	const ProfiledColumn *column = &profile->columns[profile->first];

	return label_is_long(profile) ||
		   (column->sort == SORT_WORD && column->longest > 0 && !column->has_space &&
			field_has_space(&profile->fields[profile->first]));
}

static Label
rate_label(const Profile *profile)
{
	const Field *field = &profile->fields[profile->first];

	if (profile->counts[SORT_WORD] <= 2 && (says_total(profile) || label_intrudes(profile)))
		return LABEL_TELLING;
	if (profile->columns[profile->first].sort != SORT_WORD)
		return profile->first > 0 && profile->gaps > 0 ? LABEL_NAME : LABEL_KEY;
	if (label_is_phrase(profile) ||
		(profile->rows > 0 && (profile->label_shapes & field_shape(field)) == 0))
		return LABEL_ODD;
	if (field->length > 2 && !isdigit((uint8) field->value[field->length - 1]))
		return LABEL_NAME;
	return LABEL_KEY;
}

/* Has the line a number or a date where the rows have only words? */
static bool
has_misplaced_value(const Profile *profile)
{
	for (int i = 0; i < profile->width; i++)
	{
		const ProfiledColumn *column = &profile->columns[i];

		if ((column->sort == SORT_NUMBER || column->sort == SORT_CODE) && profile->rows > 0 &&
			column->counts[SORT_WORD] == profile->rows)
			return true;
	}
	return false;
}

/* Each term and each significant digit makes a sum rarer, unless terms of both signs can cancel. */
static Rarity
rate_sums(Match match)
{
	int64 weight = (match.may_cancel ? 2 : match.terms) + match.digits;

	/* The totals of a report without rows are zeros. */
	if (match.terms == 0)
		return SUM_UNCOMMON;
	if (!match.is_large)
		return SUM_SMALL;
	if (!match.is_irregular)
		return SUM_ROUND;
	if (match.terms == 1 || weight < 5)
		return SUM_UNCOMMON;
	return match.terms > 2 && match.digits > 2 && weight >= 8 ? SUM_CONCLUSIVE : SUM_UNLIKELY;
}

/* Is a line that adds up so unlike the rows that it can be set aside without asking? */
static bool
is_surely_totals(const Profile *profile, Match match, Label label)
{
	bool has_terms = match.terms > 1 || profile->has_totals;
	bool has_only_sums = profile->counts[SORT_EMPTY] + match.sums == profile->width;

	if (label == LABEL_TELLING)
		return profile->gaps > 0 ||
			   (has_terms && profile->counts[SORT_WORD] == 1 && profile->counts[SORT_CODE] == 0);

	/* Otherwise it must leave out more than it has beside its sums. */
	if (match.others >= profile->gaps)
		return false;
	if (rate_sums(match) == SUM_CONCLUSIVE)
		return true;
	return has_terms && profile->columns[0].sort != SORT_NUMBER &&
		   (label_is_phrase(profile) || profile->has_totals ||
			(has_only_sums && profile->gaps + match.sums > 2));
}

/* Amid the rows there are many chances to add up, so it takes a mark on the line or a longer sum.
 */
static bool
may_be_subtotals(const Profile *profile, Setting setting, Match match, Label label)
{
	if (match.sums == 0 || match.terms < 2)
		return false;
	if (profile->gaps > 0 || (label >= LABEL_ODD && match.others == 0))
		return true;
	if (label < LABEL_NAME || match.may_cancel)
		return false;
	return match.terms > 2 || (setting.has_odd_lines && match.is_irregular && match.others == 0);
}

/* Judge a line that has sums or averages. */
static Verdict
judge_totals(const Profile *profile, Setting setting, Match match)
{
	Label label = rate_label(profile);
	int points = (int) rate_sums(match) + (int) label;
	bool has_key = profile->columns[0].sort == SORT_NUMBER;
	bool is_second = profile->level == 0 || profile->level == TOP_LEVEL || profile->has_totals;

	if (match.sums > 0 && is_surely_totals(profile, match, label))
		return LINE_IS_NO_ROW;

	/* Values that are neither label nor sum speak for a row, the more if they outnumber the sums.
	 */
	if (match.others > 0 || has_key)
		points -=
			match.terms < 2 || match.others + has_key > 2 * (match.sums + match.averages) ? 3 : 2;
	if (profile->gaps > 0 || has_misplaced_value(profile))
		points += profile->gaps == 1 ? 2 : 3;

	/* Totals seldom stand above their rows. */
	if (setting.is_first && profile->rows > 0)
		points--;

	/* A file that has had a line that adds up, or is said to have totals, is likely a report. */
	if (match.is_large && !has_key &&
		((is_second && match.terms > 1 && !match.may_cancel) ||
		 (setting.has_odd_lines && label >= LABEL_NAME && !setting.is_first)))
		points += 2;

	if (points >= POINTS_ANYWHERE &&
		(label == LABEL_TELLING || may_be_subtotals(profile, setting, match, label)))
		return LINE_IN_DOUBT;
	return points >= POINTS_AT_EDGE ? LINE_IN_DOUBT_AT_EDGE : LINE_IS_ROW;
}

/* Judge a line whose words stand above numbers, as those of units or of another header do. */
static Verdict
judge_units(const Profile *profile, Setting setting)
{
	bool is_at_top = setting.is_first || setting.follows_break;
	const Field *last = NULL;
	bool is_varied = false; /* unlike a row of n/a */
	int intruders = 0;

	for (int i = 0; i < profile->width; i++)
	{
		const Field *field = &profile->fields[i];

		if (!intrudes(&profile->columns[i]))
			continue;
		is_varied |= last != NULL && (last->length != field->length ||
									  memcmp(last->value, field->value, field->length) != 0);
		last = field;
		intruders++;
	}
	if (intruders == 0)
		return LINE_IS_ROW;

	/* A unit can have a number in it, as 1000 t has. */
	if (profile->counts[SORT_NUMBER] > 0)
		return is_wary(setting) ? LINE_IN_DOUBT : LINE_IS_ROW;
	if (is_at_top && intruders == profile->counts[SORT_WORD] && profile->counts[SORT_EMPTY] > 0)
		return LINE_IS_NO_ROW;

	/* Where types are known, a word or a whole line that does not fit is rescued and reported. */
	if (!is_wary(setting) && (intruders == 1 || intruders == profile->counts[SORT_WORD]))
		return LINE_IS_ROW;
	if ((is_at_top && (is_varied || profile->first > 0)) ||
		(is_wary(setting) && (is_varied || setting.is_first)))
		return LINE_IN_DOUBT;
	return is_wary(setting) && label_is_long(profile) ? LINE_IN_DOUBT_AT_EDGE : LINE_IS_ROW;
}

/* Judge a line that has one word or phrase and nothing else, as footers and headings do. */
static Verdict
judge_phrase(const Profile *profile, Setting setting)
{
	const Field *field = &profile->fields[profile->first];
	bool has_space = field_has_space(field);

	if (profile->follows_totals || (label_intrudes(profile) && has_space))
		return LINE_IS_NO_ROW;
	if (label_intrudes(profile))
		return is_wary(setting) ? LINE_IN_DOUBT_AT_EDGE : LINE_IS_ROW;

	/* Otherwise it may be a row that has only its key, unless it is unlike the other keys. */
	if (label_is_phrase(profile) && profile->gaps > 1)
		return LINE_IN_DOUBT;
	if (label_is_long(profile) || (profile->width > 2 && rate_label(profile) >= LABEL_ODD) ||
		(profile->gaps > 1 && has_space))
		return LINE_IN_DOUBT_AT_EDGE;
	return LINE_IS_ROW;
}

/* Judge a line that has a label and figures that need not add up, such as a count. */
static Verdict
judge_summary(const Profile *profile, Setting setting)
{
	int filled = profile->width - profile->counts[SORT_EMPTY];
	bool is_intruder = label_intrudes(profile);

	if (profile->counts[SORT_WORD] == 1 && profile->counts[SORT_CODE] == 0 &&
		(is_intruder || filled < profile->width || profile->rows == 0) && says_total(profile))
	{
		if (is_intruder)
			return LINE_IS_NO_ROW;
		return profile->gaps > 0 ? LINE_IN_DOUBT : LINE_IN_DOUBT_AT_EDGE;
	}
	if (profile->gaps > 0 &&
		(is_intruder || profile->follows_totals || profile_is_outweighed(profile)))
		return LINE_IN_DOUBT_AT_EDGE;
	if (profile->gaps > 0 && filled <= profile->gaps + 1 &&
		(has_misplaced_value(profile) || label_is_long(profile)))
		return LINE_IN_DOUBT_AT_EDGE;
	if (is_intruder && filled == 2 && is_wary(setting) && !setting.is_first)
		return LINE_IN_DOUBT_AT_EDGE;
	return LINE_IS_ROW;
}

/* Judge the line in hand.  Unless it is a row, *resemblance is set to what it looks like. */
Verdict
verdict_of_line(Profile *profile, Setting setting, const char **resemblance)
{
	const int *counts = profile->counts;
	bool has_label = profile->first >= 0 && profile->columns[profile->first].sort == SORT_WORD;
	bool is_at_edge = setting.may_be_last || setting.is_first;
	Verdict verdict = LINE_IS_ROW;
	Verdict other = LINE_IS_ROW;
	Match match = {0};

	/* Most rows are amid others, and have their key and no gap. */
	if (profile->first < 0 ||
		(profile->gaps == 0 && !is_at_edge && profile->columns[0].sort == SORT_NUMBER &&
		 (counts[SORT_CODE] > 0 || counts[SORT_WORD] == 0)))
		return LINE_IS_ROW;
	if (counts[SORT_NUMBER] > 0 &&
		(profile->gaps > 0 || is_at_edge || (counts[SORT_WORD] > 0 && counts[SORT_WORD] <= 2)))
		match = profile_match(profile, is_at_edge);
	if (match.sums + match.averages > 0)
	{
		verdict = judge_totals(profile, setting, match);
		*resemblance = match.sums > 0 ? "a row of totals" : "a row of averages";
	}
	else if ((has_label && counts[SORT_NUMBER] + counts[SORT_CODE] == 0) ||
			 (setting.is_first && profile->first > 0 && profile->gaps > 0))
	{
		verdict = judge_units(profile, setting);
		*resemblance =
			counts[SORT_WORD] == profile->width ? "a header or units" : "units or a note";
	}
	if (profile->width > 1 && counts[SORT_EMPTY] == profile->width - 1 && counts[SORT_NUMBER] == 0)
		other = judge_phrase(profile, setting);
	else if (has_label && profile->width > 1)
		other = judge_summary(profile, setting);
	if (other <= verdict)
		return verdict;
	*resemblance = counts[SORT_NUMBER] > 0 ? "totals or a footer" : "a footer or a heading";
	return other;
}
