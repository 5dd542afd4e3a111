/*
 * Following what a command has dropped.
 */
#ifndef DLT_DROPPED_H
#define DLT_DROPPED_H

extern void dropped_follow(void);

#endif
