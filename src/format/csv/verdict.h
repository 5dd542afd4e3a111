/*
 * Telling the rows of a CSV file from totals, units and footers.
 */
#ifndef DLT_FORMAT_CSV_VERDICT_H
#define DLT_FORMAT_CSV_VERDICT_H

#include "format/value/record.h"

/* In rising order of evidence that a line is no row. */
typedef enum Verdict
{
	LINE_IS_ROW,
	LINE_IN_DOUBT_AT_EDGE, /* a row, unless it is the first or the last of the table */
	LINE_IN_DOUBT,
	LINE_IS_NO_ROW
} Verdict;

/* What the reader knows about a line, beside its fields. */
typedef struct LineContext
{
	bool is_at_edge;	/* the line is the first, or near the end of the file */
	bool is_first;		/* no row precedes it, so the profile is of the rows below */
	bool follows_break; /* an empty line, a repeat of the header, or a line that is no row */
	bool has_odd_lines; /* odd_lines is 'set_aside' */
	bool doubts_words;	/* a word among numbers puts the line in doubt, not just the value */
} LineContext;

typedef struct Profile Profile;

extern Profile *profile_create(int width);
extern bool profile_read(Profile *self, const Record *record);
extern Verdict profile_judge(Profile *self, LineContext context, const char **resemblance);
extern void profile_add_row(Profile *self);
extern void profile_add_other(Profile *self);

#endif
