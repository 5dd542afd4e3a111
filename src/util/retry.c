/*
 * Work that gives way to other transactions' locks, and starts again.
 *
 * A definition needs locks that conflict with the application's.  Were it to wait for one in the
 * usual way, new writers would queue behind it, and one that it already blocks could become the
 * victim of a deadlock.  So the work runs in a subtransaction under a short lock_timeout.  When
 * that expires we roll back, which lets every lock go, and wait for the holders' transactions to
 * end without standing in the lock's queue.
 *
 * The next round begins by taking the locks that were in the way, the latest first.  That finds the
 * order in which the application takes them, as std::lock does in C++.  The timeout doubles each
 * time that the same lock is missed again, so that overlapping writers do not starve us.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "util/compat.h"
#include "util/errors.h"
#include "util/relation.h"
#include "util/retry.h"
#include "util/role.h"

#define FIRST_TIMEOUT_MS 20
#define BRIEF_TIMEOUT_MS 40
#define WATCH_INTERVAL_MS 5
#define POLL_INTERVAL_MS 20

/* A lock that is granted just as the timeout expires leaves no trace, and nor does NOWAIT. */
#define MAX_UNEXPLAINED_FAILURES 3

typedef struct LockRequest
{
	LOCKTAG tag;
	LOCKMODE mode; /* NoLock if there is none */
} LockRequest;

typedef struct Retry
{
	void (*work)(void *);
	void *arg;
	int timeout_ms;
	int max_timeout_ms;
	List *missed; /* of LockRequest, the latest first */
	bool has_locked;
	bool is_abandoned;
	bool keeps_no_locks; /* the work lets its locks go, so none may be taken for it */
} Retry;

typedef struct Call
{
	FunctionCallInfo fcinfo;
	Datum result;
	Tuplestorestate *rows; /* NULL unless the function returns a set */
	bool (*is_unwanted)(void);
	bool is_done;
} Call;

static Retry *current = NULL;

/* The last lock that this round had to wait for.  A signal handler writes it. */
static volatile LockRequest awaited;

/* The last transaction that was left holding locks from retry_lock(). */
static TransactionId holding_xid = InvalidTransactionId;

/*
 * A timer's handler: note which lock we are waiting for, since the error of a lock timeout does not
 * say.  A FATAL error leaves the timer running, so MyProc may be gone.
 */
static void
note_awaited_lock(void)
{
	const LOCK *lock = MyProc != NULL ? MyProc->waitLock : NULL;

	if (lock != NULL)
		awaited = (LockRequest){lock->tag, MyProc->waitLockMode};
}

/* Did an earlier call in this transaction take locks, which no rollback of ours can let go? */
static bool
holds_earlier_locks(void)
{
	return TransactionIdIsValid(holding_xid) && holding_xid == GetTopTransactionIdIfAny();
}

static bool
conflicts(const LockInstanceData *instance, const LockRequest *request)
{
	return instance->pid != MyProcPid &&
		   memcmp(&instance->locktag, &request->tag, sizeof(LOCKTAG)) == 0 &&
		   (instance->holdMask & GetLockTagsMethodTable(&request->tag)->conflictTab[request->mode]);
}

static List *
holder_pids(const LockData *data, const LockRequest *request)
{
	List *pids = NIL;

	for (int i = 0; i < data->nelements; i++)
	{
		if (conflicts(&data->locks[i], request))
			pids = lappend_int(pids, data->locks[i].pid);
	}
	return pids;
}

/* Is a holder of this lock itself waiting?  It may be for us, and about to check for a deadlock. */
static bool
holder_is_waiting(const LockRequest *request)
{
	const LockData *data = GetLockStatusData();
	List *holders = holder_pids(data, request);

	for (int i = 0; i < data->nelements; i++)
	{
		if (data->locks[i].waitLockMode != NoLock && list_member_int(holders, data->locks[i].pid))
			return true;
	}
	return false;
}

