/*
 * Telling which of the files in a flow's paths it has loaded before.
 *
 * The sorted listing is merged with the catalog's entries by name, and a file whose stamp is as it
 * was costs nothing more.  What is left over are unknown files and unclaimed entries, which
 * matching.c pairs as far as it can.  The rest are new, replaced or gone.
 *
 * Nothing is written here, so the state of a dataset is judged as its refresh would judge it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "source/files/matching.h"
#include "util/compat.h"

static bool
is_as_last_seen(const FileStamp *stamp, const LoadedFile *loaded)
{
	if (stamp->size != loaded->stamp.size || stamp->modified_at != loaded->stamp.modified_at ||
		stamp->inode != loaded->stamp.inode)
		return false;

	/* Version 0.1.0 did not store this time. */
	if (loaded->stamp.changed_at == 0)
		return stamp->changed_at <= loaded->loaded_at;
	return stamp->changed_at == loaded->stamp.changed_at;
}

/* Judge a file by the entry of its name, unless another entry or file could have a better claim. */
static bool
settle_in_place(const Matching *self, const ListedFile *listed, const LoadedFile *loaded)
{
	const OpenedFile *file;

	if (is_as_last_seen(&listed->stamp, loaded))
	{
		if (!loaded->is_replaced)
			return true;
		if (file_streams_overwrites(self->streams, listed) == OVERWRITES_SKIP)
		{
			matching_give_verdict(self, FILE_REPLACED, listed, loaded);
			return true;
		}
	}
	if (listed->stamp.size != loaded->loaded_size && !stamp_has_inode_of(&listed->stamp, loaded))
		return false;
	if ((file = opened_open(listed)) == NULL || !opened_starts_with(file, loaded))
		return false;
	matching_give_match(self, (FilePair){listed, loaded}, file);
	return true;
}

/* Either may be NULL.  An entry for a file that had no records has nothing to be claimed for. */
static void
visit_name(Matching *self, const ListedFile *listed, const LoadedFile *loaded)
{
	if (loaded != NULL && loaded->records == 0 && !loaded->was_overwritten)
	{
		if (listed != NULL && is_as_last_seen(&listed->stamp, loaded))
			return;
		matching_give_verdict(self, FILE_GONE, NULL, loaded);
		loaded = NULL;
	}
	if (listed != NULL && loaded != NULL && settle_in_place(self, listed, loaded))
		return;
	if (listed != NULL)
	{
		self->earliest_birth = Min(self->earliest_birth, listed->stamp.born_at);
		pile_append(self->files, (FilePair){listed});
	}
	if (loaded != NULL)
		matching_add_unclaimed(self, loaded);
}

static const LoadedFile *
next_present(Matching *self, FileScan *scan)
{
	const LoadedFile *loaded;

	while ((loaded = file_scan_next(scan)) != NULL && file_is_gone(loaded))
		self->has_gone_entries = true;
	if (loaded != NULL)
		self->latest_birth =
			Max(self->latest_birth,
				loaded->stamp.born_at != 0 ? loaded->stamp.born_at : loaded->loaded_at);
	return loaded;
}

static void
merge_by_name(Matching *self, Listing *listing)
{
	FileScan *scan = file_scan_begin(self->streams->flow_id);
	const ListedFile *listed = listing_next(listing);
	const LoadedFile *loaded = next_present(self, scan);

	MemoryContextSwitchTo(self->file_context);
	while (listed != NULL || loaded != NULL)
	{
		int order = listed == NULL ? 1 : loaded == NULL ? -1 : strcmp(listed->name, loaded->path);

		visit_name(self, order <= 0 ? listed : NULL, order >= 0 ? loaded : NULL);
		MemoryContextReset(self->file_context);
		if (order <= 0)
			listed = listing_next(listing);
		if (order >= 0)
			loaded = next_present(self, scan);
	}
	MemoryContextSwitchTo(self->context);
	file_scan_end(scan);
}

/* This frees the pile. */
static void
judge_unpaired(const Matching *self, Pile *pile)
{
	FilePair pair;

	MemoryContextSwitchTo(self->file_context);
	while (pile_next(pile, &pair, NULL))
	{
		if (pair.loaded == NULL)
			matching_give_verdict(self, FILE_NEW, pair.listed, NULL);
		else if (pair.listed != NULL)
			matching_give_verdict(self, FILE_REPLACED, pair.listed, pair.loaded);
		else if (!file_is_gone(pair.loaded) || self->depth == IDENTIFY_WITH_PAST)
			matching_give_verdict(self, FILE_GONE, NULL, pair.loaded);
		MemoryContextReset(self->file_context);
	}
	MemoryContextSwitchTo(self->context);
	pile_free(pile);
}

/*
 * Give the visitor a verdict on each file and entry that is not as the last refresh left it, in no
 * particular order.  It runs in a memory context for that file alone.  It may change the entry that
 * it is given, but must not yet move it to another name or mark it as gone.
 */
void
identify_files(const FileStreams *streams, IdentityDepth depth, FileVisitor visitor, void *arg)
{
	Matching self = {
		streams, depth, visitor, arg, .latest_birth = DT_NOBEGIN, .earliest_birth = DT_NOEND};
	MemoryContext previous;
	Listing *listing;

	self.context = AllocSetContextCreate(CurrentMemoryContext, "dlt files", ALLOCSET_DEFAULT_SIZES);
	self.file_context = AllocSetContextCreate(self.context, "dlt file", ALLOCSET_DEFAULT_SIZES);
	previous = MemoryContextSwitchTo(self.context);
	self.files = pile_create();
	self.entries = pile_create();
	self.related = pile_create();
	listing = listing_create();
	foreach_ptr(FileCall, call, streams->calls)
		listing_add(listing, list_nth(streams->volumes, foreach_current_index(call)),
					call->pattern);
	merge_by_name(&self, listing);
	listing_free(listing);

	if (depth == IDENTIFY_WITH_PAST || self.earliest_birth <= self.latest_birth ||
		(self.has_gone_entries && !pile_is_empty(self.files)))
		matching_add_related(&self);
	matching_play_rounds(&self);
	pile_free(self.related);
	judge_unpaired(&self, self.entries);
	judge_unpaired(&self, self.files);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(self.context);
}
