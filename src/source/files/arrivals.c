/*
 * The files that are new to a flow's streams.
 *
 * A flow's position is the set of paths that it has loaded, each recorded in the transaction that
 * wrote its rows.  The sorted listing is merged with that set, so a loaded file costs one stat().
 *
 * If its size or time has changed, a checksum tells what happened.  The same file with more at its
 * end was still being written when we loaded it, so the rest is loaded now.  Anything else is
 * another file under an old name.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "source/files/arrivals.h"
#include "source/files/opened.h"
#include "util/compat.h"

/* Opening and recording a file takes about as long as loading this much. */
#define FILE_OVERHEAD_BYTES 4096

typedef enum FileChange
{
	FILE_SAME,
	FILE_GROWN,
	FILE_REPLACED
} FileChange;

/* Either may be NULL, if the file is only listed or only loaded.  Returns false to stop. */
typedef bool (*PairVisitor)(const ListedFile *listed, const LoadedFile *loaded, void *arg);

static Listing *
list_files(List *calls, Oid role, List **volumes)
{
	Listing *listing = listing_create();

	foreach_ptr(FileCall, call, calls)
	{
		*volumes = lappend(*volumes, volume_open(call->pattern->volume, role));
		listing_add(listing, llast(*volumes), call->pattern);
	}
	return listing;
}

static bool
is_as_last_seen(const ListedFile *listed, const LoadedFile *loaded)
{
	return listed->size == loaded->size && listed->modified_at == loaded->modified_at;
}

/* This frees the listing.  The visitor runs in a memory context for its file alone. */
static void
visit_pairs(Listing *listing, int32 flow_id, PairVisitor visitor, void *arg)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt file", ALLOCSET_DEFAULT_SIZES);
	FileScan *scan = file_scan_begin(flow_id);
	const ListedFile *listed = listing_next(listing);
	const LoadedFile *loaded = file_scan_next(scan);
	MemoryContext previous = MemoryContextSwitchTo(context);

	while (listed != NULL || loaded != NULL)
	{
		int order = listed == NULL ? 1 : loaded == NULL ? -1 : strcmp(listed->name, loaded->path);

		if (!visitor(order <= 0 ? listed : NULL, order >= 0 ? loaded : NULL, arg))
			break;
		MemoryContextReset(context);
		listed = order <= 0 ? listing_next(listing) : listed;
		loaded = order >= 0 ? file_scan_next(scan) : loaded;
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	file_scan_end(scan);
	listing_free(listing);
}

static FileChange
find_change(const OpenedFile *file, const LoadedFile *loaded)
{
	FileSpan start = {file->span.name, file->span.fd, loaded->loaded_size};

	if (file->span.size < start.size || span_checksum(start) != loaded->checksum)
		return FILE_REPLACED;
	return file->span.size == start.size ? FILE_SAME :
		   file->inode == loaded->inode	 ? FILE_GROWN :
										   FILE_REPLACED;
}

/* Those of the streams that read a file. */
static List *
loaders_of(const Arrivals *arrivals, const ListedFile *listed)
{
	List *loaders = NIL;

	foreach_ptr(FileLoader, loader, arrivals->loaders)
	{
		const Volume *volume = list_nth(arrivals->volumes, foreach_current_index(loader));

		if (strcmp(volume->name, listed->volume->name) == 0 &&
			pattern_match(loader->call->pattern, listed->path) == PATH_MATCHES)
			loaders = lappend(loaders, loader);
	}
	return loaders;
}

/* A file that had no records can be taken for a new one. */
static bool
starts_again(List *loaders, const LoadedFile *loaded)
{
	bool allows_overwrites = true;

	foreach_ptr(FileLoader, loader, loaders)
		allows_overwrites &= loader->call->allows_overwrites;
	return allows_overwrites || loaded->records == 0;
}