/* The processes that are waiting for us. */
static List *
blocked_pids(const LockData *data)
{
	List *pids = NIL;

	for (int i = 0; i < data->nelements; i++)
	{
		ArrayType *blockers;

		if (data->locks[i].waitLockMode == NoLock)
			continue;
		blockers = DatumGetArrayTypeP(
			DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(data->locks[i].pid)));
		for (int j = 0; j < ArrayGetNItems(ARR_NDIM(blockers), ARR_DIMS(blockers)); j++)
		{
			if (((int32 *) ARR_DATA_PTR(blockers))[j] == MyProcPid)
				pids = lappend_int(pids, data->locks[i].pid);
		}
	}
	return pids;
}

/* Lock a table that the application uses.  Call within retry_run(). */
void
retry_lock(Oid relid, LOCKMODE mode)
{
	LockRequest request = {.mode = mode};

	Assert(current != NULL);
	SET_LOCKTAG_RELATION(request.tag, MyDatabaseId, relid);
	if (!ConditionalLockRelationOid(relid, mode))
	{
		awaited = request;
		if ((current->has_locked || holds_earlier_locks()) && holder_is_waiting(&request))
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("could not obtain lock on table %s", relation_name(relid)));
		LockRelationOid(relid, mode);
	}
	current->has_locked = true;
}

/*
 * May we wait in this lock's queue?  A lock on an object, such as a dataset, holds up no reader or
 * writer of a table.
 */
static bool
can_queue_for(const LockRequest *request)
{
	return request->tag.locktag_type == LOCKTAG_OBJECT && !holds_earlier_locks();
}

/* One try: take the locks that earlier rounds missed, and do the work under the short timeout. */
static void
run_round(void *arg)
{
	Retry *retry = arg;
	List *first = retry->keeps_no_locks ? NIL : retry->missed;
	int guc_level = NewGUCNestLevel();

	foreach_ptr(LockRequest, request, first)
	{
		if (can_queue_for(request))
			(void) LockAcquire(&request->tag, request->mode, false, false);
	}
	guc_override("lock_timeout", psprintf("%d", retry->timeout_ms));
	foreach_ptr(LockRequest, request, first)
	{
		if (request->tag.locktag_type == LOCKTAG_RELATION)
			retry_lock(request->tag.locktag_field2, request->mode);
	}
	retry->work(retry->arg);
	AtEOXact_GUC(true, guc_level);
}

/* Run a round in a subtransaction, with the timer that notes awaited locks.  Returns its error. */
static ErrorData *
try_round(Retry *retry)
{
	static TimeoutId watch = MAX_TIMEOUTS;
	ErrorData *volatile error = NULL;

	if (watch == MAX_TIMEOUTS)
		watch = RegisterTimeout(USER_TIMEOUT, note_awaited_lock);
	awaited.mode = NoLock;
	retry->has_locked = false;
	PG_TRY();
	{
		current = retry;
		enable_timeout_every(watch,
							 TimestampTzPlusMilliseconds(GetCurrentTimestamp(), WATCH_INTERVAL_MS),
							 WATCH_INTERVAL_MS);
		error = attempt_anything(run_round, retry);
	}
	PG_FINALLY();
	{
		disable_timeout(watch, false);
		current = NULL;
	}
	PG_END_TRY();
	return error;
}

