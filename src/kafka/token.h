/*
 * Access tokens from an OAuth 2.0 or OpenID Connect server.
 */
#ifndef DLT_KAFKA_TOKEN_H
#define DLT_KAFKA_TOKEN_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* The options that say how to get a token, under librdkafka's names. */
#define OAUTH_PREFIX "sasl.oauthbearer."
#define OAUTH_ENDPOINT OAUTH_PREFIX "token.endpoint.url"
#define OAUTH_CLIENT_ID OAUTH_PREFIX "client.id"
#define OAUTH_SECRET OAUTH_PREFIX "client.secret"
#define OAUTH_SCOPE OAUTH_PREFIX "scope"
#define OAUTH_EXTENSIONS OAUTH_PREFIX "extensions"
#define OAUTH_CA_FILE "https.ca.location"
#define OAUTH_CA_TEXT "https.ca.pem"

typedef struct Token
{
	char *value; /* a secret, of printable ASCII characters */
	TimestampTz expires_at;
	TimestampTz renew_at; /* when to call token_get() again */
} Token;

extern Token token_get(const char *server_name, List *options);
extern void token_forget(List *options);
extern bool token_parse_extensions(const char *text, List **names_and_values);

#endif
