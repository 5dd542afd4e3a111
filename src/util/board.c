/*
 * What the extension's processes tell each other through shared memory.
 *
 * The catalog is the truth, and this only saves looking: a scheduler that starts assumes that
 * anything may have happened.  Without preloading, the board comes out of the server's spare shared
 * memory, so it is kept small.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "util/activity.h"
#include "util/board.h"

static Board *attached = NULL;
static shmem_request_hook_type next_request_hook = NULL;

static void
request_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(Board) + activity_size());
}

void
board_init(void)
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
board_try_attach(const char *name, Size size)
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

Board *
board_get(void)
{
	if (attached == NULL)
		attached = attach("dlt", sizeof(Board));
	return attached;
}

/* NULL if there is no memory for it, in which case there is nobody to tell anything. */
Board *
board_try_get(void)
{
	if (attached == NULL)
		attached = board_try_attach("dlt", sizeof(Board));
	return attached;
}

/* NULL if there is none, or no room for one.  The caller holds the mutex for these three. */
Desk *
board_find_desk(Board *board, Oid database, bool may_add)
{
	Desk *unused = NULL;

	for (int i = 0; i < MAX_DESKS; i++)
	{
		if (board->desks[i].database == database)
			return &board->desks[i];
		if (unused == NULL && !OidIsValid(board->desks[i].database))
			unused = &board->desks[i];
	}
	if (!may_add || unused == NULL)
		return NULL;
	board->desks_in_use++;
	*unused = (Desk){database};
	return unused;
}

void
board_free_desk(Board *board, Desk *desk)
{
	board->desks_in_use--;
	*desk = (Desk){InvalidOid};
}

/* Is any scheduler but this one, which may be NULL, waiting for its first worker? */
bool
board_has_starving(const Board *board, const Desk *except)
{
	for (int i = 0; i < MAX_DESKS; i++)
	{
		if (board->desks[i].is_starving && &board->desks[i] != except)
			return true;
	}
	return false;
}

/* Is a continuous pipeline running in this database? */
bool
board_is_listening(void)
{
	Board *board = board_try_get();
	const Desk *desk;
	bool is_listening;

	if (board == NULL || board->desks_in_use == 0)
		return false;
	SpinLockAcquire(&board->mutex);
	desk = board_find_desk(board, MyDatabaseId, false);
	is_listening = desk != NULL && desk->is_listening;
	SpinLockRelease(&board->mutex);
	return is_listening;
}
