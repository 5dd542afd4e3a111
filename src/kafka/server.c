/*
 * Kafka servers: the clusters that a superuser has opened to flows and sinks.
 *
 * Only the options that are listed here ever reach librdkafka, since others can load code or run a
 * shell.  Every role can read a server's options, so secrets belong to user mappings.  A role can
 * set its own mapping, so nothing there may name a host or a file.  Nor is any way of getting a
 * token allowed that would use the machine's files or its identity.
 */
#include "postgres.h"

#include <librdkafka/rdkafka.h>

#include "access/reloptions.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "common/string.h"
#include "foreign/foreign.h"
#include "miscadmin.h"

#include "kafka/http.h"
#include "kafka/login.h"
#include "kafka/report.h"
#include "kafka/token.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/role.h"

#define WRAPPER "dlt_kafka"
#define REGISTRY_PREFIX "schema.registry."
#define REGISTRY_LOGIN "basic.auth.user.info"

/* Options that are not passed to the library. */
#define GROUP_OPTION "group.id"
#define REPORTS_OPTION "enable.reports"

#define METHOD_OPTION OAUTH_PREFIX "method"
#define GRANT_OPTION OAUTH_PREFIX "grant.type"

/* Newer versions of the library also have the client's id and secret under this prefix. */
#define CREDENTIALS_PREFIX OAUTH_PREFIX "client.credentials."

#define MAX_GROUP_BYTES 255

#define ON_SERVER 0x01
#define ON_MAPPING 0x02

typedef struct Option
{
	const char *name;
	int places;
} Option;

static const Option known_options[] = {
	{"bootstrap.servers", ON_SERVER},
	{"broker.address.family", ON_SERVER},
	{"client.id", ON_SERVER},
	{"client.rack", ON_SERVER},
	{"compression.type", ON_SERVER},
	{"fetch.max.bytes", ON_SERVER},
	{"linger.ms", ON_SERVER},
	{"max.partition.fetch.bytes", ON_SERVER},
	{"message.max.bytes", ON_SERVER},
	{"queued.max.messages.kbytes", ON_SERVER},
	{"socket.keepalive.enable", ON_SERVER},
	{"socket.timeout.ms", ON_SERVER},

	{GROUP_OPTION, ON_SERVER},
	{REPORTS_OPTION, ON_SERVER},

	{"security.protocol", ON_SERVER},
	{"ssl.ca.location", ON_SERVER},
	{"ssl.ca.pem", ON_SERVER},
	{"ssl.certificate.location", ON_SERVER},
	{"ssl.certificate.pem", ON_SERVER | ON_MAPPING},
	{"ssl.crl.location", ON_SERVER},
	{"ssl.endpoint.identification.algorithm", ON_SERVER},
	{"enable.ssl.certificate.verification", ON_SERVER},
	{"ssl.key.location", ON_SERVER},
	{"ssl.key.password", ON_MAPPING},
	{"ssl.key.pem", ON_MAPPING},
	{"sasl.mechanism", ON_SERVER | ON_MAPPING},
	{"sasl.mechanisms", ON_SERVER | ON_MAPPING},
	{"sasl.password", ON_MAPPING},
	{"sasl.username", ON_SERVER | ON_MAPPING},

	{METHOD_OPTION, ON_SERVER | ON_MAPPING},
	{GRANT_OPTION, ON_SERVER | ON_MAPPING},
	{OAUTH_ENDPOINT, ON_SERVER},
	{OAUTH_CLIENT_ID, ON_SERVER | ON_MAPPING},
	{OAUTH_SECRET, ON_MAPPING},
	{CREDENTIALS_PREFIX "client.id", ON_SERVER | ON_MAPPING},
	{CREDENTIALS_PREFIX "client.secret", ON_MAPPING},
	{OAUTH_SCOPE, ON_SERVER | ON_MAPPING},
	{OAUTH_EXTENSIONS, ON_SERVER | ON_MAPPING},
	{OAUTH_CA_FILE, ON_SERVER},
	{OAUTH_CA_TEXT, ON_SERVER},

	{REGISTRY_PREFIX "url", ON_SERVER},
	{REGISTRY_PREFIX "ssl.ca.location", ON_SERVER},
	{REGISTRY_PREFIX "ssl.certificate.location", ON_SERVER},
	{REGISTRY_PREFIX "ssl.key.location", ON_SERVER},
	{REGISTRY_PREFIX REGISTRY_LOGIN, ON_MAPPING},
	{REGISTRY_LOGIN, ON_MAPPING},
	{BEARER_SOURCE, ON_SERVER | ON_MAPPING},
	{BEARER_ENDPOINT, ON_SERVER},
	{BEARER_CLIENT_ID, ON_SERVER | ON_MAPPING},
	{BEARER_SECRET, ON_MAPPING},
	{BEARER_SCOPE, ON_SERVER | ON_MAPPING},
	{BEARER_TOKEN, ON_MAPPING},
	{BEARER_CLUSTER, ON_SERVER | ON_MAPPING},
	{BEARER_POOL, ON_SERVER | ON_MAPPING},
};

