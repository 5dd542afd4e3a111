/*
 * The files that some patterns match, in the order of their names.
 */
#ifndef DLT_LISTING_H
#define DLT_LISTING_H

#include "source/files/store.h"

typedef struct ListedFile
{
	char *name; /* as users see it, with the volume's in front */
	const Volume *volume;
	char *path; /* within the volume, as its store has it */
	FileStamp stamp;
	TimestampTz listed_at;
} ListedFile;

typedef struct Listing Listing;

extern Listing *listing_create(void);
extern void listing_add(Listing *listing, const Volume *volume, const Pattern *pattern);
extern bool listing_is_empty(const Listing *listing);
extern const ListedFile *listing_next(Listing *listing);
extern void listing_free(Listing *listing);

#endif
