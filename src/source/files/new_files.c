/*
 * The files that are new to a flow's streams.
 *
 * A flow's position is an entry for each file that it has loaded, written in the transaction that
 * wrote the rows.  identity.c tells what has become of those files.  Here the entries are made to
 * follow, and what is new is loaded: whole files, and the rows that were added to others.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "format/file/reader.h"
#include "source/files/new_files.h"
#include "source/files/running_sum.h"
#include "source/files/table_log.h"
#include "util/compat.h"

/* Opening and recording a file takes about as long as loading this much. */
#define FILE_OVERHEAD_BYTES 4096

#define REPLACED_MESSAGE "file \"%s\" has been replaced since it was loaded"
#define DOUBT_MESSAGE "could not tell whether file \"%s\" has been loaded"

/* The options of the first stream that reads a file. */
static const FormatOptions *
options_of(const FileStreams *streams, const ListedFile *listed)
{
	const FileCall *call =
		list_nth(streams->calls, bms_next_member(file_streams_of(streams, listed), -1));

	return &call->format;
}

/* Has the file the min_age of every stream that reads it? */
static bool
is_old_enough(const FileStreams *streams, const ListedFile *listed)
{
	foreach_ptr(FileCall, call, streams->calls)
	{
		if (!listed_is_old_enough(listed, call->min_age) &&
			bms_is_member(foreach_current_index(call), file_streams_of(streams, listed)))
			return false;
	}
	return true;
}

static void
report_waiting(const NewFiles *self, const ListedFile *listed)
{
	report_warn(self->report, "file waiting",
				psprintf("file \"%s\" is still being written", listed->name), NULL,
				"A later refresh will load it.");
}

/*
 * Open a file once it has stopped changing.  NULL if it is left to a later refresh, as it also is
 * if another file has taken its name since it was judged.
 */
static const OpenedFile *
open_quiet(const NewFiles *self, const ListedFile *listed)
{
	const OpenedFile *file = opened_open(listed);

	if (file == NULL && listed->volume->store->is_immutable)
		report_warn(self->report, "file waiting",
					psprintf("file \"%s\" has just been removed or replaced", listed->name), NULL,
					"A later refresh will see what has become of it.");
	if (file == NULL)
		return NULL;

	/* Some network file systems number a file anew at any time. */
	if ((file->stamp.inode == listed->stamp.inode ||
		 (file->stamp.size == listed->stamp.size &&
		  file->stamp.modified_at == listed->stamp.modified_at)) &&
		opened_wait_for_quiet(file, options_of(&self->streams, listed)))
		return file;
	report_waiting(self, listed);
	return NULL;
}

/* As open_quiet(), but also NULL if the file is too young, or has changed since its verdict. */
static const OpenedFile *
open_as_judged(const NewFiles *self, const ListedFile *listed)
{
	const OpenedFile *file =
		is_old_enough(&self->streams, listed) ? open_quiet(self, listed) : NULL;

	if (file == NULL || file->stamp.size != listed->stamp.size ||
		file->stamp.modified_at != listed->stamp.modified_at)
		return NULL;
	return file;
}

/* Save a changed entry.  If its key has changed, that waits until all have left their old keys. */
static void
store_entry(const NewFiles *self, const LoadedFile *before, const LoadedFile *after)
{
	if (after->gone_at == before->gone_at && strcmp(after->path, before->path) == 0)
		file_save(after);
	else
	{
		file_forget(before);
		file_sorter_append(self->rekeyed, (FilePair){NULL, after});
	}
}

/* The entry, under the name that its file has now. */
static LoadedFile
follow_file(FilePair pair)
{
	LoadedFile entry = *pair.loaded;

	if (entry.loaded_as == NULL && strcmp(entry.path, pair.listed->name) != 0)
		entry.loaded_as = entry.path;
	entry.path = pair.listed->name;
	entry.is_replaced = false;
	TIMESTAMP_NOEND(entry.gone_at);
	return entry;
}

