/*
 * Pairing unknown files with the catalog's entries whose files have left their names.
 *
 * This goes in rounds, from the strongest evidence to the weakest, each a merge join on another
 * key:
 *
 * 1. The same inode, with the same time of birth: a rename.
 * 2. The same content and time of modification: a move to another file system, or a restore.
 *    Packing with gzip counts as a move too, if it keeps the time or the rest of the name.
 * 3. The same name.  If the content differs, the file contests the entry.
 * 4. The entry's content at the start of a new file.  If the entry is contested, it was copied away
 *    to make room, as logrotate's copytruncate does.  Otherwise that may be chance.
 *
 * A file that moves while the folders are being read can be listed under both names.  So after the
 * second round the unknown files are also compared with entries that have been claimed already.
 *
 * Pairs are confirmed by the checksum of what was loaded.  An entry is claimed only once, and
 * only if its file has left its name, so equal content alone never hides a file.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "source/files/matching.h"
#include "util/compat.h"

/* The filter of clues gets the least memory that a Bloom filter can have, which suits this many. */
#define EXPECTED_CLUES 500000

#define GZIP_ENDING ".gz"

/* Things that a file and its entry may have in common, and that cost no reading. */
typedef enum Clue
{
	CLUE_INODE,
	CLUE_BIRTH,
	CLUE_NAME,
	CLUE_FILE_TIME, /* these two are the same key, as given by a file and by an entry */
	CLUE_ENTRY_TIME
} Clue;

/* What a round joins on. */
typedef enum Key
{
	KEY_BIRTH, /* with the inode */
	KEY_INODE, /* for entries that do not know their file's birth */
	KEY_CONTENT_AND_TIME,
	KEY_CONTENT_AND_SECOND, /* as tar keeps times */
	KEY_STEM,				/* these two are for files that have been packed or unpacked */
	KEY_TIME_OF_PACKED,
	KEY_ANY_INODE, /* for files that were listed twice */
	KEY_NAME,
	KEY_PREFIX /* for entries whose files have left since the last refresh */
} Key;

/* Returns whether a file and an entry of equal keys are a pair, and has then dealt with both. */
typedef bool (*Claim)(Matching *self, const ListedFile *listed, FilePair entry);

void
matching_give_verdict(const Matching *self, FileVerdict verdict, const ListedFile *listed,
					  const LoadedFile *loaded)
{
	self->visitor(verdict, (FilePair){listed, loaded}, NULL, self->arg);
}

/* The file starts with what was loaded. */
void
matching_give_match(const Matching *self, FilePair pair, const OpenedFile *file)
{
	self->visitor(file->span.size == pair.loaded->loaded_size ? FILE_SAME : FILE_GROWN, pair, file,
				  self->arg);
}

/* A deleted file's number is soon given to another, which only its birth tells apart. */
bool
stamp_has_inode_of(const FileStamp *stamp, const LoadedFile *loaded)
{
	if (stamp->inode != loaded->stamp.inode)
		return false;
	if (stamp->born_at != 0 && loaded->stamp.born_at != 0)
		return stamp->born_at == loaded->stamp.born_at;
	return stamp->born_at == 0 || stamp->born_at <= loaded->loaded_at;
}

static int64
make_key(int64 a, int64 b, int64 c)
{
	const int64 parts[] = {a, b, c};

	return (int64) hash_bytes_extended((const unsigned char *) parts, sizeof(parts), 0);
}

static int64
name_key(const char *name)
{
	return (int64) hash_bytes_extended((const unsigned char *) name, (int) strlen(name), 0);
}

static bool
has_gzip_name(const char *name)
{
	size_t length = strlen(name);

	return length > strlen(GZIP_ENDING) &&
		   strcmp(name + length - strlen(GZIP_ENDING), GZIP_ENDING) == 0;
}

/* The key of the name, with or without gzip's ending. */
static int64
stem_key(const char *name)
{
	size_t length = strlen(name) - (has_gzip_name(name) ? strlen(GZIP_ENDING) : 0);

	return (int64) hash_bytes_extended((const unsigned char *) name, (int) length, 0);
}

static int64
whole_second(TimestampTz time)
{
	return time - (((time % USECS_PER_SEC) + USECS_PER_SEC) % USECS_PER_SEC);
}

static int64
birth_key(const FileStamp *stamp)
{
	return make_key(stamp->inode, stamp->born_at, 0);
}

