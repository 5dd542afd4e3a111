/*
 * The last row of a CSV file, which was loaded before its last value was all written.
 */
#ifndef DLT_FILE_CUT_H
#define DLT_FILE_CUT_H

#include "format/file/place.h"
#include "source/files/load.h"
#include "source/files/opened.h"

typedef struct CutRow
{
	Place place;
	int length;			 /* of the record as it was loaded */
	FileSpan as_loaded;	 /* the file, by the name and size that it had then */
	FileSpan as_it_is;	 /* and now */
	LoadedFile progress; /* up to just before the record */
	List *loaders;		 /* all of the flow's */
	Bitmapset *streams;	 /* the numbers of those that read this file */
} CutRow;

/* Takes what came of the row out of the flow's target, or raises an error. */
typedef void (*CutHandler)(const CutRow *cut, void *arg);

extern CutRow *cut_find(const OpenedFile *file, const LoadedFile *loaded, List *loaders,
						Bitmapset *streams);
extern void cut_read(const CutRow *cut, FileSpan span, int stream, RowSink sink);
extern void cut_forget(const CutRow *cut, LoadedFile *entry);

#endif
