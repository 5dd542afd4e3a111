/*
 * Where in a file we are, for errors.
 */
#include "postgres.h"

#include "format/file/place.h"

char *
place_describe(Place place)
{
	return place.line > 0 ? psprintf("file \"%s\", line " INT64_FORMAT, place.file, place.line) :
							psprintf("file \"%s\"", place.file);
}
