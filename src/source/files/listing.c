/*
 * The files that some patterns match, in the order of their names.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "source/files/sorter.h"

struct Listing
{
	FileSorter *files;
	char last_name[MAX_FILE_NAME_BYTES + 1]; /* several patterns may match one file */
};

Listing *
listing_create(void)
{
	Listing *listing = palloc0(sizeof(Listing));

	listing->files = file_sorter_create();
	return listing;
}

static void
add_file(const Volume *volume, char *path, const FileStamp *stamp, char *version, void *arg)
{
	const Listing *listing = arg;
	ListedFile listed = {volume_file_name(volume, path), volume, path, *stamp,
						 GetCurrentTimestamp(),			 version};

	file_sorter_put(listing->files, 0, (FilePair){&listed});
}

/* The volume must last as long as the listing. */
void
listing_add(Listing *listing, const Volume *volume, const Pattern *pattern)
{
	volume->store->list(volume, pattern, add_file, listing);
}

bool
listing_is_empty(const Listing *listing)
{
	return file_sorter_is_empty(listing->files);
}

/* Are there files that listing_next() has yet to look at? */
bool
listing_has_more(const Listing *listing)
{
	return file_sorter_has_more(listing->files);
}

/* Say that the files will be opened as they come; see file_sorter_prefetch(). */
void
listing_prefetch(Listing *listing)
{
	file_sorter_prefetch(listing->files);
}

/* Each file once, and then NULL.  The result lasts until the next call.  No more may be added. */
const ListedFile *
listing_next(Listing *listing)
{
	FilePair pair;

	while (file_sorter_next(listing->files, &pair))
	{
		if (strcmp(pair.listed->name, listing->last_name) == 0)
			continue;
		strlcpy(listing->last_name, pair.listed->name, sizeof(listing->last_name));
		return pair.listed;
	}
	return NULL;
}

void
listing_free(Listing *listing)
{
	file_sorter_free(listing->files);
}
