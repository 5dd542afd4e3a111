/*
 * Telling when a dump is being restored.
 */
#ifndef DLT_RESTORE_H
#define DLT_RESTORE_H

extern bool restore_runs_here(void);
extern void restore_begin(void);
extern void restore_end(void);
extern bool restore_is_under_way(void);
extern bool restore_has_begun(void);
extern bool restore_is_loading_rows(void);

#endif
