/*
 * Running figures for the columns of a CSV file, to compare each line with.
 */
#ifndef DLT_PROFILE_H
#define DLT_PROFILE_H

#include "format/record.h"

/*
 * A sum may run from any of these levels, each of which restarts after subtotals of its rank.  The
 * first and the last allow for subtotals that passed for rows: the first restarts after each line
 * that adds up, and the last never restarts, but leaves such lines out.
 */
#define LEVELS 6
#define TOP_LEVEL (LEVELS - 1)

#define MARKS 2 /* each number is read with a decimal point, and with a decimal comma */

typedef enum ValueSort
{
	SORT_EMPTY,
	SORT_WORD,
	SORT_NUMBER,
	SORT_CODE, /* starts like a number but is none, as a date does */
	SORTS
} ValueSort;

typedef struct Sum
{
	double value[MARKS];
	int64 terms; /* other than zero */
} Sum;

typedef struct ProfiledColumn
{
	/* Of the line in hand. */
	ValueSort sort;
	uint64 digits;
	double unit[MARKS]; /* what its last digit counts, with its sign */

	/* Of the rows so far. */
	int64 counts[SORTS];
	int longest;
	bool has_space; /* within a word */
	bool has_negatives;
	uint64 last_digits;
	Sum sum;
	Sum before[LEVELS]; /* the sum when each level restarted */
} ProfiledColumn;

typedef struct Profile
{
	int width;
	ProfiledColumn *columns;
	int64 rows;
	int64 rows_before[LEVELS];
	int label_shapes; /* of each row's first value */
	bool has_totals;
	bool follows_totals; /* no row has come since */

	/* Of the line in hand. */
	const Field *fields;
	int counts[SORTS];
	int gaps;	 /* empty fields that every row has filled */
	int first;	 /* the first field that is not empty */
	int level;	 /* at which it adds up, or -1 */
	int64 terms; /* of its sums */
} Profile;

/* How well the line in hand adds up. */
typedef struct Match
{
	int sums;
	int averages;
	int others; /* values that are neither, apart from a label, zeros below zeros, and dashes */
	int64 terms;
	int digits;		   /* that are significant */
	bool is_large;	   /* a figure has more than one digit */
	bool is_irregular; /* it is not a round figure of few terms, or a series such as 5, 10, 15 */
	bool may_cancel;   /* its terms have both signs */
} Match;

extern Profile *profile_create(int width);
extern bool profile_read(Profile *profile, const Record *record);
extern Match profile_match(Profile *profile, bool takes_averages);
extern bool profile_is_outweighed(const Profile *profile);
extern void profile_add_row(Profile *profile);
extern void profile_add_other(Profile *profile);

static inline bool
field_has_space(const Field *field)
{
	int length;
	const char *text = field_trimmed(field, &length);

	return memchr(text, ' ', length) != NULL;
}

/* A bit for how a value that is not empty starts and ends: with a capital, a digit or neither. */
static inline int
field_shape(const Field *field)
{
	char first = field->value[0];
	char last = field->value[field->length - 1];

	return 1 << ((first >= 'A' && first <= 'Z') + (2 * (last >= 'A' && last <= 'Z')) +
				 (4 * (last >= '0' && last <= '9')));
}

#endif
