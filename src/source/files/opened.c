/*
 * Opening a listed file, once it has stopped changing.
 *
 * Nothing portable says whether a file is still being written.  So we wait until it has been left
 * alone for a moment, which is short enough not to hold up a file that has just landed whole.  The
 * wait also ensures that any later write gives the file another modification time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "format/file/reader.h"
#include "source/files/opened.h"

#define QUIET_MS 100

/* Cut off within its last value, a CSV file looks like one that just lacks its last line break. */
#define QUIET_MS_IF_CUT 500

/* The kernel dates files by a clock that ticks every 10 ms at worst. */
#define CLOCK_TICK_USECS 20000

/*
 * Open a file until the current memory context is reset, or return NULL if it is gone.  Unless its
 * store is immutable, another file may have taken its name since it was listed.
 */
OpenedFile *
opened_open(const ListedFile *listed)
{
	OpenedFile *file = palloc0(sizeof(OpenedFile));
	TimestampTz now = GetCurrentTimestamp();
	FileStamp *stamp = &file->stamp;
	bool is_as_listed;

	file->store = listed->volume->store;
	file->span.name = pstrdup(listed->name);
	if (!file->store->open(listed, &file->span, stamp))
		return NULL;
	if (file->store->is_immutable)
		return file;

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

/* Does the file start with all the bytes that were loaded? */
bool
opened_starts_with(const OpenedFile *file, const LoadedFile *loaded)
{
	FileSpan start = span_prefix(file->span, loaded->loaded_size);

	if (file->store->is_immutable && !file_has_checksum(loaded))
		return false;
	return file->span.size >= start.size && span_checksum(start) == loaded->checksum;
}

/* Could the file's last record be only the start of one, with nothing to show that? */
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

	if (file->store->is_immutable)
		return false;
	stamp = file->store->restamp(file->span);
	return stamp.size != file->stamp.size || stamp.modified_at != file->stamp.modified_at;
}

/* Wait until the file has been left alone for a moment.  False if it is still being written. */
bool
opened_wait_for_quiet(const OpenedFile *file, const FormatOptions *options)
{
	TimestampTz until;
	long milliseconds;

	if (file->store->is_immutable)
		return true;
	milliseconds = opened_may_be_cut(file->span, options) ? QUIET_MS_IF_CUT : QUIET_MS;
	until = TimestampTzPlusMilliseconds(file->quiet_since, milliseconds);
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
	span_refuse_change(file->span);
}

bool
listed_is_old_enough(const ListedFile *listed, int64 min_age)
{
	return min_age == 0 || listed->listed_at - listed->stamp.modified_at >= min_age;
}
