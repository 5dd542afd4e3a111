/*
 * Which of the files in a folder Spark has committed.
 */
#ifndef DLT_SOURCE_FILES_COMMITS_H
#define DLT_SOURCE_FILES_COMMITS_H

#include "source/files/store.h"

#define SINK_LOG_FOLDER "_spark_metadata"

typedef enum CommitStatus
{
	COMMIT_DONE,	 /* its rows count */
	COMMIT_PENDING,	 /* its job is still running, or has failed */
	COMMIT_DISCARDED /* its rows will never count */
} CommitStatus;

typedef struct Commits Commits;

extern Commits *commits_read_sink(const Volume *volume, const char *log_folder);
extern Commits *commits_read_markers(const Volume *volume, const char *folder);
extern bool commits_may_have_markers(const char *path);
extern CommitStatus commits_status(const Commits *commits, const char *path);
extern void commits_free(Commits *commits);

#endif
