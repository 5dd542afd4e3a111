/*
 * A call of read_files in a query.
 */
#ifndef DLT_FILE_CALL_H
#define DLT_FILE_CALL_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

#include "format/value/options.h"
#include "source/files/pattern.h"

#define READ_FILES "read_files"

/* The arguments of the internal function that is stored in its place. */
enum
{
	ARG_PATH,
	ARG_OPTIONS,
	ARG_IS_STREAM,
	ARG_KEEPS_RESCUED,
	ARG_COUNT
};

/* What allow_overwrites says of a file that has been replaced. */
typedef enum Overwrites
{
	OVERWRITES_FAIL, /* it is not set */
	OVERWRITES_SKIP,
	OVERWRITES_LOAD
} Overwrites;

typedef struct FileCall
{
	char *path;
	Pattern *pattern;
	FormatOptions format;
	Overwrites overwrites;
	int64 min_age;	  /* in microseconds */
	int added_count;  /* of its own columns, the last so many are not in its option schema */
	bool quarantines; /* the rows on which the query or the table fails */

	bool is_stream;
	bool keeps_rescued;
	TupleDesc desc;	   /* of its rows */
	Bitmapset *unused; /* positions of columns that the query is known not to need */
} FileCall;

extern FileCall *file_call_create(char *path, List *options);
extern FileCall *file_call_from_args(const Datum *args, TupleDesc desc);
extern FileCall *file_call_of_entry(Query *level, int rtindex);

#endif
