/*
 * Work that gives way to other transactions' locks, and starts again.
 */
#ifndef DLT_RETRY_H
#define DLT_RETRY_H

#include "fmgr.h"
#include "storage/lockdefs.h"

/* The first statement of an SQL function that defines or drops: call it through retry_run(). */
#define RETRY_WHEN_LOCKED_OUT(fcinfo)                                                              \
	do                                                                                             \
	{                                                                                              \
		if (!retry_is_running())                                                                   \
			return retry_call(fcinfo);                                                             \
	} while (0)

extern bool retry_is_running(void);
extern void retry_run(void (*work)(void *), void *arg);
extern void retry_run_briefly(void (*work)(void *), void *arg);
extern void retry_run_keeping_no_locks(void (*work)(void *), void *arg);
extern void retry_keep_brief(void);
extern Datum retry_call(FunctionCallInfo fcinfo);
extern bool retry_call_unless(FunctionCallInfo fcinfo, bool (*is_unwanted)(void), Datum *value);
extern void retry_lock(Oid relid, LOCKMODE mode);

#endif
