/*
 * Telling which of the files in a flow's paths it has loaded before.
 *
 * The sorted listing is merged with the catalog's entries by name, and a file whose stamp is as it
 * was costs nothing more.  Left over are unknown files, and entries whose files have left their
 * names.  They are paired in rounds, from the strongest evidence to the weakest, each a merge join
 * on another key.  Pairs are confirmed by the checksum of what was loaded, and an entry is claimed
 * only once, so equal content alone never hides a file.  The rest are new, replaced or gone.
 *
 * An object has no inode to follow, and a copy of it never keeps its time.  So objects have rounds
 * of their own, and one that is equal to an object that has just gone is in doubt.
 *
 * Nothing is written here, so the state of a dataset is judged as its refresh would judge it.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/bloomfilter.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "source/files/identity.h"
#include "source/files/prefix.h"
#include "util/compat.h"

/* The Bloom filter gets the least memory that one can have, which suits this many keys. */
#define EXPECTED_KEYS 500000

#define GZIP_ENDING ".gz"
#define NO_KEY 0

/* What a file and its entry may have in common. */
typedef enum Key
{
	KEY_INODE,
	KEY_CONTENT_AND_TIME,
	KEY_CONTENT_AND_SECOND, /* as tar keeps times */
	KEY_STEM,				/* the name without gzip's ending */
	KEY_TIME_OF_PACKED,
	KEY_NAME,
	KEY_VERSION,   /* of an object */
	KEY_LAST_NAME, /* with the size, for an object that has no checksum */
	KEY_PREFIX,	   /* the entry's content at the start of the file */

	/* Keys for the Bloom filter alone.  It holds KEY_STEM too. */
	KEY_BIRTH,
	KEY_SECOND_OF_FILE,
	KEY_SECOND_OF_ENTRY
} Key;

typedef struct Matching
{
	const FileStreams *streams;
	IdentityDepth depth;
	FileVisitor visitor;
	void *arg;

	MemoryContext context;
	MemoryContext file_context; /* reset after each file */
	FileSorter *files;			/* unknown so far */
	FileSorter *entries;		/* unclaimed so far, each with any file that contests it */
	FileSorter *related;		/* entries, claimed or not, that may have an unknown file's inode */
	bool has_gone_entries;
	TimestampTz latest_birth;	/* no entry's file was born after it */
	TimestampTz earliest_birth; /* of an unknown file */
	bloom_filter *filter; /* spares reading files and sorting entries that cannot pair; or NULL */
	PrefixSet prefixes;
} Matching;

/* Returns whether a file and an entry of equal keys are a pair, and has then dealt with both. */
typedef bool (*Claim)(Matching *self, const ListedFile *listed, FilePair entry);

/* Hash some numbers into a key, which is never NO_KEY. */
static uint64
make_key(Key kind, int64 a, int64 b, int64 c)
{
	const int64 parts[] = {a, b, c};

	return hash_bytes_extended((const unsigned char *) parts, sizeof(parts), kind) | 1;
}

static bool
is_object(const ListedFile *listed)
{
	return listed->volume->store->is_immutable;
}

static bool
has_gzip_name(const char *name)
{
	const char *ending = strrchr(name, '.');

	return ending != NULL && strcmp(ending, GZIP_ENDING) == 0;
}

static uint64
name_key(Key kind, const char *name)
{
	size_t length = strlen(name);

	if (kind == KEY_STEM && has_gzip_name(name))
		length -= strlen(GZIP_ENDING);
	return hash_bytes_extended((const unsigned char *) name, (int) length, kind) | 1;
}

static TimestampTz
whole_second(TimestampTz time)
{
	return time - (((time % USECS_PER_SEC) + USECS_PER_SEC) % USECS_PER_SEC);
}

static uint64
second_key(Key kind, const FileStamp *stamp)
{
	return make_key(kind, stamp->size, whole_second(stamp->modified_at), 0);
}

static void
filter_add(Matching *self, uint64 key)
{
	if (self->filter == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);

		self->filter = bloom_create(EXPECTED_KEYS, work_mem, 0);
		MemoryContextSwitchTo(previous);
	}
	bloom_add_element(self->filter, (unsigned char *) &key, sizeof(key));
}

