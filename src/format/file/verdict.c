/*
 * Telling the rows of a CSV file from totals, units and footers.
 *
 * A line is of totals if it holds the sums of the rows above it.  But 10, 20, 30 may be chance, so
 * the line must also differ from those rows: by leaving empty what they all fill, or by a label
 * unlike their values.  Units and footers are told by such differences alone.  Where the evidence
 * falls short the verdict is doubt, which only the user can settle.
 */
#include "postgres.h"

#include "format/file/verdict.h"

#define PHRASE_BYTES 8 /* by which a footer is longer than any value above it */

/* The terms and the significant digits of a sum add up to its weight as evidence. */
#define UNLIKELY_WEIGHT 5
#define CONCLUSIVE_WEIGHT 8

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

/* Does the line start with a word that is written as no row's is, as Summe below nuts or A1? */
static bool
label_stands_out(const Profile *profile)
{
	return profile->columns[profile->first].sort == SORT_WORD &&
		   (profile->label_shapes & field_shape(&profile->fields[profile->first])) == 0;
}

/* Does the line start with a word that could name totals, unlike the keys C and SKU12? */
static bool
label_is_wordy(const Profile *profile)
{
	const Field *field = &profile->fields[profile->first];

	return profile->columns[profile->first].sort == SORT_WORD && field->length > 2 &&
		   !isdigit((uint8) field->value[field->length - 1]);
}

/* How unlike its column's values a field is, from 0 to 3: by having a space, and by its length. */
static int
oddity(const Profile *profile, int position)
{
	const ProfiledColumn *column = &profile->columns[position];
	const Field *field = &profile->fields[position];

	if (column->sort == SORT_EMPTY || column->sort == SORT_NUMBER || column->longest == 0)
		return 0;
	return (!column->has_space && field_has_space(field)) +
		   (field->length > (2 * column->longest) + 1) +
		   (field->length > (4 * column->longest) + 1);
}

static int
greatest_oddity(const Profile *profile)
{
	int greatest = 0;

	for (int i = 0; i < profile->width; i++)
		greatest = Max(greatest, oddity(profile, i));
	return greatest;
}

/* Has the line a number or a date where the rows have only words? */
static bool
has_misplaced_value(const Profile *profile)
{
	for (const ProfiledColumn *column = profile->columns;
		 column < profile->columns + profile->width; column++)
	{
		if ((column->sort == SORT_NUMBER || column->sort == SORT_CODE) &&
			column->counts[SORT_WORD] == profile->rows)
			return true;
	}
	return false;
}

/* The word makes no line one of totals by itself, since it may be a name.  It only tips the scale.
 */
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

/* Small numbers, and two terms, add up by chance all the time. */
static int64
weigh(Match match)
{
	if (match.terms < 3 || !match.is_large)
		return 0;
	return (match.may_cancel ? 2 : match.terms) + match.digits;
}

/* Is the only sum the 3 of a column that numbers its rows?  That comes before any empty field. */
static bool
counts_to_three(const Profile *profile, Match match)
{
	if (match.sums != 1 || profile->rows != 2)
		return false;
	for (int i = 0; i < profile->width && profile->columns[i].sort != SORT_EMPTY; i++)
	{
		const ProfiledColumn *column = &profile->columns[i];

		if (column->sort == SORT_NUMBER && column->digits == 3 && column->sum.value[0] == 3)
			return true;
	}
	return false;
}

/* Does the line leave empty a field that half of the rows fill? */
static bool
omits_usual_value(const Profile *profile)
{
	for (const ProfiledColumn *column = profile->columns;
		 column < profile->columns + profile->width; column++)
	{
		if (column->sort == SORT_EMPTY && column->counts[SORT_EMPTY] * 2 <= profile->rows)
			return true;
	}
	return false;
}

