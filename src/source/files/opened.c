/*
 * Opening a listed file, once it has stopped changing.
 *
 * Nothing portable says whether a file is still being written.  So we wait until it has been left
 * alone for a moment, which is short enough not to hold up a file that has just landed whole.  The
 * wait also ensures that any later write gives the file another modification time.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "format/file/place.h"
#include "format/file/reader.h"
#include "source/files/opened.h"

#define QUIET_MS 100

/* Cut off within its last value, a CSV file looks like one that just lacks its last line break. */
#define QUIET_MS_IF_CUT 500

/* The kernel dates files by a clock that ticks every 10 ms at worst. */
#define CLOCK_TICK_USECS 20000

static mode_t
read_stamp(FileSpan span, FileStamp *stamp)
{
	mode_t type = stamp_read(span.fd, "", stamp);

	if (type == 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read file \"%s\": %m", span.name));
	return type;
}

/*
 * NULL if it is gone.  It is closed when the current memory context is reset.  Another file may
 * have taken its name since it was listed.
 */
OpenedFile *
opened_open(const ListedFile *listed)
{
	OpenedFile *file = palloc(sizeof(OpenedFile));
	TimestampTz now = GetCurrentTimestamp();
	FileStamp *stamp = &file->stamp;
	bool is_as_listed;

	file->span = (FileSpan){pstrdup(listed->name), volume_open_file(listed->volume, listed->path)};
	if (file->span.fd < 0)
		return NULL;
	if (!S_ISREG(read_stamp(file->span, stamp)))
		opened_refuse_change(file);
	file->span.size = stamp->size;

	/* The file system's clock may be ahead of ours. */
	is_as_listed =
		stamp->size == listed->stamp.size && stamp->modified_at == listed->stamp.modified_at;
	file->quiet_since = is_as_listed ? listed->listed_at : GetCurrentTimestamp();
	file->quiet_since = Min(file->quiet_since, stamp->modified_at);

	/* A second change within the tick would leave no trace, so the next refresh must look again. */
	if (stamp->changed_at > now - CLOCK_TICK_USECS && stamp->changed_at <= GetCurrentTimestamp())
		TIMESTAMP_NOBEGIN(stamp->changed_at);
	return file;
}

/* Does it start with all the bytes that were loaded? */
bool
opened_starts_with(const OpenedFile *file, const LoadedFile *loaded)
{
	FileSpan start = {file->span.name, file->span.fd, loaded->loaded_size};

	return file->span.size >= start.size && span_checksum(start) == loaded->checksum;
}

/* Could its last record be only the start of one, with nothing to show that? */
bool
opened_may_be_cut(FileSpan span, const FormatOptions *options)
{
	return span.size > 0 && file_may_hide_truncation(span.name, options) &&
		   !span_is_gzipped(span) && !span_ends_line(span);
}

bool
opened_has_changed(const OpenedFile *file)
{
	FileStamp stamp;

	(void) read_stamp(file->span, &stamp);
	return stamp.size != file->stamp.size || stamp.modified_at != file->stamp.modified_at;
}

/* False if it is still being written. */
bool
opened_wait_for_quiet(const OpenedFile *file, const FormatOptions *options)
{
	TimestampTz until = TimestampTzPlusMilliseconds(
		file->quiet_since, opened_may_be_cut(file->span, options) ? QUIET_MS_IF_CUT : QUIET_MS);
	long milliseconds;

	while ((milliseconds = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), until)) > 0)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return !opened_has_changed(file);
}

void
opened_refuse_change(const OpenedFile *file)
{
	PLACE_ERROR((Place){file->span.name}, ERRCODE_OBJECT_IN_USE, "it changed while being read",
				errhint(STILL_WRITTEN_HINT));
}

bool
listed_is_old_enough(const ListedFile *listed, int64 min_age)
{
	return min_age == 0 || listed->listed_at - listed->stamp.modified_at >= min_age;
}
