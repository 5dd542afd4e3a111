/*
 * What dlt's views need to know, and no committed row can tell: which refreshes are running, which
 * have just failed, and which updates lack a process.
 *
 * It lives in shared memory, and only those views and the text of errors depend on it.  Without
 * preloading it comes out of the server's spare memory, so the tables are small, and may be missing
 * altogether.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "shmem/activity.h"
#include "shmem/shared_state.h"

#define MAX_REFRESHES 128
#define MAX_FAILURES 32
#define MAX_LAUNCHES 16
#define MAX_STARVED 32

/* A scheduler that has not claimed its slot by then is not coming. */
#define LAUNCH_MS 10000

/* A shorter wait for a worker is only the turn of another job. */
#define STARVED_MS 2000

typedef struct RecentFailure
{
	Oid database;
	Oid relid;
	TimestampTz at;
	char message[MAX_ERROR_BYTES];
} RecentFailure;

/* A database that waits for its scheduler, or an update that waits for a worker. */
typedef struct Wait
{
	Oid database; /* InvalidOid if the slot is free */
	int64 update_id;
	TimestampTz since;
} Wait;

typedef struct Activity
{
	slock_t mutex; /* for all of it; the first field, for shared_state_try_attach() */
	RunningRefresh refreshes[MAX_REFRESHES];
	RecentFailure failures[MAX_FAILURES];
	TimestampTz last_purge; /* in any database */
	Wait launches[MAX_LAUNCHES];
	Wait starved[MAX_STARVED];
} Activity;

static Activity *activity = NULL;
static RunningRefresh *my_refresh = NULL;

Size
activity_size(void)
{
	return sizeof(Activity);
}

/* False if there is no memory for it. */
static bool
attach(void)
{
	if (activity == NULL)
		activity = shared_state_try_attach("dlt activity", sizeof(Activity));
	return activity != NULL;
}

static void
at_exit(int code, Datum arg)
{
	activity_end_refresh();
}

/* Show this process in dlt.progress.  The caller calls activity_end_refresh(), on an error too. */
void
activity_begin_refresh(int64 update_id)
{
	static bool has_exit_callback = false;

	if (!attach() || my_refresh != NULL)
		return;
	if (!has_exit_callback)
		on_shmem_exit(at_exit, 0);
	has_exit_callback = true;
	SpinLockAcquire(&activity->mutex);
	for (int i = 0; my_refresh == NULL && i < MAX_REFRESHES; i++)
	{
		if (activity->refreshes[i].pid != 0)
			continue;
		my_refresh = &activity->refreshes[i];
		*my_refresh = (RunningRefresh){MyProcPid, MyDatabaseId, update_id};
	}
	SpinLockRelease(&activity->mutex);
}

/* This does nothing outside a refresh. */
void
activity_set_dataset(int32 dataset_id)
{
	TimestampTz now;

	if (my_refresh == NULL || my_refresh->dataset_id == dataset_id)
		return;
	now = GetCurrentTimestamp();
	SpinLockAcquire(&activity->mutex);
	my_refresh->dataset_id = dataset_id;
	my_refresh->started_at = now;
	SpinLockRelease(&activity->mutex);
}

void
activity_end_refresh(void)
{
	if (my_refresh == NULL)
		return;
	SpinLockAcquire(&activity->mutex);
	my_refresh->pid = 0;
	SpinLockRelease(&activity->mutex);
	my_refresh = NULL;
}

/* Copies of this database's RunningRefreshes. */
List *
activity_list_refreshes(void)
{
	RunningRefresh *copies = palloc(sizeof(RunningRefresh) * MAX_REFRESHES);
	List *refreshes = NIL;

	if (!attach())
		return NIL;
	SpinLockAcquire(&activity->mutex);
	memcpy(copies, activity->refreshes, sizeof(activity->refreshes));
	SpinLockRelease(&activity->mutex);
	for (int i = 0; i < MAX_REFRESHES; i++)
	{
		if (copies[i].pid != 0 && copies[i].database == MyDatabaseId)
			refreshes = lappend(refreshes, &copies[i]);
	}
	return refreshes;
}

/* Attach now, ahead of a call from an error handler or after a commit. */
void
activity_prepare(void)
{
	(void) attach();
}

/*
 * Remember that a dataset has failed, in place of its earlier failure or else of the oldest.  This
 * raises no error, so an error handler may call it.
 */