/* Has the key been added to the Bloom filter?  There may be false positives. */
static bool
filter_may_have(const Matching *self, uint64 key)
{
	return self->filter != NULL &&
		   !bloom_lacks_element(self->filter, (unsigned char *) &key, sizeof(key));
}

static void
add_unknown(Matching *self, const ListedFile *listed)
{
	const FileStamp *stamp = &listed->stamp;

	filter_add(self, make_key(KEY_BIRTH, stamp->inode, stamp->born_at, 0));
	filter_add(self, make_key(KEY_BIRTH, stamp->inode, 0, 0));
	filter_add(self, name_key(KEY_STEM, listed->name));
	filter_add(self, second_key(KEY_SECOND_OF_FILE, stamp));
	self->earliest_birth = Min(self->earliest_birth, stamp->born_at);
	file_sorter_append(self->files, (FilePair){listed});
}

static void
add_unclaimed(Matching *self, const LoadedFile *loaded)
{
	filter_add(self, second_key(KEY_SECOND_OF_ENTRY, &loaded->stamp));
	file_sorter_append(self->entries, (FilePair){NULL, loaded});
}

static void
give_verdict(const Matching *self, FileVerdict verdict, const ListedFile *listed,
			 const LoadedFile *loaded)
{
	self->visitor(verdict, (FilePair){listed, loaded}, NULL, self->arg);
}

/* If the file, which may be NULL, starts with what was loaded, give its verdict and return true. */
static bool
confirm(const Matching *self, const ListedFile *listed, const LoadedFile *loaded,
		const OpenedFile *file)
{
	if (file == NULL || !opened_starts_with(file, loaded))
		return false;
	self->visitor(file->span.size == loaded->loaded_size ? FILE_SAME : FILE_GROWN,
				  (FilePair){listed, loaded}, file, self->arg);
	return true;
}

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

/*
 * Has the file the entry's inode?  A deleted file's number is soon given to another, which only its
 * time of birth tells apart.  Where that is unknown, a file of the loaded size is left to the round
 * that compares content and time.
 */
static bool
is_same_inode(const FileStamp *stamp, const LoadedFile *loaded)
{
	if (stamp->inode != loaded->stamp.inode || (loaded->stamp.born_at == 0 && file_is_gone(loaded)))
		return false;
	if (stamp->born_at == 0)
		return stamp->size != loaded->loaded_size;
	if (loaded->stamp.born_at == 0)
		return stamp->born_at <= loaded->loaded_at;
	return stamp->born_at == loaded->stamp.born_at;
}

/*
 * Judge a file by the entry of its name.  False if another entry or file could have a better claim.
 */
static bool
judge_in_place(const Matching *self, const ListedFile *listed, const LoadedFile *loaded)
{
	if (is_as_last_seen(&listed->stamp, loaded))
	{
		if (!loaded->is_replaced)
			return true;
		if (file_streams_overwrites(self->streams, listed) == OVERWRITES_SKIP)
		{
			give_verdict(self, FILE_REPLACED, listed, loaded);
			return true;
		}
	}

	/* The same bytes have been uploaded again, which their ETag shows without a download. */
	if (is_object(listed) && !loaded->is_replaced && listed->stamp.inode == loaded->stamp.inode &&
		listed->stamp.size == loaded->loaded_size)
	{
		give_verdict(self, FILE_SAME, listed, loaded);
		return true;
	}
	return (listed->stamp.size == loaded->loaded_size || is_same_inode(&listed->stamp, loaded)) &&
		   confirm(self, listed, loaded, opened_open(listed));
}

/* Deal with the file and the entry that have one name.  Either may be NULL. */
static void
visit_name(Matching *self, const ListedFile *listed, const LoadedFile *loaded)
{
	/* An entry for a file that had no records is not worth pairing with another. */
	if (loaded != NULL && loaded->records == 0 && !loaded->was_overwritten)
	{
		if (listed != NULL && is_as_last_seen(&listed->stamp, loaded))
			return;
		give_verdict(self, FILE_GONE, NULL, loaded);
		loaded = NULL;
	}
	if (listed != NULL && loaded != NULL && judge_in_place(self, listed, loaded))
		return;
	if (listed != NULL)
		add_unknown(self, listed);
	if (loaded != NULL)
		add_unclaimed(self, loaded);
}