static int64
time_key(const FileStamp *stamp)
{
	return make_key(stamp->size, whole_second(stamp->modified_at), 0);
}

static void
add_clue(Matching *self, Clue clue, int64 key)
{
	int64 element[] = {clue, key};

	if (self->clues == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);

		self->clues = bloom_create(EXPECTED_CLUES, work_mem, 0);
		MemoryContextSwitchTo(previous);
	}
	bloom_add_element(self->clues, (unsigned char *) element, sizeof(element));
}

/* True if it has been added, and now and then if not. */
static bool
has_clue(const Matching *self, Clue clue, int64 key)
{
	int64 element[] = {clue, key};

	return self->clues != NULL &&
		   !bloom_lacks_element(self->clues, (unsigned char *) element, sizeof(element));
}

void
matching_add_unclaimed(Matching *self, const LoadedFile *loaded)
{
	add_clue(self, CLUE_ENTRY_TIME, time_key(&loaded->stamp));
	pile_append(self->entries, (FilePair){NULL, loaded});
}

/* Files that are long gone can come back, so their entries take part if there is a clue. */
static void
add_if_related(Matching *self, const LoadedFile *loaded)
{
	bool shares_birth =
		loaded->stamp.born_at != 0 && has_clue(self, CLUE_BIRTH, birth_key(&loaded->stamp));

	if (file_is_gone(loaded) ? shares_birth : has_clue(self, CLUE_INODE, loaded->stamp.inode))
		pile_append(self->related, (FilePair){NULL, loaded});
	if (!file_is_gone(loaded))
		return;
	if (self->depth == IDENTIFY_WITH_PAST || shares_birth ||
		has_clue(self, CLUE_NAME, stem_key(loaded->path)) ||
		has_clue(self, CLUE_FILE_TIME, time_key(&loaded->stamp)))
		matching_add_unclaimed(self, loaded);
}

/* Go through the entries again, for those that have something in common with an unknown file. */
void
matching_add_related(Matching *self)
{
	Pile *files = self->files;
	const LoadedFile *loaded;
	FileScan *scan;
	FilePair pair;

	self->files = pile_create();
	while (pile_next(files, &pair, NULL))
	{
		add_clue(self, CLUE_INODE, pair.listed->stamp.inode);
		add_clue(self, CLUE_BIRTH, birth_key(&pair.listed->stamp));
		add_clue(self, CLUE_NAME, stem_key(pair.listed->name));
		add_clue(self, CLUE_FILE_TIME, time_key(&pair.listed->stamp));
		pile_append(self->files, pair);
	}
	pile_free(files);

	scan = file_scan_begin(self->streams->flow_id);
	while ((loaded = file_scan_next(scan)) != NULL)
		add_if_related(self, loaded);
	file_scan_end(scan);
}

/* False if the entry has no part in the round. */
static bool
entry_key(Matching *self, Key kind, FilePair entry, int64 *key)
{
	const LoadedFile *loaded = entry.loaded;
	const FileStamp *stamp = &loaded->stamp;

	switch (kind)
	{
		case KEY_BIRTH:
			*key = birth_key(stamp);
			return stamp->born_at != 0;
		case KEY_INODE:
		case KEY_ANY_INODE:
			*key = stamp->inode;
			return kind == KEY_ANY_INODE || (stamp->born_at == 0 && !file_is_gone(loaded));
		case KEY_CONTENT_AND_TIME:
			*key = make_key(loaded->loaded_size, loaded->checksum, stamp->modified_at);
			return true;
		case KEY_CONTENT_AND_SECOND:
			*key =
				make_key(loaded->loaded_size, loaded->checksum, whole_second(stamp->modified_at));
			return true;
		case KEY_STEM:
		case KEY_NAME:
			*key = kind == KEY_STEM ? stem_key(loaded->path) : name_key(loaded->path);
			return true;
		case KEY_TIME_OF_PACKED:
			*key = stamp->modified_at;
			return !has_gzip_name(loaded->path);
		case KEY_PREFIX:
			if (file_is_gone(loaded) || loaded->records == 0 ||
				(self->depth == IDENTIFY_QUICKLY && entry.listed == NULL))
				return false;
			prefixes_add(&self->prefixes, (Prefix){loaded->loaded_size, loaded->checksum},
						 self->context);
			*key = make_key(loaded->loaded_size, loaded->checksum, 0);
			return true;
	}
	pg_unreachable();
}