void
activity_note_failure(Oid relid, TimestampTz at, const char *message)
{
	RecentFailure failure = {MyDatabaseId, relid, at};
	RecentFailure *slot;

	if (activity == NULL)
		return;
	memcpy(failure.message, message,
		   pg_mbcliplen(message, (int) strlen(message), MAX_ERROR_BYTES - 1));
	SpinLockAcquire(&activity->mutex);
	slot = &activity->failures[0];
	for (int i = 0; i < MAX_FAILURES; i++)
	{
		RecentFailure *other = &activity->failures[i];
		bool is_same = other->database == MyDatabaseId && other->relid == relid;

		if (is_same || other->at < slot->at)
			slot = other;
		if (is_same)
			break;
	}
	*slot = failure;
	SpinLockRelease(&activity->mutex);
}

/* The start of the message of a dataset's last failure, if that was after this time; or NULL. */
char *
activity_find_failure(Oid relid, TimestampTz after)
{
	RecentFailure found = {0};

	if (!attach())
		return NULL;
	SpinLockAcquire(&activity->mutex);
	for (int i = 0; i < MAX_FAILURES; i++)
	{
		if (activity->failures[i].database == MyDatabaseId && activity->failures[i].relid == relid)
			found = activity->failures[i];
	}
	SpinLockRelease(&activity->mutex);
	return found.at > after ? pstrdup(found.message) : NULL;
}

/* Give a dataset's last failure another message, if there is one. */
void
activity_replace_failure(Oid relid, const char *message)
{
	if (!attach())
		return;
	SpinLockAcquire(&activity->mutex);
	for (int i = 0; i < MAX_FAILURES; i++)
	{
		if (activity->failures[i].database == MyDatabaseId && activity->failures[i].relid == relid)
			strncpy(activity->failures[i].message, message, MAX_ERROR_BYTES - 1);
	}
	SpinLockRelease(&activity->mutex);
}

void
activity_note_purge(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!attach())
		return;
	SpinLockAcquire(&activity->mutex);
	activity->last_purge = Max(activity->last_purge, now);
	SpinLockRelease(&activity->mutex);
}

/* 0 if there has been none. */
TimestampTz
activity_last_purge(void)
{
	TimestampTz at;

	if (!attach())
		return 0;
	SpinLockAcquire(&activity->mutex);
	at = activity->last_purge;
	SpinLockRelease(&activity->mutex);
	return at;
}

/* Say that a scheduler is being started for the database, or that it has arrived or cannot. */
void
activity_set_launch(Oid database, bool is_launching)
{
	TimestampTz now = GetCurrentTimestamp();
	Wait *oldest;

	if (!attach())
		return;
	SpinLockAcquire(&activity->mutex);
	oldest = &activity->launches[0];
	for (int i = 0; i < MAX_LAUNCHES; i++)
	{
		Wait *launch = &activity->launches[i];

		if (launch->database == database)
			*launch = (Wait){0};
		if (launch->since < oldest->since)
			oldest = launch;
	}
	if (is_launching)
		*oldest = (Wait){database, 0, now};
	SpinLockRelease(&activity->mutex);
}

/* When this database began one of the waits, or 0.  The caller has attached. */
static TimestampTz
waits_since(const Wait *waits, int count, int64 update_id)
{
	TimestampTz since = 0;

	SpinLockAcquire(&activity->mutex);
	for (int i = 0; i < count; i++)
	{
		if (waits[i].database == MyDatabaseId && waits[i].update_id == update_id)
			since = waits[i].since;
	}
	SpinLockRelease(&activity->mutex);
	return since;
}

/* Is a scheduler on its way to this database? */
bool
activity_is_launching(void)
{
	TimestampTz since = attach() ? waits_since(activity->launches, MAX_LAUNCHES, 0) : 0;

	return since != 0 && !TimestampDifferenceExceeds(since, GetCurrentTimestamp(), LAUNCH_MS);
}

/* Say which of this database's updates have a job ready, and neither a worker nor a slot. */
void
activity_set_starved(const int64 *update_ids, int count)
{
	Wait waits[MAX_STARVED];
	int next = 0;

	if (!attach())
		return;
	count = Min(count, MAX_STARVED);
	for (int i = 0; i < count; i++)
	{
		TimestampTz since = waits_since(activity->starved, MAX_STARVED, update_ids[i]);

		waits[i] = (Wait){MyDatabaseId, update_ids[i], since != 0 ? since : GetCurrentTimestamp()};
	}
	SpinLockAcquire(&activity->mutex);
	for (int i = 0; i < MAX_STARVED; i++)
	{
		Wait *slot = &activity->starved[i];

		if (slot->database == MyDatabaseId || !OidIsValid(slot->database))
			*slot = next < count ? waits[next++] : (Wait){0};
	}
	SpinLockRelease(&activity->mutex);
}

/* Has the update been without a worker for more than a moment? */
bool
activity_is_starved(int64 update_id)
{
	TimestampTz since = attach() ? waits_since(activity->starved, MAX_STARVED, update_id) : 0;

	return since != 0 && TimestampDifferenceExceeds(since, GetCurrentTimestamp(), STARVED_MS);
}
