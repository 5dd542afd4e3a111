/*
 * Following DDL on volumes and Kafka servers.
 */
#ifndef DLT_DEFINE_SERVERS_H
#define DLT_DEFINE_SERVERS_H

extern void servers_follow_rename(const char *old_name);
extern void servers_follow_drop(const char *name);

#endif
