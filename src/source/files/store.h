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

/* Takes a file that has been listed, and copies what it keeps. */
typedef void (*StoreVisitor)(const Volume *volume, char *path, const FileStamp *stamp, void *arg);

typedef struct StoreRoutine
{
	const char *prefix; /* how the option path starts, for a volume in this store */

	/* Does a file appear only once it is whole, and never change while it is open? */
	bool is_immutable;

	/* Return the volume's root, given its option path, or raise an error if it is out of reach. */
	char *(*find_root)(const char *volume_name, const char *location);

	/* Visit the files that match, in any order.  A file may be visited more than once. */
	void (*list)(const Volume *volume, const Pattern *pattern, StoreVisitor visitor, void *arg);

	/*
	 * Fill in the stamp, and all of the span but its name, or return false if there is no such
	 * file. The file stays open until the current memory context is reset.
	 */
	bool (*open)(const Volume *volume, const char *path, FileSpan *span, FileStamp *stamp);

	/* Return an open file's present stamp.  An immutable store needs no such callback. */
	FileStamp (*restamp)(FileSpan span);

	/* Is this open file reached by a link, or has it other names?  NULL if there are no links. */
	bool (*is_linked)(const Volume *volume, const char *path, FileSpan span);
} StoreRoutine;

extern const StoreRoutine posix_store;

#endif