/* Does a file that has been loaded, and has changed, have anything to load?  If not, note that. */
static bool
has_rows_to_load(const Arrivals *arrivals, List *loaders, const OpenedFile *file,
				 const LoadedFile *loaded)
{
	FileChange change = find_change(file, loaded);
	LoadedFile seen = *loaded;

	if (change == FILE_GROWN || (change == FILE_REPLACED && starts_again(loaders, loaded)))
		return true;
	seen.size = file->span.size;
	seen.modified_at = file->modified_at;
	seen.is_replaced = change == FILE_REPLACED;
	seen.inode = seen.is_replaced ? seen.inode : file->inode;
	if (seen.size == loaded->size && seen.modified_at == loaded->modified_at)
		return false;
	file_save(&seen);
	if (seen.is_replaced)
		report_warn(
			arrivals->report, "file replaced",
			psprintf("file \"%s\" has been replaced since it was loaded, and is not loaded again",
					 seen.path),
			NULL, "Give the new file a new name, or set allow_overwrites => true.");
	return false;
}

static bool
note_arrival(const ListedFile *listed, const LoadedFile *loaded, void *arg)
{
	Arrivals *arrivals = arg;
	const OpenedFile *file;
	List *loaders;

	if (listed == NULL ||
		(loaded != NULL && !loaded->is_replaced && is_as_last_seen(listed, loaded)))
		return true;
	loaders = loaders_of(arrivals, listed);
	foreach_ptr(FileLoader, loader, loaders)
	{
		if (!listed_is_old_enough(listed, loader->call->min_age))
			return true;
	}
	if (loaded != NULL && is_as_last_seen(listed, loaded) && !starts_again(loaders, loaded))
		return true;
	if (loaded == NULL ||
		((file = opened_open(listed)) != NULL && has_rows_to_load(arrivals, loaders, file, loaded)))
		listing_add_file(arrivals->listing, listed);
	return true;
}

/* The calls are the flow's streams of files.  The caller holds the dataset's lock. */
Arrivals *
arrivals_find(FileReport *report, List *calls)
{
	Arrivals *arrivals = palloc0(sizeof(Arrivals));
	Listing *all = list_files(calls, report->dataset->owner, &arrivals->volumes);

	arrivals->report = report;
	arrivals->listing = listing_create();
	foreach_ptr(FileCall, call, calls)
		arrivals->loaders =
			lappend(arrivals->loaders,
					loader_create(call, report, psprintf("%d", foreach_current_index(call))));
	visit_pairs(all, report->flow->id, note_arrival, arrivals);
	return arrivals;
}

bool
arrivals_have_news(const Arrivals *arrivals)
{
	return !listing_is_empty(arrivals->listing);
}

/* Where to go on from in a file, or NULL if it has nothing to load after all. */
static LoadedFile *
find_progress(const Arrivals *arrivals, List *loaders, const OpenedFile *file)
{
	LoadedFile *loaded = file_get(arrivals->report->flow->id, file->span.name);
	LoadedFile *fresh = palloc0(sizeof(LoadedFile));

	if (loaded != NULL && !has_rows_to_load(arrivals, loaders, file, loaded))
		return NULL;
	if (loaded != NULL && !starts_again(loaders, loaded))
		return loaded;
	fresh->flow_id = arrivals->report->flow->id;
	fresh->path = pstrdup(file->span.name);
	fresh->was_overwritten = loaded != NULL && (loaded->records > 0 || loaded->was_overwritten);
	return fresh;
}

static void
read_and_record(const Arrivals *arrivals, List *loaders, const OpenedFile *file,
				const LoadedFile *before)
{
	uint32 checksum = span_checksum(file->span);
	LoadedFile after = *before;

	foreach_ptr(FileLoader, loader, loaders)
	{
		after = *before;
		loader_read(loader, file->span, &after);
	}

	/* More at its end does no harm. */
	if (opened_has_changed(file) &&
		(span_checksum(file->span) != checksum ||
		 opened_may_be_cut(file->span, &((FileLoader *) linitial(loaders))->call->format)))
		opened_refuse_change(file);
	after.size = after.loaded_size = file->span.size;
	after.modified_at = file->modified_at;
	after.is_replaced = false;
	after.inode = file->inode;
	after.checksum = checksum;
	after.loaded_at = GetCurrentTimestamp();
	after.update_id = arrivals->report->update->id;
	file_save(&after);
}

