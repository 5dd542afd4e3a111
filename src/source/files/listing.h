/*
 * The files that some patterns match, in the order of their names.
 */
#ifndef DLT_LISTING_H
#define DLT_LISTING_H

#include <sys/stat.h>

#include "datatype/timestamp.h"

#include "source/files/pattern.h"
#include "source/files/volume.h"

typedef struct ListedFile
{
	char *name; /* as users see it, with the volume's in front */
	const Volume *volume;
	char *path; /* within the volume, as the file system has it */
	int64 size;
	TimestampTz modified_at;
	TimestampTz listed_at;
} ListedFile;

typedef struct Listing Listing;

extern Listing *listing_create(void);
extern void listing_add(Listing *listing, const Volume *volume, const Pattern *pattern);
extern void listing_add_file(Listing *listing, const ListedFile *file);
extern bool listing_is_empty(const Listing *listing);
extern const ListedFile *listing_next(Listing *listing);
extern void listing_free(Listing *listing);

extern TimestampTz status_modified_at(const struct stat *status);

#endif