static void
pause_for(long milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

static bool
has_timed_out(TimestampTz start)
{
	return LockTimeout > 0 && TimestampDifferenceExceeds(start, GetCurrentTimestamp(), LockTimeout);
}

/*
 * Wait for a lock's holders unseen by the deadlock detector, which would choose one of them as its
 * victim.  It is this transaction that fails, if a holder waits for it or if others do so for long.
 */
static void
poll_holders(const LockRequest *request, TimestampTz start)
{
	VirtualTransactionId *holder = GetLockConflicts(&request->tag, request->mode, NULL);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt lock poll", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	TimestampTz harmless_at = GetCurrentTimestamp();

	while (VirtualTransactionIdIsValid(*holder) && !has_timed_out(start))
	{
		const LockData *data;
		List *blocked;

		if (VirtualXactLock(*holder, false))
		{
			holder++;
			continue;
		}
		data = GetLockStatusData();
		blocked = blocked_pids(data);
		if (blocked == NIL)
			harmless_at = GetCurrentTimestamp();
		else if (list_intersection_int(blocked, holder_pids(data, request)) != NIL ||
				 TimestampDifferenceExceeds(harmless_at, GetCurrentTimestamp(),
											DeadlockTimeout / 2))
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					request->tag.locktag_type == LOCKTAG_RELATION ?
						errmsg("could not obtain lock on table %s",
							   relation_name(request->tag.locktag_field2)) :
						errmsg("could not obtain a lock that the definition needs"),
					errdetail("Other transactions are waiting for tables that earlier definitions "
							  "in this transaction have locked."),
					errhint("Run the transaction again, or make the definitions in one call of "
							"dlt.deploy, which lets its locks go while it waits."));
		MemoryContextReset(context);
		pause_for(POLL_INTERVAL_MS);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}

/* After a rollback, wait until the lock is likely to be free, without blocking any writer. */
static void
wait_for_holders(const LockRequest *request, TimestampTz start)
{
	if (holds_earlier_locks())
		poll_holders(request, start);
	else if (!can_queue_for(request))
	{
		/* Autovacuum yields only to one who queues.  Writers do not queue behind this mode. */
		if (request->tag.locktag_type == LOCKTAG_RELATION &&
			DoLockModesConflict(request->mode, ShareUpdateExclusiveLock))
		{
			LockRelationOid(request->tag.locktag_field2, ShareUpdateExclusiveLock);
			UnlockRelationOid(request->tag.locktag_field2, ShareUpdateExclusiveLock);
		}
		WaitForLockers(request->tag, request->mode, false);
	}
}

/* Put the lock first among those that the next round takes.  A second miss doubles the timeout. */
static void
remember_missed(Retry *retry, const LockRequest *request)
{
	LockRequest *copy = palloc(sizeof(LockRequest));

	*copy = *request;
	foreach_ptr(LockRequest, earlier, retry->missed)
	{
		if (earlier->mode != request->mode ||
			memcmp(&earlier->tag, &request->tag, sizeof(LOCKTAG)) != 0)
			continue;
		retry->missed = list_delete_ptr(retry->missed, earlier);
		retry->timeout_ms = Min(retry->timeout_ms * 2, retry->max_timeout_ms);
		break;
	}
	retry->missed = lcons(copy, retry->missed);
}

/* Run rounds until one succeeds, one fails for another reason, or lock_timeout is used up. */
static void
run(Retry retry, int max_timeout_ms)
{
	TimestampTz start = 0;
	int unexplained = 0;

	/* A subtransaction cannot begin while the caller's invalidations are pending. */
	CommandCounterIncrement();

	/* Whoever we have kept waiting must not get as far as its check for a deadlock. */
	retry.max_timeout_ms = Max(Min(max_timeout_ms, DeadlockTimeout / 2), 2 * WATCH_INTERVAL_MS);
	retry.timeout_ms = Min(FIRST_TIMEOUT_MS, retry.max_timeout_ms);

	/* A subtransaction cannot change the catalog while its parent's invalidations are pending. */
	CommandCounterIncrement();
	for (;;)
	{
		MemoryContext context =
			AllocSetContextCreate(CurrentMemoryContext, "dlt retry", ALLOCSET_DEFAULT_SIZES);
		MemoryContext previous = MemoryContextSwitchTo(context);
		ErrorData *error = try_round(&retry);
		LockRequest request = awaited;

		if (error == NULL)
		{
			MemoryContextSwitchTo(previous);
			break;
		}
		if (retry.is_abandoned)
		{
			MemoryContextSwitchTo(previous);
			MemoryContextDelete(context);
			return;
		}
		if (request.mode == NoLock)
			unexplained++;
		if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE ||
			unexplained > MAX_UNEXPLAINED_FAILURES)
			ReThrowError(error);
		if (start == 0)
			start = GetCurrentTimestamp();
		if (request.mode != NoLock)
			wait_for_holders(&request, start);
		if (has_timed_out(start))
			ReThrowError(error);
		MemoryContextSwitchTo(previous);
		MemoryContextDelete(context);
		if (request.mode != NoLock)
			remember_missed(&retry, &request);
	}
	if (retry.has_locked)
		holding_xid = GetTopTransactionIdIfAny();
}