static void
load_arrival(const Arrivals *arrivals, const ListedFile *listed)
{
	const OpenedFile *file = opened_open(listed);
	List *loaders = loaders_of(arrivals, listed);
	const LoadedFile *progress;

	if (file == NULL)
		return;
	if (!opened_wait_for_quiet(file, &((FileLoader *) linitial(loaders))->call->format))
		report_warn(arrivals->report, "file waiting",
					psprintf("file \"%s\" is still being written", listed->name), NULL,
					"A later refresh will load it.");
	else if ((progress = find_progress(arrivals, loaders, file)) != NULL)
		read_and_record(arrivals, loaders, file, progress);
}

/* Give each loader's sink the rows of its new files, and record those as loaded. */
void
arrivals_load(Arrivals *arrivals)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt file", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	const ListedFile *listed;

	for (int64 bytes = 0; (listed = listing_next(arrivals->listing)) != NULL;
		 bytes += listed->size + FILE_OVERHEAD_BYTES)
	{
		if ((arrivals->has_more = arrivals->most_bytes > 0 && bytes >= arrivals->most_bytes))
			break;
		load_arrival(arrivals, listed);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}

void
arrivals_free(Arrivals *arrivals)
{
	listing_free(arrivals->listing);
}

typedef struct Waiting
{
	bool allows_overwrites;
	bool has_files;
	TimestampTz oldest;
} Waiting;

static bool
note_waiting(const ListedFile *listed, const LoadedFile *loaded, void *arg)
{
	Waiting *waiting = arg;

	if (listed == NULL || (loaded != NULL && is_as_last_seen(listed, loaded) &&
						   !(loaded->is_replaced && waiting->allows_overwrites)))
		return true;
	if (!waiting->has_files || listed->modified_at < waiting->oldest)
		waiting->oldest = listed->modified_at;
	waiting->has_files = true;
	return true;
}

/*
 * Has the flow any new or changed files?  If so, *oldest is the earliest of their times.  This
 * opens no file, writes nothing, and needs no lock.
 */
bool
arrivals_are_waiting(const Dataset *dataset, const Flow *flow, List *calls, TimestampTz *oldest)
{
	List *volumes = NIL;
	Waiting waiting = {0};

	foreach_ptr(FileCall, call, calls)
		waiting.allows_overwrites |= call->allows_overwrites;
	visit_pairs(list_files(calls, dataset->owner, &volumes), flow->id, note_waiting, &waiting);
	*oldest = waiting.oldest;
	return waiting.has_files;
}

static bool
note_loss(const ListedFile *listed, const LoadedFile *loaded, void *arg)
{
	StringInfo loss = arg;
	const OpenedFile *file;

	if (loaded == NULL || (loaded->records == 0 && !loaded->was_overwritten))
		return true;
	if (listed == NULL)
		appendStringInfo(loss, "File \"%s\" is gone.", loaded->path);
	else if (loaded->was_overwritten ||
			 (is_as_last_seen(listed, loaded) ? loaded->is_replaced :
												(file = opened_open(listed)) == NULL ||
													find_change(file, loaded) == FILE_REPLACED))
		appendStringInfo(loss, "File \"%s\" has been replaced.", loaded->path);
	return loss->len == 0;
}

/* A sentence about a file that no longer holds what the flow read from it, or NULL. */
char *
arrivals_find_loss(const Dataset *dataset, const Flow *flow, List *calls)
{
	List *volumes = NIL;
	StringInfoData loss;

	initStringInfo(&loss);
	visit_pairs(list_files(calls, dataset->owner, &volumes), flow->id, note_loss, &loss);
	return loss.len > 0 ? loss.data : NULL;
}
