/*
 * The paths that read_files takes, with their wildcards.
 */
#ifndef DLT_PATTERN_H
#define DLT_PATTERN_H

#include "nodes/pg_list.h"

/* No store has longer names.  This leaves room for a volume and a key of 1,024 bytes. */
#define MAX_FILE_NAME_BYTES 2047

typedef struct Pattern
{
	char *volume;
	List *choices;	   /* one for each way through the braces: a list of names */
	int literal_count; /* so many names at the start have no wildcards, whatever they look like */
	bool is_for_log;   /* made by pattern_in_folder() */
} Pattern;

/* From the worst match to the best. */
typedef enum PathMatch
{
	PATH_DIFFERS,
	PATH_MAY_LEAD, /* if it is a folder, something below it may match */
	PATH_MATCHES
} PathMatch;

extern Pattern *pattern_parse(const char *path);
extern Pattern *pattern_in_folder(const char *volume, const char *folder, const char *files);
extern List *pattern_starts(const Pattern *pattern);
extern PathMatch pattern_match(const Pattern *pattern, const char *path);
extern bool patterns_overlap(const Pattern *a, const Pattern *b);

#endif
