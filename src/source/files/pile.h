/*
 * Files, and the catalog's entries for them, sorted within work_mem.
 */
#ifndef DLT_FILE_PILE_H
#define DLT_FILE_PILE_H

#include "source/files/listing.h"

/* Either of the two may be NULL. */
typedef struct FilePair
{
	const ListedFile *listed;
	const LoadedFile *loaded;
	uint64 key; /* set by pile_next() */
} FilePair;

typedef struct Pile Pile;

extern Pile *pile_create(void);
extern void pile_put(Pile *pile, uint64 key, FilePair pair);
extern void pile_append(Pile *pile, FilePair pair);
extern bool pile_is_empty(const Pile *pile);
extern bool pile_next(Pile *pile, FilePair *pair);
extern void pile_free(Pile *pile);

#endif
