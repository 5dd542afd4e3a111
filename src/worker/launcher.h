/*
 * The launcher: the process that starts schedulers when nobody else would.
 */
#ifndef DLT_LAUNCHER_H
#define DLT_LAUNCHER_H

extern void launcher_register(void);
extern bool launcher_is_registered(void);

#endif
