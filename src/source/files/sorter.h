/*
 * Files, and the catalog's entries for them, sorted within work_mem.
 */
#ifndef DLT_SOURCE_FILES_SORTER_H
#define DLT_SOURCE_FILES_SORTER_H

#include "source/files/listing.h"

/* Either of the two may be NULL. */
typedef struct FilePair
{
	const ListedFile *listed;
	const LoadedFile *loaded;
	uint64 key; /* set by file_sorter_next() */
} FilePair;

typedef struct FileSorter FileSorter;

extern FileSorter *file_sorter_create(void);
extern void file_sorter_put(FileSorter *sorter, uint64 key, FilePair pair);
extern void file_sorter_append(FileSorter *sorter, FilePair pair);
extern bool file_sorter_is_empty(const FileSorter *sorter);
extern void file_sorter_prefetch(FileSorter *sorter);
extern bool file_sorter_has_more(const FileSorter *sorter);
extern bool file_sorter_next(FileSorter *sorter, FilePair *pair);
extern void file_sorter_free(FileSorter *sorter);

#endif
