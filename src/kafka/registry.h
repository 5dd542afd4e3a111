/*
 * A server's schema registry.
 */
#ifndef DLT_KAFKA_REGISTRY_H
#define DLT_KAFKA_REGISTRY_H

#include "format/document/schemas.h"
#include "kafka/server.h"

typedef struct Registry Registry;

extern Registry *registry_open(const KafkaServer *server);
extern void registry_require(const KafkaServer *server, const MessageFormatRoutine *format);
extern const RegisteredSchema *registry_find(const char *id, const char *subject, int version,
											 void *registry);
extern const RegisteredSchema *registry_latest(Registry *registry, const char *subject);
extern int32 registry_add(Registry *registry, const char *subject, const char *schema_type,
						  const char *schema);

#endif
