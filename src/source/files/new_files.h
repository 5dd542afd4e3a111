/*
 * The files that are new to a flow's streams.
 */
#ifndef DLT_SOURCE_FILES_NEW_FILES_H
#define DLT_SOURCE_FILES_NEW_FILES_H

#include "source/files/cut.h"
#include "source/files/identity.h"

typedef struct NewFiles
{
	List *loaders; /* for each of the flow's streams of files, in order */
	FileReport *report;
	FileStreams streams;
	FileSorter *to_load; /* each with the entry to go on from, if any */
	int64 most_bytes;	 /* start no further file after so many; 0 for no limit */
	bool has_more;		 /* files were left because of that limit */

	/* For new_files_find() alone. */
	FileSorter
		*rekeyed; /* entries to store once all have left their old keys, since files can swap */
	CutHandler take_back;
	void *arg;
	int64 pending_count; /* files that were left since their writer has not committed them */
} NewFiles;

extern NewFiles *new_files_find(FileReport *report, List *calls, CutHandler take_back, void *arg);
extern bool new_files_have_news(const NewFiles *new_files);
extern void new_files_load(NewFiles *new_files);
extern void new_files_free(NewFiles *new_files);

extern bool new_files_are_waiting(const Dataset *dataset, const Flow *flow, List *calls,
								  TimestampTz *oldest, char **obstacle);
extern char *new_files_find_loss(const Dataset *dataset, const Flow *flow, List *calls);

#endif
