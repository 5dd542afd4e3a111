/*
 * The files that some patterns match, in the order of their names.
 *
 * Links are followed within the volume.  What one leads to is left out if the pattern also matches
 * it under its own name, so that a link such as latest.csv does not load a file twice.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "source/files/listing.h"
#include "util/compat.h"
#include "util/sorter.h"

enum
{
	COL_NAME,
	COL_VOLUME,
	COL_PATH, /* null if the name tells it */
	COL_SIZE,
	COL_INODE,
	COL_MODIFIED_AT,
	COL_CHANGED_AT,
	COL_BORN_AT,
	COL_LISTED_AT,
	COLUMNS
};

struct Listing
{
	Tuplesortstate *sort;
	TupleTableSlot *input;
	TupleTableSlot *output;
	List *volumes;
	int64 count;
	bool is_sorted;
	ListedFile file;
};

/* A path as the pattern reaches it, and where that is. */
typedef struct Spot
{
	char *path;
	char *real;
} Spot;

typedef struct Search
{
	Listing *listing;
	const Volume *volume;
	const Pattern *pattern;
	MemoryContext context; /* for the folders that wait */
	List *folders;		   /* of Spot */
} Search;

static TimestampTz
time_of(struct statx_timestamp time)
{
	return time_t_to_timestamptz(time.tv_sec) + (time.tv_nsec / 1000);
}

/*
 * Return the type of what has a name in an open folder, or of an open file if the name is empty.
 * A link is not followed.  On failure return 0, with errno set.
 */