/* An entry from which the whole file is loaded.  The one that it succeeds may be NULL. */
static LoadedFile
blank_entry(const NewFiles *self, const ListedFile *listed, const LoadedFile *earlier)
{
	return (LoadedFile){.flow_id = self->streams.flow_id,
						.path = listed->name,
						.was_overwritten =
							earlier != NULL && (earlier->records > 0 || earlier->was_overwritten),
						.gone_at = DT_NOEND};
}

/*
 * If a grown file's last loaded row was cut short, take that row back and rewind the entry to
 * before it.  Return false if the file has to wait, because the row may still be being written.
 */
static bool
mend_cut_row(const NewFiles *self, const ListedFile *listed, const OpenedFile *file,
			 LoadedFile *entry)
{
	const CutRow *cut;

	if (!opened_wait_for_quiet(file, options_of(&self->streams, listed)))
		return false;
	cut = cut_find(file, entry, self->loaders, file_streams_of(&self->streams, listed));
	if (cut == NULL)
		return true;
	self->take_back(cut, self->arg);
	report_warn(
		self->report, "file cut",
		psprintf("%s was loaded before its end was written, and is now replaced by the whole row",
				 place_describe(cut->place)),
		NULL, "Write files under a name that ends in .tmp and then rename them, or set min_age.");
	cut_forget(cut, entry);
	return true;
}

/* Queue a file that has grown, and make its entry follow it to any new name. */
static void
note_grown(const NewFiles *self, FilePair pair, const OpenedFile *file)
{
	LoadedFile entry = follow_file(pair);

	/* Its size and time stay as they were, so that it differs from its entry until it is loaded. */
	entry.stamp.size = entry.loaded_size;
	entry.stamp.inode = file->stamp.inode;
	entry.stamp.born_at = file->stamp.born_at;
	if (is_old_enough(&self->streams, pair.listed))
	{
		bool is_ready = mend_cut_row(self, pair.listed, file, &entry);
		LoadedFile start = entry;

		if (file_streams_overwrites(&self->streams, pair.listed) == OVERWRITES_LOAD)
			start = blank_entry(self, pair.listed, &entry);
		if (is_ready)
			file_sorter_put(self->to_load, 0, (FilePair){pair.listed, &start});
		else
			report_waiting(self, pair.listed);
	}
	store_entry(self, pair.loaded, &entry);
}

/* What to do with a replaced file.  One that had no records can be taken for a new one. */
static Overwrites
overwrites_of(const FileStreams *streams, FilePair pair)
{
	return pair.loaded->records == 0 ? OVERWRITES_LOAD :
									   file_streams_overwrites(streams, pair.listed);
}

static void
skip_replacement(const NewFiles *self, FilePair pair)
{
	const FileStamp *stamp = &pair.listed->stamp;
	LoadedFile entry = follow_file(pair);

	if (pair.loaded->is_replaced && !file_is_gone(pair.loaded) &&
		memcmp(stamp, &entry.stamp, sizeof(FileStamp)) == 0)
		return;
	if (open_as_judged(self, pair.listed) == NULL)
		return;
	if (!pair.loaded->is_replaced || stamp->size != entry.stamp.size ||
		stamp->modified_at != entry.stamp.modified_at)
		report_warn(self->report, "file replaced",
					psprintf(REPLACED_MESSAGE ", and is not loaded again", entry.path), NULL,
					"Give the new file a new name, or set allow_overwrites => true.");
	entry.is_replaced = true;
	entry.stamp = *stamp;
	store_entry(self, pair.loaded, &entry);
}

static void
load_replacement(const NewFiles *self, FilePair pair)
{
	LoadedFile blank = blank_entry(self, pair.listed, pair.loaded);
	LoadedFile entry = follow_file(pair);

	/* The load overwrites the entry that has the name. */
	if (file_is_gone(pair.loaded))
		store_entry(self, pair.loaded, &entry);
	if (is_old_enough(&self->streams, pair.listed))
		file_sorter_put(self->to_load, 0, (FilePair){pair.listed, &blank});
}

