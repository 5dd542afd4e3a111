/*
 * The store for buckets that speak Amazon's S3 protocol.
 *
 * A bucket has no folders, only keys.  So all the keys under a pattern's start are listed, a page
 * at a time, and matched here.  A page that ends within a folder where nothing can match is
 * followed by one that starts after that folder.
 *
 * So a listing sees some key of each folder beside the way to a match.  It notes those that may be
 * the logs of tables, which spares a request for each partition.
 *
 * An object's stamp has a hash of its ETag where a file has its inode, so that any new content
 * gives a new stamp.  A volume's root is a Bucket.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "source/files/s3_object.h"
#include "source/files/table_log.h"
#include "util/compat.h"
#include "util/names.h"

#define PAGE_KEYS 1000
#define MAX_LOG_FOLDERS 100

/* Hadoop marks a folder by an empty object with this ending, and other tools by one with a slash.
 */
#define FOLDER_ENDING "_$folder$"

/* U+10FFFF, which sorts after every other character. */
#define LAST_CHARACTER "\xf4\x8f\xbf\xbf"

typedef struct Search
{
	const Volume *volume;
	Bucket *bucket;
	const Pattern *pattern;
	StoreVisitor visitor;
	void *arg;
	Oid conversion; /* from UTF-8 to the database's encoding, if there is one to do */
} Search;

/* The path within the volume for the start of a key.  What the database cannot hold is spelled out.
 */
static char *
path_of(const Search *search, char *key, int length)
{
	int done = (int) strlen(search->bucket->prefix);
	bool is_as_is = GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII;
	StringInfoData path;

	initStringInfo(&path);
	enlargeStringInfo(&path, length * MAX_CONVERSION_GROWTH);
	while (done < length)
	{
		int count = (int) strnlen(key + done, length - done);

		if (OidIsValid(search->conversion))
		{
			count = pg_do_encoding_conversion_buf(
				search->conversion, PG_UTF8, GetDatabaseEncoding(), (unsigned char *) key + done,
				count, (unsigned char *) path.data + path.len, path.maxlen - path.len, true);
			path.len += (int) strlen(path.data + path.len);
		}
		else
		{
			count = is_as_is ? count : !IS_HIGHBIT_SET(key[done]) && key[done] != '\0';
			appendBinaryStringInfo(&path, key + done, count);
		}
		done += count;
		if (count == 0)
			appendStringInfo(&path, "\\x%02x", (uint8) key[done++]);
	}
	return path.data;
}

static bool
is_folder_marker(const S3Entry *entry)
{
	int length = (int) strlen(FOLDER_ENDING);
	const char *end = entry->key + entry->key_length;

	return entry->size == 0 &&
		   ((entry->key_length > 0 && end[-1] == '/') ||
			(entry->key_length >= length && strcmp(end - length, FOLDER_ENDING) == 0));
}

/* Note the folders in a path that may be logs.  If there are too many, give up on knowing them. */
static void
note_logs(Bucket *bucket, const char *path)
{
	for (const char *name = path, *end; (end = strchr(name, '/')) != NULL; name = end + 1)
	{
		const char *folder;
		MemoryContext previous;

		if (bucket->searched_starts == NIL || !table_log_has_name(name, end - name))
			continue;
		folder = pnstrdup(path, end - path);
		if (strings_contain(bucket->log_folders, folder))
			continue;
		previous = MemoryContextSwitchTo(GetMemoryChunkContext(bucket));
		bucket->log_folders = lappend(bucket->log_folders, pstrdup(folder));
		MemoryContextSwitchTo(previous);
		if (list_length(bucket->log_folders) > MAX_LOG_FOLDERS)
			bucket->searched_starts = NIL;
	}
}

static bool
s3_lacks_log(const Volume *volume, const char *path)
{
	const Bucket *bucket = volume->root;

	foreach_ptr(char, start, bucket->searched_starts)
	{
		size_t length = strlen(start);

		if (length == 0 || (strncmp(path, start, length) == 0 && path[length] == '/'))
			return !strings_contain(bucket->log_folders, path);
	}
	return false;
}

