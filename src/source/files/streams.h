/*
 * A flow's streams of files, which share one position.
 */
#ifndef DLT_FILE_STREAMS_H
#define DLT_FILE_STREAMS_H

#include "source/files/call.h"
#include "source/files/listing.h"

typedef struct FileStreams
{
	int32 flow_id;
	List *calls;
	List *volumes; /* one for each call */
} FileStreams;

extern FileStreams file_streams_open(int32 flow_id, List *calls, Oid role);
extern Bitmapset *file_streams_of(const FileStreams *streams, const ListedFile *listed);
extern Overwrites file_streams_overwrites(const FileStreams *streams, const ListedFile *listed);
extern bool file_streams_differ(const FileStreams *streams, const ListedFile *listed,
								const LoadedFile *loaded);

#endif
