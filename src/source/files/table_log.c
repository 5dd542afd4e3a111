/*
 * Refusing the data files of Delta Lake, Iceberg and Hudi tables.
 *
 * Only such a table's log says which files count.  The others hold rows that were deleted, updated
 * or never committed.  The log may be in any folder above a file, whether the path matches it or
 * not.  Looking costs a bucket a request, so it is done only for a file that is about to be read.
 */
#include "postgres.h"

#include "format/file/place.h"
#include "format/file/reader.h"
#include "source/files/table_log.h"

static const struct
{
	const char *table;
	const char *folder;
	const char *files;
} logs[] = {{"a Delta Lake", "_delta_log", "*.json"},
			{"an Iceberg", "metadata", "*.metadata.json*"},
			{"a Hudi", ".hoodie", "*.properties"}};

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

/*
 * Look in one folder.  There can be many named as partitions are, and Iceberg and Hudi name a
 * table's folder after the table, so those are searched for the first kind of log alone.
 */
static void
search_folder(const ListedFile *listed, const char *folder)
{
	const char *name = strrchr(folder, '/');
	size_t count = strchr(name != NULL ? name : folder, '=') != NULL ? 1 : lengthof(logs);

	for (size_t i = 0; i < count; i++)
		listed->volume->store->list(listed->volume,
									pattern_in_folder(listed->volume->name,
													  psprintf("%s/%s", folder, logs[i].folder),
													  logs[i].files),
									refuse_log, &(LogSearch){listed->name, logs[i].table});
}

/*
 * Raise an error if the file is a table's.  The caller keeps "cleared" from file to file: it is the
 * name of the last one that passed, whose folders need no second look.
 */
void
table_log_refuse(const ListedFile *listed, FileSpan span, const FormatOptions *options,
				 StringInfo cleared)
{
	const char *path = listed->path;
	size_t volume_length = strlen(listed->volume->name) + 1;

	if (!file_format_detect(span, options)->may_have_table_log)
		return;
	if (strncmp(cleared->data, listed->name, volume_length) != 0)
	{
		resetStringInfo(cleared);
		search_folder(listed, "");
	}
	for (const char *end = strchr(path, '/'); end != NULL; end = strchr(end + 1, '/'))
	{
		if (cleared->len == 0 || strncmp(cleared->data + volume_length, path, end + 1 - path) != 0)
			search_folder(listed, pnstrdup(path, end - path));
	}
	resetStringInfo(cleared);
	appendStringInfo(cleared, "%s/%s", listed->volume->name, path);
}