/* The next entry whose file was present at the last refresh, or NULL. */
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

/* Merge-join the listing with the entries by name, and collect those of each that do not pair. */
static void
merge_by_name(Matching *self, Listing *listing)
{
	FileScan *scan = file_scan_begin(self->streams->flow_id);
	const ListedFile *listed = listing_next(listing);
	const LoadedFile *loaded = next_present(self, scan);

	MemoryContextSwitchTo(self->file_context);
	while (listed != NULL || loaded != NULL)
	{
		int order;

		if (listed != NULL && loaded != NULL)
			order = strcmp(listed->name, loaded->path);
		else
			order = listed != NULL ? -1 : 1;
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

/*
 * Scan the entries again, for those that may have an unknown file's inode, and for those of gone
 * files that the Bloom filter says may have come back.
 */
static void
add_related(Matching *self)
{
	FileScan *scan = file_scan_begin(self->streams->flow_id);
	const LoadedFile *loaded;

	while ((loaded = file_scan_next(scan)) != NULL)
	{
		const FileStamp *stamp = &loaded->stamp;
		bool shares_inode =
			(stamp->born_at != 0 || !file_is_gone(loaded)) &&
			filter_may_have(self, make_key(KEY_BIRTH, stamp->inode, stamp->born_at, 0));

		if (shares_inode)
			file_sorter_append(self->related, (FilePair){NULL, loaded});
		if (file_is_gone(loaded) && (self->depth == IDENTIFY_WITH_PAST || shares_inode ||
									 filter_may_have(self, name_key(KEY_STEM, loaded->path)) ||
									 filter_may_have(self, second_key(KEY_SECOND_OF_FILE, stamp))))
			add_unclaimed(self, loaded);
	}
	file_scan_end(scan);
}

/* An entry's key in a round that compares content.  For KEY_PREFIX, also add it to the prefixes. */
static uint64
entry_content_key(Matching *self, Key kind, FilePair entry)
{
	const LoadedFile *loaded = entry.loaded;
	TimestampTz time = loaded->stamp.modified_at;

	if (kind != KEY_PREFIX)
		return make_key(kind, loaded->loaded_size, loaded->checksum,
						kind == KEY_CONTENT_AND_SECOND ? whole_second(time) : time);
	if (file_is_gone(loaded) || loaded->records == 0 || !file_has_checksum(loaded) ||
		(self->depth == IDENTIFY_QUICKLY && entry.listed == NULL))
		return NO_KEY;
	prefixes_add(&self->prefixes, (Prefix){loaded->loaded_size, loaded->checksum}, self->context);
	return make_key(kind, loaded->loaded_size, loaded->checksum, 0);
}

/*
 * A file's key in a round that compares content, for which it is read only if some entry may pair
 * with it.  Call once all entries have their keys.
 */
static uint64
file_content_key(Matching *self, Key kind, const ListedFile *listed)
{
	bool may_pair = kind == KEY_PREFIX ?
						self->prefixes.count > 0 :
						filter_may_have(self, second_key(KEY_SECOND_OF_ENTRY, &listed->stamp));
	const OpenedFile *file = may_pair ? opened_open(listed) : NULL;
	Prefix prefix;

	if (file == NULL)
		return NO_KEY;
	if (kind != KEY_PREFIX)
		return make_key(kind, file->span.size, span_checksum(file->span),
						listed->stamp.modified_at);
	if (!prefixes_find(&self->prefixes, file->span, &prefix))
		return NO_KEY;
	return make_key(kind, prefix.size, prefix.checksum, 0);
}

/* The key in a round for objects, which compares what is known without reading them. */
static uint64
object_key(Key kind, FilePair pair)
{
	const LoadedFile *loaded = pair.loaded;
	const char *name = loaded != NULL ? loaded->path : pair.listed->name;
	const FileStamp *stamp = loaded != NULL ? &loaded->stamp : &pair.listed->stamp;

	if (loaded == NULL && !is_object(pair.listed))
		return NO_KEY;
	if (loaded != NULL && (file_is_gone(loaded) || loaded->is_replaced || loaded->records == 0 ||
						   stamp->size != loaded->loaded_size))
		return NO_KEY;
	if (kind == KEY_VERSION)
		return make_key(kind, stamp->size, stamp->inode, 0);
	if (loaded != NULL && (file_has_checksum(loaded) || pair.listed != NULL))
		return NO_KEY;
	return make_key(kind, stamp->size, (int64) name_key(kind, strrchr(name, '/')), 0);
}

/* The key of an entry, or else of an unknown file.  NO_KEY if it has no part in the round. */
static uint64
find_key(Matching *self, Key kind, FilePair pair)
{
	bool is_file = pair.loaded == NULL;
	const char *name = is_file ? pair.listed->name : pair.loaded->path;
	const FileStamp *stamp = is_file ? &pair.listed->stamp : &pair.loaded->stamp;

	if (kind == KEY_STEM || kind == KEY_NAME)
		return name_key(kind, name);
	if (kind == KEY_VERSION || kind == KEY_LAST_NAME)
		return object_key(kind, pair);

	/* Two objects with equal content and time are still two. */
	if (is_file && is_object(pair.listed) && kind != KEY_PREFIX)
		return NO_KEY;
	if (kind == KEY_INODE)
		return make_key(kind, stamp->inode, 0, 0);

	/* gzip keeps the time of a file, so pair packed files with plain entries by that. */
	if (kind == KEY_TIME_OF_PACKED)
		return has_gzip_name(name) == is_file ? make_key(kind, stamp->modified_at, 0, 0) : NO_KEY;
	return is_file ? file_content_key(self, kind, pair.listed) :
					 entry_content_key(self, kind, pair);
}

/* Pair by checksum, as after a move to another file system or a restore. */
static bool
claim_by_content(Matching *self, const ListedFile *listed, FilePair entry)
{
	const OpenedFile *file = opened_open(listed);

	/* If it has moved again since it was listed, neither is judged until the next refresh. */
	return file == NULL || confirm(self, listed, entry.loaded, file);
}

/* Pair a renamed file with its entry. */
static bool
claim_by_inode(Matching *self, const ListedFile *listed, FilePair entry)
{
	return is_same_inode(&listed->stamp, entry.loaded) && claim_by_content(self, listed, entry);
}

/*
 * Report that only the user can say whether the file is the entry's.  But allow_overwrites => true
 * says to load it, so then return false.
 */
static bool
claim_in_doubt(const Matching *self, const ListedFile *listed, const LoadedFile *loaded)
{
	if (file_is_gone(loaded) || file_streams_overwrites(self->streams, listed) == OVERWRITES_LOAD)
		return false;
	give_verdict(self, FILE_IN_DOUBT, listed, loaded);
	return true;
}

/* Pair a file that has been gzipped or gunzipped.  Its entry takes the new size and checksum. */
static bool
claim_repacked(Matching *self, const ListedFile *listed, FilePair entry)
{
	LoadedFile repacked = *entry.loaded;
	Prefix content = {repacked.loaded_size, repacked.checksum};
	bool is_packed = has_gzip_name(listed->name);
	bool has_more = false;
	const OpenedFile *file;

	if (is_packed == has_gzip_name(repacked.path) || repacked.is_replaced)
		return false;
	file = opened_open(listed);
	if (file == NULL || span_is_gzipped(file->span) != is_packed)
		return false;
	if (is_packed && !prefix_is_unpacked_from(file->span, content, &has_more))
		return false;

	/* The packed bytes cannot be had again, so after gunzip the name and the time must do. */
	if (!is_packed && listed->stamp.modified_at != repacked.stamp.modified_at)
		return false;
	if (has_more)
		return claim_in_doubt(self, listed, entry.loaded);
	repacked.loaded_size = file->span.size;
	repacked.checksum = span_checksum(file->span);
	self->visitor(FILE_SAME, (FilePair){listed, &repacked}, file, self->arg);
	return true;
}

/*
 * Hold back a file that moved while the folders were being read, and so may be listed under both
 * names.  The second name gets no verdict, and the next refresh sees the whole move.  A link is not
 * held back, since it is a name of its own.
 */
static bool
claim_for_later(Matching *self, const ListedFile *listed, FilePair entry)
{
	const OpenedFile *file;

	if (!is_same_inode(&listed->stamp, entry.loaded) &&
		listed->stamp.modified_at != entry.loaded->stamp.modified_at)
		return false;
	file = opened_open(listed);
	if (file == NULL)
		return true;
	if (file->store->is_linked != NULL &&
		file->store->is_linked(listed->volume, listed->path, file->span))
		return false;
	return opened_starts_with(file, entry.loaded);
}

/* Pair by name.  If the content differs, the entry is put back with the file that contests it. */
static bool
claim_by_name(Matching *self, const ListedFile *listed, FilePair entry)
{
	const LoadedFile *loaded = entry.loaded;

	if (strcmp(listed->name, loaded->path) != 0)
		return false;

	/* Nothing is appended to a file that has been deleted, so a longer one is another. */
	if ((file_is_gone(loaded) && listed->stamp.size != loaded->loaded_size) ||
		!claim_by_content(self, listed, entry))
		file_sorter_append(self->entries, (FilePair){listed, loaded});
	return true;
}

/* Is there more than equal bytes to suggest that a file is a copy of one that has gone? */
static bool
may_be_copy(const ListedFile *listed, const LoadedFile *loaded)
{
	const OpenedFile *file;

	/* A copy is made while the original still has its inode. */
	if (listed->stamp.inode == loaded->stamp.inode)
		return false;
	if (strcmp(strrchr(listed->name, '/'), strrchr(loaded->path, '/')) == 0)
		return true;
	if (listed->stamp.size <= loaded->loaded_size)
		return false;
	file = opened_open(listed);
	if (file == NULL)
		return false;

	/*
	 * Among thousands of sizes a checksum can agree by chance, but hardly with a line break in its
	 * place too: at the end, or before a last row that was cut.
	 */
	return span_ends_line(span_prefix(file->span, loaded->loaded_size)) ||
		   span_ends_line(span_prefix(file->span, loaded->loaded_size - loaded->last_length));
}

/*
 * Pair an object with the entry of an equal one that has left its name.  It was moved if another
 * has taken that name, or if allow_overwrites => false says to load nothing again.
 */
static bool
claim_object(Matching *self, const ListedFile *listed, FilePair entry)
{
	if (entry.listed == NULL && file_streams_overwrites(self->streams, listed) != OVERWRITES_SKIP)
		return claim_in_doubt(self, listed, entry.loaded);
	give_verdict(self, FILE_SAME, listed, entry.loaded);
	if (entry.listed != NULL)
		file_sorter_append(self->files, (FilePair){entry.listed});
	return true;
}

/*
 * Pair a file that starts with an entry's content.  If the entry is contested, this file was copied
 * away to make room, as by logrotate's copytruncate, and the one that contests it is new.
 */
static bool
claim_by_prefix(Matching *self, const ListedFile *listed, FilePair entry)
{
	/* A copy has another ETag if it is encrypted, or was uploaded in other parts. */
	if (is_object(listed) && listed->stamp.size == entry.loaded->loaded_size)
		return claim_object(self, listed, entry);
	if (entry.listed == NULL)
		return may_be_copy(listed, entry.loaded) && claim_in_doubt(self, listed, entry.loaded);
	if (!claim_by_content(self, listed, entry))
		return false;
	file_sorter_append(self->files, (FilePair){entry.listed});
	return true;
}

/* Return a sorter's pairs in the order of a key, and leave it empty. */
static FileSorter *
sort_by_key(Matching *self, Key kind, FileSorter **sorter)
{
	FileSorter *sorted = file_sorter_create();
	FilePair pair;

	MemoryContextSwitchTo(self->file_context);
	for (; file_sorter_next(*sorter, &pair); MemoryContextReset(self->file_context))
		file_sorter_put(sorted, find_key(self, kind, pair), pair);
	MemoryContextSwitchTo(self->context);
	file_sorter_free(*sorter);
	*sorter = file_sorter_create();
	return sorted;
}

/*
 * One round: a sort-merge join of the unknown files with the sorter's entries on a key.  Each file
 * is offered the entries of its key in turn, and whatever is not claimed is put back.
 */
static void
match_round(Matching *self, FileSorter **sorter, Key kind, Claim claim)
{
	FileSorter *entries;
	FileSorter *files;
	FilePair entry;
	FilePair file;
	bool has_entry;
	bool has_file;

	if (file_sorter_is_empty(self->files) || file_sorter_is_empty(*sorter))
		return;
	entries = sort_by_key(self, kind, sorter);
	if (kind == KEY_PREFIX && self->prefixes.count > 0)
		file_sorter_prefetch(self->files);
	files = sort_by_key(self, kind, &self->files);
	has_entry = file_sorter_next(entries, &entry);
	has_file = file_sorter_next(files, &file);
	MemoryContextSwitchTo(self->file_context);
	for (; has_file || has_entry; MemoryContextReset(self->file_context))
	{
		if (has_file && has_entry && file.key == entry.key && file.key != NO_KEY &&
			!file_streams_differ(self->streams, file.listed, entry.loaded) &&
			claim(self, file.listed, entry))
		{
			has_file = file_sorter_next(files, &file);
			has_entry = file_sorter_next(entries, &entry);
		}
		else if (has_file && (!has_entry || file.key < entry.key))
		{
			file_sorter_append(self->files, file);
			has_file = file_sorter_next(files, &file);
		}
		else
		{
			file_sorter_append(*sorter, entry);
			has_entry = file_sorter_next(entries, &entry);
		}
	}
	MemoryContextSwitchTo(self->context);
	file_sorter_free(files);
	file_sorter_free(entries);
}

/* Give a verdict on each file or entry that no round has paired, and free the sorter. */
static void
judge_unpaired(const Matching *self, FileSorter *sorter)
{
	FilePair pair;

	MemoryContextSwitchTo(self->file_context);
	for (; file_sorter_next(sorter, &pair); MemoryContextReset(self->file_context))
	{
		if (pair.loaded == NULL)
			give_verdict(self, FILE_NEW, pair.listed, NULL);
		else if (pair.listed != NULL)
			give_verdict(self, FILE_REPLACED, pair.listed, pair.loaded);
		else if (!file_is_gone(pair.loaded) || self->depth == IDENTIFY_WITH_PAST)
			give_verdict(self, FILE_GONE, NULL, pair.loaded);
	}
	MemoryContextSwitchTo(self->context);
	file_sorter_free(sorter);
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
	self.files = file_sorter_create();
	self.entries = file_sorter_create();
	self.related = file_sorter_create();
	listing = listing_create();
	foreach_ptr(FileCall, call, streams->calls)
		listing_add(listing, list_nth(streams->volumes, foreach_current_index(call)),
					call->pattern);
	merge_by_name(&self, listing);
	listing_free(listing);

	/* Skip the second scan if all unknown files are younger than all entries, and none is gone. */
	if (depth == IDENTIFY_WITH_PAST || self.earliest_birth <= self.latest_birth ||
		(self.has_gone_entries && !file_sorter_is_empty(self.files)))
		add_related(&self);

	match_round(&self, &self.entries, KEY_INODE, claim_by_inode);
	match_round(&self, &self.entries, KEY_CONTENT_AND_TIME, claim_by_content);
	match_round(&self, &self.entries, KEY_CONTENT_AND_SECOND, claim_by_content);
	match_round(&self, &self.entries, KEY_STEM, claim_repacked);
	match_round(&self, &self.entries, KEY_TIME_OF_PACKED, claim_repacked);
	match_round(&self, &self.related, KEY_INODE, claim_for_later);
	match_round(&self, &self.entries, KEY_NAME, claim_by_name);
	match_round(&self, &self.entries, KEY_VERSION, claim_object);
	match_round(&self, &self.entries, KEY_LAST_NAME, claim_object);
	match_round(&self, &self.entries, KEY_PREFIX, claim_by_prefix);

	file_sorter_free(self.related);
	judge_unpaired(&self, self.entries);
	judge_unpaired(&self, self.files);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(self.context);
}
