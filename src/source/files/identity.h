/*
 * Telling which of the files in a flow's paths it has loaded before.
 */
#ifndef DLT_FILE_IDENTITY_H
#define DLT_FILE_IDENTITY_H

#include "source/files/opened.h"
#include "source/files/sorter.h"
#include "source/files/streams.h"

typedef enum FileVerdict
{
	FILE_NEW,	   /* nothing has been loaded from it */
	FILE_SAME,	   /* it holds just what was loaded, but under another name or stamp */
	FILE_GROWN,	   /* it holds that and more, under any name */
	FILE_REPLACED, /* it has the name of a loaded file, and other content */
	FILE_IN_DOUBT, /* it may be new, or a copy that has outlived the loaded file */
	FILE_GONE	   /* the loaded file is nowhere in the paths */
} FileVerdict;

/* A new file has no entry, and one that is gone is not listed.  A file that has grown is open,
 * and one that is the same may be.  No other is. */
typedef void (*FileVisitor)(FileVerdict verdict, FilePair pair, const OpenedFile *file, void *arg);

typedef enum IdentityDepth
{
	IDENTIFY_QUICKLY, /* a file in doubt passes for new, which spares reading every new file */
	IDENTIFY_FULLY,
	IDENTIFY_WITH_PAST /* files that an earlier refresh found gone are reported again */
} IdentityDepth;

extern void identify_files(const FileStreams *streams, IdentityDepth depth, FileVisitor visitor,
						   void *arg);

#endif
