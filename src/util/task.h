/*
 * One-off work in a background worker.
 */
#ifndef DLT_TASK_H
#define DLT_TASK_H

/* Runs in a transaction of its own, as a superuser.  It must be declared PGDLLEXPORT. */
typedef void (*TaskFunction)(const char *argument);

extern bool task_start(const char *title, const char *function, const char *argument);

#endif
