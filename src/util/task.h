/*
 * What our background processes share, and one-off work in one.
 */
#ifndef DLT_TASK_H
#define DLT_TASK_H

#include "postmaster/bgworker.h"

/* Runs in a transaction of its own, as a superuser.  It must be declared PGDLLEXPORT. */
typedef void (*TaskFunction)(const char *argument);

extern BackgroundWorker task_describe(const char *title, const char *function);
extern void task_connect(Oid database);
extern void task_give_way_to_locks(void);
extern void task_begin_transaction(void);
extern void task_commit(void);
extern ErrorData *task_try(void (*work)(void *), void *arg);
extern void task_wait(long milliseconds);
extern void task_wait_for_socket(long milliseconds, pgsocket socket);

extern bool task_start(const char *title, const char *function, const char *argument);
extern void task_run(const char *title, const char *function, const char *argument);
extern void task_do_unless_locked(void (*work)(void *), void *arg);

#endif
