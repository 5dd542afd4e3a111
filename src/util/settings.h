/*
 * The extension's settings.  module.c defines them.
 */
#ifndef DLT_SETTINGS_H
#define DLT_SETTINGS_H

extern int dlt_event_retention; /* seconds; -1 keeps everything */
extern int dlt_max_log_size;	/* kB; -1 sets no limit */

#endif
