/*
 * The logs that say which of a folder's data files count.
 *
 * The files of Delta Lake, Iceberg and Hudi tables are refused, since they hold rows that were
 * deleted or updated.  Spark's own logs only leave out whole files, and are obeyed; see commits.c.
 *
 * A log may be in any folder above a file, whether the path matches it or not.  Looking can cost a
 * bucket a request, so it is done only for a file that is about to be read.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "format/file/place.h"
#include "source/files/table_log.h"

static const struct
{
	const char *table;
	const char *folder;
	const char *files;
} logs[] = {{"a Delta Lake", "_delta_log", "*"},
			{"an Iceberg", "metadata", "*.metadata.json*"},
			{"a Hudi", ".hoodie", "*.properties"}};

/* What has been found in the folders of the last file. */
struct TableLogs
{
	MemoryContext context;
	const Volume *volume; /* NULL before the first file */
	StringInfoData last_folder;

	Commits *sink;	 /* of a streaming sink that wrote that folder or one above, or NULL */
	int sink_length; /* of the path of the sink's folder */
	Commits *markers;
	bool has_read_markers;
};

typedef struct LogSearch
{
	const char *file;
	const char *table;
} LogSearch;

static void
refuse_log(const Volume *volume, char *path, const FileStamp *stamp, char *version, void *arg)
{
	const LogSearch *search = arg;

	PLACE_ERROR(
		(Place){search->file}, ERRCODE_FEATURE_NOT_SUPPORTED,
		psprintf("it belongs to %s table", search->table),
		errdetail("The table's log is \"%s\".  Without that, its files would give rows that "
				  "have been deleted or replaced.",
				  volume_show_path(volume, path)),
		errhint("Export the table as plain Parquet to another folder, and read that."));
}

TableLogs *
table_logs_create(void)
{
	TableLogs *self = palloc0(sizeof(TableLogs));

	self->context = CurrentMemoryContext;
	initStringInfo(&self->last_folder);
	return self;
}

static bool
is_name(const char *wanted, const char *name, size_t length)
{
	return strlen(wanted) == length && memcmp(wanted, name, length) == 0;
}

/* Could a folder of this name be a log? */
bool
table_log_has_name(const char *name, size_t length)
{
	for (size_t i = 0; i < lengthof(logs); i++)
	{
		if (is_name(logs[i].folder, name, length))
			return true;
	}
	return is_name(SINK_LOG_FOLDER, name, length);
}

/* The path of a log in a folder, or NULL if the store knows that it is not there. */
static char *
find_log(const Volume *volume, const char *folder, const char *name)
{
	char *path = psprintf("%s%s", folder, name);

	return volume->store->lacks_log != NULL && volume->store->lacks_log(volume, path) ? NULL : path;
}

/* Look in one folder, whose path is empty or ends in a slash. */
static void
search_folder(TableLogs *self, const ListedFile *listed, const char *folder)
{
	const Volume *volume = listed->volume;
	const char *path;

	for (size_t i = 0; i < lengthof(logs); i++)
	{
		if ((path = find_log(volume, folder, logs[i].folder)) != NULL)
			volume->store->list(volume, pattern_in_folder(volume->name, path, logs[i].files),
								refuse_log, &(LogSearch){listed->name, logs[i].table});
	}
	if (self->sink == NULL && (path = find_log(volume, folder, SINK_LOG_FOLDER)) != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);

		self->sink = commits_read_sink(volume, path);
		self->sink_length = (int) strlen(folder);
		MemoryContextSwitchTo(previous);
	}
}

/* Look in those of a file's folders that the last file was not in. */
static void
enter_folder(TableLogs *self, const ListedFile *listed, const char *folder)
{
	const char *last = self->last_folder.data;
	int shared = -1; /* the length of the deepest folder that has both files */

	if (self->volume == listed->volume)
	{
		if (strcmp(last, folder) == 0)
			return;
		shared = 0;
		for (int i = 0; last[i] != '\0' && last[i] == folder[i]; i++)
		{
			if (last[i] == '/')
				shared = i + 1;
		}
	}
	if (shared < self->sink_length)
	{
		commits_free(self->sink);
		self->sink = NULL;
	}
	commits_free(self->markers);
	self->markers = NULL;
	self->has_read_markers = false;

	for (int length = shared + 1; length <= (int) strlen(folder); length++)
	{
		if (length == 0 || folder[length - 1] == '/')
			search_folder(self, listed, pnstrdup(folder, length));
	}
	self->volume = listed->volume;
	resetStringInfo(&self->last_folder);
	appendStringInfoString(&self->last_folder, folder);
}

/*
 * Return whether a file's rows count, or raise an error if it is a table's.  This is cheapest for
 * files in the order of their names.
 */
CommitStatus
table_logs_check(TableLogs *self, const ListedFile *listed, const FormatRoutine *format)
{
	const char *slash = strrchr(listed->path, '/');
	const char *folder = pnstrdup(listed->path, slash != NULL ? slash + 1 - listed->path : 0);

	if (!format->may_have_table_log)
		return COMMIT_DONE;
	enter_folder(self, listed, folder);
	if (self->sink != NULL)
		return commits_status(self->sink, listed->path);
	if (!commits_may_have_markers(listed->path))
		return COMMIT_DONE;
	if (!self->has_read_markers)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);

		self->markers = commits_read_markers(listed->volume, folder);
		self->has_read_markers = true;
		MemoryContextSwitchTo(previous);
	}
	return self->markers != NULL ? commits_status(self->markers, listed->path) : COMMIT_DONE;
}
