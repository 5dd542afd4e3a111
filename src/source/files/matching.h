/*
 * Pairing unknown files with the catalog's entries.  This is for identity.c alone.
 */
#ifndef DLT_FILE_MATCHING_H
#define DLT_FILE_MATCHING_H

#include "lib/bloomfilter.h"

#include "source/files/identity.h"
#include "source/files/prefix.h"

typedef struct Matching
{
	const FileStreams *streams;
	IdentityDepth depth;
	FileVisitor visitor;
	void *arg;

	MemoryContext context;
	MemoryContext file_context; /* reset after each file */
	Pile *files;				/* unknown so far */
	Pile *entries;				/* unclaimed so far, each with any file that contests it */
	bool has_gone_entries;		/* which are not in that pile at first */
	Pile *related;			  /* entries, claimed or not, that may share an unknown file's inode */
	TimestampTz latest_birth; /* no entry's file was born after it */
	TimestampTz earliest_birth; /* of an unknown file */
	bloom_filter *clues;		/* NULL until there is any */
	PrefixSet prefixes;			/* for the last round */
} Matching;

extern bool stamp_has_inode_of(const FileStamp *stamp, const LoadedFile *loaded);

extern void matching_give_verdict(const Matching *self, FileVerdict verdict,
								  const ListedFile *listed, const LoadedFile *loaded);
extern void matching_give_match(const Matching *self, FilePair pair, const OpenedFile *file);
extern void matching_add_unclaimed(Matching *self, const LoadedFile *loaded);
extern void matching_add_related(Matching *self);
extern void matching_play_rounds(Matching *self);

#endif