mode_t
stamp_read(int folder_fd, const char *name, FileStamp *stamp)
{
	struct statx status;

	if (statx(folder_fd, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH,
			  STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
		return 0;
	stamp->size = (int64) status.stx_size;
	stamp->inode = (int64) status.stx_ino;
	stamp->modified_at = time_of(status.stx_mtime);
	stamp->changed_at = time_of(status.stx_ctime);

	/* Some file systems claim to know it, and give zero. */
	stamp->born_at = 0;
	if ((status.stx_mask & STATX_BTIME) && status.stx_btime.tv_sec != 0)
		stamp->born_at = time_of(status.stx_btime);
	return status.stx_mode & S_IFMT;
}

Listing *
listing_create(void)
{
	const Oid types[COLUMNS] = {TEXTOID, INT4OID, BYTEAOID, INT8OID, INT8OID,
								INT8OID, INT8OID, INT8OID,	INT8OID};
	Listing *listing = palloc0(sizeof(Listing));
	TupleDesc desc = CreateTemplateTupleDesc(COLUMNS);

	for (int i = 0; i < COLUMNS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL, types[i], -1, 0);
	TupleDescInitEntryCollation(desc, COL_NAME + 1, C_COLLATION_OID);
	listing->sort = sorter_begin(desc, list_make1_int(COL_NAME));
	listing->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	listing->output = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	return listing;
}

static int
volume_number(Listing *listing, const Volume *volume)
{
	MemoryContext previous;

	foreach_ptr(Volume, known, listing->volumes)
	{
		if (known == volume)
			return foreach_current_index(known);
	}
	previous = MemoryContextSwitchTo(GetMemoryChunkContext(listing));
	listing->volumes = lappend(listing->volumes, unconstify(Volume *, volume));
	MemoryContextSwitchTo(previous);
	return list_length(listing->volumes) - 1;
}

/* Its volume must last as long as the listing.  Call in a short-lived memory context. */
static void
add_file(Listing *listing, const ListedFile *file)
{
	TupleTableSlot *row = ExecClearTuple(listing->input);

	memset(row->tts_isnull, false, sizeof(bool) * COLUMNS);
	row->tts_values[COL_NAME] = CStringGetTextDatum(file->name);
	row->tts_values[COL_VOLUME] = Int32GetDatum(volume_number(listing, file->volume));
	row->tts_isnull[COL_PATH] =
		strcmp(file->name + strlen(file->volume->name) + 1, file->path) == 0;
	row->tts_values[COL_PATH] =
		row->tts_isnull[COL_PATH] ? (Datum) 0 : CStringGetTextDatum(file->path);
	row->tts_values[COL_SIZE] = Int64GetDatum(file->stamp.size);
	row->tts_values[COL_INODE] = Int64GetDatum(file->stamp.inode);
	row->tts_values[COL_MODIFIED_AT] = Int64GetDatum(file->stamp.modified_at);
	row->tts_values[COL_CHANGED_AT] = Int64GetDatum(file->stamp.changed_at);
	row->tts_values[COL_BORN_AT] = Int64GetDatum(file->stamp.born_at);
	row->tts_values[COL_LISTED_AT] = Int64GetDatum(file->listed_at);
	tuplesort_puttupleslot(listing->sort, ExecStoreVirtualTuple(row));
	listing->count++;
}

/* This runs twice for every file in every refresh, and psprintf() takes several times as long. */
static char *
join_path(const char *folder, const char *name)
{
	size_t name_size = strlen(name) + 1;
	char *path = palloc(strlen(folder) + 1 + name_size);
	char *end = stpcpy(path, folder);

	if (end > path)
		*end++ = '/';
	memcpy(end, name, name_size);
	return path;
}

static char *
full_path(const Search *search, const char *real)
{
	return psprintf("%s/%s", search->volume->root, real);
}

static void
add_folder(Search *search, Spot spot)
{
	MemoryContext previous = MemoryContextSwitchTo(search->context);
	Spot *folder = palloc(sizeof(Spot));

	*folder = (Spot){pstrdup(spot.path), pstrdup(spot.real)};
	search->folders = lappend(search->folders, folder);
	MemoryContextSwitchTo(previous);
}

/* The type is not that of a link. */
static void
visit(Search *search, Spot spot, PathMatch match, mode_t type, const FileStamp *stamp)
{
	char *name;

	if ((match != PATH_MATCHES && !S_ISDIR(type)) ||
		(strcmp(spot.path, spot.real) != 0 &&
		 pattern_match(search->pattern, spot.real) == PATH_MATCHES))
		return;

	name = volume_show_path(search->volume, spot.path);
	if (strlen(name) >= MAXPGPATH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("path \"%s\" is longer than the limit of %d bytes", name, MAXPGPATH - 1),
				errhint("Rename it."));
	if (S_ISDIR(type))
		add_folder(search, spot);
	else if (S_ISREG(type))
		add_file(search->listing,
				 &(ListedFile){name, search->volume, spot.path, *stamp, GetCurrentTimestamp()});
	else
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot read \"%s\", which is not a regular file", name),
				errhint("Remove it, or leave it out of the path."));
}

/* Visit whatever a path leads to, and return whether there is anything. */
static bool
follow(Search *search, char *path, PathMatch match)
{
	Spot spot = {path, volume_resolve(search->volume, path)};
	FileStamp stamp;
	mode_t type;

	if (spot.real == NULL)
		return false;
	if ((type = stamp_read(AT_FDCWD, full_path(search, spot.real), &stamp)) == 0)
		volume_refuse(search->volume, spot.path);
	visit(search, spot, match, type, &stamp);
	return true;
}

static void
visit_entry(Search *search, const Spot *folder, DIR *directory, const char *name)
{
	Spot spot = {join_path(folder->path, name), join_path(folder->real, name)};
	PathMatch match = pattern_match(search->pattern, spot.path);
	FileStamp stamp;
	mode_t type;

	if (match == PATH_DIFFERS || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return;
	if ((type = stamp_read(dirfd(directory), name, &stamp)) == 0)
	{
		if (errno != ENOENT)
			volume_refuse(search->volume, spot.path);
	}
	else if (!S_ISLNK(type))
		visit(search, spot, match, type, &stamp);
	else if (!follow(search, spot.path, match) && match == PATH_MATCHES)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE),
				errmsg("could not read \"%s\", which links to nothing",
					   volume_show_path(search->volume, spot.path)),
				errhint("Remove the link."));
}