static void
note_replaced(const NewFiles *self, FilePair pair)
{
	switch (overwrites_of(&self->streams, pair))
	{
		case OVERWRITES_LOAD:
			load_replacement(self, pair);
			break;
		case OVERWRITES_SKIP:
			skip_replacement(self, pair);
			break;
		case OVERWRITES_FAIL:
			if (open_as_judged(self, pair.listed) != NULL)
				ereport(
					ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg(REPLACED_MESSAGE, pair.listed->name),
					errhint(
						"Set allow_overwrites => true to load such files again, or false to pass over them.  "
						"Or give the new file a new name.  If it corrects the old one, refresh with full_refresh => true and allow_loss => true."));
			break;
	}
}

static void
refuse_doubt(const NewFiles *self, FilePair pair)
{
	if (open_as_judged(self, pair.listed) == NULL)
		return;
	if (pair.listed->volume->store->is_immutable &&
		pair.listed->stamp.size == pair.loaded->loaded_size)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(DOUBT_MESSAGE, pair.listed->name),
			errdetail("It looks like a copy of \"%s\", which was loaded and is gone.",
					  pair.loaded->path),
			errhint(
				"Set allow_overwrites => false to take such objects as moved, or true to load them as new."));
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg(DOUBT_MESSAGE, pair.listed->name),
		errdetail(
			"It starts with all that was loaded from \"%s\", which is gone, but it has another inode and time.",
			pair.loaded->path),
		errhint("If it is that file, put it back as it was, under its old name, for one refresh.  "
				"If it is new, refresh once without it, or set allow_overwrites => true."));
}

static void
note_verdict(FileVerdict verdict, FilePair pair, const OpenedFile *file, void *arg)
{
	const NewFiles *self = arg;
	LoadedFile entry;

	switch (verdict)
	{
		case FILE_NEW:
			if (is_old_enough(&self->streams, pair.listed))
				file_sorter_put(self->to_load, 0, pair);
			break;
		case FILE_SAME:
			entry = follow_file(pair);
			entry.stamp = file != NULL ? file->stamp : pair.listed->stamp;
			store_entry(self, pair.loaded, &entry);
			break;
		case FILE_GROWN:
			note_grown(self, pair, file);
			break;
		case FILE_REPLACED:
			note_replaced(self, pair);
			break;
		case FILE_IN_DOUBT:
			refuse_doubt(self, pair);
			break;
		case FILE_GONE:
			entry = *pair.loaded;
			entry.gone_at = GetCurrentTimestamp();
			if (entry.records == 0 && !entry.was_overwritten)
				file_forget(pair.loaded);
			else
				store_entry(self, pair.loaded, &entry);
			break;
	}
}

/*
 * Has the file's writer committed it?  Warn of the first for which that is still open, but not in a
 * continuous update, which would meet a running job's files at every poll.
 */
static CommitStatus
check_commit(NewFiles *new_files, const ListedFile *listed, const FormatRoutine *format)
{
	const FileLoader *loader = list_nth(
		new_files->loaders, bms_next_member(file_streams_of(&new_files->streams, listed), -1));
	CommitStatus status = table_logs_check(loader->logs, listed, format);

	if (status == COMMIT_PENDING && new_files->pending_count++ == 0 &&
		!new_files->report->update->is_continuous)
		report_warn(
			new_files->report, "file waiting",
			psprintf("file \"%s\" has not been committed by Spark", listed->name), NULL,
			"It is loaded once its job commits it.  If a failed task has left it, remove it.");
	return status;
}

/*
 * Take the files that are not yet committed off the head of the queue.  A failed task's file stays
 * for good, and would otherwise be news at every poll.  This opens no file of data.
 */
