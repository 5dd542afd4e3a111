/*
 * The topics of a sink.
 */
#ifndef DLT_DEMUX_TOPICS_H
#define DLT_DEMUX_TOPICS_H

#include "catalog/sink.h"
#include "kafka/admin.h"

extern void topics_check(const Sink *sink, bool is_of_feed);
extern char *topic_of_store(const Sink *sink, const char *store);
extern char *topic_of_copy(const Sink *sink, int copy);
extern int copy_of_store(const Sink *sink, const char *store);

extern TopicConfig topics_config(const Sink *sink);
extern List *topics_setting_names(void);
extern List *topics_safe_settings(bool with_policy);
extern const char *topics_why_entries_are_lost(List *settings, bool is_existing);
extern bool topics_forget_deletes(List *settings);
extern int32 topics_max_bytes(List *settings);

#endif