bool
retry_is_running(void)
{
	return current != NULL;
}

/*
 * Do the work, as often as it takes to get its locks.  It must keep nothing from one round to the
 * next.  The session's lock_timeout limits the waiting.  Within other such work this is a plain
 * call, since the outer work has locks to let go too.
 */
void
retry_run(void (*work)(void *), void *arg)
{
	if (current != NULL)
		work(arg);
	else
		run((Retry){work, arg}, PG_INT32_MAX);
}

/*
 * Like retry_run(), but the timeout stays short.  This is for work that no user asked for, which
 * should starve rather than delay writers.
 */
void
retry_run_briefly(void (*work)(void *), void *arg)
{
	run((Retry){work, arg}, BRIEF_TIMEOUT_MS);
}

/* Have the work that is running go on as under retry_run_briefly(). */
void
retry_keep_brief(void)
{
	Assert(current != NULL);
	current->max_timeout_ms = Min(current->max_timeout_ms, BRIEF_TIMEOUT_MS);
}

/* As retry_run_briefly(), for work that gives its locks back before the transaction ends. */
void
retry_run_keeping_no_locks(void (*work)(void *), void *arg)
{
	run((Retry){work, arg, .keeps_no_locks = true}, BRIEF_TIMEOUT_MS);
}

static void
call_function(void *arg)
{
	Call *call = arg;
	ReturnSetInfo *result = (ReturnSetInfo *) call->fcinfo->resultinfo;
	TupleTableSlot *row;

	if (call->rows != NULL)
	{
		result->setResult = NULL;
		result->setDesc = NULL;
	}
	call->result = FunctionCallInvoke(call->fcinfo);

	/* Only an error rolls the subtransaction back.  run() swallows this one. */
	call->is_done = call->is_unwanted == NULL || !call->is_unwanted();
	if (!call->is_done)
	{
		current->is_abandoned = true;
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("the call is to be rolled back"));
	}
	if (call->rows == NULL || result->setResult == NULL)
		return;

	/* The function's own tuplestore would lose its file when the subtransaction ends. */
	row = MakeSingleTupleTableSlot(result->setDesc, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(result->setResult, true, false, row))
		tuplestore_puttupleslot(call->rows, row);
	ExecDropSingleTupleTableSlot(row);
	tuplestore_end(result->setResult);
	result->setResult = call->rows;
}

/* Like retry_call(), but if is_unwanted() says so at its end, roll it back and return false. */
bool
retry_call_unless(FunctionCallInfo fcinfo, bool (*is_unwanted)(void), Datum *value)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Call call = {fcinfo, .is_unwanted = is_unwanted};

	if (fcinfo->flinfo->fn_retset && result != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);

		call.rows = tuplestore_begin_heap((result->allowedModes & SFRM_Materialize_Random) != 0,
										  false, work_mem);
		MemoryContextSwitchTo(previous);
	}
	retry_run(call_function, &call);
	if (!call.is_done && call.rows != NULL)
		tuplestore_end(call.rows);
	*value = call.result;
	return call.is_done;
}

/* See RETRY_WHEN_LOCKED_OUT.  A function that returns a set must materialize it. */
Datum
retry_call(FunctionCallInfo fcinfo)
{
	Datum value;

	(void) retry_call_unless(fcinfo, NULL, &value);
	return value;
}
