/*
 * The store for folders in the server's own file system.
 *
 * Links are followed, but never out of the volume.  What a link leads to is left out of a listing
 * if the pattern also matches it under its own name, so that a link such as latest.csv does not
 * load a file twice.  A volume's root has no links in it, and no slash at its end.
 */
#include "postgres.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "format/file/bytes.h"
#include "source/files/store.h"
#include "util/compat.h"

/* A span's handle. */
typedef struct PosixFile
{
	MemoryContextCallback closer;
	int fd;
} PosixFile;

typedef struct Route
{
	char *path; /* as the pattern reaches it */
	char *real; /* once links are followed */
} Route;

typedef struct Search
{
	const Volume *volume;
	const Pattern *pattern;
	StoreVisitor visitor;
	void *arg;
	MemoryContext context; /* holds the folders */
	List *folders;		   /* of Route, yet to be searched */
} Search;

/* realpath(), with "" for the root.  On failure return NULL, with errno set. */
static char *
real_path(const char *path)
{
	char buffer[PATH_MAX];

	if (realpath(path, buffer) == NULL)
		return NULL;
	return pstrdup(strcmp(buffer, "/") == 0 ? "" : buffer);
}

static const char *
root_of(const Volume *volume)
{
	return volume->root;
}

static void
posix_check_options(List *options)
{
	volume_check_names(options, (const char *const[]){"path", "encoding", NULL},
					   "A folder takes the options path and encoding.");
}

static void *
posix_find_root(const ForeignServer *server, Oid role)
{
	char *root = real_path(volume_option(server->options, "path"));

	if (root == NULL)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not open volume \"%s\": %m", server->servername),
				errhint("Its folder must exist on the server, which must be able to read it."));
	return root;
}

/* Raise an error for the failure in errno. */
static void
refuse_path(const Volume *volume, const char *path)
{
	int failure = errno;
	const char *shown = volume_show_path(volume, path);

	/* errcode_for_file_access() would report these three as internal errors. */
	errno = failure;
	ereport(ERROR,
			failure == ELOOP || failure == ENAMETOOLONG || failure == ENXIO ?
				errcode(ERRCODE_IO_ERROR) :
				errcode_for_file_access(),
			errmsg("could not read \"%s\": %m", shown),
			failure == ELOOP ? errhint("Remove the link that leads back to itself.") :
							   errhint("Let the server read it, or remove it."));
}

/*
 * Follow the links in a path, and return where in the volume it leads, or NULL if there is nothing
 * there.  A path that leads out of the volume is an error.
 */
static char *
resolve_path(const Volume *volume, const char *path)
{
	char *real = real_path(psprintf("%s/%s", root_of(volume), path));
	size_t length = strlen(root_of(volume));

	if (real == NULL && (errno == ENOENT || errno == ENOTDIR))
		return NULL;
	if (real == NULL)
		refuse_path(volume, path);
	else if (strncmp(real, root_of(volume), length) == 0 &&
			 (real[length] == '/' || real[length] == '\0'))
		return real + length + (real[length] == '/');
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("cannot read \"%s\", which links to outside its volume",
				   volume_show_path(volume, path)),
			errhint("Remove the link, or leave it out of the path."));
	return NULL;
}

static TimestampTz
time_of(struct statx_timestamp time)
{
	return time_t_to_timestamptz(time.tv_sec) + (time.tv_nsec / 1000);
}

/*
 * Return the type of what has a name in an open folder, or of an open file if the name is empty.
 * A link is not followed.  On failure return 0, with errno set.
 */
static mode_t
read_stamp(int folder_fd, const char *name, FileStamp *stamp)
{
	struct statx status;

	if (statx(folder_fd, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH,
			  STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
		return 0;
	stamp->size = (int64) status.stx_size;
	stamp->inode = (int64) status.stx_ino;
	stamp->modified_at = time_of(status.stx_mtime);
	stamp->changed_at = time_of(status.stx_ctime);

	/* Some file systems claim to know the time of birth, and give zero. */
	stamp->born_at = 0;
	if ((status.stx_mask & STATX_BTIME) && status.stx_btime.tv_sec != 0)
		stamp->born_at = time_of(status.stx_btime);
	return status.stx_mode & S_IFMT;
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
	return psprintf("%s/%s", root_of(search->volume), real);
}

static void
add_folder(Search *search, Route route)
{
	MemoryContext previous = MemoryContextSwitchTo(search->context);
	Route *folder = palloc(sizeof(Route));

	*folder = (Route){pstrdup(route.path), pstrdup(route.real)};
	search->folders = lappend(search->folders, folder);
	MemoryContextSwitchTo(previous);
}

/* Report a file, or queue a folder.  Any link has been followed. */
static void
visit(Search *search, Route route, PathMatch match, mode_t type, const FileStamp *stamp)
{
	if (match != PATH_MATCHES && !S_ISDIR(type))
		return;

	/* What a link leads to will also be found under its own name. */
	if (strcmp(route.path, route.real) != 0 &&
		pattern_match(search->pattern, route.real) == PATH_MATCHES)
		return;

	if (S_ISREG(type))
		search->visitor(search->volume, route.path, stamp, NULL, search->arg);
	else if (S_ISDIR(type))
	{
		/* The limit on the length of names also ends any cycle of links. */
		(void) volume_file_name(search->volume, route.path);
		add_folder(search, route);
	}
	else
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot read \"%s\", which is not a regular file",
					   volume_file_name(search->volume, route.path)),
				errhint("Remove it, or leave it out of the path."));
}