/* False if the file has no part in the round.  The entries have all been given their keys. */
static bool
file_key(Matching *self, Key kind, const ListedFile *listed, int64 *key)
{
	const FileStamp *stamp = &listed->stamp;
	const OpenedFile *file;
	Prefix prefix;

	switch (kind)
	{
		case KEY_BIRTH:
			*key = birth_key(stamp);
			return true;
		case KEY_INODE:
		case KEY_ANY_INODE:
			*key = stamp->inode;
			return true;
		case KEY_CONTENT_AND_TIME:
		case KEY_CONTENT_AND_SECOND:
			if (!has_clue(self, CLUE_ENTRY_TIME, time_key(stamp)) ||
				(file = opened_open(listed)) == NULL)
				return false;
			*key = make_key(file->span.size, span_checksum(file->span), stamp->modified_at);
			return true;
		case KEY_STEM:
		case KEY_NAME:
			*key = kind == KEY_STEM ? stem_key(listed->name) : name_key(listed->name);
			return true;
		case KEY_TIME_OF_PACKED:
			*key = stamp->modified_at;
			return has_gzip_name(listed->name);
		case KEY_PREFIX:
			if ((file = opened_open(listed)) == NULL ||
				!prefixes_find(&self->prefixes, file->span, &prefix))
				return false;
			*key = make_key(prefix.size, prefix.checksum, 0);
			return true;
	}
	pg_unreachable();
}

static bool
claim_by_content(Matching *self, const ListedFile *listed, FilePair entry)
{
	const OpenedFile *file = opened_open(listed);

	/* It has moved again since it was listed.  Neither is judged until the next refresh. */
	if (file == NULL)
		return true;
	if (!opened_starts_with(file, entry.loaded))
		return false;
	matching_give_match(self, (FilePair){listed, entry.loaded}, file);
	return true;
}

/* With no birth to go by, an equal file needs its time too, which the next round looks at. */
static bool
is_surely_same_inode(const ListedFile *listed, const LoadedFile *loaded)
{
	return stamp_has_inode_of(&listed->stamp, loaded) &&
		   (listed->stamp.born_at != 0 || listed->stamp.size != loaded->loaded_size);
}

static bool
claim_by_inode(Matching *self, const ListedFile *listed, FilePair entry)
{
	return is_surely_same_inode(listed, entry.loaded) && claim_by_content(self, listed, entry);
}

/* The entry goes on with the size and checksum of the file's new bytes. */
static bool
claim_repacked(Matching *self, const ListedFile *listed, FilePair entry)
{
	LoadedFile repacked = *entry.loaded;
	bool is_packed = has_gzip_name(listed->name);
	bool has_more = false;
	const OpenedFile *file;

	if (is_packed == has_gzip_name(repacked.path) || repacked.is_replaced ||
		(file = opened_open(listed)) == NULL || span_is_gzipped(file->span) != is_packed)
		return false;

	/* The packed bytes cannot be had again, so after gunzip the name and the time must do. */
	if (!is_packed && listed->stamp.modified_at != repacked.stamp.modified_at)
		return false;
	if (is_packed && !prefix_is_unpacked_from(
						 file->span, (Prefix){repacked.loaded_size, repacked.checksum}, &has_more))
		return false;
	if (has_more)
	{
		if (file_is_gone(&repacked) ||
			file_streams_overwrites(self->streams, listed) == OVERWRITES_LOAD)
			return false;
		matching_give_verdict(self, FILE_IN_DOUBT, listed, entry.loaded);
		return true;
	}
	repacked.loaded_size = file->span.size;
	repacked.checksum = span_checksum(file->span);
	matching_give_match(self, (FilePair){listed, &repacked}, file);
	return true;
}

/* Then one inode can have two names at once. */
static bool
is_linked(const ListedFile *listed, const OpenedFile *file)
{
	const char *real = volume_resolve(listed->volume, listed->path);
	struct stat status;

	return (real != NULL && strcmp(real, listed->path) != 0) ||
		   (fstat(file->span.fd, &status) == 0 && status.st_nlink > 1);
}

