/*
 * A flow's streams of files, which share one position.
 */
#include "postgres.h"

#include "source/files/streams.h"
#include "util/compat.h"

/* The role must be allowed to read the volumes. */
FileStreams
file_streams_open(int32 flow_id, List *calls, Oid role)
{
	FileStreams streams = {flow_id, calls};

	foreach_ptr(FileCall, call, calls)
		streams.volumes = lappend(streams.volumes, volume_open(call->pattern->volume, role));
	return streams;
}

static Bitmapset *
streams_of_path(const FileStreams *streams, const char *volume_name, const char *path)
{
	Bitmapset *numbers = NULL;

	foreach_ptr(FileCall, call, streams->calls)
	{
		const Volume *volume = list_nth(streams->volumes, foreach_current_index(call));

		if (strcmp(volume->name, volume_name) == 0 &&
			pattern_match(call->pattern, path) == PATH_MATCHES)
			numbers = bms_add_member(numbers, foreach_current_index(call));
	}
	return numbers;
}

/* The numbers of the streams that read a file. */
Bitmapset *
file_streams_of(const FileStreams *streams, const ListedFile *listed)
{
	return streams_of_path(streams, listed->volume->name, listed->path);
}

/* The most cautious allow_overwrites among the streams that read a file. */
Overwrites
file_streams_overwrites(const FileStreams *streams, const ListedFile *listed)
{
	Bitmapset *numbers = file_streams_of(streams, listed);
	Overwrites overwrites = OVERWRITES_LOAD;

	for (int i = -1; (i = bms_next_member(numbers, i)) >= 0;)
	{
		const FileCall *call = list_nth(streams->calls, i);

		if (overwrites != OVERWRITES_FAIL && call->overwrites != OVERWRITES_LOAD)
			overwrites = call->overwrites;
	}
	return overwrites;
}

/* Is the file read only by other streams than the entry's was?  If so, it is new to them. */
bool
file_streams_differ(const FileStreams *streams, const ListedFile *listed, const LoadedFile *loaded)
{
	size_t length = strcspn(loaded->path, "/");
	Bitmapset *before =
		streams_of_path(streams, pnstrdup(loaded->path, length), loaded->path + length + 1);

	return before != NULL && !bms_overlap(before, file_streams_of(streams, listed));
}
