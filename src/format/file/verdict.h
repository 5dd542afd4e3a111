/*
 * Telling the rows of a CSV file from totals, units and footers.
 */
#ifndef DLT_VERDICT_H
#define DLT_VERDICT_H

#include "format/file/profile.h"

/* In rising order of evidence that a line is no row. */
typedef enum Verdict
{
	LINE_IS_ROW,
	LINE_IN_DOUBT_AT_EDGE, /* a row, unless it is the first or the last of the table */
	LINE_IN_DOUBT,
	LINE_IS_NO_ROW
} Verdict;

/* What the reader knows about a line, beside its fields. */
typedef struct Setting
{
	bool is_first;		/* so that the profile is of the rows below it */
	bool may_be_last;	/* the end of the file is near */
	bool follows_break; /* an empty line, a repeat of the header, or a line that is no row */
	bool has_odd_lines; /* the user has said so */
	bool has_no_types;	/* a word among numbers would retype its column, and not be rescued */
} Setting;

extern Verdict verdict_of_line(Profile *profile, Setting setting, const char **resemblance);

#endif
