/*
 * One request to a schema registry, with its login.
 */
#include "postgres.h"

#include "kafka/login.h"
#include "kafka/registry_http.h"
#include "kafka/token.h"
#include "util/settings.h"

static void
check_password(const char *server_name, List *options)
{
	if (kafka_option(options, "basic.auth.user.info") != NULL &&
		!http_is_private(kafka_option(options, "url")))
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("cannot send a password to the schema registry of Kafka server \"%s\" "
					   "without TLS",
					   server_name),
				errhint("Give \"schema.registry.url\" an https:// URL, or that of a tunnel on a "
						"loopback address."));
}

static void
add_header(HttpRequest *request, const char *start, const char *value)
{
	if (value != NULL)
		request->headers = lappend(request->headers, psprintf("%s %s", start, value));
}

/* Confluent Cloud wants the two further headers with a token. */
static void
add_token(HttpRequest *request, const char *server_name, List *options)
{
	const char *token = kafka_option(options, BEARER_TOKEN);

	if (kafka_option(options, OAUTH_ENDPOINT) != NULL)
		token = token_get(server_name, options).value;
	add_header(request, "Authorization: Bearer", token);
	add_header(request, "target-sr-cluster:", kafka_option(options, BEARER_CLUSTER));
	add_header(request, "Confluent-Identity-Pool-Id:", kafka_option(options, BEARER_POOL));
}

/* Send a GET, or with a body a POST.  The options are a KafkaServer's registry_options. */
Response
registry_request(const char *server_name, List *options, const char *path, const char *body)
{
	const char *url = kafka_option(options, "url");
	int length = (int) strlen(url) - (url[strlen(url) - 1] == '/');
	HttpRequest request = {
		.url = psprintf("%.*s%s", length, url, path),
		.body = body,
		.authority_file = kafka_option(options, "ssl.ca.location"),
		.certificate_file = kafka_option(options, "ssl.certificate.location"),
		.key_file = kafka_option(options, "ssl.key.location"),
		.timeout_ms = dlt_kafka_timeout,
	};
	Response response;

	check_password(server_name, options);
	if (body != NULL)
		add_header(&request, "Content-Type:", "application/vnd.schemaregistry.v1+json");
	if (kafka_option(options, BEARER_SOURCE) != NULL)
		add_token(&request, server_name, options);
	else
		request.login = kafka_option(options, "basic.auth.user.info");
	response = http_request(&request);
	if (response.status == 401)
		token_forget(options);
	return response;
}
