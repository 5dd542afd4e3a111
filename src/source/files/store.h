/*
 * The interface between read_files and the places that hold files.
 *
 * Only a store touches the files.  Paths are within a volume, and "" is its root.  Errors show them
 * as users write them, by volume_show_path(), and never tell where the volume is.
 */
#ifndef DLT_SOURCE_FILES_STORE_H
#define DLT_SOURCE_FILES_STORE_H

#include "catalog/file.h"
#include "format/span.h"
#include "source/files/pattern.h"
#include "source/files/volume.h"

typedef struct ListedFile
{
	char *name; /* as users see it, with the volume's in front */
	const Volume *volume;
	char *path; /* within the volume, as its store has it */
	FileStamp stamp;
	TimestampTz listed_at;
	char *version;	  /* by which its store finds just this version; may be NULL */
	void *prefetched; /* what its store's prefetch returned, or NULL */
} ListedFile;

/* Takes a file that has been listed, and copies what it keeps. */
typedef void (*StoreVisitor)(const Volume *volume, char *path, const FileStamp *stamp,
							 char *version, void *arg);

typedef struct StoreRoutine
{
	const char *prefix; /* how the option path starts, for a volume in this store */

	/*
	 * Are its files objects, which appear only once they are whole and never change?  An object
	 * cannot be renamed, only copied, and the inode in its stamp stands for its content.
	 */
	bool is_immutable;

	int max_name_bytes; /* with the volume's name; at most MAX_FILE_NAME_BYTES */

	/* Raise an error if a server's options are not valid, without reaching out to the store. */
	void (*check_options)(List *options);

	/* Return the volume's root, for a role, or raise an error if it is out of reach. */
	void *(*find_root)(const ForeignServer *server, Oid role);

	/* Visit the files that match, in any order.  A file may be visited more than once. */
	void (*list)(const Volume *volume, const Pattern *pattern, StoreVisitor visitor, void *arg);

	/*
	 * Has the last listing shown that there is no such folder?  It is named as a table's log is,
	 * and is in a folder that holds a listed file at some depth.  NULL if looking takes no time.
	 */
	bool (*lacks_log)(const Volume *volume, const char *path);

	/*
	 * Start to fetch a file that will soon be opened, and return without waiting.  The result lasts
	 * until the current memory context is reset.  NULL if opening takes no time.
	 */
	void *(*prefetch)(const ListedFile *listed);

	/*
	 * Fill in the stamp, and all of the span but its name, or return false if there is no such
	 * file.  An immutable store opens only the version that was listed.  The file stays open until
	 * the current memory context is reset, or the listed file ends.
	 */
	bool (*open)(const ListedFile *listed, FileSpan *span, FileStamp *stamp);

	/* Return an open file's present stamp.  An immutable store needs no such callback. */
	FileStamp (*restamp)(FileSpan span);

	/* Is this open file reached by a link, or has it other names?  NULL if there are no links. */
	bool (*is_linked)(const Volume *volume, const char *path, FileSpan span);
} StoreRoutine;

extern const StoreRoutine posix_store;
extern const StoreRoutine s3_store;

#endif