/* Judge a line that adds up. */
static Verdict
judge_totals(const Profile *profile, Setting setting, Match match)
{
	int gaps = profile->gaps;
	int words = profile->counts[SORT_WORD];
	int others = profile->width - profile->counts[SORT_EMPTY] - match.sums;
	int odd = greatest_oddity(profile);
	int64 weight = weigh(match);
	bool is_unlikely = weight >= UNLIKELY_WEIGHT;
	bool is_conclusive = weight >= CONCLUSIVE_WEIGHT && match.digits >= 3;
	bool is_second = profile->level == 0 || profile->level == TOP_LEVEL || profile->has_totals;
	bool has_terms = match.terms > 1 || profile->has_totals;
	bool has_key = profile->columns[0].sort == SORT_NUMBER;
	bool could_close = !setting.is_first && label_is_wordy(profile);

	/* Its label speaks for totals. */
	if (words <= 2 && (says_total(profile) || (has_terms && label_intrudes(profile))))
	{
		if (gaps > 0 || (has_terms && words == 1 && profile->counts[SORT_CODE] == 0))
			return LINE_IS_NO_ROW;
		if (has_terms || others == 1)
			return LINE_IN_DOUBT;
	}

	/* It has little but sums, and leaves out what rows have. */
	if (gaps > 0 && others <= gaps)
	{
		bool is_unlike_rows = odd > 0 || (others == 0 && gaps + match.sums > 2);

		if (is_conclusive || (has_terms && !has_key && (is_unlike_rows || profile->has_totals)))
			return LINE_IS_NO_ROW;
		if (is_unlikely || (!has_key && (has_terms || odd > 0) && !counts_to_three(profile, match)))
			return LINE_IN_DOUBT;
	}
	if (gaps > 0 && is_conclusive)
		return LINE_IN_DOUBT;
	if (gaps > 0 && others <= gaps + 1 && has_terms && (profile->first > 0 || odd > 1) &&
		!counts_to_three(profile, match))
		return LINE_IN_DOUBT;

	/* It is as full as a row, so only its label or a sum that chance would hardly give can tell. */
	if (match.terms > 1 && others <= 1 + match.is_large &&
		(label_stands_out(profile) || has_misplaced_value(profile)))
		return match.is_large && others == 1 ? LINE_IN_DOUBT : LINE_IN_DOUBT_AT_EDGE;
	if (is_conclusive || (is_unlikely && others <= gaps + 1))
		return LINE_IN_DOUBT_AT_EDGE;
	if (setting.has_odd_lines && could_close && match.is_large)
		return LINE_IN_DOUBT_AT_EDGE;
	if (match.terms < 2 || has_key || (!match.is_large && !profile->has_totals))
		return LINE_IS_ROW;
	if (could_close && match.sums * 3 >= profile->counts[SORT_NUMBER] &&
		(is_unlikely || (match.is_irregular && match.digits >= 3)))
		return LINE_IN_DOUBT_AT_EDGE;
	if (others <= 2 && is_second && (!match.may_cancel || odd > 0))
		return LINE_IN_DOUBT_AT_EDGE;
	if (others <= 1 &&
		((match.is_irregular && could_close) || odd > 1 || omits_usual_value(profile)))
		return LINE_IN_DOUBT_AT_EDGE;
	return LINE_IS_ROW;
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
	return is_wary(setting) && oddity(profile, profile->first) > 1 ? LINE_IN_DOUBT_AT_EDGE :
																	 LINE_IS_ROW;
}

/* Judge a line that has one word or phrase and nothing else, as footers and headings do. */
static Verdict
judge_phrase(const Profile *profile, Setting setting)
{
	const Field *field = &profile->fields[profile->first];
	int longest = profile->columns[profile->first].longest;
	int odd = oddity(profile, profile->first);

	if (profile->follows_totals || (label_intrudes(profile) && field_has_space(field)))
		return LINE_IS_NO_ROW;
	if (label_intrudes(profile))
		return is_wary(setting) ? LINE_IN_DOUBT_AT_EDGE : LINE_IS_ROW;

	/* Otherwise it may be a row that has only its key, unless it is unlike the other keys. */
	if (odd > 0 && odd + profile->gaps > 2)
		return LINE_IN_DOUBT;
	if (odd > 1 || (odd > 0 && (profile->width > 2 || field->length > longest + PHRASE_BYTES)))
		return LINE_IN_DOUBT_AT_EDGE;
	if (profile->gaps > 1 && field->length > (field_has_space(field) ? longest : 2 * longest))
		return LINE_IN_DOUBT_AT_EDGE;
	return LINE_IS_ROW;
}

/* Judge a line that has a label and figures that do not add up, such as an average or a count. */
static Verdict
judge_summary(const Profile *profile, Setting setting)
{
	int filled = profile->width - profile->counts[SORT_EMPTY];
	bool is_intruder = label_intrudes(profile);
	bool is_odd = oddity(profile, profile->first) > 1;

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
		(has_misplaced_value(profile) ||
		 (is_odd && (profile->counts[SORT_WORD] == 1 || profile->gaps > 1))))
		return LINE_IN_DOUBT_AT_EDGE;
	if (is_intruder && filled == 2 && is_wary(setting) && !setting.is_first)
		return LINE_IN_DOUBT_AT_EDGE;
	return LINE_IS_ROW;
}

/* A shortcut for most rows: one amid others that has its key, a date or a code, and no gap. */
static bool
is_plainly_row(const Profile *profile, Setting setting)
{
	return profile->gaps == 0 && !setting.may_be_last && !setting.is_first &&
		   profile->columns[0].sort == SORT_NUMBER && profile->counts[SORT_CODE] > 0;
}

/* Judge the line in hand.  Unless it is a row, *resemblance is set to what it looks like. */
Verdict
verdict_of_line(Profile *profile, Setting setting, const char **resemblance)
{
	const int *counts = profile->counts;
	bool has_label = profile->first >= 0 && profile->columns[profile->first].sort == SORT_WORD;
	Verdict verdict = LINE_IS_ROW;
	Verdict other = LINE_IS_ROW;
	Match match = {0};

	if (is_plainly_row(profile, setting))
		return LINE_IS_ROW;
	if (counts[SORT_NUMBER] > 0 && (profile->gaps > 0 || setting.may_be_last || setting.is_first ||
									(counts[SORT_WORD] > 0 && counts[SORT_WORD] <= 2)))
		match = profile_match(profile);
	if (match.sums > 0)
	{
		verdict = judge_totals(profile, setting, match);
		*resemblance = "a row of totals";
		if (verdict == LINE_IS_ROW && match.terms < 2)
			profile->level = -1;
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
