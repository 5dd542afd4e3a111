/*
 * Creating topics, and reading and changing their settings.
 */
#ifndef DLT_KAFKA_ADMIN_H
#define DLT_KAFKA_ADMIN_H

#include "kafka/remote_topic.h"

/* Here, a list of settings has names and values in turn. */
typedef struct TopicConfig
{
	int partitions;
	int replicas; /* -1: as the brokers' default */
	List *settings;
} TopicConfig;

extern const char *settings_find(List *settings, const char *name);

extern bool admin_is_offered(const Client *client);
extern List *admin_create_topics(Client *client, List *remotes, const TopicConfig *config);
extern List *admin_read_settings(Client *client, List *remotes, List *names);
extern void admin_change_settings(Client *client, List *remotes, List *settings);

#endif