/* Visit whatever a path leads to, and return whether there is anything. */
static bool
follow(Search *search, char *path, PathMatch match)
{
	Route route = {path, resolve_path(search->volume, path)};
	FileStamp stamp;
	mode_t type;

	if (route.real == NULL)
		return false;
	type = read_stamp(AT_FDCWD, full_path(search, route.real), &stamp);
	if (type == 0)
		refuse_path(search->volume, route.path);
	visit(search, route, match, type, &stamp);
	return true;
}

static void
visit_entry(Search *search, const Route *folder, DIR *directory, const char *name)
{
	Route route = {join_path(folder->path, name), join_path(folder->real, name)};
	PathMatch match = pattern_match(search->pattern, route.path);
	FileStamp stamp;
	mode_t type;

	if (match == PATH_DIFFERS || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return;
	type = read_stamp(dirfd(directory), name, &stamp);
	if (type == 0)
	{
		if (errno != ENOENT)
			refuse_path(search->volume, route.path);
	}
	else if (!S_ISLNK(type))
		visit(search, route, match, type, &stamp);
	else if (!follow(search, route.path, match) && match == PATH_MATCHES)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE),
				errmsg("could not read \"%s\", which links to nothing",
					   volume_show_path(search->volume, route.path)),
				errhint("Remove the link."));
}

static void
search_folder(Search *search, const Route *folder, MemoryContext entry_context)
{
	char *path = full_path(search, folder->real);
	DIR *directory = AllocateDir(path);
	const struct dirent *entry;

	if (directory == NULL && errno != ENOENT)
		refuse_path(search->volume, folder->path);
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
		refuse_path(search->volume, folder->path);
	MemoryContextSwitchTo(search->context);
	FreeDir(directory);
}

/* A depth-first search, with one folder open at a time.  A missing folder has no files. */
static void
posix_list(const Volume *volume, const Pattern *pattern, StoreVisitor visitor, void *arg)
{
	Search search = {
		volume, pattern, visitor, arg,
		AllocSetContextCreate(CurrentMemoryContext, "dlt folders", ALLOCSET_DEFAULT_SIZES)};
	MemoryContext entry_context =
		AllocSetContextCreate(search.context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(search.context);

	foreach_ptr(char, start, pattern_starts(pattern))
		(void) follow(&search, start, pattern_match(pattern, start));
	while (search.folders != NIL)
	{
		Route *folder = llast(search.folders);

		search.folders = list_delete_last(search.folders);
		search_folder(&search, folder, entry_context);
		pfree(folder->path);
		pfree(folder->real);
		pfree(folder);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(search.context);
}

/*
 * Open a resolved path one name at a time, so that a link that is swapped in meanwhile is not
 * followed.  This overwrites the path.  On failure return -1, with errno set.
 */
static int
open_without_links(const Volume *volume, char *path)
{
	int fd = BasicOpenFile(psprintf("%s/", root_of(volume)), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char *rest = NULL;

	for (char *name = strtok_r(path, "/", &rest); fd >= 0 && name != NULL;
		 name = strtok_r(NULL, "/", &rest))
	{
		/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
		int next = openat(fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		int saved_errno = errno;

		close(fd);
		errno = saved_errno;
		fd = next;
	}
	return fd;
}

static void
close_file(void *file)
{
	close(((PosixFile *) file)->fd);
	ReleaseExternalFD();
}

static int
fd_of(const FileSpan *span)
{
	return ((const PosixFile *) span->handle)->fd;
}

static void
refuse_read(const FileSpan *span)
{
	ereport(ERROR, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", span->name));
}

static int
posix_read_at(const FileSpan *span, int64 offset, char *buffer, int size)
{
	int done = 0;

	while (done < size)
	{
		ssize_t count;

		CHECK_FOR_INTERRUPTS();
		count = pread(fd_of(span), buffer + done, size - done, offset + done);
		if (count == 0)
			break;
		if (count > 0)
			done += (int) count;
		else if (errno != EINTR)
			refuse_read(span);
	}
	return done;
}

static FileStamp
posix_restamp(FileSpan span)
{
	FileStamp stamp = {0};
	mode_t type = read_stamp(fd_of(&span), "", &stamp);

	if (type == 0)
		refuse_read(&span);

	/* It was listed as a regular file, so something else has taken its name since. */
	if (!S_ISREG(type))
		span_refuse_change(span);
	return stamp;
}

static bool
posix_open(const ListedFile *listed, FileSpan *span, FileStamp *stamp)
{
	const Volume *volume = listed->volume;
	const char *path = listed->path;
	PosixFile *file = palloc(sizeof(PosixFile));
	char *real = resolve_path(volume, path);

	if (real == NULL)
		return false;
	file->fd = open_without_links(volume, real);
	if (file->fd < 0)
	{
		if (errno != ENOENT)
			refuse_path(volume, path);
		return false;
	}
	file->closer = (MemoryContextCallback){close_file, file};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &file->closer);
	ReserveExternalFD();

	span->read_at = posix_read_at;
	span->handle = file;
	*stamp = posix_restamp(*span);
	span->size = stamp->size;
	return true;
}

static bool
posix_is_linked(const Volume *volume, const char *path, FileSpan span)
{
	const char *real = resolve_path(volume, path);
	struct stat status;

	if (real != NULL && strcmp(real, path) != 0)
		return true;
	return fstat(fd_of(&span), &status) == 0 && status.st_nlink > 1;
}

const StoreRoutine posix_store = {
	.prefix = "/",
	.is_immutable = false,
	.max_name_bytes = MAXPGPATH - 1,
	.check_options = posix_check_options,
	.find_root = posix_find_root,
	.list = posix_list,
	.open = posix_open,
	.restamp = posix_restamp,
	.is_linked = posix_is_linked,
};
