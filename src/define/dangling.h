/*
 * Forgetting, on behalf of a refresh, the datasets that a restore left out.
 */
#ifndef DLT_DANGLING_H
#define DLT_DANGLING_H

extern void dangling_drop_in_task(void);

#endif
