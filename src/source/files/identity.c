/*
 * Telling which of the files in a flow's paths it has loaded before.
 *
 * The sorted listing is merged with the catalog's entries by name, and a file whose stamp is as it
 * was costs nothing more.  Left over are unknown files, and entries whose files have left their
 * names.  They are paired in rounds, from the strongest evidence to the weakest, each a merge join
 * on another key.  Pairs are confirmed by the checksum of what was loaded, and an entry is claimed
 * only once, so equal content alone never hides a file.  The rest are new, replaced or gone.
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

/* The filter of clues gets the least memory that a Bloom filter can have, which suits this many. */
#define EXPECTED_CLUES 500000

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
	KEY_PREFIX, /* the entry's content at the start of the file */

	/* Clues, which tell without reading that a round may find a pair.  KEY_STEM is one too. */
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
	Pile *files;				/* unknown so far */
	Pile *entries;				/* unclaimed so far, each with any file that contests it */
	Pile *related;				/* entries, claimed or not, that may have an unknown file's inode */
	bool has_gone_entries;
	TimestampTz latest_birth;	/* no entry's file was born after it */
	TimestampTz earliest_birth; /* of an unknown file */
	bloom_filter *clues;		/* NULL until there is any */
	PrefixSet prefixes;
} Matching;

/* Returns whether a file and an entry of equal keys are a pair, and has then dealt with both. */
typedef bool (*Claim)(Matching *self, const ListedFile *listed, FilePair entry);

/* Never NO_KEY. */
static uint64
make_key(Key kind, int64 a, int64 b, int64 c)
{
	const int64 parts[] = {a, b, c};

	return hash_bytes_extended((const unsigned char *) parts, sizeof(parts), kind) | 1;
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
add_clue(Matching *self, uint64 key)
{
	if (self->clues == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);

		self->clues = bloom_create(EXPECTED_CLUES, work_mem, 0);
		MemoryContextSwitchTo(previous);
	}
	bloom_add_element(self->clues, (unsigned char *) &key, sizeof(key));
}

/* True if it has been added, and now and then if not. */
static bool
has_clue(const Matching *self, uint64 key)
{
	return self->clues != NULL &&
		   !bloom_lacks_element(self->clues, (unsigned char *) &key, sizeof(key));
}

static void
add_unknown(Matching *self, const ListedFile *listed)
{
	const FileStamp *stamp = &listed->stamp;

	add_clue(self, make_key(KEY_BIRTH, stamp->inode, stamp->born_at, 0));
	add_clue(self, make_key(KEY_BIRTH, stamp->inode, 0, 0));
	add_clue(self, name_key(KEY_STEM, listed->name));
	add_clue(self, second_key(KEY_SECOND_OF_FILE, stamp));
	self->earliest_birth = Min(self->earliest_birth, stamp->born_at);
	pile_append(self->files, (FilePair){listed});
}

static void
add_unclaimed(Matching *self, const LoadedFile *loaded)
{
	add_clue(self, second_key(KEY_SECOND_OF_ENTRY, &loaded->stamp));
	pile_append(self->entries, (FilePair){NULL, loaded});
}

static void
give_verdict(const Matching *self, FileVerdict verdict, const ListedFile *listed,
			 const LoadedFile *loaded)
{
	self->visitor(verdict, (FilePair){listed, loaded}, NULL, self->arg);
}

/* If the file starts with what was loaded, give its verdict and return true.  It may be NULL. */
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
 * A deleted file's number is soon given to another, which only its birth tells apart.  With no
 * birth to go by, an equal file needs its time too, which is for another round.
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

/* Judge a file by the entry of its name, unless another entry or file could have a better claim. */
static bool
settle_in_place(const Matching *self, const ListedFile *listed, const LoadedFile *loaded)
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
	return (listed->stamp.size == loaded->loaded_size || is_same_inode(&listed->stamp, loaded)) &&
		   confirm(self, listed, loaded, opened_open(listed));
}

