/*
 * Where in a file we are, for errors.
 */
#ifndef DLT_PLACE_H
#define DLT_PLACE_H

typedef struct Place
{
	const char *file;
	int64 line; /* counted from 1; 0 for the file as a whole */
} Place;

extern char *place_describe(Place place);

/* Fail, naming the place.  The cause is a phrase, and a detail or a hint may follow it. */
#define PLACE_ERROR(place, sqlstate, cause, ...)                                                   \
	ereport(ERROR, errcode(sqlstate),                                                              \
			errmsg("could not read %s: %s", place_describe(place), cause), __VA_ARGS__)

#define STILL_WRITTEN_HINT                                                                         \
	"If it is still being written, refresh later or set min_age.  Otherwise replace or remove it."

#endif