static void
skip_uncommitted(NewFiles *new_files, MemoryContext file_context)
{
	FileSorter *queue = new_files->to_load;
	MemoryContext previous;
	FilePair pair;

	if (file_sorter_is_empty(queue))
		return;
	new_files->to_load = file_sorter_create();
	previous = MemoryContextSwitchTo(file_context);
	for (; file_sorter_next(queue, &pair); MemoryContextReset(file_context))
	{
		const FormatRoutine *format = NULL;

		if (file_sorter_is_empty(new_files->to_load))
			format =
				file_format_stated(pair.listed->name, options_of(&new_files->streams, pair.listed));
		if (format == NULL || check_commit(new_files, pair.listed, format) != COMMIT_PENDING)
			file_sorter_append(new_files->to_load, pair);
	}
	MemoryContextSwitchTo(previous);
	file_sorter_free(queue);
}

/*
 * Find what there is to load, and bring the entries of the other files up to date.  The calls are
 * the flow's streams of files.  The caller holds the dataset's lock, and is not yet writing to it.
 */
NewFiles *
new_files_find(FileReport *report, List *calls, CutHandler take_back, void *arg)
{
	NewFiles *new_files = palloc0(sizeof(NewFiles));
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt file", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous;
	FilePair pair;

	*new_files = (NewFiles){.report = report,
							.rekeyed = file_sorter_create(),
							.take_back = take_back,
							.arg = arg};
	new_files->streams = file_streams_open(report->flow->id, calls, report->dataset->owner);
	new_files->to_load = file_sorter_create();
	foreach_ptr(FileCall, call, calls)
		new_files->loaders =
			lappend(new_files->loaders,
					loader_create(call, report, psprintf("%d", foreach_current_index(call))));
	identify_files(&new_files->streams, IDENTIFY_FULLY, note_verdict, new_files);

	previous = MemoryContextSwitchTo(context);
	for (; file_sorter_next(new_files->rekeyed, &pair); MemoryContextReset(context))
		file_save(pair.loaded);
	MemoryContextSwitchTo(previous);
	skip_uncommitted(new_files, context);
	MemoryContextDelete(context);
	file_sorter_free(new_files->rekeyed);
	return new_files;
}

bool
new_files_have_news(const NewFiles *new_files)
{
	return !file_sorter_is_empty(new_files->to_load);
}

/*
 * Load a file from where its entry ends, through each stream that reads it, and save the entry.
 * Return false if it is left to a later refresh.
 */
static bool
load_new_file(NewFiles *new_files, FilePair pair)
{
	Bitmapset *streams = file_streams_of(&new_files->streams, pair.listed);
	LoadedFile before = pair.loaded ? *pair.loaded : blank_entry(new_files, pair.listed, NULL);
	LoadedFile after = before;
	const OpenedFile *file = open_quiet(new_files, pair.listed);
	uint32 checksum = NO_CHECKSUM;
	CommitStatus status;
	FileSpan span;

	if (file == NULL || (before.loaded_size > 0 && !opened_starts_with(file, &before)))
		return false;
	status =
		check_commit(new_files, pair.listed,
					 file_format_detect(file->span, options_of(&new_files->streams, pair.listed)));
	if (status == COMMIT_PENDING)
		return false;

	/* A discarded file gets an entry with no rows, so that it is not looked at again. */
	if (status == COMMIT_DISCARDED)
		streams = NULL;
	span = file->span;
	if (file->store->is_immutable)
		span = running_sum_begin(span);
	else
		checksum = span_checksum(span);
	for (int i = -1; (i = bms_next_member(streams, i)) >= 0;)
	{
		FileLoader *loader = list_nth(new_files->loaders, i);

		after = before;
		loader_read(loader, span, &after);
	}
	if (file->store->is_immutable)
		checksum = running_sum_end(span);

	/* The file may have grown while it was read, unless its last record could have been cut. */
	if (opened_has_changed(file) &&
		(span_checksum(file->span) != checksum ||
		 opened_may_be_cut(file->span, options_of(&new_files->streams, pair.listed))))
		opened_refuse_change(file);
	after.stamp = file->stamp;
	after.loaded_size = file->span.size;
	after.checksum = checksum;
	after.loaded_at = GetCurrentTimestamp();
	after.update_id = new_files->report->update->id;
	if (after.records > before.records)
		after.loaded_as = NULL;
	file_save(&after);
	return true;
}

