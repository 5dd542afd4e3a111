/*
 * Reading again the files that a flow has loaded, each as far as it has loaded it.
 *
 * The flow has just been refreshed, so its entries have the files' present names.  A file that has
 * come or grown since is left to the next refresh.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "source/files/opened.h"
#include "source/files/reread.h"

static void
reread_file(FileLoader *loader, const ListedFile *listed, const LoadedFile *loaded)
{
	const OpenedFile *file = opened_open(listed);
	FileSpan span;

	if (file == NULL)
		return;
	span = file->span;

	/* No refresh reads a replacement that it has skipped, so all of that is for us to read. */
	if (!loaded->is_replaced)
	{
		if ((file->stamp.size != loaded->stamp.size ||
			 file->stamp.modified_at != loaded->stamp.modified_at) &&
			!opened_starts_with(file, loaded))
			opened_refuse_change(file);
		span = span_prefix(span, loaded->loaded_size);
	}
	if (loaded->loaded_as != NULL)
		span.name = loaded->loaded_as;
	loader_read(loader, span, &(LoadedFile){0});
	if (opened_has_changed(file))
		opened_refuse_change(file);
}

/* Give the loader's sink the rows of one of the flow's streams.  Nothing is reported or stored. */
void
files_reread(FileLoader *loader, int32 flow_id, Oid owner)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt file", ALLOCSET_DEFAULT_SIZES);
	const Pattern *pattern = loader->call->pattern;
	Listing *listing = listing_create();
	FileScan *scan = file_scan_begin(flow_id);
	const LoadedFile *loaded = file_scan_next(scan);
	const ListedFile *listed;

	loader->is_rereading = true;
	listing_add(listing, volume_open(pattern->volume, owner), pattern);
	while ((listed = listing_next(listing)) != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(context);

		while (loaded != NULL && (file_is_gone(loaded) || strcmp(loaded->path, listed->name) < 0))
			loaded = file_scan_next(scan);
		if (loaded != NULL && loaded->records > 0 && strcmp(loaded->path, listed->name) == 0)
			reread_file(loader, listed, loaded);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(context);
	}
	file_scan_end(scan);
	listing_free(listing);
	MemoryContextDelete(context);
}
