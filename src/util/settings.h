/*
 * The extension's settings.  module.c defines them.
 */
#ifndef DLT_SETTINGS_H
#define DLT_SETTINGS_H

extern int dlt_event_retention; /* seconds; -1 keeps everything */
extern int dlt_max_log_size;	/* kB; -1 sets no limit */
extern int dlt_plan_cache_size; /* kB */
extern int dlt_max_events;
extern int dlt_poll_interval;  /* milliseconds */
extern int dlt_kafka_timeout;  /* milliseconds */
extern int dlt_bucket_timeout; /* milliseconds */
extern bool dlt_fill_on_define;
extern bool dlt_script_error_prefix;
extern char *dlt_smtp_url;
extern char *dlt_mail_from;

#endif
