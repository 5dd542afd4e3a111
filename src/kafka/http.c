/*
 * One request to a schema registry.
 */
#include "postgres.h"

#include <curl/curl.h>

#include "lib/stringinfo.h"
#include "libpq/pqsignal.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "kafka/http.h"
#include "kafka/server.h"
#include "util/settings.h"

#define MAX_RESPONSE_BYTES ((size_t) 8 * 1024 * 1024)
#define WAIT_MS 100

static size_t
take_bytes(char *bytes, size_t size, size_t count, void *arg)
{
	Response *response = arg;
	size_t length = size * count;

	if (length > MAX_RESPONSE_BYTES - response->length)
		return 0;
	memcpy(response->body + response->length, bytes, length);
	response->length += length;
	return length;
}

static void
set_options(CURL *transfer, List *options, const char *path)
{
	const char *url = kafka_option(options, "url");
	const char *authority = kafka_option(options, "ssl.ca.location");
	int length = (int) strlen(url);

	length -= url[length - 1] == '/';
	curl_easy_setopt(transfer, CURLOPT_URL, psprintf("%.*s%s", length, url, path));
	curl_easy_setopt(transfer, CURLOPT_PROXY, "");
	curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(transfer, CURLOPT_TIMEOUT_MS, (long) dlt_kafka_timeout);
	curl_easy_setopt(transfer, CURLOPT_USERPWD, kafka_option(options, "basic.auth.user.info"));
	curl_easy_setopt(transfer, CURLOPT_SSLCERT, kafka_option(options, "ssl.certificate.location"));
	curl_easy_setopt(transfer, CURLOPT_SSLKEY, kafka_option(options, "ssl.key.location"));
	if (authority != NULL)
		curl_easy_setopt(transfer, CURLOPT_CAINFO, authority);
}

static CURLcode
perform(CURLM *transfers)
{
	const CURLMsg *report;
	int count;

	for (;;)
	{
		sigset_t mask;

		/* The resolver's thread inherits this mask, and so never runs the server's handlers. */
		sigprocmask(SIG_SETMASK, &BlockSig, &mask);
		curl_multi_perform(transfers, &count);
		sigprocmask(SIG_SETMASK, &mask, NULL);
		if ((report = curl_multi_info_read(transfers, &count)) != NULL)
			return report->data.result;
		curl_multi_poll(transfers, NULL, 0, WAIT_MS, NULL);
		CHECK_FOR_INTERRUPTS();
	}
}

/* A GET, or with a body a POST.  The options are a KafkaServer's registry_options. */
Response
http_request(List *options, const char *path, const char *body)
{
	Response *response = palloc0(sizeof(Response));
	char *buffer = palloc(MAX_RESPONSE_BYTES + 1);
	CURLM *transfers = curl_multi_init();
	CURL *transfer = curl_easy_init();
	struct curl_slist *headers =
		curl_slist_append(NULL, "Content-Type: application/vnd.schemaregistry.v1+json");

	response->body = buffer;
	PG_TRY();
	{
		CURLcode result = CURLE_OUT_OF_MEMORY;

		if (transfers != NULL && transfer != NULL && headers != NULL)
		{
			set_options(transfer, options, path);
			curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, take_bytes);
			curl_easy_setopt(transfer, CURLOPT_WRITEDATA, response);
			curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, body ? headers : NULL);
			if (body != NULL)
				curl_easy_setopt(transfer, CURLOPT_POSTFIELDS, body);
			curl_multi_add_handle(transfers, transfer);
			result = perform(transfers);
			curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, &response->status);
		}
		response->failure = result == CURLE_OK ? NULL : curl_easy_strerror(result);
	}
	PG_FINALLY();
	{
		curl_multi_remove_handle(transfers, transfer);
		curl_easy_cleanup(transfer);
		curl_multi_cleanup(transfers);
		curl_slist_free_all(headers);
	}
	PG_END_TRY();
	response->body = pnstrdup(buffer, response->length);
	pfree(buffer);
	return *response;
}

/* Is what goes to this URL encrypted, or kept within this machine? */
bool
http_is_private(const char *url)
{
	CURLU *parsed;
	char *host = NULL;
	bool is_loopback;

	if (pg_strncasecmp(url, "https://", strlen("https://")) == 0)
		return true;
	parsed = curl_url();
	is_loopback = parsed != NULL && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
				  curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
				  host_is_loopback(host);
	curl_free(host);
	curl_url_cleanup(parsed);
	return is_loopback;
}

/* Make text one part of a path, or the value of a parameter. */
char *
http_escape(const char *text)
{
	bool is_dots = strspn(text, ".") == strlen(text);
	StringInfoData escaped;

	initStringInfo(&escaped);
	for (const char *c = pg_server_to_any(text, (int) strlen(text), PG_UTF8); *c != '\0'; c++)
	{
		if (!is_dots && !IS_HIGHBIT_SET(*c) && (isalnum((uint8) *c) || strchr("-._", *c) != NULL))
			appendStringInfoChar(&escaped, *c);
		else
			appendStringInfo(&escaped, "%%%02X", (uint8) *c);
	}
	return escaped.data;
}
