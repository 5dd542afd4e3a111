/*
 * Which of the files in a folder Spark has committed.
 *
 * Two of Spark's writers put their files straight into place, so a task that is tried again leaves
 * its rows twice.  Only their own records tell which files count:
 *
 * The streaming sink logs each batch in a file of _spark_metadata.  That has a line with a version,
 * and then an object with a "path" for each file.
 *
 * Databricks puts "-tid-N-" into the names of the files of job N.  Beside them it writes _started_N
 * and then _committed_N, which has the arrays "added" and "removed".  Old markers are deleted,
 * after the files that they exclude.
 *
 * Both give their files unique names, so just a hash of each last name is kept.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "format/file/bytes.h"
#include "format/file/place.h"
#include "format/file/reader.h"
#include "format/value/bounds.h"
#include "format/value/json.h"
#include "source/files/commits.h"
#include "source/files/listing.h"
#include "source/files/opened.h"

#define JOB_IN_NAME "-tid-"
#define STARTED "_started_"
#define COMMITTED "_committed_"

/* What is known of a name. */
typedef enum Fact
{
	FACT_ADDED,
	FACT_REMOVED,
	FACT_MARKER,	 /* it is a marker that exists */
	FACT_LISTS_FILES /* it is a marker that says which files its job has added */
} Fact;

struct Commits
{
	MemoryContext context;
	HTAB *facts;
	bool is_of_sink;
};

static const char *
last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash != NULL ? slash + 1 : path;
}

static uint64
fact_key(Fact fact, const char *path)
{
	const char *name = last_name(path);

	return hash_bytes_extended((const unsigned char *) name, (int) strlen(name), fact);
}

/* The path may be NULL. */
static void
add_fact(Commits *self, Fact fact, const char *path)
{
	if (path != NULL)
		(void) hash_search(self->facts, &(uint64){fact_key(fact, path)}, HASH_ENTER, NULL);
}

static bool
has_fact(const Commits *self, Fact fact, const char *path)
{
	return hash_search(self->facts, &(uint64){fact_key(fact, path)}, HASH_FIND, NULL) != NULL;
}

static void
read_field(Commits *self, const Field *field, const char *log_name)
{
	bool is_added = strcmp(field->name, "added") == 0;
	Record names;

	if (self->is_of_sink)
	{
		if (strcmp(field->name, "path") == 0)
			add_fact(self, FACT_ADDED, json_string(field));
		return;
	}
	if ((!is_added && strcmp(field->name, "removed") != 0) || !json_is_array(field))
		return;
	if (!json_elements(field, &names))
		PLACE_ERROR((Place){log_name}, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
					psprintf("it names more files than the limit of %d", MAX_ARRAY_ELEMENTS),
					errhint("Write the folder again with fewer files."));
	if (is_added)
		add_fact(self, FACT_LISTS_FILES, log_name);
	for (int i = 0; i < names.count; i++)
		add_fact(self, is_added ? FACT_ADDED : FACT_REMOVED, json_string(&names.fields[i]));
}

static void
read_log(Commits *self, const ListedFile *listed)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	const OpenedFile *file = opened_open(listed);
	FormatOptions options = format_options_default();
	MemoryContext previous;
	FileReader *reader;
	const Record *record;

	if (file == NULL)
	{
		span_refuse_change((FileSpan){listed->name});
		return;
	}
	options.format = file_format_by_name("json");
	options.skip_rows = self->is_of_sink ? 1 : 0;
	reader = reader_open(file->span, &options, NULL);
	previous = MemoryContextSwitchTo(row_context);
	for (; (record = reader_next(reader)) != NULL; MemoryContextReset(row_context))
	{
		for (int i = 0; i < record->count; i++)
		{
			if (record->fields[i].name != NULL)
				read_field(self, &record->fields[i], listed->name);
		}
	}
	MemoryContextSwitchTo(previous);
}

/* Read the files of a folder that match.  Return NULL if they say nothing. */
static Commits *
read_logs(const Volume *volume, const char *folder, const char *files, bool is_of_sink)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt commits", ALLOCSET_DEFAULT_SIZES);
	MemoryContext file_context = AllocSetContextCreate(context, "dlt file", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(uint64), .hcxt = context};
	Commits *self = palloc(sizeof(Commits));
	Listing *listing = listing_create();
	const ListedFile *listed;

	*self = (Commits){
		context, hash_create("dlt commits", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
		is_of_sink};
	listing_add(listing, volume, pattern_in_folder(volume->name, folder, files));
	listing_prefetch(listing);
	MemoryContextSwitchTo(file_context);
	for (; (listed = listing_next(listing)) != NULL; MemoryContextReset(file_context))
	{
		if (!is_of_sink)
			add_fact(self, FACT_MARKER, listed->name);
		if (is_of_sink || strncmp(last_name(listed->name), COMMITTED, strlen(COMMITTED)) == 0)
			read_log(self, listed);
	}
	MemoryContextSwitchTo(previous);
	listing_free(listing);
	if (hash_get_num_entries(self->facts) > 0)
		return self;
	commits_free(self);
	return NULL;
}

/* What a streaming sink has committed, or NULL if there is no such log or it names no file. */
Commits *
commits_read_sink(const Volume *volume, const char *log_folder)
{
	return read_logs(volume, log_folder, "[0-9]*", true);
}

/* What Databricks has committed in one folder, or NULL if that has no markers. */
Commits *
commits_read_markers(const Volume *volume, const char *folder)
{
	return read_logs(volume, folder, "_[sc]*ted_*", false);
}

/* Is the file named as those of Databricks are? */
bool
commits_may_have_markers(const char *path)
{
	return strstr(last_name(path), JOB_IN_NAME) != NULL;
}

/* For markers, the file must be one that may have them. */
CommitStatus
commits_status(const Commits *commits, const char *path)
{
	const char *job;
	const char *committed;

	if (has_fact(commits, FACT_REMOVED, path))
		return COMMIT_DISCARDED;
	if (has_fact(commits, FACT_ADDED, path))
		return COMMIT_DONE;
	if (commits->is_of_sink)
		return COMMIT_PENDING;

	Assert(commits_may_have_markers(path));
	job = strstr(last_name(path), JOB_IN_NAME) + strlen(JOB_IN_NAME);
	job = pnstrdup(job, strspn(job, "0123456789"));
	committed = psprintf(COMMITTED "%s", job);
	if (has_fact(commits, FACT_LISTS_FILES, committed))
		return COMMIT_DISCARDED;
	if (has_fact(commits, FACT_MARKER, psprintf(STARTED "%s", job)) &&
		!has_fact(commits, FACT_MARKER, committed))
		return COMMIT_PENDING;
	return COMMIT_DONE;
}

/* The argument may be NULL. */
void
commits_free(Commits *commits)
{
	if (commits != NULL)
		MemoryContextDelete(commits->context);
}
