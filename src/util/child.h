/*
 * Running another program, whose faults and threads are thus kept out of the server.
 */
#ifndef DLT_UTIL_CHILD_H
#define DLT_UTIL_CHILD_H

typedef struct Child Child;

extern Child *child_start(char *const *arguments, int descriptor);
extern void child_limit(Child *child, int megabytes, int cpu_seconds);
extern bool child_write(Child *child, const void *data, size_t size);
extern void child_end_input(Child *child);
extern size_t child_read(Child *child, void *buffer, size_t size);
extern char *child_wait(Child *child);

/* The number under which the program finds the descriptor that child_start() was given. */
#define CHILD_DESCRIPTOR 3

#endif
