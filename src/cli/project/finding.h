/*
 * What is wrong with a project's files.
 */
#ifndef PGDLT_FINDING_H
#define PGDLT_FINDING_H

/* The numbers are those of the codes that users see, and never change. */
typedef enum FindingCode
{
	FINDING_UNREADABLE = 1,
	FINDING_UNDECLARED_SOURCE = 2,
	FINDING_SOURCE_OUTSIDE_LAYER = 3,
	FINDING_AGAINST_LAYERS = 4,
	FINDING_SHORT_REFERENCE = 5,
	FINDING_UNKNOWN_REFERENCE = 6,
	FINDING_HARD_CODED = 7,
	FINDING_CYCLE = 8,
	FINDING_MISPLACED = 9,
	FINDING_MISNAMED = 10,
	FINDING_UNKNOWN_VARIABLE = 11,
	FINDING_SETTINGS = 12
} FindingCode;

extern void finding_add(FindingCode code, const char *file, int line, const char *hint,
						const char *format, ...) pg_attribute_printf(5, 6);
extern int finding_count(void);
extern void findings_print(void);

#endif
