/*
 * Checking how a role would log in to a Kafka server and its registry.
 */
#ifndef DLT_KAFKA_LOGIN_H
#define DLT_KAFKA_LOGIN_H

#include "kafka/server.h"

#define OAUTH_MECHANISM "OAUTHBEARER"

/* The registry's options for a bearer token, under the names that Confluent's clients use. */
#define BEARER_PREFIX "bearer.auth."
#define BEARER_SOURCE BEARER_PREFIX "credentials.source"
#define BEARER_ENDPOINT BEARER_PREFIX "issuer.endpoint.url"
#define BEARER_CLIENT_ID BEARER_PREFIX "client.id"
#define BEARER_SECRET BEARER_PREFIX "client.secret"
#define BEARER_SCOPE BEARER_PREFIX "scope"
#define BEARER_TOKEN BEARER_PREFIX "token"
#define BEARER_CLUSTER BEARER_PREFIX "logical.cluster"
#define BEARER_POOL BEARER_PREFIX "identity.pool.id"

/* The values of BEARER_SOURCE, besides OAUTH_MECHANISM. */
#define SOURCE_INHERITED "SASL_OAUTHBEARER_INHERIT"
#define SOURCE_STATIC "STATIC_TOKEN"

extern void login_prepare(KafkaServer *server);

#endif
