/*
 * The files that some patterns match, in the order of their names.
 *
 * Links are followed within the volume.  What one leads to is left out if the pattern also matches
 * it under its own name, so that a link such as latest.csv does not load a file twice.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "source/files/pile.h"
#include "util/compat.h"

struct Listing
{
	Pile *files;
	char last_name[MAXPGPATH]; /* several patterns may match one file */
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
	Listing *listing = palloc0(sizeof(Listing));

	listing->files = pile_create();
	return listing;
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
		pile_put(search->listing->files, 0,
				 (FilePair){&(ListedFile){name, search->volume, spot.path, *stamp,
										  GetCurrentTimestamp()}});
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
	return pile_is_empty(listing->files);
}

/* Each file once, and then NULL.  The result lasts until the next call.  No more may be added. */
const ListedFile *
listing_next(Listing *listing)
{
	FilePair pair;

	while (pile_next(listing->files, &pair))
	{
		if (strcmp(pair.listed->name, listing->last_name) == 0)
			continue;
		strlcpy(listing->last_name, pair.listed->name, MAXPGPATH);
		return pair.listed;
	}
	return NULL;
}

void
listing_free(Listing *listing)
{
	pile_free(listing->files);
}
