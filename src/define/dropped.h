/*
 * Following what a command has dropped.
 */
#ifndef DLT_DROPPED_H
#define DLT_DROPPED_H

extern void dropped_follow(void);
extern void dropped_lose_definition(const char *name);

#endif