static void
visit_entry(const Search *search, const S3Entry *entry)
{
	char *path = path_of(search, entry->key, entry->key_length);
	FileStamp stamp = {.size = entry->size,
					   .inode = (int64) hash_bytes_extended((const unsigned char *) entry->etag,
															(int) strlen(entry->etag), 0),
					   .modified_at = entry->modified_at,
					   .changed_at = entry->modified_at,
					   .born_at = entry->modified_at};

	if (!search->pattern->is_for_log)
		note_logs(search->bucket, path);
	if (!is_folder_marker(entry) && pattern_match(search->pattern, path) == PATH_MATCHES)
		search->visitor(search->volume, path, &stamp, s3_object_version(entry), search->arg);
}

/* If the entry is in a folder where nothing can match, return a key that sorts after that folder.
 */
static char *
find_way_past(const Search *search, const S3Entry *entry)
{
	for (const char *slash = strchr(entry->key + strlen(search->bucket->prefix), '/');
		 slash != NULL; slash = strchr(slash + 1, '/'))
	{
		int length = (int) (slash - entry->key);

		if (pattern_match(search->pattern, path_of(search, entry->key, length)) == PATH_DIFFERS)
			return psprintf("%.*s/" LAST_CHARACTER, length, entry->key);
	}
	return NULL;
}

static char *
keep_text(StringInfo buffer, const char *text)
{
	resetStringInfo(buffer);
	appendStringInfoString(buffer, text);
	return buffer->data;
}

/* Visit the matching objects whose keys start with a prefix. */
static void
list_prefix(const Search *search, const char *prefix)
{
	MemoryContext page_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt page", ALLOCSET_DEFAULT_SIZES);
	S3Cursor cursor = {prefix, PAGE_KEYS};
	StringInfoData token;
	StringInfoData skipped_to;
	MemoryContext previous;

	initStringInfo(&token);
	initStringInfo(&skipped_to);
	previous = MemoryContextSwitchTo(page_context);
	for (;; MemoryContextReset(page_context))
	{
		S3Page page = s3_page_fetch(search->bucket, &cursor);
		const char *way_past;

		foreach_ptr(S3Entry, entry, page.entries)
			visit_entry(search, entry);
		if (page.next_token == NULL)
			break;

		/* Skip only forward, so that the listing ends whatever the server makes of it. */
		way_past = page.entries != NIL ? find_way_past(search, llast(page.entries)) : NULL;
		cursor = (S3Cursor){prefix, PAGE_KEYS};
		if (way_past != NULL && strcmp(way_past, skipped_to.data) > 0)
			cursor.start_after = keep_text(&skipped_to, way_past);
		else
			cursor.token = keep_text(&token, page.next_token);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(page_context);
}

/* Visit the object with this key, if there is one.  It comes first among those that start so. */
static void
list_key(const Search *search, const char *key)
{
	S3Cursor cursor = {key, 1};
	S3Page page;

	while ((page = s3_page_fetch(search->bucket, &cursor)).entries == NIL &&
		   page.next_token != NULL)
		cursor.token = page.next_token;
	foreach_ptr(S3Entry, entry, page.entries)
	{
		if (strcmp(entry->key, key) == 0)
			visit_entry(search, entry);
	}
}

static void
s3_list(const Volume *volume, const Pattern *pattern, StoreVisitor visitor, void *arg)
{
	Search search = {volume,  volume->root,
					 pattern, visitor,
					 arg,	  FindDefaultConversionProc(PG_UTF8, GetDatabaseEncoding())};

	if (!pattern->is_for_log)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(search.bucket));

		search.bucket->searched_starts = pattern_starts(pattern);
		search.bucket->log_folders = NIL;
		MemoryContextSwitchTo(previous);
	}
	foreach_ptr(char, start, pattern_starts(pattern))
	{
		char *key = psprintf("%s%s", search.bucket->prefix, string_as_utf8(start));

		list_prefix(&search, *start != '\0' ? psprintf("%s/", key) : key);
		if (*start != '\0' && pattern_match(pattern, start) == PATH_MATCHES)
			list_key(&search, key);
	}
}

const StoreRoutine s3_store = {
	.prefix = BUCKET_SCHEME,
	.is_immutable = true,
	.max_name_bytes = MAX_FILE_NAME_BYTES,
	.check_options = bucket_check_options,
	.find_root = bucket_open,
	.list = s3_list,
	.lacks_log = s3_lacks_log,
	.prefetch = s3_object_prefetch,
	.open = s3_object_open,
};
