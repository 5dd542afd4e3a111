/*
 * Checking how a role would log in to a Kafka server and its registry.
 *
 * A password, a client's secret or a token is sent only over TLS, or within this machine.  Nothing
 * here connects to anything.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "kafka/http.h"
#include "kafka/login.h"
#include "kafka/token.h"
#include "util/names.h"
#include "util/transfer.h"

/* Each is like "host", "host:9092" or "sasl_plaintext://[::1]:9092". */
static bool
brokers_are_loopback(const char *brokers)
{
	char *rest = NULL;

	for (char *host = strtok_r(pstrdup(brokers), ", ", &rest); host != NULL;
		 host = strtok_r(NULL, ", ", &rest))
	{
		char *port;

		if (strstr(host, "://") != NULL)
			host = strstr(host, "://") + strlen("://");
		if ((port = strrchr(host, ':')) != NULL && strchr(port, ']') == NULL)
			*port = '\0';
		if (!host_is_loopback(host))
			return false;
	}
	return true;
}

static bool
has_protocol(const KafkaServer *server, const char *name)
{
	const char *protocol = kafka_option(server->properties, "security.protocol");

	return protocol != NULL && pg_strcasecmp(protocol, name) == 0;
}

/* Would what SASL sends leave this machine as it is? */
static bool
is_exposed(const KafkaServer *server)
{
	const char *brokers = kafka_option(server->properties, "bootstrap.servers");

	return has_protocol(server, "sasl_plaintext") && brokers != NULL &&
		   !brokers_are_loopback(brokers);
}

static void
refuse_exposure(const KafkaServer *server, const char *what, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
			errmsg("cannot send %s Kafka server \"%s\" without TLS", what, server->name),
			errhint("%s", hint));
}

static char *
require_option(const KafkaServer *server, List *options, const char *name, bool is_of_mapping)
{
	char *value = kafka_option(options, name);

	if (value == NULL)
		ereport(ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
				errmsg("cannot log in to Kafka server \"%s\" without the option \"%s\"",
					   server->name, name),
				is_of_mapping ? errhint("Set it in the user mapping of the dataset's owner.") :
								errhint("Set it on the server."));
	return value;
}

/* Check the options for a token, which go by these names. */
static void
check_token_options(const KafkaServer *server, List *options, const char *endpoint,
					const char *client_id, const char *secret)
{
	if (!http_is_private(require_option(server, options, endpoint, false)))
		refuse_exposure(server, "a secret to the token endpoint of",
						psprintf("Give \"%s\" an https:// URL.", endpoint));
	(void) require_option(server, options, client_id, true);
	(void) require_option(server, options, secret, true);
}

/* The mechanism PLAIN sends the password as it is.  SCRAM does not. */
static void
check_brokers(const KafkaServer *server)
{
	if (strcmp(server->mechanism, "PLAIN") == 0 && is_exposed(server) &&
		kafka_option(server->properties, "sasl.password") != NULL)
		refuse_exposure(server, "a password to",
						"Set \"security.protocol\" to SASL_SSL, or use a SCRAM mechanism.");
	if (strcmp(server->mechanism, OAUTH_MECHANISM) != 0)
		return;
	if (!has_protocol(server, "sasl_ssl") && !has_protocol(server, "sasl_plaintext"))
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
				errmsg("cannot use " OAUTH_MECHANISM
					   " with Kafka server \"%s\", whose protocol has "
					   "no SASL",
					   server->name),
				errhint("Set \"security.protocol\" to SASL_SSL."));
	if (is_exposed(server))
		refuse_exposure(server, "a token to", "Set \"security.protocol\" to SASL_SSL.");
	check_token_options(server, server->token_options, OAUTH_ENDPOINT, OAUTH_CLIENT_ID,
						OAUTH_SECRET);
}

static void
add_registry_option(KafkaServer *server, char *name, char *value)
{
	if (value != NULL)
		server->registry_options =
			lappend(server->registry_options, makeDefElem(name, (Node *) makeString(value), -1));
}

/* If the registry takes tokens, add to its options those that token_get() needs. */
static void
prepare_registry(KafkaServer *server)
{
	List *own = server->registry_options;
	const char *source = kafka_option(own, BEARER_SOURCE);
	const char *url = kafka_option(own, "url");

	if (source == NULL || url == NULL)
		return;
	if (!http_is_private(url))
		refuse_exposure(server, "a token to the schema registry of",
						"Give \"schema.registry.url\" an https:// URL.");
	if (strcmp(source, SOURCE_STATIC) == 0)
	{
		(void) require_option(server, own, BEARER_TOKEN, true);
		return;
	}
	if (strcmp(source, SOURCE_INHERITED) == 0)
	{
		check_token_options(server, server->token_options, OAUTH_ENDPOINT, OAUTH_CLIENT_ID,
							OAUTH_SECRET);
		server->registry_options = list_concat(own, server->token_options);
		return;
	}
	check_token_options(server, own, BEARER_ENDPOINT, BEARER_CLIENT_ID, BEARER_SECRET);
	add_registry_option(server, OAUTH_ENDPOINT, kafka_option(own, BEARER_ENDPOINT));
	add_registry_option(server, OAUTH_CLIENT_ID, kafka_option(own, BEARER_CLIENT_ID));
	add_registry_option(server, OAUTH_SECRET, kafka_option(own, BEARER_SECRET));
	add_registry_option(server, OAUTH_SCOPE, kafka_option(own, BEARER_SCOPE));
	add_registry_option(server, OAUTH_CA_FILE, kafka_option(server->token_options, OAUTH_CA_FILE));
	add_registry_option(server, OAUTH_CA_TEXT, kafka_option(server->token_options, OAUTH_CA_TEXT));
}

/* Refuse a login that is incomplete or unsafe.  Call once the server has all its options. */
void
login_prepare(KafkaServer *server)
{
	check_brokers(server);
	prepare_registry(server);
}