static void
search_folder(Search *search, const Spot *folder, MemoryContext entry_context)
{
	char *path = full_path(search, folder->real);
	DIR *directory = AllocateDir(path);
	const struct dirent *entry;

	if (directory == NULL && errno != ENOENT)
		volume_refuse(search->volume, folder->path);
	pfree(path);
	if (directory == NULL)
		return;
	MemoryContextSwitchTo(entry_context);
	for (errno = 0; (entry = readdir(directory)) != NULL; errno = 0)
	{
		visit_entry(search, folder, directory, entry->d_name);
		MemoryContextReset(entry_context);
	}
	if (errno != 0)
		volume_refuse(search->volume, folder->path);
	MemoryContextSwitchTo(search->context);
	FreeDir(directory);
}

/* The volume must last as long as the listing.  A folder that does not exist has no files. */
void
listing_add(Listing *listing, const Volume *volume, const Pattern *pattern)
{
	Search search = {
		listing, volume, pattern,
		AllocSetContextCreate(CurrentMemoryContext, "dlt folders", ALLOCSET_DEFAULT_SIZES)};
	MemoryContext entry_context =
		AllocSetContextCreate(search.context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(search.context);

	foreach_ptr(char, start, pattern_starts(pattern))
		(void) follow(&search, start, pattern_match(pattern, start));
	while (search.folders != NIL)
	{
		Spot *folder = llast(search.folders);

		search.folders = list_delete_last(search.folders);
		search_folder(&search, folder, entry_context);
		pfree(folder->path);
		pfree(folder->real);
		pfree(folder);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(search.context);
}

bool
listing_is_empty(const Listing *listing)
{
	return listing->count == 0;
}

/* Take the sorter's row as the file, unless it is the same one again. */
static bool
take_output(Listing *listing)
{
	ListedFile *file = &listing->file;
	const Datum *values = listing->output->tts_values;
	char *name;

	slot_getallattrs(listing->output);
	name = TextDatumGetCString(values[COL_NAME]);
	if (file->name != NULL && strcmp(file->name, name) == 0)
	{
		pfree(name);
		return false;
	}
	if (file->name != NULL)
	{
		pfree(file->name);
		pfree(file->path);
	}
	file->name = name;
	file->volume = list_nth(listing->volumes, DatumGetInt32(values[COL_VOLUME]));
	file->path = listing->output->tts_isnull[COL_PATH] ?
					 pstrdup(name + strlen(file->volume->name) + 1) :
					 TextDatumGetCString(values[COL_PATH]);
	file->stamp.size = DatumGetInt64(values[COL_SIZE]);
	file->stamp.inode = DatumGetInt64(values[COL_INODE]);
	file->stamp.modified_at = DatumGetInt64(values[COL_MODIFIED_AT]);
	file->stamp.changed_at = DatumGetInt64(values[COL_CHANGED_AT]);
	file->stamp.born_at = DatumGetInt64(values[COL_BORN_AT]);
	file->listed_at = DatumGetInt64(values[COL_LISTED_AT]);
	return true;
}

/* Each file once, and then NULL.  The result lasts until the next call.  No more may be added. */
const ListedFile *
listing_next(Listing *listing)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(listing));
	bool found = false;

	CHECK_FOR_INTERRUPTS();
	if (!listing->is_sorted)
		tuplesort_performsort(listing->sort);
	listing->is_sorted = true;
	while (!found && tuplesort_gettupleslot(listing->sort, true, false, listing->output, NULL))
		found = take_output(listing);
	MemoryContextSwitchTo(previous);
	return found ? &listing->file : NULL;
}

void
listing_free(Listing *listing)
{
	tuplesort_end(listing->sort);
}
