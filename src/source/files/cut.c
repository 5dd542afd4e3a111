/*
 * The last row of a CSV file, which was loaded before its last value was all written.
 *
 * Many whole files lack their last line break, so such a row has to be loaded.  That it was cut
 * shows only once the file has grown.  The file still has the bytes that it had, so the row can
 * then be made again, in order to find it and take it back.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "format/file/bytes.h"
#include "format/file/reader.h"
#include "source/files/cut.h"

typedef struct LineFilter
{
	int64 line;
	RowSink sink;
} LineFilter;

/* Is the record that starts in the last loaded line no longer what it was? */
static bool
last_record_differs(FileSpan span, const LoadedFile *loaded, const FileLoader *loader)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	const Record *record = NULL;
	MemoryContext previous;
	FileReader *reader;

	decoder_begin_file(loader->decoder, span.name);
	reader = reader_open(span, &loader->call->format, loader->decoder->matcher);
	previous = MemoryContextSwitchTo(row_context);

	/* In other formats a record that is cut short is an error, and is never loaded. */
	if (reader->format->hides_truncation)
	{
		while ((record = reader_next(reader)) != NULL && record->line < loaded->last_line)
			MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(previous);
	return record != NULL && record->line == loaded->last_line &&
		   record->length != loaded->last_length;
}

/*
 * Describe the last loaded row of a file that has grown, or return NULL if that row was whole or
 * has been taken back already.
 */
CutRow *
cut_find(const OpenedFile *file, const LoadedFile *loaded, List *loaders, Bitmapset *streams)
{
	const FileLoader *loader = list_nth(loaders, bms_next_member(streams, -1));
	FileSpan as_loaded = span_prefix(file->span, loaded->loaded_size);
	CutRow *cut;

	as_loaded.name = loaded->loaded_as ? loaded->loaded_as : loaded->path;
	if (loaded->last_line_records == 0 ||
		!file_may_hide_truncation(as_loaded.name, &loader->call->format) ||
		(!span_is_gzipped(as_loaded) && span_ends_line(as_loaded)) ||
		!last_record_differs(file->span, loaded, loader))
		return NULL;
	cut = palloc(sizeof(CutRow));
	*cut = (CutRow){.place = {file->span.name, loaded->last_line},
					.length = loaded->last_length,
					.as_loaded = as_loaded,
					.as_it_is = file->span,
					.progress = *loaded,
					.loaders = loaders,
					.streams = streams};
	cut->progress.last_line_records--;
	return cut;
}

static void
put_if_of_line(TupleTableSlot *row, void *arg)
{
	const LineFilter *filter = arg;
	int column = row->tts_tupleDescriptor->natts - FILE_COLUMNS + FILE_LINE;

	if (DatumGetInt64(row->tts_values[column]) == filter->line)
		filter->sink.put(row, filter->sink.arg);
}

/* Read on from just before the record, with nothing reported or stored.  Return the progress. */
static LoadedFile
read_silently(const CutRow *cut, FileSpan span, int stream, RowSink sink)
{
	LoadedFile progress = cut->progress;

	loader_read(loader_for_rereading(list_nth(cut->loaders, stream), sink), span, &progress);
	return progress;
}

/* Give the sink the row, if any, that a stream makes of the record in one of the two spans. */
void
cut_read(const CutRow *cut, FileSpan span, int stream, RowSink sink)
{
	LineFilter filter = {cut->place.line, sink};

	(void) read_silently(cut, span, stream, (RowSink){put_if_of_line, &filter});
}

/* Make the file's entry say that the record has not been read. */
void
cut_forget(const CutRow *cut, LoadedFile *entry)
{
	LoadedFile twice =
		read_silently(cut, cut->as_loaded, bms_prev_member(cut->streams, -1), sink_to_nowhere());

	/*
	 * Reading the record again has counted it twice, which shows how much to take away.  The
	 * options may have changed since, and with them whether it fits, so the counts stop at zero.
	 */
	entry->rescued = Max(entry->rescued - (twice.rescued - entry->rescued), 0);
	entry->quarantined = Max(entry->quarantined - (twice.quarantined - entry->quarantined), 0);
	entry->records--;
	entry->last_line_records--;
}