/* Give each loader's sink the rows of its new files, and record those as loaded. */
void
new_files_load(NewFiles *new_files)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt file", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	FilePair pair;

	file_sorter_prefetch(new_files->to_load);
	for (int64 bytes = 0; file_sorter_next(new_files->to_load, &pair);)
	{
		new_files->has_more = new_files->most_bytes > 0 && bytes >= new_files->most_bytes;
		if (new_files->has_more)
			break;

		/* Files that keep waiting must not fill each batch, and hold up those after them. */
		if (load_new_file(new_files, pair))
			bytes += pair.listed->stamp.size + FILE_OVERHEAD_BYTES;
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}

void
new_files_free(NewFiles *new_files)
{
	file_sorter_free(new_files->to_load);
}

typedef struct Waiting
{
	FileStreams streams;
	bool has_files;
	TimestampTz oldest;
	StringInfoData obstacle;
} Waiting;

static void
note_waiting(FileVerdict verdict, FilePair pair, const OpenedFile *file, void *arg)
{
	Waiting *waiting = arg;

	if (verdict == FILE_SAME || verdict == FILE_GONE)
		return;
	if (verdict == FILE_REPLACED)
	{
		Overwrites overwrites = overwrites_of(&waiting->streams, pair);

		if (overwrites == OVERWRITES_SKIP)
			return;
		if (overwrites == OVERWRITES_FAIL && waiting->obstacle.len == 0 &&
			is_old_enough(&waiting->streams, pair.listed))
			appendStringInfo(&waiting->obstacle, REPLACED_MESSAGE, pair.listed->name);
	}
	if (!waiting->has_files || pair.listed->stamp.modified_at < waiting->oldest)
		waiting->oldest = pair.listed->stamp.modified_at;
	waiting->has_files = true;
}

/*
 * Has the flow any files with rows to load?  If so, *oldest is the earliest of their times.  If one
 * would fail the refresh, *obstacle is set to say so.  This writes nothing, and needs no lock.
 */
bool
new_files_are_waiting(const Dataset *dataset, const Flow *flow, List *calls, TimestampTz *oldest,
					  char **obstacle)
{
	Waiting waiting = {file_streams_open(flow->id, calls, dataset->owner)};

	initStringInfo(&waiting.obstacle);
	identify_files(&waiting.streams, IDENTIFY_QUICKLY, note_waiting, &waiting);
	*oldest = waiting.oldest;
	if (waiting.obstacle.len > 0)
		*obstacle = waiting.obstacle.data;
	return waiting.has_files;
}

static void
note_loss(FileVerdict verdict, FilePair pair, const OpenedFile *file, void *arg)
{
	StringInfo loss = arg;

	if (loss->len > 0 || pair.loaded == NULL || pair.loaded->records == 0)
		return;
	if (verdict == FILE_GONE)
		appendStringInfo(loss, "File \"%s\" is gone.", pair.loaded->path);
	else if (verdict == FILE_REPLACED)
		appendStringInfo(loss, "File \"%s\" has been replaced.", pair.loaded->path);
}

/* A sentence about a file that no longer holds what the flow read from it, or NULL. */
char *
new_files_find_loss(const Dataset *dataset, const Flow *flow, List *calls)
{
	FileStreams streams = file_streams_open(flow->id, calls, dataset->owner);
	FileScan *scan = file_scan_begin(flow->id);
	const LoadedFile *loaded;
	StringInfoData loss;

	initStringInfo(&loss);
	identify_files(&streams, IDENTIFY_WITH_PAST, note_loss, &loss);
	while (loss.len == 0 && (loaded = file_scan_next(scan)) != NULL)
	{
		if (loaded->was_overwritten)
			appendStringInfo(&loss, "File \"%s\" has been replaced.", loaded->path);
	}
	file_scan_end(scan);
	return loss.len > 0 ? loss.data : NULL;
}