PG_FUNCTION_INFO_V1(dlt_validate_kafka);

static int
places_of(const char *name)
{
	for (size_t i = 0; i < lengthof(known_options); i++)
	{
		if (strcmp(name, known_options[i].name) == 0)
			return known_options[i].places;
	}
	return 0;
}

static bool
has_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* What a registry calls the option, or NULL if it is for the brokers. */
static char *
registry_name(char *name)
{
	if (has_prefix(name, REGISTRY_PREFIX))
		return name + strlen(REGISTRY_PREFIX);
	return strcmp(name, REGISTRY_LOGIN) == 0 || has_prefix(name, BEARER_PREFIX) ? name : NULL;
}

/* What token.c calls the option, or NULL if it is not about the brokers' tokens. */
static char *
token_name(char *name)
{
	if (has_prefix(name, CREDENTIALS_PREFIX))
		return psprintf(OAUTH_PREFIX "%s", name + strlen(CREDENTIALS_PREFIX));
	return has_prefix(name, OAUTH_PREFIX) || has_prefix(name, "https.") ? name : NULL;
}

/* The statement may hold a password, so it stays out of the log. */
static void
refuse(int sqlstate, const char *what, const char *name, const char *hint)
{
	ereport(ERROR, errcode(sqlstate), errmsg("%s \"%s\"", what, name), errhint("%s", hint),
			errhidestmt(true), errhidecontext(true));
}

static void
check_place(const char *name, int place)
{
	int places = places_of(name);
	List *names = NIL;
	const char *hint;

	if ((places & place) != 0)
		return;
	if (places == ON_MAPPING)
		hint = "Set it in a user mapping: every role can read a server's options.";
	else if (places != 0)
		hint = "Set it on the server.";
	else if (has_prefix(name, OAUTH_PREFIX) || has_prefix(name, "enable." OAUTH_PREFIX))
		hint = "A token is fetched only by the options " OAUTH_ENDPOINT ", " OAUTH_CLIENT_ID
			   ", " OAUTH_SECRET " and " OAUTH_SCOPE ".";
	else
	{
		for (size_t i = 0; i < lengthof(known_options); i++)
			names = lappend(names, pstrdup(known_options[i].name));
		hint = psprintf("The nearest options that " WRAPPER " allows are: %s.",
						names_nearest(name, names));
	}
	refuse(ERRCODE_FDW_INVALID_OPTION_NAME, "invalid option", name, hint);
}

static bool
library_takes(const char *name, const char *value)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	char ignored[1];
	bool is_taken =
		rd_kafka_conf_set(conf, name, value, ignored, sizeof(ignored)) == RD_KAFKA_CONF_OK;

	rd_kafka_conf_destroy(conf);
	return is_taken;
}

/* The option has two spellings. */
static bool
is_mechanism(const char *name)
{
	return has_prefix(name, "sasl.mechanism");
}

static const char *
find_fault_of_url(const char *value)
{
	if (pg_strncasecmp(value, "http://", 7) != 0 && pg_strncasecmp(value, "https://", 8) != 0)
		return "Give an http:// or https:// URL.";
	if (strchr(value, '@') != NULL)
		return "Put the user and the password in a user mapping, for a registry in option " REGISTRY_LOGIN
			   ".";
	return NULL;
}

/* Like find_fault(), for an option that is not the library's. */
static const char *
find_fault_of_own(const char *name, const char *value)
{
	List *extensions;

	if (pg_str_endswith(name, ".url"))
		return find_fault_of_url(value);
	if (strcmp(name, METHOD_OPTION) == 0 && pg_strcasecmp(value, "oidc") != 0)
		return "Use oidc.";
	if (strcmp(name, GRANT_OPTION) == 0 && strcmp(value, "client_credentials") != 0)
		return "Use client_credentials.";
	if (strcmp(name, OAUTH_EXTENSIONS) == 0 && !token_parse_extensions(value, &extensions))
		return "List names of letters with their values, as in "
			   "'logicalCluster=lkc-1,identityPoolId=pool-1'.";
	if (strcmp(name, BEARER_SOURCE) == 0 && strcmp(value, OAUTH_MECHANISM) != 0 &&
		strcmp(value, SOURCE_INHERITED) != 0 && strcmp(value, SOURCE_STATIC) != 0)
		return "Use " SOURCE_INHERITED ", " OAUTH_MECHANISM " or " SOURCE_STATIC ".";
	if ((strcmp(name, BEARER_TOKEN) == 0 || strcmp(name, BEARER_CLUSTER) == 0 ||
		 strcmp(name, BEARER_POOL) == 0) &&
		!http_fits_header(value))
		return "Use only printable ASCII characters.";
	if (pg_str_endswith(name, ".scope") && !http_fits_header(value))
		return "List scopes of printable ASCII characters, with spaces between them.";
	return NULL;
}

