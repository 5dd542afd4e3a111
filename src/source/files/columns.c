/*
 * The columns that a call of read_files gives if none are declared: as they were, or inferred.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "format/file/infer.h"
#include "format/file/reader.h"
#include "source/files/columns.h"
#include "source/files/opened.h"
#include "source/files/table_log.h"
#include "source/source.h"
#include "util/compat.h"
#include "util/names.h"

/*
 * Do both sets of options give the same fields?  Setting any other option, as an error may ask the
 * user to, must not change the columns.
 */
static bool
splits_alike(const FormatOptions *a, const FormatOptions *b)
{
	return a->format == b->format && a->has_header == b->has_header &&
		   a->delimiter == b->delimiter && a->quote == b->quote && a->escape == b->escape &&
		   a->skip_rows == b->skip_rows && string_equal(a->null_string, b->null_string);
}

/* The same call in the definition that is being replaced, or NULL. */
const FileCall *
file_columns_recall(const FileCall *call, Query *previous)
{
	foreach_ptr(FileCall, old, sources_find_calls(&file_source, previous))
	{
		if (strcmp(old->path, call->path) == 0 && splits_alike(&old->format, &call->format))
			return old;
	}
	return NULL;
}

/* NULL if the file has gone, or its rows do not count. */
static const OpenedFile *
open_committed(const FileCall *call, const ListedFile *listed, TableLogs *logs)
{
	const OpenedFile *file = opened_open(listed);

	if (file == NULL ||
		table_logs_check(logs, listed, file_format_detect(file->span, &call->format)) !=
			COMMIT_DONE)
		return NULL;
	return file;
}

/* Return whether the sample has room for more. */
static bool
add_file(Inference *inference, const FileCall *call, const ListedFile *listed, TableLogs *logs)
{
	const OpenedFile *file = open_committed(call, listed, logs);

	return file == NULL || inference_add_file(inference, file->span);
}

/*
 * Go through the names of all the files, for their folders.  The last file is likely the newest, so
 * take its columns too if it declares them.
 */
static void
look_beyond_sample(Inference *inference, const FileCall *call, const Volume *volume,
				   TableLogs *logs, MemoryContext file_context)
{
	Listing *listing = listing_create();
	const ListedFile *listed;

	listing_add(listing, volume, call->pattern);
	while ((listed = listing_next(listing)) != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(file_context);
		const OpenedFile *file =
			listing_has_more(listing) ? NULL : open_committed(call, listed, logs);

		inference_add_folders(inference, listed->name);
		if (file != NULL && file_format_detect(file->span, &call->format)->infer != NULL)
			(void) inference_add_file(inference, file->span);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(file_context);
	}
	listing_free(listing);
}

/*
 * Infer the call's own columns from the files that there are now: from all their rows, or from a
 * sample.  Only the former may find none.  The current role must have the volume.
 */
TupleDesc
file_columns_infer(const FileCall *call, bool reads_all)
{
	Inference *inference = inference_begin(&call->format, reads_all);
	const Volume *volume = volume_open(call->pattern->volume, GetUserId());
	Listing *listing = listing_create();
	MemoryContext file_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt file", ALLOCSET_DEFAULT_SIZES);
	TableLogs *logs = table_logs_create();
	const ListedFile *listed;
	bool has_room = true;
	TupleDesc desc;

	listing_add(listing, volume, call->pattern);
	listing_prefetch(listing);
	while (has_room && (listed = listing_next(listing)) != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(file_context);

		inference_add_folders(inference, listed->name);
		has_room = add_file(inference, call, listed, logs);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(file_context);
	}
	if (listing_has_more(listing))
		look_beyond_sample(inference, call, volume, logs, file_context);
	desc = inference_end(inference);
	if (desc->natts == 0 && !reads_all)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE),
				errmsg("could not infer the columns of \"%s\"", call->path),
				listing_is_empty(listing) ? errdetail("No file matches it.") :
											errdetail("Its files are empty."),
				errhint("Define it once a file has landed, or give the option schema."));
	listing_free(listing);
	return desc;
}