/* Either may be NULL.  An entry for a file that had no records has nothing to be claimed for. */
static void
visit_name(Matching *self, const ListedFile *listed, const LoadedFile *loaded)
{
	if (loaded != NULL && loaded->records == 0 && !loaded->was_overwritten)
	{
		if (listed != NULL && is_as_last_seen(&listed->stamp, loaded))
			return;
		give_verdict(self, FILE_GONE, NULL, loaded);
		loaded = NULL;
	}
	if (listed != NULL && loaded != NULL && settle_in_place(self, listed, loaded))
		return;
	if (listed != NULL)
		add_unknown(self, listed);
	if (loaded != NULL)
		add_unclaimed(self, loaded);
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

/* Go through the entries again.  Files that are long gone can come back, and leave a clue. */
static void
add_related(Matching *self)
{
	FileScan *scan = file_scan_begin(self->streams->flow_id);
	const LoadedFile *loaded;

	while ((loaded = file_scan_next(scan)) != NULL)
	{
		const FileStamp *stamp = &loaded->stamp;
		bool shares_inode = (stamp->born_at != 0 || !file_is_gone(loaded)) &&
							has_clue(self, make_key(KEY_BIRTH, stamp->inode, stamp->born_at, 0));

		if (shares_inode)
			pile_append(self->related, (FilePair){NULL, loaded});
		if (file_is_gone(loaded) && (self->depth == IDENTIFY_WITH_PAST || shares_inode ||
									 has_clue(self, name_key(KEY_STEM, loaded->path)) ||
									 has_clue(self, second_key(KEY_SECOND_OF_FILE, stamp))))
			add_unclaimed(self, loaded);
	}
	file_scan_end(scan);
}

static uint64
entry_content_key(Matching *self, Key kind, FilePair entry)
{
	const LoadedFile *loaded = entry.loaded;
	TimestampTz time = loaded->stamp.modified_at;

	if (kind != KEY_PREFIX)
		return make_key(kind, loaded->loaded_size, loaded->checksum,
						kind == KEY_CONTENT_AND_SECOND ? whole_second(time) : time);
	if (file_is_gone(loaded) || loaded->records == 0 ||
		(self->depth == IDENTIFY_QUICKLY && entry.listed == NULL))
		return NO_KEY;
	prefixes_add(&self->prefixes, (Prefix){loaded->loaded_size, loaded->checksum}, self->context);
	return make_key(kind, loaded->loaded_size, loaded->checksum, 0);
}

/* The entries have all been given their keys. */
static uint64
file_content_key(Matching *self, Key kind, const ListedFile *listed)
{
	bool may_pair = kind == KEY_PREFIX ?
						self->prefixes.count > 0 :
						has_clue(self, second_key(KEY_SECOND_OF_ENTRY, &listed->stamp));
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

/* The key of an entry, or else of an unknown file.  NO_KEY if it has no part in the round. */
static uint64
find_key(Matching *self, Key kind, FilePair pair)
{
	bool is_file = pair.loaded == NULL;
	const char *name = is_file ? pair.listed->name : pair.loaded->path;
	const FileStamp *stamp = is_file ? &pair.listed->stamp : &pair.loaded->stamp;

	if (kind == KEY_INODE)
		return make_key(kind, stamp->inode, 0, 0);
	if (kind == KEY_STEM || kind == KEY_NAME)
		return name_key(kind, name);
	if (kind == KEY_TIME_OF_PACKED)
		return has_gzip_name(name) == is_file ? make_key(kind, stamp->modified_at, 0, 0) : NO_KEY;
	return is_file ? file_content_key(self, kind, pair.listed) :
					 entry_content_key(self, kind, pair);
}

/* A move to another file system, or a restore. */
static bool
claim_by_content(Matching *self, const ListedFile *listed, FilePair entry)
{
	const OpenedFile *file = opened_open(listed);

	/* If it has moved again since it was listed, neither is judged until the next refresh. */
	return file == NULL || confirm(self, listed, entry.loaded, file);
}

/* A rename. */
static bool
claim_by_inode(Matching *self, const ListedFile *listed, FilePair entry)
{
	return is_same_inode(&listed->stamp, entry.loaded) && claim_by_content(self, listed, entry);
}

/* Only the user can say whether the file is the entry's, and has if overwrites are allowed. */
static bool
claim_in_doubt(const Matching *self, const ListedFile *listed, const LoadedFile *loaded)
{
	if (file_is_gone(loaded) || file_streams_overwrites(self->streams, listed) == OVERWRITES_LOAD)
		return false;
	give_verdict(self, FILE_IN_DOUBT, listed, loaded);
	return true;
}

/* gzip or gunzip.  The entry goes on with the size and checksum of the file's new bytes. */
static bool
claim_repacked(Matching *self, const ListedFile *listed, FilePair entry)
{
	LoadedFile repacked = *entry.loaded;
	Prefix content = {repacked.loaded_size, repacked.checksum};
	bool is_packed = has_gzip_name(listed->name);
	bool has_more = false;
	const OpenedFile *file;

	if (is_packed == has_gzip_name(repacked.path) || repacked.is_replaced ||
		(file = opened_open(listed)) == NULL || span_is_gzipped(file->span) != is_packed)
		return false;

	/* The packed bytes cannot be had again, so after gunzip the name and the time must do. */
	if (is_packed ? !prefix_is_unpacked_from(file->span, content, &has_more) :
					listed->stamp.modified_at != repacked.stamp.modified_at)
		return false;
	if (has_more)
		return claim_in_doubt(self, listed, entry.loaded);
	repacked.loaded_size = file->span.size;
	repacked.checksum = span_checksum(file->span);
	self->visitor(FILE_SAME, (FilePair){listed, &repacked}, file, self->arg);
	return true;
}

/*
 * A file that moves while the folders are being read can be listed under both names.  The second
 * gets no verdict, and the next refresh sees the move whole.  But a link is a name of its own.
 */
static bool
claim_for_later(Matching *self, const ListedFile *listed, FilePair entry)
{
	const OpenedFile *file;

	if (!is_same_inode(&listed->stamp, entry.loaded) &&
		listed->stamp.modified_at != entry.loaded->stamp.modified_at)
		return false;
	if ((file = opened_open(listed)) == NULL)
		return true;
	if (file->store->is_linked != NULL &&
		file->store->is_linked(listed->volume, listed->path, file->span))
		return false;
	return opened_starts_with(file, entry.loaded);
}

/* A file of the entry's name that has other content contests it. */
static bool
claim_by_name(Matching *self, const ListedFile *listed, FilePair entry)
{
	const LoadedFile *loaded = entry.loaded;

	if (strcmp(listed->name, loaded->path) != 0)
		return false;

	/* Nothing is appended to a file that has been deleted, so a longer one is another. */
	if ((file_is_gone(loaded) && listed->stamp.size != loaded->loaded_size) ||
		!claim_by_content(self, listed, entry))
		pile_append(self->entries, (FilePair){listed, loaded});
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
	if (listed->stamp.size <= loaded->loaded_size || (file = opened_open(listed)) == NULL)
		return false;

	/*
	 * Among thousands of sizes a checksum can agree by chance, but hardly with a line break in its
	 * place too: at the end, or before a last row that was cut.
	 */
	return span_ends_line(span_prefix(file->span, loaded->loaded_size)) ||
		   span_ends_line(span_prefix(file->span, loaded->loaded_size - loaded->last_length));
}

/* A contested entry's file was copied away to make room, as logrotate's copytruncate does. */
static bool
claim_by_prefix(Matching *self, const ListedFile *listed, FilePair entry)
{
	if (entry.listed == NULL)
		return may_be_copy(listed, entry.loaded) && claim_in_doubt(self, listed, entry.loaded);
	if (!claim_by_content(self, listed, entry))
		return false;
	pile_append(self->files, (FilePair){entry.listed});
	return true;
}

/* Return a pile's pairs in the order of a key, and leave it empty. */
static Pile *
sort_by_key(Matching *self, Key kind, Pile **pile)
{
	Pile *sorted = pile_create();
	FilePair pair;

	MemoryContextSwitchTo(self->file_context);
	for (; pile_next(*pile, &pair); MemoryContextReset(self->file_context))
		pile_put(sorted, find_key(self, kind, pair), pair);
	MemoryContextSwitchTo(self->context);
	pile_free(*pile);
	*pile = pile_create();
	return sorted;
}

/* Offer each unknown file the pile's entries of its key in turn, and put back the unpaired. */
static void
play_round(Matching *self, Pile **pile, Key kind, Claim claim)
{
	Pile *entries;
	Pile *files;
	FilePair entry;
	FilePair file;
	bool has_entry;
	bool has_file;

	if (pile_is_empty(self->files) || pile_is_empty(*pile))
		return;
	entries = sort_by_key(self, kind, pile);
	files = sort_by_key(self, kind, &self->files);
	has_entry = pile_next(entries, &entry);
	has_file = pile_next(files, &file);
	MemoryContextSwitchTo(self->file_context);
	for (; has_file || has_entry; MemoryContextReset(self->file_context))
	{
		if (has_file && has_entry && file.key == entry.key && file.key != NO_KEY &&
			!file_streams_differ(self->streams, file.listed, entry.loaded) &&
			claim(self, file.listed, entry))
		{
			has_file = pile_next(files, &file);
			has_entry = pile_next(entries, &entry);
		}
		else if (has_file && (!has_entry || file.key < entry.key))
		{
			pile_append(self->files, file);
			has_file = pile_next(files, &file);
		}
		else
		{
			pile_append(*pile, entry);
			has_entry = pile_next(entries, &entry);
		}
	}
	MemoryContextSwitchTo(self->context);
	pile_free(files);
	pile_free(entries);
}

/* This frees the pile. */
static void
judge_unpaired(const Matching *self, Pile *pile)
{
	FilePair pair;

	MemoryContextSwitchTo(self->file_context);
	for (; pile_next(pile, &pair); MemoryContextReset(self->file_context))
	{
		if (pair.loaded == NULL)
			give_verdict(self, FILE_NEW, pair.listed, NULL);
		else if (pair.listed != NULL)
			give_verdict(self, FILE_REPLACED, pair.listed, pair.loaded);
		else if (!file_is_gone(pair.loaded) || self->depth == IDENTIFY_WITH_PAST)
			give_verdict(self, FILE_GONE, NULL, pair.loaded);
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
		add_related(&self);

	play_round(&self, &self.entries, KEY_INODE, claim_by_inode);
	play_round(&self, &self.entries, KEY_CONTENT_AND_TIME, claim_by_content);
	play_round(&self, &self.entries, KEY_CONTENT_AND_SECOND, claim_by_content);
	play_round(&self, &self.entries, KEY_STEM, claim_repacked);
	play_round(&self, &self.entries, KEY_TIME_OF_PACKED, claim_repacked);
	play_round(&self, &self.related, KEY_INODE, claim_for_later);
	play_round(&self, &self.entries, KEY_NAME, claim_by_name);
	play_round(&self, &self.entries, KEY_PREFIX, claim_by_prefix);

	pile_free(self.related);
	judge_unpaired(&self, self.entries);
	judge_unpaired(&self, self.files);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(self.context);
}
