/*
 * Keeping pipelines still while a dump is being restored.
 */
#ifndef DLT_RESTORE_H
#define DLT_RESTORE_H

extern bool restore_is_under_way(void);
extern void restore_end(void);

#endif
