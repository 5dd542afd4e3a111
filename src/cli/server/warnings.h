/*
 * The expectations that rows have broken.
 */
#ifndef PGDLT_WARNINGS_H
#define PGDLT_WARNINGS_H

#include "cli/util/array.h"

/* The rows that have broken one expectation. */
typedef struct Warning
{
	const char *dataset;
	const char *expectation;
	const char *action;
	int64 failed;
	bool is_cumulative; /* the count covers all refreshes so far, and not the present rows */
} Warning;

extern Array warnings_read(void);
extern int64 warnings_count(const Array *warnings, const Warning *like);
extern const char *warnings_print(const Array *warnings);

#endif
