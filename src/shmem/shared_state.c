/*
 * What the extension's processes tell each other through shared memory.
 *
 * The catalog is the truth, and this only saves looking: a scheduler that starts assumes that
 * anything may have happened.  Without preloading, the shared state comes out of the server's spare
 * shared memory, so it is kept small.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "shmem/activity.h"
#include "shmem/shared_state.h"

static SharedState *attached = NULL;
static shmem_request_hook_type next_request_hook = NULL;

static void
request_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(SharedState) + activity_size());
}

void
shared_state_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		return;
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
}

/* Find or make a shared struct, whose first field is its spinlock. */
static void *
attach(const char *name, Size size)
{
	slock_t *shared;
	bool exists;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct(name, size, &exists);
	if (!exists)
	{
		memset((void *) shared, 0, size);
		SpinLockInit(shared);
	}
	LWLockRelease(AddinShmemInitLock);
	return (void *) shared;
}

/* The same, but NULL if there is no memory for it.  An error handler must not call this. */
void *
shared_state_try_attach(const char *name, Size size)
{
	MemoryContext context = CurrentMemoryContext;
	uint32 holdoff = InterruptHoldoffCount;
	void *volatile shared = NULL;

	PG_TRY();
	{
		shared = attach(name, size);
	}
	PG_CATCH();
	{
		/* The server has released its own lock.  Releasing ours ends a holdoff. */
		MemoryContextSwitchTo(context);
		FlushErrorState();
		InterruptHoldoffCount = holdoff + 1;
		LWLockRelease(AddinShmemInitLock);
	}
	PG_END_TRY();
	return shared;
}

SharedState *
shared_state_get(void)
{
	if (attached == NULL)
		attached = attach("dlt", sizeof(SharedState));
	return attached;
}

/* NULL if there is no memory for it, in which case there is nobody to tell anything. */
SharedState *
shared_state_try_get(void)
{
	if (attached == NULL)
		attached = shared_state_try_attach("dlt", sizeof(SharedState));
	return attached;
}

/*
 * Return the database's slot, adding one if may_add; or NULL if there is none, or no room.  The
 * caller holds the mutex, as for the next two functions.
 */
SchedulerSlot *
scheduler_slot_find(SharedState *shared, Oid database, bool may_add)
{
	SchedulerSlot *unused = NULL;

	for (int i = 0; i < MAX_SCHEDULER_SLOTS; i++)
	{
		if (shared->schedulers[i].database == database)
			return &shared->schedulers[i];
		if (unused == NULL && !OidIsValid(shared->schedulers[i].database))
			unused = &shared->schedulers[i];
	}
	if (!may_add || unused == NULL)
		return NULL;
	shared->schedulers_in_use++;
	*unused = (SchedulerSlot){database};
	return unused;
}

void
scheduler_slot_free(SharedState *shared, SchedulerSlot *slot)
{
	shared->schedulers_in_use--;
	*slot = (SchedulerSlot){InvalidOid};
}

/* Is any scheduler but this one, which may be NULL, waiting for its first worker? */
bool
shared_state_has_starving(const SharedState *shared, const SchedulerSlot *except)
{
	for (int i = 0; i < MAX_SCHEDULER_SLOTS; i++)
	{
		if (shared->schedulers[i].is_starving && &shared->schedulers[i] != except)
			return true;
	}
	return false;
}

/* Is a continuous pipeline running in this database? */
bool
shared_state_is_listening(void)
{
	SharedState *shared = shared_state_try_get();
	const SchedulerSlot *slot;
	bool is_listening;

	if (shared == NULL || shared->schedulers_in_use == 0)
		return false;
	SpinLockAcquire(&shared->mutex);
	slot = scheduler_slot_find(shared, MyDatabaseId, false);
	is_listening = slot != NULL && slot->is_listening;
	SpinLockRelease(&shared->mutex);
	return is_listening;
}