/* The file gets no verdict, and the next refresh sees the move whole. */
static bool
claim_for_later(Matching *self, const ListedFile *listed, FilePair entry)
{
	const OpenedFile *file;

	if (!is_surely_same_inode(listed, entry.loaded) &&
		listed->stamp.modified_at != entry.loaded->stamp.modified_at)
		return false;
	return (file = opened_open(listed)) == NULL ||
		   (!is_linked(listed, file) && opened_starts_with(file, entry.loaded));
}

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
	return span_ends_line((FileSpan){file->span.name, file->span.fd, loaded->loaded_size}) ||
		   span_ends_line((FileSpan){file->span.name, file->span.fd,
									 loaded->loaded_size - loaded->last_length});
}

static bool
claim_by_prefix(Matching *self, const ListedFile *listed, FilePair entry)
{
	if (entry.listed != NULL)
	{
		if (!claim_by_content(self, listed, entry))
			return false;
		pile_append(self->files, (FilePair){entry.listed});
		return true;
	}
	if (file_streams_overwrites(self->streams, listed) == OVERWRITES_LOAD ||
		!may_be_copy(listed, entry.loaded))
		return false;
	matching_give_verdict(self, FILE_IN_DOUBT, listed, entry.loaded);
	return true;
}

/* Take what has a part in the round out of a pile, into one that is sorted by the key. */
static Pile *
take_players(Matching *self, Key kind, Pile **pile)
{
	Pile *all = *pile;
	Pile *players = pile_create();
	FilePair pair;

	*pile = pile_create();
	MemoryContextSwitchTo(self->file_context);
	while (pile_next(all, &pair, NULL))
	{
		int64 key;

		if (pair.loaded ? entry_key(self, kind, pair, &key) :
						  file_key(self, kind, pair.listed, &key))
			pile_put(players, key, pair);
		else
			pile_append(*pile, pair);
		MemoryContextReset(self->file_context);
	}
	MemoryContextSwitchTo(self->context);
	pile_free(all);
	return players;
}

/* Among equal keys each file is offered the entries in turn.  What is not paired is put back. */
static void
join_players(Matching *self, Claim claim, Pile *files, Pile *entries, Pile *unclaimed)
{
	FilePair file;
	FilePair entry;
	int64 of_file;
	int64 of_entry;
	bool has_file = pile_next(files, &file, &of_file);
	bool has_entry = pile_next(entries, &entry, &of_entry);

	MemoryContextSwitchTo(self->file_context);
	while (has_file || has_entry)
	{
		if (has_file && has_entry && of_file == of_entry &&
			!file_streams_differ(self->streams, file.listed, entry.loaded) &&
			claim(self, file.listed, entry))
		{
			has_file = pile_next(files, &file, &of_file);
			has_entry = pile_next(entries, &entry, &of_entry);
		}
		else if (has_file && (!has_entry || of_file < of_entry))
		{
			pile_append(self->files, file);
			has_file = pile_next(files, &file, &of_file);
		}
		else
		{
			pile_append(unclaimed, entry);
			has_entry = pile_next(entries, &entry, &of_entry);
		}
		MemoryContextReset(self->file_context);
	}
	MemoryContextSwitchTo(self->context);
}

/* Pair the unknown files with the entries of a pile. */
static void
play_round(Matching *self, Pile **pile, Key kind, Claim claim)
{
	Pile *entries;

	if (pile_is_empty(self->files) || pile_is_empty(*pile))
		return;
	entries = take_players(self, kind, pile);
	if (!pile_is_empty(entries))
	{
		Pile *files = take_players(self, kind, &self->files);

		join_players(self, claim, files, entries, *pile);
		pile_free(files);
	}
	pile_free(entries);
}

/* Give verdicts on the pairs that are found, and leave the rest in their piles. */
void
matching_play_rounds(Matching *self)
{
	play_round(self, &self->entries, KEY_BIRTH, claim_by_inode);
	play_round(self, &self->entries, KEY_INODE, claim_by_inode);
	play_round(self, &self->entries, KEY_CONTENT_AND_TIME, claim_by_content);
	play_round(self, &self->entries, KEY_CONTENT_AND_SECOND, claim_by_content);
	play_round(self, &self->entries, KEY_STEM, claim_repacked);
	play_round(self, &self->entries, KEY_TIME_OF_PACKED, claim_repacked);
	play_round(self, &self->related, KEY_ANY_INODE, claim_for_later);
	play_round(self, &self->entries, KEY_NAME, claim_by_name);
	play_round(self, &self->entries, KEY_PREFIX, claim_by_prefix);
}