/* How to mend a value, or NULL if it is fine. */
static const char *
find_fault(char *name, const char *value)
{
	if (registry_name(name) != NULL || token_name(name) != NULL)
		return find_fault_of_own(name, value);
	if (strcmp(name, REPORTS_OPTION) == 0)
		return strcmp(value, "true") == 0 || strcmp(value, "false") == 0 ? NULL :
																		   "Use true or false.";
	if (strcmp(name, GROUP_OPTION) == 0 &&
		(*value == '\0' || strlen(value) > MAX_GROUP_BYTES || !pg_is_ascii(value) ||
		 strcmp(value, STORES_GROUP) == 0))
		return "Give a name of up to " CppAsString2(
			MAX_GROUP_BYTES) " ASCII characters, other than " STORES_GROUP ".";
	if (is_mechanism(name) && strcmp(value, "PLAIN") != 0 && strcmp(value, "SCRAM-SHA-256") != 0 &&
		strcmp(value, "SCRAM-SHA-512") != 0 && strcmp(value, OAUTH_MECHANISM) != 0)
		return "Use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or " OAUTH_MECHANISM ".";
	if (!library_takes(name, value))
		return "It takes the values of the property of that name in librdkafka.";
	return NULL;
}

Datum
dlt_validate_kafka(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	int place = 0;

	if (PG_GETARG_OID(1) == ForeignServerRelationId)
		place = ON_SERVER;
	else if (PG_GETARG_OID(1) == UserMappingRelationId)
		place = ON_MAPPING;

	if (place == ON_SERVER && !superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("only a superuser may set the options of a Kafka server"),
				errhint("Ask one to create it, and to grant you USAGE on it."), errhidestmt(true));
	foreach_node(DefElem, option, options)
	{
		const char *fault;

		check_place(option->defname, place);
		if ((fault = find_fault(option->defname, defGetString(option))) != NULL)
			refuse(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE, "invalid value for option", option->defname,
				   fault);
	}
	if (place == ON_SERVER && kafka_option(options, "bootstrap.servers") == NULL)
		refuse(ERRCODE_FDW_OPTION_NAME_NOT_FOUND, "a Kafka server needs the option",
			   "bootstrap.servers", "Give it as in OPTIONS (\"bootstrap.servers\" 'kafka:9092').");
	PG_RETURN_VOID();
}

/* The last value that the list has for it, or NULL. */
char *
kafka_option(List *options, const char *name)
{
	char *value = NULL;

	foreach_node(DefElem, option, options)
	{
		if (strcmp(option->defname, name) == 0)
			value = defGetString(option);
	}
	return value;
}

static ForeignServer *
find_server(const char *name, Oid role)
{
	ForeignServer *server = name_to_server(name, WRAPPER);

	if (server == NULL)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("Kafka server \"%s\" does not exist", name),
			errhint("A superuser makes one with CREATE SERVER name FOREIGN DATA WRAPPER " WRAPPER
					" OPTIONS (\"bootstrap.servers\" 'kafka:9092')."));
	if (server_aclcheck(server->serverid, role, ACL_USAGE) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for Kafka server \"%s\"", server->servername),
				errhint("Grant USAGE on that foreign server to role \"%s\".",
						GetUserNameFromId(role, false)));
	return server;
}

/*
 * Return a server's options with those of the role's user mapping, having checked that the role may
 * use it.  This connects to nothing.
 */
KafkaServer *
kafka_server_get(const char *name, Oid role)
{
	const ForeignServer *found = find_server(name, role);
	KafkaServer *server = palloc0(sizeof(KafkaServer));

	server->name = found->servername;
	server->mechanism = "PLAIN";
	server->reports = true;
	server->identity = psprintf("%u %s", role, server->name);
	foreach_node(DefElem, option,
				 list_concat_copy(found->options, role_mapping_options(role, found->serverid)))
	{
		const char *value = defGetString(option);

		/* The wrapper's validator could have been replaced. */
		check_place(option->defname, ON_SERVER | ON_MAPPING);
		server->identity =
			psprintf("%s %s %zu %s", server->identity, option->defname, strlen(value), value);
		if (is_mechanism(option->defname))
			server->mechanism = value;
		if (strcmp(option->defname, GROUP_OPTION) == 0)
			server->group = pstrdup(value);
		else if (strcmp(option->defname, REPORTS_OPTION) == 0)
			server->reports = strcmp(value, "true") == 0;
		else if (token_name(option->defname) != NULL)
		{
			option->defname = token_name(option->defname);
			server->token_options = lappend(server->token_options, option);
		}
		else if (registry_name(option->defname) == NULL)
			server->properties = lappend(server->properties, option);
		else
		{
			option->defname = registry_name(option->defname);
			server->registry_options = lappend(server->registry_options, option);
		}
	}
	login_prepare(server);
	return server;
}

bool
topic_name_is_valid(const char *name)
{
	size_t length = strlen(name);

	return length > 0 && length <= MAX_TOPIC_BYTES && strcmp(name, ".") != 0 &&
		   strcmp(name, "..") != 0 &&
		   strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-") ==
			   length;
}

void
topic_name_check(const char *name)
{
	if (!topic_name_is_valid(name))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid topic name \"%s\"", name),
				errhint("A name has up to %d letters, digits, dots, underscores and hyphens.",
						MAX_TOPIC_BYTES));
}
