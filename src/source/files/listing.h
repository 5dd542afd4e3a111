/*
 * The files that some patterns match, in the order of their names.
 */
#ifndef DLT_LISTING_H
#define DLT_LISTING_H

#include "source/files/store.h"

typedef struct Listing Listing;

extern Listing *listing_create(void);
extern void listing_add(Listing *listing, const Volume *volume, const Pattern *pattern);
extern bool listing_is_empty(const Listing *listing);
extern bool listing_has_more(const Listing *listing);
extern void listing_prefetch(Listing *listing);
extern const ListedFile *listing_next(Listing *listing);
extern void listing_free(Listing *listing);

#endif
